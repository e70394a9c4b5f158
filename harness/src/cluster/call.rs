//! An HTTP request to the API or to etcd, and its whole answer.

use anyhow::{Result, anyhow};
use bytes::Bytes;
use http::{Method, StatusCode};
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    pub path: String,
    pub content_type: &'static str,
    pub body: Bytes,
}

pub struct Reply {
    pub status: StatusCode,
    pub body: Bytes,
}

impl Call {
    pub fn new(method: Method, path: impl Into<String>, body: impl Into<Bytes>) -> Self {
        Self { method, path: path.into(), content_type: "application/json", body: body.into() }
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
    /// The server's own explanation: the message of a `Status`, or else the start of the body.
    pub fn message(&self) -> String {
        let json: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let body = String::from_utf8_lossy(&self.body);
        let failed_check = body.lines().find(|line| line.starts_with("[-]"));
        let text = json["message"].as_str().or(failed_check).unwrap_or(body.trim());
        format!("{} {}", self.status.as_u16(), text.chars().take(300).collect::<String>())
            .trim_end()
            .to_owned()
    }

    pub fn success(self) -> Result<Self> {
        if self.status.is_success() { Ok(self) } else { Err(anyhow!(self.message())) }
    }

    pub fn json(self) -> Result<Value> {
        Ok(serde_json::from_slice(&self.success()?.body)?)
    }
}
