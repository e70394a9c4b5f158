//! The parts of Kubernetes' protobuf messages that the clients read and write. All other fields are skipped.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use bytes::Bytes;
use prost::Message;

pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";
/// Custom resources have only JSON.
pub(super) const ACCEPTED: &str = "application/vnd.kubernetes.protobuf, application/json";
pub const MAGIC: &[u8] = b"k8s\0";

/// Around every object: `runtime.Unknown`.
#[derive(Message)]
struct Envelope {
    #[prost(message, required, tag = 1)]
    type_meta: TypeMeta,
    #[prost(bytes = "bytes", tag = 2)]
    raw: Bytes,
}

#[derive(Message)]
struct TypeMeta {
    #[prost(string, tag = 1)]
    api_version: String,
    #[prost(string, tag = 2)]
    kind: String,
}

#[derive(Message)]
pub struct ObjectMeta {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 3)]
    pub namespace: String,
    #[prost(string, tag = 6)]
    pub resource_version: String,
    #[prost(btree_map = "string, string", tag = 11)]
    pub labels: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = 12)]
    pub annotations: BTreeMap<String, String>,
    #[prost(message, repeated, tag = 17)]
    pub managed_fields: Vec<()>,
}

#[derive(Message)]
pub struct ListMeta {
    #[prost(string, tag = 2)]
    pub resource_version: String,
    #[prost(string, tag = 3)]
    pub r#continue: String,
}

/// Every kind has its metadata first.
#[derive(Message)]
struct Any {
    #[prost(bytes = "bytes", tag = 1)]
    metadata: Bytes,
}

#[derive(Message)]
pub struct Status {
    #[prost(string, tag = 3)]
    pub message: String,
    #[prost(int32, tag = 6)]
    pub code: i32,
}

#[derive(Message)]
pub struct ConfigMap {
    #[prost(message, required, tag = 1)]
    pub metadata: ObjectMeta,
    #[prost(btree_map = "string, string", tag = 2)]
    pub data: BTreeMap<String, String>,
}

#[derive(Message)]
struct WatchEvent {
    #[prost(string, tag = 1)]
    kind: String,
    #[prost(message, required, tag = 2)]
    object: RawExtension,
}

#[derive(Message)]
struct RawExtension {
    #[prost(bytes = "bytes", tag = 1)]
    raw: Bytes,
}

pub enum Decoded {
    /// Of a list, only its resourceVersion.
    Object(ObjectMeta),
    Status(Status),
}

pub fn decode(body: &Bytes) -> Result<Decoded> {
    let inside = body.strip_prefix(MAGIC).context("this is not Kubernetes' protobuf")?;
    let Envelope { type_meta, raw } = Envelope::decode(body.slice_ref(inside))?;
    if type_meta.kind == "Status" {
        return Ok(Decoded::Status(Status::decode(raw)?));
    }
    let metadata = Any::decode(raw)?.metadata;
    if type_meta.kind.ends_with("List") {
        let resource_version = ListMeta::decode(metadata)?.resource_version;
        return Ok(Decoded::Object(ObjectMeta { resource_version, ..ObjectMeta::default() }));
    }
    Ok(Decoded::Object(ObjectMeta::decode(metadata)?))
}

/// Takes the first event out of what a watch has sent, if all of it is there: its type and its object.
pub fn take_event(pending: &mut Vec<u8>) -> Result<Option<(String, Decoded)>> {
    let Some((length, rest)) = pending.split_first_chunk::<4>() else { return Ok(None) };
    let length = u32::from_be_bytes(*length) as usize;
    let Some(frame) = rest.get(..length) else { return Ok(None) };
    let event = WatchEvent::decode(frame)?;
    pending.drain(..4 + length);
    Ok(Some((event.kind, decode(&event.object.raw)?)))
}

impl ConfigMap {
    pub fn to_body(&self) -> Vec<u8> {
        let type_meta = TypeMeta { api_version: "v1".to_owned(), kind: "ConfigMap".to_owned() };
        [MAGIC, &Envelope { type_meta, raw: self.encode_to_vec().into() }.encode_to_vec()].concat()
    }
}
