//! `chaos` beside its peers, in one run. `docs/performance.md` has the method. Takes the names of some parts.

mod client;
mod delay;
mod hunt;
mod large_lab;
mod observing;
mod relay;
mod waiting;
mod whole_run;

use std::{env, process::Command};

use chaos::{
    lab::{
        Backend, Process, ProcessSpec,
        native::{Native, wiring::Wiring},
    },
    scenario::{IpFamily, Node, Topology},
};

const CHAOS: &str = env!("CARGO_BIN_EXE_chaos");
const ROUNDS: usize = 3;
const INSIDE: &str = "--inside";
const CLIENT: Node = Node::CLIENT;
const SERVER: Node = Node::control_plane(1);

fn main() {
    let args: Vec<String> = env::args().skip(1).filter(|arg| arg != "--bench").collect();
    if let [flag, part] = args.as_slice()
        && flag == INSIDE
    {
        return inside(part);
    }
    let wants = |part: &str| args.is_empty() || args.iter().any(|arg| arg == part);
    // A user namespace takes from root what an ordinary user lacks: real-time priority and large buffers.
    for (part, wrapper) in [
        ("client", &["env"][..]),
        ("relay", &["env"]),
        ("large-lab", &["env"]),
        ("delay", &["env"]),
        ("delay-without-root", &["unshare", "-Ur"]),
    ] {
        if wants(part) {
            println!("\n{part}");
            let mut command = Command::new(wrapper[0]);
            command.args(&wrapper[1..]).args([CHAOS, "__sandbox"]).arg(env::current_exe().unwrap());
            assert!(command.args([INSIDE, part]).status().unwrap().success());
        }
    }
    if wants("informers") {
        println!("\ninformers");
        whole_run::informers();
    }
    if wants("observing") {
        println!("\nobserving");
        observing::compare();
    }
    if wants("hunt") {
        println!("\nhunt");
        hunt::measure();
    }
    if wants("waiting") {
        println!("\nwaiting");
        waiting::measure();
    }
    if wants("run") {
        println!("\nrun");
        whole_run::compare();
    }
}

fn inside(part: &str) {
    chaos::lab::runtime().unwrap().block_on(async {
        if part == "large-lab" {
            return large_lab::measure().await;
        }
        let wiring =
            Wiring::build(&Topology::bare([CLIENT, Node::LB, SERVER], IpFamily::Ipv4), false).await.unwrap();
        let lab = Native::new(wiring, &[]).unwrap();
        match part {
            "client" => client::compare(&lab).await,
            "relay" => relay::compare(&lab).await,
            _ => delay::compare(&lab).await,
        }
    });
}

async fn start(lab: &Native, node: Node, script: &str) -> Process {
    let (args, log) = (vec!["-c".into(), script.into()], Some(lab.scratch().join("peers.log")));
    let spec = ProcessSpec {
        program: "bash".into(),
        args,
        log,
        inherit_env: true,
        dir: Some(lab.scratch().into()),
        ..Default::default()
    };
    lab.spawn(node, &spec).await.unwrap()
}

/// What a shell script prints on a node.
async fn output(lab: &Native, node: Node, script: &str) -> String {
    let exit = start(lab, node, &format!("set -e; {{ {script}\n}} >output")).await.wait().await;
    assert_eq!(exit.status, 0, "{script}: {exit}");
    std::fs::read_to_string(lab.scratch().join("output")).unwrap()
}

/// The first number after a mark.
fn number_after(text: &str, mark: &str) -> f64 {
    let rest = text.split_once(mark).unwrap_or_else(|| panic!("no {mark} in {text}")).1;
    rest.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| word.parse().ok()).unwrap()
}

fn percentile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

/// Of each figure, over the rounds.
fn medians<const N: usize>(rounds: &[[f64; N]]) -> [f64; N] {
    std::array::from_fn(|index| percentile(rounds.iter().map(|round| round[index]).collect(), 0.5))
}

fn row(what: &str, found: String, target: &str, is_met: bool) {
    println!("  {what:<44} {found:<52} {target}: {}", if is_met { "met" } else { "MISSED" });
}
