//! From a history to metrics to a verdict. Pure: it knows neither tokio nor Linux, and reads no clock.
//!
//! `Run` folds the events into what all judging shares: the timeline, the faults, the samples and the host. Each
//! checker follows the same events, and answers for its own metrics. `verdict` then holds those to the checks.

pub mod ab;
mod accidents;
mod checkers;
pub mod compare;
mod costs;
mod episodes;
mod faults;
mod figure;
mod gaps;
mod group;
mod host;
mod marks;
pub mod median_range;
mod notes;
mod query;
mod resample;
mod run;
mod samples;
mod silence;
mod spans;
mod split;
mod stats;
pub mod steps;
#[cfg(test)]
#[path = "../../tests/support/story.rs"]
mod story;
mod summarise;
mod summary;
mod timeline;
mod verdict;
pub mod words;
pub mod workload;

pub use self::{
    checkers::{ErrorGroup, Gauge, ReplicaRecord, Stretch},
    episodes::{Cause, sentence as describe_episodes},
    faults::FaultRecord,
    figure::Figure,
    group::Group,
    run::Run,
    samples::{Kind, STALL, Sample, Series},
    stats::Stats,
    summary::*,
    timeline::{Scope, Trial},
    verdict::Verdict,
};
