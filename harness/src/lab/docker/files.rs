//! Reads and writes a file in a container through the engine, which needs no shell there.

use std::io::Read;

use anyhow::{Context, Result, anyhow, ensure};
use bollard::query_parameters::{DownloadFromContainerOptions, UploadToContainerOptions};
use futures_util::TryStreamExt;

use super::Engine;

const MAX_FILE: usize = 8 << 20;

impl Engine {
    /// A file with its owner and mode. The engine resolves the path, so no link in it can lead out of the container.
    async fn entry(&self, id: &str, path: &str) -> Result<(tar::Header, String)> {
        let options = DownloadFromContainerOptions { path: path.to_owned() };
        let mut chunks = self.0.download_from_container(id, Some(options));
        let mut archive = Vec::new();
        while let Some(chunk) = chunks.try_next().await? {
            archive.extend(chunk);
            ensure!(archive.len() < MAX_FILE, "it is larger than 8MiB");
        }
        let mut archive = tar::Archive::new(archive.as_slice());
        let mut entry = archive.entries()?.next().ok_or(anyhow!("it is empty"))??;
        ensure!(entry.header().entry_type().is_file(), "it is no plain file");
        let mut text = String::new();
        entry.read_to_string(&mut text)?;
        Ok((entry.header().clone(), text))
    }

    pub(in crate::lab) async fn read(&self, id: &str, path: &str) -> Result<String> {
        Ok(self.entry(id, path).await.with_context(|| format!("cannot read {path}"))?.1)
    }

    /// Replaces a file's text, and keeps its owner and mode.
    pub(in crate::lab) async fn overwrite(&self, id: &str, path: &str, text: &str) -> Result<()> {
        let (mut header, _) = self.entry(id, path).await?;
        header.set_size(text.len() as u64);
        let (folder, name) = path.rsplit_once('/').context("the path has no folder")?;
        let mut archive = tar::Builder::new(Vec::new());
        archive.append_data(&mut header, name, text.as_bytes())?;
        let options = UploadToContainerOptions { path: format!("{folder}/"), ..Default::default() };
        let body = bollard::body_full(archive.into_inner()?.into());
        self.0
            .upload_to_container(id, Some(options), body)
            .await
            .with_context(|| format!("cannot write {path}"))
    }
}
