//! A cluster that is up, with its load running: what the phases and `chaos up` act on.

use std::{cell::Cell, rc::Rc};

use crate::{
    cluster::Cluster,
    fault::Faults,
    load::Loads,
    monitor::{FdSnapshot, Observers, Resources},
    programs::Programs,
    provision::Capabilities,
};

pub struct Session {
    pub cluster: Rc<Cluster>,
    pub capabilities: Capabilities,
    pub faults: Faults,
    pub loads: Loads,
    pub programs: Programs,
    /// The cores that the run used in the last second.
    pub cpu: Rc<Cell<f64>>,
    pub resources: Rc<Resources>,
    pub observers: Option<Observers>,
    /// None for a load balancer that cannot say when its clients have gone.
    pub fd_snapshot: Option<FdSnapshot>,
}
