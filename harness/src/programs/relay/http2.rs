//! Follows HTTP/2's frames in both directions. It answers none of them.

use anyhow::{Context, Result, anyhow, ensure};
use http::StatusCode;
use loona_hpack::Decoder;

use super::{
    exchanges::{Exchanges, Protocol, Side},
    ledger::Failure,
};

/// With which a client opens a connection.
const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const FRAME_HEAD: usize = 9;
const MAX_HEADER_BLOCK: usize = 16 << 20;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const PING: u8 = 6;
const GOAWAY: u8 = 7;
const CONTINUATION: u8 = 9;

const END_STREAM: u8 = 0x1;
const ACK: u8 = 0x1;
const END_HEADERS: u8 = 0x4;
const PADDED: u8 = 0x8;
const PRIORITY: u8 = 0x20;

pub struct Http2 {
    program: Half,
    server: Half,
}

/// What one side sends.
struct Half {
    side: Side,
    /// The bytes still to come before its first frame.
    preface: usize,
    pending: Vec<u8>,
    decoder: Decoder<'static>,
    /// The header block that is being sent, and whether the stream ends with it.
    block: Vec<u8>,
    block_ends_stream: bool,
}

struct Frame<'a> {
    kind: u8,
    flags: u8,
    stream: u32,
    payload: &'a [u8],
}

impl Default for Http2 {
    fn default() -> Self {
        let half = |side: Side, preface: usize| Half {
            side,
            preface,
            pending: Vec::new(),
            decoder: Decoder::new(),
            block: Vec::new(),
            block_ends_stream: false,
        };
        Self { program: half(Side::Program, PREFACE.len()), server: half(Side::Server, 0) }
    }
}

impl Protocol for Http2 {
    fn read(&mut self, side: Side, bytes: &[u8], exchanges: &mut Exchanges) -> Result<()> {
        let half = if side == Side::Program { &mut self.program } else { &mut self.server };
        let skipped = half.preface.min(bytes.len());
        half.preface -= skipped;
        let mut pending = std::mem::take(&mut half.pending);
        pending.extend(&bytes[skipped..]);
        let mut rest = &pending[..];
        while let Some((frame, after)) = Frame::split_off(rest) {
            half.take(&frame, exchanges)?;
            rest = after;
        }
        pending.drain(..pending.len() - rest.len());
        half.pending = pending;
        Ok(())
    }
}

fn stream_id(bytes: [u8; 4]) -> u32 {
    u32::from_be_bytes(bytes) & 0x7fff_ffff
}

impl<'a> Frame<'a> {
    /// None until it is whole.
    fn split_off(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (&[high, middle, low, kind, flags, stream @ ..], rest) =
            bytes.split_first_chunk::<FRAME_HEAD>()?;
        let (payload, rest) = rest.split_at_checked(u32::from_be_bytes([0, high, middle, low]) as usize)?;
        Some((Self { kind, flags, stream: stream_id(stream), payload }, rest))
    }

    fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// Of DATA or HEADERS: without padding and priority.
    fn content(&self) -> Result<&'a [u8]> {
        let padding = self.payload.first().filter(|_| self.has(PADDED)).map(|&length| usize::from(length));
        let start =
            usize::from(padding.is_some()) + if self.kind == HEADERS && self.has(PRIORITY) { 5 } else { 0 };
        let end = self.payload.len().saturating_sub(padding.unwrap_or(0));
        self.payload.get(start..end).context("a frame is shorter than its padding")
    }
}

impl Half {
    fn take(&mut self, frame: &Frame<'_>, exchanges: &mut Exchanges) -> Result<()> {
        let is_server = self.side == Side::Server;
        match frame.kind {
            DATA if is_server => {
                exchanges.body(frame.stream, frame.content()?);
                if frame.has(END_STREAM) {
                    exchanges.end(frame.stream);
                }
            }
            HEADERS => {
                self.block = frame.content()?.to_vec();
                self.block_ends_stream = frame.has(END_STREAM);
            }
            CONTINUATION => self.block.extend(frame.payload),
            RST_STREAM if is_server => {
                exchanges.fail(frame.stream, Failure::Cut("the server reset the stream".to_owned()))
            }
            RST_STREAM => exchanges.fail(frame.stream, Failure::Abandoned),
            PING if !is_server && !frame.has(ACK) => exchanges.has_pinged = true,
            GOAWAY if is_server => {
                let last = stream_id(*frame.payload.first_chunk().context("a GOAWAY is empty")?);
                exchanges.fail_from(
                    last + 1,
                    &Failure::Cut("the server sent GOAWAY and did not take it".to_owned()),
                );
            }
            _ => {}
        }
        ensure!(self.block.len() < MAX_HEADER_BLOCK, "a header block does not end");
        if matches!(frame.kind, HEADERS | CONTINUATION) && frame.has(END_HEADERS) {
            self.take_headers(frame.stream, exchanges)?;
        }
        Ok(())
    }

    /// Every block must be decoded, trailers too, since each changes the table that later ones refer to.
    fn take_headers(&mut self, stream: u32, exchanges: &mut Exchanges) -> Result<()> {
        let headers =
            self.decoder.decode(&self.block).map_err(|error| anyhow!("a header block is broken: {error}"))?;
        let find = |name: &[u8]| str::from_utf8(&headers.iter().find(|(key, _)| key == name)?.1).ok();
        if self.side == Side::Program {
            if let Some(method) = find(b":method") {
                exchanges.begin(stream, method, find(b":path").unwrap_or_default());
            }
            return Ok(());
        }
        let status = find(b":status").map(str::parse::<StatusCode>).transpose()?;
        if let Some(status) = status.filter(|status| !status.is_informational()) {
            exchanges.head(stream, status, headers.iter().map(|(name, value)| (&name[..], &value[..])));
        }
        if self.block_ends_stream {
            exchanges.end(stream);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use loona_hpack::Encoder;

    use super::{
        super::exchanges::{Side::*, tests::recorded},
        *,
    };

    fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
        [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
    }

    #[test]
    fn streams_end_each_in_its_own_way() {
        let mut encoder = Encoder::new();
        let mut block = |method: &str, path: &str| {
            let headers = [(":method", method), (":path", path), ("authorization", "secret")];
            encoder.encode(headers.map(|(name, value)| (name.as_bytes(), value.as_bytes())))
        };
        let status = |stream: u32, flags: u8, status: &str| {
            (
                Server,
                frame(
                    HEADERS,
                    END_HEADERS | flags,
                    stream,
                    &Encoder::new().encode([(&b":status"[..], status.as_bytes())]),
                ),
            )
        };
        let first = block("PATCH", "/api/v1/nodes/a");
        let mut conversation = vec![
            (Program, PREFACE.to_vec()),
            (
                Program,
                frame(HEADERS, PADDED | PRIORITY, 1, &[&[2, 0, 0, 0, 0, 9], &first[..3], &[0, 0]].concat()),
            ),
            (Program, frame(CONTINUATION, END_HEADERS, 1, &first[3..])),
            (Program, frame(DATA, END_STREAM, 1, b"secret")),
        ];
        for (stream, path) in
            (3..).step_by(2).zip(["pods?watch=true", "pods", "nodes", "services", "events", "endpoints"])
        {
            conversation.push((
                Program,
                frame(HEADERS, END_HEADERS | END_STREAM, stream, &block("GET", &format!("/api/v1/{path}"))),
            ));
        }
        conversation.extend([
            status(3, 0, "200"),
            status(1, 0, "200"),
            (
                Server,
                frame(DATA, PADDED | END_STREAM, 1, b"\x01{\"metadata\": {\"resourceVersion\": \"9\"}}\0"),
            ),
            (Server, frame(RST_STREAM, 0, 3, &[0; 4])),
            (Program, frame(RST_STREAM, 0, 5, &[0; 4])),
            status(7, END_STREAM, "503"),
            (Server, frame(RST_STREAM, 0, 9, &[0; 4])),
            (Server, frame(GOAWAY, 0, 0, &[0, 0, 0, 11, 0, 0, 0, 0])),
            status(11, END_STREAM, "403"),
        ]);
        let expected = [
            "watch pods 200 ok",
            "patch nodes 200 ok 9",
            "list pods timeout",
            "list nodes 503 error",
            "list services error",
            "list endpoints error",
            "list events 403 ok",
        ];
        assert_eq!(recorded::<Http2>(&conversation), expected);
    }
}
