use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cloud::{Findings, Verdict};
use crate::finalizer::HYPERSHIFT;
use crate::ledger::{NOT_ASKED, Record, Sharing};
use crate::model::{ClusterName, Coverage, Identity, Inventory, KINDS, Object, Platform, names};
use crate::platform::{all_guarded, aws, guest};
use crate::resource::{INFRASTRUCTURE, Resource};
use crate::view::View;

const HOME: &str = "clusters-demo";
const DELETED: &str = "2026-01-02T00:00:00Z";
const CLEANUP: &str = "CloudResourcesDestroyed";
const GROUP_DELETED: &str = "AWSDefaultSecurityGroupDeleted";
const GUEST: &str = "guest load balancers and volumes of demo-x7";
const PLATFORMS: [&str; 7] = [
    "AWS",
    "GCP",
    "OpenStack",
    "PowerVS",
    "KubeVirt",
    "Agent",
    "None",
];

fn object(kind: &str, namespace: &str, name: &str, spec: Value) -> Value {
    let group = &KINDS.iter().find(|known| known.name == kind).unwrap().group;
    json!({
        "apiVersion": format!("{group}/v1").trim_start_matches('/'), "kind": kind, "spec": spec,
        "metadata": {
            "namespace": namespace, "name": name, "uid": kind, "deletionTimestamp": DELETED,
            "finalizers": [HYPERSHIFT], "annotations": {names::CLUSTER: "clusters/demo"},
        },
        "status": {"conditions": []},
    })
}

fn reporting(mut object: Value, kind: &str, status: bool) -> Value {
    let conditions = object["status"]["conditions"].as_array_mut().unwrap();
    conditions.push(json!({"type": kind, "status": status, "reason": "RemainingCloudResources"}));
    object
}

/// A deleting HostedCluster with valid credentials, and its control plane.
fn cluster(platform: &str, opts_in: bool) -> [Value; 2] {
    let role = "arn:aws:iam::111111111111:role/r";
    let mut spec = json!({"infraID": "demo-x7", "dns": {"baseDomain": "example.test"}, "platform": {"type": platform}});
    if platform == "AWS" {
        spec["platform"]["aws"] = json!({
            "region": "us-east-1", "rolesRef": {"nodePoolManagementARN": role, "controlPlaneOperatorARN": role},
        });
    }
    [("HostedCluster", "clusters"), ("HostedControlPlane", HOME)].map(|(kind, namespace)| {
        let mut object = object(kind, namespace, "demo", spec.clone());
        object["metadata"]["annotations"][names::CLEANUP_CLOUD_RESOURCES] = json!(opts_in);
        let object = reporting(object, "ValidAWSIdentityProvider", true);
        reporting(object, "ValidOIDCConfiguration", true)
    })
}

struct Run {
    record: Record,
    inventory: Inventory,
    has_credentials: bool,
}

impl Run {
    fn new(hosted_cluster: &Value, has_credentials: bool) -> Self {
        let hosted_cluster = Object::from_json(hosted_cluster).unwrap();
        let identity = hosted_cluster.identity().unwrap().clone();
        Self {
            record: Record::open(identity, DELETED.parse().unwrap()),
            inventory: Inventory::default(),
            has_credentials,
        }
    }

    /// One round of the engine's, with the last state of what has `departed` since the one before.
    fn sees(mut self, objects: &[&Value], departed: &[&Value]) -> Self {
        let read = |value: &&Value| Object::from_json(value).unwrap();
        self.inventory = Inventory::default();
        for kind in &KINDS {
            self.inventory
                .set_coverage(kind.clone(), Coverage::Complete);
        }
        for object in objects {
            self.inventory.insert(read(object));
        }
        let cluster = self.record.cluster.clone();
        let view = View::new(&self.inventory, &cluster);
        let now = DELETED.parse().unwrap();
        self.record.observe(&view, self.has_credentials, now);
        for object in objects.iter().chain(departed).map(read) {
            self.record.take_in_surrender(&view, &object);
            self.record.take_reports(&object, !self.has_credentials);
        }
        self
    }

    fn view(&self) -> View<'_> {
        View::new(&self.inventory, &self.record.cluster)
    }

    fn leaks(&self) -> Vec<String> {
        let leaks = self.record.leaks(&self.view());
        leaks.iter().map(|it| it.resource.id.to_string()).collect()
    }

    fn leaks_with(&self, words: &str) -> Vec<String> {
        let mut leaks = self.leaks();
        leaks.retain(|id| id.contains(words));
        leaks
    }
}

/// Up to 4.22 a timeout changes no condition.
#[test]
fn only_a_clean_up_that_was_seen_to_succeed_leaves_no_entry() {
    let ends_open = |platform, last_word: Option<bool>| {
        let [cluster, plane] = cluster(platform, true);
        let run = Run::new(&cluster, true).sees(&[&cluster, &plane], &[]);
        assert!(run.leaks_with("guest").is_empty(), "{platform}");
        let last = last_word.map_or(plane.clone(), |word| reporting(plane, CLEANUP, word));
        let run = run.sees(&[&cluster], &[&last]).sees(&[&cluster], &[]);
        !run.sees(&[], &[]).leaks_with("guest").is_empty()
    };
    for (last_word, is_open) in [(None, true), (Some(false), true), (Some(true), false)] {
        let found = PLATFORMS.map(|platform| ends_open(platform, last_word));
        assert_eq!(found, [is_open; 7], "{last_word:?}");
    }
}

#[test]
fn a_run_that_comes_late_goes_by_the_hosted_clusters_copy() {
    for platform in PLATFORMS {
        for (opts_in, is_clean, is_open) in [
            (true, false, true),
            (true, true, false),
            (false, false, false),
        ] {
            let [cluster, _] = cluster(platform, opts_in);
            let cluster = reporting(cluster, CLEANUP, is_clean);
            let run = Run::new(&cluster, true).sees(&[&cluster], &[]);
            assert_eq!(
                run.leaks_with(if platform == "AWS" {
                    "tagged-by-guest"
                } else {
                    GUEST
                })
                .len(),
                usize::from(is_open),
                "{platform}"
            );
        }
    }
}

#[test]
fn a_run_that_is_killed_has_recorded_the_guest_already() {
    let [cluster, plane] = cluster("GCP", true);
    let run = Run::new(&cluster, false).sees(&[&cluster, &plane], &[]);
    assert_eq!(run.sees(&[], &[]).leaks_with(GUEST), [GUEST]);
}

#[test]
fn the_guest_of_an_earlier_versions_record_closes_and_stays_closed() {
    let [cluster, plane] = cluster("AWS", true);
    let earlier = |state| {
        let record = json!({
            "formatVersion": 1, "deletingSince": DELETED, "watched": true,
            "cluster": {
                "namespace": "clusters", "name": "demo", "uid": "HostedCluster", "infraID": "demo-x7", "platform": "AWS",
                "aws": {"partition": "aws", "region": "us-east-1", "account": "111111111111", "networkAccount": "111111111111"},
            },
            "entries": [{"id": GUEST, "role": "Unverifiable", "holder": "HostedControlPlane demo", "state": state}],
        });
        Run {
            record: Record::decode(&record.to_string()).unwrap(),
            ..Run::new(&cluster, true)
        }
    };
    let done = reporting(plane, CLEANUP, true);
    assert!(
        !earlier("Unverified")
            .sees(&[&cluster], &[])
            .leaks_with("guest")
            .is_empty()
    );
    assert!(
        earlier("Unverified")
            .sees(&[&cluster], &[&done])
            .leaks_with("guest")
            .is_empty()
    );
    assert!(
        earlier("Closed")
            .sees(&[&cluster], &[])
            .leaks_with("guest")
            .is_empty()
    );
}

#[test]
fn without_credentials_the_default_group_is_a_leak_unless_its_deletion_was_reported() {
    let is_left = |(opts_in, report): (bool, Option<bool>)| {
        let [cluster, plane] = cluster("AWS", opts_in);
        let run = Run::new(&cluster, false).sees(&[&cluster, &plane], &[]);
        let last = report.map_or(plane.clone(), |it| reporting(plane, GROUP_DELETED, it));
        !run.sees(&[&cluster], &[&last])
            .leaks_with(":tagged-instances")
            .is_empty()
    };
    let cases = [
        (false, None),
        (true, None),
        (true, Some(false)),
        (true, Some(true)),
    ];
    assert_eq!(cases.map(is_left), [true, true, true, false]);
}

#[test]
fn the_records_of_an_endpoint_that_went_unseen_are_a_leak() {
    let [mut cluster, _] = cluster("AWS", false);
    let late = |cluster: &Value| Run::new(cluster, true).sees(&[cluster], &[]);
    assert!(late(&cluster).leaks_with("endpoint-records").is_empty());
    cluster["spec"]["platform"]["aws"]["endpointAccess"] = json!("PublicAndPrivate");
    assert_eq!(late(&cluster).leaks_with("endpoint-records").len(), 1);
}

#[test]
fn a_pool_guards_its_boot_image_unless_that_goes_with_the_namespace() {
    let guarded = |credentials: Value, keeps_namespace: bool| {
        let [mut cluster, _] = cluster("KubeVirt", false);
        cluster["metadata"]["annotations"][names::SKIP_NAMESPACE_DELETION] = json!(keeps_namespace);
        let mut pool = object(
            "NodePool",
            "clusters",
            "workers",
            json!({"clusterName": "demo"}),
        );
        pool["status"]["platform"]["kubeVirt"] =
            json!({"cacheName": "kv-boot-image-cache-1", "credentials": credentials});
        let run = Run::new(&cluster, true).sees(&[&cluster, &pool], &[]);
        assert!(run.record.entries.is_empty());
        Vec::from_iter(all_guarded(&run.view()).iter().map(|it| it.id.to_string()))
    };
    assert_eq!(
        guarded(json!({"infraNamespace": "guests"}), false),
        ["DataVolume guests/kv-boot-image-cache-1 in the infrastructure cluster"]
    );
    assert_eq!(
        guarded(Value::Null, true),
        ["DataVolume clusters-demo/kv-boot-image-cache-1"]
    );
    assert!(guarded(Value::Null, false).is_empty());
}

#[test]
fn a_machine_that_goes_while_its_provider_cannot_run_was_stripped_by_hand() {
    let leaks = |container: Value| {
        let [cluster, plane] = cluster("OpenStack", false);
        let provider = object(
            "Deployment",
            HOME,
            names::PROVIDER.name,
            json!({"replicas": 1}),
        );
        let mut pod = object("Pod", HOME, "provider", json!({}));
        pod["metadata"]["deletionTimestamp"].take();
        pod["metadata"]["labels"]["app"] = json!(names::PROVIDER.app);
        pod["status"]["containerStatuses"] = json!([{"state": container}]);
        let machine = object(
            "OpenStackMachine",
            HOME,
            "m",
            json!({"providerID": "openstack:///1"}),
        );
        let run =
            Run::new(&cluster, false).sees(&[&cluster, &plane, &provider, &pod, &machine], &[]);
        assert!(run.record.entries.is_empty());
        run.sees(&[&cluster, &plane, &provider, &pod], &[&machine])
            .leaks()
    };
    assert_eq!(
        leaks(json!({"waiting": {"reason": "CrashLoopBackOff"}})),
        ["openstack:///1"]
    );
    assert!(leaks(json!({"running": {}})).is_empty());
}

#[test]
fn a_cluster_that_went_unwatched_is_taken_to_have_gone_soon_after_it_was_last_seen() {
    let at = |minute: i64| Timestamp::from_second(minute * 60).unwrap();
    let mut record = Record::open(Identity::named(ClusterName::new("clusters", "a")), at(0));
    assert_eq!(record.gone_by(at(500)), at(500));
    record.seen_at = Some(at(100));
    assert_eq!(record.gone_by(at(103)), at(103));
    assert_eq!(record.gone_by(at(500)), at(110));
    record.cluster.gone_since = Some(at(101));
    assert_eq!(record.gone_by(at(500)), at(101));
}

fn aws_record(entries: Value) -> Record {
    let site = json!({"partition": "aws", "region": "eu-west-1", "account": "111111111111", "networkAccount": "111111111111"});
    let record = json!({
        "formatVersion": 1, "deletingSince": DELETED, "entries": entries,
        "cluster": {"namespace": "clusters", "name": "demo", "infraID": "demo-x7", "platform": "AWS", "aws": site},
    });
    Record::decode(&record.to_string()).unwrap()
}

#[test]
fn a_verdict_from_before_the_opt_in_was_recorded_closes_no_volume() {
    let id = "arn:aws:ec2:eu-west-1:111111111111:volume/vol-0";
    let unasked = aws_record(
        json!([{"id": id, "role": "Found", "holder": "infrastructure", "state": "Present"}]),
    );
    let mut asked = unasked.clone();
    asked.add(asked.cluster.rules().guest_searches(&asked.cluster));
    let (mut findings, id) = (Findings::default(), unasked.entries[0].resource.id.clone());
    findings.inspected(id, Verdict::Kept(NOT_ASKED.to_owned()));
    for (mut record, stays_open) in [(unasked, false), (asked, true)] {
        record.apply(&findings);
        assert_eq!(record.entries[0].is_open(), stays_open);
        record.add(record.cluster.rules().guest_searches(&record.cluster));
        record.apply(&findings);
        assert!(record.entries[0].is_open());
    }
}

#[test]
fn a_destroy_searches_for_what_it_had_only_words_for_once_the_cluster_has_gone() {
    let mut inventory = Inventory::default();
    (KINDS.iter()).for_each(|kind| inventory.set_coverage(kind.clone(), Coverage::Complete));
    for is_destroyed in [false, true] {
        let mut record = aws_record(json!([]));
        let cluster = record.cluster.clone();
        record.add(guest::made_by(&cluster));
        if is_destroyed {
            record.add(aws::infrastructure(
                &cluster,
                aws::AwsKind::TaggedInfrastructure,
            ));
        }
        record.observe(
            &View::new(&inventory, &cluster),
            true,
            record.deleting_since,
        );
        assert_eq!(record.has(guest::is_entry), !is_destroyed);
    }
}

#[test]
fn what_is_left_for_others_keeps_its_makers_namespace_under_the_key_it_always_had() {
    use crate::ledger::Sharing;

    let maker = Identity {
        infra_id: "demo-x7".to_owned(),
        ..Identity::named(ClusterName::new("team-a", "demo"))
    };
    let record = Record::left_by(&maker, Sharing::default(), Timestamp::UNIX_EPOCH);
    let read = |stored: &Value| serde_json::from_value::<Record>(stored.clone()).unwrap();
    let mut stored = serde_json::to_value(&record).unwrap();
    assert_eq!(read(&stored).cluster.acts_for(), "team-a");

    // A version that does not know the field passes over it, as this one does over any other.
    let cluster = stored["cluster"].as_object_mut().unwrap();
    let namespace = cluster.remove("makerNamespace").unwrap();
    cluster.insert("unknown".to_owned(), namespace);
    let old = read(&stored);
    assert_eq!(old.cluster.acts_for(), "downshift-shared");
    assert!(old.is_of(&record.cluster));
}

#[test]
fn a_borrowers_namesake_in_another_account_has_borrowed_nothing() {
    let site = |account| aws::AwsSite::in_account("aws", "us-east-1", account).unwrap();
    let cluster = |name, account| Identity {
        platform: Platform::Aws,
        infra_id: format!("{name}-x7"),
        location: site(account).into(),
        ..Identity::named(ClusterName::new("clusters", name))
    };
    let (ours, another) = ("111111111111", "222222222222");
    let (maker, borrower) = (cluster("maker", ours), cluster("borrower", ours));
    let sharing = Sharing {
        other_contexts: 0,
        borrowers: [borrower.name.clone()].into(),
    };
    let mut record = Record::left_by(&maker, sharing, Timestamp::UNIX_EPOCH);
    let kind = aws::AwsKind::Profile;
    let profile = site(ours).id(kind, "maker-x7-worker").unwrap();
    record.add([Resource::new(profile, kind.role(), INFRASTRUCTURE, None)]);

    let serves = |it: &Identity| record.may_serve(it, &Inventory::default());
    assert!(serves(&borrower));
    assert!(!serves(&cluster("borrower", another)));
    assert!(!serves(&cluster("bystander", ours)));
}

#[test]
fn a_finalizer_waits_for_what_its_search_finds_whichever_search_came_first() {
    let [hosted_cluster, _] = cluster("AWS", true);
    let blank = Run::new(&hosted_cluster, true).record;
    let network = aws::infrastructure(&blank.cluster, aws::AwsKind::TaggedInfrastructure).remove(0);
    let guests = blank
        .cluster
        .rules()
        .guest_searches(&blank.cluster)
        .remove(0);
    let (site, kind) = (
        blank.cluster.location.aws.as_ref().unwrap(),
        aws::AwsKind::ClassicBalancer,
    );
    let find = |search: &Resource| search.reveals(site.id(kind, "a1").unwrap(), kind.role());

    for order in [[&network, &guests], [&guests, &network]] {
        let mut record = blank.clone();
        for search in order {
            record.add([search.clone(), find(search)]);
        }
        assert_eq!(record.entries.len(), 3);
        let guarded = record.with_discoveries(vec![guests.clone()]);
        assert_eq!(guarded, [guests.clone(), find(&guests)]);
    }
}
