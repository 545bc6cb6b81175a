//! The same questions, asked about every other type of resource that a cluster has in AWS.

use std::collections::BTreeSet;

use downshift_core::aws::{self, AwsKind};
use downshift_core::cloud::{Consent, GuestCleanup};
use downshift_core::graph::{Graph, Place};
use downshift_lab::{Account, AwsDelays, ClusterSpec, Estate, Object, Platform};
use futures::future::join_all;

use super::*;
use crate::audit_log::{OWN_LOG, lines_in};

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

    /// Asserts that the lines are the writes that AWS accepted after its first `earlier` calls.
    #[track_caller]
    fn assert_aws_took(&self, lines: &[serde_json::Value], earlier: usize) {
        let calls = self.scene.aws().calls().into_iter().skip(earlier);
        let taken = calls.filter(|it| it.is_write() && it.status < 300 && it.error.is_none());
        let logged = lines
            .iter()
            .map(|it| (it.text("/requestId").into(), it.text("/action").into()));
        assert_eq!(
            BTreeSet::from_iter(logged),
            BTreeSet::from_iter(taken.map(|it| (it.request_id, it.action)))
        );
        let user = self
            .runtime
            .block_on(self.cloud.user(self.owner().cluster()))
            .unwrap();
        assert!(
            user.starts_with("arn:aws:") && user.contains(Account::Customer.id()),
            "{user}"
        );
        assert!(
            lines
                .iter()
                .all(|it| it["cloudUser"] == user && it["proof"].is_string())
        );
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

/// All that a destroy of `own` finds. Short pages hide none of it, and a refusal proves none absent.
fn find_under_faults(it: &Subject, own: &Identity) -> Vec<Resource> {
    let aws = it.scene.aws();
    aws.set_delays(AwsDelays::all(std::time::Duration::ZERO));
    aws.set_quotas(&[]);
    let owner = destroying(own, &[]);
    let all = it.find_all(&owner);
    assert_eq!(it.under(Fault::ShortPages, |it| it.find_all(&owner)), all);
    for fault in [Fault::Denied, Fault::WrongAccount] {
        it.under(fault, |it| it.inspect_all(&owner, &all))
            .into_iter()
            .for_each(assert_unknown);
    }
    all
}

fn kinds(all: &[Resource]) -> BTreeSet<AwsKind> {
    all.iter()
        .filter_map(|it| Some(it.id.aws()?.kind()))
        .collect()
}

/// In order, and only for its owner, unprotected and while its proof holds.
fn delete_each(it: &Subject, own: &Identity, all: &[Resource]) {
    let owner = destroying(own, &[]);
    let twin = destroying(
        own,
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
    all.iter().for_each(|it| graph.add(it, Place::of(own, it)));
    while let Some((resource, place, _)) = graph.take_ready() {
        let id = resource.id.aws().unwrap();
        let is_ours = |owner| matches!(it.inspect_as(owner, resource), Inspection::Ours(..));
        // These have no tag. A record's balancer proved it, in the search.
        let is_tagged = !matches!(id.kind(), AwsKind::Record | AwsKind::Document);
        assert!(
            !is_ours(&twin) && (id.kind() == AwsKind::Record || !is_ours(&stranger)),
            "{id}"
        );
        if is_tagged {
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
        for deletion in [first, second].map(|proof| it.delete(proof, HOLDS)) {
            match deletion {
                Deletion::Accepted(accepted) => {
                    let confirmed = it.runtime.block_on(accepted.confirm(&*it.cloud));
                    assert!(confirmed.is_some(), "{id}");
                }
                Deletion::Other(Removal::Failed(why)) => panic!("{id}: {why}"),
                _ => {}
            }
        }
        it.wait_until_gone(&owner, resource);
        graph.finish(&place.classes);
    }
}

#[test]
fn the_types_of_a_shared_vpc_karpenter_and_the_management_account() {
    use AwsKind::*;
    let spec = ClusterSpec::new("rare-types").estate(Estate::SharedVpc);
    let it = Subject::of(Platform::Aws, spec.machines(0).karpenter().private_link());
    // Only without a HostedCluster does a search lead to the documents.
    let own = Identity {
        uid: None,
        ..it.owner().cluster().clone()
    };
    let all = find_under_faults(&it, &own);
    let rare = [Share, LaunchTemplate, EndpointService, Document].into();
    assert!(kinds(&all).is_superset(&rare), "{:?}", kinds(&all));
    delete_each(&it, &own, &all);
}

#[test]
fn every_other_type() {
    let spec = ClusterSpec::new("every-type").estate(Estate::Public);
    let it = Subject::of(Platform::Aws, spec.machines(0).bastion());
    let own = it.owner().cluster().clone();
    let all = find_under_faults(&it, &own);
    assert!(kinds(&all).len() >= 21, "{:?}", kinds(&all));
    aws_foresight::foresees_each_refusal_and_deletes_nothing(&it, &all);
    let (log, earlier) = (OWN_LOG.path(), it.scene.aws().calls().len());
    delete_each(&it, &own, &all);

    let mut lines = lines_in(&std::fs::read_to_string(log).unwrap());
    lines.retain(|line| line["infraID"] == own.infra_id);
    it.assert_aws_took(&lines, earlier);
    let logged = BTreeSet::from_iter(lines.iter().map(|it| it.text("/resource").to_owned()));
    assert_eq!(logged, all.iter().map(|it| it.id.to_string()).collect());
    assert!(
        lines
            .iter()
            .any(|it| it["action"] == "DeleteObjects" && it["part"].is_string())
    );
}

#[test]
fn deletions_in_route_53_and_iam_are_confirmed_by_lists_that_are_newer_and_shared() {
    let spec = ClusterSpec::new("confirmed").estate(Estate::Ci).machines(0);
    let it = Subject::of(Platform::Aws, spec);
    let (aws, own) = (it.scene.aws(), it.owner().cluster().clone());
    let owner = destroying(&own, &[]);
    let all = it.find_all(&owner);
    // Enough to outlast either quota's burst, so that the rest share.
    let times = 80;
    let answers = |resource: &Resource| {
        let earlier = aws.calls().len();
        let asked = (0..times).map(|_| it.cloud.is_gone(resource));
        let answers = BTreeSet::from_iter(it.runtime.block_on(join_all(asked)));
        assert!(
            aws.calls().len() - earlier < times * 3 / 4,
            "{}",
            resource.id
        );
        Vec::from_iter(answers)
    };
    for (kind, action) in [
        (AwsKind::Record, "route53:ChangeResourceRecordSets"),
        (AwsKind::Zone, "route53:DeleteHostedZone"),
        (AwsKind::Profile, "iam:DeleteInstanceProfile"),
    ] {
        let is_of_kind = |it: &&Resource| it.id.aws().is_some_and(|id| id.kind() == kind);
        let mut seen = 0;
        for resource in all.iter().filter(is_of_kind) {
            let delete = || match it.inspect_as(&owner, resource) {
                Inspection::Ours(proof, _) => it.delete(proof, HOLDS),
                other => panic!("{} is not proved: {other:?}", resource.id),
            };
            aws.pretend(action);
            assert!(matches!(delete(), Deletion::Accepted(_)), "{}", resource.id);
            assert_eq!(answers(resource), [false], "{}", resource.id);
            aws.restore(action);
            assert!(matches!(delete(), Deletion::Accepted(_)), "{}", resource.id);
            assert_eq!(answers(resource), [true], "{}", resource.id);
            it.wait_until_gone(&owner, resource);
            seen += 1;
        }
        assert!(seen > 0, "{kind:?}");
    }
    // A private zone that has gone since answers for its records.
    let is_record = |it: &&Resource| it.id.aws().is_some_and(|id| id.kind() == AwsKind::Record);
    for record in all.iter().filter(is_record) {
        assert_eq!(answers(record), [true], "{}", record.id);
    }
}

#[test]
fn a_request_for_several_resources_has_a_line_for_each() {
    let (log, it) = (OWN_LOG.path(), Subject::on(Platform::Aws));
    // More than the quota's burst, so that the last ones wait, and leave together.
    let machines = Vec::from_iter(it.machines.iter().cycle().take(60).cloned());
    let delete = |inspection| match inspection {
        Inspection::Ours(proof, _) => cloud::delete(&*it.cloud, proof, HOLDS),
        other => panic!("{other:?}"),
    };
    let proofs = it.inspect_all(&it.owner(), &machines);
    it.runtime
        .block_on(join_all(proofs.into_iter().map(delete)));

    let mut lines = lines_in(&std::fs::read_to_string(log).unwrap());
    lines.retain(|line| line["infraID"] == it.cluster.infra_id);
    it.assert_aws_took(&lines, 0);
    let calls = it.scene.aws().calls();
    for call in calls.iter().filter(|it| it.is_write()) {
        let own = lines.iter().filter(|it| it["requestId"] == call.request_id);
        let named = own.filter_map(|it| it.text("/resource").rsplit('/').next());
        assert_eq!(Vec::from_iter(named), call.ids);
    }
    assert!(calls.iter().any(|it| it.is_write() && it.ids.len() > 1));
}
