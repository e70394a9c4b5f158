//! Gets each program into the tools folder, from the first source that has it. Starts no service.
//!
//! A program is unpacked under `packages/`, tried, and only then linked into the folder, so a failed or
//! interrupted install leaves nothing that a run would use.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::TempDir;

use super::{
    Found, apt, dnf, download::without_password, find, folder, inspect, installed, need::Need, packages,
    releases, shelf, which,
};
use crate::{
    host::{Distribution, sudo},
    scenario::{Tool, Version},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Method {
    /// Debian's or Ubuntu's packages, unpacked and not installed
    Apt,
    /// The packages of Fedora and its kin, unpacked and not installed
    Dnf,
    /// conda-forge, through micromamba, mamba or conda
    Conda,
    /// The makers' own releases, with checksums
    Releases,
}

#[derive(Clone, Debug, Default)]
pub struct Wanted {
    pub kubernetes: Option<Version>,
    pub etcd: Option<Version>,
    pub envoy: Option<Version>,
    pub method: Option<Method>,
    /// A program that has a default keeps it, and other versions go beside it.
    pub keeps_default: bool,
    /// Some of `Tool::EXTRAS`.
    pub extras: Vec<Tool>,
}

struct Installer<'a> {
    only: Option<Method>,
    keeps_default: bool,
    step: &'a mut dyn FnMut(&str),
    lock: Option<File>,
}

/// Tries every program, and reports each step and each outcome.
pub fn install(wanted: &Wanted, mut step: impl FnMut(&str)) -> Vec<(Tool, Result<Found>)> {
    let mut installer =
        Installer { only: wanted.method, keeps_default: wanted.keeps_default, step: &mut step, lock: None };
    let before = find(Tool::Apiserver).ok().map(|found| found.version);
    let need = wanted.kubernetes.clone().map_or(Need::Any, Need::Exactly);
    let apiserver = installer.provide(Tool::Apiserver, &need, |version| need.allows(version));

    if let Err(error) = apiserver.as_ref().map_or(Ok(()), |found| installer.add_controllers(found)) {
        (installer.step)(&format!("note: `controllers: true` will not work: {error:#}"));
    }

    let now = apiserver.as_ref().ok().map(|found| found.version.clone());
    let is_new = now.is_some() && now != before && !wanted.keeps_default;
    let shipped = now.or(wanted.kubernetes.clone()).unwrap_or_else(releases::kubernetes).shipped_etcd();
    let need = wanted.etcd.clone().map_or(Need::Like(shipped), Need::Exactly);
    // Where the best could not be had, it is not sought again until Kubernetes changes.
    let stays = |version: &Version| if is_new { need.is_best(version) } else { need.is_fair(version) };
    let etcd = installer.provide(Tool::Etcd, &need, stays);

    let is_wanted =
        |tool: &Tool| wanted.extras.contains(tool) || (*tool == Tool::Envoy && wanted.envoy.is_some());
    let others =
        [Tool::Haproxy].into_iter().chain(Tool::EXTRAS.into_iter().filter(is_wanted)).map(|program| {
            let need =
                wanted.envoy.clone().filter(|_| program == Tool::Envoy).map_or(Need::Any, Need::Exactly);
            (program, installer.provide(program, &need, |version| need.allows(version)))
        });
    [(Tool::Etcd, etcd), (Tool::Apiserver, apiserver)].into_iter().chain(others).collect()
}

/// Only this one, in any version.
pub fn extra(program: Tool, mut step: impl FnMut(&str)) -> Result<Found> {
    Installer { only: None, keeps_default: false, step: &mut step, lock: None }.provide(
        program,
        &Need::Any,
        |_| true,
    )
}

impl Method {
    /// Those that have a program, in the order in which they are tried.
    fn giving(program: Tool) -> &'static [Self] {
        match program {
            Tool::Etcd => &[Self::Releases, Self::Apt, Self::Dnf, Self::Conda],
            Tool::Haproxy | Tool::Nginx | Tool::Keepalived => &[Self::Apt, Self::Dnf],
            Tool::Envoy => &[Self::Releases],
            // A mirror is set where the public sources are out of reach.
            _ if releases::mirror().is_some() => &[Self::Releases, Self::Conda],
            _ => &[Self::Conda, Self::Releases],
        }
    }

    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// How the names of its folders under `packages/` begin.
    fn prefix(self, program: Tool) -> String {
        format!("{program}-{}-", self.name())
    }

    fn gave(self, program: Tool, found: &Found) -> bool {
        let real = found.path.canonicalize().unwrap_or_default();
        real.iter().any(|part| part.to_string_lossy().starts_with(&self.prefix(program)))
    }
}

impl Installer<'_> {
    /// `stays` says whether a version that is already there makes it needless to look for another.
    fn provide(&mut self, program: Tool, need: &Need, stays: impl Fn(&Version) -> bool) -> Result<Found> {
        let only = self.only.filter(|method| Method::giving(program).contains(method));
        let present = || {
            let is_allowed = |found: &Found| need.allows(&found.version);
            let all = installed(program).into_iter().filter(is_allowed);
            let all = all.filter(|found| packages::is_whole(program, &found.path));
            all.filter(|found| only.is_none_or(|method| method.gave(program, found))).collect::<Vec<_>>()
        };
        let default = which(program.name());
        let is_default = |found: &Found| Some(&found.path) == default.as_ref();
        if let Some(found) = present().into_iter().find(|found| is_default(found) && stays(&found.version)) {
            return Ok(found);
        }
        self.lock()?;
        let mut present = present();
        if !present.iter().any(|found| stays(&found.version)) {
            let best = present.iter().map(|found| need.rank(&found.version)).max();
            match self.fetch(program, need) {
                Ok((found, place)) if Some(need.rank(&found.version)) > best => {
                    let _ = place.keep();
                    return self.choose(program, &found);
                }
                Err(error) if present.is_empty() => return Err(error),
                _ => {}
            }
        }
        present.sort_by_key(|found| std::cmp::Reverse(need.rank(&found.version)));
        if is_default(&present[0]) { Ok(present.remove(0)) } else { self.choose(program, &present[0]) }
    }

    /// A package has them with the apiserver. Of the makers' releases, each is a download of its own.
    fn add_controllers(&mut self, apiserver: &Found) -> Result<()> {
        let real = apiserver.path.canonicalize()?;
        let mut missing = Tool::CONTROLLERS.to_vec();
        missing.retain(|tool| !real.with_file_name(tool.name()).exists());
        if missing.is_empty() || !Method::Releases.gave(Tool::Apiserver, apiserver) {
            return Ok(());
        }
        self.lock()?;
        let pending = tempfile::tempdir_in(folder().join("packages"))?;
        for tool in missing {
            (self.step)(&format!("getting {tool} to go with it"));
            fs::rename(
                releases::fetch_controller(tool, &apiserver.version, pending.path())?,
                real.with_file_name(tool.name()),
            )?;
        }
        self.choose(Tool::Apiserver, &Found { path: real, version: apiserver.version.clone() }).map(drop)
    }

    fn choose(&mut self, program: Tool, found: &Found) -> Result<Found> {
        if let Some(former) = find(program).ok().filter(|former| former.version != found.version) {
            if self.keeps_default {
                return shelf::add(program, found);
            }
            (self.step)(&format!(
                "{program} {} is now the default, in place of {}",
                found.version, former.version
            ));
        }
        shelf::choose(program, found)
    }

    fn lock(&mut self) -> Result<()> {
        if self.lock.is_none() {
            let root = folder().join("packages");
            if sudo::invoker().is_some_and(|user| root.starts_with(user.dir)) {
                sudo::hand_over_at_exit(&folder());
            }
            let locked = fs::create_dir_all(&root)
                .and_then(|()| File::create(root.join("lock")))
                .and_then(|file| file.lock().map(|()| file));
            self.lock = Some(locked.with_context(|| {
                format!("cannot write to {}; set CHAOS_TOOLS to another folder", root.display())
            })?);
        }
        Ok(())
    }

    /// The first that is fair, or else the best. It goes with its folder, unless that is kept.
    fn fetch(&mut self, program: Tool, need: &Need) -> Result<(Found, TempDir)> {
        let mut failures = String::new();
        let mut fetched = Vec::new();
        for &method in Method::giving(program) {
            if self.only.is_some_and(|only| only != method) {
                continue;
            }
            let place = tempfile::Builder::new()
                .prefix(&method.prefix(program))
                .permissions(Permissions::from_mode(0o755))
                .tempdir_in(folder().join("packages"))?;
            match self.unpack(method, program, need, place.path()) {
                Ok(Some(found)) if need.is_fair(&found.version) => return Ok((found, place)),
                Ok(Some(found)) => fetched.push((found, place)),
                Ok(None) => {}
                Err(error) => {
                    (self.step)(&format!("  {}", error.to_string().lines().next().unwrap_or_default()));
                    failures.push_str(&format!("\n  {}: {error:#}", method.name()));
                }
            }
        }
        fetched.into_iter().max_by_key(|(found, _)| need.rank(&found.version)).ok_or_else(|| {
            let folder = folder().display().to_string();
            anyhow!(
                "cannot install {program}{failures}\n{}; chaos looks in {folder} and on PATH",
                by_hand(program)
            )
        })
    }

    /// None if this host lacks the source's own program.
    fn unpack(&mut self, method: Method, program: Tool, need: &Need, place: &Path) -> Result<Option<Found>> {
        let mut announce = |source: &str| (self.step)(&format!("getting {program} from {source}"));
        let conda = ["micromamba", "mamba", "conda"].into_iter().find_map(which);
        let path = match (method, conda) {
            (Method::Apt, _) if packages::is_on_path("apt-get") => {
                announce("the distribution's packages");
                apt::unpack(program, need, place)?
            }
            (Method::Dnf, _) if packages::is_on_path("dnf") => {
                announce("the distribution's packages");
                dnf::unpack(program, place)?
            }
            (Method::Conda, Some(conda)) => {
                announce("conda-forge");
                packages::conda(&conda, program, need.exact(), place)?
            }
            (Method::Releases, _) => {
                announce(
                    &releases::mirror()
                        .map_or("its makers' releases".to_owned(), |url| without_password(&url)),
                );
                releases::fetch(program, need, place)?
            }
            _ => return Ok(None),
        };
        let found = inspect(program, path)?;
        ensure!(need.allows(&found.version), "it has only {}", found.version);
        Ok(Some(found))
    }
}

fn by_hand(program: Tool) -> String {
    match program {
        Tool::Haproxy | Tool::Nginx | Tool::Keepalived => Distribution::read().install_command().map_or_else(
            || format!("install your system's `{program}` package (its makers publish no binaries)"),
            |command| format!("run `{command} {program}`"),
        ),
        Tool::Envoy => "download it from https://github.com/envoyproxy/envoy/releases".to_owned(),
        Tool::Etcd => {
            "unpack a release from https://github.com/etcd-io/etcd/releases, or try another --from".to_owned()
        }
        Tool::Apiserver | Tool::ControllerManager | Tool::Scheduler => {
            "install micromamba, or download it from https://kubernetes.io/releases/download/".to_owned()
        }
    }
}
