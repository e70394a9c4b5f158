//! The history: everything that happened in a run, one JSON object a line. Knows neither tokio nor Linux.
//!
//! It holds all that judging needs. Events and fields may be added to a format; nothing else changes.

mod balancer;
mod client;
mod event;
mod later;
mod life;
mod micros;
mod observed;
mod observer;
mod outcome;
mod program;
mod reader;
mod start;
mod upgrade;
mod workload;
mod writer;

pub use self::{
    balancer::*, client::*, event::*, life::*, micros::Micros, observed::*, observer::Observer, outcome::*,
    program::*, reader::*, start::*, workload::*, writer::*,
};

pub const FORMAT: u32 = 1;
pub const FILE_NAME: &str = "history.jsonl";
