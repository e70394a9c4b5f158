//! Users' own programs and objects, and repeatability.

use chaos::scenario::Version;
use serde_json::{Value, json};

use crate::{
    run::{Run, SMALL},
    support::Place,
};

#[test]
fn setup_and_exec_have_the_cluster_the_environment_and_their_own_rights() {
    let scenario = r#"
setup:
  - {apply: objects, count: 2000}
  - run: [kubectl, create, serviceaccount, weak]
load:
  counter:
    exec: {command: [sh, count.sh], env: {GREETING: "a b; $(c)"}, ready: counted}
  weak:
    exec: {command: [kubectl, get, secrets], service_account: default/weak}
phases: [{for: 2s}]
checks: ['requests{load=counter,verb=count} == 1']"#;
    let script = r#"
echo "$GREETING $CHAOS_LB $CHAOS_NODES $(cat /proc/sys/kernel/hostname) $(kubectl get configmaps -o name | grep -c /copy-)" > "$CHAOS_OUT/seen"
echo counted; sleep 1
printf 'not json\n{"op": "count", "start": %s, "seconds": 0.001}\n' "$(date +%s.%N)" >> "$CHAOS_SAMPLES"
exec sleep 100"#;
    let place = Place::new()
        .with("objects/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: copy}}")
        .with("count.sh", script);
    let run = Run::in_place(place.with("s.yaml", format!("{SMALL}{scenario}")), &["s.yaml"]);
    run.fails_on(&["exec.failures == 0"])
        .says("findings", "system:serviceaccount:default:weak")
        .says("doubts", "Line 1 of the samples of `counter`");
    assert_eq!(run.metric("exec.failures"), 1.0);
    assert_eq!(
        run.place.read("out/out/counter/seen"),
        "a b; $(c) 10.213.0.3:6443 cp1=10.213.0.11 client 2000\n"
    );
    assert_eq!(run.place.read("out/logs/exec-counter.log"), "counted\n");
}

#[test]
fn a_manifest_that_the_apiserver_refuses_is_bad_input() {
    let place =
        Place::new().with("m.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, dta: {}}");
    let run = Run::in_place(
        place.with("s.yaml", format!("{SMALL}setup: [apply: m.yaml]\nphases: [{{for: 1s}}]")),
        &["s.yaml"],
    );
    run.exits(2).ended.complains("m.yaml: cannot apply the ConfigMap `a`").complains("dta");
}

#[test]
#[ignore = "slow: make test-slow"]
fn slow_the_same_seed_gives_the_same_requests_fault_times_and_choices() {
    let scenario = "
load: {api: {requests: {rate: 40/s, mix: {create: 1, get: 1, update: 1, delete: 1}}}}
phases: [{for: 3s, faults: [{netem: {between: [any, lb], delay: 1ms}, for: 100ms, every: 300ms}, {defragment: {node: follower}, every: 500ms}]}]";
    let choices = |seed: &str| {
        let run = Run::in_place(Place::new().with("s.yaml", scenario), &["s.yaml", "--seed", seed]);
        let mut requests = run.exits(0).events("request");
        requests.sort_by(|a, b| a["due"].as_f64().unwrap().total_cmp(&b["due"].as_f64().unwrap()));
        let requests: Vec<Value> = requests[..120]
            .iter()
            .map(|request| json!([request["verb"], request["object"], request["node"]]))
            .collect();
        (
            requests,
            run.list("faults").iter().map(|fault| json!([fault["at_s"], fault["nodes"]])).collect::<Vec<_>>(),
        )
    };
    let (first, again, other) = (choices("7"), choices("7"), choices("8"));
    assert_eq!(first, again);
    assert!(first.1.len() == 16 && first.0 != other.0 && first.1 != other.1);
}

#[test]
fn a_load_gets_protobuf_and_gzip_and_a_retried_request_keeps_its_first_due_time() {
    let run = Run::of(
        "
cluster:
  control_planes: 1
  apiserver: {args: [--enable-priority-and-fairness=false, --max-requests-inflight=4, --max-mutating-requests-inflight=4]}
load:
  like:
    requests:
      {rate: 20/s, size: 8KiB, objects: 30, mix: {create: 1, update: 3, patch: 1, delete: 1, get: 1, list: 1},
       protobuf: true, gzip: true, retries: 10, timeout: 30s}
  plain: {requests: {rate: 20/s, objects: 5}}
  watch: {watch: {protobuf: true}}
phases:
  - {name: calm, for: 2s}
  - {name: full, for: 2s, faults: [freeze: {node: cp1, process: etcd}], checks: ['errors{load=like} == 0', 'errors{load=plain} > 0']}",
    );
    run.exits(0).says("findings", "`like` tried");
    let (like, plain): (Vec<Value>, Vec<Value>) =
        run.events("request").into_iter().partition(|request| request["load"] == "like");
    assert!(like.iter().all(|request| request["protobuf"] == true));
    assert!(like.iter().all(|request| request["version"].is_u64() == (request["verb"] != "delete")));
    assert!(like.iter().any(|request| request["gzip"] == true));
    assert!(
        plain.iter().all(|request| ["protobuf", "gzip", "retries"].iter().all(|key| request[key].is_null()))
    );
    assert!(plain.iter().any(|request| request["status"] == 429));
    assert!(run.events("watch").iter().filter(|event| event["what"]["saw"]["lag"].is_f64()).count() > 20);

    let time = |request: &Value, key: &str| request[key].as_f64().unwrap_or(0.0);
    assert!(like.iter().any(|request| time(request, "retries") > 0.0));
    assert!(like.iter().all(|request| time(request, "t") - time(request, "due") >= time(request, "retries")));
    let mut due: Vec<f64> = like.iter().map(|request| time(request, "due")).collect();
    due.sort_by(f64::total_cmp);
    assert!(due.windows(2).all(|pair| (pair[1] - pair[0] - 0.05).abs() < 0.001));

    let etcd: Version = run.summary["setup"]["versions"]["etcd"].as_str().unwrap().parse().unwrap();
    assert!(!etcd.has_ended(), "the tests want etcd 3.5 or later: run `chaos tools install`");
    assert!(run.place.read("out/config/etcd-cp1.args").contains("watch-progress-notify-interval=5s"));
}

/// Also the one test on another etcd than the default, which `make test-e2e` installs.
#[test]
#[ignore = "slow: make test-slow"]
fn slow_a_candidate_that_lost_its_lease_dials_anew_on_the_etcd_that_the_scenario_picks() {
    let run = Run::of(
        "
cluster: {control_planes: 2, etcd: {version: 3.4}, load_balancer: {backends: [cp1]}}
load: {controller: {lease: {duration: 3s, renew_deadline: 2s, retry: 300ms}}}
phases:
  - {for: 1s, faults: [reload: {backends: [cp2]}]}
  - {for: 12s, faults: [freeze: {node: cp1, process: apiserver}], checks: [lease.lost == 1, lease.gap < 11s]}",
    );
    run.exits(0).says("caveats", "which has ended");
    assert!(run.summary["setup"]["versions"]["etcd"].as_str().unwrap().starts_with("3.4."));
}

#[test]
fn a_load_runs_only_in_its_phases_and_as_its_service_account() {
    let run = Run::of(
        "
cluster: {control_planes: 1}
setup: [run: [kubectl, create, serviceaccount, weak]]
load:
  api: {requests: {rate: 40/s, mix: {create: 1, update: 1, delete: 1}}}
  sometimes: {requests: {rate: 20/s, objects: 5, during: [one, three]}}
  weak: {requests: {rate: 10/s, objects: 1}, service_account: default/weak, during: [two]}
  watch: {watch: {during: [one, three]}}
  lease: {lease: {during: [one, three]}}
  command: {exec: {command: [sh, -c, 'echo started; exec sleep 99'], during: [one, three]}}
phases:
  - {name: one, for: 1s, checks: [errors == 0]}
  - {name: two, for: 4s, checks: ['errors{load=weak,status=403} >= 30', 'errors{load=api} == 0']}
  - {name: three, for: 1s, checks: [errors == 0, 'requests{load=sometimes} >= 15']}
checks: ['write_gap{load=sometimes} < 3s', lease.gap < 3s, watch.lag.max < 3s]",
    );
    run.exits(0).says("findings", "system:serviceaccount:default:weak");
    assert_eq!(run.place.read("out/logs/exec-command.log"), "started\nstarted\n");
    let mut requests = run.events("request");
    requests.retain(|request| request["load"] == "sometimes");
    let began = run.events("trial")[1]["t"].as_f64().unwrap();
    let phase_two = began..began + 4.0;
    assert!(!requests.iter().any(|request| phase_two.contains(&request["due"].as_f64().unwrap())));
    // Two seconds' worth, of the six.
    let sent = requests.len();
    assert!((30..80).contains(&sent), "{sent}");
}
