//! Reads a watch's events, in JSON or in protobuf.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;

use super::pages::Metadata;
use crate::cluster::{
    Stream, is_protobuf,
    protobuf::{self, Decoded},
};

const LIST_ENDS: &str = "k8s.io/initial-events-end";

pub enum Event {
    Changed(Metadata),
    Deleted(Metadata),
    Bookmark { metadata: Metadata, ends_list: bool },
    Error { code: u16, message: String },
}

pub struct Events {
    pub stream: Stream,
    /// None for JSON.
    pending: Option<Vec<u8>>,
}

#[derive(Deserialize)]
struct Line {
    r#type: String,
    object: Object,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    metadata: Annotated,
    code: serde_json::Value,
    message: serde_json::Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Annotated {
    name: String,
    namespace: String,
    resource_version: String,
    annotations: BTreeMap<String, String>,
}

impl Events {
    pub fn new(stream: Stream) -> Self {
        Self { pending: is_protobuf(stream.response.headers()).then(Vec::new), stream }
    }

    /// None at the stream's end.
    pub async fn next(&mut self) -> Result<Option<Event>> {
        let Some(pending) = &mut self.pending else {
            let Some(line) = self.stream.line().await? else { return Ok(None) };
            let Line { r#type, object } = serde_json::from_slice(&line)?;
            return Ok(Some(match r#type.as_str() {
                "ERROR" => Event::Error {
                    code: object.code.as_u64().unwrap_or_default() as u16,
                    message: object.message.as_str().unwrap_or_default().to_owned(),
                },
                kind => object.metadata.event(kind),
            }));
        };
        loop {
            match protobuf::take_event(pending)? {
                Some((_, Decoded::Status(status))) => {
                    return Ok(Some(Event::Error { code: status.code as u16, message: status.message }));
                }
                Some((
                    kind,
                    Decoded::Object(protobuf::ObjectMeta {
                        name,
                        namespace,
                        resource_version,
                        annotations,
                        ..
                    }),
                )) => {
                    return Ok(Some(
                        Annotated { name, namespace, resource_version, annotations }.event(&kind),
                    ));
                }
                None if pending.is_empty() => *pending = Vec::new(),
                None => {}
            }
            let Some(chunk) = self.stream.chunk().await? else { return Ok(None) };
            pending.extend_from_slice(&chunk);
        }
    }
}

impl Annotated {
    fn event(self, kind: &str) -> Event {
        let Self { name, namespace, resource_version, annotations } = self;
        let metadata = Metadata { name, namespace, resource_version, ..Metadata::default() };
        match kind {
            "DELETED" => Event::Deleted(metadata),
            "BOOKMARK" => Event::Bookmark { metadata, ends_list: annotations.contains_key(LIST_ENDS) },
            _ => Event::Changed(metadata),
        }
    }
}
