//! Tells of each plan as a hunt's run settles it.

use super::{answer::verdict_of, finding::sentence};
use crate::{
    experiment::{Observer, study::Audience},
    history::{Event, PlanName, Played},
    judge::{
        Verdict, words,
        workload::{Hunted, Plays},
    },
    report::one_line,
    runner::HuntOrder,
    scenario::Scenario,
};

pub struct Reporter<'a> {
    audience: &'a mut dyn Audience,
    plays: Plays,
    order: HuntOrder,
    has_planned: bool,
    /// Those that are still to be told of, in the order in which they are played.
    left: Vec<PlanName>,
    told: usize,
    /// One whose play counts only once a control has gone well.
    untold: Option<PlanName>,
}

impl<'a> Reporter<'a> {
    pub fn new(audience: &'a mut dyn Audience, scenario: &Scenario, order: HuntOrder) -> Self {
        Self {
            audience,
            plays: Plays::new(scenario),
            told: order.done.len(),
            order,
            has_planned: false,
            left: Vec::new(),
            untold: None,
        }
    }

    fn tell_of(&mut self, plan: &PlanName) {
        let hunted = Hunted::around(plan, &self.plays);
        let Some(look) = hunted.telling(plan) else { return };
        let text = sentence(look);
        let text = text.lines().next().unwrap_or_default();
        if hunted.next(plan).is_some() {
            return self.audience.tell(self.told + 1, "again", Verdict::Inconclusive, text);
        }
        self.told += 1;
        self.left.retain(|other| other != plan);
        let standing = hunted.standing(plan);
        self.audience.tell(self.told, standing.name(), verdict_of(standing), text);
    }
}

impl Observer for Reporter<'_> {
    fn event(&mut self, event: &Event) {
        self.plays.take(event);
        match event {
            Event::Stage { text, .. } if !self.has_planned => {
                self.audience.say(&format!("     {}", one_line(text)));
            }
            Event::Workload { what: Played::Planned { plans, .. }, .. } => {
                self.has_planned = true;
                self.left = plans.iter().filter(|plan| self.order.wants(plan)).cloned().collect();
                self.audience.say(&format!("     {} to play", words::count(self.left.len(), "plan")));
            }
            Event::Workload { t, what: Played::Began { plan: Some(plan), .. }, .. } => {
                let minutes = (self.order.time.as_secs_f64() - t.seconds()).max(0.0) / 60.0;
                let left = format!("{} and {minutes:.0} min left", words::count(self.left.len(), "plan"));
                self.audience.turns_to(&format!("({left}) {}", plan.text));
            }
            Event::Workload { what: Played::Ended { .. }, .. } => {
                let Some(play) = self.plays.all.last() else { return };
                let needs_control = play.has_faults() && self.plays.needs_control(play);
                self.untold = play.plan.clone().or(self.untold.take());
                if let Some(plan) =
                    self.untold.take_if(|_| !needs_control && !self.plays.reference().has_odd_control)
                {
                    self.tell_of(&plan);
                }
            }
            Event::Stage { text, .. } => self.doing(text),
            _ => {}
        }
    }

    fn say(&mut self, line: &str) {
        self.audience.say(line);
    }

    fn doing(&mut self, text: &str) {
        self.audience.doing(text);
    }
}
