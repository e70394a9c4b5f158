//! What a load balancer of any kind has on its node: a private folder, a descriptor limit, and its files.

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    net::IpAddr,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Result};

use super::{
    Recipe,
    config::{Conditions, Config, config},
    reload::Reloader,
};
use crate::{
    cluster::{RunContext, Supervisor},
    history::Exit,
    lab::{ProcessSpec, sandbox},
    scenario::{Diagnostic, Node, Problem, Span},
};

pub const START_LIMIT: Duration = Duration::from_secs(10);
/// Under a higher limit a configuration that sizes itself by it would really take the memory that it is tested for.
pub const SAFE_LIMIT: u64 = 1 << 21;

pub struct Instance {
    pub run: Rc<RunContext>,
    pub node: Node,
    pub run_dir: PathBuf,
    pub limit: u64,
    pub addresses: BTreeMap<Node, IpAddr>,
    pub reloader: Reloader,
    /// Where the program sees the lab's private folder, and in it `run_dir` and the authority's certificate.
    seen_scratch: PathBuf,
    seen_dir: PathBuf,
    authority: PathBuf,
}

/// The descriptor limit that the load balancer gets on this host.
pub fn descriptor_limit(nofile: Option<u64>) -> u64 {
    sandbox::descriptor_limit().min(SAFE_LIMIT).min(nofile.unwrap_or(u64::MAX))
}

/// An image may run the load balancer as any user.
pub fn write_for_anyone(file: &Path, text: &str) -> Result<()> {
    Ok(fs::write(file, text).and_then(|()| fs::set_permissions(file, Permissions::from_mode(0o644)))?)
}

impl Instance {
    pub fn new(run: &Rc<RunContext>, node: Node) -> Result<Self> {
        let run_dir =
            run.lab.scratch().join(if node.is_balancer() { node.to_string() } else { format!("lb-{node}") });
        // An earlier run on the same nodes has left one.
        let _ = fs::remove_dir_all(&run_dir);
        fs::create_dir(&run_dir)
            .and_then(|()| fs::set_permissions(&run_dir, Permissions::from_mode(0o777)))?;
        let nofile = run.plan.scenario.cluster.load_balancer.nofile;
        let limit = descriptor_limit(nofile);
        if let Some(nofile) = nofile.filter(|nofile| *nofile > limit) {
            run.recorder.caveat(format!(
                "The load balancer ran with a limit of {limit} descriptors, the most it can have here, and not with `nofile: {nofile}`."
            ));
        }
        Ok(Self {
            run: run.clone(),
            node,
            seen_scratch: run.lab.scratch().to_owned(),
            seen_dir: run_dir.clone(),
            run_dir,
            limit,
            addresses: run.addresses(),
            reloader: Reloader::new(run, node, Recipe::initial(&run.plan)),
            authority: run.pki.file("ca.crt").into(),
        })
    }

    /// For a program that must see the lab's private folder in another place, which exists.
    pub fn seeing_scratch_at(self, place: &Path) -> Result<Self> {
        let seen = |path: &Path| path.strip_prefix(&self.seen_scratch).map(|rest| place.join(rest));
        Ok(Self {
            seen_dir: seen(&self.seen_dir)?,
            authority: seen(&self.authority)?,
            seen_scratch: place.to_owned(),
            ..self
        })
    }

    /// It is PID 1 of a namespace of its own, as in a container.
    pub fn spec(&self) -> ProcessSpec {
        let scratch = self.run.lab.scratch();
        ProcessSpec {
            overlay: (self.seen_scratch != scratch).then(|| (scratch.to_owned(), self.seen_scratch.clone())),
            dir: Some(self.run.plan.dir().to_owned()),
            as_init: true,
            nofile: Some(self.limit),
            ..ProcessSpec::default()
        }
    }

    pub fn supervisor(&self, spec: ProcessSpec) -> Supervisor {
        let program = self.run.plan.scenario.cluster.load_balancer.kind().tool().program();
        Supervisor::new(&self.run, program, self.node, spec)
    }

    pub fn conditions(&self) -> Conditions<'_> {
        Conditions {
            addresses: &self.addresses,
            run_dir: &self.seen_dir,
            authority: &self.authority,
            limit: self.limit,
            nofile: self.run.plan.scenario.cluster.load_balancer.nofile,
        }
    }

    pub fn config(&self, recipe: &Recipe) -> Result<Config, Diagnostic> {
        config(recipe, &self.run.plan.scenario, self.conditions())
    }

    /// What the program calls a file in `run_dir`.
    pub fn path(&self, name: &str) -> String {
        self.seen_dir.join(name).display().to_string()
    }

    /// Writes over its files.
    pub fn write(&self, recipe: &Recipe) -> Result<Config> {
        let config = self.config(recipe)?;
        config.files.iter().try_for_each(|(name, text)| write_for_anyone(&self.run_dir.join(name), text))?;
        Ok(config)
    }

    /// Runs the program's own check of its files. Gives how that ended, and what it printed.
    pub async fn try_out(&self, spec: ProcessSpec, flag: &str) -> Result<(Exit, Vec<String>)> {
        let name = self.run.plan.scenario.cluster.load_balancer.kind().tool().name();
        let spec = ProcessSpec { log: Some(self.run.log(&format!("{name}-check"))), ..spec };
        let process = self.run.lab.spawn(self.node, &spec).await?;
        let exit = tokio::time::timeout(START_LIMIT, process.wait()).await;
        Ok((exit.with_context(|| format!("`{name} {flag}` did not end"))?, process.output().since(0)))
    }

    /// Bad input, in the program's `words`. They name the file, which was just installed, as `path`.
    pub fn rejection(
        &self,
        recipe: &Recipe,
        (name, text): &(&str, String),
        path: &str,
        words: &[String],
    ) -> Diagnostic {
        let kind = self.run.plan.scenario.cluster.load_balancer.kind();
        let saved = self.run.out.join(self.reloader.saved_as(name));
        let line = |alert: &String| {
            alert.split_once(&format!("{path}:"))?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
        };
        let appended = if recipe.append.is_some() { " and `append`" } else { "" };
        let mut problem =
            Problem::new(format!("{kind} rejects the configuration made from {}{appended}", recipe.name()));
        problem.span = words.iter().find_map(line).map(Span::line);
        problem.hints = words.iter().map(|alert| alert.replace(path, name)).collect();
        problem.in_file(&saved.display().to_string(), text)
    }
}
