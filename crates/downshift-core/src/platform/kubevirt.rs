//! KubeVirt, whose machines are VirtualMachines, usually in the management cluster.

use super::guarded::unverifiable;
use super::{Facts, Rules};
use crate::finalizer::Controller::{Operator, Provider};
use crate::finalizer::Guard::{Ordering, Resources};
use crate::finalizer::{Claims, HYPERSHIFT, Row, entry};
use crate::model::{Identity, Layer, Object, ProviderSpec, Spec};
use crate::resource::{CloudId, Role};
use crate::view::View;

#[rustfmt::skip]
const FINALIZERS: &[Row] = &[
    entry("NodePool", HYPERSHIFT, Operator, Resources(boot_cache), 0),
    entry("KubevirtMachine", "kubevirtmachine.infrastructure.cluster.x-k8s.io", Provider, Resources(virtual_machine), 0),
    entry("KubevirtCluster", "kubevirtcluster.infrastructure.cluster.x-k8s.io", Provider, Ordering, 0),
];

pub struct KubeVirt;

impl Rules for KubeVirt {
    fn facts(&self) -> &Facts {
        &Facts {
            finalizers: FINALIZERS,
            ..Facts::PLAIN
        }
    }

    fn guest_has_cloud(&self, cluster: &Identity) -> bool {
        cluster.location.external_infrastructure
    }

    fn machines_in_namespace(&self, view: &View) -> Option<&'static str> {
        let are_here = match view.layer(Layer::ProviderMachine) {
            [] => {
                !view.sees_all(Layer::ProviderMachine)
                    && !view.cluster.location.external_infrastructure
            }
            machines => machines.iter().any(|it| runs_machines_here(view, it)),
        };
        are_here.then_some("virtualmachines")
    }
}

/// The ledger gets no entry for one in the namespace, which cannot go before it.
fn virtual_machine(view: &View, machine: &Object) -> Claims {
    if !runs_machines_here(view, machine) {
        return unverifiable(machine, "external VirtualMachine");
    }
    let id = CloudId::of_virtual_machine(&machine.namespace, &machine.name);
    vec![(id, Role::VIRTUAL_MACHINE)]
}

/// Whether the machine's VirtualMachine is beside it in the management cluster.
fn runs_machines_here(view: &View, machine: &Object) -> bool {
    let is_here = |object: &Object| match object.provider_spec() {
        Some(ProviderSpec::KubeVirt { elsewhere, .. }) => !elsewhere,
        _ => false,
    };
    let mut clusters = view.layer(Layer::ProviderCluster).iter();
    !view.cluster.location.external_infrastructure
        && is_here(machine)
        && clusters.all(|it| is_here(it))
}

/// A pool's cached boot image, unless that is about to go with the control plane's namespace.
fn boot_cache(view: &View, pool: &Object) -> Claims {
    let Spec::NodePool { platform, .. } = &pool.spec else {
        return Vec::new();
    };
    let Some(cache) = &platform.boot_cache else {
        return Vec::new();
    };
    let (name, home) = (&cache.name, &view.namespace_name);
    let what = match cache.elsewhere.as_deref() {
        Some("") => format!("DataVolume {home}/{name} in the infrastructure cluster"),
        Some(namespace) => format!("DataVolume {namespace}/{name} in the infrastructure cluster"),
        None if view.keeps_namespace || view.is_live() => format!("DataVolume {home}/{name}"),
        None => return Vec::new(),
    };
    vec![(CloudId::Opaque(what), Role::UNVERIFIABLE)]
}
