//! Names of container images, and the mirror that takes their registries' place.

use std::{fmt, str::FromStr};

use http::uri::Authority;
use oci_spec::distribution::Reference;

use super::forms::written_as_text;

pub const HUB: &str = "docker.io";

/// Such as `etcd:3.5`, or `registry.k8s.io/etcd@sha256:…`. It prints as it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImageName {
    written: String,
    registry: String,
    path: String,
    /// The digest if it has one, and else the tag.
    version: String,
}

/// A registry's host, perhaps with a port and a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mirror(String);

impl ImageName {
    /// Docker also takes an IPv6 address for a registry, which the OCI grammar does not. The digest is left for
    /// the engine to check.
    fn parse(written: &str) -> Option<Self> {
        let (name, digest) =
            written.split_once('@').map_or((written, None), |(name, digest)| (name, Some(digest)));
        let address = name.split_once('/').filter(|(host, _)| host.starts_with('['));
        let reference: Reference = match address {
            Some((host, path)) => {
                host.parse::<Authority>().ok().and(format!("localhost/{path}").parse().ok())?
            }
            None => name.parse().ok()?,
        };
        let is_digest = |text: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-:".contains(c))
        };
        // Only a registry's host may have capitals.
        (digest.is_none_or(is_digest) && !reference.repository().contains(char::is_uppercase)).then(|| Self {
            written: written.to_owned(),
            registry: address.map_or(reference.registry(), |(host, _)| host).to_owned(),
            path: reference.repository().to_owned(),
            version: digest.or(reference.tag()).unwrap_or_default().to_owned(),
        })
    }

    pub fn registry(&self) -> &str {
        &self.registry
    }

    pub fn repository(&self) -> String {
        format!("{}/{}", self.registry, self.path)
    }

    /// The digest if it has one, and else the tag.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// A name that is already the mirror's stays.
    pub fn through(&self, Mirror(mirror): &Mirror) -> Self {
        if self.written.starts_with(&format!("{mirror}/")) {
            return self.clone();
        }
        let last = self.written.rsplit('/').next().unwrap_or_default();
        let version = &last[last.find([':', '@']).unwrap_or(last.len())..];
        let (registry, prefix) = mirror.split_at(mirror.find('/').unwrap_or(mirror.len()));
        Self {
            written: format!("{mirror}/{}{version}", self.path),
            registry: registry.to_owned(),
            path: format!("{prefix}/{}", self.path)[1..].to_owned(),
            version: self.version.clone(),
        }
    }
}

impl FromStr for ImageName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text.trim()).ok_or_else(|| {
            format!(
                "`{text}` is not an image's name\nwrite it as my/image:1.0 or registry.k8s.io/etcd:3.5.21-0"
            )
        })
    }
}

impl FromStr for Mirror {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mirror =
            text.trim().trim_start_matches("https://").trim_start_matches("http://").trim_end_matches('/');
        let host = mirror.split('/').next().unwrap_or_default();
        let image = ImageName::parse(&format!("{mirror}/image"));
        if image.is_some_and(|image| image.registry() == host || host == "index.docker.io") {
            Ok(Self(mirror.to_owned()))
        } else {
            Err("expected a host with a dot or a port, and perhaps a path, such as art.example/docker-remote"
                .to_owned())
        }
    }
}

impl fmt::Display for ImageName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

written_as_text!(ImageName, "an image, such as my/image:1.0", {"type": "string"});
