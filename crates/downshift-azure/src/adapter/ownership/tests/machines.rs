//! A machine and its parts.

use super::*;

#[test]
fn a_machines_part_needs_the_tag_in_the_clusters_own_group() {
    let same_name_abroad = ArmId::group("t", HOME).unwrap();
    for (role, kind) in [
        (Role::VM, VM),
        (Role::NIC, NIC),
        (Role::PUBLIC_IP, PUBLIC_IP),
        (Role::AVAILABILITY_SET, AVAILABILITY_SET),
    ] {
        let part = || found(kind, "m");
        let cases = [
            (part().owned(), Proved),
            (part().tagged(&OURS.to_uppercase(), "owned"), Proved),
            (part(), Refused),
            (part().tagged(OURS, "shared"), Refused),
            (part().tagged(THEIRS, "owned"), Refused),
            (part().owned().elsewhere(), Refused),
            (part().owned().moved_to(&same_name_abroad), Refused),
            (found(VNET, "m").owned(), Refused),
        ];
        check(&alone(), role, cases);
    }
}

#[test]
fn what_was_made_after_the_cluster_had_gone_is_its_successors() {
    let gone_since = "2026-01-02T00:00:00Z".parse().ok();
    let owner = Owner::new(
        &Identity {
            gone_since,
            ..cluster("demo", HOME)
        },
        [],
    );
    let made = |at: &str| ArmResource {
        created: at.parse().ok(),
        ..found(VM, "m").owned()
    };
    let cases = [
        (made("2026-01-01T00:00:00Z"), Proved),
        (made("2026-01-03T00:00:00Z"), Refused),
    ];
    check(&owner, Role::VM, cases);
}

#[test]
fn a_role_without_a_proof_proves_nothing() {
    for role in [
        Role::SWEPT_GROUP,
        Role::UNVERIFIABLE,
        Role::MACHINE_SEARCH,
        Role::INSTANCE,
    ] {
        check(
            &alone(),
            role,
            [
                (found(VM, "m").owned(), Refused),
                (at(group(HOME)), Refused),
            ],
        );
    }
}

#[test]
fn a_vm_reveals_its_os_disk_and_may_take_no_volume_with_it() {
    let disk = |name| json!({ "id": found(DISK, name).id });
    let vm = |storage| {
        found(VM, "M")
            .owned()
            .with(json!({ "storageProfile": storage }))
    };
    let with_data = |name, option| {
        vm(json!({ "dataDisks": [{ "managedDisk": disk(name), "deleteOption": option }] }))
    };
    let cases = [
        (with_data("pvc-1", "Detach"), Proved),
        (with_data("m_etcd", "Delete"), Proved),
        (with_data("pvc-1", "Delete"), Refused),
        (with_data("m2_etcd", "Delete"), Refused),
    ];
    check(&alone(), Role::VM, cases);

    let vm = vm(json!({ "osDisk": { "managedDisk": disk("odd") } }));
    let [part] = prove(&alone(), Role::VM, &vm, &[])
        .unwrap()
        .try_into()
        .unwrap();
    assert_eq!(
        (part.id, part.role),
        (found(DISK, "odd").id.into(), Role::VM_DISK)
    );
}

#[test]
fn neither_a_vm_nor_its_nic_may_take_anothers_attachment_with_it() {
    let attached = |found: ArmResource, option| json!({ "id": found.id, "properties": { "deleteOption": option } });
    let vm = |nic, option| {
        let profile = json!({ "networkInterfaces": [attached(nic, option)] });
        found(VM, "M")
            .owned()
            .with(json!({ "networkProfile": profile }))
    };
    let cases = [
        (vm(found(NIC, "m-nic"), "Delete"), Proved),
        (vm(found(NIC, "m-nic-1"), "Delete"), Proved),
        (vm(found(NIC, "payroll"), "Detach"), Proved),
        (vm(found(NIC, "payroll"), "Delete"), Refused),
        (vm(found(NIC, "m-nice"), "Delete"), Refused),
        (vm(found(NIC, "m-nic").elsewhere(), "Delete"), Refused),
    ];
    check(&alone(), Role::VM, cases);

    let nic = |address, option| {
        let configuration =
            json!({ "properties": { "publicIPAddress": attached(address, option) } });
        found(NIC, "M-nic")
            .owned()
            .with(json!({ "ipConfigurations": [configuration] }))
    };
    let cases = [
        (nic(found(PUBLIC_IP, "pip-m"), "Delete"), Proved),
        (nic(found(PUBLIC_IP, "shop"), "Detach"), Proved),
        (nic(found(PUBLIC_IP, "shop"), "Delete"), Refused),
        (
            nic(found(PUBLIC_IP, "pip-m").elsewhere(), "Delete"),
            Refused,
        ),
    ];
    check(&alone(), Role::NIC, cases);
}

#[test]
fn what_a_machine_still_uses_waits_for_it() {
    let vm = found(VM, "m").id;
    let set = |members| {
        found(AVAILABILITY_SET, "as")
            .owned()
            .with(json!({ "virtualMachines": members }))
    };
    check(
        &alone(),
        Role::AVAILABILITY_SET,
        [
            (set(json!([{ "id": vm }])), Shared),
            (set(json!([])), Proved),
        ],
    );

    let nic = found(NIC, "m-nic").with(json!({ "virtualMachine": { "id": vm } }));
    check(
        &alone(),
        Role::NIC,
        [(nic.clone().owned(), Attached), (nic, Refused)],
    );
    let managed = |found| ArmResource {
        managed_by: Some(vm.to_string()),
        ..found
    };
    check(
        &alone(),
        Role::DISK,
        [(managed(found(DISK, "m_OSDisk")), Attached)],
    );
    check(
        &alone(),
        Role::DERIVED_GROUP,
        [(managed(at(group(HOME))), Proved)],
    );
}

#[test]
fn a_disk_goes_by_its_derived_name_by_the_tag_or_by_its_vms_word() {
    let disk = || found(DISK, "m_OSDisk");
    let abroad = ArmId::group("t", HOME).unwrap();
    #[rustfmt::skip]
    let cases = [
        // As a disk named after its machine, one named by a field, and one seen on a proved VM.
        (disk(), [Proved, Refused, Proved]),
        (disk().owned(), [Proved, Proved, Proved]),
        (disk().tagged("team", "a"), [Proved, Refused, Proved]),
        (disk().tagged(THEIRS, "owned"), [Refused, Refused, Proved]),
        (disk().owned().tagged(CSI_TAG, "kubernetes-azure-dd"), [Refused, Refused, Proved]),
        (disk().owned().elsewhere(), [Refused, Refused, Proved]),
        (disk().owned().moved_to(&abroad), [Refused; 3]),
        (found(SNAPSHOT, "m_OSDisk").owned(), [Refused; 3]),
    ];
    for (disk, outcomes) in cases {
        for (role, outcome) in [Role::DISK, Role::CLAIMED_DISK, Role::VM_DISK]
            .into_iter()
            .zip(outcomes)
        {
            check(&alone(), role, [(disk.clone(), outcome)]);
        }
    }
}
