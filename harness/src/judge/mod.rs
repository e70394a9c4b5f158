//! From a history to metrics to a verdict. Pure: it knows neither tokio nor Linux, and reads no clock.
//!
//! `Run` is a streaming fold over the events. It keeps 16 bytes for each request, so percentiles are exact.

mod balancer;
mod caveats;
pub mod compare;
mod findings;
mod metrics;
mod resample;
mod run;
mod safety;
mod samples;
pub mod spread;
pub mod steps;
mod summarise;
mod summary;
mod verdict;
mod watches;
pub mod words;

pub use self::{
    balancer::Gauge,
    metrics::Figure,
    run::{ErrorGroup, FaultRecord, Run, Scope, Trial},
    samples::{Kind, Sample, Series, Stats},
    summary::*,
    verdict::Verdict,
};
