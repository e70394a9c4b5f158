//! What the package managers share: their programs are unpacked into a folder of ours, which needs no root.

use std::{
    env, fs,
    io::Read,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use crate::scenario::{Tool, Version};

/// Where a package may have its program.
const FOLDERS: [&str; 2] = ["usr/sbin", "usr/bin"];

pub const STREAM_MODULE: &str = "ngx_stream_module.so";

/// Unpacked beside etcd where its source has them.
pub const ETCD_TOOLS: [&str; 2] = ["etcdutl", "etcdctl"];

pub fn is_on_path(name: &str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(name).is_file())
}

pub fn run(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run {name}"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    let lines: Vec<&str> = errors.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    ensure!(output.status.success(), "{name} failed: {}", lines[lines.len().saturating_sub(3)..].join(" "));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub fn conda(conda: &Path, program: Tool, version: Option<&Version>, place: &Path) -> Result<PathBuf> {
    let packages: &[&str] =
        if program == Tool::Etcd { &["etcd"] } else { &["kubernetes-server", "kubernetes-client"] };
    let specs =
        packages.iter().map(|name| version.map_or(name.to_string(), |version| format!("{name}={version}")));
    let prefix = place.join("env");
    run(Command::new(conda)
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(&prefix)
        .args(specs))?;
    Ok(prefix.join("bin").join(program.name()))
}

/// A script that runs an unpacked program with the libraries unpacked beside it.
pub fn launcher(program: Tool, place: &Path) -> Result<PathBuf> {
    let paths = FOLDERS.map(|folder| format!("{folder}/{program}"));
    let path =
        paths.iter().find(|path| place.join(path).is_file()).context("the package has no such program")?;
    let libraries = library_folders().map(|folder| format!("$here/{folder}")).join(":");
    let script = format!(
        "#!/bin/sh\nhere=$(dirname \"$(readlink -f \"$0\")\")\n\
         LD_LIBRARY_PATH=\"{libraries}\" exec \"$here/{path}\" \"$@\"\n"
    );
    let launcher = place.join(program.name());
    fs::write(&launcher, script)
        .and_then(|()| fs::set_permissions(&launcher, fs::Permissions::from_mode(0o755)))?;
    Ok(launcher)
}

fn library_folders() -> [String; 5] {
    let triplet = format!("{}-linux-gnu", env::consts::ARCH);
    [
        format!("usr/lib/{triplet}"),
        format!("lib/{triplet}"),
        "usr/lib64".into(),
        "lib64".into(),
        "usr/lib".into(),
    ]
}

/// The machine code behind a program, which may be our launcher, and further folders that have its libraries.
pub fn executable(program: &Path) -> Result<(PathBuf, Vec<PathBuf>)> {
    let (real, mut magic) = (program.canonicalize()?, [0; 4]);
    if fs::File::open(&real)?.read_exact(&mut magic).is_ok() && magic == *b"\x7fELF" {
        return Ok((real, Vec::new()));
    }
    let unpacked =
        FOLDERS.map(|folder| real.with_file_name(folder).join(real.file_name().unwrap_or_default()));
    let found = unpacked.into_iter().find(|path| path.is_file()).with_context(|| {
        format!("{} is a script, of which no image can be made\ngive the program itself as `binary`, or an `image`", program.display())
    })?;
    Ok((found, library_folders().map(|folder| real.with_file_name(folder)).into()))
}

/// The folder of nginx's modules, where its package has one.
pub fn modules(program: Tool, path: &Path) -> Option<PathBuf> {
    let (executable, _) = executable(path).ok().filter(|_| program == Tool::Nginx)?;
    let prefix = executable.parent()?.parent()?;
    ["lib/nginx/modules", "lib64/nginx/modules", "modules"]
        .map(|folder| prefix.join(folder))
        .into_iter()
        .find(|folder| folder.join(STREAM_MODULE).exists())
}

/// False for an nginx that has its stream module neither built in nor beside it.
pub fn is_whole(program: Tool, path: &Path) -> bool {
    let is_built_in = || {
        let flags = Command::new(path).arg("-V").output().map(|output| output.stderr).unwrap_or_default();
        String::from_utf8_lossy(&flags).split_whitespace().any(|flag| flag == "--with-stream")
    };
    program != Tool::Nginx || modules(program, path).is_some() || is_built_in()
}
