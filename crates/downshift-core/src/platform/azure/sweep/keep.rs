//! Why a candidate is not deleted.

use derive_more::Display;
use jiff::Timestamp;
use serde::Serialize;

#[derive(Debug, Clone, PartialEq, Eq, Display, Serialize)]
#[serde(tag = "code")]
pub enum Keep {
    #[display("named by --keep-group")]
    KeepListed,
    #[display("holds a DNS zone in use")]
    HoldsDnsZone,
    #[display("tagged DO-NOT-DELETE or do-not-delete")]
    Protected,
    #[display("holds {resource:?}, which is tagged as protected")]
    HoldsProtected { resource: String },
    /// A role assignment that a cluster with the same identity uses, or may.
    #[display("{why}")]
    SharedRole { why: String },
    #[display("used by HostedCluster {cluster}")]
    UsedByCluster { cluster: String },
    #[display("shares its key with HostedCluster {cluster}")]
    SharesKeyWithCluster { cluster: String },
    /// That management cluster may still run, and we cannot see its guests.
    #[display("shares its key with management group {group}, which stays")]
    ManagementGroupSurvives { group: String },
    /// A VNet or NSG group, whose cluster's other group stays.
    #[display("needed by group {group}, which stays")]
    NeededByGroup { group: String },
    #[display("created {created:.0}, within the TTL")]
    TooYoung { created: Timestamp },
    #[display("Azure gives no creation time")]
    UnknownAge,
    #[display("locked: {lock:?}")]
    Locked { lock: String },
    #[display("managed by {owner:?}, which is not proved gone")]
    Managed { owner: String },
    /// Something that might protect it could not be read.
    #[display("could not be checked: {error}")]
    Unverified { error: String },
    #[display("shares its key with group {group}, which stays")]
    SharesKeyWithGroup { group: String },
    /// Its external-dns ownership record names this control-plane namespace.
    #[display("external-dns holds it for namespace {namespace:?}")]
    ClaimedByNamespace { namespace: String },
    #[display("apex, SOA and NS records are never deleted")]
    ZoneStructure,
    #[display("not a record that a cluster writes")]
    NotAClusterRecord,
    #[display("nothing but its name shows whose it is; delete it by hand if it is this cluster's")]
    NoOwnershipRecord,
    /// Its metadata says that another cluster's ingress wrote it.
    #[display("written by the ingress of cluster {infra_id:?}")]
    WrittenByCluster {
        #[serde(rename = "infraID")]
        infra_id: String,
    },
    /// It changed after it was listed, so someone is using it.
    #[display("rewritten since it was listed")]
    Rewritten,
    /// A private link service that an endpoint still uses.
    #[display("in use by connection {connection:?}")]
    Connected { connection: String },
    /// Only the ledger's groups were asked for.
    #[display("no sweep has set out to delete it")]
    NotInLedger,
    #[display("{why}")]
    NotInPlan { why: String },
}
