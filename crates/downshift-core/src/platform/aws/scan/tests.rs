use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::aws::Attributes;
use crate::aws::AwsKind::*;
use crate::model::{ClusterName, Platform};
use crate::scan::{Management, Results, Target};

const OWNED: (&str, &str) = ("kubernetes.io/cluster/demo-x7k2p", "owned");
const BY_CLI: (&str, &str) = ("hypershift.openshift.io/infra-id", "demo-x7k2p");
const BY_CAPA: (&str, &str) = (
    "sigs.k8s.io/cluster-api-provider-aws/cluster/demo-x7k2p",
    "owned",
);
const REGION: &str = "eu-west-1";

fn site() -> AwsSite {
    AwsSite::in_account("aws", REGION, "111111111111").unwrap()
}

/// `name` is its name, and the end of its id.
fn part(kind: AwsKind, prefix: &str, name: &str, tags: &[(&str, &str)]) -> Tagged {
    Tagged {
        kind,
        id: format!("{prefix}{name}"),
        region: (kind != Zone).then(|| REGION.to_owned()),
        attributes: Attributes {
            name: name.to_owned(),
            tags: tags
                .iter()
                .map(|(k, v)| (k.to_string(), v.to_string()))
                .collect(),
            vpc: (kind == Vpc).then(|| format!("{prefix}{name}")),
            made: Some(Timestamp::UNIX_EPOCH),
            ..Attributes::default()
        },
    }
}

fn listing(tagged: Vec<Tagged>) -> Listing {
    Listing {
        home: site(),
        vpcs: tagged.iter().map(|it| it.id.clone()).collect(),
        zones: vec!["test".to_owned(), "example.test".to_owned()],
        tagged,
        ..Listing::default()
    }
}

fn scan(listing: &Listing, contexts: &[Management], older_than: i64) -> Results {
    let (known, hours) = (Known::new(contexts), SignedDuration::from_hours);
    let now = Timestamp::UNIX_EPOCH + hours(48);
    Results::of(classify(listing, &known), &known, now, hours(older_than))
}

fn only(listing: &Listing, contexts: &[Management]) -> Finding {
    let all = scan(listing, contexts, 0);
    let all = [
        all.clusters,
        all.undetermined,
        all.protected,
        all.other_clusters,
    ]
    .concat();
    assert_eq!(all.len(), 1, "{all:#?}");
    all[0].clone()
}

fn vpc() -> Tagged {
    part(
        Vpc,
        "vpc-",
        "1",
        &[
            OWNED,
            BY_CLI,
            ("hypershift.openshift.io/cluster-name", "demo"),
        ],
    )
}

#[test]
fn each_kind_of_cluster_is_told_by_its_own_marks() {
    use Origin::*;
    let node = |more| part(Instance, "i-", "1", &[OWNED, BY_CAPA, more]);
    let hosted = || node(("MachineName", "clusters-demo/workers-1"));
    let master = || node(("Name", "demo-x7k2p-master-0"));
    for (parts, origin) in [
        (vec![vpc()], HyperShift),
        (vec![hosted()], HyperShift),
        (
            vec![part(
                SecurityGroup,
                "sg-",
                "demo-x7k2p-default-sg",
                &[OWNED],
            )],
            HyperShift,
        ),
        (
            vec![vpc(), node(("eks:eks-cluster-name", "demo-x7k2p"))],
            HyperShift,
        ),
        (vec![node(("MachineName", "default/md-0"))], Undetermined),
        (vec![part(Volume, "vol-", "1", &[OWNED])], Undetermined),
        (vec![vpc(), master()], Undetermined),
        (
            vec![part(Vpc, "vpc-", "1", &[BY_CAPA]), hosted()],
            ClusterApi,
        ),
        (
            vec![node((
                "sigs.k8s.io/cluster-api-provider-aws/role",
                "control-plane",
            ))],
            ClusterApi,
        ),
        (
            vec![part(Vpc, "vpc-", "1", &[OWNED, BY_CAPA]), master()],
            StandaloneOpenShift,
        ),
        (
            vec![part(
                Zone,
                "Z",
                "a.test",
                &[OWNED, ("Name", "demo-x7k2p-int")],
            )],
            StandaloneOpenShift,
        ),
        (vec![node(("aws:eks:cluster-name", "demo-x7k2p"))], Eks),
        (
            vec![part(
                Vpc,
                "vpc-",
                "1",
                &[("alpha.eksctl.io/cluster-name", "e")],
            )],
            Eks,
        ),
    ] {
        let found = only(&listing(parts), &[]);
        assert_eq!(found.origin, origin, "{found:#?}");
        assert_eq!(found.commands.is_empty(), origin != HyperShift);
    }
}

#[test]
fn a_companys_name_or_a_tenants_tag_does_not_make_a_cluster_hypershifts() {
    for infra_id in ["prod", "shop-stage", "shop-prod1"] {
        let key = format!("kubernetes.io/cluster/{infra_id}");
        let (owned, machine) = ((&*key, "owned"), format!("team-{infra_id}/md-0"));
        let group = || {
            part(
                SecurityGroup,
                "sg-",
                &format!("{infra_id}-default-sg"),
                &[owned],
            )
        };
        let node = || part(Instance, "i-", "1", &[owned, ("MachineName", &machine)]);
        let forged = |kind| part(kind, "x-", "1", &[(BY_CLI.0, infra_id)]);
        let theirs = || part(Volume, "vol-", "data", &[owned]);
        for sign in [group(), node(), forged(Volume), forged(Balancer)] {
            let found = only(&listing(vec![theirs(), sign]), &[]);
            assert_eq!(
                (found.origin, found.commands.len()),
                (Origin::Undetermined, 0),
                "{found:#?}"
            );
        }
        assert_eq!(
            only(&listing(vec![group(), node()]), &[]).origin,
            Origin::HyperShift
        );
    }
}

#[test]
fn the_management_cluster_of_one_that_exists_gets_no_command() {
    let tags = [OWNED, ("kubernetes.io/cluster/guest", "owned")];
    let listing = listing(vec![vpc(), part(EndpointService, "vpce-svc-", "1", &tags)]);
    let management = Management {
        clusters: vec![Identity {
            infra_id: "guest".to_owned(),
            ..Identity::named(ClusterName::new("clusters", "guest"))
        }],
        records: Vec::new(),
    };
    let found = only(&listing, &[management]);
    assert_eq!(found.commands, [""; 0]);
    assert!(
        found
            .notes
            .concat()
            .contains("may be its management cluster")
    );
}

#[test]
fn the_command_has_the_domain_that_the_private_zone_shows_and_asks_for_data_only_if_there_is_some()
{
    let zone = |name| part(Zone, "Z", name, &[OWNED]);
    let mut root = part(Volume, "vol-", "root", &[OWNED]);
    root.attributes.goes_with_parent = true;
    for (more, flags) in [
        (zone("demo.example.test"), "example.test"),
        (
            zone("shop.example.test"),
            "example.test --base-domain-prefix shop",
        ),
        (
            zone("example.test"),
            "example.test --base-domain-prefix none",
        ),
        (zone("demo.elsewhere.invalid"), "elsewhere.invalid"),
        (root, "test"),
        (part(Snapshot, "snap-", "backup", &[OWNED]), "test"),
        (
            part(Volume, "vol-", "1", &[OWNED]),
            "test --delete-guest-data",
        ),
    ] {
        assert_eq!(
            only(&listing(vec![vpc(), more]), &[]).commands,
            [format!(
                "downshift destroy cluster aws --name demo -n downshift-swept --infra-id demo-x7k2p --region {REGION} --base-domain {flags}"
            )]
        );
    }
}

#[test]
fn sizes_add_up_and_a_missing_one_is_said() {
    let sized = |kind, prefix, name, size: &str| {
        let mut part = part(kind, prefix, name, &[OWNED]);
        part.attributes.values.push(size.to_owned());
        part
    };
    let listing = listing(vec![
        vpc(),
        sized(Instance, "i-", "1", "4"),
        sized(Instance, "i-", "2", "0"),
        sized(Volume, "vol-", "1", "120"),
        part(Instance, "i-", "3", &[OWNED]),
    ]);
    let found = only(&listing, &[]);
    assert_eq!((found.running_vcpus, found.disk_gib), (4, 120));
    assert!(found.notes.concat().contains("leave out 1 resource"));
    assert!(
        found
            .commands
            .concat()
            .starts_with("downshift destroy cluster aws ")
    );
    let ages = [47, 49].map(|hours| scan(&listing, &[], hours));
    assert_eq!(
        ages.map(|it| (it.clusters.len(), it.younger)),
        [(1, 0), (0, 1)]
    );
}

#[test]
fn a_managed_or_ambiguous_cluster_and_one_whose_vpc_serves_another_context_get_no_command() {
    let group = || part(SecurityGroup, "sg-", "demo-x7k2p-default-sg", &[OWNED]);
    let managed = part(
        Volume,
        "vol-",
        "1",
        &[OWNED, ("api.openshift.com/id", "2c49")],
    );
    for more in [managed, part(Vpc, "vpc-", "2", &[OWNED])] {
        assert_eq!(only(&listing(vec![vpc(), more]), &[]).commands, [""; 0]);
    }
    for context in [0, 1] {
        let site = AwsSite {
            vpc: Some("vpc-1".to_owned()),
            ..site()
        };
        let mut contexts = [Management::default(), Management::default()];
        contexts[context].clusters.push(Identity {
            infra_id: "lodger".to_owned(),
            platform: Platform::Aws,
            location: site.into(),
            ..Identity::named(ClusterName::new("clusters", "lodger"))
        });
        let found = only(&listing(vec![vpc(), group()]), &contexts);
        assert_eq!(
            (found.resources.len(), found.commands.len()),
            (1, 1 - context)
        );
    }
}

#[test]
fn a_balancer_is_gone_only_if_the_clusters_own_zone_shows_that_it_was_here() {
    let mut listing = listing(vec![vpc(), part(Zone, "Z", "demo.example.test", &[OWNED])]);
    listing
        .balancers
        .insert((REGION.to_owned(), "alive".to_owned()));
    for (zone, name, balancer, region) in [
        ("Zdemo.example.test", "demo", "ours", REGION),
        ("Zpublic", "demo", "ours", REGION),
        ("Zpublic", "far", "theirs", REGION),
        ("Zpublic", "here", "alive", REGION),
        ("Zpublic", "unread", "theirs", "us-east-2"),
    ] {
        let record = Attributes {
            name: format!("*.apps.{name}.example.test"),
            values: vec![format!("{balancer}-123.{region}.elb.amazonaws.com")],
            ..Attributes::default()
        };
        let (id, regions) = (format!("{zone}/A/{}", record.name), [REGION.to_owned()]);
        listing
            .records
            .extend(Pointer::new(id, &record, zone == "Zpublic", &regions));
    }
    let all = scan(&listing, &[], 0);
    assert_eq!(
        Vec::from_iter(all.dns_records.iter().map(|it| (&*it.name, it.state))),
        [
            ("*.apps.demo.example.test", Target::Gone),
            ("*.apps.far.example.test", Target::Unverified)
        ]
    );
    assert_eq!(all.totals.resources, 3);
}
