//! Is B slower than A? Pairs of runs, each in two new clusters, until the answer is clear.

mod answer;
mod fit;

use std::{
    fmt,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

pub use super::question::{Ab, Pairing};
use super::{
    Answer, Setting, Study, carry_on,
    records::{Done, Manifest, is_answered, run_folder, stored_answer},
};
use crate::{
    experiment::{Launch, Prepared, judge, launch::record_pair},
    history,
    judge::{
        Run,
        ab::{self, Comparison, NAMES, Pair, Side},
    },
    provision::Capabilities,
    runner::Task,
    scenario::{Diagnostic, Problem, derive_seed},
};

const MAX_PAIRS: usize = 999;

/// Two runs, and what they measured.
struct Played {
    pair: Pair,
    runs: [Done; 2],
}

/// All pairs so far.
#[derive(Default)]
struct Progress {
    pairs: Vec<Pair>,
    runs: Vec<[Done; 2]>,
    whole: Option<Played>,
}

#[derive(Clone, Copy)]
enum Which {
    /// From 1.
    Numbered(usize),
    /// The last, which plays the scenario as it is written.
    Whole,
}

impl Which {
    fn run_names(self) -> [String; 2] {
        NAMES.map(str::to_lowercase).map(|side| match self {
            Self::Numbered(number) => format!("{number:03}-{side}"),
            Self::Whole => format!("whole-{side}"),
        })
    }
}

impl fmt::Display for Which {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Numbered(number) => write!(f, "pair {number}"),
            Self::Whole => f.write_str("the whole scenario"),
        }
    }
}

impl Played {
    fn read(runs: [Done; 2], study: &Path) -> Result<Self> {
        let side = |done: &Done| {
            let run = Run::read(&run_folder(study, &done.name).join(history::FILE_NAME))?;
            anyhow::Ok(Side::of(&run, &done.summary))
        };
        Ok(Self { pair: [side(&runs[0])?, side(&runs[1])?], runs })
    }
}

impl Progress {
    fn add(&mut self, which: Which, played: Played) {
        match which {
            Which::Numbered(_) => {
                self.pairs.push(played.pair);
                self.runs.push(played.runs);
            }
            Which::Whole => self.whole = Some(played),
        }
    }
}

impl Ab {
    /// Gives the two sides.
    pub(super) fn check(
        &self,
        base: &Prepared,
        capabilities: Capabilities,
    ) -> Result<[Prepared; 2], Diagnostic> {
        let [a, b] = self.sides.settings().map(|setting| base.varied(&[setting], capabilities));
        self.sides(base, Which::Numbered(1), 0)?;
        Ok([a?, b?])
    }

    pub fn run(&self, study: &mut Study<'_>, budget: Duration) -> Result<Answer> {
        // Its programs may have changed in ways that no digest sees, and an old answer would pass for a new one.
        if stored_answer(study.folder())["result"].as_str().is_some_and(|result| result != "unclear") {
            let problem = Problem::new("this comparison has its answer, so there is nothing to carry on")
                .hint("`chaos report` shows it again; to measure anew, choose another --out");
            return Err(problem.in_file(&study.folder().display().to_string(), "").into());
        }
        let mut progress = Progress::default();
        let work = self.play(study, budget, &mut progress);
        study.conclude(self.answer(&study.records.manifest, &progress, work.is_ok()), work)
    }

    /// From the runs that a folder has.
    pub(super) fn answer_again(&self, manifest: &Manifest, folder: &Path, done: &[Done]) -> Result<Answer> {
        let mut progress = Progress::default();
        let find = |name: String| done.iter().find(|run| run.name == name).cloned();
        while let Some(which) = self.next(&progress)
            && let [Some(a), Some(b)] = which.run_names().map(find)
        {
            progress.add(which, Played::read([a, b], folder)?);
        }
        Ok(self.answer(manifest, &progress, is_answered(folder)))
    }

    fn compare(&self, progress: &Progress) -> Comparison {
        let comparison = ab::compare(&progress.pairs, self.threshold.fraction());
        let whole = progress.whole.as_ref().map(|whole| &whole.pair);
        if self.is_in_parts { comparison.borne_out_by(whole) } else { comparison }
    }

    fn next(&self, progress: &Progress) -> Option<Which> {
        let of_pairs = ab::compare(&progress.pairs, self.threshold.fraction());
        if of_pairs.is_final {
            (self.is_in_parts && of_pairs.clears_b() && progress.whole.is_none()).then_some(Which::Whole)
        } else {
            (progress.pairs.len() < MAX_PAIRS).then_some(Which::Numbered(progress.pairs.len() + 1))
        }
    }

    fn play(&self, study: &mut Study<'_>, budget: Duration, progress: &mut Progress) -> Result<()> {
        let mut spent = Duration::ZERO;
        while let Some(which) = self.next(progress) {
            let began = Instant::now();
            let earlier = which.run_names().map(|name| study.records.finished(&name));
            let is_earlier = earlier.iter().all(Option::is_some);
            let played = if let [Some(a), Some(b)] = earlier {
                let [one, other] = [&a, &b].map(|run| Duration::from(run.summary.duration_s));
                spent += if self.pairing == Pairing::Apart { one + other } else { one.max(other) };
                Played::read([a, b], study.folder())?
            } else {
                let typical = spent.checked_div(progress.pairs.len() as u32).unwrap_or_default();
                if spent + typical + self.longer_by(which, &study.base) > budget {
                    break;
                }
                let left = budget.saturating_sub(spent).as_secs();
                study.setting.audience.turns_to(&format!("{which} (at most {left} s left)"));
                self.make(study, which)?
            };
            progress.add(which, played);
            spent += began.elapsed();
            let comparison = self.compare(progress);
            let text = answer::line(&comparison, progress) + if is_earlier { " (done earlier)" } else { "" };
            let number = progress.pairs.len() + usize::from(progress.whole.is_some());
            study.setting.audience.tell(
                number,
                &comparison.result.to_string(),
                comparison.result.verdict(),
                &text,
            );
        }
        Ok(())
    }

    /// Than a numbered pair.
    fn longer_by(&self, which: Which, base: &Prepared) -> Duration {
        let Which::Whole = which else { return Duration::ZERO };
        let parts = self.trials.iter().map(|(length, repeat)| length.0 * *repeat).sum();
        base.plan.scenario.length().saturating_sub(parts)
            * if self.pairing == Pairing::AtOnce { 1 } else { 2 }
    }

    /// With one seed, so that they send the same requests.
    fn sides(&self, base: &Prepared, which: Which, seed: u64) -> Result<[Prepared; 2], Diagnostic> {
        let mut fitted = base.clone();
        if let Which::Numbered(_) = which {
            fitted.overrides.trials.clone_from(&self.trials);
        }
        let [a, b] = self.sides.settings().map(|setting| fitted.with(&[setting], seed));
        Ok([a?, b?])
    }

    /// A side that cannot run is a finding about that side. If neither can, the host is the likelier cause.
    fn make(&self, study: &mut Study<'_>, which: Which) -> Result<Played> {
        let seed = study.seed(&which.to_string());
        let names = which.run_names();
        let sides = self.sides(&study.base, which, seed)?;
        let Setting { target, signals, audience, .. } = &mut study.setting;
        carry_on(signals)?;
        let [a, b] = sides.map(|side| Launch::new(side, target, signals, *audience));
        let launches = [a?, b?];
        let outs = [study.records.begin(&names[0])?, study.records.begin(&names[1])?];

        let mut order = [(&launches[0], &outs[0]), (&launches[1], &outs[1])];
        fastrand::Rng::with_seed(derive_seed(seed, "start")).shuffle(&mut order);
        let recorded = match self.pairing {
            Pairing::Apart => order.map(|(launch, out)| {
                carry_on(signals)?;
                launch.record(out, Task::Play, signals, *audience).map(drop)
            }),
            Pairing::AtOnce => record_pair(order, None, signals, *audience)?,
            Pairing::Turns => record_pair(order, Some(seed), signals, *audience)?,
        };
        carry_on(signals)?;
        if let [Err(error), Err(_)] = recorded {
            return Err(error).with_context(|| order[0].1.display().to_string());
        }
        let finish = |side: usize| {
            let (run, summary) = judge(&outs[side].join(history::FILE_NAME), &outs[side])?;
            anyhow::Ok((Side::of(&run, &summary), study.records.finish(&names[side], summary)?))
        };
        let (a, run_a) = finish(0)?;
        let (b, run_b) = finish(1)?;
        Ok(Played { pair: [a, b], runs: [run_a, run_b] })
    }
}
