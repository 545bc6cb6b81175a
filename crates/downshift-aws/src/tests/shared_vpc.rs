use downshift_core::aws::AwsKind::*;
use serde_json::json;

use super::*;
use crate::{Grant, Grants, Login};

const OWNER: &str = "444444444444";

/// Asks about the account that owns the cluster's VPC, which has `things`.
async fn ask(things: &[&Thing], kind: AwsKind, name: &str) -> Sighting {
    ask_beside(things, &[], kind, name, false).await
}

/// The same, while the cluster's own account shows `at_home`.
async fn ask_beside(
    things: &[&Thing],
    at_home: &[Thing],
    kind: AwsKind,
    name: &str,
    has_found: bool,
) -> Sighting {
    let mut destroy = Destroy::of(things);
    destroy.consent.has_found = has_found;
    destroy.cluster.uid = Some("uid".to_owned());
    destroy.site().network_account = OWNER.to_owned();
    let aws = Aws::new(Default::default());
    let grant = |account: &'static str, things| {
        let grant = Grant {
            account: account.to_owned(),
            entry: "e".to_owned(),
            login: Login::default(),
        };
        let api: Arc<dyn Api> = Account::new(account, things);
        assert!(aws.seat(&grant).set(api).is_ok());
        grant
    };
    let aws = aws.confined_to(Grants {
        partition: "aws".to_owned(),
        home: grant(ACCOUNT, at_home.to_vec()),
        network: Some(Ok(grant(OWNER, destroy.things.clone()))),
        management: None,
    });
    let id = destroy.site().id_in(OWNER, kind, name).unwrap();
    let resource = Resource::new(id, kind.role(), INFRASTRUCTURE, None);
    let owner = Owner::among_all(&destroy.cluster, std::iter::empty::<Arc<Identity>>());
    let owner = owner.with(destroy.consent).at(NOW);
    aws.inspect(&owner, &resource).await
}

async fn goes(things: &[&Thing], Thing(kind, found): &Thing) -> bool {
    matches!(ask(things, *kind, &found.id).await, Sighting::Ours(_))
}

fn instance(id: &str, name: &str) -> Thing {
    thing(Instance, id)
        .in_vpc(VPC)
        .tag(OWNED)
        .tag(("Name", name))
}

fn role(name: &str) -> Thing {
    role_that("Allow", ACCOUNT, name)
}

fn role_that(effect: &str, account: &str, name: &str) -> Thing {
    let principal = format!("arn:aws:iam::{account}:role/demo-x7-control-plane-operator");
    let statement =
        json!({"Effect": effect, "Principal": {"AWS": principal}, "Action": "sts:AssumeRole"});
    let trust = json!({"Version": "2012-10-17", "Statement": [statement]});
    (thing(IamRole, name).tag(MADE_BY_CLI)).value(&trust.to_string())
}

#[tokio::test]
async fn only_what_hypershift_makes_there_is_listed_or_goes() {
    let proxy = instance("i-1", "demo-x7-http-proxy");
    let lent = role("demo-x7-shared-vpc-endpoint");
    let bastion = instance("i-2", "demo-x7-bastion");
    let (key, other) = (
        thing(KeyPair, "key-1").tag(OWNED),
        role("demo-x7-node-pool"),
    );
    let all = [&own_vpc(), &proxy, &lent, &bastion, &key, &other];
    let mut listed = Vec::new();
    for search in [TaggedInfrastructure, TaggedIam] {
        match ask(&all, search, "demo-x7").await {
            Sighting::Listed(parts) => listed.extend(parts),
            other => panic!("{other:?}"),
        }
    }
    for (it, is_ours) in [
        (&proxy, true),
        (&lent, true),
        (&bastion, true),
        (&key, true),
        (&other, false),
    ] {
        let is_listed = listed.iter().any(|part| part.id.name() == it.1.id);
        assert_eq!(
            (is_listed, goes(&all, it).await),
            (is_ours, is_ours),
            "{}",
            it.1.id
        );
    }
}

#[tokio::test]
async fn nothing_goes_where_a_cluster_of_the_same_infra_id_lives() {
    let (vpc, lent) = (own_vpc(), role("demo-x7-shared-vpc-endpoint"));
    let node = instance("i-1", "demo-x7-worker");
    let second = thing(Vpc, "vpc-2").in_vpc("vpc-2").tag(OWNED);
    assert!(goes(&[&vpc, &lent], &lent).await);
    for sign in [&node, &second] {
        assert!(!goes(&[&vpc, &lent, sign], &lent).await, "{}", sign.1.id);
    }
    let search = ask(&[&vpc, &node], TaggedInfrastructure, "demo-x7").await;
    assert!(matches!(search, Sighting::Refused(_)), "{search:?}");
}

#[tokio::test]
async fn a_network_is_not_found_by_its_tag_unless_it_was_lent_to_the_clusters_account() {
    let (vpc, key) = (own_vpc(), thing(KeyPair, "key-1").tag(OWNED));
    let lent = role("demo-x7-shared-vpc-endpoint");
    let lent_to_another = role_that("Allow", "999999999999", "demo-x7-shared-vpc-endpoint");
    let denied = role_that("Deny", ACCOUNT, "demo-x7-shared-vpc-route53");
    let of_another = role("other-x1-shared-vpc-endpoint");
    let subnet_of = |account: &str| {
        let subnet = thing(Subnet, "subnet-1").in_vpc(VPC);
        [subnet.with(|it| it.account = Some(account.to_owned()))]
    };
    for (things, at_home, is_found) in [
        (&[&vpc, &key, &lent][..], &[][..], true),
        (&[&vpc, &key], &subnet_of(OWNER), true),
        (&[&vpc, &key], &subnet_of(ACCOUNT), false),
        (&[&vpc, &key], &[], false),
        (&[&vpc, &key, &denied], &[], false),
        (&[&vpc, &key, &lent_to_another, &of_another], &[], false),
    ] {
        let search = |again| ask_beside(things, at_home, TaggedInfrastructure, "demo-x7", again);
        assert!(matches!(search(true).await, Sighting::Listed(_)));
        match search(false).await {
            Sighting::Listed(_) => assert!(is_found),
            Sighting::Refused(why) => assert!(!is_found && why.contains("lent"), "{why}"),
            other => panic!("{other:?}"),
        }
    }
    let search = ask(&[&lent_to_another], TaggedIam, "demo-x7").await;
    assert!(matches!(search, Sighting::Refused(_)), "{search:?}");
}
