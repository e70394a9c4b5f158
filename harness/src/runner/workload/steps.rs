//! The steps of a workload that are no faults: what a user would do, as an admin.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Manner, Player, Stop};
use crate::{
    cluster::{COMMAND_LIMIT, Call, Cluster, name_of, poll},
    history::{Obstacle, Played},
    scenario::{ObjectPath, Wait, WorkloadStep},
};

/// For a `wait` with no fault.
const TIMEOUT: Duration = Duration::from_secs(60);
/// A webhook of the program's refuses everything while that is down.
const WEBHOOK_LIMIT: Duration = Duration::from_secs(30);

impl Player<'_> {
    /// `last` is the step after which the objects will be compared.
    pub(super) async fn take_step(
        &mut self,
        number: usize,
        step: &WorkloadStep,
        last: usize,
    ) -> Result<(), Stop> {
        self.recorder.played(Played::Step { number });
        if let Some(wait) = &step.wait {
            return self.wait(wait, last).await.inspect_err(|_| self.record_objects(last));
        }
        self.activity.begin_step(self.recorder.now());
        let cluster = &self.session.cluster;
        let has_webhook = self.plan.scenario.programs.values().any(|program| !program.serves.is_empty());
        let acted = if !step.run.is_empty() && self.manner != Manner::Learning {
            tokio::select! {
                acted = act(cluster, step) => acted,
                stop = self.outlast_command(last) => {
                    self.record_objects(last);
                    return Err(stop);
                }
            }
        } else if step.run.is_empty() && has_webhook {
            poll(WEBHOOK_LIMIT, Duration::from_millis(200), async || act(cluster, step).await).await
        } else {
            act(cluster, step).await
        };
        self.activity.touch(self.recorder.now());
        acted.map_err(|error| Stop::Stuck(Obstacle::Step, format!("{error:#}")))
    }

    /// Returns when a command, which may be waiting for the program, is to be given up.
    async fn outlast_command(&mut self, last: usize) -> Stop {
        let began = Instant::now();
        let mut vigil = self.vigil(last);
        loop {
            if let Err(stop) = self.look(&mut vigil).await {
                return stop;
            }
            if began.elapsed() > 2 * vigil.usual {
                if self.gives_up(&vigil, self.manner) {
                    return Stop::Stuck(
                        Obstacle::Wait,
                        format!("it still runs after {} s", began.elapsed().as_secs()),
                    );
                }
                self.note_slowness(&vigil);
            }
        }
    }

    async fn wait(&mut self, wait: &Wait, last: usize) -> Result<(), Stop> {
        let cluster = &self.session.cluster;
        let path = path_of(cluster, &wait.resource)
            .await
            .map_err(|error| Stop::Stuck(Obstacle::Step, format!("{error:#}")))?;
        let began = Instant::now();
        let mut vigil = self.vigil(last);
        loop {
            self.look(&mut vigil).await?;
            let Err(lack) = check(cluster, wait, &path).await else { return Ok(()) };
            let timeout = wait.timeout.map(|timeout| timeout.0);
            let gives_up = self.gives_up(&vigil, self.manner);
            let is_over = match self.manner {
                Manner::Learning => began.elapsed() >= timeout.unwrap_or(TIMEOUT),
                Manner::Patient => gives_up && began.elapsed() >= timeout.unwrap_or_default(),
                Manner::Quick => gives_up,
            };
            if is_over {
                return Err(Stop::Stuck(
                    Obstacle::Wait,
                    format!("after {} s {lack:#}", began.elapsed().as_secs()),
                ));
            }
            self.note_slowness(&vigil);
        }
    }
}

async fn path_of(cluster: &Cluster, object: &ObjectPath) -> Result<String> {
    let namespace = object.namespace.as_deref().unwrap_or("default");
    Ok(cluster.resource(&object.resource).await?.object(namespace, &object.name))
}

/// The error says what is still lacking.
async fn check(cluster: &Cluster, wait: &Wait, path: &str) -> Result<()> {
    let reply = cluster.call(&Call::get(path)).await?;
    if reply.status == StatusCode::NOT_FOUND {
        let place = if wait.resource.namespace.is_none() && path.contains("/namespaces/default/") {
            " in `default`"
        } else {
            ""
        };
        ensure!(wait.gone, "there is no such object{place}");
        return Ok(());
    }
    let object = reply.json()?;
    let metadata = &object["metadata"];
    if wait.gone {
        let needs_collector = metadata["ownerReferences"].is_array() || object["kind"] == "Namespace";
        ensure!(
            metadata["finalizers"].is_null(),
            "it is still there, with the finalizers {}",
            metadata["finalizers"]
        );
        ensure!(
            !needs_collector || cluster.run.plan.scenario.cluster.controllers,
            "it is still there, and nothing collects garbage unless `cluster` has `controllers: true`"
        );
        anyhow::bail!("it is still there");
    }
    let Some(until) = wait.until.as_ref().filter(|until| !until.holds(&object)) else { return Ok(()) };
    anyhow::bail!(
        until.found(&object).map_or("it has no such field".to_owned(), |found| format!("it is {found:.100}"))
    )
}

async fn act(cluster: &Cluster, step: &WorkloadStep) -> Result<()> {
    let manifests = &cluster.run.plan.manifests;
    let named =
        |object: &Value| format!("the {} `{}`", object["kind"].as_str().unwrap_or_default(), name_of(object));
    for object in step.apply.iter().flat_map(|file| &manifests[file]) {
        cluster.put(object, None).await.with_context(|| format!("cannot apply {}", named(object)))?;
    }
    for object in step.delete.iter().flat_map(|file| &manifests[file]) {
        let delete = async {
            let path = cluster.collection(object).await?.object(name_of(object));
            let options = json!({"propagationPolicy": "Background"}).to_string();
            let reply = cluster.call(&Call::new(Method::DELETE, path, options)).await?;
            // An earlier object of the file may have taken it along.
            if reply.status == StatusCode::NOT_FOUND { Ok(()) } else { reply.success().map(drop) }
        };
        delete.await.with_context(|| format!("cannot delete {}", named(object)))?;
    }
    if let Some(patch) = &step.patch {
        let path = path_of(cluster, &patch.resource).await? + "?fieldManager=chaos&fieldValidation=Strict";
        cluster.call(&Call::merge_patch(path, serde_json::to_string(&patch.with)?)).await?.success()?;
    }
    if !step.run.is_empty() {
        let exit = cluster.run.run_command(&step.run, "workload", &[]).await?;
        let exit = exit.with_context(|| format!("it did not end in {COMMAND_LIMIT:?}"))?;
        ensure!(exit.status == 0, "it {exit}");
    }
    Ok(())
}
