//! Programs under test that stopped when no fault had asked them to.

use super::Checker;
use crate::{
    history::Event,
    judge::{
        Figure, Run,
        marks::Marks,
        notes::{FEW, Notes},
        query::Query,
    },
    scenario::{Labels, Metric, Program},
};

#[derive(Default)]
pub struct Crashes(Marks);

impl Checker for Crashes {
    fn take(&mut self, event: &Event, _: &Run) {
        if let Event::Stopped { t, program, node, asked: false, exit } = event {
            self.0.add(*t, Metric::Crashes(*program), Labels::of_node(*node), exit.to_string());
        }
    }

    fn measure(&self, query: &Query<'_>, _: &Run) -> Option<Figure> {
        self.0.count(query, matches!(query.metric, Metric::Crashes(_)))
    }

    fn notes(&self, run: &Run, notes: &mut Notes) {
        for program in Program::ALL {
            for crash in self.0.of(Metric::Crashes(program)).take(FEW) {
                let node = crash.labels.node.map(|node| node.to_string()).unwrap_or_default();
                let moment = run.faults.moment(crash.t);
                notes.grave.push(format!("{program} on {node} stopped unasked {moment}: it {}", crash.note));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::judge::{Verdict::*, story::Story};

    fn stop(program: &str, node: &str, asked: bool) -> Value {
        json!({"program": program, "node": node, "asked": asked, "exit": {"status": 0, "last_words": ["bye"]}})
    }

    #[test]
    fn a_crash_counts_in_an_unsound_run_too_unless_it_was_asked_for() {
        let mut story = Story::checking("errors == 0");
        story.fault(10.0, false, None).at(11.0, "stopped", stop("haproxy", "lb", false));
        story.judge().fails_on("lb.crashes == 0").finds("exited with status 0 | bye");
        Story::checking("errors == 0")
            .at(11.0, "stopped", stop("haproxy", "lb", true))
            .end()
            .judge()
            .is(Pass);
    }

    #[test]
    fn a_check_replaces_the_standing_one_only_in_its_phase() {
        let mut story = Story::checking("lb.crashes == 1");
        story.at(11.0, "stopped", stop("haproxy", "lb", false)).clone().end().judge().is(Pass);
        story.trial(15.0, 1).at(16.0, "stopped", stop("haproxy", "lb", false));
        story.end().judge().fails_on("lb.crashes == 0");
    }

    #[test]
    fn a_check_with_a_label_replaces_the_standing_one_only_for_that_label() {
        let crashed = |node| {
            Story::checking("etcd.crashes{node=cp1} <= 1")
                .at(11.0, "stopped", stop("etcd", node, false))
                .end()
                .judge()
        };
        crashed("cp1").is(Pass);
        crashed("cp2").fails_on("etcd.crashes == 0");
    }
}
