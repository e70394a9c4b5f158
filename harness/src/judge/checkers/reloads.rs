//! Reloads of the load balancer that worked, and that failed.

use super::Checker;
use crate::{
    history::Event,
    judge::{
        Figure, Run, Scope,
        marks::Marks,
        notes::{FEW, Notes},
        query::Query,
        words::count,
    },
    scenario::{Labels, Metric},
};

#[derive(Default)]
pub struct Reloads(Marks);

impl Checker for Reloads {
    fn take(&mut self, event: &Event, _: &Run) {
        match event {
            Event::Reload { t, failure: None } => self.0.add(*t, Metric::LbReloads, Labels::default(), ""),
            Event::Reload { t, failure: Some(why) } => {
                self.0.add(*t, Metric::LbFailedReloads, Labels::default(), why)
            }
            _ => {}
        }
    }

    fn measure(&self, query: &Query<'_>, _: &Run) -> Option<Figure> {
        self.0.count(query, matches!(query.metric, Metric::LbReloads | Metric::LbFailedReloads))
    }

    fn notes(&self, run: &Run, notes: &mut Notes) {
        for failure in self.0.of(Metric::LbFailedReloads).take(FEW) {
            notes.grave.push(format!(
                "A reload failed at {:.1} s, and the old configuration stayed in force. It said: {}",
                failure.t.seconds(),
                failure.note
            ));
        }
        let reloads = self.0.of(Metric::LbReloads).count();
        if reloads == 0 {
            return;
        }
        let old = run.gauges().iter().map(|gauge| gauge.old_workers as usize).max().unwrap_or_default();
        let leaked = run.measure(Metric::LbLeakedFds, &Labels::default(), Scope::Run);
        let lingered = format!(
            ". Up to {} at a time stayed for connections that were still open",
            count(old, "old worker")
        );
        let rest = match (old > 0, leaked == Some(Figure::count(0))) {
            (true, true) => {
                format!("{lingered}, which is no leak: every descriptor was freed once the clients left")
            }
            (true, false) => lingered,
            (false, true) => ", and no descriptor was left behind".to_owned(),
            (false, false) => String::new(),
        };
        notes.asides.push(format!("{} worked{rest}.", count(reloads, "reload")));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::story::Story;

    #[test]
    fn a_reload_that_failed_is_not_one_that_worked() {
        let mut story = Story::checking("lb.reloads == 1");
        story.at(11.0, "reload", json!({"failure": null})).at(
            12.0,
            "reload",
            json!({"failure": "no such keyword"}),
        );
        story
            .end()
            .judge()
            .fails_on("lb.failed_reloads == 0")
            .finds("said: no such keyword")
            .finds("1 reload worked");
    }
}
