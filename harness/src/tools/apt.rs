//! Programs from apt. Installing a package would start its service, so it is only downloaded and unpacked.

use std::{
    cmp::Reverse,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, anyhow};
use tempfile::TempDir;

use super::{
    inspect,
    need::Need,
    packages::{launcher, run},
};
use crate::{
    host::Distribution,
    scenario::{Tool, Version},
};

const ETCD: &str = "etcd-server";

/// apt with package lists of its own. The system's may be missing or old, and only root could mend them.
struct Apt(TempDir);

pub fn unpack(program: Tool, need: &Need, place: &Path) -> Result<PathBuf> {
    let apt = Apt(tempfile::tempdir_in(place)?);
    fs::create_dir_all(apt.0.path().join("lists/partial"))?;
    let mut sources = fs::read_to_string("/etc/apt/sources.list").unwrap_or_default();
    fs::write(apt.sources(), &sources)?;
    if program == Tool::Etcd {
        sources += &apt.later_releases()?;
        fs::write(apt.sources(), &sources)?;
    }
    // One broken source among the user's fails this, while the others serve.
    let updated = run(apt.command("apt-get").args(["-qq", "update"]));
    let unpacked =
        if program == Tool::Etcd { apt.etcd(need, place) } else { apt.with_libraries(program, place) };
    unpacked.map_err(|error| match updated {
        Ok(_) => error,
        Err(earlier) => anyhow!("{error:#}, after {earlier:#}"),
    })
}

impl Apt {
    fn sources(&self) -> PathBuf {
        self.0.path().join("sources.list")
    }

    fn command(&self, name: &str) -> Command {
        let work = self.0.path().display();
        let mut command = Command::new(name);
        command
            .arg(format!("-oDir::State::Lists={work}/lists"))
            .arg(format!("-oDir::Cache={work}"))
            .arg(format!("-oDir::Etc::SourceList={}", self.sources().display()))
            .args(["-oDebug::NoLocking=1", "-oAcquire::Languages=none"]);
        command
    }

    /// Sources for the distribution's later releases, on the host's own mirror. etcd needs only a C library,
    /// so theirs mostly runs here too.
    fn later_releases(&self) -> Result<String> {
        let distribution = Distribution::read();
        let (suites, component): (&[&str], &str) = match distribution.id.as_str() {
            "debian" => (&["stable", "unstable"], "main"),
            "ubuntu" => (&["devel"], "universe"),
            _ => return Ok(String::new()),
        };
        let format = ["indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)"];
        let targets = run(self.command("apt-get").args(format))?;
        let mut targets = targets.lines().filter_map(|line| line.split_once(' '));
        let Some((_, mirror)) = targets.find(|(release, _)| *release == distribution.codename) else {
            return Ok(String::new());
        };
        let keys = format!("/usr/share/keyrings/{}-archive-keyring.gpg", distribution.id);
        let line =
            |suite: &&str| format!("\ndeb [signed-by={keys} target=Packages] {mirror} {suite} {component}\n");
        Ok(suites.iter().map(line).collect())
    }

    /// The best that runs on this host.
    fn etcd(&self, need: &Need, place: &Path) -> Result<PathBuf> {
        let listing = run(self.command("apt-cache").args(["madison", ETCD]))?;
        let mut offers: Vec<(Version, &str)> = listing.lines().filter_map(offer).collect();
        let all: Vec<String> = offers.iter().map(|(version, _)| version.to_string()).collect();
        let mut failure =
            anyhow!("it has {}", if all.is_empty() { "none".to_owned() } else { all.join(", ") });
        offers.retain(|(version, _)| need.allows(version));
        offers.sort_by_key(|(version, _)| Reverse(need.rank(version)));
        for (_, name) in offers {
            let extracted = self.extract(&[&format!("{ETCD}={name}")], place);
            match extracted.and_then(|()| inspect(Tool::Etcd, launcher(Tool::Etcd, place)?)) {
                Ok(found) => {
                    // Only users' own steps need etcdctl, so etcd is of use without it.
                    let _ = self.extract(&[&format!("etcd-client={name}")], place);
                    return Ok(found.path);
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// The package of its name, with the libraries that the host lacks.
    fn with_libraries(&self, program: Tool, place: &Path) -> Result<PathBuf> {
        let own =
            if program == Tool::Nginx { &["nginx", "libnginx-mod-stream"][..] } else { &[program.name()] };
        let simulate = ["-qq", "install", "--simulate", "--no-install-recommends"];
        let planned = run(self.command("apt-get").args(simulate).args(own))?;
        let missing =
            planned.lines().filter_map(|line| line.strip_prefix("Inst ")?.split_whitespace().next());
        let libraries = missing.filter(|name| {
            // Before Debian 12, `nginx` only depends on the package that has the program.
            (name.starts_with("lib") || name.starts_with("nginx-"))
                && !name.starts_with("libc6")
                && !name.starts_with("libc-")
        });
        self.extract(&libraries.chain(own.iter().copied()).collect::<Vec<_>>(), place)?;
        launcher(program, place)
    }

    fn extract(&self, packages: &[&str], place: &Path) -> Result<()> {
        let debs = tempfile::tempdir_in(&self.0)?;
        run(self.command("apt-get").args(["-qq", "download"]).args(packages).current_dir(&debs))?;
        for deb in fs::read_dir(&debs)? {
            run(Command::new("dpkg-deb").arg("--extract").arg(deb?.path()).arg(place))?;
        }
        Ok(())
    }
}

/// From `etcd-server | 3.5.16-4 | …`: the program's version, and the package's.
fn offer(line: &str) -> Option<(Version, &str)> {
    let name = line.split('|').nth(1)?.trim();
    Some((name.rsplit(':').next()?.split(['-', '+', '~']).next()?.parse().ok()?, name))
}
