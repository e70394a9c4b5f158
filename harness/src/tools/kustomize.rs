//! Builds a kustomization with kubectl.

use std::{path::Path, process::Command, time::Duration};

use super::{ask::ask, which};
use crate::scenario::MAX_MANIFESTS;

const LIMIT: Duration = Duration::from_secs(120);

/// The last line of an error is a hint.
pub fn kustomize(folder: &Path) -> Result<String, String> {
    let kubectl = which("kubectl")
        .ok_or("this folder has a kustomization, and building it needs kubectl\nrun `chaos tools install`")?;
    let failed = |why: &str| format!("`kubectl kustomize` cannot build this folder\n{why:.1000}");
    let answer = ask(Command::new(kubectl).arg("kustomize").arg(folder), LIMIT, MAX_MANIFESTS)
        .map_err(|error| failed(&format!("{error:#}")))?;
    if answer.succeeded {
        return Ok(answer.output);
    }
    // It warns of old fields in lines that start as comments do.
    let errors: Vec<&str> = answer.errors.lines().filter(|line| !line.starts_with('#')).collect();
    Err(failed(&errors.join(" ")))
}
