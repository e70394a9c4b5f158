//! The checkers. Each follows a history for one kind of trouble, and has its tests beside it.

mod answers;
mod balancer;
mod caveats;
mod commands;
mod converge;
mod crashes;
mod elections;
mod errors;
mod fencing;
mod holders;
mod informers;
mod leaders;
mod leaks;
mod leases;
mod linearizability;
mod memory;
mod overload;
mod program_requests;
mod recovery;
mod reloads;
mod replicas;
mod requests;
mod resources;
mod soundness;
mod stalls;
mod upgrades;
mod verify;
mod vip;
mod watches;
mod workload;
mod write_gap;

use std::any::Any;

pub use self::{
    balancer::Gauge,
    errors::ErrorGroup,
    replicas::{ReplicaRecord, Stretch},
};
use super::{Figure, Run, episodes::Episodes, notes::Notes, query::Query, split::Traces};
use crate::history::Event;

pub trait Checker: Any {
    /// Takes each event in the history's order. `run` has the timeline and the faults up to it.
    fn take(&mut self, _event: &Event, _run: &Run) {}

    /// The history is over, and `run` is whole but for the checkers.
    fn finish(&mut self, _run: &Run) {}

    /// None if the metric is another checker's, or has no data.
    fn measure(&self, _query: &Query<'_>, _run: &Run) -> Option<Figure> {
        None
    }

    /// Why a check must not pass, whichever checker measured it.
    fn distrust(&self, _query: &Query<'_>, _run: &Run) -> Option<String> {
        None
    }

    fn notes(&self, _run: &Run, _notes: &mut Notes) {}
}

/// In the order in which their findings and doubts are listed.
pub fn all() -> Vec<Box<dyn Checker>> {
    vec![
        Box::<soundness::Soundness>::default(),
        Box::<crashes::Crashes>::default(),
        Box::new(upgrades::Upgrades),
        Box::<requests::Requests>::default(),
        Box::new(stalls::Stalls),
        Box::new(write_gap::WriteGap),
        Box::<errors::Errors>::default(),
        Box::<recovery::Recovery>::default(),
        Box::<balancer::Balancer>::default(),
        Box::<vip::Vip>::default(),
        Box::<reloads::Reloads>::default(),
        Box::<replicas::Replicas>::default(),
        Box::<holders::Holders>::default(),
        Box::<fencing::Fencing>::default(),
        Box::<converge::Converge>::default(),
        Box::<workload::Workload>::default(),
        Box::<verify::Verify>::default(),
        Box::<program_requests::ProgramRequests>::default(),
        Box::<commands::Commands>::default(),
        Box::<linearizability::Linearizability>::default(),
        Box::<watches::Watches>::default(),
        Box::<informers::Informers>::default(),
        Box::<leases::Leases>::default(),
        Box::new(leaders::Leaders),
        Box::<elections::Elections>::default(),
        Box::<resources::Resources>::default(),
        Box::<leaks::Leaks>::default(),
        Box::<memory::Memory>::default(),
        Box::new(overload::Overload),
        Box::<answers::Answers>::default(),
        Box::<caveats::Caveats>::default(),
        Box::<Episodes>::default(),
        Box::<Traces>::default(),
    ]
}
