//! What settling a resource asks of anything but the cloud.

use std::ops::Deref;

use downshift_core::approval::Approval;
use downshift_core::cloud::{Consent, Owner};
use downshift_core::ledger::Record;
use downshift_core::model::{ClusterName, Identity, Inventory, Kind};
use downshift_core::resource::Resource;
use downshift_kube::KubeError;
use jiff::Timestamp;

use super::Turns;

/// Why a resource stays although the cloud shows it to be the cluster's.
pub enum Reprieve {
    /// The user keeps it for good.
    Kept(String),
    /// It goes with its last user.
    Borrowed(String),
    /// A user may be out of sight.
    Unknown(String),
}

impl Reprieve {
    /// For a NodePool of these contexts that names it, unless the pool's cluster `has_left`.
    pub fn for_pools(
        contexts: impl IntoIterator<Item: Deref<Target = Inventory>>,
        has_left: impl Fn(&ClusterName) -> bool,
        cluster: &Identity,
        resource: &Resource,
    ) -> Option<Self> {
        let (rules, mut gap) = (cluster.rules(), None);
        for pools in contexts {
            let borrowers = rules.borrowers(&pools, cluster, resource);
            if let Some(borrower) = borrowers.iter().find(|it| !has_left(&it.cluster)) {
                return Some(Self::Borrowed(borrower.to_string()));
            }
            gap = gap.or_else(|| pools.gap(&Kind::NODE_POOL, "").map(str::to_owned));
        }
        let why = gap.filter(|_| rules.can_be_borrowed(resource))?;
        Some(Self::Unknown(format!(
            "cannot see every NodePool that may use it: {why}"
        )))
    }
}

pub trait Surroundings: Sync {
    /// Whether a deletion needs a ledger entry first.
    const HAS_LEDGER: bool;

    fn now(&self) -> Timestamp;

    fn turns(&self) -> &Turns;

    /// All that the proof of one resource of `record` rests on, besides the cloud's word.
    /// `consent` is the record's own, without the user's word on data.
    fn owner_of(
        &self,
        cluster: &Identity,
        record: &Record,
        consent: Consent,
        resource: &Resource,
    ) -> impl Future<Output = Result<Owner, KubeError>> + Send;

    fn reprieve(&self, cluster: &Identity, resource: &Resource) -> Option<Reprieve>;

    /// Whether the user has checked the records that came back from the ledger's copy.
    fn trusts_copy(&self) -> bool {
        false
    }

    /// The saved plan that the run keeps to.
    fn approval(&self) -> Option<&Approval>;

    /// Notes that a resource stays for another cluster that uses it.
    fn leave(
        &self,
        maker: &Identity,
        resource: &Resource,
        why: &str,
    ) -> impl Future<Output = Result<(), KubeError>> + Send;
}
