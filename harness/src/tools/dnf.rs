//! Programs from dnf, downloaded with the packages that they need and the host lacks, and unpacked.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;

use super::packages::{ETCD_TOOLS, STREAM_MODULE, launcher, run};
use crate::scenario::Tool;

pub fn unpack(program: Tool, place: &Path) -> Result<PathBuf> {
    let rpms = tempfile::tempdir_in(place)?;
    let architectures = [std::env::consts::ARCH, "noarch"].map(|name| format!("--arch={name}"));
    run(Command::new("dnf")
        .args(["--assumeyes", "--setopt=install_weak_deps=False", "download", "--resolve"])
        .args(architectures)
        .arg(program.name())
        .args((program == Tool::Nginx).then_some("nginx-mod-stream"))
        .current_dir(&rpms))?;
    for rpm in fs::read_dir(&rpms)? {
        let rpm = rpm?;
        // Another C library would not fit the host's loader.
        if !rpm.file_name().to_string_lossy().starts_with("glibc") {
            extract(&rpm.path(), program, place)?;
        }
    }
    launcher(program, place)
}

/// Only the program and libraries: other packages bring folders that their owner could not remove.
fn extract(rpm: &Path, program: Tool, place: &Path) -> Result<()> {
    let converted = Command::new("rpm2archive")
        .arg("-")
        .stdin(File::open(rpm)?)
        .output()
        .context("cannot run rpm2archive")?;
    ensure!(
        converted.status.success(),
        "rpm2archive failed: {}",
        String::from_utf8_lossy(&converted.stderr).trim()
    );
    for entry in tar::Archive::new(GzDecoder::new(&converted.stdout[..])).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let is_library =
            path.parent().is_some_and(|folder| folder.ends_with("lib64")) || path.ends_with(STREAM_MODULE);
        let is_wanted = path.ends_with(program.name()) || ETCD_TOOLS.iter().any(|name| path.ends_with(name));
        if !entry.header().entry_type().is_dir() && (is_library || is_wanted) {
            entry.unpack_in(place)?;
        }
    }
    Ok(())
}
