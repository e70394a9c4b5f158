//! Downloads, through the proxy and with the certificate authorities that the environment names.

use std::{
    fs::File,
    io::{Read, Write},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use sha2::{Digest, Sha256};
use ureq::{
    Agent, Body,
    tls::{RootCerts, TlsConfig},
};

const MAX_FILE: u64 = 1 << 30;
/// Short, since another source may be waiting.
const REACH: Duration = Duration::from_secs(8);

pub struct Downloader(Agent);

/// The server answered, and has no such file.
#[derive(Debug, thiserror::Error)]
#[error("cannot get {0}: http status: 404")]
pub struct Missing(String);

impl Downloader {
    /// Honours `HTTPS_PROXY`, `NO_PROXY` and their kin, and `SSL_CERT_FILE` and `SSL_CERT_DIR`.
    pub fn from_env() -> Self {
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .timeout_resolve(Some(REACH))
            .timeout_connect(Some(REACH))
            .timeout_recv_response(Some(Duration::from_secs(60)))
            .timeout_global(Some(Duration::from_secs(1800)));
        Self(config.build().into())
    }

    fn get(&self, url: &str) -> Result<Body> {
        self.0.get(url).call().map(|response| response.into_body()).map_err(|error| {
            let remedy = match &error {
                _ if error.to_string().contains("certificate") => {
                    "; for a company's own CA, set SSL_CERT_FILE"
                }
                ureq::Error::StatusCode(404) => return Missing(without_password(url)).into(),
                ureq::Error::StatusCode(_) => "",
                _ => "; set HTTPS_PROXY or CHAOS_TOOLS_MIRROR if this host has no direct way out",
            };
            anyhow!("cannot get {}: {error}{remedy}", without_password(url))
        })
    }

    pub fn text(&self, url: &str) -> Result<String> {
        self.get(url)?.read_to_string().with_context(|| format!("cannot read {}", without_password(url)))
    }

    pub fn file(&self, url: &str, sha256: &str, path: &Path) -> Result<()> {
        let mut body = self.get(url)?.into_with_config().limit(MAX_FILE).reader();
        let url = without_password(url);
        let (mut file, mut hasher, mut buffer) = (File::create(path)?, Sha256::new(), vec![0; 1 << 16]);
        while let length @ 1.. =
            body.read(&mut buffer).with_context(|| format!("the download of {url} broke off"))?
        {
            hasher.update(&buffer[..length]);
            file.write_all(&buffer[..length]).with_context(|| format!("cannot write {}", path.display()))?;
        }
        let found = hex::encode(hasher.finalize());
        ensure!(
            found.eq_ignore_ascii_case(sha256),
            "{url} has the checksum {found}, but its makers published {sha256:.64}"
        );
        Ok(())
    }
}

/// A mirror's address may carry credentials, which must not reach a CI log.
pub fn without_password(url: &str) -> String {
    match url.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.split_once('@')?.1))) {
        Some((scheme, rest)) => format!("{scheme}://{rest}"),
        None => url.to_owned(),
    }
}
