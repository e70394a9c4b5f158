//! `junit.xml`: a case for each check, and one more if the experiment is in doubt. What is inconclusive is skipped.

use std::io;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::one_line;
use crate::judge::{Cause, Episode, Summary, Verdict, describe_episodes};

pub const FILE: &str = "junit.xml";

/// For a report of something else than a run's checks.
pub struct Case {
    pub class: String,
    pub name: String,
    pub verdict: Verdict,
    pub message: String,
}

fn status_of(verdict: Verdict, message: &str) -> TestCaseStatus {
    let mut status = match verdict {
        Verdict::Pass => TestCaseStatus::success(),
        Verdict::Inconclusive => TestCaseStatus::skipped(),
        Verdict::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
    };
    status.set_message(one_line(message));
    status
}

fn document(suite: TestSuite) -> io::Result<String> {
    let mut report = Report::new("chaos");
    report.add_test_suite(suite);
    report.to_string().map_err(io::Error::other)
}

pub fn of_cases(name: &str, cases: impl Iterator<Item = Case>) -> io::Result<String> {
    let mut suite = TestSuite::new(one_line(name));
    for Case { class, name: title, verdict, message } in cases {
        let mut case = TestCase::new(one_line(&title), status_of(verdict, &message));
        case.set_classname(one_line(&format!("{name}.{class}")));
        suite.add_test_case(case);
    }
    document(suite)
}

pub fn render(summary: &Summary) -> io::Result<String> {
    let name = one_line(&summary.scenario);
    let case = |title: &str, place: &str, verdict: Verdict, message: &str, causes: &[Cause]| {
        let mut status = status_of(verdict, message);
        if verdict == Verdict::Fail {
            let explain = |&cause: &Cause| {
                let is_its = |episode: &&Episode| {
                    episode.cause == cause && (place == "run" || episode.phase.as_deref() == Some(place))
                };
                let episodes: Vec<&Episode> = summary.episodes.iter().filter(is_its).collect();
                (!episodes.is_empty())
                    .then(|| describe_episodes(&episodes))
                    .into_iter()
                    .chain([cause.rule().remedy()])
            };
            let rest = summary.findings.iter().chain([&summary.command]).cloned();
            let lines: Vec<String> =
                causes.iter().flat_map(explain).chain(rest).map(|line| one_line(&line)).collect();
            status.set_description(lines.join("\n"));
        }
        let mut case = TestCase::new(one_line(title), status);
        case.set_classname(format!("{name}.{}", one_line(place)));
        case
    };

    let mut suite = TestSuite::new(name.clone());
    suite.set_time(summary.duration_s.into());
    for check in &summary.checks {
        let reason = check.reason.as_deref().unwrap_or("the check was missed");
        let causes = check.shown_causes().map(|causes| format!("; {causes}")).unwrap_or_default();
        let message = format!("{}: {reason}{causes}", check.shown_value());
        suite.add_test_case(case(
            &check.check,
            check.phase.as_deref().unwrap_or("run"),
            check.verdict,
            &message,
            &check.causes,
        ));
    }
    if !summary.doubts.is_empty() {
        suite.add_test_case(case(
            "the experiment was sound",
            "run",
            Verdict::Inconclusive,
            &summary.doubts.join(" "),
            &[],
        ));
    }
    document(suite)
}
