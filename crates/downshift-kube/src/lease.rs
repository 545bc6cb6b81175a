//! A Lease, held as client-go holds one: it has run out when this process has seen it unchanged for
//! its whole duration, so no two clocks need agree.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease as Stored, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use kube::api::ObjectMeta;
use serde_json::json;
use tokio::time::Instant;
use uuid::Uuid;

use crate::client::ask;
use crate::write::post_params;
use crate::{Kube, KubeError};

pub struct Lease {
    kube: Kube,
    api: Api<Stored>,
    namespace: String,
    name: String,
    identity: String,
    duration: Duration,
    rival: Option<Rival>,
}

/// Another holder, and when its last renewal was first seen.
struct Rival {
    claim: LeaseSpec,
    seen: Instant,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Holder {
    Us,
    Other(String),
}

impl Lease {
    /// `stem` for the whole fleet, and a name of its own for each `shard` of it.
    pub fn name_for(stem: &str, shard: &str) -> String {
        let digest = Uuid::new_v5(&Uuid::NAMESPACE_URL, shard.as_bytes());
        match shard {
            "" => stem.to_owned(),
            _ => format!("{stem}-{:012x}", digest.as_u128() >> 80),
        }
    }

    /// `host` only helps people to find the holder.
    pub fn new(kube: &Kube, namespace: &str, name: &str, host: &str, duration: Duration) -> Self {
        Self {
            kube: kube.clone(),
            api: Api::namespaced(kube.client.clone(), namespace),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            identity: format!("{host}_{}", Uuid::new_v4()),
            duration,
            rival: None,
        }
    }

    pub fn identity(&self) -> &str {
        &self.identity
    }

    pub fn duration(&self) -> Duration {
        self.duration
    }

    fn is_ours(&self, claim: &LeaseSpec) -> bool {
        claim.holder_identity.as_ref() == Some(&self.identity)
    }

    /// The other holder whose time has not run out. One whose Lease was deleted may not know yet.
    fn standing_rival(&mut self, stored: Option<&LeaseSpec>) -> Option<String> {
        if let Some(claim) = stored {
            let is_free = claim.holder_identity.as_deref().is_none_or(str::is_empty);
            if is_free || self.is_ours(claim) {
                self.rival = None;
            } else if self.rival.as_ref().is_none_or(|it| it.claim != *claim) {
                let (claim, seen) = (claim.clone(), Instant::now());
                self.rival = Some(Rival { claim, seen });
            }
        }
        let Rival { claim, seen } = self.rival.as_ref()?;
        let seconds = claim.lease_duration_seconds;
        let seconds = seconds.and_then(|seconds| u64::try_from(seconds).ok());
        let duration = seconds.map_or(self.duration, Duration::from_secs);
        (claim.holder_identity.clone()).filter(|_| seen.elapsed() < duration)
    }

    /// Takes or renews the Lease if it can.
    pub async fn claim(&mut self) -> Result<Holder, KubeError> {
        let stored = ask(self.api.get_opt(&self.name)).await?;
        let before = stored
            .as_ref()
            .map(|it| it.spec.clone().unwrap_or_default());
        if let Some(rival) = self.standing_rival(before.as_ref()) {
            return Ok(Holder::Other(rival));
        }
        let now = Some(MicroTime(Timestamp::now()));
        let mut claim = before.clone().unwrap_or_default();
        if !self.is_ours(&claim) {
            let transitions = claim.lease_transitions.unwrap_or_default();
            claim.lease_transitions = Some(transitions.saturating_add(before.is_some().into()));
            claim.holder_identity = Some(self.identity.clone());
            claim.acquire_time.clone_from(&now);
        }
        claim.renew_time = now;
        claim.lease_duration_seconds = Some(self.duration.as_secs_f64().ceil() as i32);
        match stored {
            Some(stored) => self.replace(stored, claim).await?,
            None => self.create(claim).await?,
        }
        self.rival = None;
        Ok(Holder::Us)
    }

    /// Lets a standby take over without waiting.
    pub async fn release(&self) -> Result<(), KubeError> {
        let mut stored = ask(self.api.get(&self.name)).await?;
        let Some(mut claim) = stored.spec.take().filter(|claim| self.is_ours(claim)) else {
            return Ok(());
        };
        claim.holder_identity = None;
        self.replace(stored, claim).await
    }

    /// The resourceVersion in `stored` lets only one of two candidates win.
    async fn replace(&self, mut stored: Stored, claim: LeaseSpec) -> Result<(), KubeError> {
        stored.spec = Some(claim);
        ask(self.api.replace(&self.name, &post_params(), &stored)).await?;
        Ok(())
    }

    async fn create(&self, claim: LeaseSpec) -> Result<(), KubeError> {
        let lease = Stored {
            metadata: ObjectMeta {
                name: Some(self.name.clone()),
                ..Default::default()
            },
            spec: Some(claim),
        };
        let create = async || ask(self.api.create(&post_params(), &lease)).await;
        match create().await {
            Err(KubeError::NotFound(_)) => {
                let namespace = self.kube.create_namespace(&self.namespace, json!({}));
                namespace.await?;
                create().await.map(drop)
            }
            created => created.map(drop),
        }
    }
}
