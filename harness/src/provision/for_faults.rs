//! Finds the programs that a scenario's faults need, before anything starts.

use anyhow::Result;

use crate::{
    cluster::{Binaries, Upgrade},
    scenario::{FaultKind, Plan, Tool},
    tools::{self, EtcdTools},
};

pub fn add_programs(binaries: &mut Binaries, plan: &Plan) -> Result<()> {
    // On Docker the run's etcd is a name in an image.
    let on_host =
        binaries.programs.get(&Tool::Etcd).map(|found| found.path.clone()).filter(|path| path.is_absolute());
    let etcd = on_host.or_else(|| Some(tools::find_for(plan, Tool::Etcd).ok()?.path));
    binaries.etcd_tools = EtcdTools::find(etcd.as_deref());
    for (_, kind) in plan.scenario.all_faults() {
        match kind {
            FaultKind::Restart(keys) => binaries.upgrades.extend(Upgrade::find(keys, plan).transpose()?),
            FaultKind::Snapshot(_) => _ = binaries.etcd_tools.for_snapshots()?,
            FaultKind::Restore(keys) if keys.bump_revision.0 > 0 => binaries.etcd_tools.require_bump()?,
            FaultKind::RunCommand(keys) if keys.command[0] == "etcdctl" => {
                let message = "a `run` calls etcdctl, which this host lacks\nput it beside etcd, or on PATH";
                anyhow::ensure!(binaries.etcd_tools.etcdctl.is_some(), message);
            }
            _ => {}
        }
    }
    Ok(())
}
