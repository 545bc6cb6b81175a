use std::collections::BTreeSet;

use super::*;

/// Why the first of `groups` stays.
fn kept(rules: &GroupRules, groups: &[Group], clusters: &[Owner]) -> Option<Keep> {
    match plan_groups(rules, groups, clusters)
        .remove(&groups[0].id)
        .unwrap()
    {
        Verdict::Keep(reason) => Some(reason),
        Verdict::Delete { .. } => None,
    }
}

#[test]
fn only_a_group_that_matches_a_pattern_gets_a_verdict() {
    let plan = plan(&custom(), &[old("prod"), old("CI-1")], &[]);
    assert_eq!(Vec::from_iter(plan.into_keys()), [id("ci-1")]);
}

#[test]
fn a_group_goes_only_if_it_is_known_to_be_older_than_the_cutoff() {
    let aged = |created| {
        kept(
            &rules(&custom()),
            &[Group {
                created,
                ..old("ci-1")
            }],
            &[],
        )
    };
    assert_eq!(aged(OLD), None);
    assert_eq!(aged(Some(CUTOFF)), Some(Keep::TooYoung { created: CUTOFF }));
    assert_eq!(aged(None), Some(Keep::UnknownAge));
}

#[test]
fn the_user_a_zone_or_azure_can_keep_a_group() {
    let patterns = custom();
    let rules = GroupRules {
        keep: &["CI-Listed".into()],
        dns_groups: &[id("ci-dns")],
        ..rules(&patterns)
    };
    let tagged = Group {
        obstacle: Some(Keep::Protected),
        ..old("ci-tagged")
    };
    assert_eq!(
        kept(&rules, &[old("ci-LISTED")], &[]),
        Some(Keep::KeepListed)
    );
    assert_eq!(
        kept(&rules, &[old("ci-dns")], &[]),
        Some(Keep::HoldsDnsZone)
    );
    assert_eq!(kept(&rules, &[tagged], &[]), Some(Keep::Protected));
    assert_eq!(kept(&rules, &[old("ci-listed2")], &[]), None);
}

#[test]
fn a_cluster_keeps_what_it_refers_to_what_derives_from_it_and_what_shares_its_key() {
    let clusters = [
        cluster("first", "first-1"),
        Owner {
            groups: vec![id("CI-Borrowed")],
            deleting: true,
            ..cluster("borrower", "X7")
        },
        cluster("e2e-job12", "e2e-1"),
        cluster("named", "job3-infra"),
        Owner {
            dns_prefix: Some("job4".into()),
            ..cluster("prefixed", "p-1")
        },
    ];
    let used = |name: &str| {
        Some(Keep::UsedByCluster {
            cluster: format!("clusters/{name}"),
        })
    };
    let tied = |name: &str| {
        Some(Keep::SharesKeyWithCluster {
            cluster: format!("clusters/{name}"),
        })
    };
    let patterns = custom();
    for (group, reason) in [
        ("ci-borrowed", used("borrower (deleting)")),
        ("ci-anything-x7", used("borrower (deleting)")),
        ("ci-anythingx7", None),
        ("ci-job12", tied("e2e-job12")),
        ("ci-job1", tied("e2e-job12")),
        ("ci-job123", tied("e2e-job12")),
        ("ci-job3", tied("named")),
        ("ci-job45-x", tied("prefixed")),
        ("ci-job2", None),
    ] {
        assert_eq!(
            kept(&rules(&patterns), &[old(group)], &clusters),
            reason,
            "{group}"
        );
    }
}

#[test]
fn any_tail_of_a_name_may_be_an_infra_id() {
    assert_eq!(
        Vec::from_iter(Group::infra_ids("a-bc-d")),
        ["a-bc-d", "bc-d", "d"]
    );
    assert_eq!(Vec::from_iter(Group::infra_ids("a-")), ["a-"]);
}

#[test]
fn a_network_group_stays_with_the_groups_that_use_it() {
    let [main, vnet, nsg] = family("ci", "x7");
    let young = |name| Group {
        created: None,
        ..old(name)
    };
    let needed = |group: &String| {
        Some(Keep::NeededByGroup {
            group: group.clone(),
        })
    };
    let kept = |groups: &[Group]| kept(&rules(&custom()), groups, &[]);
    assert_eq!(kept(&[old(&vnet), young(&main)]), needed(&main));
    assert_eq!(kept(&[old(&nsg), young(&main)]), needed(&main));
    assert_eq!(kept(&[old(&nsg), old(&main), young(&vnet)]), needed(&vnet));
    assert_eq!(kept(&[old(&main), young(&vnet), young(&nsg)]), None);
    assert_eq!(kept(&[old(&vnet), old(&main), young(&nsg)]), None);
}

#[test]
fn only_a_management_group_keeps_others_by_its_key() {
    let kept = |survivor| kept(&rules(&custom()), &[old("ci-job1"), old(survivor)], &[]);
    let group = "job1-MGMT".to_owned();
    assert_eq!(
        kept("job1-MGMT"),
        Some(Keep::ManagementGroupSurvives { group })
    );
    assert_eq!((kept("job2-mgmt"), kept("job1-mgmtx")), (None, None));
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
fn a_management_clusters_network_stays_with_its_main_group() {
    let [main, vnet, _] = family("0123456789-mgmt", "0123456789-mgmt");
    let groups = [
        old(&vnet),
        Group {
            created: None,
            ..old(&main)
        },
    ];
    let reason = Keep::ManagementGroupSurvives { group: main };
    assert_eq!(kept(&rules(&preset()), &groups, &[]), Some(reason));
}

#[test]
fn a_name_protects_by_a_key_that_the_pattern_does_not_see_in_it() {
    let group = [old("kms-84369ce43a-kms-84369ce43a")];
    for name in ["x84369ce43a", "84369ce43ax", "x84369ce43ax"] {
        let reason = Keep::SharesKeyWithCluster {
            cluster: format!("clusters/{name}"),
        };
        assert_eq!(
            kept(&rules(&preset()), &group, &[cluster(name, "x7")]),
            Some(reason)
        );
    }
}
