//! Starting a destroy, and what HyperShift is kept from.

use super::world::*;
use crate::catalog::aws::OIDC_DISCOVERY;
use crate::cloud::{Collateral, Survey};
use crate::finalizer::{DESTROY, HYPERSHIFT};
use crate::model::names::{CLEANUP_CLOUD_RESOURCES, CONTROL_PLANE_OPERATOR, GUEST_API, PROVIDER};
use crate::plan::{Action, Refusal, Rung, deleters_set_to_work, refusal_in_cloud};
use crate::platform::Loan;
use crate::protection::Deleter::{GuestCleanup, Ingress, Operators, Provider, Publisher};
use crate::protection::Exposure;

const OPTS_IN: &str = "Finish: opt in to the clean-up of the guest's resources";
const DELETES: &str = "Finish: delete HostedCluster demo";

fn opted_in(world: World, which: &str) -> World {
    world.annotated(which, CLEANUP_CLOUD_RESOURCES, "true")
}

fn publishing(world: World) -> World {
    (world.on_aws()).held_by("HostedCluster", &[HYPERSHIFT, OIDC_DISCOVERY])
}

fn denied() -> Exposure {
    Exposure::Denied("403".into())
}

fn volume() -> Exposure {
    Exposure::tagged("disk data", "DO-NOT-DELETE")
}

fn exposing(world: World, of_guest: Exposure) -> World {
    world.but(|it| it.findings.collateral.of_guest = of_guest)
}

#[test]
fn a_destroy_opts_in_and_adds_its_finalizer_before_it_deletes() {
    let start = live().destroying_with(true, true);
    start.plans(&[OPTS_IN]);
    let opted_in = opted_in(start, "HostedCluster");
    opted_in.plans(&[&format!("Finish: add {DESTROY}")]);
    opted_in
        .held_by("HostedCluster", &[HYPERSHIFT, DESTROY])
        .plans(&[DELETES]);
    live().destroying_with(false, false).plans(&[DELETES]);

    at_machine().destroying_with(true, true).plans(&[OPTS_IN]);
    at_machine()
        .destroying_with(false, true)
        .plans(&[AWAITS_PROVIDER]);
}

#[test]
fn only_those_whom_the_run_would_set_to_work_are_looked_into() {
    let of = |world: World| world.with(|it| deleters_set_to_work(it.view, it.policy));
    let asking = |world: World| world.destroying_with(true, true);
    let sparing = |world: World| world.destroying_with(false, true);
    let own = |world| opted_in(world, "HostedCluster");
    let heard = |world| opted_in(own(world), "HostedControlPlane");
    assert_eq!(
        of(asking(live())),
        [Provider, Operators, GuestCleanup, Ingress]
    );
    assert_eq!(of(sparing(live())), [Provider, Operators]);
    assert_eq!(
        of(sparing(heard(live()))),
        [Provider, Operators, GuestCleanup, Ingress]
    );
    assert_eq!(of(asking(at_machine())), [Provider, GuestCleanup, Ingress]);
    assert_eq!(of(own(at_machine())), [Provider, GuestCleanup, Ingress]);
    assert_eq!(of(at_machine()), [Provider]);
    assert_eq!(of(asking(deadlocked())), [Provider, GuestCleanup]);
    assert_eq!(of(heard(at_machine())), [Provider, GuestCleanup, Ingress]);
    assert_eq!(of(asking(heard(deadlocked()))), [Provider]);
    assert_eq!(of(at_machine().on_aws()), [Provider]);
    assert_eq!(of(publishing(at_machine())), [Provider, Publisher]);
    assert_eq!(of(asking(at_namespace())), []);
}

#[test]
fn no_repair_and_no_deletion_sets_the_provider_on_a_protected_machine() {
    let protected = |world: World| {
        let vm = Exposure::tagged("VM m", "DO-NOT-DELETE");
        world.but(|it| it.findings.collateral.of_provider = vm)
    };
    let why = "the provider would delete VM m, which is tagged DO-NOT-DELETE";
    let gated = || deadlocked().with_managed_identity();
    let stopped = || at_machine().scaled_to_zero(PROVIDER).overriding_hold();
    for world in [gated, stopped] as [fn() -> World; 2] {
        assert_eq!(world().step().rung, Rung::Repair);
        protected(world()).passes_over(Rung::Repair, why);
        let told = |answer| world().but(|it| it.findings.collateral.of_provider = answer);
        told(denied()).passes_over(Rung::Repair, "the cloud has not said (403)");
        assert_eq!(told(denied().waived()).step().rung, Rung::Repair);
    }
    let undeleted = || at_machine().not_deleting("AzureMachine").after(DAY);
    undeleted().plans(&["Finish: delete AzureMachine m"]);
    protected(undeleted()).passes_over(Rung::Finish, why);
    protected(undeleted().forced()).passes_over(Rung::Force, why);
    protected(deadlocked().not_deleting("AzureMachine").after(DAY))
        .plans(&["Finish: delete AzureMachine m"]);
}

#[test]
fn a_deletion_that_begins_with_tags_unread_says_so() {
    let world = live().destroying_with(false, false);
    let world = world.but(|it| it.findings.collateral.of_operators = denied().waived());
    world.plans(&[&format!(
        "{DELETES}, although not all protection tags could be read (403)"
    )]);
}

#[test]
fn an_exposed_guest_hears_of_no_opt_in_while_its_control_plane_exists() {
    for of_guest in [volume(), denied(), denied().waived()] {
        let destroying = |it: World| exposing(it.destroying_with(true, false), of_guest.clone());
        destroying(live()).plans(&[DELETES]);
        destroying(at_machine()).plans(&[AWAITS_PROVIDER]);
        let lingering = at_control_plane().held_by("HostedControlPlane", &["example.com/keep"]);
        assert_eq!(destroying(lingering).step().rung, Rung::Wait);
        let late = destroying(at_namespace()).step().summary;
        assert!(late.contains("resources, now that the guest cannot delete"));
    }
}

#[test]
fn a_deletion_is_not_helped_towards_a_clean_up_that_it_opted_in_to_itself() {
    let own = |world: World| opted_in(world.after(DAY), "HostedCluster");
    let stuck = || own(at_machine().down(PROVIDER));
    let due = || own(at_control_plane().not_deleting("HostedControlPlane"));
    for world in [&stuck as &dyn Fn() -> World, &due] {
        assert!(world().step().action.is_some());
        for (answer, why) in [(volume(), "would delete disk data"), (denied(), "(403)")] {
            exposing(world(), answer).passes_over(Rung::Finish, why);
        }
        exposing(world().forced(), volume()).passes_over(Rung::Force, "would delete");
        assert!(exposing(world().forced(), denied()).step().action.is_some());
        assert!(exposing(world(), denied().waived()).step().action.is_some());
    }
    // A dead guest deletes nothing, and one that is at it already is only cut short.
    exposing(due().down(GUEST_API), volume()).plans(&["Finish: delete HostedControlPlane demo"]);
    assert_eq!(
        exposing(own(at_control_plane()), volume()).step().rung,
        Rung::Finish
    );
    let stopped = || {
        own(at_control_plane()
            .scaled_to_zero(CONTROL_PLANE_OPERATOR)
            .overriding_hold())
    };
    assert_eq!(stopped().step().rung, Rung::Repair);
    exposing(stopped(), volume()).passes_over(Rung::Repair, "would delete disk data");
}

#[test]
fn while_it_is_unknown_who_needs_the_documents_machines_go_and_no_object_does() {
    let unread = |world: World| world.but(|it| it.findings.collateral.of_publisher = denied());
    let step = unread(deadlocked()).step();
    assert!(matches!(step.action, Some(Action::Settle(_))), "{step:?}");
    let due = || {
        at_control_plane()
            .not_deleting("HostedControlPlane")
            .after(DAY)
    };
    let deletes = ["Finish: delete HostedControlPlane demo"];
    unread(publishing(due())).passes_over(Rung::Finish, "the operator may delete");
    unread(publishing(due()).forced()).plans(&deletes);
    // Without their finalizer, nothing is left to spare.
    unread(due().on_aws()).plans(&deletes);
}

#[test]
fn documents_that_another_may_need_are_recorded_and_then_taken_from_the_operator() {
    let subscriber = |issuer: &str| {
        let world = live().set("HostedCluster", "metadata name", "other".into());
        let world = world.set("HostedCluster", "metadata uid", "other".into());
        (world.set("HostedCluster", "spec issuerURL", issuer.into())).on_aws()
    };
    let world = publishing(at_machine());
    let loan = |issuer: &str, in_cloud: Exposure| {
        let other = subscriber(issuer).record.cluster;
        world.with(|it| Loan::find(it.view, [&other].into_iter(), &in_cloud))
    };
    // The operator's bucket is unknown here.
    let own = format!("https://cdn.example.com/{}", world.record.cluster.infra_id);
    let other = format!("{own}-2");
    assert!(loan(&other, Exposure::None).is_none());
    assert!(loan(&other, volume()).is_some() && loan(&other, denied()).is_none());
    let loan = loan(&own, Exposure::None);

    let lent = world.but(|it| it.findings.collateral.loan = loan);
    lent.plans(&["Finish: record what HostedCluster demo guards in the ledger"]);
    let Some(Action::Record(documents)) = lent.step().action else {
        panic!("{:?}", lent.step());
    };
    let summary = lent.but(|it| it.record.reopen(&documents)).step().summary;
    assert!(
        summary.ends_with("leaves what HostedCluster clusters/other uses"),
        "{summary}"
    );
}

#[test]
fn a_live_cluster_waits_for_an_answer_about_its_tags() {
    let world = exposing(live().destroying(), Exposure::Unknown("503".into()));
    let step = world.step();
    assert!(step.blocked && step.explained().contains("503"), "{step:?}");
}

#[test]
fn a_deletion_that_would_cost_a_protected_resource_is_not_begun() {
    let refusal = |world: World, of_operators, of_guest| {
        let collateral = Collateral {
            of_operators,
            of_guest,
            ..Collateral::default()
        };
        let survey = Survey {
            collateral,
            ..Survey::default()
        };
        world.with(|it| refusal_in_cloud(it.view, &survey))
    };
    let what = || "disk data, which is tagged DO-NOT-DELETE".to_owned();
    let none = Exposure::default;
    let own = || opted_in(live(), "HostedCluster");
    assert_eq!(
        refusal(live(), volume(), none()),
        Some(Refusal::ControllersWouldTake(what()))
    );
    assert_eq!(
        refusal(own(), none(), volume()),
        Some(Refusal::GuestWouldTake(what()))
    );
    assert_eq!(refusal(live(), none(), volume()), None);
    let unread = Some(Refusal::TagsDenied("403".into()));
    assert_eq!(refusal(live(), denied(), none()), unread);
    assert_eq!(refusal(own(), none(), denied()), unread);
    assert_eq!(refusal(live(), none(), denied()), None);
    assert_eq!(refusal(own(), denied().waived(), denied().waived()), None);
    assert_eq!(refusal(at_machine(), volume(), volume()), None);
}
