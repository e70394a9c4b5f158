//! A hunt's answer: its verdict, its findings with their scenarios, and what was and was not covered.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde_json::{Value, json};

use super::runs_in;
use crate::{
    experiment::{
        Shard, folder,
        launch::shell_word,
        study::{Answer, headed, records::Manifest},
    },
    history::{Pattern, PlanName},
    judge::{
        Run, Verdict, words,
        workload::{Finding, Hunted, Look, Outcome, Standing},
    },
    report::{
        junit,
        study::{Page, Section},
        tables::Table,
    },
    scenario::{Scenario, derive_seed},
};

/// Of a finding's differences, on the page.
const MOST_LINES: usize = 30;
/// Of the fields that vary, on the terminal.
const FEW_FIELDS: usize = 4;

/// A finding with the file that replays it.
struct Saved<'a> {
    finding: Finding<'a>,
    file: PathBuf,
    /// Of the run that has it, from the answer's folder.
    run: PathBuf,
    scenario: Scenario,
}

/// Why a run could not hunt, or not to its end.
pub(super) fn failure(run: &Run) -> Option<String> {
    run.plays().and_then(|plays| plays.failure().or(plays.doubts.first().cloned())).or_else(|| {
        let reason = run.timeline.cut_short()?;
        // What kept it from its first play is that run's first finding.
        let why = run.timeline.trials.is_empty().then(|| run.summary().findings.into_iter().next()).flatten();
        Some(why.unwrap_or(format!("It was cut short: {reason}.")))
    })
}

pub(super) fn verdict_of(standing: Standing) -> Verdict {
    match standing {
        Standing::Found => Verdict::Fail,
        Standing::Passed => Verdict::Pass,
        _ => Verdict::Inconclusive,
    }
}

/// What was done and what came of it, perhaps with a program's lines below.
pub(super) fn sentence(look: &Look<'_>) -> String {
    let done = &look.plan.text;
    match &look.outcome {
        Outcome::Broken(trouble) => format!("If {done}, then {}", trouble.text),
        Outcome::Churn(_) => {
            format!("If {done}, then it ends well, but not as with no fault: {}.", lines(look).join("; "))
        }
        Outcome::NotFired(why) | Outcome::Void(why) => format!("{done} · {why}"),
        Outcome::Clean if look.was_slow() => format!("{done} · it took some time to put right"),
        Outcome::Clean if look.play.exits > 0 => {
            format!("{done} · the program exited, and was started again")
        }
        Outcome::Clean => done.clone(),
    }
}

/// The differences, one a line.
fn lines(look: &Look<'_>) -> Vec<String> {
    match &look.outcome {
        Outcome::Broken(trouble) => trouble.differences.iter().map(ToString::to_string).collect(),
        Outcome::Churn(lines) => lines.iter().map(|(_, line)| line.clone()).collect(),
        _ => Vec::new(),
    }
}

/// From the runs in the folders of one or more shards. These and `out` are real paths.
pub fn answer(manifest: &Manifest, studies: &[PathBuf], out: &Path, is_complete: bool) -> Result<Answer> {
    let mut runs = Vec::new();
    let mut failures = Vec::new();
    for study in studies {
        let own = runs_in(study)?;
        failures.extend(own.last().and_then(|(_, run)| failure(run)));
        runs.extend(own.into_iter().filter(|(_, run)| run.plays().is_some()));
    }
    let all_plays = || runs.iter().filter_map(|(_, run)| run.plays());
    let hunted = Hunted::of(all_plays(), |_| true);
    let own = hunted.plans.keys().copied().filter(|plan| Shard::has_name(manifest.shard, &plan.text));
    let standings: Vec<(&PlanName, Standing)> = own.map(|plan| (plan, hunted.standing(plan))).collect();
    let count = |wanted: Standing| standings.iter().filter(|(_, standing)| *standing == wanted).count();
    let played = standings.len() - count(Standing::Unplayed);
    let unfired = count(Standing::NotFired) + count(Standing::Void);
    let save = |standing: Standing| -> Result<Vec<Saved<'_>>> {
        hunted.findings(standing).into_iter().map(|finding| Saved::of(finding, &runs, out)).collect()
    };
    let found = save(Standing::Found)?;
    let weaker = save(Standing::Weaker)?;

    let also = (!weaker.is_empty()).then(|| format!(" and {}", words::count(weaker.len(), "weaker finding")));
    let of_plans =
        format!("{played} of {} played{}", words::count(standings.len(), "plan"), also.unwrap_or_default());
    let (verdict, headline) = match failures.first() {
        _ if !found.is_empty() => {
            (Verdict::Fail, format!("{}, with {of_plans}.", words::count(found.len(), "finding")))
        }
        Some(_) if played == 0 => (Verdict::Inconclusive, "Nothing was hunted.".to_owned()),
        _ if hunted.plans.is_empty() => {
            (Verdict::Inconclusive, "Nothing was hunted: there is no plan to play.".to_owned())
        }
        _ if !failures.is_empty() || !is_complete || count(Standing::Suspect) > 0 => (
            Verdict::Inconclusive,
            format!("No finding, with {of_plans}, but the hunt did not end as it should."),
        ),
        _ if standings.is_empty() => (
            Verdict::Pass,
            format!("This shard has none of the {}.", words::count(hunted.plans.len(), "plan")),
        ),
        _ if 2 * unfired > played => (
            Verdict::Inconclusive,
            format!(
                "No finding, but in {unfired} of the {played} plans that were played the fault did not come about."
            ),
        ),
        _ => (Verdict::Pass, format!("No finding, with {of_plans}.")),
    };
    let tell = |standing: Standing, rest: &str| {
        (count(standing) > 0).then(|| format!("{} {rest}", words::count(count(standing), "plan")))
    };
    let left_out: BTreeSet<&String> = all_plays().flat_map(|plays| &plays.left_out).collect();
    let varying: BTreeSet<String> = all_plays().flat_map(|plays| plays.reference().varying()).collect();
    let some_varying = match varying.len().saturating_sub(FEW_FIELDS) {
        0 => String::new(),
        more => format!("; and {more} more"),
    };
    let some_varying =
        varying.iter().take(FEW_FIELDS).map(String::as_str).collect::<Vec<_>>().join("; ") + &some_varying;
    let notes = [
        (!varying.is_empty())
            .then(|| format!("Not compared in full, as they vary with no fault: {some_varying}.")),
        (!is_complete && failures.is_empty())
            .then(|| "It was interrupted, or a shard is missing.".to_owned()),
        tell(Standing::Suspect, "went wrong once, and had no second play."),
        tell(Standing::NotFired, "had a fault that never came about, which is no pass."),
        tell(Standing::Void, "went wrong before the fault or while it held, which shows nothing."),
        tell(
            Standing::Unplayed,
            "had no play. The same command with this `--out` and a larger `--budget` or `--plans` carries on.",
        ),
    ];
    let notes = failures.iter().cloned().chain(notes.into_iter().flatten());
    let notes = notes.chain(left_out.iter().map(|what| format!("Left out: {what}"))).collect();

    let what_came = |plan: &PlanName| hunted.telling(plan).map_or(plan.text.clone(), sentence);
    let every_plan = standings.iter().map(|(plan, standing)| {
        vec![
            plan.pattern.to_string(),
            standing.name().to_owned(),
            what_came(plan).lines().take(1).collect::<String>().replace('`', ""),
        ]
    });
    let every_plan = Table::new(&["pattern", "result", "plan"], 3, every_plan)
        .coloured(1, standings.iter().map(|(_, standing)| Some(verdict_of(*standing))));
    let numbered = |title: &str, saved: &[Saved<'_>]| -> Vec<Section> {
        saved
            .iter()
            .zip(1..)
            .map(|(saved, number)| saved.section(&format!("{title} {number}"), out))
            .collect()
    };
    let mut sections: Vec<Section> =
        numbered("Finding", &found).into_iter().chain(numbered("Weaker finding", &weaker)).collect();
    if !standings.is_empty() {
        sections.push(Section::aside("Every plan", Vec::new(), Some(every_plan)));
    }
    let masks: BTreeSet<String> =
        all_plays().flat_map(|plays| &plays.scenario.hunt.mask).map(ToString::to_string).collect();
    let uncompared = [("These vary with no fault", &varying), ("These are masked", &masks)];
    let uncompared: Vec<String> = uncompared
        .into_iter()
        .filter(|(_, fields)| !fields.is_empty())
        .map(|(why, fields)| {
            format!("{why}: {}.", words::list(fields.iter().map(|field| format!("`{field}`"))))
        })
        .collect();
    if !uncompared.is_empty() {
        sections.push(Section::aside("Not compared", uncompared, None));
    }
    let caveats: BTreeSet<String> = all_plays().flat_map(|plays| plays.caveats.clone()).collect();
    if !caveats.is_empty() {
        sections.push(Section::aside("Caveats", caveats.into_iter().collect(), None));
    }
    let page = Page {
        title: format!("Hunt in {}", manifest.scenario),
        headline,
        notes,
        table: coverage(&standings),
        sections,
        ..Page::default()
    };

    let details = json!({
        "verdict": verdict,
        "plans": played,
        "planned": standings.len(),
        "passed": count(Standing::Passed),
        "not_fired": unfired,
        "failure": failures.first(),
        "findings": found.iter().map(|saved| saved.json(out)).collect::<Vec<_>>(),
        "weaker": weaker.iter().map(|saved| saved.json(out)).collect::<Vec<_>>(),
        "left_out": left_out,
        "varying": varying,
        "coverage": standings.iter().map(|(plan, standing)| {
            json!({"pattern": plan.pattern, "plan": plan.text, "result": standing.name().replace(' ', "_")})
        }).collect::<Vec<_>>(),
    });
    let cases = standings.iter().map(|(plan, standing)| junit::Case {
        class: plan.pattern.to_string(),
        name: plan.text.clone(),
        verdict: verdict_of(*standing),
        message: format!("{}: {}", standing.name(), what_came(plan)),
    });
    let whole = (verdict == Verdict::Inconclusive).then(|| junit::Case {
        class: "hunt".to_owned(),
        name: "the hunt was sound".to_owned(),
        verdict,
        message: [&page.headline].into_iter().chain(&failures).cloned().collect::<Vec<_>>().join(" "),
    });
    let junit = junit::of_cases(&manifest.scenario, cases.chain(whole))?;
    let files = found.iter().chain(&weaker).map(Saved::file).chain([(junit::FILE.into(), junit)]).collect();
    Ok(Answer { files, ..Answer::new(manifest, verdict, is_complete, details, page) })
}

/// How many plans of each pattern stand how. A standing that none has gets no column.
fn coverage(standings: &[(&PlanName, Standing)]) -> Table {
    let shown: Vec<Standing> =
        Standing::ALL.into_iter().filter(|wanted| standings.iter().any(|(_, one)| one == wanted)).collect();
    let row = |pattern: Pattern| {
        let own = standings.iter().filter(|(plan, _)| plan.pattern == pattern);
        let counts =
            shown.iter().map(|wanted| own.clone().filter(|(_, standing)| standing == wanted).count());
        [pattern.to_string()]
            .into_iter()
            .chain([own.clone().count()].into_iter().chain(counts).map(|count| count.to_string()))
            .collect()
    };
    let heads: Vec<&str> =
        ["pattern", "plans"].into_iter().chain(shown.iter().map(|standing| standing.name())).collect();
    Table::new(
        &heads,
        1,
        Pattern::ALL
            .into_iter()
            .filter(|pattern| standings.iter().any(|(plan, _)| plan.pattern == *pattern))
            .map(row),
    )
}

impl<'a> Saved<'a> {
    fn of(finding: Finding<'a>, runs: &[(PathBuf, Run)], out: &Path) -> Result<Self> {
        let look = finding.looks[0];
        let (folder, _) = &runs[look.run];
        let name = format!("{}-{:06x}", look.plan.pattern, derive_seed(0, &look.plan.text) >> 40);
        let original = &*look.plays.scenario;
        let checks = matches!(look.outcome, Outcome::Churn(_)).then_some("workload.churn == 0");
        let scenario = Scenario {
            name: format!("{}-{name}", original.name),
            description: format!("What happens if {}.", look.plan.text),
            // A built-in scenario's files are beside its run.
            dir: original.dir.clone().or(Some(folder.clone())),
            workload: serde_json::from_value(look.play.steps.clone().into())?,
            checks: serde_json::from_value(Value::from_iter(checks))?,
            ..original.clone()
        };
        Ok(Self {
            finding,
            file: format!("findings/{name}.yaml").into(),
            run: folder::way(out, folder),
            scenario,
        })
    }

    fn look(&self) -> &Look<'a> {
        self.finding.looks[0]
    }

    fn file(&self) -> (PathBuf, String) {
        let heading =
            format!("Found by `chaos hunt`. `chaos run` plays it again.\n{}", sentence(self.look()));
        (self.file.clone(), headed(&heading, &self.scenario))
    }

    fn log(&self) -> &[String] {
        self.look().play.ending.as_ref().map_or(&[], |ending| &ending.log)
    }

    fn json(&self, out: &Path) -> Value {
        let look = self.look();
        let lines = lines(look);
        let difference = look
            .trouble()
            .filter(|_| lines.is_empty())
            .map_or(lines.join("\n"), |trouble| trouble.text.clone());
        let also = self.finding.looks[1..].iter().map(|other| {
            json!({"pattern": other.plan.pattern, "plan": other.plan.text, "sentence": sentence(other)})
        });
        json!({
            "pattern": look.plan.pattern,
            "plan": look.plan.text,
            "sentence": sentence(look),
            "difference": difference,
            "differences": look.trouble().map_or(&[][..], |trouble| &trouble.differences),
            "scenario": out.join(&self.file),
            "seen": self.finding.times.0,
            "plays": self.finding.times.1,
            "also": also.collect::<Vec<_>>(),
            "requests": look.plays.around_the_fault(look.play),
            "log": self.log(),
            "run": self.run,
        })
    }

    fn section(&self, title: &str, out: &Path) -> Section {
        let look = self.look();
        let (seen, plays) = self.finding.times;
        let others = &self.finding.looks[1..];
        let also = match others.len() {
            0 => String::new(),
            count => format!(", and likewise with {}", words::count(count, "other plan")),
        };
        let here = std::env::current_dir().unwrap_or_default();
        let file = out.join(&self.file);
        let file = shell_word(&file.strip_prefix(here).unwrap_or(&file).display().to_string());
        let mut differences = lines(look);
        if let more @ 1.. = differences.len().saturating_sub(MOST_LINES) {
            differences.splice(MOST_LINES.., [format!("and {more} more")]);
        }
        let first_line = |other: &&Look<'_>| {
            format!("{}: {}", other.plan.pattern, sentence(other).lines().next().unwrap_or_default())
        };
        let blocks = [
            ("How the objects differ from those with no fault", differences),
            ("The requests around the fault", look.plays.around_the_fault(look.play)),
            ("The program's log", self.log().to_vec()),
            ("The other plans", others.iter().map(first_line).collect()),
        ];
        Section {
            title: format!("{title}: {}", look.plan.pattern),
            notes: vec![
                sentence(look),
                format!("It went so in {seen} of {}{also}.", words::count(plays, "play")),
            ],
            command: Some(format!("chaos run {file}")),
            blocks: blocks.into_iter().filter(|(_, lines)| !lines.is_empty()).collect(),
            table: None,
        }
    }
}
