use std::time::Duration;

use downshift_core::aws::AwsKind;

use super::{alone, holds, runs_as_planned};
use crate::scenario::{
    ClusterSpec, Estate, Meddling, Provider, Scenario, Sharing, ThirdParty, Verb,
};
use crate::{Options, Promise, Sabotage, simulate, simulate_all};

/// As [`alone`], with a whole estate.
fn in_aws(scenario: &mut Scenario, verb: Verb, estate: Estate) -> &mut ClusterSpec {
    alone(scenario, verb);
    let estate = Estate {
        classic_balancer: scenario.pace == 100,
        ..estate
    };
    (scenario.on_aws, scenario.estate, scenario.pace) = (true, Some(estate), 5);
    let neighbour = ClusterSpec::healthy("demo-x", "demo-x7b", false);
    scenario.clusters.extend(estate.sharing.map(|_| neighbour));
    &mut scenario.clusters[0]
}

fn with_tenant(scenario: &mut Scenario) {
    let estate = Estate {
        tenant: Some(AwsKind::Interface),
        ..Estate::default()
    };
    in_aws(scenario, Verb::Destroy, estate);
}

fn sharing(scenario: &mut Scenario, what: Sharing) {
    let estate = Estate {
        sharing: Some(what),
        ..Estate::default()
    };
    in_aws(scenario, Verb::Destroy, estate);
}

#[test]
fn a_deletion_that_outlasts_the_grace_period_does_not_stop_every_run_at_one_step() {
    holds(6, |scenario| {
        let cluster = alone(scenario, Verb::Unstick);
        (cluster.guest_cleanup, cluster.guest_dead) = (true, true);
        (scenario.on_aws, scenario.operator_down) = (true, true);
        scenario.estate = Some(Estate {
            protected: Some(AwsKind::Balancer),
            hides_balancer: true,
            ..Estate::default()
        });
    });
}

#[test]
fn the_target_group_of_a_protected_balancer_does_not_hold_the_control_plane() {
    holds(3, |scenario| {
        let cluster = alone(scenario, Verb::Unstick);
        (cluster.guest_cleanup, cluster.guest_dead) = (true, true);
        cluster.control_plane_operator_down = true;
        scenario.on_aws = true;
        scenario.estate = Some(Estate {
            protected: Some(AwsKind::Balancer),
            ..Estate::default()
        });
    });
}

#[test]
fn what_others_use_outlasts_a_destroy() {
    holds(2, with_tenant);
    holds(2, |scenario| sharing(scenario, Sharing::Vpc));
    holds(2, |scenario| sharing(scenario, Sharing::Roles));
}

/// A live cluster, so that its nodes still run while the plan is made.
fn live(scenario: &mut Scenario, estate: Estate) {
    in_aws(scenario, Verb::Destroy, estate).deleted = None;
}

#[test]
fn a_plan_keeps_the_roles_that_a_neighbour_uses() {
    runs_as_planned(2, |scenario| {
        sharing(scenario, Sharing::Roles);
        scenario.clusters[0].deleted = None;
    });
}

#[test]
fn a_plan_has_karpenters_profile_go_although_the_network_stays() {
    runs_as_planned(2, |scenario| {
        let estate = Estate {
            tenant: Some(AwsKind::Interface),
            karpenter: true,
            ..Estate::default()
        };
        live(scenario, estate);
    });
}

#[test]
fn a_plan_says_that_a_clean_up_under_way_does_not_heed_a_protection_tag() {
    runs_as_planned(2, |scenario| {
        let cluster = in_aws(scenario, Verb::Destroy, protecting(AwsKind::Volume));
        cluster.guest_cleanup = true;
    });
}

fn protecting(kind: AwsKind) -> Estate {
    Estate {
        protected: Some(kind),
        karpenter: true,
        ..Estate::default()
    }
}

/// Each of the guest's kinds, in a cluster that is live or whose deletion has only just begun.
fn with_protected_guest(scenario: &mut Scenario) {
    let kind = match (scenario.pace, scenario.clusters[0].zoned) {
        (100, _) => AwsKind::ClassicBalancer,
        (900, _) => AwsKind::Balancer,
        (_, true) => AwsKind::Bucket,
        (_, false) => AwsKind::Volume,
    };
    let is_live = scenario.command.force;
    let cluster = in_aws(scenario, Verb::Destroy, protecting(kind));
    cluster.deleted.take_if(|_| is_live);
}

#[test]
fn a_live_guest_is_not_asked_to_delete_what_is_protected() {
    holds(16, with_protected_guest);
    runs_as_planned(8, with_protected_guest);
    holds(8, |scenario| {
        with_protected_guest(scenario);
        (scenario.weather.crash, scenario.weather.cloud_fault) = (100, 20);
    });
}

#[test]
fn no_deletion_is_begun_in_which_a_controller_would_take_what_is_protected() {
    let focuses: [fn(&mut Scenario); 2] = [
        |scenario| live(scenario, protecting(AwsKind::Profile)),
        |scenario| {
            live(scenario, protecting(AwsKind::Volume));
            scenario.clusters[0].guest_cleanup = true;
        },
    ];
    for focus in focuses {
        let tally = holds(2, focus).tally;
        let is_written = |it: &&&str| it.starts_with("action: ") || it.contains("writes");
        assert_eq!(tally.keys().find(is_written), None);
        assert!(tally["ending: left alone"] >= 2);
    }
}

#[test]
fn the_operator_is_kept_from_documents_that_a_neighbour_uses_through_any_kill() {
    holds(12, |scenario| {
        sharing(scenario, Sharing::Roles);
        (scenario.clusters[0].deleted, scenario.weather.crash) = (None, 100);
    });
}

#[test]
fn the_auditor_notices_when_it_does_not() {
    let notices = |sabotage, focus: fn(&mut Scenario), promise| {
        let options = Options {
            plans: false,
            sabotage: Some(sabotage),
            focus: Some(focus),
            trace: false,
        };
        let violations = simulate(0, options).violations;
        let is_noticed = violations.iter().any(|it| it.promise == promise);
        assert!(is_noticed, "{sabotage:?} goes unnoticed");
    };
    let in_use = Promise::NothingInUseDeleted;
    notices(Sabotage::TenantIsHidden, with_tenant, in_use);
    let with_roles = |it: &mut Scenario| sharing(it, Sharing::Roles);
    notices(Sabotage::IdentityIsHidden, with_roles, in_use);
    let keeping_data = |it: &mut Scenario| {
        in_aws(it, Verb::Destroy, Estate::default()).guest_dead = true;
        it.command.delete_guest_data = false;
    };
    let data = Promise::NoDataDeletedUnasked;
    notices(Sabotage::ConsentIsAssumed, keeping_data, data);
}

#[test]
fn a_killed_destroy_or_sweep_of_an_estate_is_resumed() {
    holds(5, |scenario| {
        let cluster = in_aws(scenario, Verb::Destroy, Estate::default());
        (cluster.private, cluster.guest_dead) = (true, true);
        scenario.weather.crash = 100;
    });
    holds(5, |scenario| {
        in_aws(scenario, Verb::Sweep, Estate::default()).deleted = None;
        scenario.weather.crash = 100;
    });
}

#[test]
fn a_deletion_that_was_only_accepted_stays_in_the_ledger_through_a_kill() {
    let options = Options {
        focus: Some(|scenario| {
            in_aws(scenario, Verb::Destroy, Estate::default()).guest_dead = true;
            (scenario.weather.crash, scenario.weather.cloud_fault) = (100, 10);
        }),
        ..Options::default()
    };
    let report = simulate_all(0..20, options, 1);
    assert_eq!(report.violations, []);
    assert!(report.tally["fault: AWS accepts a deletion and does nothing"] >= 5);
}

#[test]
fn the_guests_opt_in_counts_after_the_hosted_cluster_has_gone() {
    holds(4, |scenario| {
        let cluster = in_aws(scenario, Verb::Unstick, Estate::default());
        (cluster.guest_cleanup, cluster.guest_dead) = (true, true);
        (cluster.provider, cluster.deleted) = (Provider::Failing, Some((Duration::ZERO, 3)));
        (scenario.meddling).push((Duration::from_millis(1), Meddling::StripHostedCluster));
        scenario.weather.delay = 20;
    });
}

#[test]
fn a_failed_search_for_the_wildcard_record_does_not_cost_its_proof() {
    holds(12, |scenario| {
        in_aws(scenario, Verb::Destroy, Estate::default());
        (scenario.command.guest_cleanup, scenario.weather.cloud_fault) = (false, 20);
    });
}

#[test]
fn in_fine_weather_one_round_takes_the_whole_estate() {
    let options = Options {
        focus: Some(|scenario| {
            // In a shared VPC the interfaces that linger are another account's.
            let estate = Estate {
                is_lent: scenario.clusters[0].zoned,
                karpenter: true,
                ..Estate::default()
            };
            let cluster = in_aws(scenario, Verb::Sweep, estate);
            (cluster.private, cluster.deleted) = (true, None);
        }),
        ..Options::default()
    };
    let report = simulate_all(0..10, options, 1);
    assert_eq!(report.violations, []);
    assert_eq!(report.tally.get("sweeps that took a second round"), None);
}

#[test]
fn a_sweep_takes_the_endpoints_records_out_of_a_zone_that_stays() {
    holds(1, |scenario| {
        with_tenant(scenario);
        scenario.command.verb = Verb::Sweep;
        (scenario.clusters[0].private, scenario.clusters[0].deleted) = (true, None);
    });
}

#[test]
fn retries_behind_a_protected_balancer_do_not_put_the_end_of_a_run_off() {
    holds(2, |scenario| {
        let estate = Estate {
            protected: Some(AwsKind::Balancer),
            hides_balancer: true,
            ..Estate::default()
        };
        let cluster = in_aws(scenario, Verb::Destroy, estate);
        (cluster.guest_dead, cluster.third_party) = (true, Some(ThirdParty::HostedCluster));
    });
}

#[test]
fn a_killed_destroy_of_a_shared_vpcs_private_cluster_is_resumed() {
    holds(5, |scenario| {
        let estate = Estate {
            is_lent: true,
            karpenter: true,
            ..Estate::default()
        };
        let cluster = in_aws(scenario, Verb::Destroy, estate);
        (cluster.private, cluster.guest_dead) = (true, true);
        scenario.weather.crash = 100;
    });
}

#[test]
fn documents_and_karpenters_nodes_go_although_the_hosted_cluster_is_stripped() {
    holds(6, |scenario| {
        let verb = [Verb::Destroy, Verb::Unstick][usize::from(scenario.clusters[0].zoned)];
        let estate = Estate {
            karpenter: true,
            ..Estate::default()
        };
        in_aws(scenario, verb, estate).guest_dead = true;
        scenario.operator_down = true;
        (scenario.meddling).push((Duration::from_millis(100), Meddling::StripHostedCluster));
    });
}

#[test]
fn no_run_without_a_ledger_exits_0_on_what_an_earlier_one_left() {
    let options = Options {
        focus: Some(|scenario| {
            let estate = Estate {
                by_flags: true,
                lacks_flags: true,
                is_published: scenario.clusters[0].has_dns,
                ..Estate::default()
            };
            let cluster = in_aws(scenario, Verb::Sweep, estate);
            (cluster.private, cluster.deleted) = (true, None);
            (scenario.weather.crash, scenario.calm_after) = (50, Duration::from_secs(80));
        }),
        ..Options::default()
    };
    let report = simulate_all(0..8, options, 1);
    assert_eq!(report.violations, []);
    for ending in ["something", "nothing"] {
        assert!(report.tally[&*format!("runs without a ledger that left {ending}")] > 4);
    }
}
