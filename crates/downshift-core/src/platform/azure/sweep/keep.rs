//! Why a candidate is not deleted.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "code")]
pub enum Keep {
    /// Named by `--keep-group`.
    KeepListed,
    HoldsDnsZone,
    Protected,
    HoldsProtected {
        resource: String,
    },
    /// A role assignment that a cluster with the same identity uses, or may.
    SharedRole {
        why: String,
    },
    UsedByCluster {
        cluster: String,
    },
    SharesKeyWithCluster {
        cluster: String,
    },
    /// That management cluster may still run, and we cannot see its guests.
    ManagementGroupSurvives {
        group: String,
    },
    /// A VNet or NSG group, whose cluster's other group stays.
    NeededByGroup {
        group: String,
    },
    TooYoung {
        created: Timestamp,
    },
    UnknownAge,
    Locked {
        lock: String,
    },
    Managed {
        owner: String,
    },
    /// Something that might protect it could not be read.
    Unverified {
        error: String,
    },
    SharesKeyWithGroup {
        group: String,
    },
    /// Its external-dns ownership record names this control-plane namespace.
    ClaimedByNamespace {
        namespace: String,
    },
    /// The apex, an SOA or a delegation.
    ZoneStructure,
    NotAClusterRecord,
    /// Only its name ties it to the cluster.
    NoOwnershipRecord,
    /// Its metadata says that another cluster's ingress wrote it.
    WrittenByCluster {
        #[serde(rename = "infraID")]
        infra_id: String,
    },
    /// It changed after it was listed, so someone is using it.
    Rewritten,
    /// A private link service that an endpoint still uses.
    Connected {
        connection: String,
    },
    /// Only the ledger's groups were asked for.
    NotInLedger,
}

impl fmt::Display for Keep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::KeepListed => write!(f, "named by --keep-group"),
            Self::HoldsDnsZone => write!(f, "holds a DNS zone in use"),
            Self::Protected => write!(f, "tagged DO-NOT-DELETE or do-not-delete"),
            Self::HoldsProtected { resource } => {
                write!(f, "holds {resource:?}, which is tagged as protected")
            }
            Self::SharedRole { why } => f.write_str(why),
            Self::NoOwnershipRecord => write!(
                f,
                "nothing but its name shows whose it is; delete it by hand if it is this cluster's"
            ),
            Self::WrittenByCluster { infra_id } => {
                write!(f, "written by the ingress of cluster {infra_id:?}")
            }
            Self::UsedByCluster { cluster } => write!(f, "used by HostedCluster {cluster}"),
            Self::SharesKeyWithCluster { cluster } => {
                write!(f, "shares its key with HostedCluster {cluster}")
            }
            Self::ManagementGroupSurvives { group } => write!(
                f,
                "shares its key with management group {group}, which stays"
            ),
            Self::NeededByGroup { group } => write!(f, "needed by group {group}, which stays"),
            Self::TooYoung { created } => write!(f, "created {created:.0}, within the TTL"),
            Self::UnknownAge => write!(f, "Azure gives no creation time"),
            Self::Locked { lock } => write!(f, "locked: {lock:?}"),
            Self::Managed { owner } => write!(f, "managed by {owner:?}, which is not proved gone"),
            Self::Unverified { error } => write!(f, "could not be checked: {error}"),
            Self::SharesKeyWithGroup { group } => {
                write!(f, "shares its key with group {group}, which stays")
            }
            Self::ClaimedByNamespace { namespace } => {
                write!(f, "external-dns holds it for namespace {namespace:?}")
            }
            Self::ZoneStructure => write!(f, "apex, SOA and NS records are never deleted"),
            Self::NotAClusterRecord => write!(f, "not a record that a cluster writes"),
            Self::Rewritten => write!(f, "rewritten since it was listed"),
            Self::Connected { connection } => write!(f, "in use by connection {connection:?}"),
            Self::NotInLedger => write!(f, "no sweep has set out to delete it"),
        }
    }
}
