//! Records the paths on which the nodes' own connections are slow or lose packets.

use std::{
    collections::{BTreeMap, HashMap},
    net::IpAddr,
    rc::Rc,
    time::Duration,
};

use futures_util::future::try_join_all;

use super::dials::Dials;
use crate::{
    cluster::{Cluster, RunContext},
    history::{Connections, Event, Micros, PathState, Service, Source},
    lab::tcp::{self, Packets, TcpSocket},
    scenario::{ETCD_CLIENT_PORT, ETCD_PEER_PORT, Node},
};

const HURRIED: Duration = Duration::from_millis(500);
/// A path that is quicker than this, and loses nothing, is not recorded.
const SLOW: Micros = Micros::from_millis(10);
/// The kernel's round trip is a moving average, which is up to date only on a connection that carried so many packets.
const BUSY: u32 = 5;

type Route = (Node, Node, Service);

pub async fn watch(cluster: Rc<Cluster>) {
    let run = &cluster.run;
    let recorder = &run.recorder;
    let nodes: HashMap<IpAddr, Node> =
        run.addresses().into_iter().map(|(node, address)| (address, node)).collect();
    let balancers = run.plan.topology.balancers();
    let mut before: Option<(Micros, HashMap<[u8; 8], Packets>)> = None;
    let mut is_stuck = false;
    let mut dials = Dials::default();
    loop {
        let tables = match try_join_all(run.lab.hosts().values().map(|host| tcp::sockets(&host.namespace)))
            .await
        {
            Ok(tables) => tables,
            Err(error) => {
                return recorder
                    .unobserved(Source::Connections, format!("the kernel's `tcp_diag` gave \"{error}\""));
            }
        };
        let t = recorder.now();
        let counts = tables.iter().flatten().map(|socket| (socket.cookie, socket.packets)).collect();
        if let Some((since, earlier)) = before.replace((t, counts)) {
            let mut routes: BTreeMap<Route, Vec<TcpSocket>> = BTreeMap::new();
            let mut unaccepted = 0;
            for (node, table) in run.lab.hosts().keys().zip(tables) {
                for socket in table {
                    if balancers.contains(node) && socket.local.port() == run.balancer_address().port() {
                        unaccepted += socket.unaccepted.unwrap_or(0);
                    }
                    if let Some(route) = route(&socket, &nodes, run) {
                        let packets =
                            socket.packets.since(earlier.get(&socket.cookie).copied().unwrap_or_default());
                        routes.entry(route).or_default().push(TcpSocket { packets, ..socket });
                    }
                }
            }
            let paths = routes.iter().map(|(route, ends)| path(*route, ends));
            let paths: Vec<_> =
                paths.filter(|path| path.rtt >= Some(SLOW) || path.resent + path.stuck > 0).collect();
            dials.try_beside(&paths, &cluster);
            is_stuck = paths.iter().any(|path| path.stuck > 0) || unaccepted > 0;
            if !paths.is_empty() || unaccepted > 0 {
                recorder.record(Event::Connections(Connections { t, since, paths, unaccepted }));
            }
        }
        // A client that hangs sends nothing new, and so does not keep up the hurry.
        tokio::select! {
            () = cluster.pace.wait(HURRIED) => {}
            () = tokio::time::sleep(3 * HURRIED), if is_stuck => {}
        }
    }
}

/// From the node that connected to the one that accepted, whichever of them has this end.
fn route(socket: &TcpSocket, nodes: &HashMap<IpAddr, Node>, run: &RunContext) -> Option<Route> {
    [(socket.local, socket.peer), (socket.peer, socket.local)].into_iter().find_map(|(client, server)| {
        let to = *nodes.get(&server.ip())?;
        let service = match server.port() {
            ETCD_CLIENT_PORT => Service::Etcd,
            ETCD_PEER_PORT => Service::Peer,
            port if port == run.plan.scenario.cluster.api_port(to) => Service::Api,
            _ => return None,
        };
        let from = *nodes.get(&client.ip())?;
        // Each of two members connects to the other.
        Some(if service == Service::Peer {
            (from.min(to), from.max(to), service)
        } else {
            (from, to, service)
        })
    })
}

fn path((from, to, service): Route, ends: &[TcpSocket]) -> PathState {
    let most = ends.iter().map(|end| end.packets.delivered).max().unwrap_or(0);
    // A delayed acknowledgement only ever lengthens a round trip, so the shortest is the truest.
    let busy = ends.iter().filter(|end| end.packets.delivered >= most.clamp(1, BUSY));
    PathState {
        from,
        to,
        service,
        rtt: busy.map(|end| end.rtt.into()).min(),
        sent: ends.iter().map(|end| end.packets.sent).sum(),
        resent: ends.iter().map(|end| end.packets.resent).sum(),
        stuck: ends.iter().filter(|end| end.is_stuck).count() as u32,
    }
}
