//! `drop_connections`: both ends of each connection go deaf, or are reset.
//!
//! A connection of the harness's own takes the same way and meets the same fate, and so shows the effect.

use std::{collections::HashSet, net::SocketAddr, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::spawn_blocking,
    time::timeout,
};

use super::{context::FaultContext, netem};
use crate::{
    history::Proof,
    lab::{network::Route, sockets},
    scenario::DropConnections,
};

const CONNECT_LIMIT: Duration = Duration::from_secs(30);
/// Beyond the time that a new connection takes.
const SILENCE: Duration = Duration::from_millis(100);

pub async fn play(keys: &DropConnections, context: &FaultContext) -> Result<()> {
    let (routes, place) = netem::routes(&keys.as_partition().as_netem(), context).await?;
    let verb = if keys.reset { "reset" } else { "drop" };
    context.begin(format!("{verb} connections {place}"), &netem::ends(&routes));
    context.injected(inject(&routes, keys.reset, context).await);
    Ok(())
}

async fn inject(routes: &[Route], reset: bool, context: &FaultContext) -> Result<Proof> {
    let (mut sender, mut receiver) = connect(routes[0], context).await?;
    let count = act(routes, [sender.local_addr()?, receiver.local_addr()?], reset, context).await?;

    let _ = sender.write_all(b"x").await;
    connect(routes[0], context).await?;
    let seen = match (timeout(SILENCE, receiver.read(&mut [0])).await, reset) {
        (Err(_), false) => "a connection of the harness's own went silent with them",
        (Ok(Err(_)), true) => "a connection of the harness's own was reset with them",
        _ => bail!("a connection of the harness's own did not share their fate"),
    };
    ensure!(count > 0, "there was no connection there");
    Ok(Proof::new(true, format!("connections: {count}; {seen}, and a new one works"))
        .with("connections", count))
}

/// Both ends of a new connection. They go with a reset, so that nothing of them lingers.
async fn connect(route: Route, context: &FaultContext) -> Result<(TcpStream, TcpStream)> {
    let lab = &context.cluster.run.lab;
    let listener =
        lab.host(route.to).namespace.listen(SocketAddr::new(lab.host(route.to).address, 0)).await?;
    let both = async {
        tokio::try_join!(lab.host(route.from).namespace.connect(listener.local_addr()?), listener.accept())
    };
    let (sender, (receiver, _)) = timeout(CONNECT_LIMIT, both)
        .await
        .with_context(|| format!("no new connection from {route} works"))??;
    sender.set_zero_linger().and(receiver.set_zero_linger())?;
    Ok((sender, receiver))
}

/// Returns how many connections it found, apart from the harness's `own`.
async fn act(routes: &[Route], own: [SocketAddr; 2], reset: bool, context: &FaultContext) -> Result<usize> {
    let run = &context.cluster.run;
    let address = |node| run.lab.host(node).address;
    let balancer = run.balancer_address();
    let holders = run.vip_holders().await;
    let addresses =
        |node| [address(node)].into_iter().chain(holders.contains(&node).then_some(balancer.ip()));
    let pairs = |route: &Route| {
        let Route { from, to, port, .. } = *route;
        addresses(from).flat_map(move |from| addresses(to).map(move |to| (from, to, port)))
    };
    let links: Vec<_> = routes.iter().flat_map(pairs).collect();
    let (service, _) = context.plan.topology.family().services();
    let roots = run.lab.roots();
    let visit = move || {
        let mut found = HashSet::new();
        sockets::visit(&roots, |end| {
            // A replica that is not recorded knows the load balancer by the Service's address.
            let peer = if end.peer.ip() == service { balancer } else { end.peer };
            let is_own = own.contains(&end.local) && own.contains(&peer);
            let is_meant = links.iter().any(|&(from, to, port)| {
                (from, to) == (end.local.ip(), peer.ip())
                    && port.is_none_or(|port| [end.local.port(), peer.port()].contains(&port))
            });
            if !is_meant && !is_own {
                return Ok(());
            }
            found.extend((!is_own).then_some((end.local.min(peer), end.local.max(peer))));
            if reset { end.reset() } else { end.deafen() }
        })
        .map(|()| found.len())
    };
    spawn_blocking(visit).await?
}
