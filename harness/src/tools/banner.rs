//! Asks a program for its version.

use std::{path::Path, process::Command, time::Duration};

use anyhow::{Context, Result, anyhow};

use super::ask::ask;
use crate::scenario::{Size, Tool, Version};

const LIMIT: Duration = Duration::from_secs(10);

pub fn flag(program: Tool) -> &'static str {
    if matches!(program, Tool::Haproxy | Tool::Nginx) { "-v" } else { "--version" }
}

pub fn version_of(program: Tool, path: &Path) -> Result<Version> {
    let shown = format!("`{} {}`", path.display(), flag(program));
    let mut command = Command::new(path);
    // etcd takes its environment for flags, and one of them is called `version`.
    command.arg(flag(program)).env_remove("ETCD_VERSION").env_remove("ETCD_CONFIG_FILE");
    if cfg!(target_arch = "aarch64") {
        command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
    }
    let answer = ask(&mut command, LIMIT, Size(1 << 20))
        .map_err(|error| anyhow!("cannot run {shown}: {error:#}\nis it really {program}?"))?;
    read(&(answer.output + &answer.errors), program, &shown)
}

/// `shown` is the command that printed it.
pub fn read(banner: &str, program: Tool, shown: &str) -> Result<Version> {
    version_in(banner)
        .with_context(|| format!("{shown} gave no version; is it really {program}?\n{:.2000}", banner.trim()))
}

fn version_in(banner: &str) -> Option<Version> {
    // Envoy's is `PATH  version: COMMIT/VERSION/…`.
    if let Some((_, build)) = banner.split_once("  version: ") {
        return build.split('/').nth(1)?.split('-').next()?.parse().ok();
    }
    let line = banner.lines().find(|line| {
        ["etcd Version", "Kubernetes", "HAProxy", "HA-Proxy", "nginx version", "Keepalived"]
            .iter()
            .any(|start| line.starts_with(start))
    })?;
    line.split([' ', '/']).find_map(Version::of_build)
}

#[cfg(test)]
mod tests {
    use super::version_in;

    #[test]
    fn each_programs_banner_gives_its_version() {
        for (banner, version) in [
            ("etcd Version: 3.4.23\nGit SHA: Not provided\nGo Version: go1.19.8", "3.4.23"),
            ("Kubernetes v1.34.3", "1.34.3"),
            ("Kubernetes v1.31.4+rke2r1", "1.31.4"),
            ("HA-Proxy version 2.2.0 2020/07/07", "2.2.0"),
            ("HAProxy version 2.6.12-1+deb12u4 2025/10/03", "2.6.12"),
            ("nginx version: nginx/1.22.1", "1.22.1"),
            ("\n/opt/1.2/envoy  version: dc2d3098/1.36.2/Clean/RELEASE/BoringSSL\n", "1.36.2"),
            ("Keepalived v2.2.7 (01/16,2022)", "2.2.7"),
            ("HAProxy version 3.3-dev4 2025/07/26", "3.3"),
        ] {
            assert_eq!(version_in(banner).unwrap().to_string(), version);
        }
        assert_eq!(version_in("true (GNU coreutils) 9.1"), None);
    }
}
