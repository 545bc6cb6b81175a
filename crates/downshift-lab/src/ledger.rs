//! The ledger as docs/ledger.md describes it: read for the auditor, and seeded for benchmarks.

use std::io::{BufReader, Read};

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::Scene;
use crate::kube::{Kind, Object};

const CREATED_AT_ONCE: usize = 16;
const PLAIN_LIMIT: usize = 1_040_000;
const GONE: &str = "2026-01-02T00:10:00Z";

/// The JSON of a record that is stored compressed.
pub(crate) fn unpacked(map: &Value) -> Option<String> {
    let packed = BASE64.decode(map["binaryData"]["record.json.gz"].as_str()?);
    let mut json = String::new();
    (GzDecoder::new(&packed.ok()?[..]).read_to_string(&mut json)).ok()?;
    Some(json)
}

/// The record in a ConfigMap, in either form.
pub fn record_in(map: &Value) -> Option<Value> {
    let plain = || Some(map["data"]["record.json"].as_str()?.to_owned());
    serde_json::from_str(&unpacked(map).or_else(plain)?).ok()
}

fn hash(text: &str) -> Uuid {
    Uuid::new_v5(&Uuid::NAMESPACE_URL, text.as_bytes())
}

impl Scene {
    /// A record of an Azure cluster that has gone, in format version 1.
    /// Each machine has left its VM, disk and NIC, for this `reason`. With one, a run has concluded it.
    pub fn gone_cluster(&self, name: &str, machines: usize, reason: &str) -> Value {
        let infra_id = format!("{name}-{}", &hash(name).simple().to_string()[..5]);
        let group = self.azure().group_id(&format!("{name}-{infra_id}"));
        let network = format!("{group}/providers/Microsoft.Network");
        let vnet = format!("{network}/virtualNetworks/{name}-{infra_id}");
        let entries = (0..machines).flat_map(|number| {
            let suffix = hash(&format!("{name}/{number}")).simple().to_string();
            let machine = format!("{name}-workers-q8d4f-{}", &suffix[..8]);
            let parts = [
                ("Vm", "Compute/virtualMachines", ""),
                ("Disk", "Compute/disks", "_OSDisk"),
                ("Nic", "Network/networkInterfaces", "-nic"),
            ];
            parts.map(|(role, kind, ending)| {
                json!({
                    "id": format!("{group}/providers/Microsoft.{kind}/{machine}{ending}"),
                    "role": role, "holder": format!("AzureMachine {machine}"),
                    "since": "2026-01-01T00:00:00Z", "state": "Unverified", "reason": reason,
                })
            })
        });
        let mut record = json!({
            "formatVersion": 1, "deletingSince": "2026-01-02T00:00:00Z",
            "cluster": {
                "namespace": self.namespace(), "name": name, "uid": hash(&infra_id).to_string(), "infraID": infra_id,
                "clusterID": hash(&group).to_string(), "platform": "Azure", "created": "2026-01-01T00:00:00Z",
                "goneSince": GONE, "baseDomain": "clusters.example.test",
                "azure": {
                    "cloud": "AzurePublicCloud", "group": group, "managedIdentity": false, "private": false,
                    "network": [&vnet, format!("{vnet}/subnets/default"), format!("{network}/networkSecurityGroups/{name}-nsg")],
                },
            },
            "labels": {"shard": self.namespace(), "team": "payments", "environment": "production"},
            "entries": Vec::from_iter(entries),
        });
        if !reason.is_empty() {
            record["concluded"] = json!(true);
        }
        record
    }

    /// Stores records in format version 1, or compressed if they are too large for that.
    #[track_caller]
    pub fn seed_ledger(&self, records: impl IntoIterator<Item = Value>) {
        let home = self.ledger_namespace();
        self.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": home}}));
        let map = |record: Value| {
            let name = ["/cluster/namespace", "/cluster/name"].map(|it| record.text(it));
            let name = name.join("/");
            let key = hash(&format!("{name}/{}", record.text("/cluster/uid")));
            let mut map = json!({"metadata": {
                "namespace": home, "name": format!("record-{}", key.simple()),
                "labels": {"downshift/ledger": "true", "app.kubernetes.io/managed-by": "downshift"},
                "annotations": {"downshift/cluster": name},
            }});
            if record["held"] == true {
                map["metadata"]["labels"]["downshift/held"] = json!("true");
            }
            let mut json = record.to_string();
            if json.len() > PLAIN_LIMIT {
                let packed = GzEncoder::new(json.as_bytes(), Compression::default());
                let packed = Vec::from_iter(BufReader::new(packed).bytes().flatten());
                map["binaryData"] = json!({"record.json.gz": BASE64.encode(packed)});
                json = json!({"formatVersion": 2}).to_string();
            }
            map["data"] = json!({"record.json": json});
            map
        };
        self.create_many(Kind::CONFIG_MAP, records.into_iter().map(map));
    }

    /// Creates them side by side.
    #[track_caller]
    pub fn create_many(&self, kind: Kind, objects: impl IntoIterator<Item = Value>) {
        let api = &self.world().api;
        let created =
            stream::iter(objects).map(|it| async move { api.create(kind, it).await.map(drop) });
        self.must(
            created
                .buffer_unordered(CREATED_AT_ONCE)
                .try_collect::<()>(),
        );
    }
}
