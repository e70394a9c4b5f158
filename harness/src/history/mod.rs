//! The history: everything that happened in a run, one JSON object a line. Knows neither tokio nor Linux.
//!
//! It holds all that judging needs. Fields may be added to a format, with defaults; nothing else changes.

mod event;
mod micros;
mod reader;
mod upgrade;
mod writer;

pub use self::{event::*, micros::Micros, reader::*, writer::*};

pub const FORMAT: u32 = 1;
pub const FILE_NAME: &str = "history.jsonl";
