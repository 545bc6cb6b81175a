//! etcd, mostly through its JSON gateway: what is really stored, whatever the API server shows.

use std::io::BufRead;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use serde_json::{Value, json};

use super::{Kind, Object, Ref, parse};

/// A zero byte in base64. As both ends of a range, it means every key.
const EVERY_KEY: &str = "AA==";
/// etcd's limit for one transaction.
const MOST_OPERATIONS: usize = 128;
/// etcd's limit for one request is 1.5 MiB.
const MOST_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Etcd {
    http: reqwest::Client,
    grpc: reqwest::Client,
    url: String,
}

/// One write to one key.
pub struct Change<'a> {
    pub key: String,
    pub revision: u64,
    /// The writes of one transaction share a revision, and come in one message.
    pub ends_revision: bool,
    /// In base64, since most values are never looked at. `None` for a deletion.
    encoded: Option<&'a str>,
}

impl Change<'_> {
    pub fn object(&self) -> Result<Option<Value>> {
        self.encoded.map(decode_object).transpose()
    }
}

impl Etcd {
    pub fn new(url: String) -> Result<Self> {
        let client = || reqwest::Client::builder().no_proxy().tls_certs_only([]);
        Ok(Self {
            http: client().build()?,
            grpc: client().http2_prior_knowledge().build()?,
            url,
        })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The number of the latest write. Kubernetes shows these numbers as `resourceVersion`.
    pub async fn revision(&self) -> Result<u64> {
        let answer = self.call("kv/range", json!({"key": EVERY_KEY})).await?;
        Ok(answer.text("/header/revision").parse()?)
    }

    pub async fn keys(&self) -> Result<Vec<String>> {
        let range = json!({"key": EVERY_KEY, "range_end": EVERY_KEY, "keys_only": true});
        self.call("kv/range", range)
            .await?
            .items("/kvs")
            .iter()
            .map(decode_key)
            .collect()
    }

    /// Removes these namespaces and all that is in them, past finalizers and controllers.
    pub async fn purge(&self, is_doomed: impl Fn(&str) -> bool) -> Result<()> {
        let prefix = Kind::NAMESPACE.key_prefix();
        let mut keys = self.keys().await?;
        keys.retain(|key| {
            let namespace = key.strip_prefix(&prefix).or(key.rsplit('/').nth(1));
            namespace.is_some_and(&is_doomed)
        });
        // Namespaces first, so that no controller can replace what goes from them.
        keys.sort_by_key(|key| !key.starts_with(&prefix));
        for batch in keys.chunks(MOST_OPERATIONS) {
            let delete = |key| json!({"request_delete_range": {"key": BASE64.encode(key)}});
            let deletes: Value = batch.iter().map(delete).collect();
            self.call("kv/txn", json!({"success": deletes})).await?;
        }
        Ok(())
    }

    /// Stores objects in this order, in as few transactions as etcd allows.
    ///
    /// This speaks gRPC, since the JSON gateway would take most of a large fleet's time to set up.
    /// The fields' numbers are in etcd-io/etcd `etcdserver/etcdserverpb/rpc.proto`.
    pub async fn put_all(&self, objects: &[(Ref, String)]) -> Result<()> {
        for batch in objects.chunks(MOST_OPERATIONS) {
            let mut transaction = Vec::new();
            for (target, json) in batch {
                if transaction.len() + json.len() > MOST_BYTES {
                    self.commit(&std::mem::take(&mut transaction)).await?;
                }
                let put = [field(1, target.key().as_bytes()), field(2, json.as_bytes())].concat();
                // `TxnRequest.success`, and in it `RequestOp.request_put`.
                transaction.extend_from_slice(&field(2, &field(2, &put)));
            }
            self.commit(&transaction).await?;
        }
        Ok(())
    }

    async fn commit(&self, transaction: &[u8]) -> Result<()> {
        let length = u32::try_from(transaction.len())?.to_be_bytes();
        let request = self.grpc.post(format!("{}/etcdserverpb.KV/Txn", self.url));
        let request = request.header("content-type", "application/grpc");
        let request = request.body([&[0][..], &length, transaction].concat());
        let answer = request.send().await?.error_for_status()?;
        let refusal = answer.headers().get("grpc-message").cloned();
        // Only a success has a body.
        let is_stored = !answer.bytes().await?.is_empty();
        ensure!(is_stored, "etcd refused a transaction: {refusal:?}");
        Ok(())
    }

    /// Edits a stored object, even in fields that the API server lets nobody write.
    pub async fn rewrite(&self, target: &Ref, edit: impl Fn(&mut Value)) -> Result<()> {
        let key = BASE64.encode(target.key());
        loop {
            let found = self.call("kv/range", json!({"key": key})).await?;
            let Some(stored) = found.items("/kvs").first() else {
                return Ok(());
            };
            let mut object = decode_object(stored.text("/value"))?;
            edit(&mut object);
            let swap = json!({
                "compare": [{"key": key, "target": "MOD", "result": "EQUAL", "mod_revision": stored["mod_revision"]}],
                "success": [{"request_put": {"key": key, "value": BASE64.encode(object.to_string())}}],
            });
            if self.call("kv/txn", swap).await?["succeeded"] == true {
                return Ok(());
            }
        }
    }

    /// Hands over every write from revision `from` on, in order, until the connection ends.
    pub async fn follow(
        &self,
        from: u64,
        mut on_change: impl FnMut(Change) -> Result<()>,
    ) -> Result<()> {
        let watch = json!({"create_request": {"key": EVERY_KEY, "range_end": EVERY_KEY, "start_revision": from}});
        let mut response = self.open("watch", watch).await?;
        let mut line = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            let mut rest = &chunk[..];
            while rest.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
                let message: Value = parse(&std::mem::take(&mut line))?;
                let mut events = message.items("/result/events").iter().peekable();
                while let Some(event) = events.next() {
                    let revision = event.text("/kv/mod_revision");
                    on_change(Change {
                        key: decode_key(&event["kv"])?,
                        revision: revision.parse()?,
                        ends_revision: events
                            .peek()
                            .is_none_or(|it| it.text("/kv/mod_revision") != revision),
                        encoded: (event["type"] != "DELETE").then(|| event.text("/kv/value")),
                    })?;
                }
            }
        }
        Ok(())
    }

    async fn open(&self, method: &str, body: Value) -> Result<reqwest::Response> {
        let request = self
            .http
            .post(format!("{}/v3/{method}", self.url))
            .json(&body);
        Ok(request.send().await?.error_for_status()?)
    }

    async fn call(&self, method: &str, body: Value) -> Result<Value> {
        Ok(self.open(method, body).await?.json().await?)
    }
}

/// A length-delimited field of a protocol buffer.
fn field(number: u8, content: &[u8]) -> Vec<u8> {
    let (mut encoded, mut length) = (vec![(number << 3) | 2], content.len());
    while length >= 0x80 {
        encoded.push(length as u8 | 0x80);
        length >>= 7;
    }
    encoded.push(length as u8);
    encoded.extend_from_slice(content);
    encoded
}

fn decode_key(pair: &Value) -> Result<String> {
    Ok(String::from_utf8(BASE64.decode(pair.text("/key"))?)?)
}

fn decode_object(encoded: &str) -> Result<Value> {
    parse(&BASE64.decode(encoded)?).context("etcd holds an object that is not JSON")
}
