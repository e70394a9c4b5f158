//! One of several machines that share a list of runs.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    index: usize,
    count: std::num::NonZeroUsize,
}

impl Shard {
    /// Whether together they have every place. `None` is the whole list.
    pub fn cover_all(shards: &[Option<Self>]) -> bool {
        let most = shards.iter().flatten().map(|shard| shard.count.get()).max().unwrap_or(1);
        (0..most).all(|place| shards.iter().any(|&shard| Self::has(shard, place)))
    }

    /// Whether the item with this name is this shard's, in a list that may differ a little from one machine to the next.
    pub fn has_name(shard: Option<Self>, name: &str) -> bool {
        Self::has(shard, (super::derive_seed(0, name) >> 32) as usize)
    }

    /// Whether the item at this place in the whole list is this shard's.
    pub fn has(shard: Option<Self>, place: usize) -> bool {
        shard.is_none_or(|shard| place % shard.count + 1 == shard.index)
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let shard = text
            .split_once('/')
            .and_then(|(index, count)| Some(Self { index: index.parse().ok()?, count: count.parse().ok()? }));
        shard
            .filter(|shard| (1..=shard.count.get()).contains(&shard.index))
            .ok_or("expected I/N with I from 1 to N, such as 1/4".to_owned())
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}
