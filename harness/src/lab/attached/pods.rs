//! The static pods of an attached cluster, as their node shows them.

use std::{
    fs::{self, File},
    io::{Read, Seek, SeekFrom},
};

use nix::unistd::Pid;

use super::Attached;
use crate::{lab::procs, scenario::Node};

/// The kernel keeps this many bytes of a program's name.
const NAME_LENGTH: usize = 15;
const TAIL_BYTES: u64 = 16 << 10;
const TAIL_LINES: usize = 3;

impl Attached {
    pub fn running(&self, node: Node, program: &str) -> Option<Pid> {
        procs::on_node(self.roots[&node], &program[..program.len().min(NAME_LENGTH)]).first().copied()
    }

    pub fn pod_name(&self, node: Node, program: &str) -> String {
        let host =
            self.discovered.nodes().find(|(found, _)| *found == node).map(|(_, container)| &container.name);
        format!("{program}-{}", host.map_or("", String::as_str))
    }

    /// The last lines of its newest container, from where the kubelet has them written.
    pub fn log_tail(&self, node: Node, program: &str) -> Option<Vec<String>> {
        let start = format!("kube-system_{}_", self.pod_name(node, program));
        let pods = fs::read_dir(format!("/proc/{}/root/var/log/pods", self.roots[&node])).ok()?.flatten();
        let pods = pods.filter(|pod| pod.file_name().to_string_lossy().starts_with(&start));
        let logs = pods.filter_map(|pod| fs::read_dir(pod.path().join(program)).ok()).flatten().flatten();
        let files =
            logs.filter_map(|log| Some((log.metadata().ok().filter(fs::Metadata::is_file)?, log.path())));
        let (found, path) = files.max_by_key(|(found, _)| found.modified().ok())?;

        let mut file = File::open(path).ok()?;
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(found.len().saturating_sub(TAIL_BYTES))).ok()?;
        file.take(TAIL_BYTES).read_to_end(&mut bytes).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        // Each line has a time, a stream and a flag in front.
        let lines: Vec<&str> = text.lines().filter_map(|line| line.splitn(4, ' ').nth(3)).collect();
        Some(
            lines[lines.len().saturating_sub(TAIL_LINES)..]
                .iter()
                .map(|line| format!("{line:.300}"))
                .collect(),
        )
    }
}
