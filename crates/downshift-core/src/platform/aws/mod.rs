//! AWS: what can be known of a cluster's resources without asking, and what proves them its own.

mod attributes;
mod claims;
pub mod dns;
pub mod iam;
mod maker;
mod namesakes;
mod orphans;
mod ownership;
pub mod scan;
mod sharing;
pub mod sweep;
pub mod trust;
pub mod untagged;
mod warnings;

pub use attributes::{Attributes, cluster_tag};
pub use claims::{infrastructure, instance_search, shared_vpc_search};
use jiff::Timestamp;
pub use maker::{Maker, deleter};
pub use namesakes::{NO_NAMESPACE, objection};
pub use ownership::{Mark, Proof, guests_may_go, is_wanted, prove};
pub use sharing::{is_issuer_of, uses};

use self::claims::{documents, endpoint, endpoint_service, instance, karpenter_instances};
use self::sharing::PoolsUse;
use super::{Facts, Rules, Teardown, guest};
use crate::advice::{Advice, command};
pub use crate::catalog::aws::{AwsId, AwsKind, AwsSite};
use crate::catalog::aws::{
    KARPENTERS_PROFILE, LEADING_DHCP, LEADING_VPC, LEFT_ENDPOINT, LENT_ROLE, OIDC_DISCOVERY,
    OPERATORS_DOCUMENT, WORKERS_ROLE,
};
use crate::cloud::Owner;
use crate::evidence::{Symptom, Trail};
use crate::finalizer::Controller::{ControlPlaneOperator, Karpenter, Operator, Provider};
use crate::finalizer::Guard::{Ordering, Resources};
use crate::finalizer::{Claims, KARPENTER, Row, entry};
use crate::ledger::Record;
use crate::model::{Identity, Inventory, Layer, Object};
use crate::phase::Phase;
use crate::resource::{Resource, ResourceType, Role};
use crate::view::View;
use crate::warning::Warning;

#[rustfmt::skip]
const FINALIZERS: &[Row] = &[
    entry("HostedCluster", OIDC_DISCOVERY, Operator, Resources(documents), 0),
    entry("HostedControlPlane", KARPENTER, Karpenter, Resources(karpenter_instances), 0),
    entry("AWSMachine", "awsmachine.infrastructure.cluster.x-k8s.io", Provider, Resources(instance), 0),
    entry("AWSCluster", "awscluster.infrastructure.cluster.x-k8s.io", Provider, Ordering, 0),
    entry("AWSEndpointService", "hypershift.openshift.io/control-plane-operator-finalizer", ControlPlaneOperator, Resources(endpoint), 0).of_private_link(),
    entry("AWSEndpointService", "hypershift.openshift.io/hypershift-operator-finalizer", Operator, Resources(endpoint_service), 1).of_private_link(),
];

pub(super) struct Aws;

impl Rules for Aws {
    fn facts(&self) -> &Facts {
        &Facts {
            finalizers: FINALIZERS,
            credentials_flag: Some("--aws-creds"),
            destroyed_by: ("downshift", " --aws-creds FILE"),
            service_phase: Some((
                Phase::WaitingForEndpointServiceDeletion,
                "AWS endpoint services",
            )),
            guest_has_cloud: true,
            guest_has_dns: true,
            guest_has_registry: true,
        }
    }

    fn token_needs_guest(&self, _: &Identity) -> bool {
        true
    }

    fn cleanup_failure<'a>(&self, control_plane: &'a Object) -> Option<(&'static str, &'a String)> {
        let failure = control_plane.condition_is("AWSDefaultSecurityGroupDeleted", false)?;
        let detail = "The default security group cannot be deleted";
        (!warnings::is_tolerated(failure)).then_some((detail, &failure.message))
    }

    fn advise(&self, view: &View, blocked: &Object, trail: &Trail) -> Option<Advice> {
        trail.shows(Symptom::StillInUse)?;
        let site = view.cluster.location.aws.as_ref();
        let region = site
            .map(|it| format!(" --region {}", it.region))
            .unwrap_or_default();
        let ids = blocked.cloud_ids().iter();
        let service = ids
            .filter_map(|it| it.rsplit('.').next())
            .find(|it| it.starts_with("vpce-svc-"));
        let (because, next_step, template, id) = match service {
            Some(service) => (
                "its endpoint service still has a connection",
                "In the management cluster's account, find the endpoint, then delete or reject it. Removing the finalizer would leak the service",
                "aws ec2 describe-vpc-endpoint-connections --filters Name=service-id,Values={}",
                service,
            ),
            None if blocked.layer() == Layer::ControlPlane => (
                "a network interface or another group's rule still uses it",
                "Find what that is, and remove it",
                "aws ec2 describe-network-interfaces --filters Name=group-id,Values={}",
                site?.default_group.as_deref()?,
            ),
            None => return None,
        };
        Some(Advice::new(
            because,
            next_step,
            command(template, &[id]).map(|it| it + &region),
        ))
    }

    fn warnings(&self, view: &View, _: bool) -> Vec<Option<Warning>> {
        warnings::all(view)
    }

    fn guest_advice(&self, view: &View) -> Option<String> {
        if view.opted_in_to_guest_cleanup() && view.cluster.location.is_known() {
            return Some(String::from(
                "Given --aws-creds, downshift unstick deletes the load balancers; it deletes the \
                 volumes only with --delete-guest-data",
            ));
        }
        let tagged = match view.cluster.infra_id.as_str() {
            "" => String::new(),
            _ => format!(" tagged {}=owned", cluster_tag(view.cluster)),
        };
        Some(format!(
            "Afterwards, delete the load balancers{tagged}. Volumes have that tag too, and may hold data that was meant to stay"
        ))
    }

    fn guest_makes(&self, cluster: &Identity) -> Vec<String> {
        // The registry's operator cuts a name to this length, and may pad a shorter one.
        let name = |site: &AwsSite| format!("{}-image-registry-{}", cluster.infra_id, site.region);
        let bucket = cluster
            .location
            .aws
            .as_ref()
            .map(|site| format!("{:.62}*", name(site)));
        guest::usually_made(self.facts(), cluster, bucket)
    }

    fn guest_searches(&self, cluster: &Identity) -> Vec<Resource> {
        Vec::from_iter(claims::search_entry(cluster, AwsKind::TaggedByGuest))
    }

    /// The default security group is part of the same clean-up.
    fn guest_claims(&self, view: &View, control_plane: &Object) -> Claims {
        let made = match claims::search_entry(view.cluster, AwsKind::TaggedByGuest) {
            _ if guest::reports_clean(control_plane) => Vec::new(),
            Some(search) => vec![(search.id, search.role)],
            None => guest::claims(view, control_plane),
        };
        [claims::all_instances(view), made].concat()
    }

    fn observe(&self, record: &mut Record, view: &View, can_ask_cloud: bool, _: Timestamp) {
        orphans::observe(record, view, can_ask_cloud);
    }

    fn take_word_of(&self, record: &mut Record, object: &Object) {
        if let Some(is_reported) = claims::reported_deleted(object) {
            record.close_reported(|it| it.id.aws().is_some() && is_reported(it));
        }
    }

    fn infrastructure(&self, owner: &Owner, choices: &Teardown) -> Vec<Resource> {
        let mut searches = infrastructure(owner.cluster(), AwsKind::TaggedInfrastructure);
        if !choices.preserve_iam {
            searches.extend(infrastructure(owner.cluster(), AwsKind::TaggedIam));
        }
        searches
    }

    fn type_of(&self, cluster: &Identity, resource: &Resource) -> &'static ResourceType {
        match resource.id.aws() {
            _ if resource.role == Role::VPC_ENDPOINT && resource.is_infrastructure() => {
                &LEFT_ENDPOINT
            }
            Some(id) if id.kind() == AwsKind::IamRole && iam::is_lent(id.name()) => &LENT_ROLE,
            Some(id) if id.kind() == AwsKind::IamRole && iam::is_workers(id.name()) => {
                &WORKERS_ROLE
            }
            Some(id) if id.kind() == AwsKind::Vpc && cluster.uid.is_none() => &LEADING_VPC,
            Some(id) if id.kind() == AwsKind::DhcpOptions && cluster.uid.is_none() => &LEADING_DHCP,
            Some(id)
                if id.kind() == AwsKind::Profile
                    && iam::is_karpenters_profile(&cluster.infra_id, id.name()) =>
            {
                &KARPENTERS_PROFILE
            }
            Some(id) if id.kind() == AwsKind::Document && !resource.is_infrastructure() => {
                &OPERATORS_DOCUMENT
            }
            _ => resource.kind(),
        }
    }

    fn borrowers(
        &self,
        fleet: &Inventory,
        cluster: &Identity,
        resource: &Resource,
    ) -> Vec<super::Borrower> {
        let pools = |it| sharing::borrowing_pools(fleet, cluster, it);
        (resource.id.aws().and_then(PoolsUse::of)).map_or_else(Vec::new, pools)
    }

    fn can_be_borrowed(&self, resource: &Resource) -> bool {
        resource.id.aws().and_then(PoolsUse::of).is_some()
    }

    fn may_use(&self, other: &Identity, maker: &Identity, resource: &Resource) -> bool {
        (resource.id.aws()).is_some_and(|id| uses(other, maker, id, None))
    }

    fn subscribes(&self, other: &Identity, maker: &Identity) -> bool {
        sharing::subscribes(other, maker)
    }
}
