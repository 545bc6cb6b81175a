//! The resources of one AzureMachine, by the names that its provider gives them.

use super::{ArmId, in_home, site_of, types};
use crate::azure::AzureMachineSpec;
use crate::finalizer::Claims;
use crate::model::{Identity, Object, names};
use crate::resource::{CloudId, Role};

const WINDOWS_NAME_LIMIT: usize = 15;

fn vm_name(machine: &str, windows: bool) -> String {
    if !windows || machine.len() <= WINDOWS_NAME_LIMIT || !machine.is_ascii() {
        return machine.to_owned();
    }
    let (head, tail) = (&machine[..9], &machine[machine.len() - 5..]);
    format!("{}-{tail}", head.trim_end_matches('-'))
}

fn stack(group: &ArmId, vm: &str, spec: &AzureMachineSpec, disk_role: Role) -> Option<Claims> {
    let mut parts = vec![(types::VM, vm.to_owned(), Role::VM)];
    let suffixes = spec.data_disk_suffixes.iter().map(String::as_str);
    let disks = std::iter::once("OSDisk").chain(suffixes);
    parts.extend(disks.map(|suffix| (types::DISK, format!("{vm}_{suffix}"), disk_role)));
    match spec.network_interfaces {
        0 | 1 => parts.push((types::NIC, format!("{vm}-nic"), Role::NIC)),
        n => parts.extend((0..n).map(|i| (types::NIC, format!("{vm}-nic-{i}"), Role::NIC))),
    }
    if spec.public_ip {
        parts.push((types::PUBLIC_IP, format!("pip-{vm}"), Role::PUBLIC_IP));
    }
    let id =
        |(kind, name, role): (_, String, _)| Some((group.resource(kind, &name).ok()?.into(), role));
    parts.into_iter().map(id).collect()
}

fn availability_set(cluster: &Identity, machine: &Object, owner: Option<&Object>) -> Option<ArmId> {
    let spec = owner.and_then(Object::machine_spec);
    if spec.is_some_and(|spec| spec.has_zone) {
        return None;
    }
    let label = |key| machine.label(key).or_else(|| owner?.label(key));
    let pool = label(names::CAPI_DEPLOYMENT_NAME)
        .or_else(|| Some(machine.node_pool()?.1))
        .or_else(|| label(names::CAPI_SET_NAME))?;
    let name = format!("{}_{pool}-as", cluster.infra_id);
    in_home(cluster, types::AVAILABILITY_SET, &name)
}

/// Everything that the machine's finalizer may guard; `None` if a name is not one Azure could hold.
///
/// The resources named after the object are always included: the providerID is written only after
/// the NIC and the VM exist, and editing it must not hide them.
pub(crate) fn machine_resources(
    cluster: &Identity,
    machine: &Object,
    spec: &AzureMachineSpec,
    owner: Option<&Object>,
) -> Option<Claims> {
    let name = vm_name(&machine.name, spec.windows);
    let mut parts = stack(&site_of(cluster)?.group, &name, spec, Role::DISK)?;
    let mut unreadable = None;
    if let Some(provider_id) = &spec.provider_id {
        let claimed = provider_id
            .strip_prefix("azure://")
            .and_then(|id| id.parse::<ArmId>().ok());
        match claimed.filter(|id| id.is_a(types::VM)) {
            Some(vm) if parts.iter().any(|(id, _)| id.azure() == Some(&vm)) => {}
            Some(vm) => parts.extend(stack(&vm.group_id(), vm.name(), spec, Role::CLAIMED_DISK)?),
            None => unreadable = Some((CloudId::Opaque(provider_id.clone()), Role::UNVERIFIABLE)),
        }
    }
    let set = availability_set(cluster, machine, owner);
    parts.extend(set.map(|id| (id.into(), Role::AVAILABILITY_SET)));
    parts.extend(unreadable);
    Some(parts)
}

/// Whether the provider says that it deleted the machine's resource of this role.
pub(crate) fn reported_deleted(machine: &Object, role: Role) -> bool {
    // The provider's order; it stops at the first step that is not done.
    const STEPS: [&str; 5] = [
        "VMRunning",
        "DisksReady",
        "AvailabilitySetReady",
        "NetworkInterfacesReady",
        "PublicIPsReady",
    ];
    let step = match role {
        Role::VM => 0,
        Role::DISK | Role::CLAIMED_DISK => 1,
        Role::AVAILABILITY_SET => 2,
        Role::NIC => 3,
        Role::PUBLIC_IP => 4,
        _ => return false,
    };
    let mut reports = STEPS[step..].iter().filter_map(|it| machine.condition(it));
    reports.any(|report| report.reason == "Deleted")
}
