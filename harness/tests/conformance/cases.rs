use std::time::Duration;

use chaos::{
    lab::network::{Effect, Noise, Route, ShaperChoice},
    scenario::{Bandwidth, Distribution, IpFamily, Percent, Spread, Time},
};

use crate::bench::{A, B, Bench, C, Flow, flow};

const FAMILIES: [IpFamily; 2] = [IpFamily::Ipv4, IpFamily::Ipv6];

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

fn delay(milliseconds: u64) -> Effect {
    Effect::delay(ms(milliseconds))
}

fn percent(text: &str) -> Percent {
    text.parse().unwrap()
}

#[track_caller]
fn assert_delay(measured: f64, asked: u64) {
    assert!(
        (asked as f64..asked as f64 + 8.0).contains(&measured),
        "{measured} ms measured, {asked} ms asked"
    );
}

/// Within five standard deviations.
#[track_caller]
fn assert_chance(hits: usize, tries: usize, chance: f64) {
    let (expected, deviation) = (tries as f64 * chance, (tries as f64 * chance * (1.0 - chance)).sqrt());
    assert!(
        (hits as f64 - expected).abs() <= 5.0 * deviation,
        "{hits} of {tries}, where {expected} were expected"
    );
}

pub async fn the_delay_asked_is_the_delay_measured(shaper: ShaperChoice) {
    for family in FAMILIES {
        let bench = Bench::new(shaper, family, false).await;
        for asked in [0, 1, 25, 200] {
            bench.impair(1, A, B, None, delay(asked)).await;
            bench.impair(2, B, A, None, delay(asked)).await;
            assert_delay(bench.delay((A, 0), (B, 0)).await, asked);
            assert_delay(bench.delay((B, 0), (A, 0)).await, asked);
        }
    }
}

pub async fn only_the_matching_destination_port_and_direction_are_shaped(shaper: ShaperChoice) {
    for family in FAMILIES {
        let bench = Bench::new(shaper, family, false).await;
        bench.impair(1, A, B, Some(2380), delay(40)).await;
        for (from, to, asked) in [
            ((A, 0), (B, 2380), 40),
            ((A, 2380), (B, 0), 40),
            ((A, 2379), (B, 2381), 0),
            ((A, 2380), (C, 2380), 0),
            ((C, 2380), (B, 2380), 0),
            ((B, 2380), (A, 2380), 0),
        ] {
            assert_delay(bench.delay(from, to).await, asked);
        }
    }
}

pub async fn overlapping_faults_add_up_and_heal_alone(shaper: ShaperChoice) {
    for family in FAMILIES {
        let bench = Bench::new(shaper, family, false).await;
        let expect = async |on_port: u64, elsewhere: u64| {
            assert_delay(bench.delay((A, 0), (B, 2380)).await, on_port);
            assert_delay(bench.delay((A, 0), (B, 6443)).await, elsewhere);
        };
        bench.impair(1, A, B, None, delay(20)).await;
        bench.impair(2, A, B, Some(2380), delay(40)).await;
        bench.impair(3, A, B, Some(2380), delay(15)).await;
        expect(75, 20).await;
        for (healed, on_port, elsewhere) in [(2, 35, 20), (1, 15, 0), (3, 0, 0)] {
            bench.network.heal(healed).await.unwrap();
            expect(on_port, elsewhere).await;
        }
    }
}

pub async fn routes_that_share_a_lane_part_and_join_again(shaper: ShaperChoice) {
    let bench = Bench::new(shaper, IpFamily::Ipv4, false).await;
    let routes = [B, C].map(|to| Route { from: A, to, port: None, larger_than: None });
    let expect = async |to_b: u64, to_c: u64| {
        assert_delay(bench.delay((A, 0), (B, 0)).await, to_b);
        assert_delay(bench.delay((A, 0), (C, 0)).await, to_c);
        for measured in bench.network.measure(&routes, || true).await.unwrap() {
            assert!(measured.is_as_expected(), "{measured:?}");
        }
    };
    bench.network.impair(1, routes.map(|route| (route, delay(30))).into()).await.unwrap();
    expect(30, 30).await;
    bench.impair(2, A, C, None, delay(40)).await;
    expect(30, 70).await;
    bench.network.heal(2).await.unwrap();
    expect(30, 30).await;
    bench.network.heal(1).await.unwrap();
    expect(0, 0).await;
}

pub async fn an_address_that_moves_meets_its_holders_rules(shaper: ShaperChoice) {
    let bench = Bench::with(shaper, Effect { loss: Percent::ALL, ..Effect::default() }).await;
    let shared = "10.213.0.200:9".parse::<std::net::SocketAddr>().unwrap();
    let connect =
        |limit: u64| tokio::time::timeout(ms(limit), bench.wiring.hosts[&A].namespace.connect(shared));
    let refused =
        async || connect(10_000).await.unwrap().unwrap_err().kind() == std::io::ErrorKind::ConnectionRefused;
    bench.move_address(shared.ip(), C).await;
    assert!(refused().await);
    bench.move_address(shared.ip(), B).await;
    assert!(connect(300).await.is_err(), "it slipped through the partition");
    bench.network.heal(1).await.unwrap();
    assert!(refused().await);
}

pub async fn a_partition_is_silent_and_heals(shaper: ShaperChoice) {
    for family in FAMILIES {
        let bench = Bench::new(shaper, family, false).await;
        bench.impair(1, A, B, None, Effect { loss: Percent::ALL, ..Effect::default() }).await;
        assert_eq!(bench.send(flow(A, B, 50)).await.0.len(), 0);
        assert_delay(bench.delay((B, 0), (A, 0)).await, 0);
        let connect = || bench.wiring.hosts[&A].namespace.connect(bench.address((B, 9)));
        assert!(tokio::time::timeout(ms(300), connect()).await.is_err(), "the sender was told");
        bench.network.heal(1).await.unwrap();
        assert_eq!(connect().await.unwrap_err().kind(), std::io::ErrorKind::ConnectionRefused);
    }
}

pub async fn changing_rules_loses_no_packet(shaper: ShaperChoice) {
    let bench = Bench::new(shaper, IpFamily::Ipv4, false).await;
    let change = async {
        for round in 0..8 {
            bench.impair(1, A, B, None, delay(30 + round)).await;
            tokio::time::sleep(ms(20)).await;
            bench.impair(2, A, B, Some(2380), delay(10)).await;
            for id in [1, 2] {
                tokio::time::sleep(ms(20)).await;
                bench.network.heal(id).await.unwrap();
            }
        }
    };
    let (arrivals, ()) =
        tokio::join!(bench.send(Flow { to: (B, 2380), burst: 2, ..flow(A, B, 2000) }), change);
    assert!(arrivals.quantile(1.0) >= 40.0, "no rule was met");
    let mut numbers: Vec<usize> = arrivals.0.iter().map(|arrival| arrival.0).collect();
    numbers.sort();
    assert_eq!(numbers, Vec::from_iter(0..2000));
}

pub async fn the_harness_confirms_what_is_there(shaper: ShaperChoice) {
    let bench = Bench::new(shaper, IpFamily::Ipv6, true).await;
    let route = Route { from: A, to: B, port: Some(2380), larger_than: None };
    let random = Effect {
        noise: vec![Noise::Jitter(ms(5), Distribution::Normal)],
        loss: percent("10%"),
        duplicate: percent("1%"),
        corrupt: percent("2%"),
        reorder: percent("3%"),
        rate: Some(Bandwidth(10_000_000)),
        ..delay(10)
    };
    for effect in [random, Effect { loss: Percent::ALL, ..delay(0) }, delay(60)] {
        bench.impair(1, A, B, route.port, effect).await;
        let measured = bench.network.measure(&[route], || true).await.unwrap().remove(0);
        assert!(measured.is_as_expected() && measured.rule.is_some(), "{measured:?}");
    }
    // The same probes must refute any other claim.
    let measured = bench.network.measure(&[route], || true).await.unwrap().remove(0);
    for expected in [delay(0), delay(40), delay(90), Effect { loss: Percent::ALL, ..delay(60) }] {
        assert!(!chaos::lab::network::Measurement { expected, ..measured.clone() }.is_as_expected());
    }
    for (agrees, packets) in [(false, 9), (true, 0)] {
        let rule = Some(chaos::lab::network::Reading { agrees, packets });
        assert!(!chaos::lab::network::Measurement { rule, ..measured.clone() }.is_as_expected());
    }
}

pub async fn loss_and_duplication_have_their_chances(shaper: ShaperChoice) {
    let many = Flow { burst: 4, ..flow(A, B, 2000) };
    let lossy = Effect { loss: percent("20%"), ..Effect::default() };
    let bench = Bench::with(shaper, lossy.clone()).await;
    assert_chance(2000 - bench.send(many).await.0.len(), 2000, 0.2);
    bench.impair(2, A, B, None, lossy).await;
    assert_chance(2000 - bench.send(many).await.0.len(), 2000, 0.36);

    let bench = Bench::with(shaper, Effect { duplicate: percent("25%"), ..Effect::default() }).await;
    assert_chance(bench.send(many).await.0.len() - 2000, 2000, 0.25);
}

pub async fn corrupted_packets_never_reach_the_program(shaper: ShaperChoice) {
    let bench = Bench::with(shaper, Effect { corrupt: percent("20%"), ..Effect::default() }).await;
    assert_chance(
        2000 - bench.send(Flow { size: 1000, burst: 4, ..flow(A, B, 2000) }).await.0.len(),
        2000,
        0.2,
    );
    bench.impair(1, A, B, None, Effect { corrupt: percent("3%"), ..Effect::default() }).await;
    bench.transfer(500_000).await;
}

pub async fn loss_is_loss_of_single_packets(shaper: ShaperChoice) {
    let bench = Bench::with(shaper, Effect { loss: percent("2%"), ..delay(1) }).await;
    assert!(bench.transfer(1_000_000).await <= 1514);
    // Where no fault needs single packets, offloaded frames pass through a lane whole.
    let bench = Bench::new(shaper, IpFamily::Ipv4, false).await;
    bench.impair(1, A, B, None, delay(1)).await;
    assert!(bench.transfer(1_000_000).await > 1514);
}

pub async fn reordered_packets_skip_the_delay(shaper: ShaperChoice) {
    let bench = Bench::with(shaper, Effect { reorder: percent("25%"), ..delay(200) }).await;
    let arrivals = bench.send(Flow { burst: 2, ..flow(A, B, 1000) }).await.0;
    assert_eq!(arrivals.len(), 1000);
    assert_chance(arrivals.iter().filter(|arrival| arrival.1 < 200.0).count(), 1000, 0.25);
    assert!(!arrivals.is_sorted_by_key(|arrival| arrival.0));
}

pub async fn jitter_follows_its_distribution(shaper: ShaperChoice) {
    // The 5th, 50th and 95th percentiles, in units of the jitter.
    for (distribution, percentiles) in [
        (Distribution::Uniform, [-0.9, 0.0, 0.9]),
        (Distribution::Normal, [-1.645, 0.0, 1.645]),
        (Distribution::Pareto, [-0.644, -0.32, 1.619]),
        (Distribution::Paretonormal, [-0.894, -0.24, 1.626]),
    ] {
        let bench =
            Bench::with(shaper, Effect { noise: vec![Noise::Jitter(ms(100), distribution)], ..delay(400) })
                .await;
        let arrivals = bench.send(Flow { burst: 3, linger: ms(1100), ..flow(A, B, 3000) }).await;
        assert_eq!(arrivals.0.len(), 3000);
        for ((share, tolerance), expected) in
            [(0.05, 0.22), (0.5, 0.15), (0.95, 0.5)].into_iter().zip(percentiles)
        {
            let measured = (arrivals.quantile(share) - 400.0) / 100.0;
            assert!(
                (measured - expected).abs() < tolerance,
                "{distribution:?} at {share}: {measured}, not {expected}"
            );
        }
    }
}

pub async fn a_spread_has_its_percentiles(shaper: ShaperChoice) {
    let spread = Spread { p50: Time(ms(50)), p99: Time(ms(250)) };
    let bench = Bench::with(shaper, Effect { noise: vec![Noise::Excess(spread, ms(3))], ..delay(3) }).await;
    let arrivals = bench.send(Flow { burst: 3, linger: ms(1000), ..flow(A, B, 3000) }).await;
    assert!((45.0..65.0).contains(&arrivals.quantile(0.5)), "{}", arrivals.quantile(0.5));
    assert!((195.0..340.0).contains(&arrivals.quantile(0.99)), "{}", arrivals.quantile(0.99));
}

pub async fn the_rate_limits_throughput(shaper: ShaperChoice) {
    let limit = |bits: u64| Effect { rate: Some(Bandwidth(bits)), ..Effect::default() };
    let bench = Bench::with(shaper, limit(8_000_000)).await;
    bench.impair(2, A, B, None, limit(400_000)).await;
    // Fifty frames of 1000 bytes take a second at the lower rate.
    let arrivals = bench.send(Flow { size: 958, burst: 50, linger: ms(1600), ..flow(A, B, 50) }).await;
    assert_eq!(arrivals.0.len(), 50);
    assert!((900.0..1150.0).contains(&arrivals.quantile(1.0)), "{}", arrivals.quantile(1.0));
}

pub async fn a_change_leaves_nothing_of_the_old_effect(shaper: ShaperChoice) {
    let everything = Effect {
        noise: vec![Noise::Jitter(ms(30), Distribution::Normal)],
        loss: percent("30%"),
        duplicate: percent("30%"),
        corrupt: percent("30%"),
        reorder: percent("30%"),
        rate: Some(Bandwidth(8000)),
        ..delay(100)
    };
    let bench = Bench::with(shaper, everything).await;
    bench.impair(1, A, B, None, delay(20)).await;
    let arrivals = bench.send(flow(A, B, 200)).await;
    assert_eq!(arrivals.0.len(), 200);
    assert_delay(arrivals.quantile(0.0), 20);
}

pub async fn only_packets_above_a_size_are_shaped_and_other_rules_add_to_that(shaper: ShaperChoice) {
    for (family, headers) in [(IpFamily::Ipv4, 28), (IpFamily::Ipv6, 48)] {
        let bench = Bench::new(shaper, family, true).await;
        let above = |size| Route { from: A, to: B, port: None, larger_than: Some(size) };
        bench.network.impair(1, [(above(300), delay(40))].into()).await.unwrap();
        bench
            .network
            .impair(2, [(above(1000), Effect { loss: Percent::ALL, ..delay(0) })].into())
            .await
            .unwrap();
        bench.impair(3, A, B, Some(2380), delay(80)).await;
        for (size, port, expected) in [
            (300, 0, Some(0.0)),
            (301, 0, Some(40.0)),
            (1000, 0, Some(40.0)),
            (1001, 0, None),
            (300, 2380, Some(80.0)),
            (301, 2380, Some(120.0)),
            (1500, 2380, None),
        ] {
            let linger = ms(300);
            let arrivals =
                bench.send(Flow { to: (B, port), size: size - headers, linger, ..flow(A, B, 15) }).await;
            let least = (!arrivals.0.is_empty()).then(|| 40.0 * (arrivals.quantile(0.0) / 40.0).floor());
            assert_eq!(least, expected, "{size} bytes to port {port} in {family:?}");
        }
        // The harness's own probes tell the sizes apart, and refute a loss that is not there.
        let measured = bench.network.measure(&[above(1000), above(300)], || true).await.unwrap();
        assert!(measured.iter().all(|one| one.is_as_expected()), "{measured:?}");
        let expected = measured[0].expected.clone();
        assert!(!chaos::lab::network::Measurement { expected, ..measured[1].clone() }.is_as_expected());
    }
}
