//! Records each apiserver's failed readiness checks and, while the clients are in trouble, its queues.

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use futures_util::future::join_all;
use http::StatusCode;
use tokio::time::sleep;

use crate::{
    cluster::{Apiserver, Call, Cluster, Reply, describe, was_cut},
    history::{Event, Queues, Readiness, Source},
};

const HURRIED: Duration = Duration::from_millis(1300);
/// Its own check of etcd gives up after 2 s.
const LIMIT: Duration = Duration::from_secs(3);
/// Far cheaper than `/metrics`.
const PRIORITY_LEVELS: &str = "/debug/api_priority_and_fairness/dump_priority_levels";

pub async fn watch(cluster: Rc<Cluster>) {
    let follow = async |apiserver: &Apiserver| {
        tokio::join!(readiness(&cluster, apiserver), queues(&cluster, apiserver))
    };
    join_all(cluster.apiservers.values().map(|apiserver| follow(apiserver))).await;
}

/// One that is down or not ready is asked often, so that it is known when it is back.
async fn readiness(cluster: &Cluster, apiserver: &Apiserver) {
    let supervisor = &apiserver.supervisor;
    let mut lives = supervisor.lives();
    loop {
        lives.mark_unchanged();
        if supervisor.process().is_some() {
            let look = ask(cluster, apiserver).await;
            let is_ready = look.is_ready();
            cluster.run.recorder.record(Event::Readiness(look));
            if !is_ready {
                sleep(HURRIED).await;
                continue;
            }
        }
        tokio::select! {
            () = cluster.pace.wait(HURRIED) => {}
            _ = lives.changed() => {}
        }
    }
}

async fn ask(cluster: &Cluster, apiserver: &Apiserver) -> Readiness {
    let recorder = &cluster.run.recorder;
    let since = recorder.now();
    let answer = apiserver.admin.call(&Call::get("/readyz"), LIMIT).await;
    let is_closed = answer.as_ref().is_err_and(|error| !was_cut(error));
    let failing = answer.as_ref().map(Reply::failed_checks).unwrap_or_default();
    let error = answer.and_then(Reply::success).err().filter(|_| failing.is_empty()).as_ref().map(describe);
    Readiness { t: recorder.now(), since, node: apiserver.supervisor.node, failing, error, is_closed }
}

async fn queues(cluster: &Cluster, apiserver: &Apiserver) {
    let recorder = &cluster.run.recorder;
    let node = apiserver.supervisor.node;
    loop {
        cluster.pace.wait(HURRIED).await;
        if !cluster.pace.is_hurried() {
            continue;
        }
        let Ok(reply) = apiserver.admin.call(&Call::get(PRIORITY_LEVELS), LIMIT).await else { continue };
        if reply.status == StatusCode::NOT_FOUND {
            return recorder.unobserved(
                Source::Queues,
                "the apiservers run without profiling, or without priority and fairness",
            );
        }
        let waiting = waiting(&reply.body).unwrap_or_default();
        if !waiting.is_empty() {
            recorder.record(Event::Queues(Queues { t: recorder.now(), node, waiting }));
        }
    }
}

/// By priority level, where any request waits.
fn waiting(table: &[u8]) -> Option<BTreeMap<String, u32>> {
    let mut table = csv::ReaderBuilder::new().trim(csv::Trim::All).flexible(true).from_reader(table);
    let column = table.headers().ok()?.iter().position(|name| name == "WaitingRequests")?;
    let level = |row: csv::StringRecord| Some((row.get(0)?.to_owned(), row.get(column)?.parse().ok()?));
    Some(table.records().flatten().filter_map(level).filter(|(_, count)| *count > 0).collect())
}
