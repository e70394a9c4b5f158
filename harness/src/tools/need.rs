//! Which versions of a program will do.

use crate::scenario::Version;

pub enum Need {
    Any,
    Exactly(Version),
    /// An etcd of this one's series, or failing that the newest.
    Like(Version),
}

impl Need {
    pub fn allows(&self, version: &Version) -> bool {
        self.exact().is_none_or(|exact| version.satisfies(exact))
    }

    pub fn exact(&self) -> Option<&Version> {
        if let Self::Exactly(version) = self { Some(version) } else { None }
    }

    pub fn is_best(&self, version: &Version) -> bool {
        if let Self::Like(like) = self { like.series() == version.series() } else { self.allows(version) }
    }

    /// Whether it is good enough to look no further.
    pub fn is_fair(&self, version: &Version) -> bool {
        self.is_best(version) || (self.allows(version) && !version.has_ended())
    }

    /// Higher is better.
    pub fn rank(&self, version: &Version) -> (bool, Version) {
        (self.is_best(version), version.clone())
    }
}
