//! `--attach`, on containers made to look like a kind cluster.

use std::{fs, process::Command};

use chaos::tools;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::{
    docker::signalled,
    engine::{CONFIG, STUB, Undo, balancer_image, bare_image, docker, inventory},
    no_trace::has_recorded,
    run::{Run, turn, wait_until},
    support::{Ended, Place, repository},
};

const NAME: &str = "chaos-look-alike";
const BALANCER: &str = "chaos-look-alike-external-load-balancer";
const NODES: [&str; 6] = [
    "chaos-look-alike-control-plane",
    "chaos-look-alike-control-plane2",
    "chaos-look-alike-control-plane3",
    BALANCER,
    "chaos-look-alike-worker",
    "chaos-look-alike-worker2",
];
const ATTACH: [&str; 7] = ["run", "s.yaml", "--out", "out", "--attach", NAME, "--yes"];
const LOAD: &str = "load: {api: {requests: {rate: 20/s}}, watch: {watch: {}}, lease: {lease: {}}}\n";

fn pid(container: &str) -> String {
    docker(&["inspect", "--format", "{{.State.Pid}}", container])
}

fn address(container: &str) -> String {
    docker(&["inspect", "--format", "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}", container])
}

/// Each node's qdiscs, links and stopped processes, HAProxy's file, etcd's leader, the cluster's objects, the engine's.
fn state() -> Vec<String> {
    let shell = |node: &str, script: &str| {
        let output = Command::new("nsenter").args(["-t", &pid(node), "-n", "sh", "-c", script]).output();
        Ended::from(output.unwrap()).exits(0).stdout.clone()
    };
    let curl = format!(
        "cd /proc/{}/root/etc/kubernetes/pki; curl -sfk --noproxy '*' --cert admin.crt --key admin.key",
        pid(NODES[0])
    );
    let names =
        |kind: &str| shell(NODES[0], &format!("{curl} https://127.0.0.1:6443/{kind} | grep '\"name\"'"));
    let mut state =
        ["api/v1/namespaces", "api/v1/configmaps", "apis/rbac.authorization.k8s.io/v1/clusterrolebindings"]
            .map(names)
            .to_vec();
    for node in NODES {
        state.push(shell(node, "tc qdisc show; ip -o link; curl -s --noproxy '*' -m 5 127.0.0.1:2381/metrics | grep ^etcd_server_is_leader; true"));
        state.push(docker(&["top", node, "-o", "pid,state"]).matches(" T").count().to_string());
    }
    state.push(fs::read_to_string(format!("/proc/{}/root{CONFIG}", pid(BALANCER))).unwrap());
    [state, inventory()].concat()
}

fn attached(phases: &str) -> Run {
    let place = Place::new().with("s.yaml", format!("{LOAD}{phases}"));
    let ended = place.chaos(&ATTACH);
    Run::read(place, ended)
}

fn a_partition_stops_a_workers_request_and_names_the_path_that_stays_open() {
    let reaches = |from: &str, to: &str| {
        let url = format!("https://{}:6443/livez", address(to));
        let curl = ["exec", from, "curl", "-sfk", "--noproxy", "*", "-m", "2", &url];
        Command::new("docker").args(curl).output().unwrap().status.success()
    };
    let workers = &NODES[4..];
    let phases = "phases: [{for: 8s, faults: [partition: {between: [workers, lb]}], checks: [errors == 0]}]";
    let place = Place::new().with("s.yaml", format!("{LOAD}{phases}"));
    let child = place.command(&ATTACH).spawn().unwrap();
    wait_until("it is in force", || has_recorded(&place, r#""event":"injected""#));
    let during =
        [reaches(workers[0], BALANCER), reaches(workers[1], BALANCER), reaches(workers[0], NODES[0])];
    Run::read(place, child.wait_with_output().unwrap().into())
        .exits(0)
        .says("caveats", "worker2 is chaos-look-alike-worker2")
        .says("caveats", "pods on worker1, worker2 reach the apiserver on cp1, cp2, cp3");
    assert_eq!(during, [false, false, true]);
    assert!(workers.iter().all(|worker| reaches(worker, BALANCER)));
    attached("phases: [{for: 1s, faults: [partition: {between: [worker3, lb]}]}]")
        .exits(2)
        .ended
        .complains("the last worker is worker2");
}

fn the_kubelets_restarts_are_told_from_a_crash() {
    let on_node = |script: &str| docker(&["exec", NODES[1], "sh", "-c", script]);
    let during = |phases: &str, script: &str| {
        let place = Place::new().with("s.yaml", format!("{LOAD}{phases}"));
        let child = place.command(&ATTACH).spawn().unwrap();
        wait_until("it plays", || has_recorded(&place, r#""event":"trial""#));
        on_node(script);
        Run::read(place, child.wait_with_output().unwrap().into())
    };
    let run = during(
        "phases: [{for: 12s, faults: [freeze: {node: cp2, process: etcd}]}]",
        "touch /probing; kill $(cat /kube-scheduler.pid)",
    );
    run.exits(0)
        .says("findings", "The kubelet stopped kube-apiserver on cp2")
        .says("findings", "failed liveness probe")
        .says("findings", "kube-scheduler on cp2 exited")
        .says("findings", "| life 0 of kube-scheduler");

    // The event of the restart before is still there.
    during("phases: [{for: 60s}]", "kill -KILL $(cat /kube-apiserver.pid)")
        .fails_on(&["apiserver.crashes == 0"])
        .says("findings", "| life 1 of kube-apiserver");
}

/// As in kind, a shell runs it on files, and starts it again when it fails.
fn kinds_envoy_is_reloaded_and_watched_and_put_back() {
    let rendered = Place::new().chaos(&["render", "envoy-panic", "--adapted", "--set", "preset=stock"]);
    let mut place = Place::new();
    for part in rendered.exits(0).stdout.split("# ==> ").skip(1) {
        let (name, text) = part.split_once(" <==\n").unwrap();
        let admin = r#""admin": {"address": {"socket_address": {"address": "0.0.0.0", "port_value": 10000}}}, "node""#;
        let mut text = text.replace("/dev/shm/chaos/lb", "/home/envoy").replace("\"node\"", admin);
        for (index, node) in NODES[..3].iter().enumerate() {
            text = text.replace(&format!("10.213.0.1{}", index + 1), &address(node));
        }
        place = place.with(name, text);
    }
    let files = || ["cds.yaml", "lds.yaml"].map(|name| place.read(name));
    let before = files();
    let envoy = tools::which("envoy").unwrap().canonicalize().unwrap();
    let mut args = ["run", "--detach", "--name", BALANCER, "--network", NAME].map(str::to_owned).to_vec();
    args.extend([
        format!("--label=io.x-k8s.kind.cluster={NAME}"),
        "--label=io.x-k8s.kind.role=external-load-balancer".to_owned(),
        format!("--volume={}:/home/envoy", place.0.display()),
        format!("--volume={}:/envoy:ro", envoy.display()),
        format!("--volumes-from={}:ro", NODES[0]),
        bare_image("sleep", "sleep"),
    ]);
    let script = "until /envoy -c /home/envoy/envoy.yaml --disable-hot-restart; do sleep 1; done";
    docker(&["rm", "--force", "--volumes", BALANCER]);
    docker(&[args.iter().map(String::as_str).collect(), vec!["sh", "-c", script]].concat());
    let log = || Ended::from(Command::new("docker").args(["logs", BALANCER]).output().unwrap()).stderr;
    wait_until("Envoy serves", || log().contains("starting workers"));

    attached(
        "phases:
  - {for: 1s, faults: [reload: {}, {reload: {weights: {cp1: 0}}, at: 500ms}], checks: [lb.reloads == 2, lb.backends_up == 3]}
  - {for: 1s, faults: [reload: {append: '  connect_timeout: -1s'}]}
  - {for: 1s, faults: [freeze: {node: lb}]}",
    )
    .fails_on(&["lb.failed_reloads == 0"])
    .says("findings", "duration");
    assert_eq!(files(), before);

    let running = Place::new().with("s.yaml", format!("{LOAD}phases: [{{for: 60s}}]"));
    let child = running.command(&ATTACH).spawn().unwrap();
    wait_until("it plays", || has_recorded(&running, r#""event":"trial""#));
    docker(&["exec", BALANCER, "pkill", "-KILL", "-x", "envoy"]);
    Run::read(running, child.wait_with_output().unwrap().into()).fails_on(&["lb.crashes == 0"]);
}

/// One test, since its steps share a cluster and the last two change it.
#[test]
#[ignore = "needs Docker: make test-docker"]
fn a_run_leaves_a_look_alike_cluster_as_it_found_it() {
    let (_turn, stub) = (turn(), format!("global\n  maxconn 100\n{STUB}"));
    let _images = ["haproxy", "other"]
        .map(|program| balancer_image(&format!("chaos-test/{program}"), program, &stub, &[]));
    let _cluster = (
        Undo::of(&[&["rm", "--force", "--volumes"], &NODES[..]].concat()),
        Undo::of(&["network", "rm", NAME]),
    );
    let (folder, [etcd, apiserver]) =
        (Place::new(), ["etcd", "kube-apiserver"].map(|name| tools::which(name).unwrap()));
    let mut build = Command::new(repository("harness/tests/fixtures/look-alike.sh"));
    build
        .args([NAME, &bare_image("sleep", "sleep"), "chaos-test/haproxy"])
        .args([etcd, apiserver])
        .current_dir(&folder.0);
    Ended::from(build.output().unwrap()).exits(0);
    let before = state();

    folder
        .chaos(&["run", "etcd-leader", "--attach", "other", "--yes"])
        .exits(2)
        .complains(&format!("it has: {NAME}"));
    attached("phases: [{for: 1s, faults: [kill: {node: cp1}]}]")
        .exits(2)
        .ended
        .complains("s.yaml:2")
        .complains("use `freeze`");

    let run = attached(
        "phases:
  - {name: far, for: 2s, faults: [netem: {between: control-planes, port: peer, rtt: 40ms}], checks: ['latency.p50{verb=update} > 40ms']}
  - {name: moved, for: 1s, faults: [move_leader: {}], checks: [etcd.leader_changes == 1]}
  - {name: same, for: 1s, faults: [reload: {}], checks: [lb.reloads == 1, lb.workers >= 2]}
  - {name: broken, for: 1s, faults: [reload: {append: nonsense}], checks: [lb.failed_reloads == 1]}
  - {name: changed, for: 1s, faults: [reload: {preset: hardened}], checks: [lb.reloads == 1]}",
    );
    run.exits(0).says("findings", "unknown keyword 'nonsense'");
    assert!(run.summary["setup"]["versions"]["etcd"].is_string());
    assert!(
        ["cp1", "cp2", "cp3"]
            .iter()
            .all(|node| run.events("request").iter().any(|request| request["node"] == *node))
    );
    a_partition_stops_a_workers_request_and_names_the_path_that_stays_open();
    assert_eq!(state(), before);

    let faults = "[reload: {backends: [cp1]}, netem: {between: [lb, control-planes], delay: 5ms}, {freeze: {node: follower, process: etcd}, at: 1s}]";
    let place = Place::new().with("s.yaml", format!("{LOAD}phases: [{{for: 60s, faults: {faults}}}]"));
    signalled(&place, &ATTACH, "gives no answer", Signal::SIGKILL);
    assert!(
        fs::read_to_string(format!("/proc/{}/root{CONFIG}", pid(BALANCER)))
            .unwrap()
            .contains("Written by chaos")
    );
    assert!(NODES.iter().any(|node| docker(&["top", node, "-o", "pid,state"]).contains(" T")));
    place.chaos(&["clean"]).exits(0).prints("back as it was");
    assert_eq!(state(), before);

    attached("cluster: {load_balancer: {port: 7777, preset: hardened}}\nphases: [{for: 1s}]")
        .fails_on(&["lb.never_served == 0"]);
    assert_eq!(state(), before);

    the_kubelets_restarts_are_told_from_a_crash();

    // Somebody else writes the file during the run, as CAPD does, and then the load balancer crashes.
    let place =
        Place::new().with("s.yaml", "{load: {}, phases: [{for: 60s, faults: [{reload: {}, every: 1s}]}]}");
    let child = place.command(&ATTACH).spawn().unwrap();
    wait_until("it reloads", || has_recorded(&place, "took a connection"));
    let newer = folder.read("haproxy.cfg") + "# newer\n";
    fs::write(format!("/proc/{}/root{CONFIG}", pid(BALANCER)), &newer).unwrap();
    wait_until("it reloads again", || {
        place.read("out/history.jsonl").matches("took a connection").count() > 2
    });
    kill(Pid::from_raw(pid(BALANCER).parse().unwrap()), Signal::SIGKILL).unwrap();
    Run::read(place, child.wait_with_output().unwrap().into())
        .fails_on(&["lb.crashes == 0"])
        .says("findings", "status 137");
    assert_eq!(docker(&["inspect", "--format", "{{.RestartCount}} {{.State.Running}}", BALANCER]), "1 true");

    assert_eq!(fs::read_to_string(format!("/proc/{}/root{CONFIG}", pid(BALANCER))).unwrap(), newer);

    kinds_envoy_is_reloaded_and_watched_and_put_back();

    // To chaos, this is a program that it does not know.
    docker(&["rm", "--force", "--volumes", BALANCER]);
    let labels = [
        &format!("--label=io.x-k8s.kind.cluster={NAME}"),
        "--label=io.x-k8s.kind.role=external-load-balancer",
    ];
    let volume = format!("--volume={}:{CONFIG}", folder.0.join("haproxy.cfg").display());
    docker(
        &[
            &["run", "--detach", "--name", BALANCER, "--network", NAME, &volume],
            &labels[..],
            &["chaos-test/other"],
        ]
        .concat(),
    );
    attached("phases: [{for: 1s, faults: [reload: {}]}]").exits(2).ended.complains("this needs HAProxy");
    attached("phases: [{for: 1s, faults: [netem: {between: [client, lb], rtt: 20ms}, defragment: {node: any}], checks: [latency.p50 > 20ms]}]").exits(0);
}
