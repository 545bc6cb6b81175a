use super::*;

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
fn a_pattern_anchored_at_its_end_is_taken_as_written() {
    let patterns = Patterns::new(None, &["-ci$".into()], None).unwrap();
    assert!(patterns.matches_group("prod-ci") && !patterns.matches_group("prod-ci-1"));
}

#[test]
fn there_is_one_preset() {
    assert_eq!("hypershift-ci".parse(), Ok(Preset::HypershiftCi));
    assert_eq!(
        "ci".parse::<Preset>(),
        Err(BadPattern::UnknownPreset("ci".into()))
    );
}

#[test]
fn no_pattern_no_sweep() {
    let sweeps = |patterns: Patterns| (patterns.sweeps_groups(), patterns.sweeps_records());
    assert_eq!(sweeps(Patterns::default()), (false, false));
    assert_eq!(
        sweeps(Patterns::new(None, &["a".into()], None).unwrap()),
        (true, false)
    );
    assert_eq!(
        sweeps(Patterns::new(None, &[], Some("a")).unwrap()),
        (false, true)
    );
    assert_eq!(sweeps(preset()), (true, true));
}

#[test]
fn a_key_is_the_first_capture_or_else_the_match_and_never_empty() {
    let keys = |pattern, name| {
        let patterns = Patterns::new(None, &[], Some(pattern)).unwrap();
        Vec::from_iter(patterns.keys(name)).join(" ")
    };
    assert_eq!(keys("job[0-9]", "job1-JOB2"), "job1 JOB2");
    assert_eq!(keys("pr([0-9]+)|run([0-9]+)", "pr12-run3"), "12 3");
    assert_eq!(keys("pr([0-9]*)", "pr-pr4"), "4");
    assert!(preset().has_key("0123456789abcdef0123") && !preset().has_key("x0123456789"));
}

#[test]
fn a_clusters_name_gives_its_main_group_and_its_management_clusters() {
    assert_eq!(
        Vec::from_iter(preset().likely_groups("kms-84369ce43a")),
        [
            "84369ce43a-mgmt-84369ce43a-mgmt",
            "kms-84369ce43a-kms-84369ce43a"
        ]
    );
    assert_eq!(
        Vec::from_iter(custom().likely_groups("job1")),
        ["job1-job1"]
    );
}
