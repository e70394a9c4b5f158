//! Is B slower than A? Pairs of runs, each in two new clusters, until the answer is clear.

mod answer;
mod trials;

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

pub use super::question::{Ab, Pairing};
use super::{
    Answer, Setting, Study,
    records::{Done, Manifest, is_answered},
};
use crate::{
    experiment::{Interrupted, Launch, Prepared, Target, judge, launch::record_pair},
    history,
    judge::{
        Run,
        ab::{self, NAMES, Pair, Side},
    },
    provision::{BackendKind, Capabilities},
    runner::Task,
    scenario::{Diagnostic, Overrides, Phase, Problem},
};

const MAX_PAIRS: usize = 999;

/// The pairs so far, and their runs.
#[derive(Default)]
struct Played {
    pairs: Vec<Pair>,
    runs: Vec<[Done; 2]>,
    /// The phases that were not played whole.
    cut: Vec<String>,
}

fn run_names(pair: usize) -> [String; 2] {
    NAMES.map(|side| format!("{pair:03}-{}", side.to_lowercase()))
}

impl Played {
    /// `folder` is where the runs' paths start.
    fn add(&mut self, runs: [Done; 2], folder: &Path) -> Result<()> {
        let side = |done: &Done| {
            let run = Run::read(&folder.join("runs").join(&done.name).join(history::FILE_NAME))?;
            anyhow::Ok(Side::of(&run, &done.summary))
        };
        self.pairs.push([side(&runs[0])?, side(&runs[1])?]);
        self.runs.push(runs);
        Ok(())
    }
}

impl Ab {
    /// Gives the two sides.
    pub(super) fn check(
        &self,
        base: &Prepared,
        capabilities: Capabilities,
        target: &Target,
    ) -> Result<[Prepared; 2], Diagnostic> {
        let [a, b] = self.sides.settings().map(|setting| base.varied(&[setting], capabilities));
        let sides = [a?, b?];
        if sides.iter().any(|side| side.plan.scenario.plays_workload()) {
            let problem = Problem::new("this scenario has no phases to measure");
            return Err(problem.hint("for its workload, use `chaos hunt`").in_file(&base.source.label, ""));
        }
        let outline = |phase: &Phase| (phase.name.clone(), phase.length, phase.repeat);
        let [a, b] = sides.each_ref().map(|side| side.plan.scenario.phases.iter().map(outline));
        if !a.eq(b) {
            let problem = Problem::new(
                "the sides' phases differ in their names, `for` or `repeat`, so they make no pairs",
            );
            return Err(problem.hint("`chaos sweep` can vary those").in_file("--vary", ""));
        }
        if matches!(target.backend, BackendKind::Attach(_)) && self.pairing != Some(Pairing::Apart) {
            let problem = Problem::new("an attached cluster can be only one side at a time");
            return Err(problem.hint("use `--pairing apart`").in_file("--attach", ""));
        }
        Ok(sides)
    }

    pub fn run(&self, study: &mut Study<'_>, budget: Duration) -> Result<Answer> {
        let mut played = Played::default();
        let work = self.play(study, budget, &mut played);
        study.conclude(self.answer(&study.records.manifest, &played, work.is_ok()), work)
    }

    /// From the runs that a folder has, in order.
    pub(super) fn answer_again(&self, manifest: &Manifest, folder: &Path, done: &[Done]) -> Result<Answer> {
        let mut played = Played::default();
        let find = |name: String| done.iter().find(|run| run.name == name).cloned();
        while let [Some(a), Some(b)] = run_names(played.pairs.len() + 1).map(find) {
            played.add([a, b], folder)?;
        }
        Ok(self.answer(manifest, &played, is_answered(folder)))
    }

    fn play(&self, study: &mut Study<'_>, budget: Duration, played: &mut Played) -> Result<()> {
        let mut spent = Duration::ZERO;
        for number in 1..=MAX_PAIRS {
            let pairing = self.pairing.unwrap_or(Pairing::Turns);
            let began = Instant::now();
            let earlier = run_names(number).map(|name| study.records.finished(&name));
            let is_earlier = earlier.iter().all(Option::is_some);
            if let [Some(a), Some(b)] = earlier {
                let [one, other] = [&a, &b].map(|run| Duration::from(run.summary.duration_s));
                spent += if pairing == Pairing::Apart { one + other } else { one.max(other) };
                played.add([a, b], study.folder())?;
            } else {
                if spent + spent.checked_div(number as u32 - 1).unwrap_or_default() > budget {
                    break;
                }
                let left = budget.saturating_sub(spent).as_secs();
                study.setting.audience.turns_to(&format!("pair {number} (at most {left} s left)"));
                let runs = self.make(study, number, pairing)?;
                played.add(runs, study.folder())?;
                spent += began.elapsed();
            }
            let comparison = ab::compare(&played.pairs, self.threshold.fraction());
            let text =
                answer::progress(&comparison, played) + if is_earlier { " (done earlier)" } else { "" };
            let result = comparison.result;
            study.setting.audience.tell(number, &result.to_string(), result.verdict(), &text);
            if comparison.is_final {
                break;
            }
        }
        Ok(())
    }

    /// Both sides, with one seed so that they send the same requests, and their phases fitted to the pairing.
    fn sides(&self, base: &Prepared, seed: u64, pairing: Pairing) -> Result<[Prepared; 2], Diagnostic> {
        let [a, b] = self.sides.settings().map(|setting| base.with(&[setting], seed));
        let sides = [a?, b?];
        let [a, b] = sides.each_ref().map(|side| &side.plan.scenario.phases);
        let trials: Vec<_> = a
            .iter()
            .zip(b)
            .map(|(a, b)| trials::trials([a, b], self.steady.0, pairing == Pairing::Turns))
            .collect();
        let [a, b] = sides
            .map(|side| Prepared::new(&side.source, &Overrides { trials: trials.clone(), ..side.overrides }));
        Ok([a?, b?])
    }

    /// A side that cannot run is a finding about that side. If neither can, the host is the likelier cause.
    fn make(&self, study: &mut Study<'_>, number: usize, pairing: Pairing) -> Result<[Done; 2]> {
        let seed = study.seed(&format!("pair {number}"));
        let names = run_names(number);
        let sides = self.sides(&study.base, seed, pairing)?;
        let Setting { target, signals, audience, .. } = &mut study.setting;
        let carry_on = || if signals.received().is_some() { Err(Interrupted) } else { Ok(()) };
        carry_on()?;
        let [a, b] = sides.map(|side| Launch::new(side, target, signals, *audience));
        let launches = [a?, b?];
        let outs = [study.records.begin(&names[0])?, study.records.begin(&names[1])?];

        let mut order = [(&launches[0], &outs[0]), (&launches[1], &outs[1])];
        fastrand::Rng::with_seed(seed).shuffle(&mut order);
        let recorded = match pairing {
            Pairing::Apart => order.map(|(launch, out)| {
                carry_on()?;
                launch.record(out, Task::Play, signals, *audience).map(drop)
            }),
            _ => record_pair(order, (pairing == Pairing::Turns).then_some(seed), signals, *audience)?,
        };
        carry_on()?;
        if let [Err(error), Err(_)] = recorded {
            return Err(error).with_context(|| order[0].1.display().to_string());
        }
        let finish = |side: usize| {
            let (_, summary) = judge(&outs[side].join(history::FILE_NAME), &outs[side])?;
            study.records.finish(&names[side], summary)
        };
        Ok([finish(0)?, finish(1)?])
    }
}
