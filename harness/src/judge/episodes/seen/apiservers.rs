//! What the apiservers said of their readiness and their queues.

use std::ops::Range;

use super::track::Track;
use crate::{
    history::{Event, Micros, Queues, Readiness},
    scenario::Node,
};

#[derive(Default)]
pub struct Apiservers {
    looks: Track<Readiness>,
    pub queues: Track<Queues>,
}

impl Apiservers {
    pub fn take(&mut self, event: &Event) {
        match event {
            Event::Readiness(look) => self.looks.add(look.since..look.t, look.clone()),
            Event::Queues(queues) => self.queues.add(queues.t..queues.t, queues.clone()),
            _ => {}
        }
    }

    pub fn looks(
        &self,
        node: Node,
        span: &Range<Micros>,
    ) -> impl DoubleEndedIterator<Item = &Readiness> + use<'_> {
        self.looks.touching(span).map(|look| &look.what).filter(move |look| look.node == node)
    }

    pub fn closed(&self) -> impl Iterator<Item = &Readiness> {
        self.looks.iter().map(|look| &look.what).filter(|look| look.is_closed)
    }

    /// When it was first seen to serve after a time, whatever the state of its etcd. None if it was never asked.
    pub fn back(&self, node: Node, time: Micros) -> Option<Micros> {
        let mut later = self.looks(node, &(time..Micros::FOREVER)).peekable();
        later.peek()?;
        let serves = |look: &&Readiness| {
            look.error.is_none() && look.failing.iter().all(|check| check.starts_with("etcd"))
        };
        Some(later.find(serves).map_or(Micros::FOREVER, |look| look.since.max(time)))
    }
}
