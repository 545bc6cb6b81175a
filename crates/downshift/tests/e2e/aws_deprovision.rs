//! `deprovision aws`. It reads whole accounts, so it has a lab of its own.

use std::time::Duration;

use downshift_lab::{
    Account, AwsDelays, AwsKind, Cluster, ClusterSpec, Estate, Lab, Object, Options, Outcome,
    Platform, Scene, wait_until,
};
use serde_json::Value;

use crate::aws::{allow_only_what_is_documented, creds, management};
use crate::aws_borrowing::borrow_profile;
use crate::aws_teardown::{dead, kinds_left, owners, purposes};
use crate::downshift;
use crate::support::{DAY, assert_cleared, assert_refused, downshift_with, is_kept, part};

const HOUR: Duration = Duration::from_secs(3600);

fn swept(outcome: &Outcome) -> Value {
    outcome.json()["phases"][1].take()
}

fn code_of(outcome: &Outcome, cluster: &Cluster) -> Value {
    let items = swept(outcome)["items"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    let item = items
        .into_iter()
        .find(|it| it["resource"] == *cluster.infra_id);
    item.unwrap_or_default()["code"].take()
}

#[test]
fn the_ci_jobs_variables_clear_what_has_expired_and_nothing_younger_or_foreign() {
    let scene = Lab::start(Options::default()).unwrap().scene();
    let profiled = |spec: ClusterSpec, profile| spec.annotation("cluster-profile", profile);
    let ci = |name, age| profiled(dead(name, Estate::Ci).age(age), "aws");
    let expiring = |spec: ClusterSpec, date| spec.resource_tag("expirationDate", date);
    let doomed = [
        ci("stale", DAY),
        ci("far-orphan", DAY).region("eu-west-1").orphaned(),
        ci("remains", DAY).orphaned_without_vpc(),
        ci("older-orphan", DAY).from_older_cli().orphaned(),
    ];
    let doomed = doomed.map(|spec| scene.create(spec));
    let just_now = (jiff::Timestamp::now() - HOUR / 60)
        .strftime("%Y-%m-%dT%H:%M+00:00")
        .to_string();
    let spared = [
        // Past the job's margin of 30 minutes, and short of its age of four hours.
        expiring(ci("young", HOUR), "2020-01-01T00:00+00:00"),
        expiring(ci("extended", DAY), "2999-01-01T00:00:00Z"),
        expiring(ci("young-orphan", HOUR), "2020-01-01T00:00+00:00").orphaned(),
        dead("untimed", Estate::Public).age(DAY).orphaned(),
        ci("protected", DAY).orphaned(),
        expiring(ci("in-margin", DAY), &just_now),
    ];
    let spared = spared.map(|spec| scene.create(spec));
    let [_, _, young, untimed, protected, _] = &spared;
    let elsewhere = ClusterSpec::new("other-job").on(Platform::Aws).pools(0);
    scene.create(profiled(elsewhere.age(DAY), "aws-2"));
    let on_azure = scene.create(profiled(
        ClusterSpec::new("on-azure").pools(0).age(DAY),
        "aws",
    ));
    scene.protect_in_aws(&protected.aws.subnet);
    let older = ["older-zone", "older-role"]
        .map(|it| scene.create(ci(it, DAY).from_older_cli().orphaned()));
    scene.protect_in_aws(&older[0].aws.private_zone);
    scene.protect_in_aws(&older[1].aws.worker_role);
    scene.look_alikes(untimed);
    let bucket = scene.create(ci("bucket", DAY).orphaned_without_vpc());
    let others = bucket.left_in_aws().into_iter().rev();
    others
        .filter(|it| it.kind != AwsKind::Bucket)
        .for_each(|it| scene.remove_in_aws(&it.id));
    allow_only_what_is_documented(&scene);
    let job = downshift(&scene)
        .env("HYPERSHIFT_PRUNER", "true")
        .env("CLUSTER_TTL", "30 minutes ago");
    let job = job
        .env("HYPERSHIFT_BASE_DOMAIN", scene.base_domain())
        .env("HYPERSHIFT_CLUSTER_PROFILE_FILTER", "aws")
        .env("HYPERSHIFT_PRUNER_ALL_NAMESPACES", "true")
        .env("ARTIFACTS", "logs");
    let line = format!("deprovision aws -o json {}", creds(&scene));
    let strangers = format!(
        "deprovision aws -n {{ns}} --aws-creds {}",
        scene.aws_creds(Account::Stranger)
    );
    assert_refused(&job.run(&strangers), &["wrong account"]);
    assert_refused(&downshift(&scene).run(&line), &["--ttl"]);

    scene.aws().deny("ec2:DescribeVolumes");
    // A namespace that is named overrides the variable, so no cluster is stale.
    let blind = job.run(&format!("{line} -n default"));
    assert_eq!(
        swept(blind.assert_code(1))["state"],
        "FailedClosed",
        "{blind}"
    );
    scene.aws().restore("ec2:DescribeVolumes");

    let regions = "--region us-east-1 --region eu-west-1";
    let keep = format!("--keep-vpc {}-vpc", untimed.infra_id);
    let plan = job
        .arg("--ttl=30 minutes ago")
        .run(&format!("{line} {regions} {keep} --dry-run"));
    assert!(plan.assert_code(0).stderr.contains("stays at 4h"), "{plan}");
    assert!(
        swept(&plan).to_string().contains(&doomed[1].aws.vpc),
        "{plan}"
    );
    assert_eq!(code_of(&plan, young), "TooYoung");
    assert_eq!(code_of(&plan, untimed), "Protected");
    let name = format!("{}-vpc", untimed.infra_id);
    scene.tag_in_aws(&untimed.aws.vpc, "Name", "hypershift-ci-2-vpc");
    let preset = downshift(&scene).run(&format!(
        "{line} -n {{ns}} --region us-east-1 --preset hypershift-ci --dry-run"
    ));
    assert_eq!(
        [young, untimed].map(|it| code_of(&preset, it)),
        ["TooYoung", "Protected"]
    );
    scene.tag_in_aws(&untimed.aws.vpc, "Name", &name);
    assert!(scene.aws().calls().iter().all(|it| !it.is_write()));

    let outcome = job.run(&line);
    assert_cleared(&scene, &outcome, &doomed);
    assert!(doomed.iter().all(|it| purposes(it).is_empty()), "{outcome}");
    assert_eq!(
        [young, untimed, protected, &bucket].map(|it| code_of(&outcome, it)),
        ["TooYoung", "NoExpiry", "Protected", "NotHyperShift"]
    );
    assert_eq!(
        older.each_ref().map(|it| code_of(&outcome, it)),
        ["Protected"; 2]
    );
    let page = std::fs::read_to_string(scene.dir().join("logs/deprovision.html")).unwrap();
    assert!(page.contains("What the sweeps kept is still there"));
    assert!(
        !swept(&outcome).to_string().contains("*.apps.stale."),
        "{outcome}"
    );
    for name in ["extended", "in-margin"] {
        assert_eq!(part(&outcome, name)["result"], "Skipped");
    }
    assert!(scene.dir().join("logs/junit_deprovision.xml").exists());
    assert!(!scene.get(&on_azure.hosted_cluster()).unwrap().is_deleting());
    let other = part(&outcome, "other-job").to_string();
    assert!(other.contains("cluster-profile is not aws"), "{outcome}");

    // These go on in the same lab, to spare starting others.
    a_shared_vpcs_orphan_needs_its_owners_credentials_and_enough_budget(&scene, &doomed);
    a_stale_cluster_goes_without_a_vpc_that_is_to_be_kept(&scene);
    the_provider_that_a_fleet_shares_is_mentioned_once(&scene);

    scene.create(dead("lodger", Estate::SharedVpc).age(DAY));
    let writes = || {
        scene
            .aws()
            .calls()
            .iter()
            .filter(|it| it.is_write())
            .count()
    };
    let (before, line) = (
        writes(),
        format!("deprovision aws -n {{ns}} --ttl 4h {}", creds(&scene)),
    );
    assert_refused(
        &downshift(&scene).run(&line),
        &["lodger", "--vpc-owner-aws-creds"],
    );
    assert_eq!(writes(), before);
}

fn a_shared_vpcs_orphan_needs_its_owners_credentials_and_enough_budget(
    scene: &Scene,
    gone: &[Cluster],
) {
    let spec = dead("lent", Estate::SharedVpc).age(DAY).orphaned();
    let orphan = scene.create(spec.resource_tag("expirationDate", "2020-01-01T00:00+00:00"));
    let whole = orphan.left_in_aws().len();
    let sweep = |flags: &str| {
        let line = "deprovision aws -n default -o json --ttl 4h --region us-east-1";
        downshift(scene).run(&format!("{line} {} {flags}", creds(scene)))
    };

    let alone = sweep("");
    let reasons = swept(alone.assert_code(3)).to_string();
    assert!(reasons.contains("--vpc-owner-aws-creds"), "{alone}");
    assert_eq!(orphan.left_in_aws().len(), whole, "{alone}");
    assert!(
        crate::support::leaked(scene)
            .concat()
            .contains(&orphan.infra_id)
    );

    // The entry's location is a guess, and `destroy` must look for the VPC itself.
    let record = crate::controller_harness::record(scene, &orphan).unwrap();
    assert_eq!(record["cluster"]["namespace"], "downshift-swept");
    let destroy = format!(
        "destroy cluster aws -n downshift-swept --name {} --infra-id {} --region us-east-1 --base-domain {} {}",
        orphan.name,
        orphan.infra_id,
        orphan.aws.base_domain,
        creds(scene)
    );
    let refused = downshift(scene).run(&destroy);
    let why = &refused.assert_code(2).stderr;
    assert!(why.contains("--vpc-owner-aws-creds"), "{refused}");
    assert_eq!(orphan.left_in_aws().len(), whole, "{refused}");
    let plan = downshift(scene).run(&format!("{destroy} {} --dry-run -v", owners(scene)));
    let listed = &plan.assert_code(0).stdout;
    assert!(listed.contains(&orphan.aws.vpc), "{plan}");
    assert!(!listed.contains("the infrastructure of"), "{plan}");

    scene.tag_in_aws(&orphan.aws.subnet, "DO-NOT-DELETE", "");
    assert_eq!(code_of(&sweep(&owners(scene)), &orphan), "Protected");
    scene.untag_in_aws(&orphan.aws.subnet, "DO-NOT-DELETE");

    let hurried = sweep(&format!("{} --budget 1ms", owners(scene)));
    assert_eq!(swept(hurried.assert_code(1))["state"], "OutOfTime");
    assert_eq!(orphan.left_in_aws().len(), whole, "{hurried}");

    let outcome = sweep(&format!("{} {}", owners(scene), management(scene)));
    assert_cleared(scene, &outcome, gone.iter().chain([&orphan]));
    assert_eq!(purposes(&orphan), [].into(), "{outcome}");
}

fn a_stale_cluster_goes_without_a_vpc_that_is_to_be_kept(scene: &Scene) {
    let cluster = scene.create(dead("host", Estate::Ci).age(DAY).label("team", "host"));
    let outcome = downshift(scene).run(&format!(
        "deprovision aws -n {{ns}} -l team=host -o json --ttl 4h --region us-east-1 {} --keep-vpc {}",
        creds(scene),
        cluster.aws.vpc
    ));
    assert_eq!(part(outcome.assert_code(0), "host")["result"], "Gone");
    assert!(
        is_kept(
            &outcome,
            "host",
            &format!(
                "arn:aws:ec2:us-east-1:{}:vpc/{}",
                Account::Customer.id(),
                cluster.aws.vpc
            )
        ),
        "{outcome}"
    );
    assert!(scene.exists_in_aws(&cluster.aws.subnet), "{outcome}");
}

fn the_provider_that_a_fleet_shares_is_mentioned_once(scene: &Scene) {
    let spec = |name| dead(name, Estate::Ci).age(DAY).label("team", "pair");
    let [left, _] = ["left", "right"].map(|it| scene.create(spec(it)));
    let outcome = downshift(scene).run(&format!(
        "deprovision aws -n {{ns}} -l team=pair --ttl 4h --region us-east-1 {}",
        creds(scene)
    ));
    let provider = &left.aws.provider;
    let mut lines = Vec::from_iter(outcome.assert_code(0).stdout.lines());
    lines.retain(|it| it.contains(provider));
    let once = format!("2 clusters kept {provider}: ");
    assert!(
        matches!(lines[..], [it] if it.starts_with(&once)),
        "{outcome}"
    );
}

/// Its clusters have no `expirationDate`, so no sweep makes up for a closed entry.
#[test]
fn what_aws_only_accepted_is_never_said_to_be_gone_and_a_later_run_deletes_it() {
    let scene = Lab::start(Options::default()).unwrap().scene();
    let clusters = ["one", "two"].map(|it| scene.create(dead(it, Estate::Public).age(DAY)));
    scene.aws().set_delays(AwsDelays::all(Duration::ZERO));
    // A new process knows nothing of the quota that the last one spent.
    scene.aws().set_quotas(&[]);
    let line = format!("deprovision aws -n {{ns}} --ttl 4h {}", creds(&scene));
    let left = |kind| {
        let all = clusters.iter().flat_map(Cluster::left_in_aws);
        all.filter(|it| it.kind == kind).count()
    };

    scene.aws().pretend("route53:DeleteHostedZone");
    scene.aws().pretend("iam:DeleteRole");
    let killed = downshift(&scene).run_until(&line, |it| it.method == "DeleteHostedZone");
    assert!(killed.was_killed(), "{}", killed.outcome);

    let outcome = downshift(&scene).run(&line);
    let said = format!("{}{}", killed.outcome, outcome.assert_code(1));
    assert!(said.contains("still there after being deleted"), "{said}");
    let is_claimed = |it: &str| it.contains(": role ") || it.contains(": private zone ");
    let mut gone = said.lines().filter(|it| it.ends_with(" is gone"));
    assert!(gone.clone().any(|it| it.contains(": VPC ")), "{said}");
    assert!(!gone.any(is_claimed), "{said}");
    assert_eq!(left(AwsKind::Zone), 4);

    scene.aws().restore("route53:DeleteHostedZone");
    scene.aws().restore("iam:DeleteRole");
    let outcome = downshift(&scene).run(&line);
    outcome.assert_code(0);
    assert!(
        clusters.iter().all(|it| purposes(it).is_empty()),
        "{outcome}"
    );

    // With no HostedCluster left, nothing shows that the kubeconfig is the right one.
    let orphan = scene.create(dead("last", Estate::Ci).age(DAY).orphaned());
    let line = format!("{line} --region us-east-1 -o json");
    let refused = downshift(&scene).run(&line);
    assert_eq!(swept(refused.assert_code(1))["state"], "FailedClosed");
    assert!(scene.exists_in_aws(&orphan.aws.vpc));
    scene.aws().set_plain(true);
    let domain = scene.base_domain();
    let outcome = downshift(&scene).run(&format!(
        "{line} --allow-no-clusters --base-domain {domain}"
    ));
    outcome.assert_code(0);
    assert_eq!(purposes(&orphan), [].into(), "{outcome}");
}

#[test]
fn a_profile_that_another_contexts_node_pool_names_outlives_its_cluster_and_the_sweep() {
    let [scene, far] = [(); 2].map(|()| Lab::start(Options::default()).unwrap().scene());
    let stale = scene.create(dead("stale", Estate::Ci).age(DAY));
    let orphan = scene.create(dead("orphan", Estate::Ci).age(DAY).orphaned());
    let spec = ClusterSpec::new("afar").on(Platform::Aws);
    let borrower = far.create(spec.pools(2).machines(0));
    borrow_profile(&far, &borrower.node_pool(0), &stale);

    scene.aws().fail("ec2:DeleteVpc", 503, "Unavailable");
    let running = downshift_with(&scene, &far).spawn(&format!(
        "deprovision aws -n {{ns}} --ttl 4h --region us-east-1 --base-domain {} {} --context lab --context far",
        scene.base_domain(),
        creds(&scene)
    ));
    // One pool begins to borrow only during the run.
    wait_until("the first phase", || {
        (scene.aws().calls().iter()).any(|it| it.action == "DeleteVpc")
    });
    borrow_profile(&far, &borrower.node_pool(1), &orphan);
    scene.aws().restore("ec2:DeleteVpc");
    let outcome = running.wait();
    let assert_kept = |outcome: &Outcome| {
        outcome.assert_code(0);
        for cluster in [&stale, &orphan] {
            assert_eq!(
                kinds_left(cluster),
                [AwsKind::Role, AwsKind::Profile],
                "{outcome}"
            );
        }
    };
    assert_kept(&outcome);

    let settle = format!(
        "leaks settle -A {} --context lab --context far",
        creds(&scene)
    );
    assert_kept(&downshift_with(&scene, &far).run(&settle));
}
