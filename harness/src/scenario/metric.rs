//! The catalogue of metrics: the name, unit and labels of each. `judge` computes them.

use std::{fmt, str::FromStr};

use super::{Program, Tool, unknown};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    Requests,
    Errors,
    ErrorRate,
    Latency(Statistic),
    Stalled,
    StalledTrials,
    WriteGap,
    Recovery,
    WatchLag(Statistic),
    WatchCuts,
    WatchMissed,
    InformerRelists,
    InformerStale,
    LeaseLost,
    LeaseGap,
    LostWrites,
    StaleReads,
    Violations,
    LeaderChanges,
    Elections,
    DbSize,
    Crashes(Program),
    Restarts(Program),
    Memory(Program),
    Cpu(Program),
    LbNeverServed,
    LbReloads,
    LbFailedReloads,
    LbWorkers,
    LbFds,
    LbMemory,
    LbBackendsUp,
    LbLeakedFds,
    LbProjectedMemory,
    VipGap,
    VipHolders,
    ExecFailures,
    ProgramRestarts,
    ProgramUnready,
    ProgramLeaderless,
    UnfencedWrites,
    Unconverged,
    VerifyFailures,
    FailedUpgrades,
    WorkloadFailures,
    WorkloadChurn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Statistic {
    Min,
    P50,
    P90,
    P99,
    P999,
    Max,
    Mean,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Count,
    Seconds,
    Bytes,
    Fraction,
    Cores,
}

impl Statistic {
    pub const ALL: [Self; 7] =
        [Self::Min, Self::P50, Self::P90, Self::P99, Self::P999, Self::Max, Self::Mean];

    pub fn name(self) -> &'static str {
        match self {
            Self::Min => "min",
            Self::P50 => "p50",
            Self::P90 => "p90",
            Self::P99 => "p99",
            Self::P999 => "p999",
            Self::Max => "max",
            Self::Mean => "mean",
        }
    }

    /// In thousandths, so that a rank is exact. The mean has none.
    pub fn per_mille(self) -> Option<usize> {
        match self {
            Self::Min => Some(0),
            Self::P50 => Some(500),
            Self::P90 => Some(900),
            Self::P99 => Some(990),
            Self::P999 => Some(999),
            Self::Max => Some(1000),
            Self::Mean => None,
        }
    }
}

impl Metric {
    pub fn all() -> impl Iterator<Item = Self> {
        use Metric::*;
        [Requests, Errors, ErrorRate]
            .into_iter()
            .chain(Statistic::ALL.map(Latency))
            .chain([Stalled, StalledTrials, WriteGap, Recovery])
            .chain(Statistic::ALL.map(WatchLag))
            .chain([
                WatchCuts,
                WatchMissed,
                InformerRelists,
                InformerStale,
                LeaseLost,
                LeaseGap,
                LostWrites,
                StaleReads,
                Violations,
                LeaderChanges,
                Elections,
                DbSize,
            ])
            .chain(
                [Program::ETCD, Program::APISERVER]
                    .into_iter()
                    .flat_map(|of| [Memory(of), Cpu(of), Restarts(of)]),
            )
            .chain(Tool::CORE.map(Tool::program).map(Crashes))
            .chain([LbNeverServed, LbReloads, LbFailedReloads, LbWorkers, LbFds, LbMemory, LbBackendsUp])
            .chain([LbLeakedFds, LbProjectedMemory, VipGap, VipHolders, ExecFailures])
            .chain([ProgramRestarts, ProgramUnready, ProgramLeaderless, UnfencedWrites])
            .chain([Unconverged, VerifyFailures, FailedUpgrades, WorkloadFailures, WorkloadChurn])
    }

    /// The one that counts a program's crashes.
    pub fn crashes_of(program: Program) -> Self {
        Self::Crashes(if program.is_in_front() { Program::BALANCER } else { program })
    }

    pub fn unit(self) -> Unit {
        use Metric::*;
        match self {
            Latency(_) | WatchLag(_) | WriteGap | Recovery | LeaseGap | ProgramLeaderless | VipGap
            | InformerStale => Unit::Seconds,
            LbMemory | LbProjectedMemory | Memory(_) | DbSize => Unit::Bytes,
            Cpu(_) => Unit::Cores,
            ErrorRate => Unit::Fraction,
            _ => Unit::Count,
        }
    }

    /// The labels by which it can be narrowed.
    pub fn labels(self) -> &'static [&'static str] {
        use Metric::*;
        match self {
            Requests | Errors | ErrorRate | Latency(_) | Stalled | StalledTrials | WriteGap => {
                &["load", "program", "verb", "resource", "status", "node", "role"]
            }
            WatchLag(_) | WatchCuts | StaleReads | Violations => &["load", "node"],
            WatchMissed | LeaseLost | LeaseGap | ExecFailures | Unconverged => &["load"],
            InformerRelists | InformerStale => &["load"],
            LostWrites => &["load", "by"],
            Memory(_) | Cpu(_) | Restarts(_) | DbSize | Elections => &["node"],
            ProgramRestarts | ProgramUnready | ProgramLeaderless | UnfencedWrites => &["program"],
            Crashes(Program::ETCD | Program::APISERVER) | LeaderChanges => &["node"],
            _ => &[],
        }
    }

    /// The program whose node the label `node` names.
    pub fn program(self) -> Program {
        match self {
            Self::Crashes(program) | Self::Restarts(program) | Self::Memory(program) | Self::Cpu(program) => {
                program
            }
            Self::LeaderChanges | Self::Elections | Self::DbSize => Program::ETCD,
            _ => Program::APISERVER,
        }
    }

    /// Whether it counts everything that the other counts.
    pub fn includes(self, other: Self) -> bool {
        self == other || (self == Self::Violations && matches!(other, Self::LostWrites | Self::StaleReads))
    }

    /// Whether it is computed from requests, or from a program's samples.
    pub fn is_of_requests(self) -> bool {
        self.labels().contains(&"verb")
    }

    pub fn is_whole_run_only(self) -> bool {
        use Metric::*;
        matches!(
            self,
            LostWrites | LbLeakedFds | LbProjectedMemory | LbNeverServed | ProgramUnready | Unconverged
        )
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Latency(statistic) => return write!(f, "latency.{}", statistic.name()),
            Self::WatchLag(statistic) => return write!(f, "watch.lag.{}", statistic.name()),
            Self::Requests => "requests",
            Self::Errors => "errors",
            Self::ErrorRate => "error_rate",
            Self::Stalled => "stalled",
            Self::StalledTrials => "stalled_trials",
            Self::WriteGap => "write_gap",
            Self::Recovery => "recovery",
            Self::WatchCuts => "watch.cuts",
            Self::WatchMissed => "watch.missed",
            Self::LeaseLost => "lease.lost",
            Self::LeaseGap => "lease.gap",
            Self::LostWrites => "lost_writes",
            Self::StaleReads => "stale_reads",
            Self::Violations => "linearizability.violations",
            Self::LeaderChanges => "etcd.leader_changes",
            Self::Crashes(Program::BALANCER) => "lb.crashes",
            Self::Crashes(Program(name)) => return write!(f, "{name}.crashes"),
            Self::Restarts(Program(name)) => return write!(f, "{name}.restarts"),
            Self::Memory(Program(name)) => return write!(f, "{name}.memory"),
            Self::Cpu(Program(name)) => return write!(f, "{name}.cpu"),
            Self::Elections => "etcd.elections",
            Self::DbSize => "etcd.db_size",
            Self::InformerRelists => "informer.relists",
            Self::InformerStale => "informer.stale",
            Self::LbNeverServed => "lb.never_served",
            Self::LbReloads => "lb.reloads",
            Self::LbFailedReloads => "lb.failed_reloads",
            Self::LbWorkers => "lb.workers",
            Self::LbFds => "lb.fds",
            Self::LbMemory => "lb.memory",
            Self::LbBackendsUp => "lb.backends_up",
            Self::LbLeakedFds => "lb.leaked_fds",
            Self::LbProjectedMemory => "lb.projected_memory",
            Self::VipGap => "vip.gap",
            Self::VipHolders => "vip.holders",
            Self::ExecFailures => "exec.failures",
            Self::ProgramRestarts => "program.restarts",
            Self::ProgramUnready => "program.unready",
            Self::ProgramLeaderless => "program.leaderless",
            Self::UnfencedWrites => "program.unfenced_writes",
            Self::Unconverged => "unconverged",
            Self::FailedUpgrades => "failed_upgrades",
            Self::WorkloadFailures => "workload.failures",
            Self::WorkloadChurn => "workload.churn",
            Self::VerifyFailures => "verify.failures",
        })
    }
}

impl FromStr for Metric {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::all().find(|metric| metric.to_string().eq_ignore_ascii_case(text)).ok_or_else(|| {
            unknown("metric", text, &Self::all().map(|metric| metric.to_string()).collect::<Vec<_>>())
        })
    }
}
