use super::*;

fn host(records: Vec<Record>) -> Host {
    let [host] = hosts(records).try_into().unwrap();
    host
}

fn address(name: &str) -> Host {
    host(vec![record("A", name)])
}

#[test]
fn records_are_sorted_by_host_with_addresses_first() {
    let sorted = hosts(vec![
        record("TXT", "aaaa-api-x-external-dns.sub"),
        ownership("api-x.sub", "gone"),
        record("AAAA", "API-x.sub"),
        record("TXT", "cname-lost-external-dns"),
        record("TXT", "api-x.sub"),
        record("MX", "api-x-external-dns.sub"),
    ]);
    let show = |host: &Host| {
        let records = host
            .records
            .iter()
            .map(|it| format!("{} {}", it.record_type, it.name));
        Vec::from_iter(records).join(", ")
    };
    assert_eq!(
        Vec::from_iter(sorted.iter().map(show)),
        [
            "AAAA API-x.sub, TXT aaaa-api-x-external-dns.sub, TXT api-x.sub",
            "TXT cname-lost-external-dns",
            "TXT api-x.sub",
            "MX api-x-external-dns.sub",
        ]
    );
}

#[test]
fn an_ownership_record_that_could_describe_two_hosts_protects_both() {
    let records = |namespace| {
        vec![
            record("A", "a-job1"),
            record("A", "job1"),
            ownership("a-job1-external-dns", namespace),
        ]
    };
    let live = [cluster("demo", "demo-x7k2p")];
    assert_eq!(
        orphans(&custom(), records("clusters-demo"), &live, &[]),
        [""; 0]
    );
    assert_eq!(
        orphans(&custom(), records("gone"), &live, &[]),
        ["a-job1", "a-job1-external-dns", "job1"]
    );
}

#[test]
fn a_record_stays_for_a_cluster_a_group_or_the_zones_sake() {
    let clusters = [
        cluster("first", "first-1"),
        Owner {
            dns_prefix: Some("Shop".into()),
            ..cluster("Demo", "job1-x")
        },
    ];
    let (patterns, groups) = (custom(), [id("first"), id("prod-JOB2")]);
    let owners = RecordOwners::new(&patterns, &clusters, &groups);
    let cluster = || "clusters/Demo".to_owned();
    #[rustfmt::skip]
    let cases = [
        (address("api-demo"), Some(Keep::UsedByCluster { cluster: cluster() })),
        (address("oauth-demo.job9.ci"), Some(Keep::UsedByCluster { cluster: cluster() })),
        (address("*.apps.shop.job9"), Some(Keep::UsedByCluster { cluster: cluster() })),
        (host(vec![ownership("job9", "Clusters-Demo")]), Some(Keep::ClaimedByNamespace { namespace: "clusters-demo".into() })),
        (address("www-job1"), Some(Keep::SharesKeyWithCluster { cluster: cluster() })),
        (address("www-job2"), Some(Keep::SharesKeyWithGroup { group: "prod-JOB2".into() })),
        (host(vec![record("NS", "job9")]), Some(Keep::ZoneStructure)),
        (address("@"), Some(Keep::ZoneStructure)),
        (host(vec![record("MX", "job9")]), Some(Keep::NotAClusterRecord)),
        (address("www-job9"), None),
        (address("api-demo2.job9"), None),
    ];
    for (host, reason) in cases {
        assert_eq!(owners.keep(&host), reason, "{host:?}");
    }
}

#[test]
fn a_record_without_a_key_is_no_candidate() {
    let records = vec![record("A", "api-prod"), record("A", "api-job1")];
    assert_eq!(orphans(&custom(), records, &[], &[]), ["api-job1"]);
}

#[test]
fn the_presets_key_counts_under_a_clusters_prefix_or_an_ownership_record() {
    let records = vec![
        record("A", "api-84369ce43a"),
        record("A", "build-84369ce43a"),
        ownership("build-84369ce43a", "gone"),
    ];
    assert_eq!(orphans(&preset(), records, &[], &[]).len(), 3);
}

#[test]
fn a_destroy_takes_only_the_exact_names_of_its_cluster() {
    let demo = Owner {
        dns_prefix: Some("shop".into()),
        ..cluster("Demo", "demo-x7k2p")
    };
    for name in [
        "api-demo",
        "OAUTH-demo",
        "konnectivity-demo",
        "ignition-demo",
        "*.apps.shop",
    ] {
        assert!(address(name).is_derived_from(&demo), "{name}");
    }
    for name in [
        "demo",
        "api-demo2",
        "api-demo.sub",
        "www-demo",
        "*.apps.demo",
        "api-shop",
    ] {
        assert!(!address(name).is_derived_from(&demo), "{name}");
    }
}

#[test]
fn a_destroy_takes_an_ingress_record_only_under_its_own_base_domain() {
    use crate::model::ClusterName;

    #[rustfmt::skip]
    let cases = [
        ("a.example", None, "A.example", "*.apps.demo", true),
        ("A.example.", Some("shop"), "a.example", "*.apps.shop", true),
        ("a.example", None, "b.example", "*.apps.demo", false),
        ("a.example", None, "b.example", "api-demo", true),
        ("ba.example", None, "a.example", "*.apps.demo", false),
        ("sub.a.example", None, "a.example", "*.apps.demo", false),
        ("sub.a.example", None, "a.example", "*.apps.demo.sub", true),
        ("sub.a.example", Some(""), "a.example", "*.apps.sub", false),
        ("", None, "b.example", "*.apps.demo", true),
    ];
    for (base_domain, prefix, zone, record, is_its) in cases {
        let demo = Identity {
            base_domain: base_domain.into(),
            base_domain_prefix: prefix.map(Into::into),
            ..Identity::named(ClusterName::new("clusters", "demo"))
        };
        let zone = id("dns")
            .resource("Microsoft.Network/dnszones", zone)
            .unwrap();
        let owner = Owner::in_zone(&demo, &zone);
        assert_eq!(
            address(record).is_derived_from(&owner),
            is_its,
            "{record} in {zone}"
        );
    }
}

#[test]
fn a_destroy_leaves_the_record_of_a_namesake_seen_or_not() {
    let destroyed = cluster("demo", "demo-x7k2p");
    let keep = |clusters: &[Owner], namespace| {
        let host = host(vec![
            record("A", "api-demo"),
            ownership("api-demo", namespace),
        ]);
        RecordOwners::new(&Patterns::default(), clusters, []).keep_after(&destroyed, &host)
    };
    assert_eq!(keep(&[], "clusters-demo"), None);
    let namespace = "other-demo".to_owned();
    assert_eq!(
        keep(&[], "other-demo"),
        Some(Keep::ClaimedByNamespace { namespace })
    );
    let namesake = Owner {
        namespace: "other".into(),
        ..cluster("demo", "demo-2")
    };
    let cluster = "other/demo".to_owned();
    assert_eq!(
        keep(&[namesake], "clusters-demo"),
        Some(Keep::UsedByCluster { cluster })
    );
}

#[test]
fn a_destroy_takes_a_record_only_if_something_shows_whose_it_is() {
    let destroyed = cluster("demo", "demo-x7k2p");
    let keep = |clusters: &[Owner], record| {
        let patterns = Patterns::default();
        RecordOwners::new(&patterns, clusters, []).keep_after(&destroyed, &host(vec![record]))
    };
    let written_by = |infra_id: &str| Record {
        writer: writer_in([&format!("Kubernetes.io_cluster.{infra_id}")]),
        ..record("A", "*.apps.demo")
    };
    for name in ["api-demo", "*.apps.demo"] {
        assert_eq!(keep(&[], record("A", name)), Some(Keep::NoOwnershipRecord));
    }
    assert_eq!(keep(&[], written_by("demo-x7k2p")), None);
    let infra_id = "demo-2".to_owned();
    assert_eq!(
        keep(&[], written_by("demo-2")),
        Some(Keep::WrittenByCluster { infra_id })
    );
    let writer = "clusters/shop".to_owned();
    assert_eq!(
        keep(&[cluster("shop", "shop-1")], written_by("shop-1")),
        Some(Keep::UsedByCluster { cluster: writer })
    );
    let protected = Record {
        is_protected: true,
        ..written_by("demo-x7k2p")
    };
    assert_eq!(keep(&[], protected), Some(Keep::Protected));
}

#[test]
fn a_host_names_the_groups_that_would_keep_it() {
    let management = "84369ce43a-mgmt-84369ce43a-mgmt";
    let likely = |name| address(name).likely_groups(&preset());
    assert_eq!(
        likely("api-kms-84369ce43a.sub"),
        [management, "kms-84369ce43a-kms-84369ce43a"]
    );
    assert_eq!(likely("build-84369ce43a"), [management]);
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

#[test]
fn someone_elses_text_record_does_not_go_with_the_address() {
    let policy = Record {
        text: vec!["v=spf1 -all".into()],
        ..record("TXT", "api-job1")
    };
    let records = vec![record("A", "api-job1"), policy];
    assert_eq!(orphans(&custom(), records, &[], &[]), ["api-job1"]);
}
