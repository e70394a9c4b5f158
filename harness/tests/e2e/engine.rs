//! The Docker engine as a user sees it, through `docker`, and images made for a test.

use std::process::Command;

use chaos::{lab::docker::Engine, tools};

use crate::support::{Ended, Place};

pub const CONFIG: &str = "/usr/local/etc/haproxy/haproxy.cfg";
pub const STUB: &str = "frontend waiting\n  bind *:6443\n";

#[track_caller]
pub fn docker(args: &[&str]) -> String {
    Ended::from(Command::new("docker").args(args).output().unwrap()).exits(0).stdout.trim().to_owned()
}

/// Its containers, networks and volumes, and the folders that a run might leave.
pub fn inventory() -> Vec<String> {
    let lists = [&["ps", "-aq"][..], &["network", "ls", "-q"], &["volume", "ls", "-q"]].map(docker);
    let folders =
        std::fs::read_dir("/dev/shm").unwrap().map(|entry| entry.unwrap().path().display().to_string());
    let mut all: Vec<String> =
        lists.iter().flat_map(|list| list.lines().map(str::to_owned)).chain(folders).collect();
    all.sort();
    all
}

/// Runs a `docker` command when the test ends, however it ends.
pub struct Undo(pub Vec<String>);

impl Undo {
    pub fn of(args: &[&str]) -> Self {
        Self(args.iter().map(|&arg| arg.to_owned()).collect())
    }
}

impl Drop for Undo {
    fn drop(&mut self) {
        let _ = Command::new("docker").args(&self.0).output();
    }
}

/// An image that has one of the host's programs under a name.
pub fn bare_image(program: &str, name: &str) -> String {
    let (executable, libraries) = tools::executable(&tools::which(program).unwrap()).unwrap();
    let made = async { Engine::connect().await?.host_image(name, &executable, &libraries, || ()).await };
    chaos::provision::clean::block_on(made).unwrap().name
}

/// An image like kind's: no shell, its own file, and HAProxy as its entry point, with further arguments.
pub fn balancer_image(name: &str, program: &str, config: &str, args: &[&str]) -> Undo {
    let place = Place::new().with("etc/haproxy/haproxy.cfg", config);
    let container = docker(&["create", &bare_image("haproxy", program), "none"]);
    let _container = Undo::of(&["rm", &container]);
    docker(&["cp", place.0.join("etc").to_str().unwrap(), &format!("{container}:/usr/local/")]);
    let entry = serde_json::json!([&[program, "-W", "-db", "-f", CONFIG], args].concat());
    let changes = [
        &format!("ENTRYPOINT {entry}"),
        "CMD []",
        "ENV LD_LIBRARY_PATH=/usr/local/lib",
        "VOLUME /data",
        "USER 99",
    ];
    docker(
        &[&["commit"], &changes.map(|change| ["--change", change]).concat()[..], &[&container, name]]
            .concat(),
    );
    Undo::of(&["rmi", "--force", name])
}
