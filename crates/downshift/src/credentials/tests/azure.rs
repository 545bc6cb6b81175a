use downshift_azure::Router;
use downshift_core::azure::{ArmId, AzureSite};
use downshift_core::model::{ClusterName, Identity, Platform};

use super::Bench;
use crate::credentials::azure::Route;
use crate::credentials::map::{Asker, Place, cloud_name};
use crate::credentials::{Own, Stamp};

const A: &str = "aaaaaaaa-0000-0000-0000-000000000000";
const B: &str = "bbbbbbbb-0000-0000-0000-000000000000";
const DNS: &str = "dddddddd-0000-0000-0000-000000000000";
const UNLISTED: &str = "eeeeeeee-0000-0000-0000-000000000000";
const TENANT: &str = "ffffffff-0000-0000-0000-000000000000";

fn map() -> String {
    format!(
        "azure:
- {{name: a, subscriptions: [{A}], namespaces: [team-a], credentials: {{file: a}}}}
- {{name: a-ci, subscriptions: [{A}], namespaces: ['team-a*'], credentials: {{file: a}}}}
- {{name: b, subscriptions: [{B}], namespaces: [team-b], credentials: {{file: b}}}}
- {{name: dns, subscriptions: [{DNS}], namespaces: ['*'], use: shared, credentials: {{file: dns}}}}
- {{name: rest, tenant: {TENANT}, namespaces: ['team-*'], credentials: {{process: true}}}}
"
    )
}

fn creds(client: &str, secret: &str) -> String {
    format!("tenantId: t\nclientId: {client}\nclientSecret: {secret}")
}

fn bench() -> Bench {
    let [a, b] = ["a", "b"].map(|it| creds(it, "hunter2"));
    Bench::new(&map(), &[("a", &a), ("b", &b)], Own::default())
}

fn asker(namespace: &str, cloud: &str, home: &str) -> Asker {
    Asker {
        namespace: namespace.to_owned(),
        realm: cloud_name(cloud),
        home: home.to_lowercase(),
    }
}

fn cluster(namespace: &str, subscription: &str) -> Identity {
    Identity {
        platform: Platform::Azure,
        location: AzureSite::in_group(ArmId::group(subscription, "g").unwrap()).into(),
        ..Identity::named(ClusterName::new(namespace, "demo"))
    }
}

#[test]
fn no_edit_of_a_spec_selects_another_namespaces_identity() {
    let ring = bench().keyring.ring();
    let (unhyphenated, upper) = (B.replace('-', ""), B.to_uppercase());
    for (namespace, cloud, home, wanted, expected) in [
        ("team-a", "", A, A, "a"),
        ("team-a-ci", "AZUREPUBLICCLOUD", A, A, "a-ci"),
        ("team-a", "", A, DNS, "dns"),
        ("team-a", "", UNLISTED, UNLISTED, "by its tenant"),
        // A neighbour's subscription, as the cluster's own or in a provider id or a zone.
        ("team-a", "", B, B, "has no entry"),
        ("team-a", "", A, B, "has no entry"),
        // The same in another spelling or cloud, in the hope of the tenant's entry.
        ("team-a", "", &upper, &upper, "has no entry"),
        ("team-a", "", &unhyphenated, &unhyphenated, "not a GUID"),
        ("team-a", "AzureChinaCloud", B, B, "has no entry"),
        // A secret must not go to another cloud's authority.
        ("team-a", "AzureChinaCloud", A, A, "names another cloud"),
        (
            "team-a",
            "AzureChinaCloud",
            UNLISTED,
            UNLISTED,
            "has no entry",
        ),
        ("team-a", "", DNS, DNS, "`use: shared`"),
        ("stranger", "", UNLISTED, UNLISTED, "has no entry"),
        ("", "", A, A, "has no entry"),
    ] {
        match ring.by_subscription(&asker(namespace, cloud, home), wanted) {
            Ok(Some(at)) => assert_eq!(ring.map.entries[at].name, expected),
            Ok(None) => assert_eq!("by its tenant", expected),
            Err(why) => assert!(expected.contains(' ') && why.contains(expected), "{why}"),
        }
    }
    let (asker, wanted) = (
        asker("team-a", "", UNLISTED),
        Place::Subscription(UNLISTED.into()),
    );
    let in_tenant = |id: &str| {
        ring.map
            .choose(&asker, &wanted, &Place::Tenant(id.into()))
            .ok()
    };
    assert_eq!([TENANT, A].map(in_tenant), [Some(4), None]);
}

#[tokio::test]
async fn a_reload_touches_only_the_identities_and_clusters_that_changed() {
    let bench = bench();
    let problems = Vec::from_iter(bench.keyring.problems()).join("\n");
    assert!(
        problems.contains("entry dns") && problems.contains("no Azure identity"),
        "{problems}"
    );
    let routes = [("team-a", A), ("team-a-ci", A), ("team-b", B)]
        .map(|(namespace, id)| (Route(bench.keyring.clone(), asker(namespace, "", id)), id));
    for (route, id) in &routes {
        route.client_for(id).await.unwrap();
    }
    assert_eq!(
        bench.clients.lock().len(),
        2,
        "two entries have one identity"
    );

    let mut clusters =
        [("team-a", A), ("team-b", B)].map(|(it, id)| (cluster(it, id), Stamp::default()));
    let mut news = || {
        clusters
            .each_mut()
            .map(|(it, stamp)| bench.keyring.renew(stamp, it))
    };
    assert_eq!(
        (news(), bench.reload(), news()),
        ([false; 2], false, [false; 2])
    );

    bench.write("b", &creds("b", "rotated"));
    assert_eq!((bench.reload(), news()), (true, [false, true]));
    assert_eq!(bench.clients.lock().len(), 1);

    // What is under way loses an identity at once.
    bench.write("map", &map().replace("[team-b]", "[team-c]"));
    assert_eq!((bench.reload(), news()), (true, [false, true]));
    assert!(routes[2].0.client_for(B).await.is_err());
    assert!(routes[0].0.client_for(A).await.is_ok());
}

#[test]
fn an_unreadable_secret_spoils_its_own_entry_alone() {
    let map = map().replace("{file: b}", "{secret: {namespace: n, name: s, key: k}}");
    let mut bench = Bench::new(&map, &[("a", &creds("a", "x"))], Own::default());
    let of = |bench: &Bench, namespace, id| {
        let site = cluster(namespace, id).location.azure.unwrap();
        bench.keyring.azure_of(namespace, &site).map(drop)
    };
    assert_eq!(of(&bench, "team-a", A), Ok(()));
    assert!(
        of(&bench, "team-b", B)
            .unwrap_err()
            .contains("cannot read Secret n/s")
    );
    bench.set_secret("clientSecret: [hunter2");
    bench.reload();
    let why = of(&bench, "team-b", B).unwrap_err();
    assert!(
        why.contains("key k of Secret n/s is malformed") && !why.contains("hunter2"),
        "{why}"
    );
    bench.set_secret(&creds("b", "hunter2"));
    bench.reload();
    assert_eq!(of(&bench, "team-b", B), Ok(()));
}

#[test]
fn what_a_cluster_left_for_others_has_that_clusters_identity() {
    use downshift_core::ledger::{Record, Sharing};

    let mut clouds = crate::clouds::Clouds::new(None);
    clouds.map = Some(bench().keyring);
    let is_served = |namespace| {
        let (maker, sharing) = (cluster(namespace, A), Sharing::default());
        let record = Record::left_by(&maker, sharing, jiff::Timestamp::UNIX_EPOCH);
        clouds.azure_of(&record.cluster).is_ok()
    };
    assert!(is_served("team-a") && !is_served("team-b"));
}

#[test]
fn a_sweeps_cloud_is_its_entrys() {
    let map = format!(
        "azure:
- {{name: a, subscriptions: [{A}], namespaces: ['*'], cloud: AzureChinaCloud, credentials: {{file: a}}}}
- {{name: b, subscriptions: [{B}], namespaces: [team-b], credentials: {{file: b}}}}
- {{name: rest, tenant: {TENANT}, namespaces: [downshift-sweep], credentials: {{file: c}}}}
"
    );
    let keyring = Bench::new(&map, &[], Own::default()).keyring;
    let clouds = [A, B, UNLISTED].map(|it| keyring.cloud_to_sweep(&it.to_uppercase()));
    assert_eq!(
        clouds,
        [
            Some(cloud_name("AzureChinaCloud")),
            None,
            Some(cloud_name(""))
        ]
    );
}
