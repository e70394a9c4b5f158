//! A program's version, and which etcd goes with which Kubernetes.

use std::{fmt, str::FromStr};

use super::forms::written_as_text;

/// Two or three numbers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(Vec<u32>);

impl Version {
    pub fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self(vec![major, minor, patch])
    }

    /// From such a text as `v1.34.3-rc.1+abc`.
    pub fn of_build(text: &str) -> Option<Self> {
        text.split(['-', '+']).next()?.parse().ok()
    }

    /// Without its patch.
    pub fn series(&self) -> Self {
        Self(self.0[..2].to_vec())
    }

    pub fn numbers(&self) -> &[u32] {
        &self.0
    }

    pub fn is_before(&self, major: u32, minor: u32) -> bool {
        self.0[..2] < [major, minor][..]
    }

    /// Whether it is `wanted`, or a patch release of it.
    pub fn satisfies(&self, wanted: &Self) -> bool {
        self.0.starts_with(&wanted.0)
    }

    pub fn has_patch(&self) -> bool {
        self.0.len() == 3
    }

    /// The etcd that kubeadm runs with this Kubernetes. Its patch is the one of recent releases of kubeadm.
    pub fn shipped_etcd(&self) -> Self {
        match self.0[..2] {
            [1, ..22] => Self::new(3, 4, 13),
            [1, ..34] => Self::new(3, 5, 24),
            [1, 34] => Self::new(3, 6, 5),
            _ => Self::new(3, 6, 14),
        }
    }

    /// Whether this etcd no longer gets fixes.
    pub fn has_ended(&self) -> bool {
        self.is_before(3, 5)
    }

    /// Says so if production would not run this etcd with that Kubernetes.
    pub fn unlike_production(&self, kubernetes: &Self) -> Option<String> {
        let shipped = kubernetes.shipped_etcd().series();
        // The newest Kubernetes may have moved on.
        let is_usual = self.series() == shipped || (self.series() > shipped && !kubernetes.is_before(1, 35));
        let ended = if self.has_ended() { ", which has ended" } else { "" };
        (!is_usual).then(|| {
            format!(
                "kubeadm runs Kubernetes {} with etcd {shipped}, and this is {self}{ended}.",
                kubernetes.series()
            )
        })
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers: Option<Vec<u32>> =
            text.trim().trim_start_matches('v').split('.').map(|part| part.parse().ok()).collect();
        numbers
            .filter(|numbers| (2..=3).contains(&numbers.len()))
            .map(Self)
            .ok_or("expected a version such as 1.34 or 1.34.3".to_owned())
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.iter().map(u32::to_string).collect::<Vec<_>>().join("."))
    }
}

written_as_text!(Version, "a version, such as 1.34 or 1.34.3", {"type": ["string", "number"]});

#[cfg(test)]
mod tests {
    use super::Version;

    #[test]
    fn an_etcd_is_unusual_unless_its_series_is_kubeadms() {
        for (etcd, kubernetes, is_unusual) in [
            ("3.4.23", "1.20.3", false),
            ("3.4.23", "1.22.0", true),
            ("3.5.1", "1.33.9", false),
            ("3.6.5", "1.33.9", true),
            ("3.5.30", "1.34.3", true),
            ("3.6.0", "1.34.3", false),
            ("3.7.0", "1.37.0", false),
        ] {
            let note = etcd.parse::<Version>().unwrap().unlike_production(&kubernetes.parse().unwrap());
            assert_eq!(note.is_some(), is_unusual, "{etcd} with {kubernetes}");
        }
    }
}
