//! End to end, with real etcd, kube-apiserver, load balancers and keepalived. `make test-e2e` installs them.
//!
//! One cluster runs at a time, and tests that can share a run do.

mod attach;
mod balancer;
mod browser;
mod clients;
mod docker;
mod engine;
mod external;
mod faults;
mod hosts;
mod hunt;
mod kinds;
mod life;
mod main_job;
mod manifests;
mod mishaps;
mod no_trace;
mod not_passing;
mod programs;
mod reports;
mod run;
mod shared_address;
mod studies;
#[path = "../support/mod.rs"]
mod support;
mod up;
mod verdicts;
