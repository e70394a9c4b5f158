//! Bad input is refused with its file, its line and its cause.

use crate::support::Place;

const PHASE: &str = "phases: [{for: 1s}]\n";

fn refusal(scenario: &str, args: &[&str]) -> String {
    let ended = Place::new().with("s.yaml", scenario).chaos(&[&["validate", "s.yaml"], args].concat());
    ended.exits(2);
    ended.stderr
}

fn fault(text: &str) -> String {
    format!("phases:\n  - for: 5s\n    faults:\n      - {text}\n")
}

#[test]
fn each_mistake_is_explained() {
    let top = |text: &str| format!("{text}\n{PHASE}");
    let check = |text: &str| format!("phases:\n  - for: 5s\n    checks: [{text}]\n");
    let aimed =
        |keys: &str, text: &str| format!("programs: {{op: {{command: [sh], {keys}}}}}\n{}", fault(text));
    let workload = |step: &str| format!("programs: {{op: {{command: [sh]}}}}\nworkload:\n  - {step}");
    let scenarios = [
        String::new(),
        top("cluster: {contol_planes: 3}"),
        top("cluster: {control_planes: 9}"),
        top("cluster: {control_planes: three}"),
        top("cluster: {ip_family: ip6}"),
        top("cluster: {etcd: {image: etcd, binary: etcd}}"),
        top("cluster: {load_balancer: {template: missing.cfg}}"),
        top("version: 2"),
        top("name: a\nname: b"),
        top("load: {api: {request: {}}}"),
        top("load:\n  api:\n    requests:\n    rate: 5/s"),
        top("load: {api: {requests: {rate: 100}}}"),
        top("load: {api: {requests: {mix: {upate: 1}}}}"),
        top("load: {l: {lease: {duration: 5s}}}"),
        top("environment: {peer_rtt: {p50: 5ms, p99: 1ms}}"),
        top("vars: {rtt: fast}\nenvironment: {peer_rtt: $rtt}"),
        top("environment: {peer_rtt: $rtt}"),
        top("vars: {rtt: 1ms}\nenvironment: {peer_rtt: ${rtt}}"),
        top("setup: [{count: 3}]"),
        format!("{PHASE}---\n{PHASE}"),
        "phases:\n\t- for: 1s\n".to_owned(),
        "phases: [{name: a}]".to_owned(),
        "phases: [{for: 5}]".to_owned(),
        "phases: [{name: a, for: 1s}, {name: a, for: 1s}]".to_owned(),
        check("latency.p95 < 1s"),
        check("latency.p99 < 1"),
        check("errors = 0"),
        check("errors{load=api} == 0"),
        check("'errors{load=apy} == 0'"),
        check("'recovery{node=cp1} < 1s'"),
        check("lost_writes == 0"),
        fault("move_leeder: {}"),
        fault("{move_leader: {}, at: 5s}"),
        fault("{move_leader: {}, for: 1s}"),
        fault("{move_leader: {}, reload: {}}"),
        fault("netem: {between: control-planes}"),
        fault("netem: {between: leader, rtt: 1ms}"),
        fault("netem: {between: [cp1, cp4], rtt: 1ms}"),
        fault("netem: {from: cp1, to: cp2, rtt: 1ms}"),
        fault("netem: {between: control-planes, loss: 0.1}"),
        fault("partition: {between: [leader, folowers]}"),
        fault("kill: {node: lb, process: etcd}"),
        top("programs:\n  op:\n    command: [./bin/manager]"),
        top("programs: {op: {command: [sh], service_account: my/manager}}"),
        top("programs: {op: {command: [sh], lease: lock}}"),
        top("programs: {op: {command: [sh], ready: {http: 'https://:8081/readyz'}}}"),
        top("programs: {leader: {command: [sh]}}"),
        top("programs: {op: {command: [sh]}}\nsetup: [start: opp]"),
        top("programs: {op: {command: [sh]}}\nchecks: [program.leaderless < 1s]"),
        top("programs: {op: {command: [sh], record: false}}\nchecks: ['errors{program=op} == 0']"),
        top("programs: {op: {command: [sh]}}\nchecks: ['errors{program=op,status=409} == 0']"),
        format!("programs: {{op: {{command: [sh]}}}}\n{}", fault("kill: {node: op.holder}")),
        top("load: {edits: {converge: {resource: w.yaml, change: spec..colour}}}"),
        top("load: {edits: {converge: {resource: w.yaml, change: spec.a, until: .spec.a}}}"),
        top("load: {api: {requests: {during: [storm]}}}"),
        format!(
            "load: {{api: {{requests: {{during: [a]}}}}}}\n{}  - {{name: a, for: 1s}}",
            check("'errors{load=api} == 0'")
        ),
        top("cluster: {scheduler: {args: [-v=2]}}"),
        top("verify: [no-such-command]"),
        fault("kill: {node: cp1, wipe: true}"),
        fault("{power_off: {node: cp1, for_good: true}, for: 1s}"),
        aimed("", "api_error: {program: opp}"),
        aimed("", "api_error: {program: op, verb: get, status: 404}"),
        aimed("", "api_error: {program: op, status: 429, applied: true}"),
        aimed("", "hold_watch: {program: op, resource: Pod}"),
        aimed("record: false", "stale_list: {program: op}"),
        aimed("", "{kill: {node: op}, when: {program: op, verb: post}}"),
        aimed("", "{kill: {node: op}, when: {program: op}, at: 1s}"),
        "workload: [run: [sh]]".to_owned(),
        workload("{run: [sh], heal: all}"),
        workload("delete: missing.yaml"),
        workload("run: [no-such-command]"),
        workload("wait: {resource: a}"),
        workload("wait: {resource: widgets/a, until: status.ready}"),
        workload("run: [sh]\nhunt: {mask: [Widget.status]}"),
        top(&workload("run: [sh]\n  - inject: {kill: {node: op}}")),
    ];
    let mut all: String = scenarios.iter().map(|scenario| refusal(scenario, &[]) + "\n").collect();
    let with_var = top("vars: {rtt: 1ms}\nenvironment: {peer_rtt: $rtt}");
    all += &(refusal(&with_var, &["--set", "rt=2ms"]) + "\n" + &refusal(&with_var, &["--set", "rtt=2"]));
    insta::assert_snapshot!(all);
}
