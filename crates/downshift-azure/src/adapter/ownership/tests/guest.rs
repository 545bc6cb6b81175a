//! What the guest made. The tags are those of the lab's `cluster/guest.rs`, which gives their sources.

use downshift_core::cloud::Consent;

use super::*;
use crate::facts::guest::{SERVICE_CLUSTER_TAG, SERVICE_TAG};

fn allowing_data(owner: Owner) -> Owner {
    owner.with(Consent {
        guest_data: true,
        ..Consent::default()
    })
}

fn volume() -> ArmResource {
    found(DISK, "pvc-1").tagged(CSI_TAG, "kubernetes-azure-dd")
}

fn share() -> ArmResource {
    found(STORAGE_ACCOUNT, "f1").tagged(CSI_TAG, "azure")
}

fn snapshot() -> ArmResource {
    found(SNAPSHOT, "s").tagged(CSI_TAG, "kubernetes-azure-dd")
}

fn drivers_snapshot(name: &str) -> ArmResource {
    let made = snapshot().tagged("source_volume_id", "/x/pvc-1");
    made.tagged("kubernetes.io-created-for-snapshot-name", name)
}

fn address() -> ArmResource {
    found(PUBLIC_IP, "a").tagged(SERVICE_TAG, "default/web")
}

#[test]
fn a_guests_resource_needs_a_tag_that_names_the_cluster() {
    let of_demo = |found: ArmResource| found.tagged("kubernetes.io_cluster.demo-x7", "owned");
    #[rustfmt::skip]
    let cases = [
        (of_demo(volume()), Proved),
        (found(STORAGE_ACCOUNT, "a").tagged("kubernetes.io_cluster_demo-x7", "owned"), Proved),
        (address().tagged(SERVICE_CLUSTER_TAG, "DEMO-x7"), Proved),
        (address().tagged(SERVICE_CLUSTER_TAG, "demo-x77"), Refused),
        (volume().tagged("Kubernetes.io_cluster.demo-x77", "owned"), Refused),
        (volume().tagged("kubernetes.io_cluster.demo-x7", "shared"), Refused),
        (of_demo(volume()).tagged(THEIRS, "owned"), Refused),
        (of_demo(volume()).elsewhere(), Refused),
        (of_demo(found(VM, "a")), Refused),
        (found(DISK, "pvc-1"), Refused),
        (found(LOAD_BALANCER, "DEMO-x7"), Proved),
        (found(LOAD_BALANCER, "demo-x7-internal"), Proved),
        (found(LOAD_BALANCER, "demo-x77"), Refused),
        (found(PUBLIC_IP, "demo-x7"), Refused),
    ];
    check(&allowing_data(alone()), Role::GUEST, cases.clone());
    check(&allowing_data(with_housemate()), Role::GUEST, cases);
}

#[test]
fn what_names_no_cluster_needs_a_group_of_its_own_or_an_attachment() {
    let anonymous = |outcome| [(volume(), outcome), (address(), outcome)];
    check(&allowing_data(alone()), Role::GUEST, anonymous(Proved));
    let shared = allowing_data(with_housemate());
    check(&shared, Role::GUEST, anonymous(Retained));
    let customer = allowing_data(demo("elsewhere", &[]));
    check(&customer, Role::GUEST, [(volume().elsewhere(), Retained)]);

    let attached = [
        (volume(), Proved),
        (found(DISK, "the-customers-own"), Kept),
        (share(), Refused),
    ];
    check(&shared, Role::ATTACHED_VOLUME, attached);
}

#[test]
fn data_goes_only_when_asked_and_a_backup_never() {
    let registry = found(STORAGE_ACCOUNT, "imageregistrydemox7abcde")
        .tagged("kubernetes.io_cluster.demo-x7", "owned");
    let cases = |data, backup| {
        [
            (volume(), data),
            (share(), data),
            (drivers_snapshot("nightly"), data),
            (drivers_snapshot("velero-data-x2k"), backup),
            (
                drivers_snapshot("s").tagged("velero.io-backup", "b"),
                backup,
            ),
            (snapshot(), backup),
            (registry.clone(), Proved),
            (address(), Proved),
        ]
    };
    check(&alone(), Role::GUEST, cases(Retained, Retained));
    check(&allowing_data(alone()), Role::GUEST, cases(Proved, Kept));
    check(&alone(), Role::ATTACHED_VOLUME, [(volume(), Retained)]);
}

#[test]
fn what_a_user_or_a_finished_clean_up_kept_stays_even_when_asked() {
    let taken_over = found(PUBLIC_IP, "a").tagged(SERVICE_CLUSTER_TAG, "demo-x7");
    let cases = [
        (taken_over.clone().tagged(SERVICE_TAG, ""), Kept),
        (taken_over, Kept),
        (volume().tagged("DO-NOT-DELETE", ""), Protected),
    ];
    check(&allowing_data(alone()), Role::GUEST, cases);
    let cleaned = alone().with(Consent {
        guest_cleanup: GuestCleanup::Succeeded,
        guest_data: true,
        ..Consent::default()
    });
    check(&cleaned, Role::GUEST, [(volume(), Kept)]);
}

#[test]
fn a_backups_entry_does_not_offer_the_flag() {
    let reason = prove(&alone(), Role::GUEST, &snapshot(), &[]).map_err(|it| *it);
    assert!(matches!(reason, Err(Sighting::Retained(why)) if why.starts_with(BACKUP)));
}

#[test]
fn a_vm_reveals_the_guests_volumes_only_while_their_clean_up_is_unfinished() {
    let disk = |name| json!({"managedDisk": {"id": group(HOME).resource(DISK, name).unwrap()}});
    let disks = json!({"storageProfile": {"dataDisks": [disk("pvc-1"), disk("a_etcd")]}});
    let vm = found(VM, "a").owned().with(disks);
    let revealed = |guest_cleanup| {
        let owner = alone().with(Consent {
            guest_cleanup,
            ..Consent::default()
        });
        let parts = prove(&owner, Role::VM, &vm, &[]).unwrap();
        Vec::from_iter(parts.iter().map(Resource::label))
    };
    assert_eq!(revealed(GuestCleanup::Unfinished), ["volume pvc-1"]);
    assert_eq!(revealed(GuestCleanup::NotAsked), [""; 0]);
}
