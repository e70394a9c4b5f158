//! Reads a list as it arrives, and keeps no more of it than one object. A whole list for each informer would not fit.

use anyhow::{Context, Result, ensure};
use bytes::{Buf, BytesMut};
use prost::Message;
use serde::Deserialize;

use crate::cluster::protobuf::{ListMeta, MAGIC};

/// Of an object, or of a list.
#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 3)]
    pub namespace: String,
    #[prost(string, tag = 6)]
    pub resource_version: String,
    /// Only a list has it, whose protobuf is another message. No object has a field of this number.
    #[prost(string, tag = 100)]
    pub r#continue: String,
}

pub struct Page {
    pending: BytesMut,
    format: Format,
    /// The list's own, which in JSON may come last.
    pub metadata: Metadata,
}

enum Format {
    Json(Json),
    Protobuf(Protobuf),
}

#[derive(Default)]
struct Json {
    /// How much of `pending` has been looked at.
    scanned: usize,
    depth: usize,
    /// The depth at which the object began that `pending` starts with.
    kept_from: Option<usize>,
    in_string: bool,
}

/// The magic, and then the fields of an envelope, the second of which is the list.
#[derive(Default)]
struct Protobuf {
    has_begun: bool,
    left_of_list: usize,
    to_skip: usize,
}

enum Part {
    List(Metadata),
    Item(Metadata),
}

impl Metadata {
    /// As in etcd's keys.
    pub fn key(&self) -> String {
        if self.namespace.is_empty() {
            self.name.clone()
        } else {
            format!("{}/{}", self.namespace, self.name)
        }
    }

    pub fn version(&self) -> Result<u64> {
        self.resource_version.parse().context("a resourceVersion is not a number")
    }
}

impl Page {
    pub fn new(is_protobuf: bool) -> Self {
        let format =
            if is_protobuf { Format::Protobuf(Protobuf::default()) } else { Format::Json(Json::default()) };
        Self { pending: BytesMut::new(), format, metadata: Metadata::default() }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.pending.extend_from_slice(bytes);
    }

    /// None until more has been fed.
    pub fn next_item(&mut self) -> Result<Option<Metadata>> {
        loop {
            let part = match &mut self.format {
                Format::Json(json) => json.next(&mut self.pending)?,
                Format::Protobuf(protobuf) => protobuf.next(&mut self.pending)?,
            };
            match part {
                Some(Part::List(metadata)) => self.metadata = metadata,
                Some(Part::Item(metadata)) => return Ok(Some(metadata)),
                None => return Ok(None),
            }
        }
    }
}

impl Json {
    /// A list's only objects are its metadata, at depth 1, and its items, at depth 2.
    fn next(&mut self, pending: &mut BytesMut) -> Result<Option<Part>> {
        #[derive(Deserialize)]
        struct Item {
            metadata: Metadata,
        }
        while let Some(&byte) = pending.get(self.scanned) {
            self.scanned += 1;
            match byte {
                b'\\' if self.in_string => self.scanned += 1,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => {
                    let rest = &pending[self.scanned..];
                    self.scanned += memchr::memchr2(b'"', b'\\', rest).unwrap_or(rest.len());
                }
                b'{' | b'[' => {
                    if byte == b'{' && self.depth > 0 && self.kept_from.is_none() {
                        self.kept_from = Some(self.depth);
                        pending.advance(std::mem::replace(&mut self.scanned, 1) - 1);
                    }
                    self.depth += 1;
                }
                b'}' | b']' => {
                    self.depth = self.depth.checked_sub(1).context("the list is not JSON")?;
                    if let Some(depth) = self.kept_from.take_if(|from| *from == self.depth) {
                        let text = pending.split_to(std::mem::take(&mut self.scanned));
                        return Ok(Some(match depth {
                            1 => Part::List(serde_json::from_slice(&text)?),
                            _ => Part::Item(serde_json::from_slice::<Item>(&text)?.metadata),
                        }));
                    }
                }
                _ => {}
            }
        }
        Ok(None)
    }
}

impl Protobuf {
    fn next(&mut self, pending: &mut BytesMut) -> Result<Option<Part>> {
        if !self.has_begun {
            let Some(start) = pending.get(..MAGIC.len()) else { return Ok(None) };
            ensure!(start == MAGIC, "the list is not Kubernetes' protobuf");
            (self.has_begun, self.to_skip) = (true, MAGIC.len());
        }
        loop {
            let skipped = self.to_skip.min(pending.len());
            pending.advance(skipped);
            self.to_skip -= skipped;
            let Some((number, head, length)) = field(pending) else { return Ok(None) };
            if self.left_of_list == 0 {
                (self.left_of_list, self.to_skip) =
                    if number == 2 { (length, head) } else { (0, head + length) };
                continue;
            }
            let body = &pending[head..];
            let part = if number == 1 {
                let Some(whole) = body.get(..length) else { return Ok(None) };
                let ListMeta { resource_version, r#continue } = ListMeta::decode(whole)?;
                Part::List(Metadata { resource_version, r#continue, ..Metadata::default() })
            } else {
                // Every kind has its metadata first.
                let Some(first) = field(body).and_then(|(_, head, length)| body.get(head..head + length))
                else {
                    return Ok(None);
                };
                Part::Item(Metadata::decode(first)?)
            };
            self.to_skip = head + length;
            self.left_of_list = self.left_of_list.saturating_sub(self.to_skip);
            return Ok(Some(part));
        }
    }
}

/// The number of the field that begins here, the size of its head, and its length. None if the head is not whole.
fn field(bytes: &[u8]) -> Option<(u8, usize, usize)> {
    let (tag, mut rest) = bytes.split_first()?;
    let length = prost::decode_length_delimiter(&mut rest).ok()?;
    Some((tag >> 3, bytes.len() - rest.len(), length))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// However it is cut into pieces.
    fn check(list: &[u8], is_protobuf: bool) {
        for size in 1..=list.len() {
            let mut page = Page::new(is_protobuf);
            let mut items = Vec::new();
            for piece in list.chunks(size) {
                page.feed(piece);
                while let Some(item) = page.next_item().unwrap() {
                    items.push(format!("{} {}", item.key(), item.resource_version));
                }
            }
            assert_eq!(items, ["n/a 5", "b 6"], "in pieces of {size}");
            assert_eq!((page.metadata.version().unwrap(), &*page.metadata.r#continue), (7, "next"));
        }
    }

    #[test]
    fn json_is_read_whatever_its_strings_hold() {
        let list = r#"{"kind":"L{","items":[{"data":{"x":"}\"]\\"},"metadata":{"name":"a","namespace":"n","resourceVersion":"5"}},
            {"metadata":{"name":"b","resourceVersion":"6"},"spec":[{}]}],"metadata":{"continue":"next","resourceVersion":"7"}}"#;
        check(list.as_bytes(), false);
    }

    #[test]
    fn protobuf_is_read_past_each_payload() {
        let field = |number: u8, body: &[u8]| {
            let mut bytes = vec![number << 3 | 2];
            prost::encode_length_delimiter(body.len(), &mut bytes).unwrap();
            [&bytes, body].concat()
        };
        let item =
            |metadata: &[Vec<u8>]| field(2, &[field(1, &metadata.concat()), field(2, &[0x12; 200])].concat());
        let list = [
            field(1, &[field(2, b"7"), field(3, b"next")].concat()),
            item(&[field(1, b"a"), field(3, b"n"), field(6, b"5")]),
            item(&[field(1, b"b"), field(6, b"6")]),
        ];
        check(&[MAGIC.to_vec(), field(1, b"kind"), field(2, &list.concat()), field(3, b"")].concat(), true);
    }
}
