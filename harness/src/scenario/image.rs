//! Names of container images, and the mirror that takes their registries' place.

use std::{fmt, str::FromStr};

use super::forms::written_as_text;

pub const HUB: &str = "docker.io";

/// Such as `haproxy:2.8`, or `registry.k8s.io/etcd@sha256:…`. It prints as it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImageName(String);

/// A registry's host, perhaps with a port and a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mirror(String);

/// As Docker has it, a first part without these is a user of Docker Hub.
fn is_host(part: &str) -> bool {
    part.contains(['.', ':']) || part == "localhost"
}

fn is_made_of(text: &str, others: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

fn is_registry(host: &str) -> bool {
    is_host(host) && is_made_of(host, ".:-[]") && !host.starts_with(['.', '-'])
}

fn is_path(path: &str) -> bool {
    path.split('/').all(|part| {
        is_made_of(part, "._-")
            && part.starts_with(char::is_alphanumeric)
            && !part.contains(char::is_uppercase)
    })
}

impl ImageName {
    /// The registry, the path in it, and the tag or digest with its sign.
    fn parts(&self) -> (&str, &str, &str) {
        let (registry, rest) =
            self.0.split_once('/').filter(|(first, _)| is_host(first)).unwrap_or((HUB, &self.0));
        let (path, version) = rest.split_at(rest.find([':', '@']).unwrap_or(rest.len()));
        (if registry == "index.docker.io" { HUB } else { registry }, path, version)
    }

    pub fn registry(&self) -> &str {
        self.parts().0
    }

    fn path(&self) -> String {
        let (registry, path, _) = self.parts();
        if registry == HUB && !path.contains('/') { format!("library/{path}") } else { path.to_owned() }
    }

    pub fn repository(&self) -> String {
        format!("{}/{}", self.registry(), self.path())
    }

    /// The digest if it has one, and else the tag.
    pub fn version(&self) -> &str {
        let version = self.parts().2;
        version.split_once('@').map(|(_, digest)| digest).or(version.strip_prefix(':')).unwrap_or("latest")
    }

    /// A name that is already the mirror's stays.
    pub fn through(&self, Mirror(mirror): &Mirror) -> Self {
        if self.0.starts_with(&format!("{mirror}/")) {
            return self.clone();
        }
        Self(format!("{mirror}/{}{}", self.path(), self.parts().2))
    }
}

impl FromStr for ImageName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = Self(text.trim().to_owned());
        let (registry, path, version) = name.parts();
        let is_valid = is_registry(registry)
            && is_path(path)
            && (version.is_empty() || (is_made_of(version, "._-:@") && is_made_of(name.version(), "._-:")));
        if is_valid {
            Ok(name)
        } else {
            Err(format!(
                "`{text}` is not an image's name\nwrite it as haproxy:2.8 or registry.k8s.io/etcd:3.5.21-0"
            ))
        }
    }
}

impl FromStr for Mirror {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mirror =
            text.trim().trim_start_matches("https://").trim_start_matches("http://").trim_end_matches('/');
        let (host, path) = mirror.split_once('/').unwrap_or((mirror, "none"));
        if is_registry(host) && is_path(path) {
            Ok(Self(mirror.to_owned()))
        } else {
            Err("expected a host with a dot or a port, and perhaps a path, such as art.example/docker-remote"
                .to_owned())
        }
    }
}

impl fmt::Display for ImageName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

written_as_text!(ImageName, "an image, such as haproxy:2.8", {"type": "string"});
