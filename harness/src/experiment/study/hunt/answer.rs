//! A hunt's answer: its verdict, its findings, and what was and was not covered.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde_json::json;

use super::{
    finding::{Saved, sentence},
    runs_in,
};
use crate::{
    experiment::{
        Shard,
        study::{Answer, records::Manifest},
    },
    history::{Pattern, PlanName},
    judge::{
        Run, Verdict, words,
        workload::{Hunted, Standing},
    },
    report::{
        junit,
        study::{Page, Section},
        tables::Table,
    },
};

/// Of the fields that vary, on the terminal.
const FEW_FIELDS: usize = 4;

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
