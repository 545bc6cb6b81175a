//! Who a cluster is. This outlives its HostedCluster, in the ledger.

use derive_more::Display;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Location, Platform};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize, Deserialize)]
#[display("{namespace}{}{name}", if namespace.is_empty() { "" } else { "/" })]
pub struct ClusterName {
    /// Empty for a cluster that is known only by what is left on its hub.
    pub namespace: String,
    pub name: String,
}

impl ClusterName {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    /// Reads `namespace/name`.
    pub fn parse(text: &str) -> Option<Self> {
        let (namespace, name) = text.split_once('/')?;
        (!namespace.is_empty() && !name.is_empty()).then(|| Self::new(namespace, name))
    }

    /// Not reversible: `a-b/c` and `a/b-c` share one.
    pub fn control_plane_namespace(&self) -> String {
        format!("{}-{}", self.namespace, self.name.replace('.', "-"))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    #[serde(flatten)]
    pub name: ClusterName,
    /// The HostedCluster's; unknown if it was gone before anyone looked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    #[serde(rename = "infraID")]
    pub infra_id: String,
    #[serde(
        rename = "clusterID",
        default,
        skip_serializing_if = "String::is_empty"
    )]
    pub cluster_id: String,
    pub platform: Platform,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created: Option<Timestamp>,
    /// When its HostedCluster was first seen to be gone. What is made later is a successor's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gone_since: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub base_domain: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base_domain_prefix: Option<String>,
    /// For what a gone cluster left for others, which is filed under a namespace of downshift's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub maker_namespace: Option<String>,
    #[serde(flatten)]
    pub location: Location,
}

impl Identity {
    /// A cluster of which only the name is known.
    pub fn named(name: ClusterName) -> Self {
        Self {
            name,
            uid: None,
            infra_id: String::new(),
            cluster_id: String::new(),
            platform: Platform::Unknown,
            created: None,
            gone_since: None,
            base_domain: String::new(),
            base_domain_prefix: None,
            maker_namespace: None,
            location: Location::default(),
        }
    }

    /// The namespace on whose behalf its cloud is asked.
    pub fn acts_for(&self) -> &str {
        (self.maker_namespace.as_deref()).unwrap_or(&self.name.namespace)
    }

    /// Whether both name one cluster. Two that lack a UID need not be the same.
    pub fn is(&self, other: &Self) -> bool {
        self.uid == other.uid
            && (self.uid.is_some()
                || (&self.name, &self.infra_id) == (&other.name, &other.infra_id))
    }

    /// Whether something made at this time must be a restored or re-created cluster's.
    pub fn was_gone_by(&self, made: Option<Timestamp>) -> bool {
        const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(2);
        made.zip(self.gone_since)
            .is_some_and(|(made, gone)| made.duration_since(gone) > CLOCK_SKEW)
    }

    /// Whether a machine made at this time was once another copy's, as after a restore. No machine
    /// is made before its HostedCluster, and no clock is this far out.
    pub fn is_predated_by(&self, made: Option<Timestamp>) -> bool {
        const MARGIN: SignedDuration = SignedDuration::from_mins(10);
        (self.created.zip(made))
            .is_some_and(|(created, made)| created.duration_since(made) > MARGIN)
    }

    /// The domain under which its ingress serves routes, in lower case.
    pub fn apps_domain(&self) -> Option<String> {
        let base = self.base_domain.trim_end_matches('.');
        let domain = match self.base_domain_prefix.as_ref().unwrap_or(&self.name.name) {
            _ if base.is_empty() => return None,
            prefix if prefix.is_empty() => format!("apps.{base}"),
            prefix => format!("apps.{prefix}.{base}"),
        };
        Some(domain.to_lowercase())
    }
}
