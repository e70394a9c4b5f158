//! What a backend can do, and why a scenario or a fault does not fit it.

use crate::{
    lab::attached::DiscoveredCluster,
    scenario::{
        BalancerKind, Check, ClusterSpec, FaultKind, Freeze, Kill, Metric, Node, Scenario, Selector, Tool,
        ToolKeys,
        rule::{Checked, require, under},
    },
};

const NO_SLOW_DISK: &str =
    "only the native backend can slow a disk\nleave out `--backend docker` and `--attach`";
const NO_KILL: &str =
    "`kill` cannot hold a program down where a kubelet or a restart policy starts it again\nuse `freeze`";
const NO_UNDOING: &str =
    "an attached cluster must be left as it was found, and this cannot be undone\nuse `partition`";
const NO_LIFE: &str =
    "an attached cluster must be left as it was found, and this would change it\nrun without --attach";
const OWN_DATA: &str = "this replaces etcd's data, and the scenario keeps that in a folder of its own\n\
    remove `--data-dir` and `--wal-dir` from etcd's `args`";
const NO_IMAGE: &str = "an image needs Docker\nadd `--backend docker`";
const NO_PROGRAMS: &str =
    "`programs` need nodes of their own, which an attached cluster does not have\nuse an `exec` load";
const UNKNOWN_BALANCER: &str = "this needs HAProxy or kind's Envoy, and the cluster's load balancer is another program\n\
    faults of the network and of etcd work here";
const NOT_OURS: &str =
    "an attached cluster is taken as it is, so this cannot be set\nremove it, or run without --attach";
const NO_APPLY: &str =
    "chaos writes only in a namespace of its own in an attached cluster\napply this yourself, beforehand";

#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    pub name: &'static str,
    pub workers: u16,
    images: bool,
    pub(super) slow_disks: bool,
    /// Whether it builds the cluster, and so decides how and when each program runs.
    own_cluster: bool,
    /// Whether the load balancer is a program that chaos knows.
    knows_balancer: bool,
    /// Which, where the cluster has one already.
    balancer: Option<BalancerKind>,
}

impl Capabilities {
    pub const NATIVE: Self = Self {
        name: "native",
        workers: 0,
        images: false,
        slow_disks: true,
        own_cluster: true,
        knows_balancer: true,
        balancer: None,
    };
    pub const DOCKER: Self = Self { name: "docker", images: true, slow_disks: false, ..Self::NATIVE };
    /// Before the cluster has been looked at.
    pub const ATTACHED: Self = Self { name: "attach", slow_disks: false, own_cluster: false, ..Self::NATIVE };

    pub(super) fn of(cluster: &DiscoveredCluster) -> Self {
        Self {
            workers: cluster.workers.len() as u16,
            knows_balancer: cluster.kind().is_some(),
            balancer: cluster.kind(),
            ..Self::ATTACHED
        }
    }

    /// Why it cannot have a kind of fault at all.
    pub fn lacks(self, kind: &str) -> Option<&'static str> {
        match kind {
            "slow_disk" if !self.slow_disks => Some(NO_SLOW_DISK),
            "kill" if !self.own_cluster => Some(NO_KILL),
            "power_off" | "drop_connections" if !self.own_cluster => Some(NO_UNDOING),
            "restart" | "join" | "leave" | "snapshot" | "restore" | "expire" | "run" if !self.own_cluster => {
                Some(NO_LIFE)
            }
            "reload" if !self.knows_balancer => Some(UNKNOWN_BALANCER),
            _ => None,
        }
    }

    /// Whether two runs at once would each have a cluster.
    pub fn allows_pairs(self) -> bool {
        self.own_cluster
    }

    pub fn unmeasured(self) -> Vec<Metric> {
        use Metric::*;
        let from_inside =
            [LbBackendsUp, LbLeakedFds, LbProjectedMemory].into_iter().filter(|_| !self.own_cluster);
        // Only Envoy has an interface there to ask on. Until the cluster has been looked at, it may be Envoy.
        let may_ask = self.knows_balancer && self.balancer != Some(BalancerKind::Haproxy);
        let from_inside = from_inside.filter(|metric| *metric != LbBackendsUp || !may_ask);
        let of_processes = [LbReloads, LbFailedReloads, LbWorkers, LbFds, LbMemory]
            .into_iter()
            .filter(|_| !self.knows_balancer);
        from_inside.chain(of_processes).collect()
    }

    pub fn check(self, scenario: &Scenario) -> Checked {
        under("cluster", self.check_cluster(&scenario.cluster))?;
        require(
            self.slow_disks || scenario.environment.fsync.is_none(),
            "environment/fsync",
            format!("{NO_SLOW_DISK}; each `profile` has an `fsync`, so give `peer_rtt` alone"),
        )?;
        for (name, program) in &scenario.programs {
            require(self.own_cluster, "programs", NO_PROGRAMS)?;
            require(self.images || program.image.is_none(), format!("programs/{name}/image"), NO_IMAGE)?;
        }
        for (index, step) in scenario.setup.iter().enumerate() {
            require(self.own_cluster || step.apply.is_none(), format!("setup/{index}/apply"), NO_APPLY)?;
        }
        for (path, kind) in scenario.all_faults() {
            under(path, self.check_fault(kind, &scenario.cluster))?;
        }
        for (number, phase) in scenario.phases.iter().enumerate() {
            under(format!("phases/{number}"), self.check_metrics(&phase.checks, &scenario.cluster))?;
        }
        self.check_metrics(&scenario.checks, &scenario.cluster)
    }

    /// For `chaos inject`, where nothing could be got ready beforehand.
    pub fn check_by_hand(self, kind: &FaultKind, cluster: &ClusterSpec) -> Checked {
        kind.with_steps("").into_iter().try_for_each(|(path, kind)| {
            let needs_image = self.images && matches!(kind, FaultKind::Restart(keys) if keys.upgraded().is_some());
            let message = "on Docker another program needs an image, which is made before the start\nwrite this in a scenario";
            under(path, self.check_fault(kind, cluster).and(require(!needs_image, "", message)))
        })
    }

    fn check_fault(self, kind: &FaultKind, cluster: &ClusterSpec) -> Checked {
        self.lacks(kind.name()).map_or(Ok(()), |why| require(false, "", why))?;
        let has_own_data =
            cluster.etcd.args.iter().any(|arg| arg.contains("-data-dir") || arg.contains("-wal-dir"));
        require(!has_own_data || !matches!(kind, FaultKind::Restore(_) | FaultKind::Join(_)), "", OWN_DATA)?;
        let (FaultKind::Kill(Kill { node, .. }) | FaultKind::Freeze(Freeze { node, .. })) = kind else {
            return Ok(());
        };
        require(self.knows_balancer || !node.contains(&Selector::Node(Node::LB)), "", UNKNOWN_BALANCER)
    }

    fn check_cluster(self, cluster: &ClusterSpec) -> Checked {
        let built = |is_set: bool, key: &str| require(self.own_cluster || !is_set, key, NOT_OURS);
        for program in Tool::with_keys(cluster) {
            let ToolKeys { binary, version, image, args } = program.keys(cluster);
            let checked = built(binary.is_some(), "binary")
                .and(built(version.is_some(), "version"))
                .and(built(image.is_some(), "image"))
                .and(built(!args.is_empty(), "args"))
                .and(built(program.memory_limit(cluster).is_some(), "memory_limit"))
                .and(require(self.images || image.is_none(), "image", NO_IMAGE));
            under(program.key(), checked)?;
        }
        let balancer = &cluster.load_balancer;
        built(cluster.etcd.external.is_some(), "etcd/external")?;
        built(cluster.liveness.0.is_some(), "liveness")?;
        built(cluster.controllers, "controllers")?;
        built(cluster.fake_nodes > 0, "fake_nodes")?;
        built(!cluster.services.is_empty(), "services")?;
        built(balancer.boot.is_some(), "load_balancer/boot")?;
        built(balancer.nofile.is_some(), "load_balancer/nofile")?;
        built(balancer.replicas.is_some(), "load_balancer/replicas")?;
        built(balancer.is_on_client(), "load_balancer/on")?;
        built(!balancer.hosts.is_empty(), "load_balancer/hosts")?;
        if let Some(kind) = self.balancer {
            let message =
                format!("this is for {}, and the cluster's load balancer is {kind}", balancer.kind());
            require(balancer.kind() == kind, "load_balancer", message)?;
        }
        let is_configured = balancer.template.is_some()
            || balancer.append.is_some()
            || balancer.backends.is_some()
            || balancer.preset.unwrap_or_default() != Default::default();
        require(self.knows_balancer || !is_configured, "load_balancer", UNKNOWN_BALANCER)
    }

    fn check_metrics(self, checks: &[Check], cluster: &ClusterSpec) -> Checked {
        let unmeasured = self.unmeasured();
        let hint = "remove the check, or run without --attach";
        checks.iter().enumerate().try_for_each(|(index, Check { metric, .. })| {
            let why = format!("`{metric}` cannot be measured in this attached cluster\n{hint}");
            require(!unmeasured.contains(metric), format!("checks/{index}"), why)?;
            let has_probes = !self.own_cluster || cluster.liveness.0.is_some();
            let why = format!(
                "`{metric}` counts what failed probes restart\ngive `cluster` the key `liveness: true`"
            );
            require(has_probes || !matches!(metric, Metric::Restarts(_)), format!("checks/{index}"), why)
        })
    }
}
