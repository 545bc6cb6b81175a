//! What every `Cloud` must do, asked of each adapter against its emulator.

mod aws_foresight;
mod aws_types;
mod subject;

use std::sync::LazyLock;

use downshift_core::cloud::{
    self, Deletion, Inspection, Owner, Ownership, Recheck, Removal, Sighting,
};
use downshift_core::foresight::Foresight;
use downshift_core::model::Identity;
use downshift_core::resource::Resource;

use self::subject::{Fault, Subject};
use crate::audit_log::{OWN_LOG, lines_in};

const HOLDS: Recheck<'static> = &|| Box::pin(async { true });
const NO_LONGER_HOLDS: Recheck<'static> = &|| Box::pin(async { false });

impl Subject {
    fn inspect_as(&self, owner: &Owner, resource: &Resource) -> Inspection {
        self.runtime
            .block_on(cloud::inspect(&*self.cloud, owner, resource))
    }

    fn inspect(&self, resource: &Resource) -> Inspection {
        self.inspect_as(&self.owner(), resource)
    }

    #[track_caller]
    fn prove(&self, resource: &Resource) -> Ownership {
        match self.inspect(resource) {
            Inspection::Ours(proof, _) => proof,
            other => panic!("{} is not proved: {other:?}", resource.id),
        }
    }

    #[track_caller]
    fn wait_until_gone(&self, owner: &Owner, resource: &Resource) {
        downshift_lab::wait_until("the deletion to end", || {
            match self.inspect_as(owner, resource) {
                Inspection::NotFound(_) => true,
                Inspection::Other(Sighting::Going) => false,
                other => panic!("{} is not going: {other:?}", resource.id),
            }
        });
    }

    fn delete(&self, proof: Ownership, recheck: Recheck) -> Deletion {
        self.runtime
            .block_on(cloud::delete(&*self.cloud, proof, recheck))
    }
}

#[track_caller]
fn assert_unknown(inspection: Inspection) {
    assert!(
        matches!(inspection, Inspection::Other(Sighting::Unknown(_))),
        "{inspection:?}"
    );
}

#[track_caller]
fn assert_refused(inspection: Inspection) {
    assert!(
        matches!(
            inspection,
            Inspection::Other(Sighting::Refused(_) | Sighting::Unknown(_))
        ),
        "{inspection:?}"
    );
}

fn a_proved_machine_goes_and_a_second_delete_does_no_harm(it: &Subject) {
    let (first, second) = (it.prove(&it.machines[0]), it.prove(&it.machines[0]));
    let is_failure = |deletion: &Deletion| {
        matches!(
            deletion,
            Deletion::Other(Removal::Failed(_) | Removal::Retained(_))
        )
    };
    for proof in [first, second] {
        let deletion = it.delete(proof, HOLDS);
        assert!(!is_failure(&deletion), "{deletion:?}");
        it.wait_until_gone(&it.owner(), &it.machines[0]);
        assert_eq!(it.running(), [false, true, true]);
    }
}

fn foresight_finds_nothing_in_the_way_and_deletes_nothing(it: &Subject) {
    let doomed = Vec::from_iter(it.machines.iter().map(|it| it.id.clone()));
    let foresee = |it: &Subject| it.runtime.block_on(it.cloud.foresee(&doomed));
    assert_eq!(foresee(it), Foresight::default());
    assert!(!it.under(Fault::Denied, foresee).unchecked.is_empty());
    assert_eq!(it.running(), [true; 3]);
}

fn the_deletion_is_in_the_audit_log(it: &Subject) {
    let (machine, owner) = (&it.machines[0], it.owner());
    let lines = lines_in(&std::fs::read_to_string(OWN_LOG.path()).unwrap());
    let line = lines
        .iter()
        .find(|it| it["resource"] == machine.id.to_string())
        .unwrap();
    assert_eq!(line["cluster"], owner.cluster().name.to_string());
    assert_eq!(line["proof"], machine.grounds());
    let user = it.runtime.block_on(it.cloud.user(owner.cluster())).unwrap();
    assert!(
        line["cloudUser"] == user || line["kubernetesUser"] == user,
        "{line}"
    );
    assert!(line["requestId"].is_string(), "{line}");
}

fn nothing_is_sent_on_a_proof_that_no_longer_holds(it: &Subject) {
    let deletion = it.delete(it.prove(&it.machines[1]), NO_LONGER_HOLDS);
    assert!(
        matches!(deletion, Deletion::Other(Removal::Changed)),
        "{deletion:?}"
    );
    assert!(it.running()[1]);
}

fn another_clusters_machine_is_not_proved(it: &Subject) {
    let own = it.owner().cluster().clone();
    // Its infraID is the beginning of the true owner's.
    let infra_id = own.infra_id[..own.infra_id.len() - 1].to_owned();
    assert_refused(it.inspect_as(
        &Owner::new(&Identity { infra_id, ..own }, []),
        &it.machines[1],
    ));
}

fn nor_is_one_that_a_twin_may_share(it: &Subject) {
    let own = it.owner().cluster().clone();
    let twin = Identity {
        uid: Some("twin".to_owned()),
        ..own.clone()
    };
    assert_refused(it.inspect_as(&Owner::new(&own, [&twin]), &it.machines[1]));
}

fn a_search_reads_every_page(it: &Subject) {
    // KubeVirt's machines are all known by name.
    for search in &it.search {
        let inspection = it.under(Fault::ShortPages, |it| it.inspect(search));
        let Inspection::Other(Sighting::Listed(found)) = inspection else {
            panic!("{inspection:?}");
        };
        for machine in &it.machines {
            assert!(found.iter().any(|it| it.id == machine.id), "{found:#?}");
        }
    }
}

fn a_refusal_is_neither_presence_nor_absence(it: &Subject) {
    for fault in [Fault::Denied, Fault::WrongAccount, Fault::Throttled] {
        if it.can_suffer(fault) {
            assert_unknown(it.under(fault, |it| it.inspect(&it.machines[1])));
        }
    }
    it.prove(&it.machines[1]);
}

fn a_protection_tag_keeps_a_machine(it: &Subject) {
    it.protect(2);
    let inspection = it.inspect(&it.machines[2]);
    assert!(
        matches!(&inspection, Inspection::Other(Sighting::Refused(why)) if why.contains("do-not-delete")),
        "{inspection:?}"
    );
}

fn conforms(platform: downshift_lab::Platform) {
    LazyLock::force(&OWN_LOG);
    let subject = Subject::on(platform);
    for case in [
        foresight_finds_nothing_in_the_way_and_deletes_nothing,
        a_search_reads_every_page,
        a_proved_machine_goes_and_a_second_delete_does_no_harm,
        the_deletion_is_in_the_audit_log,
        nothing_is_sent_on_a_proof_that_no_longer_holds,
        another_clusters_machine_is_not_proved,
        nor_is_one_that_a_twin_may_share,
        a_refusal_is_neither_presence_nor_absence,
        a_protection_tag_keeps_a_machine,
    ] {
        case(&subject);
    }
}

#[test]
fn azure() {
    conforms(downshift_lab::Platform::Azure);
}

#[test]
fn aws() {
    conforms(downshift_lab::Platform::Aws);
}

#[test]
fn kubevirt() {
    conforms(downshift_lab::Platform::KubeVirt);
}
