//! The user who ran `sudo chaos`: whose files are looked for, and whose the results are.

use std::{
    env, fs,
    os::unix::fs::{MetadataExt, lchown},
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use nix::unistd::{Uid, User, geteuid};

static TO_HAND_OVER: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// sudo says who it was with or without `-E`, which `HOME` does not.
pub fn invoker() -> Option<User> {
    let uid = Uid::from_raw(env::var("SUDO_UID").ok()?.parse().ok()?);
    User::from_uid(uid).ok()?.filter(|_| geteuid().is_root() && !uid.is_root())
}

/// The invoker's, and then this process's own.
pub fn homes() -> impl Iterator<Item = PathBuf> {
    invoker().map(|user| user.dir).into_iter().chain(env::home_dir())
}

/// Notes a path that chaos is about to make or to fill, with the folders that it must make on the way there.
pub fn hand_over_at_exit(path: &Path) {
    let missing = path.ancestors().take_while(|path| !path.as_os_str().is_empty() && !path.exists());
    let top = missing.last().unwrap_or(path).to_owned();
    TO_HAND_OVER.lock().unwrap_or_else(PoisonError::into_inner).push(top);
}

/// Gives the invoker what root owns at the noted paths. A file system that has no owners keeps it as it is.
pub fn hand_over() {
    let paths = std::mem::take(&mut *TO_HAND_OVER.lock().unwrap_or_else(PoisonError::into_inner));
    if let Some(user) = invoker() {
        paths.iter().for_each(|path| give(path, &user));
    }
}

/// Follows no link, and leaves alone a file that has another name elsewhere.
fn give(path: &Path, user: &User) {
    let Ok(found) = path.symlink_metadata() else { return };
    if found.is_dir() {
        fs::read_dir(path).into_iter().flatten().flatten().for_each(|entry| give(&entry.path(), user));
    }
    if found.uid() == 0 && (found.is_dir() || found.nlink() == 1) {
        let _ = lchown(path, Some(user.uid.as_raw()), Some(user.gid.as_raw()));
    }
}
