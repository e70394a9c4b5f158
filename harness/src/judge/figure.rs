//! A metric's value, with what is known of how far it can be trusted.

use crate::history::Micros;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figure {
    pub value: f64,
    /// Clients waited in vain, so the truth is somewhere above `value`, and it passes no upper limit.
    pub unbounded: bool,
    /// Why the truth may be worse than `value`: something was not watched to its end.
    pub unseen: Option<&'static str>,
}

impl Figure {
    pub fn exactly(value: f64) -> Self {
        Self { value, unbounded: false, unseen: None }
    }

    pub fn count(count: usize) -> Self {
        Self::exactly(count as f64)
    }

    pub fn time(time: Micros) -> Self {
        Self::exactly(time.seconds())
    }

    pub fn unbounded_if(self, unbounded: bool) -> Self {
        Self { unbounded: self.unbounded || unbounded, ..self }
    }

    pub fn unseen_if(self, unseen: bool, why: &'static str) -> Self {
        Self { unseen: self.unseen.or(unseen.then_some(why)), ..self }
    }

    /// The higher value, with the reservations of both.
    pub fn max(self, other: Self) -> Self {
        Self {
            value: self.value.max(other.value),
            unbounded: self.unbounded || other.unbounded,
            unseen: self.unseen.or(other.unseen),
        }
    }
}
