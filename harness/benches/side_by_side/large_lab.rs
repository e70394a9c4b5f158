//! How long a lab of many nodes takes to build, with a confirmed delay on every route.

use std::time::{Duration, Instant};

use chaos::{
    lab::{
        native::wiring::Wiring,
        network::{Effect, Network, Route, ShaperChoice},
    },
    scenario::{IpFamily, Node, Topology},
};

use crate::row;

const NODES: u16 = 20;

pub async fn measure() {
    let nodes = || (1..=NODES).map(Node::worker);
    let all =
        nodes().flat_map(|from| nodes().map(move |to| Route { from, to, port: None, larger_than: None }));
    let routes: Vec<Route> = all.filter(|route| route.from != route.to).collect();
    let delay = Effect::delay(Duration::from_millis(10));

    let began = Instant::now();
    let wiring = Wiring::build(&Topology::bare(nodes(), IpFamily::Ipv4), false).await.unwrap();
    let network = Network::new(wiring.hosts.clone(), ShaperChoice::Auto, 0).await.unwrap();
    let built = began.elapsed();
    network.impair(1, routes.iter().map(|&route| (route, delay.clone())).collect()).await.unwrap();
    let shaped = began.elapsed();
    let measured = network.measure(&routes, || true).await.unwrap();
    let took = began.elapsed();

    let confirmed = measured.iter().filter(|measured| measured.is_as_expected()).count();
    row(
        &format!("{NODES} nodes, {confirmed} of {} routes confirmed", routes.len()),
        format!("{took:.2?} (nodes {built:.2?}, rules {:.2?})", shaped - built),
        "under 5 s",
        confirmed == routes.len() && took < Duration::from_secs(5),
    );
}
