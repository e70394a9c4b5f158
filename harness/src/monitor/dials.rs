//! Beside a connection to the API that is stuck, tries whether a new one would work.

use std::{collections::HashMap, rc::Rc, time::Duration};

use tokio::{
    task::{JoinHandle, spawn_local},
    time::timeout,
};

use crate::{
    cluster::{Client, Cluster, Endpoint, RunContext},
    history::{Dialled, Event, PathState, Service},
    scenario::{Http, Node, User},
};

const LIMIT: Duration = Duration::from_secs(1);
/// A connection may stay stuck for a quarter of an hour, and every try costs the load balancer a turn.
const MOST_TRIES: u32 = 4;

/// For each path that has a stuck connection, how often it has been tried, and the latest try.
#[derive(Default)]
pub struct Dials(HashMap<(Node, Node), (u32, JoinHandle<()>)>);

impl Dials {
    pub fn try_beside(&mut self, paths: &[PathState], cluster: &Cluster) {
        let mut before = std::mem::take(&mut self.0);
        for &PathState { from, to, .. } in
            paths.iter().filter(|path| path.service == Service::Api && path.stuck > 0)
        {
            let tried = match before.remove(&(from, to)) {
                Some((tries, latest)) if tries == MOST_TRIES || !latest.is_finished() => (tries, latest),
                earlier => (
                    earlier.map_or(1, |(tries, _)| tries + 1),
                    spawn_local(dial(cluster.run.clone(), from, to)),
                ),
            };
            self.0.insert((from, to), tried);
        }
    }
}

/// With a TLS handshake, so that a path which carries only small packets does not pass.
async fn dial(run: Rc<RunContext>, from: Node, to: Node) {
    let Some(host) = run.lab.hosts().get(&from) else { return };
    let endpoint = Endpoint { from: host.namespace.clone(), ..run.api(to, User::Admin, Http::Two) };
    let since = run.recorder.now();
    let worked = matches!(timeout(LIMIT, Client::new(endpoint).connect()).await, Ok(Ok(_)));
    run.recorder.record(Event::Dialled(Dialled { t: run.recorder.now(), since, from, to, worked }));
}
