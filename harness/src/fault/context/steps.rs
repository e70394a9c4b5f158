//! Faults that are made of steps, each of which the history has as a fault of its own.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use tokio::sync::watch;

use super::{FaultContext, list, or_unconfirmed};
use crate::{
    fault::{FaultHandle, Injection, launch},
    history::Proof,
    scenario::{Fault, Node, derive_seed},
};

impl FaultContext {
    /// Begins the step with this number, of a sequence.
    pub(in crate::fault) fn launch_step(
        &self,
        number: usize,
        fault: &Fault,
        heal: watch::Receiver<bool>,
    ) -> FaultHandle {
        let injection = Injection {
            kind: fault.kind.clone(),
            plan: self.plan.clone(),
            at: None,
            when: fault.when.clone(),
            length: fault.length.map(|length| length.0),
            seed: derive_seed(self.seed, &format!("step {number}")),
        };
        let planned = self.planned(self.next_id(), &injection, heal, watch::Sender::default());
        let step = Self { parent: Some(self.id), ..planned };
        let handle = step.handle();
        launch(injection, step, Arc::default());
        handle
    }

    /// Works on one node after another, and stops at the first that fails. Of several, each is a step of its own.
    pub async fn each_node(
        &self,
        nodes: &[Node],
        text: impl Fn(&str) -> String,
        work: impl AsyncFn(Node) -> Result<Proof>,
    ) {
        self.begin(text(&list(nodes)), nodes);
        if let &[only] = nodes {
            return self.injected(work(only).await);
        }
        let mut evidence = serde_json::Map::new();
        for &node in nodes {
            if *self.heal.borrow() {
                return self.injected(Err(anyhow!("it was ended before the turn of {node}")));
            }
            let step = Self { kind: self.kind, parent: Some(self.id), ..self.standing(self.next_id()) };
            step.begin(text(&node.to_string()), &[node]);
            let proof = or_unconfirmed(work(node).await);
            step.injected(Ok(proof.clone()));
            if !proof.confirmed {
                return self.injected(Err(anyhow!("it stopped at {node}: {}", proof.note)));
            }
            evidence.insert(node.to_string(), proof.evidence.into());
        }
        let took = (self.now() - self.since.get()).seconds();
        self.injected(Ok(
            Proof::new(true, format!("one after another, in {took:.1} s")).with("nodes", evidence)
        ));
    }
}
