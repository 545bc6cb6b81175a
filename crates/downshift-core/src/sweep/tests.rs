use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const CUTOFF: Timestamp = Timestamp::constant(1_000, 0);
const OLD: Option<Timestamp> = Some(Timestamp::constant(999, 0));

fn preset() -> Patterns {
    Patterns::new(Some(Preset::HypershiftCi), &[], None).unwrap()
}

fn id(name: &str) -> ArmId {
    ArmId::group("s", name).unwrap()
}

fn old(name: &str) -> Group {
    Group {
        id: id(name),
        created: OLD,
        obstacle: None,
    }
}

fn family(name: &str, infra_id: &str) -> [String; 3] {
    ["", "vnet-", "nsg-"].map(|role| format!("{name}-{role}{infra_id}"))
}

fn cluster(name: &str, infra_id: &str) -> Owner {
    Owner {
        namespace: "clusters".into(),
        name: name.into(),
        infra_id: infra_id.into(),
        control_plane_namespace: format!("clusters-{name}"),
        groups: family(name, infra_id).iter().map(|name| id(name)).collect(),
        ..Owner::default()
    }
}

fn plan(patterns: &Patterns, groups: &[Group], clusters: &[Owner]) -> BTreeMap<ArmId, Verdict> {
    let rules = GroupRules {
        patterns,
        cutoff: CUTOFF,
        keep: &[],
        dns_groups: &[],
    };
    plan_groups(&rules, groups, clusters)
}

fn record(record_type: &str, name: &str) -> Record {
    Record {
        name: name.into(),
        record_type: record_type.into(),
        etag: None,
        text: Vec::new(),
    }
}

fn ownership(name: &str, namespace: &str) -> Record {
    let value = format!(
        "\"heritage=external-dns,external-dns/owner=x,external-dns/resource=route/{namespace}/r\""
    );
    Record {
        text: vec![value],
        ..record("TXT", name)
    }
}

fn orphans(
    patterns: &Patterns,
    records: Vec<Record>,
    clusters: &[Owner],
    groups: &[ArmId],
) -> Vec<String> {
    let owners = RecordOwners::new(patterns, clusters, groups);
    hosts(records)
        .into_iter()
        .filter(|host| host.is_candidate(patterns) && owners.keep(host).is_none())
        .flat_map(|host| host.records)
        .map(|record| record.name)
        .collect()
}

#[test]
fn the_preset_knows_every_shape_of_ci_group_and_no_other() {
    let patterns = preset();
    for name in [
        "84369ce43a-mgmt-nsg-84369ce43a-mgmt",
        "0123456789abcdef0123-vnet-0123456789abcdef0123",
        "0123456789ABCDEF0123-01234",
        "oauth-lb-ea334332a2-vnet-oauth-lb-ea334332a2-hw2zq",
        "oauth-lb-ea334332a2-oauth-lb-ea334332a2",
        "external-oidc-ea334332a2-external-oidc-ea33433-dx4l4",
        "control-plane-upgrade-ea334332a2-nsg-control-plane-upgrade-7x4l4",
    ] {
        assert!(patterns.matches_group(name), "{name}");
    }
    for name in [
        "os4-common",
        "demo-demo-x7k2p",
        "x84369ce43a-mgmt-84369ce43a-mgmt",
        "backup-2024010112-prod",
        "backup-2024010112-prod-east",
    ] {
        assert!(!patterns.matches_group(name), "{name}");
    }
}

#[test]
fn a_group_pattern_matches_whole_names_unless_it_is_anchored() {
    let matches = |pattern: &str, name| {
        Patterns::new(None, &[pattern.into()], None)
            .unwrap()
            .matches_group(name)
    };
    assert!(
        matches("ci-.*|e2e", "CI-1")
            && !matches("ci-.*|e2e", "prod-ci-1")
            && !matches("ci-.*|e2e", "e2e-1")
    );
    assert!(matches("^ci-", "ci-1") && !matches("^ci-", "prod-ci-1"));
}

#[test]
fn bad_patterns_are_refused_in_one_line() {
    let error = |pattern: &str| {
        Patterns::new(None, &[pattern.into()], None)
            .unwrap_err()
            .to_string()
    };
    assert_eq!(
        error("ci-("),
        r#"--group-pattern "ci-(" is not a regular expression (unclosed group); correct it"#
    );
    assert!(error("a)|(b").contains("unopened group"));
    for pattern in ["", "^", ".*", "ci|"] {
        assert!(
            error(pattern).contains("matches even an empty name"),
            "{pattern}"
        );
    }
}

#[test]
fn guests_follow_their_management_cluster_and_networks_follow_machines() {
    let management = family("84369ce43a-mgmt", "84369ce43a-mgmt");
    let guest = family("kms-84369ce43a", "kms-84369ce43a");
    let groups: Vec<_> = management
        .iter()
        .chain(&guest)
        .map(|name| old(name))
        .collect();
    let plan = plan(&preset(), &groups, &[]);
    let waits = |name: &str, for_these: &[&[String]]| {
        let after = for_these.concat().iter().map(|name| id(name)).collect();
        assert_eq!(
            plan[&id(name)],
            Verdict::Delete {
                after,
                unless_present: BTreeSet::new()
            }
        );
    };
    waits(&management[0], &[]);
    waits(&management[2], &[&management[..2]]);
    waits(&guest[0], &[&management]);
    waits(&guest[1], &[&management, &guest[..1]]);
}

#[test]
fn one_surviving_management_group_keeps_the_whole_job() {
    let management = family("0123456789-mgmt", "0123456789-mgmt");
    let mut groups: Vec<_> = management.iter().map(|name| old(name)).collect();
    groups[2].created = None;
    groups.push(old("0123456789abcdef0123-01234"));
    let plan = plan(&preset(), &groups, &[]);
    let behind = Verdict::Keep(Keep::ManagementGroupSurvives {
        group: management[2].clone(),
    });
    assert_eq!(plan[&groups[2].id], Verdict::Keep(Keep::UnknownAge));
    assert_eq!(
        plan.values().filter(|verdict| **verdict == behind).count(),
        3
    );
}

#[test]
fn unlisted_relatives_must_be_proved_absent() {
    let [main, vnet, _] = family("kms-84369ce43a", "kms-84369ce43a");
    let unless_present = [main, "84369ce43a-mgmt-84369ce43a-mgmt".into()].into();
    let verdict = Verdict::Delete {
        after: BTreeSet::new(),
        unless_present,
    };
    assert_eq!(plan(&preset(), &[old(&vnet)], &[])[&id(&vnet)], verdict);
}

#[test]
fn ownership_records_follow_their_address_and_can_protect_it() {
    let records = |namespace| {
        vec![
            ownership("cname-api-e2e-84369ce43a-external-dns.sub", namespace),
            ownership("API-e2e-84369ce43a-external-dns.sub", "clusters-dead"),
            record("CNAME", "api-e2e-84369ce43a.sub"),
        ]
    };
    let live = [cluster("demo", "demo-x7k2p")];
    let deleted = orphans(&preset(), records("clusters-dead"), &live, &[]);
    assert_eq!(
        (deleted.len(), deleted[0].as_str()),
        (3, "api-e2e-84369ce43a.sub")
    );
    assert_eq!(
        orphans(&preset(), records("clusters-demo"), &live, &[]),
        [""; 0]
    );
}

#[test]
fn hex_digits_alone_do_not_make_a_record_ours() {
    let records = vec![
        record("A", "build-84369ce43a"),
        record("A", "api-84369ce43a0"),
        record("NS", "api-84369ce43a"),
        record("MX", "api-84369ce43a"),
        record("TXT", "_acme-challenge.api-84369ce43a"),
    ];
    assert_eq!(orphans(&preset(), records, &[], &[]), [""; 0]);
    let anything = Patterns::new(None, &[], Some(".+")).unwrap();
    let apex = vec![record("A", "@"), ownership("@", "gone"), record("SOA", "@")];
    assert_eq!(orphans(&anything, apex, &[], &[]), [""; 0]);
}

#[derive(Debug, Clone)]
struct Tenant {
    owner: Owner,
    /// Its HostedCluster exists. Otherwise only its groups and records may.
    listed: bool,
    groups: Vec<Group>,
    records: Vec<Record>,
}

fn tenant() -> impl Strategy<Value = Tenant> {
    let key = prop::sample::select(vec![
        "84369ce43a",
        "ea334332a2",
        "0123456789",
        "aaaaaaaaaa",
        "ffff000011",
    ]);
    let age = prop::sample::select(vec![OLD, OLD, OLD, Some(CUTOFF), None]);
    let ages = prop::collection::vec(prop::option::weighted(0.8, age), 3);
    (key, 0..7, any::<[bool; 5]>(), ages).prop_map(|(key, shape, flags, ages)| {
        let [listed, suffixed, shouting, borrows_group, prefixed] = flags;
        let name = match shape {
            0 => format!("{key}-mgmt"),
            1 => format!("{key}abcdef0123"),
            2 => format!("oauth-lb-{key}"),
            3 => format!("external-oidc-{key}"),
            4 => format!("x{key}y"),
            5 => format!("vnet-{key}-nsg"),
            _ => "demo".into(),
        };
        let cut = name[..name.len().min(21)].trim_end_matches('-');
        let infra_id = if suffixed {
            format!("{cut}-dx4l4")
        } else {
            name.clone()
        };
        let mut owner = cluster(&name, &infra_id);
        if borrows_group {
            owner.groups[1] = id("kms-bbbbbbbbbb-kms-bbbbbbbbbb");
        }
        owner.dns_prefix = prefixed.then(|| "p-cccccccccc".into());
        let spelt = |text: String| if shouting { text.to_uppercase() } else { text };
        let groups = owner
            .groups
            .iter()
            .zip(ages)
            .filter_map(|(group, created)| {
                Some(Group {
                    created: created?,
                    ..old(&spelt(group.group_name().into()))
                })
            });
        let records = vec![
            record("A", &spelt(format!("api-{name}"))),
            ownership(
                &format!("a-api-{name}-external-dns"),
                &owner.control_plane_namespace,
            ),
            record("CNAME", &format!("oauth-{name}.child")),
            record("A", &format!("*.apps.{}", owner.dns_name())),
        ];
        Tenant {
            listed,
            groups: groups.collect(),
            records,
            owner,
        }
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_world_loses_a_live_clusters_group_or_record(
        tenants in prop::collection::vec(tenant(), 1..7),
        key in prop::sample::select(vec![None, Some("[a-z]+-[0-9a-z]+"), Some("^.{7}"), Some("[0-9]{3}")]),
    ) {
        let patterns = match key {
            None => preset(),
            key => Patterns::new(None, &[".+".into()], key).unwrap(),
        };
        let live: Vec<_> = tenants.iter().filter(|tenant| tenant.listed).collect();
        let clusters: Vec<_> = live.iter().map(|tenant| tenant.owner.clone()).collect();
        let mut standing: BTreeMap<_, _> =
            tenants.iter().flat_map(|t| &t.groups).map(|g| (g.id.clone(), g.clone())).collect();
        standing.insert(id("canary-9999999999-canary-9999999999"), old("canary-9999999999-canary-9999999999"));
        let groups: Vec<_> = standing.values().cloned().collect();

        // Carrying the plan out shows that its order has no cycle.
        let mut doomed: Vec<_> = plan(&patterns, &groups, &clusters).into_iter().filter_map(|(id, verdict)| match verdict {
            Verdict::Delete { after, .. } => Some((id, after)),
            Verdict::Keep(_) => None,
        }).collect();
        while !doomed.is_empty() {
            let next = doomed.iter().position(|(_, after)| after.iter().all(|id| !standing.contains_key(id)));
            let (id, _) = doomed.remove(next.expect("some group is free to go"));
            prop_assert_eq!(standing.remove(&id).unwrap().created, OLD);
            prop_assert!(clusters.iter().all(|cluster| !cluster.groups.contains(&id)), "{id}");
        }
        prop_assert!(standing.keys().all(|id| !id.name().starts_with("canary")));

        let standing: Vec<_> = standing.into_keys().collect();
        let mut records: Vec<_> = tenants.iter().flat_map(|tenant| tenant.records.clone()).collect();
        records.push(record("A", "api-zz9-9999999999"));
        let deleted = orphans(&patterns, records, &clusters, &standing);
        prop_assert!(deleted.iter().any(|name| name == "api-zz9-9999999999"));
        for record in live.iter().flat_map(|tenant| &tenant.records) {
            prop_assert!(!deleted.contains(&record.name), "{}", record.name);
        }
        // A cluster that we cannot see lives on in its main group.
        for tenant in tenants.iter().filter(|t| key.is_none() && standing.contains(&t.owner.groups[0])) {
            prop_assert!(!deleted.contains(&tenant.records[0].name), "{}", tenant.records[0].name);
        }
    }
}
