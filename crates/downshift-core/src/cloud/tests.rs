use std::pin::pin;
use std::task::{Context, Poll, Waker};

use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::azure::{ArmId, AzureSite, types};
use crate::model::{ClusterName, Location};
use crate::resource::{CloudId, Resource, Role};

const START: Timestamp = Timestamp::constant(1_000_000, 0);

fn at(millis: i64) -> Timestamp {
    START + SignedDuration::from_millis(millis)
}

fn group(name: &str) -> ArmId {
    ArmId::group("s", name).unwrap()
}

fn vnet(group_name: &str) -> ArmId {
    group(group_name).resource(types::VNET, "net").unwrap()
}

/// A cluster that lives in the group `home`, and uses a network in the group `network`.
fn cluster(name: &str, home: &str, network: &str) -> Identity {
    Identity {
        uid: Some(name.to_owned()),
        infra_id: format!("{name}-x7"),
        location: AzureSite {
            network: vec![vnet(network)],
            ..AzureSite::in_group(group(home))
        }
        .into(),
        ..Identity::named(ClusterName::new("clusters", name))
    }
}

fn demo() -> Identity {
    cluster("demo", "home", "network")
}

fn stranger() -> Identity {
    cluster("other", "far", "farther")
}

fn vm(since: Option<Timestamp>) -> Resource {
    Resource {
        id: group("home").resource(types::VM, "m").unwrap().into(),
        role: Role::VM,
        holder: "AzureMachine m".into(),
        since,
        found_through: None,
    }
}

fn absent() -> Verdict {
    Verdict::Absent(Absence::assumed())
}

fn locked() -> Verdict {
    Verdict::Present("locked".into())
}

#[test]
fn a_neighbour_is_any_other_cluster_that_could_claim_the_same_resources() {
    let with_id = |id: &str, cluster| Identity {
        cluster_id: id.into(),
        ..cluster
    };
    #[rustfmt::skip]
    let cases = [
        (demo(), demo(), false),
        (demo(), stranger(), false),
        (demo(), Identity { location: Location::default(), ..stranger() }, false),
        (demo(), Identity { infra_id: "DEMO-X7".into(), ..stranger() }, true),
        (demo(), Identity { name: ClusterName::new("elsewhere", "demo"), ..stranger() }, true),
        (with_id("1", demo()), with_id("1", stranger()), true),
        (with_id("1", demo()), with_id("2", stranger()), false),
        (demo(), cluster("other", "home", "farther"), true),
        (demo(), cluster("other", "far", "home"), true),
        (demo(), cluster("other", "far", "network"), true),
        (demo(), cluster("other", "demo-nsg-demo-x7", "farther"), true),
    ];
    for (ours, other, contests) in cases {
        let owner = Owner::new(&ours, [&other]);
        assert_eq!(owner.cluster(), &ours);
        assert_eq!(
            owner.neighbours() == [other.clone().into()],
            contests,
            "{other:?}"
        );
    }
}

#[test]
fn a_neighbour_uses_its_home_its_network_and_the_group_around_that() {
    let other = cluster("other", "home", "network");
    let owner = Owner::new(&demo(), [&other]);
    for id in [group("home"), group("network"), vnet("network")] {
        assert_eq!(owner.neighbour_using(&id), Some(&other), "{id}");
    }
    for id in [vnet("home"), group("demo-demo-x7")] {
        assert_eq!(owner.neighbour_using(&id), None, "{id}");
    }
}

#[test]
fn ownership_is_of_one_resource_as_it_was_read() {
    let housemate = cluster("other", "home", "network");
    let owner = Owner::new(&demo(), [&demo(), &housemate]);
    let seen = Sighting::ours(Some("7".into()), Vec::new());
    let Inspection::Ours(proof, _) = Inspection::of(seen, &owner, &vm(None)) else {
        panic!("it is uncontested");
    };
    assert_eq!((proof.resource(), proof.etag()), (&vm(None), Some("7")));
}

#[test]
fn nothing_is_owned_without_an_infra_id_of_ones_own() {
    let refusal = |ours, other| {
        let (owner, seen) = (
            Owner::new(&ours, [&other]),
            Sighting::ours(None, Vec::new()),
        );
        match Inspection::of(seen, &owner, &vm(None)) {
            Inspection::Other(Sighting::Refused(why)) => why,
            other => panic!("{other:?}"),
        }
    };
    let with_id = |id: &str, cluster| Identity {
        infra_id: id.into(),
        ..cluster
    };
    assert_eq!(
        refusal(demo(), with_id("Demo-X7", stranger())),
        "HostedCluster clusters/other has the same infraID"
    );
    assert_eq!(
        refusal(with_id("", demo()), stranger()),
        "the cluster has no infraID to prove ownership by"
    );

    let restored = Identity {
        uid: Some("new".into()),
        ..demo()
    };
    assert_eq!(
        refusal(demo(), restored),
        "HostedCluster clusters/demo has the same infraID"
    );
}

#[test]
fn one_resources_absence_settles_no_other() {
    let absence = NotFound(vm(None)).into_absence(at(0), at(1_000)).unwrap();
    let (other, mut findings) = (CloudId::from(vnet("home")), Findings::default());
    findings.inspected(other.clone(), Verdict::Absent(absence.clone()));
    assert!(!findings.is_final(&other));
    findings.tried(other.clone(), Verdict::Absent(absence.clone()), at(0));
    assert!(!findings.is_final(&other));
    findings.inspected(vm(None).id, Verdict::Absent(absence));
    assert!(findings.is_final(&vm(None).id));
}

#[test]
fn a_young_resource_needs_two_not_founds_a_second_apart() {
    let proves = |since, first, last| {
        NotFound(vm(since))
            .into_absence(at(first), at(last))
            .is_some()
    };
    assert!(!proves(Some(START), 5_000, 5_999) && proves(Some(START), 5_000, 6_000));
    assert!(!proves(Some(START), 599_999, 599_999) && proves(Some(START), 600_000, 600_000));
    assert!(
        !proves(None, 600_000, 600_000),
        "an unknown age counts as young"
    );
}

#[test]
fn only_a_definite_answer_ends_the_matter() {
    for (verdict, is_final, problem) in [
        (absent(), true, None),
        (Verdict::Searched, true, None),
        (Verdict::Kept("theirs".into()), true, None),
        (Verdict::Shared, false, None),
        (Verdict::Deletable, false, None),
        (locked(), false, Some("locked")),
        (Verdict::Unknown("403".into()), false, Some("403")),
    ] {
        let (id, mut findings) = (vm(None).id, Findings::default());
        findings.inspected(id.clone(), verdict.clone());
        assert_eq!(findings.verdict(&id).unwrap().problem(), problem);
        assert_eq!(findings.is_final(&id), is_final, "{verdict:?}");
        assert_eq!(findings.is_due(&id, START), !is_final, "{verdict:?}");
        assert_eq!(findings.is_deletable(&id), verdict == Verdict::Deletable);
        assert!(!findings.was_tried(&id));
    }
}

#[test]
fn a_group_speaks_for_its_content_only_by_its_absence() {
    let (id, mut findings) = (vm(None).id, Findings::default());
    findings.inspected(group("other").into(), absent());
    findings.inspected(group("home").into(), Verdict::Kept("shared".into()));
    assert_eq!(findings.verdict(&id), None);
    assert!(findings.is_due(&id, START) && !findings.was_tried(&id));
    findings.tried(id.clone(), locked(), START);
    findings.inspected(group("home").into(), absent());
    assert_eq!(findings.verdict(&id), Some(&absent()));
}

#[test]
fn one_look_at_an_absent_group_overrules_what_was_known_of_its_content() {
    let (id, mut findings) = (vm(None).id, Findings::default());
    findings.tried(id.clone(), locked(), START);
    findings.inspected(group("home").into(), absent());
    assert_eq!(findings.verdict(&id), Some(&absent()));
}

#[test]
fn retries_back_off_from_five_seconds_to_five_minutes() {
    let (id, mut findings) = (vm(None).id, Findings::default());
    for seconds in [5, 10, 20, 40, 80, 160].into_iter().chain([300; 40]) {
        findings.tried(id.clone(), locked(), START);
        findings.inspected(id.clone(), Verdict::Deletable);
        assert!(findings.was_tried(&id));
        assert!(!findings.is_due(&id, at(seconds * 1000 - 1)), "{seconds}");
        assert!(findings.is_due(&id, at(seconds * 1000)), "{seconds}");
    }
}

#[test]
fn forgiving_gives_a_new_try_and_forgets_no_answer() {
    let (id, mut findings) = (vm(None).id, Findings::default());
    findings.tried(id.clone(), locked(), START);
    findings.forgive();
    assert!(findings.is_due(&id, START) && !findings.was_tried(&id));
    assert_eq!(findings.verdict(&id), Some(&locked()));
}

#[test]
fn two_clusters_are_not_one_for_both_lacking_a_uid() {
    let unseen = Identity {
        uid: None,
        ..demo()
    };
    assert_eq!(Owner::new(&unseen, [&unseen]).twin(), None);
    let migrated = Identity {
        name: ClusterName::new("prod", "demo"),
        ..unseen.clone()
    };
    assert_eq!(Owner::new(&unseen, [&migrated]).twin(), Some(&migrated));
    let earlier = Identity {
        infra_id: "demo-q2".into(),
        ..unseen.clone()
    };
    let owner = Owner::new(&unseen, [&earlier]);
    assert_eq!(owner.neighbour_using(&group("home")), Some(&earlier));
}

#[test]
fn a_successor_is_possible_only_a_while_after_the_cluster_went() {
    let gone = Identity {
        gone_since: Some(START),
        ..demo()
    };
    let possible = |millis| Owner::new(&gone, []).at(at(millis)).may_have_successor();
    assert!(!possible(120_000) && possible(120_001));
}

#[test]
fn a_cluster_that_comes_or_changes_is_news_and_one_that_goes_is_not() {
    let among =
        |others: &[Identity]| Owner::among_all(&demo(), others.iter().cloned().map(Into::into));
    let (first, second) = (stranger(), cluster("second", "far", "farther"));
    let earlier = among(&[first.clone(), second.clone()]);
    assert!(earlier.has_no_news_since(&earlier) && among(&[second]).has_no_news_since(&earlier));
    assert!(!earlier.has_no_news_since(&among(&[first])));
    assert!(!among(&[cluster("other", "home", "farther")]).has_no_news_since(&earlier));
}

#[test]
fn an_older_machine_holds_the_cluster_unless_that_is_overridden() {
    let owner = Owner::new(
        &Identity {
            created: Some(at(700_000)),
            ..demo()
        },
        [],
    );
    let holds = |owner: &Owner, millis| owner.inherited("m", Some(at(millis))).is_some();
    assert!(holds(&owner, 0) && !holds(&owner, 600_000));
    let consent = Consent {
        inherited_machines: true,
        ..Consent::default()
    };
    let owner = owner.with(consent);
    assert!(!holds(&owner, 0) && owner.consent() == consent);
}

#[test]
fn a_group_is_the_clusters_own_if_it_is_derived_and_unshared() {
    let at_home = cluster("demo", "demo-demo-x7", "network");
    let housemate = cluster("other", "demo-demo-x7", "far");
    assert!(Owner::new(&at_home, [&stranger()]).has_own_group());
    assert!(!Owner::new(&at_home, [&housemate]).has_own_group());
    assert!(!Owner::new(&demo(), []).has_own_group());
}

#[test]
fn the_data_in_a_group_is_remembered() {
    let (home, data, mut findings) = (group("home").into(), [vm(None).id], Findings::default());
    let contents = super::Contents {
        all: data.to_vec(),
        data: data.to_vec(),
    };
    findings.note_contents(&home, contents);
    assert_eq!(findings.data_in(&home), data);
    assert_eq!(findings.data_in(&group("far").into()), []);
}

#[test]
fn a_survey_holds_the_cluster_for_an_inherited_machine_and_doubts_an_unproved_one() {
    let why = || "why".to_owned();
    let found = |it: Survey| (it.hold().is_some(), it.inherited, it.doubt);
    let of = |sighting| found(Survey::of(vec![sighting, Sighting::NotFound]));
    assert_eq!(of(Sighting::Inherited(why())), (true, Some(why()), None));
    assert_eq!(of(Sighting::Refused(why())), (false, None, Some(why())));
    assert_eq!(of(Sighting::Unknown(why())), (false, None, Some(why())));
    assert_eq!(of(Sighting::Kept(why())), (false, None, None));
    assert_eq!(found(Survey::doubting(why())), (false, None, Some(why())));
    assert_eq!(Sighting::Inherited(why()).into_hold(), Some(why()));
    assert_eq!(Sighting::Refused(why()).into_hold(), None);
}

#[test]
fn an_owner_knows_the_time_only_if_it_was_told() {
    let owner = Owner::new(&demo(), []);
    assert_eq!((owner.now(), owner.at(START).now()), (None, Some(START)));
}

/// Implements only what it must. It owns everything, deletes at once, and has no empty groups.
struct Plain;

#[async_trait]
impl Cloud for Plain {
    async fn inspect(&self, _: &Owner, _: &Resource) -> Sighting {
        Sighting::ours(None, Vec::new())
    }

    async fn delete(&self, _: Ownership, _: Recheck<'_>) -> Removal {
        Removal::Done
    }

    async fn survey(&self, _: &Owner, guarded: &[Resource]) -> Survey {
        Survey {
            home_not_found: guarded.is_empty(),
            ..Survey::default()
        }
    }

    async fn exposure(&self, _: &Owner, _: Deleter, _: &[Resource]) -> Exposure {
        Exposure::None
    }
}

fn at_once<T>(answer: impl Future<Output = T>) -> T {
    match pin!(answer).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(answer) => answer,
        Poll::Pending => panic!("it waits"),
    }
}

#[test]
fn by_default_a_cloud_accepts_its_credentials_at_once_and_keeps_no_volumes_in_a_namespace() {
    assert!(!Plain.signs_in_slowly());
    assert_eq!(at_once(Plain.check_credentials(&demo())), Ok(()));
    assert_eq!(at_once(Plain.volumes_in("clusters-demo")), Ok(Vec::new()));
}

#[test]
fn a_deletion_that_is_done_proves_that_resource_absent_and_no_other() {
    let (owner, vm) = (Owner::new(&demo(), []), vm(None));
    let Inspection::Ours(proof, _) = at_once(inspect(&Plain, &owner, &vm)) else {
        panic!("it is uncontested");
    };
    let deletion = at_once(delete(&Plain, proof, &|| Box::pin(async { true })));
    let Deletion::Absent(absence) = deletion else {
        panic!("{deletion:?}");
    };
    assert!(absence.is_of(&vm.id) && !absence.is_of(&vnet("home").into()));
}

#[test]
fn a_survey_proves_a_group_absent_only_if_it_is_old_and_was_not_found() {
    let mut cluster = demo();
    (cluster.platform, cluster.created) = (crate::model::Platform::Azure, Some(START));
    let owner = Owner::new(&cluster, []);
    let absent = |guarded: &[_], ms| at_once(survey(&Plain, &owner, guarded, at(ms))).absent_home;
    let (home, absence) = absent(&[], 600_000).unwrap();
    assert!(home == group("home").into() && absence.is_of(&home));
    assert_eq!(absent(&[], 599_999), None);
    assert_eq!(absent(&[vm(None)], 600_000), None);
}
