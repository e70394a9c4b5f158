//! What the command line meets on this host: its distribution, the user behind `sudo`, and signals.

pub mod apparmor;
mod distribution;
mod signals;
pub mod sudo;

pub use self::{
    distribution::Distribution,
    signals::{Interrupted, Signals},
};
