//! The scenario's `setup` steps.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::time::Instant;

use super::{
    COMMAND_LIMIT, Call, Cluster, eventually,
    objects::{LIMIT, name_of},
};
use crate::scenario::Problem;

/// For this long after a CRD is established, the apiserver holds each create for 2 s.
const NEW_CRD: Duration = Duration::from_secs(5);

impl Cluster {
    /// `start` starts a program. Returns the time before which nothing should be measured.
    pub async fn set_up(&self, start: impl AsyncFn(&str) -> Result<()>) -> Result<Instant> {
        let mut calm = Instant::now();
        for (index, step) in self.run.plan.scenario.setup.iter().enumerate() {
            let Some(path) = &step.apply else {
                match &step.start {
                    Some(program) => start(program).await?,
                    None => self.run_step(&step.run, &format!("setup-{}", index + 1)).await?,
                }
                self.spread_authority().await?;
                continue;
            };
            self.run.recorder.stage(format!("applying {}", path.display()));
            for object in &self.run.plan.manifests[path] {
                self.put(object, step.count).await.map_err(|error| refused(path, object, &error))?;
                if is_definition(object) {
                    calm = Instant::now() + NEW_CRD;
                }
            }
        }
        Ok(calm)
    }

    /// Applies one of a user's manifests, or so many numbered copies of it.
    pub async fn put(&self, object: &Value, count: Option<u32>) -> Result<()> {
        let object = &self.run.with_authority(object);
        if is_definition(object) { self.define(object).await } else { self.apply_copies(object, count).await }
    }

    async fn apply_copies(&self, object: &Value, count: Option<u32>) -> Result<()> {
        let Some(count) = count else { return self.apply(object.clone()).await };
        let copy = |number: u32| {
            let mut copy = object.clone();
            copy["metadata"]["name"] = format!("{}-{number}", name_of(object)).into();
            copy
        };
        self.apply_all(&self.collection(object).await?, (1..=count).map(copy)).await
    }

    /// Applies a CRD, and waits until every apiserver serves it.
    async fn define(&self, definition: &Value) -> Result<()> {
        self.apply(definition.clone()).await?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let spec = &definition["spec"];
        for version in
            spec["versions"].as_array().into_iter().flatten().filter(|version| version["served"] == true)
        {
            let path = format!(
                "/apis/{}/{}/{}?limit=1",
                text(&spec["group"]),
                text(&version["name"]),
                text(&spec["names"]["plural"])
            );
            for apiserver in self.serving() {
                let serves = async || apiserver.admin.call(&Call::get(&path), LIMIT).await?.success();
                eventually(LIMIT, serves).await.context("it was not established")?;
            }
        }
        Ok(())
    }

    async fn run_step(&self, command: &[String], name: &str) -> Result<()> {
        let shown = command.join(" ");
        self.run.recorder.stage(format!("running {shown}"));
        let exit = self.run.run_command(command, name, &[]).await?;
        let exit =
            exit.with_context(|| format!("the setup step `{shown}` did not end in {COMMAND_LIMIT:?}"))?;
        ensure!(exit.status == 0, "the setup step `{shown}` {exit}");
        Ok(())
    }
}

fn is_definition(object: &Value) -> bool {
    object["kind"] == "CustomResourceDefinition"
}

/// A manifest that the apiserver will not take is bad input.
pub fn refused(path: &Path, object: &Value, error: &anyhow::Error) -> anyhow::Error {
    let kind = object["kind"].as_str().unwrap_or_default();
    Problem::new(format!("cannot apply the {kind} `{}`: {error:#}", name_of(object)))
        .in_file(&path.display().to_string(), "")
        .into()
}
