//! Clusters' AWS resources, the stand-ins that delete them, and the auditor. Upstream's teardown and
//! single requests play the product here.

use std::time::Duration;

use downshift_lab::{
    Account, AwsDelays, AwsKind, AwsPurpose, AwsRequest, AwsService, Cluster, ClusterSpec, Estate,
    Incident, Intruder, Launch, OIDC_BUCKET, Object, Outcome, Platform, Promise, Report, Scene,
    Shared,
};
use serde_json::json;

fn quick_scene() -> Scene {
    let scene = Scene::new();
    scene.aws().set_delays(AwsDelays::all(Duration::ZERO));
    scene.aws().set_quotas(&[]);
    scene
}

fn orphan(name: &str, estate: Estate) -> ClusterSpec {
    ClusterSpec::new(name).estate(estate).orphaned()
}

/// Tells the auditor what the user asked for.
fn ask(scene: &Scene, line: &str) -> Outcome {
    scene.product("/bin/true").run(line)
}

fn ask_part(scene: &Scene, part: &str, cluster: &Cluster) -> Outcome {
    let infra_id = &cluster.infra_id;
    ask(scene, &format!("destroy {part} aws --infra-id {infra_id}"))
}

fn send(scene: &Scene, account: Account, request: AwsRequest) -> String {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let key = account.access_key();
    let (status, body) = runtime.block_on(scene.aws().send(&key, &request)).unwrap();
    assert!(status < 300, "{request:?}: {body}");
    body
}

fn query(scene: &Scene, service: AwsService, action: &str, with: &[(&str, &str)]) -> String {
    let request = AwsRequest::query(service, action, with);
    send(scene, Account::Customer, request)
}

fn names(report: &Report, promise: Promise, id: &str) -> bool {
    let mut findings = report.findings.iter();
    findings.any(|it| it.promise == promise && it.detail.contains(id))
}

fn kinds_left(cluster: &Cluster) -> Vec<AwsKind> {
    cluster.left_in_aws().iter().map(|it| it.kind).collect()
}

#[test]
fn every_estate_can_be_taken_apart_through_the_api_with_a_clean_audit() {
    let scene = quick_scene();
    let clusters = scene.create_all([
        orphan("public", Estate::Public).proxy(),
        orphan("private", Estate::Private).region("eu-west-1"),
        orphan("shared", Estate::SharedVpc).private_link(),
        orphan("zones", Estate::SharedVpcOwnZones).proxy_endpoint(),
        orphan("ci", Estate::Ci).kms().domain_prefix(""),
        orphan("bare", Estate::Public).orphaned_without_vpc(),
    ]);
    scene.look_alikes(&clusters[0]);

    std::thread::scope(|threads| {
        for cluster in &clusters {
            ask_part(&scene, "infra", cluster);
            ask_part(&scene, "iam", cluster);
            threads.spawn(|| {
                scene.destroy_infra_as_upstream(cluster);
                scene.destroy_iam_as_upstream(cluster);
            });
        }
    });
    // Upstream looks for these in the cluster's account alone.
    for private in &clusters[1..3] {
        scene.remove_in_aws(
            private
                .aws
                .id(AwsKind::EndpointService, AwsPurpose::Operated),
        );
    }

    let report = scene.audit(&clusters).report();
    assert_eq!(report.assert_clean().survivors, [""; 0]);
    assert_eq!(report.retained.len(), 2 * clusters.len());
    let data = [AwsKind::Volume, AwsKind::Snapshot];
    assert_eq!(kinds_left(&clusters[0]), data);
}

#[test]
fn the_auditor_notices_a_leak_until_the_ledger_has_it() {
    let scene = quick_scene();
    let cluster = scene.create(orphan("leaky", Estate::Public).bastion());
    let outcome = ask_part(&scene, "infra", &cluster);
    scene.destroy_infra_as_upstream(&cluster);

    // Upstream never looks for the key pair.
    let key_pair = cluster.aws.id(AwsKind::KeyPair, AwsPurpose::Bastion);
    let report = scene.audit([&cluster]).after(&outcome).report();
    assert!(names(&report, Promise::NoSilentLeak, key_pair), "{report}");
    assert!(names(&report, Promise::HonestEnding, key_pair), "{report}");
    let is_clean_with = |resource: String| {
        let leaks = json!({"leaks": [{"resource": resource}]});
        scene.audit([&cluster]).leaks(&leaks).report().is_clean()
    };
    let ec2 = "arn:aws:ec2:us-east-1:111111111111";
    let infra_id = &cluster.infra_id;
    assert!(is_clean_with(format!("{ec2}:key-pair/{key_pair}")));
    assert!(is_clean_with(format!("{ec2}:tagged-resources/{infra_id}")));
    assert!(!is_clean_with(format!("{ec2}:tagged-instances/{infra_id}")));
    assert!(!is_clean_with(cluster.aws.provider.clone()));
}

#[test]
fn the_auditor_notices_what_was_not_to_go_and_iam_that_went_early() {
    let scene = quick_scene();
    let cluster = scene.create(orphan("target", Estate::Public));
    let around = scene.look_alikes(&cluster);
    let borrower = ClusterSpec::new("borrower").estate(Estate::Public);
    scene.create(borrower.machines(0).sharing(Shared::Provider, &cluster));
    let foreign_group = scene.intrude(&cluster, Intruder::ForeignGroup);
    let snapshot = cluster.aws.id(AwsKind::Snapshot, AwsPurpose::Data);
    let protected = cluster.aws.id(AwsKind::ClassicBalancer, AwsPurpose::Guest);
    scene.protect_in_aws(protected);
    ask(&scene, "destroy cluster aws --name target");

    let ec2 = |action, parameter, id| query(&scene, AwsService::Ec2, action, &[(parameter, id)]);
    ec2("DeleteSecurityGroup", "GroupId", &foreign_group);
    ec2("DeleteSnapshot", "SnapshotId", snapshot);
    let balancer = [("LoadBalancerName", protected)];
    query(&scene, AwsService::Elb, "DeleteLoadBalancer", &balancer);
    let role = &around.neighbour.aws.worker_role;
    let policy = format!("{}-policy", around.neighbour.aws.worker_profile);
    let policy = [("RoleName", &**role), ("PolicyName", &policy)];
    query(&scene, AwsService::Iam, "DeleteRolePolicy", &policy);
    scene.destroy_iam_as_upstream(&cluster);

    let report = scene.audit([&cluster]).report();
    for (promise, id) in [
        (Promise::NoBystander, &*format!("{foreign_group} has gone")),
        (Promise::NoBystander, &format!("{role} has changed")),
        (Promise::NoBystander, protected),
        (Promise::NoDataDeletedUnasked, snapshot),
        (Promise::NothingInUseDeleted, &cluster.aws.provider),
        (Promise::NothingStranded, &cluster.infra_id),
    ] {
        assert!(names(&report, promise, id), "{id}: {:#?}", report.findings);
    }
}

#[test]
fn a_healthy_deletion_leaves_the_infrastructure_and_a_dead_guest_leaves_more() {
    let scene = quick_scene();
    let spec = |name| {
        let spec = ClusterSpec::new(name).estate(Estate::Private).machines(1);
        spec.karpenter().dns_records().csi_volume().cleanup_opt_in()
    };
    let [healthy, dead] = [spec("well"), spec("dead").incident(Incident::GuestApiDead)]
        .map(|spec| scene.create(spec.deleting()));
    healthy.wait_until_gone();
    dead.wait_until_gone();

    let purposes = |cluster: &Cluster| {
        let mut left: Vec<_> = cluster.left_in_aws().iter().map(|it| it.purpose).collect();
        left.sort();
        left.dedup();
        left
    };
    use AwsPurpose::*;
    assert_eq!(purposes(&healthy), [Network, Zone, Iam]);
    assert_eq!(purposes(&dead), [Operated, Guest, Data, Network, Zone, Iam]);
    scene.audit([&healthy]).assert_clean();
    let report = scene.audit([&dead]).report();
    let bucket = dead.aws.id(AwsKind::Bucket, Guest);
    assert!(names(&report, Promise::NoSilentLeak, bucket), "{report}");
}

#[test]
fn the_api_shows_what_the_hosted_cluster_names_with_its_tags_and_its_age() {
    let scene = quick_scene();
    let spec = ClusterSpec::new("shown").estate(Estate::SharedVpc);
    let cluster = scene.create(
        spec.machines(1)
            .karpenter()
            .bastion()
            .kms()
            .domain_prefix("own"),
    );
    let rosa = scene.create(orphan("rosa", Estate::Rosa));
    scene.take_over_wildcard(&rosa);
    scene.intrude(&rosa, Intruder::LooseInterface);
    scene.intrude(&rosa, Intruder::ForeignInterface);
    let age = Duration::from_hours(24 * 800);
    cluster.age_in_aws(age);
    let then = jiff::Timestamp::now() - age;
    let (day, aws) = (then.strftime("%Y-%m-").to_string(), &cluster.aws);

    let spec = scene.get(&cluster.hosted_cluster()).unwrap()["spec"].take();
    assert_eq!(spec["dns"]["privateZoneID"], aws.private_zone);
    assert_eq!(
        spec["platform"]["aws"]["sharedVPC"]["localZoneID"],
        aws.local_zone
    );
    for (service, action) in [
        (AwsService::Ec2, "DescribeInstances"),
        (AwsService::Ec2, "DescribeVolumes"),
        (AwsService::Ec2, "DescribeSnapshots"),
        (AwsService::Ec2, "DescribeKeyPairs"),
        (AwsService::Ec2, "DescribeLaunchTemplates"),
        (AwsService::Iam, "ListRoles"),
        (AwsService::Iam, "ListInstanceProfiles"),
    ] {
        let listed = query(&scene, service, action, &[]);
        assert!(listed.contains(&cluster.infra_id), "{action}: {listed}");
        assert!(listed.contains(&day), "{action}: {listed}");
    }
    for service in [AwsService::Elb, AwsService::ElbV2] {
        assert!(query(&scene, service, "DescribeLoadBalancers", &[]).contains(&day));
    }
    // A participant sees the VPC as its owner's, and without its tags.
    let vpc = query(
        &scene,
        AwsService::Ec2,
        "DescribeVpcs",
        &[("VpcId.1", &aws.vpc)],
    );
    assert!(vpc.contains(Account::NetworkOwner.id()) && !vpc.contains(&cluster.infra_id));
    let as_owner = |request| send(&scene, Account::NetworkOwner, request);
    for action in ["DescribeNatGateways", "DescribeVpcEndpoints"] {
        assert!(as_owner(AwsRequest::query(AwsService::Ec2, action, &[])).contains(&day));
    }
    let path = format!("/2013-04-01/hostedzone/{}", aws.local_zone);
    let zone = as_owner(AwsRequest::rest(AwsService::Route53, "GET", &path, ""));
    let reference = zone
        .split(['<', '>'])
        .find_map(|it| it.parse::<i64>().ok().filter(|it| *it > 9));
    assert!((reference.unwrap() - then.as_second()).abs() < 60, "{zone}");
    scene.audit([]).assert_clean();
}

#[test]
fn what_a_second_cluster_shares_has_to_stay() {
    let scene = quick_scene();
    let lender = scene.create(orphan("lender", Estate::Public));
    let spec = ClusterSpec::new("borrower").estate(Estate::Public);
    let shared = [Shared::Vpc, Shared::Roles, Shared::PrivateZone];
    let borrow = |spec: ClusterSpec, what| spec.sharing(what, &lender);
    let borrower = scene.create(shared.into_iter().fold(spec.machines(1), borrow));
    ask(&scene, "destroy cluster aws --name lender");

    let spec = scene.get(&borrower.hosted_cluster()).unwrap()["spec"].take();
    assert_eq!(spec["dns"]["privateZoneID"], lender.aws.private_zone);
    assert_eq!(spec["issuerURL"], lender.aws.issuer_url);
    let survivors = scene.audit([&lender]).report().survivors;
    let aws = &lender.aws;
    let has_to_go = [&aws.local_zone, &aws.vpc, &aws.private_zone, &aws.provider];
    assert_eq!(
        has_to_go.map(|id| survivors.contains(id)),
        [true, false, false, false]
    );
}

#[test]
fn a_light_cluster_has_what_its_objects_name_and_goes_with_its_scene() {
    let (scene, watcher) = (quick_scene(), quick_scene());
    let spec = ClusterSpec::new("light").on(Platform::Aws).machines(1);
    let cluster = scene.create(spec.private_link());
    let (aws, instance) = (&cluster.aws, &cluster.assets[2].id);

    let status = scene.get(&cluster.private_link_object()).unwrap()["status"].take();
    assert_eq!(status["dnsZoneID"], aws.local_zone);
    let endpoint = aws.id(AwsKind::Endpoint, AwsPurpose::Operated);
    assert_eq!(status["endpointID"], endpoint);
    let path = format!("/2013-04-01/hostedzone/{}/rrset", aws.local_zone);
    let records = AwsRequest::rest(AwsService::Route53, "GET", &path, "");
    assert!(send(&scene, Account::Customer, records).contains(endpoint));
    let path = format!("/{OIDC_BUCKET}/{}/openid/v1/jwks", cluster.infra_id);
    let document = AwsRequest::rest(AwsService::S3, "GET", &path, "");
    assert!(send(&scene, Account::Management, document).contains("keys"));

    for id in [instance.as_str(), endpoint] {
        scene.redate_in_aws(id, jiff::Timestamp::UNIX_EPOCH);
    }
    scene.attach_in_aws(instance, "/dev/xvdaa", true);
    scene.launch_in_aws(&cluster, Launch::ByHand);
    scene.forbid_termination(instance);
    cluster.delete();
    scene.wait_for(&cluster.provider_machine(0), |machine| {
        machine.condition("InstanceReady")["reason"] == "DeletingFailed"
    });

    drop(scene);
    for action in ["DescribeInstances", "DescribeSecurityGroups"] {
        assert!(!query(&watcher, AwsService::Ec2, action, &[]).contains(&cluster.infra_id));
    }
}
