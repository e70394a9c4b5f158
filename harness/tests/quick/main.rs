//! Tests that need no cluster.

mod architecture;
mod calibrate;
mod commands;
mod compare;
mod diagnostics;
mod fitting;
mod haproxy;
mod hostile;
mod install;
mod jinja;
mod later;
mod life;
mod properties;
mod reports;
#[path = "../support/story.rs"]
mod story;
mod studies;
#[path = "../support/mod.rs"]
mod support;
mod targets;
mod templates;
mod topology;
