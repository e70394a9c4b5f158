//! A sweep: the scenario at every point of a grid, in shuffled order so that a host's drift is no trend.

use anyhow::Result;
use serde_json::json;

pub use super::question::Sweep;
use super::{
    Answer, Study,
    points::{self, Point},
    records::{Done, Manifest},
};
use crate::{
    experiment::{Interrupted, Prepared, Shard},
    judge::{Verdict, words},
    provision::Capabilities,
    report::study::Page,
    scenario::{Diagnostic, Problem, Setting, slug},
};

const MAX_RUNS: usize = 10_000;

/// One run of a sweep.
#[derive(Debug, PartialEq)]
pub struct Planned {
    pub name: String,
    pub settings: Vec<Setting>,
    pub round: u16,
}

impl Sweep {
    /// Finds all that is wrong with any point before the first is run.
    pub(super) fn check(&self, base: &Prepared, capabilities: Capabilities) -> Result<(), Diagnostic> {
        let runs =
            self.axes.iter().map(|axis| axis.values.len()).fold(self.repeat.into(), usize::saturating_mul);
        if runs > MAX_RUNS {
            return Err(Problem::new(format!("this makes {runs} runs, and the limit is {MAX_RUNS}"))
                .in_file("--vary", ""));
        }
        self.grid().iter().try_for_each(|settings| base.varied(settings, capabilities).map(drop))
    }

    fn grid(&self) -> Vec<Vec<Setting>> {
        self.axes.iter().fold(vec![Vec::new()], |grid, axis| {
            let extend = |point: &Vec<Setting>| {
                axis.settings().map(|setting| [point.clone(), vec![setting]].concat()).collect::<Vec<_>>()
            };
            grid.iter().flat_map(extend).collect()
        })
    }

    /// A shard's runs, in the order in which it makes them.
    pub fn plan(&self, seed: u64, shard: Option<Shard>) -> Vec<Planned> {
        let mut all = Vec::new();
        for (index, settings) in self.grid().into_iter().enumerate() {
            let name = |round: u16| format!("{}{round}", prefix(index, &settings));
            all.extend((1..=self.repeat).map(|round| Planned {
                name: name(round),
                settings: settings.clone(),
                round,
            }));
        }
        // Dealt out before the shuffle, so that a point's repeats go to different machines.
        let mut ours: Vec<Planned> = all
            .into_iter()
            .enumerate()
            .filter(|(place, _)| Shard::has(shard, *place))
            .map(|(_, run)| run)
            .collect();
        fastrand::Rng::with_seed(seed).shuffle(&mut ours);
        ours
    }

    /// A point that cannot run stops no other. Each such error is returned beside the answer.
    pub fn run(&self, study: &mut Study<'_>) -> Result<(Answer, Vec<anyhow::Error>)> {
        let plan = self.plan(study.seed("order"), study.setting.shard);
        let mut errors = Vec::<anyhow::Error>::new();
        for (index, Planned { name, settings, round }) in plan.iter().enumerate() {
            // Each round has one seed, so that its points differ only in the vars.
            let prepared = study.base.with(settings, study.seed(&format!("round {round}")))?;
            let number = if self.repeat > 1 { format!(" #{round}") } else { String::new() };
            match study.run(name, &(title(settings) + &number), prepared, plan.len() - index) {
                Err(error) if error.is::<Interrupted>() => break,
                Err(error) => errors.push(error),
                Ok(_) => {}
            }
            // Where the first two fail alike, the host is the likelier cause.
            if let (1, [first, second]) = (index, &errors[..])
                && first.root_cause().to_string() == second.root_cause().to_string()
            {
                break;
            }
        }
        Ok((study.conclude(self.answer(&study.records.manifest, &study.done), Ok(()))?, errors))
    }

    /// Each point of the grid, with its runs.
    pub(super) fn points<'a>(&self, done: &'a [Done]) -> Vec<Point<'a>> {
        let point = |(index, settings): (usize, Vec<Setting>)| {
            let prefix = prefix(index, &settings);
            let mut runs: Vec<&Done> = done.iter().filter(|run| run.name.starts_with(&prefix)).collect();
            runs.sort_by_key(|run| &run.name);
            Point { settings, runs }
        };
        self.grid().into_iter().enumerate().map(point).collect()
    }

    pub(super) fn answer(&self, manifest: &Manifest, done: &[Done]) -> Answer {
        let points = self.points(done);
        let planned = self.plan(0, manifest.shard);
        let missing: Vec<&String> = planned
            .iter()
            .map(|run| &run.name)
            .filter(|name| !done.iter().any(|run| run.name == **name))
            .collect();

        let tried = points.iter().filter(|point| !point.runs.is_empty()).count();
        let failing = points.iter().filter(|point| point.count(Verdict::Fail) > 0).count();
        let unsure: usize = points.iter().map(|point| point.count(Verdict::Inconclusive)).sum();
        let headline = format!(
            "{} at {}; {}.",
            words::count(done.len(), "run"),
            words::count(tried, "point"),
            if failing == 0 { "no check failed".to_owned() } else { format!("checks failed at {failing}") }
        );
        let notes = [
            points::table_note(&points),
            missing.iter().min().map(|first| {
                format!(
                    "{} of {} are missing, starting with `{first}`.",
                    missing.len(),
                    words::count(planned.len(), "run")
                )
            }),
            manifest
                .shard
                .map(|shard| format!("This is shard {shard}; `chaos report` merges the shards' folders.")),
            (unsure > 0).then(|| {
                format!("{} had no clear verdict, and no part in the figures.", words::count(unsure, "run"))
            }),
            points.iter().map(|point| point.clear_runs().count()).filter(|count| *count > 0).min().map(|fewest| match fewest {
                1 => "A point with one run has no interval; --repeat 3 or more would give it one.".to_owned(),
                repeat => format!(
                    "Each figure is the median of its runs, with their range, which for {repeat} runs holds the true \
                     median with {:.0}% confidence.",
                    (100.0 * (1.0 - 0.5f64.powi(repeat as i32 - 1))).floor().min(99.0)
                ),
            }),
        ];
        let page = Page {
            sections: Vec::new(),
            title: format!("Sweep of {}", manifest.scenario),
            headline,
            notes: notes.into_iter().flatten().collect(),
            table: points::table(&self.axes, &points),
            plots: points::plots(&self.axes, &points),
            runs: points.iter().flat_map(|point| &point.runs).map(|run| run.link()).collect(),
        };
        let details = json!({"runs": done.len(), "missing": missing, "points": points::json(&points)});
        let verdict = if missing.is_empty() { Verdict::Pass } else { Verdict::Inconclusive };
        Answer::new(manifest, verdict, missing.is_empty(), details, page)
    }
}

fn title(settings: &[Setting]) -> String {
    settings.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
}

/// What the names of a point's runs begin with.
pub(super) fn prefix(index: usize, settings: &[Setting]) -> String {
    format!("{:03}-{}-run", index + 1, slug(&title(settings)))
}
