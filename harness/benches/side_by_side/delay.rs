//! The delay line beside wirefilter, each measured from outside with `ping` and `iperf3`.

use std::time::Duration;

use chaos::lab::{
    Backend,
    native::Native,
    network::{Effect, Network, Route, ShaperChoice},
};
use nix::sys::signal::Signal;

use crate::{CLIENT, ROUNDS, SERVER, medians, number_after, output, percentile, row, start};

const PINGS: usize = 1000;
const EACH_WAY_MS: u64 = 10;
/// The far end of a second link between the nodes, through wirefilter.
const BEYOND_WIREFILTER: &str = "10.214.0.2";

/// By how many milliseconds each round trip exceeded the one asked.
async fn excess(lab: &Native, address: &str, count: usize, asked_ms: u64) -> Vec<f64> {
    // Above 100 ms only its summary has a fraction, so long delays are measured one ping at a time.
    let replies = output(lab, CLIENT, &format!("ping -c {count} -i 0.011 -W 2 {address}")).await;
    if count == 1 {
        return vec![number_after(&replies, "mdev =") - asked_ms as f64];
    }
    replies
        .lines()
        .filter(|line| line.contains("time="))
        .map(|line| number_after(line, "time=") - asked_ms as f64)
        .collect()
}

/// The 99th percentile of the error with every core busy, in milliseconds.
async fn error_when_busy(lab: &Native, address: &str) -> f64 {
    let cores = std::thread::available_parallelism().unwrap();
    let busy = start(
        lab,
        SERVER,
        &format!(
            "for _ in $(seq {cores}); do timeout --foreground 60 sh -c 'while :; do :; done' & done; wait"
        ),
    )
    .await;
    let errors = excess(lab, address, PINGS, 2 * EACH_WAY_MS).await;
    busy.signal_group(Signal::SIGKILL);
    percentile(errors.into_iter().map(f64::abs).collect(), 0.99)
}

async fn gigabits(lab: &Native, address: &str) -> f64 {
    number_after(
        output(lab, CLIENT, &format!("iperf3 --json -t 4 -c {address}"))
            .await
            .split_once("sum_received")
            .unwrap()
            .1,
        "bits_per_second",
    ) / 1e9
}

/// Measures through a wirefilter that is set up for it, and then removed.
async fn with_wirefilter(
    lab: &Native,
    server: u32,
    delay_ms: u64,
    measure: impl AsyncFnOnce() -> f64,
) -> f64 {
    let script = format!(
        "switch=$(mktemp -u -p $PWD); ip tuntap add near mode tap; ip tuntap add far mode tap
         sleep 600 | vde_switch --hub --tap near --sock $switch & sleep 1
         sleep 600 | wirefilter -v $switch:tap://far -d {delay_ms} & sleep 1
         ip address add 10.214.0.1/24 dev near; ip link set near up; ip link set far netns {server}
         nsenter -t {server} -n sh -c 'ip address add {BEYOND_WIREFILTER}/24 dev far; ip link set far up'; wait"
    );
    let link = start(lab, CLIENT, &script).await;
    output(lab, CLIENT, &format!("sleep 3; ping -c 1 -w 10 {BEYOND_WIREFILTER}")).await;
    let measured = measure().await;
    link.signal_group(Signal::SIGKILL);
    output(
        lab,
        CLIENT,
        &format!("sleep 0.5; ip link delete near; nsenter -t {server} -n ip link delete far"),
    )
    .await;
    measured
}

pub async fn compare(lab: &Native) {
    let network = Network::new(lab.hosts().clone(), ShaperChoice::Userspace, 0).await.unwrap();
    let address = lab.host(SERVER).address.to_string();
    let routes = [
        Route { from: CLIENT, to: SERVER, port: None, larger_than: None },
        Route { from: SERVER, to: CLIENT, port: None, larger_than: None },
    ];
    let delay = async |routes: &[Route], ms: u64| {
        let impairment = routes.iter().map(|&route| (route, Effect::delay(Duration::from_millis(ms))));
        network.impair(0, impairment.collect()).await.unwrap();
    };

    for asked in [1, 10, 50, 200] {
        delay(&routes[..1], asked).await;
        let mut errors = Vec::new();
        for _ in 0..15 {
            errors.extend(excess(lab, &address, 1, asked).await);
        }
        let error = percentile(errors, 0.5);
        row(
            &format!("median delay, {asked} ms asked"),
            format!("{error:+.3} ms"),
            "within 0.3 ms or 2%",
            error.abs() <= (0.02 * asked as f64).max(0.3),
        );
    }

    let server = start(lab, SERVER, "exec iperf3 --server").await.pid().as_raw() as u32;
    delay(&routes, EACH_WAY_MS).await;
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let ours = error_when_busy(lab, &address).await;
        let theirs =
            with_wirefilter(lab, server, EACH_WAY_MS, async || error_when_busy(lab, BEYOND_WIREFILTER).await)
                .await;
        rounds.push([ours, theirs]);
    }
    let [ours, theirs] = medians(&rounds);
    row(
        "round-trip error with busy cores, p99",
        format!("{ours:.1} ms, wirefilter {theirs:.1} ms: {:.2}", ours / theirs),
        "at most 0.2",
        ours <= theirs / 5.0,
    );

    delay(&routes, 0).await;
    let ours = gigabits(lab, &address).await;
    let theirs = with_wirefilter(lab, server, 0, async || gigabits(lab, BEYOND_WIREFILTER).await).await;
    row(
        "TCP at no delay",
        format!("{ours:.1} Gbit/s, wirefilter {theirs:.2} Gbit/s: {:.1}", ours / theirs),
        "at least 5",
        ours >= 5.0 * theirs,
    );
}
