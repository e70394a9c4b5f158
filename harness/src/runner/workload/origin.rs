//! The state from which every play starts, and going back to it.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;

use super::Player;
use crate::{
    cluster::{Call, Checkpoint},
    programs::SavedData,
};

const HEALTH_LIMIT: Duration = Duration::from_secs(60);

pub struct Origin {
    checkpoint: Checkpoint,
    pub data: SavedData,
    /// Whether the programs are halted.
    is_halted: bool,
}

impl Player<'_> {
    /// It is what `setup` and the programs have made, once they are quiet.
    pub(super) async fn find_origin(&mut self) -> Result<Origin> {
        let cluster = &self.session.cluster;
        let programs = &self.session.programs;
        self.recorder.stage("waiting for the programs to go quiet");
        cluster.restart_controller_managers().await?;
        self.activity.touch(self.recorder.now());
        // If they are not quiet now, the first play will find that, and say why.
        let _ = self.rest(0, false).await;
        self.usual_watches = self.activity.watched();
        let while_running = self.tracker.list().await?;
        programs.halt().await;
        // As a leader gives its lease up when it stops in good order, so that the next need not wait.
        let release = json!({"spec": {"holderIdentity": "", "leaseDurationSeconds": 1}}).to_string();
        let declared = self.plan.scenario.programs.values().filter_map(|program| program.lease.clone());
        for (namespace, name) in
            declared.map(|lease| (lease.namespace, lease.name)).chain(self.activity.leases.clone())
        {
            let path = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}");
            cluster.call(&Call::merge_patch(path, release.clone())).await?;
        }
        let origin =
            Origin { checkpoint: cluster.checkpoint().await?, data: programs.save_data()?, is_halted: true };
        self.tracker.set_origin(while_running).await?;
        Ok(origin)
    }

    /// It leaves the programs halted.
    pub(super) async fn go_back_to(&mut self, origin: &mut Origin) -> Result<()> {
        let cluster = &self.session.cluster;
        if !std::mem::take(&mut origin.is_halted) {
            self.session.programs.halt().await;
        }
        cluster.wait_healthy(HEALTH_LIMIT).await.context("the cluster is not healthy")?;
        self.tracker.go_back(cluster.go_back_to(&mut origin.checkpoint).await?);
        self.hear();
        Ok(())
    }
}
