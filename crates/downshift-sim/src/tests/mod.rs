//! The broad runs, and what the aimed ones share.

mod aws;
mod races;

use std::time::Duration;

use crate::scenario::{ClusterSpec, Command, Scenario, Verb, Weather};
use crate::{Options, Promise, Report, Sabotage, simulate, simulate_all};

const SEEDS: u64 = 600;
const CROWDED_SEEDS: u64 = 150;
/// How far a search for one violation may go. It stops at the first.
const MOST_SEEDS: u64 = 3_000;

fn threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

#[test]
fn the_promises_hold_under_every_kind_of_fault() {
    let report = simulate_all(0..SEEDS, Options::default(), threads());
    assert!(report.violations.is_empty(), "{report}");

    let kinds = |prefix| {
        report
            .tally
            .keys()
            .filter(|it| it.starts_with(prefix))
            .count()
    };
    let seen = (kinds("fault: "), kinds("action: "), kinds("ending: "));
    assert_eq!(seen, (26, 7, 4), "some no longer occur:\n{report}");
}

#[test]
fn and_when_rare_races_coincide() {
    holds(CROWDED_SEEDS, Scenario::crowd);
}

#[test]
fn a_run_deletes_what_its_dry_run_said() {
    let options = Options {
        plans: true,
        ..Options::default()
    };
    let report = simulate_all(0..CROWDED_SEEDS, options, 1);
    assert!(report.violations.is_empty(), "{report}");
    assert!(report.tally["runs held against a plan"] > CROWDED_SEEDS / 2);
}

#[test]
fn a_seed_tells_the_same_story_every_time() {
    let options = Options {
        trace: true,
        ..Options::default()
    };
    for seed in 0..20 {
        let first = simulate(seed, options);
        assert!(!first.trace.is_empty());
        assert!(first == simulate(seed, options), "seed {seed} differs");
    }
}

#[test]
fn the_auditor_notices_each_promise_being_broken() {
    for (sabotage, promise) in [
        (Sabotage::CloudDeniesVms, Promise::NoSilentLeak),
        (Sabotage::TagsAreForged, Promise::NoBystander),
        (Sabotage::ConsentIsAssumed, Promise::NoDataDeletedUnasked),
        (Sabotage::IdentityIsHidden, Promise::NothingInUseDeleted),
        (Sabotage::SweepSeesNoCluster, Promise::NothingInUseDeleted),
        (Sabotage::LedgerForgets, Promise::AlwaysResumable),
        (Sabotage::ScanIsBlind, Promise::NothingStranded),
        (Sabotage::CloudDeniesVms, Promise::HonestEnding),
        (Sabotage::DeletionsNeverEnd, Promise::Ends),
    ] {
        let options = Options {
            sabotage: Some(sabotage),
            ..Options::default()
        };
        let mut violations = (0..MOST_SEEDS).flat_map(|seed| simulate(seed, options).violations);
        assert!(
            violations.any(|it| it.promise == promise),
            "{sabotage:?} goes unnoticed"
        );
    }
}

#[track_caller]
fn without_violation(seeds: u64, plans: bool, focus: fn(&mut Scenario)) -> Report {
    let options = Options {
        plans,
        focus: Some(focus),
        ..Options::default()
    };
    let report = simulate_all(0..seeds, options, 1);
    assert!(report.violations.is_empty(), "{:#?}", report.violations);
    report
}

#[track_caller]
fn holds(seeds: u64, focus: fn(&mut Scenario)) -> Report {
    without_violation(seeds, false, focus)
}

#[track_caller]
fn runs_as_planned(seeds: u64, focus: fn(&mut Scenario)) {
    let tally = without_violation(seeds, true, focus).tally;
    assert_eq!(tally["runs held against a plan"], seeds);
}

/// One cluster in fine weather, with nobody else at work. Returns it to be made less healthy.
fn alone(scenario: &mut Scenario, verb: Verb) -> &mut ClusterSpec {
    *scenario = Scenario {
        clusters: vec![ClusterSpec {
            deleted: Some((Duration::ZERO, 0)),
            ..ClusterSpec::healthy("demo", "demo-x7", false)
        }],
        on_aws: false,
        estate: None,
        operator_down: false,
        namespace_controller_down: false,
        command: Command {
            verb,
            force: false,
            credentials: true,
            preserve_group: false,
            preserve_iam: false,
            delete_guest_data: true,
            guest_cleanup: true,
        },
        rival: None,
        meddling: Vec::new(),
        successor: None,
        weather: Weather::default(),
        calm_after: Duration::from_secs(40),
        ..*scenario
    };
    &mut scenario.clusters[0]
}
