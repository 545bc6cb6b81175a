//! AWS: what can be known of a cluster's resources without asking, and what proves them its own.

mod attributes;
mod claims;
mod namesakes;
mod orphans;
mod ownership;
mod warnings;

pub use attributes::{Attributes, cluster_tag};
pub use claims::{instance_search, shared_vpc_search};
use jiff::Timestamp;
pub use namesakes::objection;
pub use ownership::{is_wanted, prove};

use self::claims::{endpoint, endpoint_service, instance, karpenter_instances};
use super::{Facts, Rules, guest};
pub use crate::catalog::aws::{AwsId, AwsKind, AwsSite};
use crate::finalizer::Controller::{ControlPlaneOperator, Karpenter, Operator, Provider};
use crate::finalizer::Guard::{Ordering, Resources, Unverifiable};
use crate::finalizer::{Claims, KARPENTER, Row, entry};
use crate::ledger::Record;
use crate::model::{Identity, Inventory, Layer, Object, Spec};
use crate::phase::Phase;
use crate::resource::{Resource, Role};
use crate::view::View;
use crate::warning::Warning;

#[rustfmt::skip]
const FINALIZERS: &[Row] = &[
    entry("HostedCluster", "hypershift.io/aws-oidc-discovery", Operator, Unverifiable("OIDC documents"), 0),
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
            destroyed_by: ("hypershift", ""),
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

    fn warnings(&self, view: &View, _: bool) -> Vec<Option<Warning>> {
        warnings::all(view)
    }

    fn guest_advice(&self, view: &View) -> Option<String> {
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

    /// The default security group is part of the same clean-up.
    fn guest_claims(&self, view: &View, control_plane: &Object) -> Claims {
        let made = guest::claims(view, control_plane);
        [claims::all_instances(view), made].concat()
    }

    fn observe(&self, record: &mut Record, view: &View, can_ask_cloud: bool, _: Timestamp) {
        orphans::observe(record, view, can_ask_cloud);
    }

    fn take_word_of(&self, record: &mut Record, object: &Object) {
        record.close_reported(|it| it.id.aws().is_some() && claims::reported_deleted(object, it));
    }

    /// AWS protects a security group only while the pool that names it has an instance.
    fn borrower(
        &self,
        fleet: &Inventory,
        cluster: &Identity,
        resource: &Resource,
    ) -> Option<String> {
        let group = (resource.role == Role::SECURITY_GROUP).then(|| resource.id.name())?;
        let pool = fleet.all_of(Layer::NodePool).find(|pool| {
            !pool.is_pool_of(&cluster.name)
                && matches!(&pool.spec, Spec::NodePool { platform, .. }
                    if platform.security_groups.iter().any(|it| it == group))
        })?;
        Some(format!("NodePool {}/{} uses it", pool.namespace, pool.name))
    }
}
