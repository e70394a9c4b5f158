//! Facts about this host that decide where things are and what to advise.

pub mod apparmor;
mod distribution;
pub mod sudo;

pub use self::distribution::Distribution;
