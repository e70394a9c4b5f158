//! Pulls an image with the user's credentials, and says what to do when the registry refuses.

use std::collections::HashMap;

use anyhow::{Result, anyhow};
use bollard::{errors::Error, query_parameters::CreateImageOptions};
use futures_util::TryStreamExt;

use super::{Engine, Login};
use crate::scenario::ImageName;

impl Engine {
    /// `progress` hears the bytes that have come, and of how many.
    pub async fn pull(
        &self,
        image: &ImageName,
        login: Login,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<()> {
        let options = CreateImageOptions {
            from_image: Some(image.repository()),
            tag: Some(image.version().to_owned()),
            ..Default::default()
        };
        let mut reports = self.0.create_image(Some(options), None, login.credentials);
        let mut layers = HashMap::new();
        while let Some(report) = reports.try_next().await.map_err(|error| explain(image, error))? {
            if let (Some("Downloading"), Some(detail)) = (report.status.as_deref(), report.progress_detail) {
                layers
                    .insert(report.id, [detail.current, detail.total].map(|bytes| bytes.unwrap_or(0) as u64));
                progress(
                    layers.values().map(|layer| layer[0]).sum(),
                    layers.values().map(|layer| layer[1]).sum(),
                );
            }
        }
        Ok(())
    }
}

fn explain(image: &ImageName, error: Error) -> anyhow::Error {
    let words = match error {
        Error::DockerResponseServerError { message, .. } | Error::DockerStreamError { error: message } => {
            message
        }
        error => error.to_string(),
    };
    let registry = image.registry();
    let has = |marks: &[&str]| marks.iter().any(|mark| words.to_lowercase().contains(mark));
    let offline = "`docker load` it, or name a registry that has it with --image-mirror";
    let (what, remedy) = if has(&[
        "unauthorized",
        "denied",
        "forbidden",
        "auth credentials",
        "authentication",
    ]) {
        let remedy = format!(
            "run `docker login {registry}` as this user, or point DOCKER_CONFIG at a login; and check the name"
        );
        ("refused the login for", remedy)
    } else if has(&["not found", "manifest unknown"]) {
        ("has no image", format!("check its name and tag, {offline}"))
    } else {
        ("could not be asked for", format!("give the engine a proxy, {offline}"))
    };
    anyhow!("the registry {registry} {what} {image}: {words}\n{remedy}")
}
