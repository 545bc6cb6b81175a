//! Each aims a scenario at one race or fault that the broad runs seldom meet.

use std::time::Duration;

use downshift_core::finalizer::DESTROY;

use fastrand::Rng;

use super::{MOST_SEEDS, alone, holds};
use crate::scenario::{ClusterSpec, Command, Meddling, Provider, Safeguard, Scenario, Verb};
use crate::world::controllers::finalizers::AZURE_MACHINE;
use crate::{Options, Report, Sabotage, simulate};

/// One crowded seed with its trace, for a race that is too rare to aim at.
fn crowded(seed: u64) -> Report {
    let options = Options {
        trace: true,
        focus: Some(Scenario::crowd),
        ..Options::default()
    };
    simulate(seed, options)
}

#[test]
fn a_slow_read_does_not_take_a_new_clusters_objects_for_the_old_ones() {
    holds(100, |scenario| {
        alone(scenario, Verb::Unstick).deleted = Some((Duration::from_secs(3), 100));
        scenario.successor = Some(ClusterSpec::healthy("demo", "demo-k2", false));
        (scenario.pace, scenario.command.force) = (5, true);
        (scenario.weather.delay, scenario.weather.watch_lag) = (40, 80);
    });
}

#[test]
fn nor_does_a_slow_scan() {
    holds(200, |scenario| {
        alone(scenario, Verb::Unstick).deleted = Some((Duration::from_mins(1), 100));
        scenario.namespace_controller_down = true;
        scenario.rival = Some((Duration::ZERO, scenario.command));
        scenario.successor = Some(ClusterSpec::healthy("demo", "demo-k2", false));
        (scenario.pace, scenario.weather.delay) = (5, 30);
        scenario.command.force = true;
    });
}

#[test]
fn a_run_that_finds_no_objects_sees_what_another_recorded_meanwhile() {
    holds(60, |scenario| {
        alone(scenario, Verb::Unstick).provider = Provider::Crashing;
        scenario.rival = Some((Duration::ZERO, scenario.command));
        scenario
            .meddling
            .push((Duration::from_millis(500), Meddling::StripHostedCluster));
        scenario.successor = Some(ClusterSpec::healthy("demo", "demo-x7", false));
        scenario.weather.delay = 10;
    });
}

#[test]
fn a_killed_destroy_is_finished_by_its_infra_id_once_its_name_is_taken() {
    holds(30, |scenario| {
        alone(scenario, Verb::Destroy).deleted = Some((Duration::from_mins(1), 100));
        scenario.successor = Some(ClusterSpec::healthy("demo", "demo-k2", false));
        scenario.weather.crash = 100;
    });
}

#[test]
fn a_twin_counts_after_the_hosted_cluster_has_gone() {
    holds(20, |scenario| {
        let cluster = alone(scenario, Verb::Unstick);
        (
            cluster.provider,
            cluster.guest_dead,
            cluster.managed_identity,
        ) = (Provider::Gated, true, true);
        scenario
            .clusters
            .push(ClusterSpec::healthy("twin", "demo-x7", false));
        scenario
            .meddling
            .push((Duration::ZERO, Meddling::StripHostedCluster));
    });
}

#[test]
fn protecting_a_cluster_stops_the_deletions_that_have_yet_to_start() {
    holds(30, |scenario| {
        alone(scenario, Verb::Destroy).deleted = None;
        scenario.pace = 5;
        scenario
            .meddling
            .push((Duration::from_secs(1), Meddling::Protect));
    });
}

#[test]
fn a_destroy_takes_the_guests_volumes_even_if_its_opt_in_never_reached_the_control_plane() {
    holds(60, |scenario| {
        // Between the first record and the opt-in's reaching the control plane.
        let moment = Duration::from_millis(scenario.calm_after.as_millis() as u64 % 60);
        let cluster = alone(scenario, Verb::Destroy);
        (cluster.in_shared_group, cluster.provider) = (true, Provider::Crashing);
        scenario.operator_down = true;
        scenario
            .meddling
            .push((moment, Meddling::StripHostedCluster));
    });
}

#[test]
fn one_machines_word_does_not_close_the_availability_set_of_several() {
    holds(60, |scenario| {
        let cluster = alone(scenario, Verb::Unstick);
        (cluster.machines, cluster.zoned) = (3, false);
        (scenario.command.credentials, scenario.command.force) = (false, true);
        scenario.pace = 900;
    });
}

#[test]
fn a_held_cluster_stays_held_when_its_name_is_taken() {
    holds(40, |scenario| {
        let cluster = alone(scenario, Verb::Destroy);
        (cluster.safeguard, cluster.provider) = (Some(Safeguard::Paused), Provider::Crashing);
        scenario
            .meddling
            .push((Duration::from_millis(1), Meddling::StripHostedCluster));
        scenario.successor = Some(ClusterSpec::healthy("demo", "demo-k2", false));
        scenario.weather.delay = 50;
    });
}

#[test]
fn an_unrecorded_orphan_does_not_pin_the_guests_volume_for_ever() {
    fn orphaned(scenario: &mut Scenario, verb: Verb) {
        let cluster = alone(scenario, verb);
        (cluster.in_shared_group, cluster.guest_cleanup) = (true, true);
        (cluster.provider, cluster.control_plane_operator_down) = (Provider::Crashing, true);
        cluster.deleted = Some((Duration::from_hours(1), 100));
        scenario
            .meddling
            .push((Duration::ZERO, Meddling::OrphanMachines));
    }
    holds(5, |scenario| orphaned(scenario, Verb::Unstick));
    holds(5, |scenario| orphaned(scenario, Verb::Destroy));
}

#[test]
fn settling_leaks_keeps_the_record_that_leads_to_a_namespace() {
    holds(30, |scenario| {
        let cluster = alone(scenario, Verb::Unstick);
        (cluster.provider, cluster.deleted) =
            (Provider::Crashing, Some((Duration::from_hours(1), 100)));
        let settle = Command {
            verb: Verb::SettleLeaks,
            ..scenario.command
        };
        scenario.rival = Some((Duration::from_secs(1), settle));
        (scenario.command.credentials, scenario.command.force) = (false, true);
        scenario
            .meddling
            .push((Duration::from_millis(100), Meddling::StripHostedCluster));
        (
            scenario.namespace_controller_down,
            scenario.weather.interrupt,
        ) = (true, 100);
    });
}

#[test]
fn a_cluster_with_two_records_is_not_gone_while_either_has_leaks() {
    holds(150, |scenario| {
        let cluster = alone(scenario, Verb::Unstick);
        (cluster.provider, cluster.deleted) =
            (Provider::Crashing, Some((Duration::from_hours(1), 100)));
        (scenario.command.credentials, scenario.command.force) = (false, true);
        scenario.rival = Some((Duration::from_millis(2), scenario.command));
        scenario
            .meddling
            .push((Duration::from_millis(1), Meddling::StripHostedCluster));
        (scenario.pace, scenario.weather.delay) = (5, 15);
    });
}

#[test]
fn a_hold_in_either_of_two_records_counts() {
    holds(150, |scenario| {
        let cluster = alone(scenario, Verb::Unstick);
        (cluster.safeguard, cluster.deleted) =
            (Some(Safeguard::Paused), Some((Duration::from_mins(1), 6)));
        scenario.rival = Some((Duration::from_millis(2), scenario.command));
        scenario
            .meddling
            .push((Duration::from_millis(1), Meddling::StripHostedCluster));
        (scenario.pace, scenario.weather.delay) = (100, 10);
    });
}

#[test]
fn so_does_one_whose_infra_id_the_leftovers_do_not_tell() {
    // That the seed still runs into the race.
    let report = crowded(9607);
    let line_of = |words| report.trace.iter().position(|it| it.contains(words));
    let chosen = line_of(r#"takes on clusters/demo "" None"#);
    assert!(
        chosen.is_some() && chosen < line_of("leaves open in the ledger"),
        "{report}"
    );
    assert!(report.violations.is_empty(), "{report}");
}

#[test]
fn a_destroy_clears_the_record_of_a_stopped_run_that_knew_only_leftovers() {
    holds(150, |scenario| {
        let cluster = alone(scenario, Verb::Destroy);
        (cluster.guest_cleanup, cluster.guest_dead) = (true, true);
        (cluster.provider, cluster.machines) = (Provider::Running, 0);
        cluster.deleted = Some((Duration::from_hours(24), 100));
        let controller = Command {
            verb: Verb::Control,
            ..scenario.command
        };
        // By then only the CAPI Cluster is left, which gives the infraID but not the platform.
        scenario.rival = Some((Duration::from_millis(800), controller));
        scenario
            .meddling
            .push((Duration::from_millis(100), Meddling::StripHostedCluster));
        (scenario.pace, scenario.weather.delay) = (500, 8);
        scenario.calm_after = Duration::from_secs(6);
    });
}

#[test]
fn an_edited_provider_id_does_not_hide_an_instance_once_the_hosted_cluster_has_gone() {
    holds(20, |scenario| {
        let cluster = alone(scenario, Verb::Unstick);
        (cluster.forged, cluster.provider) = (true, Provider::Crashing);
        cluster.deleted = Some((Duration::from_hours(1), 100));
        (scenario.on_aws, scenario.operator_down) = (true, true);
        scenario.command.force = true;
        scenario.weather.delay = 10;
        scenario
            .meddling
            .push((Duration::ZERO, Meddling::StripHostedCluster));
    });
}

#[test]
fn a_new_cluster_whose_objects_are_seen_first_is_not_said_to_be_gone() {
    holds(200, |scenario| {
        alone(scenario, Verb::Unstick).deleted = Some((Duration::from_mins(12), 100));
        (scenario.on_aws, scenario.pace) = (true, 500);
        scenario.rival = Some((Duration::ZERO, scenario.command));
        scenario.successor = Some(ClusterSpec::healthy("demo", "demo-k2", false));
        let weather = &mut scenario.weather;
        (weather.delay, weather.watch_lag, weather.watch_break) = (40, 80, 30);
    });
}

#[test]
fn a_run_that_starts_from_leftovers_takes_up_the_record_that_another_has_just_written() {
    holds(60, |scenario| {
        let cluster = alone(scenario, Verb::Unstick);
        (cluster.provider, cluster.deleted) =
            (Provider::Crashing, Some((Duration::from_mins(12), 3)));
        (scenario.on_aws, scenario.pace, scenario.weather.delay) = (true, 900, 10);
        scenario.rival = Some((Duration::ZERO, scenario.command));
        (scenario.meddling).push((Duration::from_millis(250), Meddling::StripHostedCluster));
    });
}

#[test]
fn a_machine_that_is_orphaned_before_the_first_record_is_reported_with_the_others() {
    let options = Options {
        trace: true,
        focus: Some(|scenario| {
            let cluster = alone(scenario, Verb::Unstick);
            (cluster.provider, cluster.machines) = (Provider::Failing, 2);
            (cluster.managed_identity, cluster.guest_dead) = (true, true);
            cluster.deleted = Some((Duration::from_secs(86_400), 8));
            (scenario.command.force, scenario.command.credentials) = (true, false);
            (scenario.pace, scenario.weather.api_error) = (900, 20);
            (scenario.meddling).push((Duration::from_millis(13), Meddling::OrphanMachines));
        }),
        ..Options::default()
    };
    let mut cases = 0;
    for seed in 0..200 {
        let report = simulate(seed, options);
        assert_eq!(report.violations, [], "seed {seed}");
        let lines = report.trace.iter();
        let before: Vec<_> = (lines.take_while(|it| !it.contains("orphans machines"))).collect();
        let tells = |text| before.iter().any(|it| it.contains(text));
        let first_write = (report.trace.iter()).find(|it| it.contains("leaves open in the ledger"));
        // A run that saw the machine, and whose write failed, can even name it.
        let is_late = !tells("leaves open in the ledger")
            && first_write.is_some_and(|it| it.contains("downshift 1:"));
        if tells("says Waiting for") && is_late {
            let is_named = first_write.is_some_and(|it| it.contains("VM demo-workers-00"));
            assert!(is_named, "seed {seed}");
            cases += 1;
        }
    }
    assert!(cases >= 5, "only {cases} runs met the race");
}

#[test]
fn a_protection_that_comes_during_a_slow_round_stops_its_writes() {
    holds(60, |scenario| {
        let cluster = alone(scenario, Verb::Destroy);
        (cluster.provider, cluster.deleted) = (Provider::Gated, Some((Duration::ZERO, 3)));
        (scenario.operator_down, scenario.weather.delay) = (true, 90);
        let moment = scenario.pace;
        (scenario.meddling).push((Duration::from_millis(moment) * 10, Meddling::Protect));
    });
}

#[test]
fn force_waits_for_our_own_deletion_of_each_group() {
    let options = Options {
        trace: true,
        focus: Some(|scenario| {
            let cluster = alone(scenario, Verb::Destroy);
            (cluster.provider, cluster.deleted) = (Provider::Crashing, None);
            (scenario.pace, scenario.command.force) = (5, true);
        }),
        ..Options::default()
    };
    let mut past_grace = 0;
    for seed in 0..20 {
        let Report {
            trace, violations, ..
        } = simulate(seed, options);
        assert_eq!(violations, []);
        let line = |text: &str| {
            let found = trace.iter().position(|it| it.contains(text));
            found.unwrap_or_else(|| panic!("no {text:?} in {}", trace.join("\n")))
        };
        for (group, finalizer) in [
            ("demo-demo-x7", AZURE_MACHINE),
            ("demo-vnet-demo-x7", DESTROY),
        ] {
            let sent = line(&format!("DELETE {group} Some(202)"));
            let gone = line(&format!("GET {group} Some(404)"));
            let released = line(&format!("finalizer: {finalizer:?}"));
            assert!(sent < gone && gone < released, "seed {seed}: {group}");
            let second = trace[gone].split_whitespace().next().unwrap();
            past_grace += usize::from(second.parse::<f64>().unwrap() > 10.0);
        }
    }
    assert!(past_grace >= 10, "few deletions outlast the grace period");
}

#[test]
fn a_run_gives_up_on_deletions_that_never_end_and_loses_none() {
    fn stuck(scenario: &mut Scenario, verb: Verb, force: bool) {
        let cluster = alone(scenario, verb);
        (cluster.provider, cluster.machines) = (Provider::Crashing, 3);
        scenario.command.force = force;
    }
    let focuses: [fn(&mut Scenario); 4] = [
        |it| stuck(it, Verb::Unstick, false),
        |it| stuck(it, Verb::Unstick, true),
        |it| stuck(it, Verb::Destroy, false),
        |it| stuck(it, Verb::Destroy, true),
    ];
    for (case, focus) in focuses.into_iter().enumerate() {
        let options = Options {
            trace: true,
            sabotage: Some(Sabotage::DeletionsNeverEnd),
            focus: Some(focus),
            ..Options::default()
        };
        let report = simulate(0, options);
        let is_expected = |it: &crate::Violation| it.detail.ends_with("is still there");
        assert!(report.violations.iter().all(is_expected), "{report}");
        let rerun = report
            .trace
            .iter()
            .find(|it| it.contains("downshift 2: starts"));
        let second: f64 = rerun
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse()
            .unwrap();
        assert!(second < 240.0, "case {case}: {report}");
    }
}

#[test]
fn an_endpoint_that_only_a_leftover_names_is_recorded_before_a_namesake_hides_it() {
    let report = crowded(82_846);
    let says = |words| report.trace.iter().any(|it| it.contains(words));
    let trace = report.trace.join("\n");
    assert!(
        says(r#"takes on clusters/demo "" None"#) && says("re-created under the same name"),
        "{trace}"
    );
    assert!(
        says("says gone with leaks") && !says("VIOLATION"),
        "{trace}"
    );
}

/// Takes one seed's scenario. Other dice then bring about its race, whatever requests are added.
fn crowd_like(seed: u64, scenario: &mut Scenario) {
    *scenario = Scenario::draw(&mut Rng::with_seed(seed));
    scenario.crowd();
}

/// That some seed's trace has `words`, and that no promise is broken up to it.
#[track_caller]
fn assert_happens(focus: fn(&mut Scenario), words: &str) {
    let options = Options {
        focus: Some(focus),
        trace: true,
        ..Options::default()
    };
    let reports = (0..MOST_SEEDS).map(|seed| simulate(seed, options));
    let mut lines = reports.flat_map(|report| {
        assert_eq!(report.violations, []);
        report.trace
    });
    assert!(lines.any(|it| it.contains(words)));
}

#[test]
fn a_cluster_that_another_run_finds_held_is_not_said_to_be_gone() {
    // The hold has to come between the last read and the last write.
    let focus: fn(&mut Scenario) = |scenario| crowd_like(101_532, scenario);
    assert_happens(focus, "the ledger now says that it is held");
}

#[test]
fn a_cluster_with_two_records_is_not_gone_while_either_has_a_leak() {
    for seed in [446_856, 451_318, 454_862] {
        let trace = crowded(seed).trace.join("\n");
        let has_two = trace.contains(r#"" None"#) && trace.contains(r#"Some("0/1")"#);
        assert!(has_two && trace.contains("says gone with leaks"), "{trace}");
        assert!(!trace.contains("VIOLATION"), "{trace}");
    }
}

#[test]
fn a_destroy_that_chose_by_leftovers_takes_up_the_record_that_knows_more() {
    let focus: fn(&mut Scenario) = |scenario| crowd_like(518_602, scenario);
    assert_happens(focus, r#"takes on clusters/demo "demo-x7" None"#);
}

#[test]
fn a_hosted_cluster_that_is_stripped_before_it_is_seen_deleting_still_gets_its_searches() {
    for seed in [30_562, 32_343, 59_956, 62_951, 78_685, 86_148] {
        let trace = crowded(seed).trace.join("\n");
        let has_karpenter = trace.contains("Karpenter's launch templates and profiles");
        assert!(
            has_karpenter && trace.contains("stripped by hand"),
            "{trace}"
        );
        assert!(!trace.contains("VIOLATION"), "{trace}");
    }
}
