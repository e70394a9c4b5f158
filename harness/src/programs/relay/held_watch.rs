//! Passes a watch's events on whole and in order, and keeps them back while a fault holds the watch.

use std::{collections::VecDeque, sync::Arc};

use anyhow::Result;
use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, stream};
use serde_json::Value;

use super::upstream::Chunks;
use crate::cluster::{
    aims::{Aims, Asked},
    protobuf::{self, Decoded},
    version_of,
};

/// Past this the apiserver is left to keep them, and soon ends the watch, as it does for any client that is slow.
const MAX_WAITING: usize = 10_000;

struct Watch {
    asked: Asked,
    aims: Arc<Aims>,
    from: Chunks,
    is_protobuf: bool,
    /// What has come of an event that is not whole yet.
    part: BytesMut,
    waiting: VecDeque<Bytes>,
    /// How the server ended it, which the program learns after the last event.
    ending: Option<Result<()>>,
    /// Whether an event is lost for good. It then ends with the hold.
    has_gap: bool,
}

pub fn pass(from: Chunks, is_protobuf: bool, asked: Asked, aims: Arc<Aims>) -> Chunks {
    let (part, waiting, ending, has_gap) = Default::default();
    let watch = Watch { asked, aims, from, is_protobuf, part, waiting, ending, has_gap };
    stream::try_unfold(watch, async |mut watch| Ok(watch.next().await?.map(|event| (event, watch))))
        .boxed_local()
}

impl Watch {
    async fn next(&mut self) -> Result<Option<Bytes>> {
        let mut liftings = self.aims.liftings();
        loop {
            if !self.aims.is_held(&self.asked) {
                if let Some(event) = self.waiting.pop_front() {
                    return Ok(Some(event));
                }
                if let Some(ending) = self.has_gap.then_some(Ok(())).or(self.ending.take()) {
                    return ending.map(|()| None);
                }
            }
            tokio::select! {
                chunk = self.from.next(), if self.ending.is_none() && self.waiting.len() < MAX_WAITING => match chunk {
                    Some(Ok(chunk)) => self.take(&chunk),
                    ending => self.ending = Some(ending.transpose().map(drop)),
                },
                _ = liftings.changed() => {}
            }
        }
    }

    fn take(&mut self, chunk: &[u8]) {
        self.part.extend_from_slice(chunk);
        while let Some(length) = self.whole_event() {
            let event = self.part.split_to(length).freeze();
            if let Some(version) =
                self.aims.is_held(&self.asked).then(|| self.version_changed(&event)).flatten()
            {
                self.has_gap |= self.aims.withhold(&self.asked, version);
            }
            self.waiting.extend((!self.has_gap).then_some(event));
        }
    }

    /// The length of the first, once all of it is there.
    fn whole_event(&self) -> Option<usize> {
        if !self.is_protobuf {
            return memchr::memchr(b'\n', &self.part).map(|end| end + 1);
        }
        let length = 4 + u32::from_be_bytes(*self.part.first_chunk()?) as usize;
        (length <= self.part.len()).then_some(length)
    }

    /// None for a bookmark or an error.
    fn version_changed(&self, event: &[u8]) -> Option<u64> {
        let (kind, version) = if self.is_protobuf {
            let (kind, Decoded::Object(metadata)) = protobuf::take_event(&mut event.to_vec()).ok()?? else {
                return None;
            };
            (kind, metadata.resource_version.parse().ok()?)
        } else {
            let event: Value = serde_json::from_slice(event).ok()?;
            (event["type"].as_str()?.to_owned(), version_of(&event["object"]))
        };
        ["ADDED", "MODIFIED", "DELETED"].contains(&kind.as_str()).then_some(version)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::{cluster::aims::Effect, history::ApiCall, scenario::Aim};

    #[test]
    fn events_wait_for_the_holds_end_or_are_lost_with_it() {
        let event = |kind: &str| {
            format!("{{\"type\":\"{kind}\",\"object\":{{\"metadata\":{{\"resourceVersion\":\"7\"}}}}}}\n")
        };
        let all = [event("BOOKMARK"), event("ADDED"), event("BOOKMARK")];
        for (expire, passed) in [(false, 3), (true, 1)] {
            let aims = Arc::<Aims>::default();
            let aimed = aims.add(Aim::default(), Effect::hold(expire));
            let pieces: Vec<_> =
                all.concat().as_bytes().chunks(5).map(|piece| Ok(Bytes::copy_from_slice(piece))).collect();
            let asked = Asked { program: String::new(), call: ApiCall::default(), path: String::new() };
            let mut events = pass(stream::iter(pieces).boxed_local(), false, asked, aims);
            assert!(events.next().now_or_never().is_none());
            assert_eq!(aimed.lift().len(), 1);
            let events: Vec<Bytes> = events.map(Result::unwrap).collect().now_or_never().unwrap();
            assert_eq!(events, all[..passed]);
        }
    }
}
