//! Each platform's rules, behind one trait. They are pure: an adapter does the asking.

mod afterwards;
mod agent;
pub mod aws;
pub mod azure;
mod gcp;
mod grounds;
mod guarded;
pub(crate) mod guest;
mod hazard;
mod kubevirt;
mod others;
pub(crate) mod stage;

use jiff::Timestamp;

pub use self::guarded::{Loan, all_guarded, finalizer_row, guarded_by};
pub(crate) use self::guarded::{rows_of, stripped};
pub use self::hazard::Hazard;
use crate::advice::Advice;
use crate::cloud::Owner;
use crate::evidence::Trail;
use crate::finalizer::{Claims, Row};
use crate::ledger::Record;
use crate::model::{ClusterName, Identity, Inventory, Object, Platform};
use crate::phase::Phase;
use crate::resource::{CloudId, Resource, ResourceType};
use crate::view::View;
use crate::warning::Warning;

static ALL: [(Platform, &dyn Rules); 9] = [
    (Platform::Azure, &azure::Azure),
    (Platform::Aws, &aws::Aws),
    (Platform::Gcp, &gcp::Gcp),
    (Platform::KubeVirt, &kubevirt::KubeVirt),
    (Platform::OpenStack, &others::OPENSTACK),
    (Platform::Agent, &agent::Agent),
    (Platform::PowerVs, &others::POWERVS),
    (Platform::IbmCloud, &Facts::PLAIN),
    (Platform::None, &others::NONE),
];

pub fn of(platform: Platform) -> &'static dyn Rules {
    let row = ALL.iter().find(|(name, _)| *name == platform);
    row.map_or(&Facts::PLAIN, |(_, rules)| *rules)
}

impl Identity {
    pub fn rules(&self) -> &'static dyn Rules {
        of(self.platform)
    }

    pub fn token_needs_guest(&self) -> bool {
        self.rules().token_needs_guest(self)
    }
}

pub struct Facts {
    finalizers: &'static [Row],
    /// What gives downshift its cloud's credentials, if it can ask that cloud.
    pub credentials_flag: Option<&'static str>,
    /// The program whose `destroy cluster` removes all that `create cluster` made, and its flags.
    pub destroyed_by: (&'static str, &'static str),
    /// The phase in which its services are waited for, and what they are called.
    pub service_phase: Option<(Phase, &'static str)>,
    /// Whether it gives the guest load balancers and volumes. Elsewhere only a driver that the user
    /// installed does.
    guest_has_cloud: bool,
    guest_has_dns: bool,
    guest_has_registry: bool,
}

impl Facts {
    const PLAIN: Self = Self {
        finalizers: &[],
        credentials_flag: None,
        destroyed_by: ("downshift", ""),
        service_phase: None,
        guest_has_cloud: true,
        guest_has_dns: false,
        guest_has_registry: false,
    };
}

/// The choices that the user makes for `destroy`.
#[derive(Debug, Clone, Default)]
pub struct Teardown {
    /// The group that `--resource-group-name` names.
    pub named_group: Option<String>,
    pub preserve_group: bool,
    pub preserve_iam: bool,
    pub keeps_guest_resources: bool,
    pub dns_zone_group: Option<String>,
    /// Private zones that may be those of a cluster whose base domain is unknown.
    pub unlinked_zones: Vec<CloudId>,
}

/// Another cluster's NodePool that names a resource.
#[derive(Debug, derive_more::Display)]
#[display("NodePool {}/{pool} uses it", cluster.namespace)]
pub struct Borrower {
    pub cluster: ClusterName,
    pub pool: String,
}

/// The defaults are those of a platform whose cloud downshift cannot ask.
#[allow(unused_variables)]
pub trait Rules: Sync {
    fn facts(&self) -> &Facts;

    /// Whether the cloud token is minted by the guest API server, and so dies with it.
    fn token_needs_guest(&self, cluster: &Identity) -> bool {
        false
    }

    /// Where the provider's pod mounts its credential from, if it cannot start without that.
    fn credential_store(&self, cluster: &Identity) -> Option<&'static str> {
        None
    }

    /// The detail and the evidence, if the control plane's own clean-up is failing.
    fn cleanup_failure<'a>(&self, control_plane: &'a Object) -> Option<(&'static str, &'a String)> {
        None
    }

    /// A next step for a blocked object that takes knowledge of the platform.
    fn advise(&self, view: &View, blocked: &Object, trail: &Trail) -> Option<Advice> {
        None
    }

    fn warnings(&self, view: &View, provider_is_failing: bool) -> Vec<Option<Warning>> {
        Vec::new()
    }

    /// What to do about the guest's load balancers and volumes, if it can have any.
    fn guest_advice(&self, view: &View) -> Option<String> {
        let can_have = self.facts().guest_has_cloud && view.cluster.platform != Platform::Unknown;
        can_have.then(|| "Afterwards, delete them in the cloud".to_owned())
    }

    /// Whether the guest's load balancers and volumes outlive the control plane's namespace.
    fn guest_has_cloud(&self, cluster: &Identity) -> bool {
        self.facts().guest_has_cloud
    }

    /// What kubectl calls the cluster's machines, if they run in its control plane's namespace.
    fn machines_in_namespace(&self, view: &View) -> Option<&'static str> {
        None
    }

    /// In words, what the guest makes where downshift cannot look for it.
    fn guest_makes(&self, cluster: &Identity) -> Vec<String> {
        guest::usually_made(self.facts(), cluster, None)
    }

    /// The entries that look for the rest.
    fn guest_searches(&self, cluster: &Identity) -> Vec<Resource> {
        Vec::new()
    }

    /// The entry that looks for volumes which those miss, and which only the guest knows to be its own.
    fn stray_search(&self, cluster: &Identity) -> Option<Resource> {
        None
    }

    /// What the control plane's finalizer guards in a cluster that opted in to the guest's clean-up.
    fn guest_claims(&self, view: &View, control_plane: &Object) -> Claims {
        guest::claims(view, control_plane)
    }

    /// Opens entries for what the cluster's objects guard, and for what its controllers may drop unasked.
    fn observe(&self, record: &mut Record, view: &View, can_ask_cloud: bool, now: Timestamp) {
        guest::observe(record, view)
    }

    /// Closes what a controller says that it deleted. Only for a run that cannot ask the cloud.
    fn take_word_of(&self, record: &mut Record, object: &Object) {}

    /// The cluster's own group, whose absence answers for all that it held.
    fn home(&self, cluster: &Identity) -> Option<Resource> {
        None
    }

    /// Everything that destroying the cluster sets out to delete, besides what finalizers guard.
    fn infrastructure(&self, owner: &Owner, choices: &Teardown) -> Vec<Resource> {
        Vec::new()
    }

    /// The search for machines that no object told of, if they will not go with `infrastructure`.
    fn stray_machines(&self, cluster: &Identity, infrastructure: &[Resource]) -> Option<Resource> {
        None
    }

    /// What would have gone with `group`, and has to be deleted by itself if that is kept.
    fn contents_of(&self, cluster: &Identity, group: &CloudId) -> Vec<Resource> {
        Vec::new()
    }

    /// A resource's row, where its id and role do not tell all.
    fn type_of(&self, cluster: &Identity, resource: &Resource) -> &'static ResourceType {
        resource.kind()
    }

    /// Those that a resource stays for, although the cloud shows it to be this cluster's.
    fn borrowers(
        &self,
        fleet: &Inventory,
        cluster: &Identity,
        resource: &Resource,
    ) -> Vec<Borrower> {
        Vec::new()
    }

    /// Whether a NodePool can name it.
    fn can_be_borrowed(&self, resource: &Resource) -> bool {
        false
    }

    /// Whether `other` may use what `maker` left.
    fn may_use(&self, other: &Identity, maker: &Identity, resource: &Resource) -> bool {
        false
    }

    /// Whether `other` relies on what the operator published for `maker`.
    fn subscribes(&self, other: &Identity, maker: &Identity) -> bool {
        false
    }

    /// The cluster whose swept `group` led to `resource`, if their names prove which it is.
    fn maker_of(&self, sweep: &Identity, group: &CloudId, resource: &Resource) -> Option<Identity> {
        None
    }
}

impl Rules for Facts {
    fn facts(&self) -> &Facts {
        self
    }
}
