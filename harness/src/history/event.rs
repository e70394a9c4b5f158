//! The events of a history. `docs/results.md` describes them for readers in other languages.

use std::{collections::BTreeMap, ops::Not};

use serde::{Deserialize, Serialize};

use super::{
    BalancerProcess, Connections, Dialled, Exit, Informed, Leased, LogLine, MemberView, Micros, Played,
    ProcessState, ProgramRequest, Projection, Queues, Readiness, ReplicaState, Request, Restored, Source,
    Start, Step, Syncs, Trace, Usage, Watched,
};
use crate::scenario::{Node, Program};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// Always the first line.
    Start(Box<Start>),
    /// A step of bringing the run up or down, for whoever is watching.
    Stage {
        t: Micros,
        text: String,
        /// From here on the terminal is the command's that `chaos up` runs.
        #[serde(default, skip_serializing_if = "Not::not")]
        hands_over: bool,
    },
    /// The cluster serves through the load balancer.
    Ready {
        t: Micros,
        shaper: String,
    },
    /// Those of an attached cluster, which only its programs can tell.
    Versions {
        t: Micros,
        versions: BTreeMap<String, String>,
    },
    /// Something that a reader of the result should know.
    Caveat {
        t: Micros,
        text: String,
    },
    /// Something that keeps the run from passing. With `load`, that program's samples are not to be trusted.
    Doubt {
        t: Micros,
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        load: Option<String>,
    },
    /// The harness itself did not run from `since` until `t`.
    Behind {
        t: Micros,
        since: Micros,
    },
    /// A trial begins, and the one before it ends. Phases count from 0, trials from 1.
    Trial {
        t: Micros,
        phase: usize,
        trial: u32,
    },
    /// The trial's time is up.
    Settling {
        t: Micros,
    },
    /// The cluster was first seen healthy after the trial's last healing.
    Healthy {
        t: Micros,
        healed: Micros,
        /// Whether a new connection through the load balancer was tried too, and served.
        #[serde(default)]
        served: bool,
    },
    /// It was still not healthy, or not served through the load balancer, when the run gave up waiting.
    Unhealthy {
        t: Micros,
        healed: Micros,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    /// A fault begins. `at` is when it was planned, from the trial's start.
    Fault {
        t: Micros,
        id: u32,
        kind: String,
        text: String,
        nodes: Vec<Node>,
        at: Option<Micros>,
        lasts: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        step: Option<Step>,
        /// For how long it is planned to hold, where it has no `at` and is no step.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        length: Option<Micros>,
    },
    /// Whether the fault had its effect.
    Injected {
        t: Micros,
        id: u32,
        proof: Proof,
    },
    /// The fault is being lifted.
    Healing {
        t: Micros,
        id: u32,
        /// For how long it was in force.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        held: Option<Micros>,
    },
    /// Whether its effect is gone.
    Healed {
        t: Micros,
        id: u32,
        proof: Proof,
    },
    Request(Request),
    /// An operation that a user's program timed itself, or one wait of a `converge` load.
    Sample(Request),
    /// The resourceVersion of each of a load's objects, read consistently before and after the load.
    Objects {
        t: Micros,
        load: String,
        versions: BTreeMap<String, u64>,
    },
    Watch {
        t: Micros,
        load: String,
        watcher: u16,
        node: Option<Node>,
        what: Watched,
    },
    Informer {
        t: Micros,
        load: String,
        what: Informed,
    },
    Lease {
        t: Micros,
        load: String,
        candidate: u16,
        what: Leased,
    },
    /// A request of a `lease` load that stalled or failed. It counts in no metric.
    LeaseRequest(Request),
    ProgramRequest(Box<ProgramRequest>),
    Replica {
        t: Micros,
        program: String,
        node: Node,
        what: ReplicaState,
        /// Always true: a release that does not know the event must not pass the run.
        #[serde(default)]
        critical: bool,
    },
    /// A program's lease was acquired, renewed or given up.
    Holder {
        t: Micros,
        program: String,
        /// Empty if nobody holds it.
        identity: String,
        /// The replica that has this identity.
        node: Option<Node>,
        /// For how long it holds without a renewal.
        duration: Micros,
        version: u64,
    },
    /// The objects of a `converge` load that were behind at the end.
    Unconverged {
        t: Micros,
        load: String,
        objects: Vec<String>,
        /// A sentence on how the first of them differed.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        example: Option<String>,
    },
    Workload {
        t: Micros,
        what: Played,
        /// Always true: a release that does not know the event must not pass the run.
        #[serde(default)]
        critical: bool,
    },
    /// A `verify` command ended. The run's own has no `phase`.
    Verified {
        t: Micros,
        phase: Option<usize>,
        command: String,
        exit: Exit,
    },
    /// An `exec` load's command ended by itself.
    ExecEnded {
        t: Micros,
        load: String,
        exit: Exit,
    },
    /// Who leads etcd, whenever that or its term changes.
    Leader {
        t: Micros,
        node: Option<Node>,
        term: u64,
    },
    /// An etcd member's term, at first and whenever it changes.
    Term {
        t: Micros,
        node: Node,
        term: u64,
    },
    Member(MemberView),
    Syncs(Syncs),
    Readiness(Readiness),
    Queues(Queues),
    Connections(Connections),
    Dialled(Dialled),
    Log(LogLine),
    Trace(Trace),
    /// Of etcd, an apiserver or a load balancer, at each start and whenever it changes.
    Process {
        t: Micros,
        program: Program,
        node: Node,
        state: ProcessState,
    },
    /// Something that would help to explain a stall cannot be had.
    Unobserved {
        t: Micros,
        source: Source,
        reason: String,
    },
    Restored(Restored),
    /// Of each etcd member and apiserver that runs, from `since` until `t`.
    Usage {
        t: Micros,
        since: Micros,
        of: Vec<Usage>,
    },
    /// A program is about to be killed for its `memory_limit`.
    OutOfMemory {
        t: Micros,
        program: Program,
        node: Node,
        memory: u64,
        limit: u64,
    },
    /// A program under test stopped; `asked` if a fault had told it to.
    Stopped {
        t: Micros,
        program: Program,
        node: Node,
        asked: bool,
        exit: Exit,
    },
    /// Why a program that a kubelet restarts stopped at `stopped`, as far as could be told by `t`.
    PodStopped {
        t: Micros,
        stopped: Micros,
        /// Such as `kube-scheduler`.
        program: String,
        node: Node,
        /// Why the kubelet ended it. Without one it ended by itself.
        killed_for: Option<String>,
        #[serde(rename = "last_words")]
        log_tail: Vec<String>,
    },
    /// The load balancer ran in front of healthy apiservers, and no request got through.
    NeverServed {
        t: Micros,
        reason: String,
    },
    /// A reload that worked, or the load balancer's reason why it did not.
    Reload {
        t: Micros,
        failure: Option<String>,
    },
    /// The load balancer's processes, and how many API backends it holds to be up.
    Balancer {
        t: Micros,
        processes: Vec<BalancerProcess>,
        backends_up: Option<u32>,
        /// How many of those are to get no new connection.
        #[serde(default, skip_serializing_if = "is_zero")]
        drained: u32,
        /// Connections that wait for a place on a backend.
        #[serde(default, skip_serializing_if = "is_zero")]
        queued: u32,
    },
    /// Who has the shared address, and since when nobody has answered on it, whenever either changes.
    Vip {
        t: Micros,
        holders: Vec<Node>,
        silent_since: Option<Micros>,
    },
    /// The load balancer changed its mind about a server.
    Backend {
        t: Micros,
        backend: String,
        server: String,
        up: bool,
        reason: String,
        /// Where the server is an apiserver.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        node: Option<Node>,
    },
    /// Its descriptors with no client connected: once before the load, once after. `config` names its file.
    #[serde(rename = "census")]
    FdSnapshot {
        t: Micros,
        processes: Vec<BalancerProcess>,
        config: String,
        /// Connections whose clients had vanished, and that it would have timed out. They were closed first.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        lingering: Option<u32>,
    },
    Projection(Projection),
    /// CPU seconds spent in the second before `t`: waiting in the run queue, outside the run, in it, and by the harness.
    Host {
        t: Micros,
        wait: f64,
        outside: f64,
        inside: f64,
        harness: f64,
    },
    /// From `since` until `t` no load with a rate ran, as the other run of a pair had its turn.
    Paused {
        t: Micros,
        since: Micros,
    },
    /// No further request is due.
    LoadStopped {
        t: Micros,
    },
    /// Always the last line, unless the run was killed.
    End {
        t: Micros,
        cut_short: Option<String>,
    },
    /// One that a later release wrote.
    #[serde(other)]
    Unknown,
}

pub(super) fn is_zero<T: Default + PartialEq>(count: &T) -> bool {
    *count == T::default()
}

/// What was observed of a fault or of its healing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    pub confirmed: bool,
    /// The observation in words.
    pub note: String,
    #[serde(default)]
    pub evidence: serde_json::Map<String, serde_json::Value>,
}

impl Proof {
    pub fn new(confirmed: bool, note: impl Into<String>) -> Self {
        Self { confirmed, note: note.into(), ..Self::default() }
    }

    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.evidence.insert(key.to_owned(), serde_json::to_value(value).unwrap_or_default());
        self
    }
}

impl Event {
    pub fn time(&self) -> Micros {
        match self {
            Self::Start(_) | Self::Unknown => Micros(0),
            Self::Request(request) | Self::Sample(request) | Self::LeaseRequest(request) => request.t,
            Self::ProgramRequest(request) => request.t,
            Self::Projection(projection) => projection.t,
            Self::Restored(restored) => restored.t,
            Self::Stage { t, .. }
            | Self::Member(MemberView { t, .. })
            | Self::Syncs(Syncs { t, .. })
            | Self::Readiness(Readiness { t, .. })
            | Self::Queues(Queues { t, .. })
            | Self::Connections(Connections { t, .. })
            | Self::Dialled(Dialled { t, .. })
            | Self::Log(LogLine { t, .. })
            | Self::Trace(Trace { t, .. })
            | Self::Process { t, .. }
            | Self::Unobserved { t, .. }
            | Self::Informer { t, .. }
            | Self::Term { t, .. }
            | Self::Usage { t, .. }
            | Self::OutOfMemory { t, .. }
            | Self::Ready { t, .. }
            | Self::Versions { t, .. }
            | Self::Caveat { t, .. }
            | Self::Doubt { t, .. }
            | Self::Behind { t, .. }
            | Self::Trial { t, .. }
            | Self::Settling { t }
            | Self::Healthy { t, .. }
            | Self::Unhealthy { t, .. }
            | Self::Fault { t, .. }
            | Self::Injected { t, .. }
            | Self::Healing { t, .. }
            | Self::Healed { t, .. }
            | Self::Objects { t, .. }
            | Self::Watch { t, .. }
            | Self::Lease { t, .. }
            | Self::Replica { t, .. }
            | Self::Holder { t, .. }
            | Self::Unconverged { t, .. }
            | Self::Workload { t, .. }
            | Self::Verified { t, .. }
            | Self::ExecEnded { t, .. }
            | Self::Leader { t, .. }
            | Self::Stopped { t, .. }
            | Self::PodStopped { t, .. }
            | Self::NeverServed { t, .. }
            | Self::Reload { t, .. }
            | Self::Balancer { t, .. }
            | Self::Backend { t, .. }
            | Self::Vip { t, .. }
            | Self::FdSnapshot { t, .. }
            | Self::Host { t, .. }
            | Self::Paused { t, .. }
            | Self::LoadStopped { t }
            | Self::End { t, .. } => *t,
        }
    }
}
