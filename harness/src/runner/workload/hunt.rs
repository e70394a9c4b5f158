//! Plays a hunt's plans, the likeliest first, until they or the time have run out.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Manner, Player, origin::Origin};
use crate::{
    history::{Pattern, PlanName, Played},
    judge::workload::{HuntPlan, Hunted, Next},
    scenario::Shard,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HuntOrder {
    /// From the run's start. No plan is begun after it, unless none has been played.
    pub time: Duration,
    pub plans: Option<usize>,
    pub patterns: Vec<Pattern>,
    pub shard: Option<Shard>,
    /// Those that earlier runs have settled.
    pub done: Vec<PlanName>,
}

impl HuntOrder {
    pub fn wants(&self, plan: &PlanName) -> bool {
        Shard::has_name(self.shard, &plan.text) && !self.done.contains(plan)
    }
}

impl Player<'_> {
    pub(super) async fn hunt(&mut self, origin: &mut Origin, order: &HuntOrder) -> Result<()> {
        let (mut plans, left_out) = self.plays.plans(&order.patterns);
        self.recorder.played(Played::Planned {
            plans: plans.iter().map(|plan| plan.name.clone()).collect(),
            left_out,
        });
        plans.retain(|plan| order.wants(&plan.name));
        for (index, plan) in plans.iter().take(order.plans.unwrap_or(usize::MAX)).enumerate() {
            if index > 0 && self.recorder.now() > order.time.into() {
                break;
            }
            if plan.name.pattern == Pattern::StaleList {
                self.session.cluster.laggard().await?;
            }
            if !self.settle(origin, plan).await? {
                break;
            }
        }
        Ok(())
    }

    /// Plays a plan until it is clear where it stands. False if the workload no longer goes well with no fault.
    async fn settle(&mut self, origin: &mut Origin, plan: &HuntPlan) -> Result<bool> {
        loop {
            let manner = match Hunted::around(&plan.name, &self.plays).next(&plan.name) {
                Some(Next::Quick) => Manner::Quick,
                Some(Next::Patient) => Manner::Patient,
                None => return Ok(true),
            };
            self.play(origin, &plan.script, Some(&plan.name), manner).await?;
            if !self.control(origin).await? {
                return Ok(false);
            }
        }
    }
}
