//! An HTTP request to the API or to etcd, and its whole answer.

use std::{io::Read, time::Duration};

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use http::{HeaderMap, Method, StatusCode, header};
use serde::Deserialize;
use serde_json::Value;

use super::protobuf::{self, Decoded};

#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    pub path: String,
    pub content_type: &'static str,
    pub body: Bytes,
    /// Whether it asks for an answer in protobuf, and whether for a compressed one.
    pub protobuf: bool,
    pub gzip: bool,
    /// The id under which the apiserver is to trace it.
    pub trace: Option<u64>,
}

pub struct Reply {
    pub status: StatusCode,
    /// No longer compressed.
    pub body: Bytes,
    pub protobuf: bool,
    pub gzip: bool,
    /// When the server asks to be tried again.
    pub retry_after: Option<Duration>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub name: String,
    #[serde(rename = "resourceVersion")]
    pub version: String,
}

impl Metadata {
    /// Of an object in JSON or in protobuf.
    pub fn of(body: &Bytes) -> Option<Self> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Metadata,
        }
        if !body.starts_with(protobuf::MAGIC) {
            return Some(serde_json::from_slice::<Object>(body).ok()?.metadata);
        }
        let Decoded::Object(metadata) = protobuf::decode(body).ok()? else { return None };
        Some(Self { name: metadata.name, version: metadata.resource_version })
    }
}

pub fn is_protobuf(headers: &HeaderMap) -> bool {
    headers
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(protobuf::MEDIA_TYPE.as_bytes()))
}

impl Call {
    pub fn new(method: Method, path: impl Into<String>, body: impl Into<Bytes>) -> Self {
        Self {
            method,
            path: path.into(),
            content_type: "application/json",
            body: body.into(),
            protobuf: false,
            gzip: false,
            trace: None,
        }
    }

    pub fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path, "")
    }

    pub fn post(path: impl Into<String>, body: &Value) -> Self {
        Self::new(Method::POST, path, body.to_string())
    }

    pub fn merge_patch(path: impl Into<String>, body: impl Into<Bytes>) -> Self {
        Self { content_type: "application/merge-patch+json", ..Self::new(Method::PATCH, path, body) }
    }

    pub fn json_patch(path: impl Into<String>, patch: &Value) -> Self {
        Self {
            content_type: "application/json-patch+json",
            ..Self::new(Method::PATCH, path, patch.to_string())
        }
    }

    /// A server-side apply, which creates the object or overwrites it.
    pub fn apply(path: &str, object: &Value) -> Self {
        let path = format!("{path}?fieldManager=chaos&force=true");
        Self {
            content_type: "application/apply-patch+yaml",
            ..Self::new(Method::PATCH, path, object.to_string())
        }
    }
}

impl Reply {
    pub fn new(status: StatusCode, headers: &HeaderMap, mut body: Bytes) -> Result<Self> {
        let gzip = headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip");
        if gzip {
            let mut whole = Vec::new();
            MultiGzDecoder::new(&body[..]).read_to_end(&mut whole).context("the answer is broken")?;
            body = whole.into();
        }
        let may_retry = status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error();
        let seconds =
            headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
        let retry_after = seconds.filter(|_| may_retry).map(|seconds| Duration::from_secs(seconds.into()));
        Ok(Self { status, body, protobuf: is_protobuf(headers), gzip, retry_after })
    }

    /// The server's own explanation: the message of a `Status`, or else the start of the body.
    pub fn message(&self) -> String {
        let message = match protobuf::decode(&self.body) {
            Ok(Decoded::Status(status)) => Value::from(status.message),
            _ => serde_json::from_slice::<Value>(&self.body).unwrap_or_default()["message"].clone(),
        };
        let body = String::from_utf8_lossy(&self.body);
        let failed = Some(self.failed_checks()).filter(|names| !names.is_empty());
        let failed = failed.map(|names| format!("these checks fail: {}", names.join(", ")));
        let text = message.as_str().or(failed.as_deref()).unwrap_or(body.trim());
        format!("{} {}", self.status.as_u16(), text.chars().take(300).collect::<String>())
            .trim_end()
            .to_owned()
    }

    /// Those that an answer of `/readyz`, `/livez` or `/healthz` names.
    pub fn failed_checks(&self) -> Vec<String> {
        let name = |line: &str| Some(line.strip_prefix("[-]")?.split(' ').next()?.to_owned());
        String::from_utf8_lossy(&self.body).lines().filter_map(name).collect()
    }

    /// Of the object or the list in it.
    pub fn metadata(&self) -> Option<Metadata> {
        Metadata::of(&self.body)
    }

    pub fn version(&self) -> Option<u64> {
        self.metadata()?.version.parse().ok()
    }

    pub fn success(self) -> Result<Self> {
        if self.status.is_success() { Ok(self) } else { Err(anyhow!(self.message())) }
    }

    pub fn json(self) -> Result<Value> {
        Ok(serde_json::from_slice(&self.success()?.body)?)
    }
}
