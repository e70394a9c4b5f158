//! Runs as seen from outside: one at a time, and many that answer one question.

pub mod calibrate;
pub mod clean;
mod containers;
pub mod folder;
mod launch;
mod prepared;
mod shard;
pub mod study;
pub mod target;

pub use self::{
    launch::{Launch, SCENARIO_FILE, judge, stored_summary},
    prepared::Prepared,
    shard::Shard,
    target::Target,
};
pub use crate::{history::Observer, host::{Interrupted, Signals}};
