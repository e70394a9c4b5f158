//! Reads and writes objects during a run, through whichever apiserver works. No fault on the network touches this.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    time::Duration,
};

use anyhow::{Result, anyhow, ensure};
use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::sleep;

use super::{Apiserver, Call, Cluster, Reply, name_of};

const TRY_LIMIT: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(100);

/// An object as it is now, or as it last was.
#[derive(Deserialize)]
pub struct Change {
    r#type: String,
    pub object: Value,
}

impl Change {
    pub fn is_deletion(&self) -> bool {
        self.r#type == "DELETED"
    }
}

pub fn version_of(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"]
        .as_str()
        .and_then(|version| version.parse().ok())
        .unwrap_or_default()
}

impl Cluster {
    /// Tries each apiserver once, as an admin.
    pub async fn call(&self, call: &Call) -> Result<Reply> {
        let mut last = anyhow!("there is no apiserver");
        let in_turn = self.apiservers.values().enumerate().cycle().skip(self.preferred.get());
        for (index, apiserver) in
            in_turn.take(self.apiservers.len()).filter(|(_, one)| self.should_serve(one))
        {
            match apiserver.admin.call(call, TRY_LIMIT).await {
                Ok(reply) if reply.status.is_server_error() => last = anyhow!(reply.message()),
                Ok(reply) => {
                    self.preferred.set(index);
                    return Ok(reply);
                }
                Err(error) => last = error,
            }
        }
        Err(last)
    }

    /// Hands over each object of a list, and then its changes, in order. It ends only when it is dropped.
    ///
    /// It watches on every apiserver, and the first to tell of a change is heard. The path ends in its query.
    pub async fn follow(&self, path: &str, take: impl FnMut(Change)) {
        let state = RefCell::new((HashMap::<String, u64>::new(), take));
        let restores = Cell::new(self.snapshots.restores.get());
        let hear = |change: Change| {
            let (versions, take) = &mut *state.borrow_mut();
            if restores.replace(self.snapshots.restores.get()) != restores.get() {
                versions.clear();
            }
            let key = format!("{}/{}", change.object["metadata"]["namespace"], name_of(&change.object));
            let known = versions.entry(key).or_default();
            if version_of(&change.object) > *known {
                *known = version_of(&change.object);
                take(change);
            }
        };
        let call = Call::get(format!("{path}&watch=1"));
        let keep_watching = async |apiserver: &Apiserver| {
            loop {
                // An open watch would keep an apiserver that is asked to stop from exiting.
                let is_stopping = || apiserver.supervisor.kills.get() > 0 || !apiserver.supervisor.belongs();
                let stopping = async {
                    while !is_stopping() {
                        sleep(PAUSE).await;
                    }
                };
                tokio::select! {
                    biased;
                    () = stopping => {}
                    _ = watch(apiserver, &call, &hear) => {}
                }
                sleep(PAUSE).await;
            }
        };
        join_all(self.apiservers.values().map(|apiserver| keep_watching(apiserver))).await;
    }
}

async fn watch(apiserver: &Apiserver, call: &Call, hear: impl Fn(Change)) -> Result<()> {
    let mut stream = apiserver.admin.send(call, &Cell::default()).await?;
    ensure!(stream.response.status().is_success());
    while let Some(line) = stream.line().await? {
        let change: Change = serde_json::from_slice(&line)?;
        ensure!(change.r#type != "ERROR");
        hear(change);
    }
    Ok(())
}
