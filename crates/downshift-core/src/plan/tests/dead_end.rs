//! When waiting cannot help, and when a write of downshift's own is refused.

use super::objects::*;
use super::world::*;
use crate::diagnosis::CauseCode;
use crate::model::names::{self, PROVIDER};
use crate::plan::{Admission, Plan, Rung, dead_end, refused_write};

fn way_out(world: World) -> Option<&'static str> {
    match world.with(planned).unwrap() {
        Plan::Steps(steps) => dead_end(&steps),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_third_partys_finalizer_is_a_dead_end_once_its_owner_has_had_its_time() {
    let held = at_hosted_cluster().held_by("HostedCluster", &[FOREIGN]);
    assert_eq!(way_out(held.clone().after(GRACE - 1)), None);
    assert!(
        way_out(held.clone().after(GRACE))
            .unwrap()
            .contains("only --force")
    );
    assert_eq!(way_out(held.after(STALL).up_to(Rung::Force)), None);
}

#[test]
fn the_agent_providers_hook_is_none_while_that_provider_runs() {
    let hooked = |owner| {
        let hook = format!("{}/{owner}", names::PRE_TERMINATE_HOOK);
        at_machine().annotated("Machine", &hook, "").after(GRACE)
    };
    assert_eq!(way_out(hooked("agentmachine")), None);
    for world in [
        hooked("backup"),
        hooked("agentmachine").without(&["Deployment"]),
    ] {
        assert!(way_out(world).unwrap().contains("only --force"));
    }
}

#[test]
fn a_dead_provider_is_one_only_without_credentials() {
    let blind = deadlocked().without_credentials();
    assert!(
        way_out(blind.clone().after(STALL))
            .unwrap()
            .contains("credentials")
    );
    assert_eq!(way_out(blind.clone()), None);
    assert!(way_out(blind.deleting(&["Namespace"]).after(10)).is_some());
    let refused = deadlocked().after(STALL).tried(&PARTS, unknown());
    assert_eq!(way_out(refused), None);
}

#[test]
fn a_slow_or_repaired_controller_is_still_waited_for() {
    let slow = at_machine().without_credentials().after(GRACE * 10);
    assert_eq!(way_out(slow), None);
    let world = deadlocked().without_credentials().after(GRACE);
    let now = world.now().to_string();
    assert_eq!(
        way_out(world.annotated(PROVIDER.name, names::GATE_LIFTED_AT, &now)),
        None
    );
}

#[test]
fn a_refused_write_names_the_check_and_never_suggests_force() {
    let cause = |admission, words| {
        deadlocked().with(|it| {
            let cluster = it.view.hosted_cluster.unwrap().reference();
            refused_write(it.view, &cluster, (admission, words), it.clock.now)
        })
    };
    let down = r#"Internal error occurred: failed calling webhook "hostedclusters.hypershift.openshift.io": failed to call webhook: Post "https://operator.hypershift.svc:443/validate": no endpoints available"#;
    let denied = r#"admission webhook "hostedcluster-validation.managed.openshift.io" denied the request: Only authorized service accounts can delete"#;
    let (down, denied) = (
        cause(Admission::Unanswered, down),
        cause(Admission::Denied, denied),
    );
    assert!(
        down.detail
            .contains("webhook hostedclusters.hypershift.openshift.io does not")
    );
    let describe = "kubectl describe service operator -n hypershift";
    assert_eq!(down.command.as_deref(), Some(describe));
    assert!(
        denied
            .detail
            .contains("hostedcluster-validation.managed.openshift.io denies")
    );
    for cause in [down, denied] {
        assert_eq!(
            (cause.code, cause.quotes.len()),
            (CauseCode::WriteRefused, 1)
        );
        assert!(cause.rules_out_force && !cause.is_forced());
    }
}
