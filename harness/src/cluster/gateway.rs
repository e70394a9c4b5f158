//! Asks one etcd member things, through its JSON gateway. What is used here is the same from etcd 3.4 to 3.7.

use std::{cell::Cell, io::Write, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, Client, Elected, LIMIT, Status, Stream};

const HANDOVER_LIMIT: Duration = Duration::from_secs(5);
const CHANGE_LIMIT: Duration = Duration::from_secs(5);
const QUICK: Duration = Duration::from_secs(1);

pub struct Gateway(pub Client);

pub struct Member {
    pub id: u64,
    /// Empty until it has started.
    pub name: String,
    pub peer_url: String,
    pub is_learner: bool,
}

/// A key as of a revision.
#[derive(Clone)]
pub struct KeyChange {
    pub key: String,
    pub revision: u64,
    pub is_deletion: bool,
}

/// The parts of a range's reply, and of each of a watch's, that say what changed.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Keys {
    header: Value,
    kvs: Vec<KeyValue>,
    events: Vec<KeyEvent>,
    canceled: bool,
}

#[derive(Deserialize)]
struct KeyEvent {
    r#type: Option<String>,
    kv: KeyValue,
}

#[derive(Deserialize)]
struct KeyValue {
    key: String,
    mod_revision: String,
    #[serde(default)]
    value: String,
}

/// One line of a stream. Without a result it is an error.
#[derive(Deserialize)]
struct Line<T> {
    result: Option<T>,
}

impl KeyValue {
    fn changed(&self, is_deletion: bool) -> Result<KeyChange> {
        let key = String::from_utf8(BASE64_STANDARD.decode(&self.key)?)?;
        Ok(KeyChange { key, revision: self.mod_revision.parse()?, is_deletion })
    }
}

/// The keys that begin with a prefix, whose last character is ASCII.
fn range(prefix: &str) -> Value {
    let mut end = prefix.as_bytes().to_vec();
    end.last_mut().into_iter().for_each(|last| *last += 1);
    json!({"key": BASE64_STANDARD.encode(prefix), "range_end": BASE64_STANDARD.encode(end)})
}

impl Gateway {
    pub(super) async fn post(&self, path: &str, body: Value, limit: Duration) -> Result<Value> {
        self.0.call(&Call::post(format!("/v3/{path}"), &body), limit).await?.json()
    }

    async fn open(&self, path: &str, body: Value) -> Result<Stream> {
        let stream = self.0.send(&Call::post(format!("/v3/{path}"), &body), &Cell::default()).await?;
        if !stream.response.status().is_success() {
            bail!(stream.finish().await?.message());
        }
        Ok(stream)
    }

    pub async fn version(&self) -> Result<String> {
        Ok(self.post("maintenance/status", json!({}), QUICK).await?["version"]
            .as_str()
            .unwrap_or_default()
            .to_owned())
    }

    /// It works only once the member has all that its leader has committed.
    pub async fn read_with_quorum(&self, limit: Duration) -> Result<()> {
        self.post("kv/range", range("chaos"), limit).await.map(drop)
    }

    pub async fn members(&self) -> Result<Vec<Member>> {
        let reply = self.post("cluster/member/list", json!({}), QUICK).await?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let member = |member: &Value| Member {
            id: number(&member["ID"]),
            name: text(&member["name"]),
            peer_url: text(&member["peerURLs"][0]),
            is_learner: member["isLearner"] == true,
        };
        Ok(reply["members"].as_array().into_iter().flatten().map(member).collect())
    }

    pub async fn add_learner(&self, peer_url: &str) -> Result<()> {
        self.post("cluster/member/add", json!({"peerURLs": [peer_url], "isLearner": true}), CHANGE_LIMIT)
            .await
            .map(drop)
    }

    pub async fn promote(&self, id: u64) -> Result<()> {
        self.post("cluster/member/promote", json!({"ID": id.to_string()}), CHANGE_LIMIT).await.map(drop)
    }

    pub async fn remove(&self, id: u64) -> Result<()> {
        self.post("cluster/member/remove", json!({"ID": id.to_string()}), CHANGE_LIMIT).await.map(drop)
    }

    /// Writes what `etcdctl snapshot save` would.
    pub async fn snapshot(&self, file: &mut impl Write) -> Result<()> {
        let mut stream = self.open("maintenance/snapshot", json!({})).await?;
        while let Some(line) = stream.line().await? {
            let part = serde_json::from_slice::<Line<Value>>(&line)?
                .result
                .context("etcd broke the snapshot off")?;
            file.write_all(&BASE64_STANDARD.decode(part["blob"].as_str().unwrap_or_default())?)?;
        }
        Ok(())
    }

    /// Those under a prefix, and the revision at which they were read.
    pub async fn keys(&self, prefix: &str) -> Result<(Vec<KeyChange>, u64)> {
        let mut request = range(prefix);
        request["keys_only"] = true.into();
        let reply = self.0.call(&Call::post("/v3/kv/range", &request), LIMIT).await?.success()?;
        let Keys { header, kvs, .. } = serde_json::from_slice(&reply.body)?;
        Ok((kvs.iter().map(|kv| kv.changed(false)).collect::<Result<_>>()?, number(&header["revision"])))
    }

    /// Those under a prefix, each with its value in base64.
    pub async fn values(&self, prefix: &str) -> Result<Vec<(KeyChange, String)>> {
        let reply = self.0.call(&Call::post("/v3/kv/range", &range(prefix)), LIMIT).await?.success()?;
        let Keys { kvs, .. } = serde_json::from_slice(&reply.body)?;
        kvs.into_iter().map(|kv| Ok((kv.changed(false)?, kv.value))).collect()
    }

    /// Puts values in base64, and deletes the keys that have none, all at once. Returns the revision.
    pub async fn write(&self, changes: &[(&str, Option<&str>)]) -> Result<u64> {
        let operation = |(key, value): &(&str, Option<&str>)| match (BASE64_STANDARD.encode(key), value) {
            (key, Some(value)) => json!({"request_put": {"key": key, "value": value}}),
            (key, None) => json!({"request_delete_range": {"key": key}}),
        };
        let all: Vec<Value> = changes.iter().map(operation).collect();
        Ok(number(&self.post("kv/txn", json!({"success": all}), LIMIT).await?["header"]["revision"]))
    }

    /// Hands over each change under a prefix after a revision, until the stream ends.
    pub async fn watch(&self, prefix: &str, after: u64, mut take: impl FnMut(KeyChange)) -> Result<()> {
        let mut request = range(prefix);
        request["start_revision"] = (after + 1).to_string().into();
        let mut stream = self.open("watch", json!({"create_request": request})).await?;
        while let Some(line) = stream.line().await? {
            let keys = serde_json::from_slice::<Line<Keys>>(&line)?.result.context("etcd ended the watch")?;
            ensure!(!keys.canceled, "etcd cancelled the watch");
            for event in keys.events {
                take(event.kv.changed(event.r#type.as_deref() == Some("DELETE"))?);
            }
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl Elected for Gateway {
    async fn status(&self) -> Result<Status> {
        let reply = self.post("maintenance/status", json!({}), QUICK).await?;
        Ok(Status {
            id: number(&reply["header"]["member_id"]),
            leader: number(&reply["leader"]),
            term: number(&reply["raftTerm"]),
            cluster_id: number(&reply["header"]["cluster_id"]),
            db_size: number(&reply["dbSize"]),
            is_full: reply["errors"].to_string().contains("NOSPACE"),
        })
    }

    /// etcd puts no deadline of its own on it.
    async fn hand_over(&self, to: u64) -> Result<()> {
        self.post("maintenance/transfer-leadership", json!({"targetID": to.to_string()}), HANDOVER_LIMIT)
            .await
            .map(drop)
    }
}

/// The gateway writes 64-bit numbers as strings, and leaves out zeros.
fn number(value: &Value) -> u64 {
    value.as_str().and_then(|text| text.parse().ok()).unwrap_or(0)
}
