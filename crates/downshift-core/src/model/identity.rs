//! Who a cluster is. This outlives its HostedCluster, in the ledger.

use std::collections::BTreeMap;
use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::aws::AwsSite;
use crate::azure::ArmId;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ClusterName {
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

impl fmt::Display for ClusterName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "&'static str")]
pub enum Platform {
    Azure,
    Aws,
    Gcp,
    OpenStack,
    KubeVirt,
    Agent,
    PowerVs,
    IbmCloud,
    None,
    Unknown,
}

impl Platform {
    const NAMES: [(Self, &'static str); 9] = [
        (Self::Azure, "Azure"),
        (Self::Aws, "AWS"),
        (Self::Gcp, "GCP"),
        (Self::OpenStack, "OpenStack"),
        (Self::KubeVirt, "KubeVirt"),
        (Self::Agent, "Agent"),
        (Self::PowerVs, "PowerVS"),
        (Self::IbmCloud, "IBMCloud"),
        (Self::None, "None"),
    ];

    /// Reads `spec.platform.type`.
    pub fn named(text: &str) -> Self {
        let row = Self::NAMES.iter().find(|(_, name)| *name == text);
        row.map_or(Self::Unknown, |(platform, _)| *platform)
    }

    /// Whether downshift has an adapter for its cloud.
    pub fn is_verifiable(self) -> bool {
        matches!(self, Self::Azure | Self::Aws)
    }

    pub fn as_str(self) -> &'static str {
        let row = Self::NAMES.iter().find(|(platform, _)| *platform == self);
        row.map_or("Unknown", |(_, name)| name)
    }
}

impl From<String> for Platform {
    fn from(text: String) -> Self {
        Self::named(&text)
    }
}

impl From<Platform> for &'static str {
    fn from(platform: Platform) -> Self {
        platform.as_str()
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub azure: Option<AzureSite>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aws: Option<AwsSite>,
    /// Whether KubeVirt runs its machines in some cluster other than the management cluster.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub external_infrastructure: bool,
    /// On the Agent platform, the namespace of its hosts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_namespace: Option<String>,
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
            azure: None,
            aws: None,
            external_infrastructure: false,
            agent_namespace: None,
        }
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

    /// Whether the cloud token is minted by the guest API server, and so dies with it.
    pub fn token_needs_guest(&self) -> bool {
        match self.platform {
            Platform::Azure => !self
                .azure
                .as_ref()
                .is_some_and(|site| site.managed_identity),
            Platform::Aws | Platform::Gcp => true,
            _ => false,
        }
    }
}

/// Where a cluster lives in Azure, by its HostedCluster's word.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AzureSite {
    #[serde(default)]
    pub cloud: String,
    pub group: ArmId,
    /// The VNet, subnet and security group that it uses.
    #[serde(default)]
    pub network: Vec<ArmId>,
    #[serde(default)]
    pub managed_identity: bool,
    #[serde(default)]
    pub private: bool,
    /// The DNS zones that its ingress writes `*.apps` in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub zones: Vec<ArmId>,
    /// The name of its private link's zone, where that is not the base domain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link_domain: Option<String>,
    /// The client ID of each component's identity, by the component's name in role assignments.
    #[serde(
        default,
        rename = "clientIDs",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub client_ids: BTreeMap<String, String>,
}

impl AzureSite {
    pub fn in_group(group: ArmId) -> Self {
        Self {
            cloud: String::new(),
            group,
            network: Vec::new(),
            managed_identity: false,
            private: false,
            zones: Vec::new(),
            link_domain: None,
            client_ids: BTreeMap::new(),
        }
    }

    /// Whether `id` is, or holds, the cluster's group or a part of its network.
    pub fn lives_in(&self, id: &ArmId) -> bool {
        self.group == *id || self.network.iter().any(|used| used.is_within(id))
    }

    /// Whether the cluster would lose its home, its network or a DNS zone if `id` were deleted.
    pub fn depends_on(&self, id: &ArmId) -> bool {
        self.lives_in(id) || self.zones.iter().any(|zone| zone.is_within(id))
    }
}
