use downshift_core::aws::AwsKind::{Document, IamRole, Instance, Profile, Provider, TaggedIam};

use super::*;

const ISSUER: &str = "oidc.s3.us-east-1.amazonaws.com/demo-x7";
const KEYS: [&str; 2] = [
    "demo-x7/.well-known/openid-configuration",
    "demo-x7/openid/v1/jwks",
];

fn provider() -> Thing {
    thing(Provider, ISSUER).tag(MADE_BY_CLI)
}

fn trusting(role: &str, issuer: &str) -> Thing {
    let principal = format!("arn:aws:iam::{ACCOUNT}:oidc-provider/{issuer}");
    thing(IamRole, role).value(&format!(
        r#"{{"Statement":[{{"Principal":{{"Federated":"{principal}"}}}}]}}"#
    ))
}

fn documents() -> [Thing; 2] {
    KEYS.map(|key| thing(Document, &format!("oidc/{key}")).named(key))
}

#[tokio::test]
async fn a_provider_and_its_documents_stay_for_another_clusters_role_that_trusts_it() {
    let [document, _] = documents();
    for doomed in [provider(), document.clone()] {
        let beside = async |role: Thing| {
            let destroy = Destroy::of(&[&provider(), &document, &role]);
            destroy.verdict(&doomed).await
        };
        let verdict = beside(trusting("other-k2-node-pool", ISSUER)).await;
        assert_begins(verdict.clone(), "Retained");
        assert!(verdict.contains("other-k2-node-pool"), "{verdict}");

        let longer = trusting("demo-x7b-node-pool", &format!("{ISSUER}b"));
        assert_eq!(beside(longer).await, "Ours");
    }
}

#[tokio::test]
async fn a_profile_and_its_role_stay_for_an_instance_that_is_not_the_clusters() {
    let profile = thing(Profile, "demo-x7-worker").tag(MADE_BY_CLI);
    let role = thing(IamRole, "demo-x7-worker-role").tag(MADE_BY_CLI);
    let role = role.link(Profile, "demo-x7-worker");
    let running = |profile| thing(Instance, "i-1").in_vpc(VPC).link(Profile, profile);

    let strangers = Destroy::of(&[&profile, &role, &running("demo-x7-worker")]);
    for it in [&profile, &role] {
        let why = "Occupied: i-1, which is not the cluster's, runs with profile demo-x7-worker";
        assert_eq!(strangers.verdict(it).await, why);
    }

    let own = Destroy::of(&[&profile, &running("demo-x7-worker").tag(OWNED)]);
    assert_eq!(own.verdict(&profile).await, "Attached: i-1");

    let unrelated = Destroy::of(&[&profile, &role, &running("demo-x7b-worker")]);
    assert_eq!(unrelated.verdict(&profile).await, "Ours");
    assert_eq!(unrelated.verdict(&role).await, "Attached: demo-x7-worker");
}

#[tokio::test]
async fn a_role_stays_in_a_profile_that_stays() {
    let role = thing(IamRole, "demo-x7-worker-role").tag(MADE_BY_CLI);
    let role = role.link(Profile, "builder");
    let strangers = thing(Profile, "builder");
    let protected = strangers.clone().tag(MADE_BY_CLI).tag(PROTECTED);
    for profile in [strangers, protected] {
        let verdict = Destroy::of(&[&role, &profile]).verdict(&role).await;
        assert_begins(verdict, "Retained: instance profile builder");
    }
    assert_eq!(Destroy::of(&[&role]).verdict(&role).await, "Ours");
}

#[tokio::test]
async fn an_orphans_documents_go_by_way_of_its_provider_if_that_is_tagged_and_not_protected() {
    let documents = documents();
    let orphan = |provider: Thing| {
        let mut destroy = Destroy::of(&[&provider, &documents[0], &documents[1]]);
        destroy.cluster.uid = None;
        destroy
    };
    let tagged = orphan(provider());
    let names = documents.each_ref().map(|it| it.1.id.as_str());
    assert_eq!(tagged.found(TaggedIam, Document).await, names);
    let protected = orphan(provider().tag(PROTECTED));
    for it in &documents {
        assert_eq!(tagged.verdict(it).await, "Ours");
        assert_begins(protected.verdict(it).await, "Protected: its provider");
    }

    let untagged = orphan(thing(Provider, ISSUER));
    assert!(untagged.found(TaggedIam, Document).await.is_empty());
}

#[tokio::test]
async fn documents_stay_for_whoever_still_needs_them() {
    let [document, _] = documents();
    let node = thing(Instance, "i-1").in_vpc(VPC).tag(OWNED);
    let node = node.tag(("karpenter.sh/nodepool", "default"));
    let restored = node.clone().with(|it| it.launched = Some(NOW));
    for (beside, verdict) in [
        (provider(), "Ours"),
        (provider().tag(PROTECTED), "Protected"),
        (trusting("other-k2-node-pool", ISSUER), "Retained"),
        (node, "Attached"),
        (restored, "Refused"),
    ] {
        let mut destroy = Destroy::of(&[&provider(), &document, &beside]);
        let mut entry = destroy.resource(Document, &document.1.id);
        entry.holder = "HostedCluster demo".to_owned();
        // Behind the finalizer, the cluster's own nodes are no reason.
        let guarded = if beside.0 == Instance {
            "Ours"
        } else {
            verdict
        };
        assert_begins(format!("{:?}", destroy.inspect(&entry).await), guarded);
        destroy.cluster.gone_since = Some(NOW - jiff::SignedDuration::from_hours(1));
        assert_begins(format!("{:?}", destroy.inspect(&entry).await), verdict);
    }
}
