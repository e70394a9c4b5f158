//! What a process sees of the host when it runs as in a pod: its own processes, its own `/run`, some folders in
//! places of their own, and a user who is not root. All else is the host's.
//!
//! A process of ours is the pod's PID 1. It arranges all this, and when the program ends, so does all that it started.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    os::unix::fs::{MetadataExt, chroot, symlink},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use nix::{
    mount::{MsFlags, mount},
    sched::{CloneFlags, unshare},
    sys::{prctl, signal::Signal},
    unistd::{Gid, Uid, getegid, geteuid, setgid, setgroups, setuid},
};
use rustix::thread::{
    CapabilitiesSecureBits, CapabilitySet, CapabilitySets, configure_capability_in_ambient_set,
    set_capabilities, set_capabilities_secure_bits,
};
use serde::{Deserialize, Serialize};

use super::{bind, sandbox};
use crate::host::sudo;

/// The first argument that makes `chaos` a pod's PID 1.
pub const INIT: &str = "__pod";
/// Every host has a name for it, which PostgreSQL asks for.
pub(super) const NOBODY: u32 = 65534;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PodView {
    /// Each folder, and where the pod sees it. That place need not exist, and is not made on the host.
    pub mounts: Vec<(PathBuf, PathBuf)>,
    /// What it must still see, should that be under `/run`.
    pub visible: Vec<PathBuf>,
    /// An empty folder, which it mounts over.
    pub workspace: PathBuf,
}

impl PodView {
    pub(super) fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(sandbox::SELF);
        command.arg(INIT).arg(serde_json::to_string(self).unwrap_or_default()).arg(program);
        command
    }

    fn enter(&self) -> Result<()> {
        let dir = env::current_dir()?;
        mount(Some("pod"), &self.workspace, Some("tmpfs"), MsFlags::MS_NOSUID, None::<&str>)?;
        self.cover(Path::new("/run"), |entry| self.visible.iter().any(|path| path.starts_with(entry)))?;
        for (folder, place) in &self.mounts {
            self.make(place)
                .and_then(|()| bind(folder, place))
                .with_context(|| format!("cannot make the folder {} in the pod", place.display()))?;
        }
        Ok(env::set_current_dir(dir)?)
    }

    /// Makes a folder that only the pod has.
    fn make(&self, place: &Path) -> Result<()> {
        let nearest =
            place.ancestors().find_map(|folder| folder.canonicalize().ok()).context("it has no root")?;
        if !place.exists() && nearest.metadata()?.dev() != self.workspace.metadata()?.dev() {
            self.cover(&nearest, |_| true)?;
        }
        Ok(fs::create_dir_all(place)?)
    }

    /// Puts a folder of the pod's own in the place of one of the host's. Entries that are shared stay the host's,
    /// and other folders are there but empty.
    fn cover(&self, folder: &Path, is_shared: impl Fn(&Path) -> bool) -> Result<()> {
        let own = self.workspace.join(fs::read_dir(&self.workspace)?.count().to_string());
        fs::create_dir(&own)?;
        fs::set_permissions(&own, folder.metadata()?.permissions())?;
        for entry in fs::read_dir(folder)?.flatten() {
            let path = entry.path();
            let copy = own.join(entry.file_name());
            // What goes meanwhile, or is closed to this user, is left out.
            let _ = entry.file_type().and_then(|kind| {
                if kind.is_symlink() {
                    return symlink(fs::read_link(&path)?, &copy);
                }
                if kind.is_dir() {
                    fs::create_dir(&copy)?;
                } else if is_shared(&path) {
                    File::create(&copy)?;
                }
                if is_shared(&path) { bind(&path, &copy).map_err(std::io::Error::other) } else { Ok(()) }
            });
        }
        bind(&own, folder)?;
        if folder.parent().is_none() {
            // A path from `/` does not see what is mounted on it, unless it steps up first.
            chroot("/..")?;
        }
        Ok(())
    }
}

/// Takes the view and then the command, and returns the command's status.
pub fn init(args: &[OsString]) -> Result<i32> {
    ensure!(std::process::id() == 1, "`{INIT}` only runs inside a lab");
    let (view, command) = args.split_first().context("no pod was described")?;
    let view: PodView = serde_json::from_slice(view.as_encoded_bytes())?;
    unshare(CloneFlags::CLONE_NEWNS)?;
    sandbox::keep_mounts_private()?;
    sandbox::mount_proc()?;
    view.enter()?;
    leave_root().context("cannot become a user other than root")?;
    // A change of user clears it.
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    sandbox::run_and_reap(command)
}

/// It can still use every file that the user who runs `chaos` can.
fn leave_root() -> Result<()> {
    if setgroups(&[]).is_err() {
        // This root is only the sandbox's name for an ordinary user, who now gets another.
        let user = geteuid();
        let group = getegid();
        unshare(CloneFlags::CLONE_NEWUSER)?;
        return sandbox::map_ids(NOBODY, user, group);
    }
    let nobody = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
    let (user, group) = sudo::invoker().map_or(nobody, |invoker| (invoker.uid, invoker.gid));
    set_capabilities_secure_bits(CapabilitiesSecureBits::NO_SETUID_FIXUP)?;
    setgid(group)?;
    setuid(user)?;
    let files = CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER;
    set_capabilities(None, CapabilitySets { effective: files, permitted: files, inheritable: files })?;
    Ok(files.iter().try_for_each(|capability| configure_capability_in_ambient_set(capability, true))?)
}
