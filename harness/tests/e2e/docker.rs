//! `--backend docker`.

use std::{
    net::{TcpListener, TcpStream},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};

use crate::{
    engine::{CONFIG, STUB, Undo, balancer_image, bare_image, docker, inventory},
    main_job::LIGHTER,
    no_trace::has_recorded,
    run::{Run, SMALL, turn, wait_until},
    support::{Ended, Place},
};

const ON_DOCKER: [&str; 6] = ["run", "s.yaml", "--out", "out", "--backend", "docker"];

#[test]
#[ignore = "slow, and needs Docker: make test-slow"]
fn slow_the_main_scenarios_find_what_they_find_natively_and_leave_nothing() {
    let before = inventory();
    let run = Run::in_place(Place::new(), &["lb-reload", "--backend", "docker"]);
    run.exits(0).says("findings", "20 reloads worked").says("findings", "which is no leak");
    assert_eq!(run.summary["setup"]["backend"], "docker");

    let run = Run::in_place(Place::new(), &[&["etcd-leader", "--backend", "docker"], &LIGHTER[..]].concat());
    run.exits(0)
        .says("findings", "of 3 leader changes hung writes")
        .says("findings", "all through followers");
    assert!(run.phase("handover", "stalled_trials") >= 2.0 && run.phase("handover", "latency.max") >= 7.0);
    assert!(!run.ended.stderr.contains("making an image"));
    let cpu = |whose: &str| run.summary["accuracy"][whose].as_f64().unwrap();
    assert!(cpu("run_cpu_s") > 3.0 * cpu("harness_cpu_s"), "the containers' CPU is the run's");
    assert_eq!(inventory(), before);
}

#[test]
#[ignore = "needs Docker: make test-docker"]
fn nginx_and_envoy_run_in_containers_behind_keepalived() {
    let before = inventory();
    for kind in ["nginx", "envoy"] {
        let scenario = format!(
            "cluster: {{control_planes: 1, load_balancer: {{kind: {kind}, preset: hardened, replicas: 2}}}}
phases: [{{for: 1s, faults: [reload: {{}}]}}, {{for: 3s, faults: [power_off: {{node: vip-holder, for_good: true}}]}}]
checks: [lb.reloads == 1, vip.holders == 1]"
        );
        let run = Run::in_place(Place::new().with("s.yaml", scenario), &["s.yaml", "--backend", "docker"]);
        run.exits(0).says("findings", "The shared address went from lb");
    }
    assert_eq!(inventory(), before);
}

struct Registry(Child, String);

impl Registry {
    /// For `user` with the password `secret`.
    fn start(place: &Place) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let config = format!(
            "version: 0.1\nstorage: {{filesystem: {{rootdirectory: store}}}}\nhttp: {{addr: '{address}'}}\n\
             auth: {{htpasswd: {{realm: test, path: users}}}}\n"
        );
        let login = |secret: &str| serde_json::json!({"auths": {&address: {"auth": secret}}}).to_string();
        let place = place
            .clone()
            .with("registry.yaml", config)
            .with("users", "user:$2y$04$Az4DcOvWGDSy2kvsvXq9KO2hynbitR/XILaLPbvwqlCszUQWcxeIO\n");
        let place = place
            .with("right/config.json", login("dXNlcjpzZWNyZXQ="))
            .with("wrong/config.json", login("dXNlcjpndWVzcw=="));
        let mut command = Command::new("docker-registry");
        command
            .args(["serve", "registry.yaml"])
            .current_dir(&place.0)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let registry = Self(command.spawn().unwrap(), address);
        wait_until("the registry listens", || TcpStream::connect(&registry.1).is_ok());
        registry
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
#[ignore = "needs Docker: make test-docker"]
fn a_mended_image_comes_through_a_mirror_and_passes_on_ipv6() {
    let scenario = format!(
        "
vars: {{tag: mended}}
cluster:
  control_planes: 1
  ip_family: ipv6
  etcd: {{image: '{}'}}
  load_balancer: {{image: 'registry.invalid/kindest/haproxy:$tag'}}
programs:
  boxed: {{image: '{}', command: [kubectl, get, namespaces, --watch], ready: {{line: default}}}}
  bare: {{command: [sh, -c, 'test $(id -u) != 0 && exec kubectl get namespaces --watch'], ready: {{line: default}}}}
load:
  api: {{requests: {{rate: 20/s}}}}
  mine: {{exec: {{command: [sh, -c, 'getent hosts cp1 && kubectl get --raw /livez'], ready: ok}}}}
phases:
  - {{for: 1s, faults: [netem: {{between: [client, lb], rtt: 40ms, loss: 1%}}], checks: [latency.p50 > 40ms]}}
  - {{for: 1s, faults: [kill: {{node: lb}}], checks: [errors > 0]}}
  - {{for: 1s, faults: [freeze: {{node: cp1, process: etcd}}, drop_connections: {{between: [client, lb], reset: true}}]}}
  - {{for: 1s, faults: [power_off: {{node: [boxed, bare]}}], checks: ['errors{{program=boxed}} == 0', 'errors{{program=bare}} == 0']}}",
        bare_image("etcd", "etcd"),
        bare_image("kubectl", "kubectl")
    );
    let (place, _turn, before) = (Place::new().with("s.yaml", scenario), turn(), inventory());
    let registry = Registry::start(&place);
    let (mirror, name) =
        (format!("{}/remote", registry.1), format!("{}/remote/kindest/haproxy:mended", registry.1));
    let _image = balancer_image(&name, "haproxy", &format!("global\n  maxconn 100\n{STUB}"), &[]);
    let pushed = docker(&["--config", place.0.join("right").to_str().unwrap(), "push", &name]);
    docker(&["rmi", &name]);
    let chaos = |login: &str, tag: &str| {
        let mut command = place.command(&[&ON_DOCKER[..], &["--set", tag]].concat());
        Ended::from(command.env("CHAOS_IMAGE_MIRROR", &mirror).env("DOCKER_CONFIG", login).output().unwrap())
    };

    chaos("wrong", "tag=mended")
        .exits(4)
        .complains(&format!("refused the login for {name}"))
        .complains(&format!("docker login {}", registry.1));
    let helper = "#!/bin/sh\ncat >/dev/null; echo 'the keyring is locked' >&2; exit 1";
    let helped = place
        .clone()
        .with("helped/config.json", r#"{"credsStore": "mine"}"#)
        .with_program("bin/docker-credential-mine", helper);
    let mut command = helped.command(&ON_DOCKER);
    command.env("CHAOS_IMAGE_MIRROR", &mirror).env("DOCKER_CONFIG", "helped");
    command.env("PATH", format!("{}/bin:{}", place.0.display(), std::env::var("PATH").unwrap()));
    Ended::from(command.output().unwrap())
        .exits(4)
        .complains("docker-credential-mine failed with \"the keyring is locked\"")
        .complains("refused the login");
    // Podman's login, for a part of the registry, gets as far as the missing tag.
    let login = serde_json::json!({"auths": {&mirror: {"auth": "dXNlcjpzZWNyZXQ="}}});
    let runtime = place.clone().with("containers/auth.json", login.to_string());
    command.env("XDG_RUNTIME_DIR", &runtime.0).args(["--set", "tag=absent"]);
    Ended::from(command.output().unwrap()).exits(4).complains("has no image");
    chaos("right", "tag=absent")
        .exits(4)
        .complains(&format!("the registry {} has no image {mirror}/kindest/haproxy:absent", registry.1))
        .complains("docker load");
    let run = Run::read(place.clone(), chaos("right", "tag=mended"));
    run.exits(0).ended.complains(&format!("pulling {name}"));
    assert!(pushed.contains(run.summary["setup"]["images"]["haproxy"]["digest"].as_str().unwrap()));
    assert!(place.read("out/config/haproxy.args").starts_with(&format!("-W\n-db\n-f\n{CONFIG}\n-S\n")));

    // It is present now, so only the folder, which is no longer empty, stands in the way.
    drop(registry);
    chaos("wrong", "tag=mended").exits(2).complains("not a new or empty folder");
    assert_eq!(inventory(), before);
}

#[test]
#[ignore = "needs Docker: make test-docker"]
fn two_broken_images_fail_as_shipped_at_once_and_clean_touches_neither_run() {
    let _quiet = balancer_image(
        "chaos-test/quiet",
        "haproxy",
        &format!("global\n  maxconn 100\n{STUB}"),
        &["-sf", "1"],
    );
    let _greedy = balancer_image("chaos-test/greedy", "haproxy", STUB, &[]);
    let (_turn, before) = (turn(), inventory());
    let [quiet, greedy] = ["quiet", "greedy"].map(|name| {
        let cluster = format!("{{control_planes: 1, load_balancer: {{image: chaos-test/{name}}}}}");
        let rest = "load: {}, phases: [{for: 1s}], checks: [lb.projected_memory < 48MiB]";
        let place = Place::new().with("s.yaml", format!("{{cluster: {cluster}, {rest}}}"));
        (place.command(&ON_DOCKER).spawn().unwrap(), place)
    });
    wait_until("both have containers", || {
        [&quiet.1, &greedy.1].iter().all(|place| has_recorded(place, "starting etcd"))
    });
    Place::new().chaos(&["clean"]).exits(0).prints("nothing to clean");
    let [quiet, greedy] =
        [quiet, greedy].map(|(child, place)| Run::read(place, child.wait_with_output().unwrap().into()));
    quiet.stopped_itself();
    greedy
        .fails_on(&["lb.projected_memory < 48MiB"])
        .says("findings", "in chaos-test/greedy has no `maxconn`");
    assert_eq!(inventory(), before);
}

/// Signals the whole group, as a terminal or a CI runner does, once the history has this text.
pub fn signalled(place: &Place, args: &[&str], text: &str, signal: Signal) -> Ended {
    let mut child = place.command(args).process_group(0).spawn().unwrap();
    wait_until(text, || has_recorded(place, text) || child.try_wait().unwrap().is_some());
    killpg(Pid::from_raw(child.id() as i32), signal).unwrap();
    child.wait_with_output().unwrap().into()
}

#[test]
#[ignore = "needs Docker: make test-docker"]
fn what_kill_9_leaves_goes_with_clean_or_the_next_run_and_a_strangers_stays() {
    let strangers = ["chaos-0badc0de-cp1-000000", "chaos-0badc0de"];
    let _strangers = (Undo::of(&["rm", strangers[0]]), Undo::of(&["network", "rm", strangers[1]]));
    docker(&[
        "create",
        "--name",
        strangers[0],
        "--label",
        "chaos.run=mine",
        &bare_image("sleep", "sleep"),
        "sleep",
    ]);
    docker(&["network", "create", "--internal", strangers[1]]);
    let (_turn, before) = (turn(), inventory());
    let end = |signal: Signal| {
        signalled(
            &Place::new().with("s.yaml", format!("{SMALL}phases: [{{for: 60s}}]")),
            &ON_DOCKER,
            "starting etcd",
            signal,
        )
    };
    end(Signal::SIGKILL);
    assert_ne!(inventory(), before);
    Place::new().chaos(&["clean"]).exits(0).prints("containers and 1 network");
    assert_eq!(inventory(), before);

    end(Signal::SIGKILL);
    end(Signal::SIGINT).exits(130).complains("containers and 1 network");
    assert_eq!(inventory(), before);
}

#[test]
#[ignore = "slow, and needs Docker: make test-slow"]
fn slow_an_external_etcd_gets_containers_of_its_own() {
    let run = Run::in_place(Place::new(), &["external-etcd", "--backend", "docker", "--set", "rate=30/s"]);
    run.exits(0).ended.complains("move the leader from etcd1 to etcd");
    let [.., killed, frozen] = run.list("faults") else { panic!("too few faults") };
    assert_eq!(frozen["confirmed"], true);
    // The apiservers may not yet have connected again to the member that was killed just before.
    assert!(killed["nodes"] == frozen["nodes"] || run.phase("follower-frozen", "stalled") > 0.0);
}
