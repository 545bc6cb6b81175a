//! The same questions, asked about every other type of resource that a cluster has in AWS.

use std::collections::BTreeSet;

use downshift_core::aws::{self, AwsKind};
use downshift_core::cloud::{Consent, GuestCleanup};
use downshift_core::graph::{Graph, Place};
use downshift_lab::{AwsDelays, ClusterSpec, Estate, Platform};
use futures::future::join_all;

use super::*;

fn destroying(cluster: &Identity, everyone: &[Identity]) -> Owner {
    Owner::new(cluster, everyone)
        .at(jiff::Timestamp::now())
        .with(Consent {
            guest_cleanup: GuestCleanup::Unfinished,
            infrastructure: true,
            guest_data: true,
            ..Consent::default()
        })
}

impl Subject {
    fn inspect_all(&self, owner: &Owner, resources: &[Resource]) -> Vec<Inspection> {
        let asked = resources
            .iter()
            .map(|it| cloud::inspect(&*self.cloud, owner, it));
        self.runtime.block_on(join_all(asked))
    }

    fn find_all(&self, owner: &Owner) -> Vec<Resource> {
        let first = [AwsKind::TaggedInfrastructure, AwsKind::TaggedIam];
        let mut searches = first
            .map(|kind| aws::infrastructure(owner.cluster(), kind))
            .concat();
        let mut all = Vec::new();
        while let Some(search) = searches.pop() {
            match self.inspect_as(owner, &search) {
                Inspection::Other(Sighting::Listed(found)) => all.extend(found),
                other => panic!("{}: {other:?}", search.id),
            }
            searches.extend(all.extract_if(.., |it| it.is_search()));
        }
        all.sort_by(|a, b| a.id.cmp(&b.id));
        all.dedup_by(|a, b| a.id == b.id);
        all
    }
}

#[test]
fn every_type() {
    let spec = ClusterSpec::new("every-type")
        .estate(Estate::Public)
        .machines(0)
        .bastion();
    let it = Subject::of(Platform::Aws, spec);
    it.scene
        .aws()
        .set_delays(AwsDelays::all(std::time::Duration::ZERO));
    it.scene.aws().set_quotas(&[]);
    let own = it.owner().cluster().clone();
    let owner = destroying(&own, &[]);
    let all = it.find_all(&owner);
    let kinds = BTreeSet::from_iter(all.iter().filter_map(|it| Some(it.id.aws()?.kind())));
    assert!(kinds.len() >= 21, "{kinds:?}");
    assert_eq!(it.under(Fault::ShortPages, |it| it.find_all(&owner)), all);
    for fault in [Fault::Denied, Fault::WrongAccount] {
        it.under(fault, |it| it.inspect_all(&owner, &all))
            .into_iter()
            .for_each(assert_unknown);
    }

    let twin = destroying(
        &own,
        &[Identity {
            uid: Some("twin".to_owned()),
            ..own.clone()
        }],
    );
    let infra_id = own.infra_id[..own.infra_id.len() - 1].to_owned();
    let stranger = destroying(
        &Identity {
            infra_id,
            ..own.clone()
        },
        &[],
    );
    let mut graph = Graph::<_, _, ()>::default();
    all.iter().for_each(|it| graph.add(it, Place::of(&own, it)));
    while let Some((resource, place, _)) = graph.take_ready() {
        let id = resource.id.aws().unwrap();
        let is_ours = |owner| matches!(it.inspect_as(owner, resource), Inspection::Ours(..));
        // A record has no tag. Its balancer proved it, in the search.
        assert!(
            !is_ours(&twin) && (id.kind() == AwsKind::Record || !is_ours(&stranger)),
            "{id}"
        );
        if id.kind() != AwsKind::Record {
            let mut known = it.cluster.aws.resources.iter();
            let known = known
                .find(|it| it.id.ends_with(id.name()))
                .unwrap_or_else(|| panic!("{id}"));
            it.scene.tag_in_aws(&known.id, "DO-NOT-DELETE", "");
            assert!(!is_ours(&owner), "{id}");
            it.scene.untag_in_aws(&known.id, "DO-NOT-DELETE");
        }
        let [stale, first, second] = [(); 3].map(|()| match it.inspect_as(&owner, resource) {
            Inspection::Ours(proof, _) => proof,
            other => panic!("{id} is not proved: {other:?}"),
        });
        let writes = || {
            it.scene
                .aws()
                .calls()
                .iter()
                .filter(|it| it.is_write())
                .count()
        };
        let before = writes();
        it.delete(stale, NO_LONGER_HOLDS);
        assert_eq!(writes(), before, "{id}");
        for proof in [first, second] {
            let deletion = it.delete(proof, HOLDS);
            assert!(
                !matches!(deletion, Deletion::Other(Removal::Failed(_))),
                "{id}: {deletion:?}"
            );
        }
        it.wait_until_gone(&owner, resource);
        graph.finish(&place.classes, None);
    }
}
