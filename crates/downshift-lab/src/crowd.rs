//! For benchmarks: a large fleet made quickly, and a fine stopwatch.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::kube::{Kind, Object, Ref};
use crate::names::control_plane_namespace;
use crate::wait::PATIENCE;
use crate::{Cluster, Scene, StandIn};

const COPIED_AT_ONCE: usize = 8;
/// Lets the API server and the lab keep up with etcd.
const BATCH: usize = 50;

/// Owners come first, or the garbage collector would take what they own.
const KINDS: [Kind; 14] = [
    Kind::NAMESPACE,
    Kind::HOSTED_CLUSTER,
    Kind::NODE_POOL,
    Kind::CLUSTER,
    Kind::HOSTED_CONTROL_PLANE,
    Kind::AZURE_CLUSTER,
    Kind::MACHINE_DEPLOYMENT,
    Kind::MACHINE_SET,
    Kind::MACHINE,
    Kind::AZURE_MACHINE,
    Kind::SECRET,
    Kind::DEPLOYMENT,
    Kind::REPLICA_SET,
    Kind::POD,
];

impl Scene {
    /// Copies a live cluster's Kubernetes objects straight into etcd, once for each name. The copies
    /// have nothing in the cloud, and no stand-in acts on them. The model's name must occur in its
    /// objects only as its name.
    #[track_caller]
    pub fn copy(&self, model: &Cluster, names: &[String]) {
        for name in names {
            let home = control_plane_namespace(self.namespace(), name);
            for stand_in in StandIn::ALL {
                self.world().switch(&home, stand_in, false);
            }
        }
        self.must(async {
            let objects = self.objects_of(model).await?;
            let http = reqwest::Client::builder().no_proxy().tls_certs_only([]);
            let http = http.build()?;
            for batch in names.chunks(BATCH) {
                stream::iter(batch)
                    .map(|name| self.copy_as(&http, &objects, &model.name, name))
                    .buffer_unordered(COPIED_AT_ONCE)
                    .try_collect::<()>()
                    .await?;
                self.world().mirror.catch_up().await?;
            }
            Ok(())
        });
    }

    /// Each object with its UID, as the text that etcd holds.
    async fn objects_of(&self, model: &Cluster) -> Result<Vec<(Ref, String, String)>> {
        let api = &self.world().api;
        let mut objects = Vec::new();
        for kind in KINDS {
            let found = match kind {
                Kind::NAMESPACE => vec![model.namespace_object()],
                Kind::HOSTED_CLUSTER => vec![model.hosted_cluster()],
                Kind::NODE_POOL => (0..model.pools.len())
                    .map(|it| model.node_pool(it))
                    .collect(),
                _ => {
                    let listed = api.list(kind, &model.control_plane_namespace).await?;
                    listed.iter().map(|it| Ref::of(kind, it)).collect()
                }
            };
            for target in found {
                let mut object = api.get(&target).await?.unwrap_or_default();
                object["metadata"]["resourceVersion"].take();
                objects.push((target, object.uid().to_owned(), object.to_string()));
            }
        }
        Ok(objects)
    }

    async fn copy_as(
        &self,
        http: &reqwest::Client,
        objects: &[(Ref, String, String)],
        model: &str,
        name: &str,
    ) -> Result<()> {
        let url = format!("{}/v3/kv/put", self.world().etcd.url());
        for (target, _, text) in objects {
            let mut text = text.replace(model, name);
            for (_, uid, _) in objects {
                if text.contains(uid) {
                    let own = Uuid::new_v5(&uid.parse()?, name.as_bytes());
                    text = text.replace(uid, &own.to_string());
                }
            }
            let key = target.key().replace(model, name);
            let put = json!({"key": BASE64.encode(key), "value": BASE64.encode(text)});
            http.post(&url)
                .json(&put)
                .send()
                .await?
                .error_for_status()?;
        }
        Ok(())
    }

    /// The time from the start of `act` until etcd holds a version of `target` that is `ready`.
    #[track_caller]
    pub fn time(
        &self,
        act: impl FnOnce(),
        target: &Ref,
        ready: impl Fn(&Value) -> bool,
    ) -> Duration {
        let started = Instant::now();
        act();
        self.must(async {
            while !self
                .world()
                .mirror
                .find(target)
                .is_some_and(|it| ready(&it))
            {
                ensure!(started.elapsed() < PATIENCE, "{target} did not change");
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            Ok(started.elapsed())
        })
    }
}
