//! `chaos calibrate`, on written pages.

use crate::support::Place;

/// A page on which the member has observed these syncs and round trips, each given as seconds and a count.
fn page(member: &str, syncs: &[(f64, u32)], round_trips: &[(f64, u32)]) -> String {
    let histogram = |name: &str, labels: &str, first: f64, observed: &[(f64, u32)]| {
        let up_to = |bound: f64| {
            observed.iter().filter(|(value, _)| *value <= bound).map(|(_, count)| count).sum::<u32>()
        };
        let buckets = (0..14)
            .map(|step| first * f64::from(1 << step))
            .map(|bound| format!("{name}_bucket{{{labels}le=\"{bound}\"}} {}\n", up_to(bound)));
        let (sum, count) =
            (observed.iter().map(|(value, count)| value * f64::from(*count)).sum::<f64>(), up_to(f64::MAX));
        format!(
            "# TYPE {name} histogram\n{}{name}_bucket{{{labels}le=\"+Inf\"}} {count}\n{name}_sum {sum}\n{name}_count {count}\n",
            buckets.collect::<String>()
        )
    };
    let syncs = histogram("etcd_disk_wal_fsync_duration_seconds", "", 0.001, syncs);
    let round_trips =
        histogram("etcd_network_peer_round_trip_time_seconds", "To=\"b\",", 0.0001, round_trips);
    format!("{syncs}{round_trips}etcd_server_id{{server_id=\"{member}\"}} 1\n")
}

#[test]
fn the_output_is_an_environment_and_says_how_coarse_it_is() {
    let pasted = format!(
        "HTTP/1.1 200 OK\nContent-Type: text/plain\n\n{}",
        page("a", &[(0.003, 950), (0.05, 50)], &[(0.02, 9)])
    );
    let place = Place::new().with("page", pasted.replace('\n', "\r\n"));
    let ended = place.chaos(&["calibrate", "page"]);
    ended
        .exits(0)
        .prints("peer_rtt: 20ms")
        .prints("fsync: {p50: 2.9ms, p99: 56ms}")
        .prints("p50 between 2.0 ms and 4.0 ms")
        .prints("factor of two");
    place.with("s.yaml", ended.stdout + "phases: [{for: 1s}]").chaos(&["validate", "s.yaml"]).exits(0);
}

#[test]
fn two_pages_of_one_member_give_their_difference_and_two_members_add_up() {
    let (old, new) = ((0.0015, 9000), (0.01, 1000));
    let place = Place::new()
        .with("1", page("a", &[old], &[]))
        .with("2", page("a", &[old, new], &[]))
        .with("other", page("b", &[old], &[]));
    place
        .chaos(&["calibrate", "2", "1"])
        .exits(0)
        .prints("fsync: 10ms")
        .prints("peer_rtt: etcd observed none");
    place.chaos(&["calibrate", "2", "other"]).exits(0).prints("19000 syncs: p50 between 1.0 ms and 2.0 ms");
    place.chaos(&["calibrate", "1", "1"]).exits(2).complains("observed nothing");
}

#[test]
fn a_wrong_or_damaged_page_is_refused() {
    let whole = page("a", &[(0.01, 5)], &[]);
    let cut: String = whole.split_inclusive('\n').take(6).collect();
    let place = Place::new()
        .with("other", "apiserver_request_total 1\n")
        .with("cut", cut)
        .with("damaged", whole.replacen("} 0", "} x", 1));
    place.chaos(&["calibrate", "other"]).exits(2).complains("other: this is not etcd's metrics page");
    place.chaos(&["calibrate", "cut"]).exits(2).complains("breaks off");
    place.chaos(&["calibrate", "damaged"]).exits(2).complains("damaged:2");
}

#[test]
fn pages_that_were_filtered_joined_or_cut_are_never_added_to_their_own_past() {
    let (old, new) = ((0.0015, 9000), (0.05, 100));
    let (before, after) = (page("a", &[old], &[]), page("a", &[old, new], &[]));
    let filtered =
        |page: &str| page.split_inclusive('\n').filter(|line| line.contains("fsync")).collect::<String>();
    let place = Place::new()
        .with("before", &before)
        .with("joined", format!("{before}{after}"))
        .with("no-count", &after[..after.find("etcd_disk_wal_fsync_duration_seconds_count").unwrap()])
        .with("no-id", &after[..after.find("etcd_server_id").unwrap()])
        .with("filtered-1", filtered(&before))
        .with("filtered-2", filtered(&after))
        .with("filtered-other", filtered(&page("b", &[(0.05, 20_000)], &[])))
        .with("restarted", page("a", &[new], &[]));
    place.chaos(&["calibrate", "joined"]).exits(2).complains("joined:39").complains("more than one page");
    place.chaos(&["calibrate", "before", "no-count"]).exits(2).complains("no-count:17: this page breaks off");
    place
        .chaos(&["calibrate", "before", "no-id"])
        .exits(2)
        .complains("no-id: this page has no `etcd_server_id`");
    place.chaos(&["calibrate", "filtered-1", "filtered-2"]).exits(2).complains("may or may not");
    // Counts that fell show that these are of two processes.
    place.chaos(&["calibrate", "filtered-1", "filtered-other"]).exits(0).prints("29000 syncs");
    place.chaos(&["calibrate", "before", "restarted"]).exits(0).prints("9100 syncs");
}

#[test]
fn a_page_that_has_lost_its_top_its_end_or_a_histogram_is_refused() {
    let before = page("a", &[(0.0015, 100)], &[(0.02, 5)]);
    let after = page("a", &[(0.0015, 900)], &[(0.02, 9)]);
    let without = |page: &str, word: &str| {
        page.split_inclusive('\n').filter(|line| !line.contains(word)).collect::<String>()
    };
    let place = Place::new()
        .with("before", &before)
        .with("after", &after)
        .with("top", after.split_inclusive('\n').skip(6).collect::<String>())
        .with("end", format!("etcd_debugging_x 1\n{}", &after[..after.find("# TYPE etcd_network").unwrap()]))
        .with("no-syncs", without(&before, "fsync"))
        .with("no-trips", without(&after, "round_trip"));
    place.chaos(&["calibrate", "top"]).exits(2).complains("lacks some of its lines");
    place.chaos(&["calibrate", "end"]).exits(2).complains("breaks off before");
    place.chaos(&["calibrate", "no-syncs", "after"]).exits(2).complains("lacks lines that the other has");
    place.chaos(&["calibrate", "before", "no-trips"]).exits(2).complains("lacks lines that the other has");
}
