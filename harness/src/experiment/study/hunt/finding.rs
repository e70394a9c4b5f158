//! One of a hunt's findings: in a sentence, as a scenario, on the page and in JSON.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    experiment::{folder, launch::shell_word, study::headed},
    judge::{
        Run, words,
        workload::{Finding, Look, Outcome},
    },
    report::study::Section,
    scenario::{Scenario, derive_seed},
};

/// Of a finding's differences, on the page.
const MOST_LINES: usize = 30;

/// A finding with the file that replays it.
pub struct Saved<'a> {
    finding: Finding<'a>,
    file: PathBuf,
    /// Of the run that has it, from the answer's folder.
    run: PathBuf,
    scenario: Scenario,
}

/// What was done and what came of it, perhaps with a program's lines below.
pub fn sentence(look: &Look<'_>) -> String {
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

impl<'a> Saved<'a> {
    pub fn of(finding: Finding<'a>, runs: &[(PathBuf, Run)], out: &Path) -> Result<Self> {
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

    pub fn file(&self) -> (PathBuf, String) {
        let heading =
            format!("Found by `chaos hunt`. `chaos run` plays it again.\n{}", sentence(self.look()));
        (self.file.clone(), headed(&heading, &self.scenario))
    }

    fn log(&self) -> &[String] {
        self.look().play.ending.as_ref().map_or(&[], |ending| &ending.log)
    }

    pub fn json(&self, out: &Path) -> Value {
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

    pub fn section(&self, title: &str, out: &Path) -> Section {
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
