//! Snapshots of etcd: saving one, and making members' data from it with etcd's own tool.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeSet, HashMap},
    ffi::OsString,
    fs::File,
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use serde_json::Value;
use tokio::time::timeout;

use super::{Cluster, Elected, Etcd};
use crate::{
    history::Micros,
    lab::{Process, ProcessSpec},
    scenario::Node,
};

const LIMIT: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Snapshots {
    saved: RefCell<HashMap<String, Saved>>,
    /// A restore makes a new cluster, whose id is none of these.
    pub cluster_ids: RefCell<BTreeSet<u64>>,
    /// How many there have been. With each, revisions and terms may go back.
    pub restores: Cell<u32>,
}

#[derive(Clone)]
pub struct Saved {
    file: PathBuf,
    pub revision: u64,
    pub size: u64,
    /// When saving it began, and when that ended.
    pub taken: [Micros; 2],
}

impl Snapshots {
    pub fn named(&self, name: &str) -> Result<Saved> {
        self.saved.borrow().get(name).cloned().with_context(|| format!("no snapshot `{name}` has been saved"))
    }
}

impl Cluster {
    /// It counts only once etcd's tool has read it. An earlier one of that name is gone in any case.
    pub async fn save_snapshot(&self, name: &str, from: &Etcd) -> Result<Saved> {
        self.snapshots.saved.borrow_mut().remove(name);
        let file = self.run.lab.scratch().join(format!("snapshot-{name}.db"));
        let cluster_id = from.gateway.status().await?.cluster_id;
        self.snapshots.cluster_ids.borrow_mut().insert(cluster_id);
        let began = self.run.recorder.now();
        timeout(LIMIT, from.gateway.snapshot(&mut File::create(&file)?))
            .await
            .context("it did not arrive in time")??;
        let taken = [began, self.run.recorder.now()];
        let args = vec!["status".into(), file.clone().into(), "--write-out=json".into()];
        let printed = self.snapshot_tool(from.supervisor.node, args).await?.output().since(0);
        let revision =
            printed.iter().find_map(|line| serde_json::from_str::<Value>(line).ok()?["revision"].as_u64());
        let saved = Saved {
            size: file.metadata()?.len(),
            file,
            revision: revision.context("it has no revision")?,
            taken,
        };
        self.snapshots.saved.borrow_mut().insert(name.to_owned(), saved.clone());
        Ok(saved)
    }

    /// Makes a member's data for a new cluster of these members, in a folder beside the one that it uses.
    pub async fn unpack_snapshot(
        &self,
        saved: &Saved,
        etcd: &Etcd,
        members: &[&Etcd],
        bump: u64,
    ) -> Result<PathBuf> {
        let node = etcd.supervisor.node;
        let token = format!("restore-{}-{}", self.snapshots.restores.get(), saved.taken[0].0);
        let folder = etcd.data.with_extension(format!("restored-{}", self.run.recorder.now().0));
        let peers: Vec<String> =
            members.iter().map(|peer| format!("{}={}", peer.supervisor.node, peer.peer_url)).collect();
        let mut flags = vec![
            format!("--name={node}"),
            format!("--data-dir={}", folder.display()),
            format!("--initial-cluster={}", peers.join(",")),
            format!("--initial-cluster-token={token}"),
            format!("--initial-advertise-peer-urls={}", etcd.peer_url),
        ];
        if bump > 0 {
            flags.extend([format!("--bump-revision={bump}"), "--mark-compacted".to_owned()]);
        }
        let args = ["restore".into(), saved.file.clone().into()]
            .into_iter()
            .chain(flags.into_iter().map(OsString::from));
        self.snapshot_tool(node, args.collect()).await.map(|_| folder)
    }

    /// Runs `etcdutl snapshot …` to its end.
    async fn snapshot_tool(&self, node: Node, args: Vec<OsString>) -> Result<Process> {
        let program = self.run.binaries.etcd_tools.for_snapshots()?.to_owned();
        let args = [vec!["snapshot".into()], args].concat();
        let spec =
            ProcessSpec { program, args, log: Some(self.run.log("etcdutl")), ..ProcessSpec::default() };
        let process = self.run.lab.spawn(node, &spec).await?;
        let exit = timeout(LIMIT, process.wait()).await;
        process.signal(Signal::SIGKILL);
        let exit = exit.with_context(|| format!("{} did not end in {LIMIT:?}", spec.program.display()))?;
        ensure!(exit.status == 0, "{} {exit}", spec.program.display());
        Ok(process)
    }
}
