//! etcd's own tools, which go with the etcd that a run uses.

use std::{
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{ask::ask, packages::executable, which};
use crate::scenario::Size;

const REMEDY: &str = "put the one of your etcd's release beside etcd, or on PATH";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EtcdTools {
    pub etcdctl: Option<PathBuf>,
    /// etcdutl or, before 3.5, etcdctl.
    for_snapshots: Option<PathBuf>,
}

impl EtcdTools {
    /// Beside an etcd, or else wherever they are found.
    pub fn find(etcd: Option<&Path>) -> Self {
        let real = etcd.and_then(|path| Some(executable(path).ok()?.0));
        let beside =
            |name: &str| real.as_ref().map(|real| real.with_file_name(name)).filter(|path| path.is_file());
        let etcdctl = beside("etcdctl").or_else(|| which("etcdctl"));
        let for_snapshots = beside("etcdutl").or_else(|| beside("etcdctl")).or_else(|| which("etcdutl"));
        Self { for_snapshots: for_snapshots.or(etcdctl.clone()), etcdctl }
    }

    pub fn for_snapshots(&self) -> Result<&Path> {
        self.for_snapshots
            .as_deref()
            .with_context(|| format!("snapshots need etcdutl, which this host lacks\n{REMEDY}"))
    }

    pub fn require_bump(&self) -> Result<()> {
        let tool = self.for_snapshots()?;
        let help = ["snapshot", "restore", "--help"];
        let answer = ask(Command::new(tool).args(help), Duration::from_secs(10), Size(1 << 20))?;
        ensure!(
            (answer.output + &answer.errors).contains("--bump-revision"),
            "{} cannot bump the revision\nthat takes etcd 3.4.27, 3.5.10 or later: run `chaos tools install --etcd 3.5`",
            tool.display()
        );
        Ok(())
    }
}
