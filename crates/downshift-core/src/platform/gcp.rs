//! GCP, which downshift cannot ask.

use jiff::Timestamp;

use super::guarded::{described, guarded_by_some, opaque};
use super::{Facts, Rules, guest, stage};
use crate::finalizer::Controller::{ControlPlaneOperator, Operator, Provider};
use crate::finalizer::Guard::{Ordering, Resources, Unverifiable};
use crate::finalizer::{Claims, Row, entry};
use crate::ledger::Record;
use crate::model::{Identity, Layer, Object};
use crate::phase::Phase;
use crate::view::View;
use crate::warning::{Warning, WarningCode};

#[rustfmt::skip]
const FINALIZERS: &[Row] = &[
    entry("HostedCluster", "hypershift.io/gcp-oidc-discovery", Operator, Unverifiable("OIDC documents"), 0),
    entry("GCPMachine", "gcpmachine.infrastructure.cluster.x-k8s.io", Provider, Unverifiable("GCE instance"), 0),
    entry("GCPCluster", "gcpcluster.infrastructure.cluster.x-k8s.io", Provider, Ordering, 0),
    entry("GCPPrivateServiceConnect", "hypershift.openshift.io/gcp-psc-customer", ControlPlaneOperator, Resources(endpoint), 0).of_private_link(),
    entry("GCPPrivateServiceConnect", "hypershift.openshift.io/gcp-private-service-connect", Operator, Resources(attachment), 1).of_private_link(),
];

pub struct Gcp;

impl Rules for Gcp {
    fn facts(&self) -> &Facts {
        &Facts {
            finalizers: FINALIZERS,
            service_phase: Some((
                Phase::WaitingForPrivateConnectDeletion,
                "GCP Private Service Connect resources",
            )),
            guest_has_dns: true,
            guest_has_registry: true,
            ..Facts::PLAIN
        }
    }

    fn token_needs_guest(&self, _: &Identity) -> bool {
        true
    }

    fn warnings(&self, view: &View, _: bool) -> Vec<Option<Warning>> {
        vec![endpoint_warning(view)]
    }

    fn observe(&self, record: &mut Record, view: &View, _: bool, _: Timestamp) {
        if stage::guest_is_down(view) {
            record.add(guarded_by_some(view, Row::is_endpoints));
        }
        guest::observe(record, view);
    }
}

fn endpoint_warning(view: &View) -> Option<Warning> {
    let services = view.layer(Layer::PlatformService);
    let first = services.first().filter(|_| view.guest_api_is_dead())?;
    let detail = format!(
        "With no token from the guest API server, control-plane-operator lets {first} go \
         and leaves its forwarding rule and address"
    );
    let next_step = "Afterwards, delete them in the customer's project";
    Some(Warning::new(WarningCode::EndpointMayLeak, first, detail, next_step).with_ids(services))
}

fn endpoint(_: &View, object: &Object) -> Claims {
    let address = object.cloud_ids().iter().find(|id| !id.contains('/'));
    let address = address.map(|it| format!(" {it}")).unwrap_or_default();
    let what = format!("forwarding rule, DNS and address{address}");
    described(object, &what)
}

fn attachment(_: &View, object: &Object) -> Claims {
    match object.cloud_ids().iter().find(|id| id.contains('/')) {
        Some(uri) => vec![opaque(uri)],
        None => described(object, "service attachment"),
    }
}
