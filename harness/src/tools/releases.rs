//! Programs from their makers' releases, each checked against the checksum published with it.

use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    download::{Downloader, Missing},
    need::Need,
    packages::ETCD_TOOLS,
};
use crate::scenario::{Tool, Version};

/// Where no version is asked for, the latest patch of this.
pub fn kubernetes() -> Version {
    Version::new(1, 34, 0).series()
}

/// The latest known patch of a series of etcd, whose makers publish no pointer to it.
fn latest_etcd(series: &Version) -> Option<Version> {
    let known = [Version::new(3, 4, 42), Version::new(3, 5, 30), Version::new(3, 6, 14)];
    known.into_iter().find(|version| version.satisfies(series))
}

/// A base under which each maker's host is a folder: `MIRROR/dl.k8s.io/release/…`.
pub fn mirror() -> Option<String> {
    std::env::var("CHAOS_TOOLS_MIRROR").ok().filter(|mirror| !mirror.is_empty())
}

fn url(place: &str) -> String {
    mirror().map_or(format!("https://{place}"), |mirror| format!("{}/{place}", mirror.trim_end_matches('/')))
}

fn architecture() -> Result<&'static str> {
    match std::env::consts::ARCH {
        "x86_64" => Ok("amd64"),
        "aarch64" => Ok("arm64"),
        other => bail!("there are no releases for {other}"),
    }
}

pub fn fetch_controller(program: Tool, version: &Version, place: &Path) -> Result<PathBuf> {
    let path = kubernetes_binary(&Downloader::from_env(), program.name(), version, place)?;
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755))?;
    Ok(path)
}

pub fn fetch(program: Tool, need: &Need, place: &Path) -> Result<PathBuf> {
    let downloader = &Downloader::from_env();
    let architecture = architecture()?;
    let etcd = |version: &Version| etcd(downloader, version, architecture, place);
    match (program, need) {
        // A mirror may hold only the latest patch.
        (Tool::Etcd, Need::Like(shipped)) => match (etcd(shipped), latest_etcd(&shipped.series())) {
            (Err(error), Some(latest)) if error.is::<Missing>() && latest != *shipped => etcd(&latest)?,
            (fetched, _) => fetched?,
        },
        (Tool::Etcd, Need::Exactly(version)) => etcd(&latest_etcd(version).unwrap_or(version.clone()))?,
        (Tool::Envoy, _) => envoy(downloader, need.exact().unwrap_or(&Version::new(1, 36, 2)), place)?,
        _ => apiserver(downloader, need.exact().cloned().unwrap_or_else(kubernetes), place)?,
    }
    for file in fs::read_dir(place)? {
        fs::set_permissions(file?.path(), fs::Permissions::from_mode(0o755))?;
    }
    Ok(place.join(program.name()))
}

fn apiserver(downloader: &Downloader, mut version: Version, place: &Path) -> Result<()> {
    if !version.has_patch() {
        let latest = url(&format!("dl.k8s.io/release/stable-{version}.txt"));
        version =
            downloader.text(&latest)?.parse().ok().with_context(|| format!("{latest} names no version"))?;
    }
    ["kube-apiserver", "kubectl"]
        .iter()
        .try_for_each(|name| kubernetes_binary(downloader, name, &version, place).map(drop))
}

fn kubernetes_binary(
    downloader: &Downloader,
    name: &str,
    version: &Version,
    place: &Path,
) -> Result<PathBuf> {
    let binary = url(&format!("dl.k8s.io/release/v{version}/bin/linux/{}/{name}", architecture()?));
    let checksum = downloader.text(&format!("{binary}.sha256"))?;
    let path = place.join(name);
    downloader.file(&binary, checksum.split_whitespace().next().unwrap_or_default(), &path)?;
    Ok(path)
}

/// A file of a release, whose checksum is on a line of a list.
fn listed_file(downloader: &Downloader, release: &str, list: &str, name: &str, to: &Path) -> Result<()> {
    let checksums = downloader.text(&format!("{release}/{list}"))?;
    let line = checksums.lines().find(|line| line.trim_end().ends_with(name));
    let checksum = line.and_then(|line| line.split_whitespace().next());
    downloader.file(
        &format!("{release}/{name}"),
        checksum.with_context(|| format!("{list} does not list {name}"))?,
        to,
    )
}

/// By default the version that kind runs.
fn envoy(downloader: &Downloader, version: &Version, place: &Path) -> Result<()> {
    ensure!(version.has_patch(), "name Envoy's whole version, such as {version}.0");
    let release = url(&format!("github.com/envoyproxy/envoy/releases/download/v{version}"));
    let name = format!("envoy-{version}-linux-{}", std::env::consts::ARCH.replace("aarch64", "aarch_64"));
    listed_file(downloader, &release, "checksums.txt.asc", &name, &place.join("envoy"))
}

fn etcd(downloader: &Downloader, version: &Version, architecture: &str, place: &Path) -> Result<()> {
    ensure!(version.has_patch(), "name etcd's whole version, such as {version}.0");
    let release = url(&format!("github.com/etcd-io/etcd/releases/download/v{version}"));
    let name = format!("etcd-v{version}-linux-{architecture}.tar.gz");
    let archive = place.join(&name);
    listed_file(downloader, &release, "SHA256SUMS", &name, &archive)?;
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(File::open(&archive)?)).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let name = ETCD_TOOLS.into_iter().chain(["etcd"]).find(|name| path.ends_with(name));
        if let Some(name) = name.filter(|_| entry.header().entry_type().is_file()) {
            std::io::copy(&mut entry, &mut File::create(place.join(name))?)?;
        }
    }
    ensure!(place.join("etcd").exists(), "{name} holds no etcd");
    Ok(fs::remove_file(archive)?)
}
