//! Finds out what this kernel lets a lab do, by doing it. Must run inside the sandbox.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{
    native::wiring::Wiring,
    network::{Effect, Network, Route, ShaperChoice},
    sys,
};
use crate::scenario::{IpFamily, Node, Topology};

const DELAY: Duration = Duration::from_millis(5);
const NO_NETEM: &str = "runs use the harness's own delay line in its place\nnone is needed; to use the kernel's, run `sudo modprobe sch_netem`";

#[derive(Serialize, Deserialize)]
pub struct Ability {
    pub name: String,
    /// Whether no run can do without it.
    pub needed: bool,
    /// An error's second line is the remedy.
    pub found: Result<String, String>,
}

impl Ability {
    pub fn new(name: &str, needed: bool, found: Result<String>) -> Self {
        Self { name: name.to_owned(), needed, found: found.map_err(|error| format!("{error:#}")) }
    }
}

pub async fn try_all() -> Vec<Ability> {
    // The filter stays with its thread, so it gets one of its own.
    let slow_disk = std::thread::spawn(sys::hold_syncs)
        .join()
        .ok()
        .and_then(Result::ok)
        .map(|_| "seccomp can hold syncs".to_owned());
    vec![
        Ability::new("delay", true, delay(IpFamily::Ipv4, ShaperChoice::Auto).await),
        Ability::new(
            "netem",
            false,
            delay(IpFamily::Ipv4, ShaperChoice::Netem).await.map_err(|_| anyhow::anyhow!(NO_NETEM)),
        ),
        Ability::new(
            "IPv6",
            false,
            delay(IpFamily::Ipv6, ShaperChoice::Auto)
                .await
                .map_err(|error| anyhow::anyhow!("{error:#}\nboot without `ipv6.disable=1`")),
        ),
        Ability::new(
            "slow disks",
            false,
            slow_disk.context("`fsync` and `slow_disk` will not work\nuse Linux 5.19 or later"),
        ),
    ]
}

async fn delay(family: IpFamily, choice: ShaperChoice) -> Result<String> {
    let wiring = Wiring::build(&Topology::bare([Node::CLIENT, Node::LB], family), false).await?;
    let network = Network::new(wiring.hosts.clone(), choice, 0).await?;
    let route = Route { from: Node::CLIENT, to: Node::LB, port: None, larger_than: None };
    network.impair(0, [(route, Effect::delay(DELAY))].into()).await?;
    let measured = network.measure(&[route], || true).await?.remove(0);
    let median = measured.median().context("no probe crossed the bridge")?;
    let found = format!("{DELAY:?} asked, {median:.2?} measured, by the {} shaper", network.shaper());
    ensure!(measured.is_as_expected(), "{found}\nstop other heavy processes");
    Ok(found)
}
