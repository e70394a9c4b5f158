//! What a run writes into a cluster's load balancer is signed, so that only ours is replaced or put back.

use anyhow::{Result, ensure};

use crate::lab::docker::Owner;

const SIGNED: &str = ". `chaos clean` puts the cluster's own file back.\n";

/// The last line of any file that a run gives the load balancer.
pub fn signature(owner: Owner) -> String {
    format!("# Written by {}{SIGNED}", owner.name())
}

pub fn signed(text: &str, owner: Owner) -> String {
    format!("{}\n{}", text.trim_end(), signature(owner))
}

/// By any run.
pub fn is_signed(text: &str) -> bool {
    text.ends_with(SIGNED)
}

/// CAPD writes the file anew when a machine joins.
pub fn may_replace(found: &str, own: Option<&str>, owner: Owner) -> Result<()> {
    ensure!(
        found.ends_with(&signature(owner)) || own == Some(found),
        "somebody else has written the load balancer's file since the run began, and it stays"
    );
    Ok(())
}
