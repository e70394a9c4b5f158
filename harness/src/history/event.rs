//! The events of a history. `docs/results.md` describes them for readers in other languages.

use std::{collections::BTreeMap, ops::Not};

use serde::{Deserialize, Serialize};

use super::{
    Connections, Dialled, Exit, Informed, LogLine, MemberView, Micros, Outcome, Played, ProcessState,
    ProgramRequest, Queues, Readiness, ReplicaState, Restored, Source, Step, Syncs, Trace, Traced, Usage,
};
use crate::scenario::{Node, Program, Scenario};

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub format: u32,
    /// RFC 3339, in UTC.
    pub started: String,
    /// The command that repeats the run.
    pub command: String,
    /// Each `--set`, as NAME=VALUE.
    #[serde(default)]
    pub settings: Vec<String>,
    pub backend: String,
    pub versions: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub images: BTreeMap<String, ImageUsed>,
    /// Metrics that the backend cannot measure, and that have no standing check.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unmeasured: Vec<String>,
    pub cores: u32,
    pub scenario: Scenario,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImageUsed {
    pub name: String,
    pub digest: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// When it ended.
    pub t: Micros,
    /// When it was due, from which its latency counts.
    pub due: Micros,
    /// How long after `due` the client got to it.
    #[serde(default)]
    pub late: Micros,
    pub load: String,
    pub verb: String,
    /// The backend that served it, if it reached one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<Node>,
    pub outcome: Outcome,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    /// The resourceVersion in the answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
    /// How often it was sent again. Its outcome is that of the last time, and it has a node only if all went there.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub retries: u8,
    /// How the answer was encoded.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub protobuf: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub gzip: bool,
    /// For how long it waited for a connection, if that was a millisecond or more.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub connecting: Micros,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traced: Option<Traced>,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Watched {
    /// A list, at first or after the watch expired. Events up to this version are not expected.
    Listed {
        version: u64,
    },
    /// The server accepted the watch, from this version on.
    Opened {
        version: u64,
    },
    /// An event; `lag` is from when its write was sent.
    Saw {
        version: u64,
        lag: Option<Micros>,
    },
    Cut {
        reason: String,
    },
    /// The load's last phase is over, though the run is not. No event is expected of a later write.
    Closing,
    /// The load is over; `caught_up` if the last write had arrived.
    Closed {
        caught_up: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Leased {
    Acquired,
    Renewed,
    Lost,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BalancerProcess {
    /// Where there is no one node `lb`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<Node>,
    /// As its own log has it.
    pub pid: u32,
    pub role: BalancerRole,
    /// Resident bytes.
    pub memory: u64,
    /// Open descriptors by kind, such as `listener`, `tcp socket` or `file /etc/hosts`.
    pub fds: BTreeMap<String, u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BalancerRole {
    Master,
    Worker,
    OldWorker,
}

/// One configuration, started under two descriptor limits to see how its memory follows them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Projection {
    pub t: Micros,
    /// Which configuration, in words.
    pub config: String,
    pub starts: [TrialStart; 2],
    /// The limit to project to.
    pub limit: u64,
    pub cap: Option<Cap>,
}

/// Where the load balancer stops following the descriptor limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cap {
    pub descriptors: u64,
    /// The setting that causes it; without one, it is the program's own.
    pub setting: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrialStart {
    pub nofile: u64,
    pub maxsock: u64,
    /// Bytes of its own data that the worker had in memory.
    pub memory: u64,
}

/// The kinds under which listening sockets, and other TCP sockets, are counted.
pub const LISTENER: &str = "listener";
pub const UNIX_SOCKET: &str = "unix socket";
pub const UDP_SOCKET: &str = "udp socket";
pub const TCP_SOCKET: &str = "tcp socket";

impl Request {
    pub fn sent(&self) -> Micros {
        self.due + self.late
    }

    /// Its error without its object's name, so that those of different objects read alike.
    pub fn general_error(&self) -> Option<String> {
        let error = self.error.as_ref()?;
        let object = self.object.as_ref().filter(|object| !object.is_empty());
        Some(object.map_or_else(|| error.clone(), |object| error.replace(object, "…")))
    }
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
