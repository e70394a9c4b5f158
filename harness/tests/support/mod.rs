//! Runs the `chaos` binary as a user would, in a folder of its own.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    sync::atomic::{AtomicUsize, Ordering},
};

use serde_json::Value;

pub const CHAOS: &str = env!("CARGO_BIN_EXE_chaos");

/// A working folder under `target/tmp`, left there so that a failure can be looked into.
#[derive(Clone)]
pub struct Place(pub PathBuf);

pub struct Ended {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

impl Place {
    pub fn new() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let test = std::thread::current().name().unwrap_or("test").replace("::", "-");
        // With a space, so that every test is also one of such paths.
        let name = format!("{} {}", &test[..test.len().min(80)], NEXT.fetch_add(1, Ordering::Relaxed));
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(env!("CARGO_CRATE_NAME")).join(name);
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).unwrap();
        Self(folder)
    }

    pub fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.0.join(name).parent().unwrap()).unwrap();
        fs::write(self.0.join(name), contents).unwrap();
        self
    }

    pub fn with_program(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        let place = self.with(name, contents);
        fs::set_permissions(place.0.join(name), PermissionsExt::from_mode(0o755)).unwrap();
        place
    }

    /// All that a folder holds.
    pub fn copy_from(&self, folder: impl AsRef<Path>) {
        assert!(Command::new("cp").arg("-RT").arg(folder.as_ref()).arg(&self.0).status().unwrap().success());
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.join(name))
            .unwrap_or_else(|error| panic!("{}/{name}: {error}", self.0.display()))
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(CHAOS);
        command
            .args(args)
            .current_dir(&self.0)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn chaos(&self, args: &[&str]) -> Ended {
        self.command(args).output().unwrap().into()
    }
}

impl From<Output> for Ended {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Ended {
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        let doubts = self.stdout.split("\n\n").find(|part| part.starts_with("In doubt")).unwrap_or_default();
        // Once more at the end, since a log may keep only both ends of a long message.
        assert_eq!(self.code, code, "\n--- stdout\n{}\n--- stderr\n{}\n{doubts}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(&self, text: &str) -> &Self {
        contains(&self.stdout, text);
        self
    }

    #[track_caller]
    pub fn complains(&self, text: &str) -> &Self {
        contains(&self.stderr, text);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}\n{}\n{}", self.stdout, self.stderr))
    }
}

/// Whatever the line breaks.
#[track_caller]
pub fn contains(text: &str, wanted: &str) {
    let squeeze = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(squeeze(text).contains(&squeeze(wanted)), "expected {wanted:?} in:\n{text}");
}
