//! What nginx tells only in its log: a worker's crash, a server's failure, and why it rejects a file.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::cluster::balancer::template::regex;

/// Parts of the lines that `news` reads.
pub const NOTED: &[&str] = &["exited on signal", "exited with fatal code", "temporarily disabled"];

#[derive(Debug, PartialEq)]
pub enum News {
    /// The status is as a shell gives it.
    WorkerDied {
        pid: u32,
        status: i32,
    },
    Disabled {
        server: String,
        reason: String,
    },
}

pub fn news(line: &str) -> Option<News> {
    static DIED: LazyLock<Regex> =
        LazyLock::new(|| regex(r"process (\d+) exited (on signal|with fatal code) (\d+)"));
    static DISABLED: LazyLock<Regex> = LazyLock::new(|| {
        regex(r#"upstream server (temporarily disabled[^,]*),.* upstream: "(?:\w+://)?([^"/]+)"#)
    });
    if let Some(found) = DIED.captures(line) {
        let status = found[3].parse::<i32>().ok()? + if &found[2] == "on signal" { 128 } else { 0 };
        return Some(News::WorkerDied { pid: found[1].parse().ok()?, status });
    }
    DISABLED
        .captures(line)
        .map(|found| News::Disabled { server: found[2].to_owned(), reason: found[1].to_owned() })
}

/// The messages of the level `emerg`, each once and without its prefix.
pub fn emergencies(lines: &[String]) -> Vec<String> {
    let texts = lines.iter().filter_map(|line| line.split_once("[emerg] ")).map(|(_, text)| text);
    let texts = texts
        .map(|text| text.trim_start_matches(|c: char| c.is_ascii_digit() || "#: ".contains(c)).to_owned());
    texts.collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_line_is_read() {
        let died = |status| Some(News::WorkerDied { pid: 7, status });
        assert_eq!(
            news("2026/01/01 00:00:00 [alert] 1#1: worker process 7 exited on signal 11 (core dumped)"),
            died(139)
        );
        assert_eq!(
            news("[alert] 1#1: worker process 7 exited with fatal code 2 and cannot be respawned"),
            died(2)
        );
        assert_eq!(news("[notice] 1#1: worker process 7 exited with code 0"), None);
        let line = r#"[warn] 7#7: *5 upstream server temporarily disabled while connecting to upstream, client: 10.0.0.2, server: 0.0.0.0:6443, upstream: "10.0.0.11:6443", bytes from/to client:0/0"#;
        let reason = "temporarily disabled while connecting to upstream".to_owned();
        assert_eq!(news(line), Some(News::Disabled { server: "10.0.0.11:6443".into(), reason }));
        let lines = [
            "2026/01/01 [emerg] 1#1: unknown directive \"x\" in a:3",
            "nginx: [emerg] unknown directive \"x\" in a:3",
        ];
        assert_eq!(emergencies(&lines.map(str::to_owned)), ["unknown directive \"x\" in a:3"]);
    }
}
