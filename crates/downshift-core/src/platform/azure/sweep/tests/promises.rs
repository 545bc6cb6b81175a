//! In no subscription does a sweep take what a cluster uses.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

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
