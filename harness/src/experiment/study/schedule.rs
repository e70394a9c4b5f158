//! Draws a random schedule of faults for a scenario. Pure.
//!
//! Faults that take a member out of the quorum go only to a minority, which is drawn once for each phase: a phase
//! settles before the next begins, but within one a member that was killed may not be back yet.

use std::{ops::Range, time::Duration};

use fastrand::Rng;
use serde_json::json;

use super::question::Exploration;
use crate::scenario::{Check, Dice, Drawn, Fault, FaultKind, Group, Node, Phase, Scenario, Time, Topology};

/// Times are drawn in these steps.
const TICK: Duration = Duration::from_millis(100);
/// Ticks that a node is left alone after a fault, so that the next can be confirmed.
const REST: u32 = 20;
const TRIES: usize = 50;

/// The scenario with random faults in place of its own, or, where it has none, in its longest phase.
pub fn draw(scenario: &Scenario, rules: &Exploration, seed: u64) -> Scenario {
    let mut drawn = without_faults(scenario);
    let mut random = Rng::with_seed(seed);
    let longest = scenario.phases.iter().rev().max_by_key(|phase| phase.length).map(|phase| &phase.name);
    let has_faults = scenario.faults().next().is_some();
    for (phase, original) in drawn.phases.iter_mut().zip(&scenario.phases) {
        if !original.faults.is_empty() || (!has_faults && longest == Some(&phase.name)) {
            phase.faults = faults(phase, &Topology::of(&scenario.cluster), rules, &mut random);
        }
    }
    drawn
}

/// Also without the checks that only the scenario's own faults could meet, such as `lb.reloads == 20`.
pub fn without_faults(scenario: &Scenario) -> Scenario {
    let is_general = |check: &Check| !check.needs_faults();
    let mut calm = scenario.clone();
    for phase in calm.phases.iter_mut().filter(|phase| !phase.faults.is_empty()) {
        (phase.faults, phase.repeat) = (Vec::new(), 1);
        phase.checks.retain(is_general);
    }
    if scenario.faults().next().is_some() {
        calm.checks.retain(is_general);
    }
    calm
}

fn faults(phase: &Phase, topology: &Topology, rules: &Exploration, random: &mut Rng) -> Vec<Fault> {
    let control_planes = topology.group(Group::ControlPlanes);
    let mut nodes = topology.group(Group::EtcdMembers);
    random.shuffle(&mut nodes);
    let victims = if rules.break_quorum { nodes.len() } else { (nodes.len() - 1) / 2 };
    let ticks = ((phase.length.0.as_millis() / TICK.as_millis()) as u32).max(1);
    let wanted = usize::from(random.u16(rules.max_faults.div_ceil(2)..=rules.max_faults));
    let mut faults = Vec::new();
    let mut taken: Vec<(Node, Range<u32>)> = Vec::new();
    for _ in 0..TRIES * wanted {
        let Some(kind) = random.choice(&rules.kinds).filter(|_| faults.len() < wanted) else { break };
        let drawn = Dice::roll(&nodes, &control_planes, victims, random)
            .and_then(|dice| FaultKind::draw(kind, &dice));
        let Some(Drawn { keys, needs }) = drawn else { continue };
        let mut fault: Fault = serde_json::from_value(json!({kind: keys})).expect("drawn keys are valid");
        let at = random.u32(..(ticks * 3).div_ceil(4));
        let length = if fault.kind.lasts() { random.u32((ticks - at).div_ceil(4)..=ticks - at) } else { 0 };
        // Nobody knows beforehand how long a procedure takes.
        let busy = at..if FaultKind::is_procedure(kind) { u32::MAX } else { at + length + REST };
        let overlaps = |other: &Range<u32>| other.start < busy.end && busy.start < other.end;
        if !taken.iter().any(|(node, other)| needs.contains(node) && overlaps(other)) {
            taken.extend(needs.into_iter().map(|node| (node, busy.clone())));
            (fault.at, fault.length) = (Time(TICK * at), (length > 0).then_some(Time(TICK * length)));
            faults.push(fault);
        }
    }
    faults.sort_by_key(|fault| fault.at);
    faults
}
