//! Runs as seen from outside: one at a time, and many that answer one question.

pub mod calibrate;
pub mod folder;
mod launch;
mod prepared;
pub mod study;

pub use self::{
    launch::{Launch, SCENARIO_FILE, judge, stored_summary},
    prepared::{Fitted, Prepared},
};
pub use crate::{
    history::Observer,
    host::{Interrupted, Signals},
    provision::Target,
    scenario::Shard,
};
