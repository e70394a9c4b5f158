//! Runs as seen from outside: one at a time, and many that answer one question.

pub mod calibrate;
pub mod clean;
mod containers;
pub mod folder;
mod launch;
mod observer;
mod prepared;
mod shard;
mod signals;
pub mod study;
pub mod target;

pub use self::{
    launch::{Launch, SCENARIO_FILE, judge, stored_summary},
    observer::Observer,
    prepared::Prepared,
    shard::Shard,
    signals::{Interrupted, Signals},
    target::Target,
};
