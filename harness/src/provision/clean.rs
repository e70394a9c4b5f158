//! Removes what runs on Docker have made, and puts attached clusters back: at a run's end, and after one was killed.

use anyhow::{Context, Result};

use super::attached;
use crate::{
    judge::words,
    lab::{
        attached::RestoreRecord,
        docker::{self, Engine, Leftovers, Owner},
    },
};

pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    crate::lab::runtime()?.block_on(work)
}

/// What became of each run that is over, in words. Live runs are left alone.
pub async fn dead_runs(engine: &Engine) -> Result<Vec<Result<String>>> {
    let _turn = docker::turn().await?;
    let mut outcomes = Vec::new();
    for (owner, leftovers) in engine.leftovers().await?.into_iter().filter(|(owner, _)| !owner.is_live()) {
        outcomes.push(after(engine, owner, &leftovers).await);
    }
    Ok(outcomes)
}

pub(super) fn after_own(owner: Owner) -> Result<()> {
    block_on(async {
        let engine = Engine::connect().await?;
        let leftovers = engine.leftovers().await?.remove(&owner).unwrap_or_default();
        after(&engine, owner, &leftovers).await.map(drop)
    })
}

/// The containers go last, since their labels are what a second try would need.
async fn after(engine: &Engine, owner: Owner, leftovers: &Leftovers) -> Result<String> {
    let mut text = format!(
        "{}: removed {} and {}",
        owner.name(),
        words::count(leftovers.containers.len(), "container"),
        words::count(leftovers.networks.len(), "network")
    );
    if let Some(record) = RestoreRecord::of(leftovers) {
        let put_back = async {
            Engine::require_rights()?;
            record.restore(engine, owner).await?;
            attached::leave(engine, &record.cluster, &owner.name()).await
        };
        let ids: Vec<&str> = leftovers.containers.iter().map(|id| &id[..id.len().min(12)]).collect();
        let remedy = format!("`chaos clean` tries again, and `docker rm -f {}` gives up", ids.join(" "));
        put_back.await.with_context(|| format!("{} is not yet as it was ({remedy})", record.cluster))?;
        text += &format!(", and put {} back as it was", record.cluster);
    }
    engine.remove(owner).await.map(|()| text)
}
