//! What a cluster made and another still uses, and groups that downshift does not delete.

use std::sync::Arc;

use downshift_core::cloud::Cloud;
use downshift_core::model::{ClusterName, Identity};
use downshift_core::resource::{CloudId, Role};
use downshift_engine::{Clouds, Engine, NoCloud};
use downshift_kube::{Fleet, Ledger};
use downshift_lab::emulator::{ArmError, LockLevel, Resource, When};
use downshift_lab::{Cluster, ClusterSpec, DNS_GROUP, Incident, Object, Scene, wait_until};

use crate::downshift;
use crate::support::*;

fn with_shared_identity(name: &str) -> ClusterSpec {
    ClusterSpec::new(name)
        .machines(0)
        .ingress_identity("shared")
}

struct NoClouds;

impl Clouds for NoClouds {
    fn of(&self, _: &Identity) -> Result<Arc<dyn Cloud>, NoCloud> {
        unreachable!("only the ledger is written")
    }
}

fn role_of(cluster: &Cluster) -> String {
    cluster.role_assignment_id("ingress", DNS_GROUP)
}

#[test]
fn a_shared_role_stays_for_its_other_user_and_goes_with_the_last() {
    let scene = Scene::new();
    let first = scene.create(with_shared_identity("first"));
    let second = scene.create(with_shared_identity("second"));
    let _stranger = scene.create(ClusterSpec::new("stranger").machines(0));

    let outcome = downshift(&scene).run(&destroy("first"));
    assert!(scene.azure().exists(&role_of(&first)));
    assert_cleared(&scene, &outcome, [&first]);
    assert!(
        outcome.stdout.contains(&second.qualified_name()),
        "{outcome}"
    );
    assert_eq!(leaked(&scene), [""; 0]);
    downshift(&scene)
        .run("leaks settle --azure-creds {creds}")
        .assert_code(0);
    assert!(scene.azure().exists(&role_of(&first)));

    let outcome = downshift(&scene).run(&destroy("second"));
    assert_cleared(&scene, &outcome, [&first, &second]);
    assert!(!scene.azure().exists(&role_of(&first)));
}

#[test]
fn makers_of_one_infra_id_in_two_namespaces_leave_a_record_each() {
    let (scene, runtime) = (Scene::new(), tokio::runtime::Runtime::new().unwrap());
    let kube = connect(&runtime, &scene.kubeconfig());
    let ledger = Ledger::new(&kube, scene.ledger_namespace());
    let fleet = Fleet::of(Arc::default());
    let (clouds, clock) = (Arc::new(NoClouds), Box::new(jiff::Timestamp::now));
    let engine = Engine::new(kube, fleet, ledger, clouds, clock, 1);
    for (namespace, role) in [("a", "1"), ("b", "2"), ("a", "3"), ("b", "4")] {
        let maker = Identity {
            infra_id: "same".to_owned(),
            ..Identity::named(ClusterName::new(namespace, "maker"))
        };
        let id = CloudId::parse(role);
        let left = engine.leave_for_others(&maker, &id, Role::ROLE_ASSIGNMENT, "in use");
        runtime.block_on(left).unwrap();
    }
    let records = runtime.block_on(engine.ledger.list()).unwrap().records;
    let told = Vec::from_iter(records.iter().map(|record| {
        let ids = String::from_iter(record.entries.iter().map(|it| it.resource.id.to_string()));
        format!(
            "{} {} {ids}",
            record.cluster.name.name,
            record.cluster.acts_for()
        )
    }));
    assert_eq!(told, ["same a 13", "same-2 b 24"]);
}

#[test]
fn a_sweep_leaves_a_shared_role_which_is_a_leak_once_its_last_user_has_gone() {
    let scene = Scene::new();
    let name = "upgrade-b123456789";
    let first = scene.create(
        with_shared_identity(name)
            .infra_id(name)
            .age(DAY)
            .deleting(),
    );
    let second = scene.create(with_shared_identity("second"));
    first.wait_until_gone();

    let sweep = "deprovision azure -n {ns} --ttl 4h --preset hypershift-ci --azure-creds {creds} --dns-zone-rg-name os4-common";
    let outcome = downshift(&scene).run(sweep);
    assert!(
        outcome
            .assert_code(0)
            .stdout
            .contains(&second.qualified_name()),
        "{outcome}"
    );
    assert!(!scene.azure().exists(&first.group_id(&first.main_group)));
    assert!(scene.azure().exists(&role_of(&first)));

    second.delete();
    second.wait_until_gone();
    assert_eq!(leaked(&scene), [role_of(&first).to_lowercase()]);
    downshift(&scene)
        .run("leaks settle --azure-creds {creds}")
        .assert_code(0);
    assert!(!scene.azure().exists(&role_of(&first)));
}

#[test]
fn a_mistyped_group_is_refused_before_anything_changes() {
    let scene = Scene::new();
    let cluster = scene.create(
        ClusterSpec::new("shop")
            .machines(1)
            .customer_group("customer")
            .age(DAY),
    );
    let flags = "-n {ns} --azure-creds {creds} --dns-zone-rg-name";
    for command in [
        format!("destroy cluster azure --name shop {flags} os4-comon"),
        format!("deprovision azure --ttl 4h {flags} os4-comon"),
    ] {
        assert_refused(
            &downshift(&scene).run(&command),
            &["os4-comon", "--dns-zone-rg-name"],
        );
    }
    let gone = format!(
        "destroy cluster azure --name gone --infra-id {} {flags} os4-common",
        cluster.infra_id
    );
    let outcome = downshift(&scene).run(&format!("{gone} --resource-group-name custmer"));
    assert_refused(&outcome, &["custmer", "--resource-group-name"]);
    let outcome = downshift(&scene).run(&format!("{} --infra-id shop-older", destroy("shop")));
    assert_refused(&outcome, &["shop-older", &cluster.infra_id]);
    assert_nothing_changed(&scene);
}

#[test]
fn a_lock_on_the_dns_group_leaves_only_the_role_and_does_not_fail_the_destroy() {
    let scene = Scene::new();
    let first = scene.create(with_shared_identity("first"));
    let second = scene.create(with_shared_identity("second"));
    let scope = first.group_id(DNS_GROUP);
    let lock = scene
        .azure()
        .add(Resource::lock(&scope, "keep", LockLevel::CanNotDelete));

    // No assignment there is named after this one.
    assert_cleared(
        &scene,
        &downshift(&scene).run(&destroy("second")),
        [&second],
    );

    let outcome = downshift(&scene).run(&destroy("first"));
    audit(&scene, outcome.assert_code(3), [&first, &second]);
    assert_eq!(leaked(&scene), [role_of(&first).to_lowercase()]);
    scene.azure().remove(&lock);
    let outcome = downshift(&scene).run("leaks settle --azure-creds {creds}");
    assert_cleared(&scene, &outcome, [&first, &second]);
}

#[test]
fn a_protected_resource_keeps_itself_and_its_group() {
    let scene = Scene::new();
    let cluster = scene.create(deadlocked("shop").machines(2));
    let vm = &cluster.machines[0].vm;
    scene.azure().rewrite(vm, |it| {
        it.tag("hypershift.openshift.io/do-not-delete", "true")
    });

    let outcome = downshift(&scene).run(&format!(
        "{} --force --cluster-grace-period 1s",
        destroy("shop")
    ));
    assert!(scene.azure().exists(vm) && !scene.azure().exists(&cluster.machines[1].vm));
    outcome.assert_code(3);
    assert!(leaked(&scene).contains(&vm.to_lowercase()), "{outcome}");
}

#[test]
fn a_cluster_whose_machines_are_older_than_it_is_held() {
    let scene = Scene::new();
    let restored = scene.create(ClusterSpec::new("restored").machines(1));
    let vm = &restored.machines[0].vm;
    scene.azure().rewrite(vm, |it| it.aged(DAY));
    let outcome = downshift(&scene).run(&destroy("restored"));
    assert_refused(
        &outcome,
        &["older than the HostedCluster", "--override-hold"],
    );
    assert_nothing_changed(&scene);

    restored.suffer(Incident::VaultDeleted);
    restored.delete();
    let outcome = downshift(&scene).run(&format!("{UNSTICK_ALL} -o json"));
    assert_eq!(part(&outcome, "restored")["result"], "Skipped");
    assert!(scene.azure().exists(vm));

    let outcome = downshift(&scene).run(&format!("{} --override-hold", destroy("restored")));
    assert_cleared(&scene, &outcome, [&restored]);
}

#[test]
fn no_provider_is_set_to_work_until_the_cloud_has_listed_the_machines() {
    let scene = Scene::new();
    let live = scene.create(ClusterSpec::new("live").machines(1));
    let paused = ClusterSpec::new("paused").incident(Incident::Paused);
    let paused = scene.create(paused.machines(1).deleting());
    let outage = (scene.azure()).inject(When::list("/resources"), ArmError::UnknownNotFound);

    let outcome = downshift(&scene).run(&format!("{} --cluster-grace-period 2s", destroy("live")));
    assert!(
        outcome.assert_code(1).stdout.contains("another copy"),
        "{outcome}"
    );
    assert!(!scene.get(&live.hosted_cluster()).unwrap().is_deleting());
    let plan = downshift(&scene).run(&format!("{UNSTICK_ALL} --dry-run"));
    assert!(!plan.assert_code(0).stdout.contains("unpause"), "{plan}");

    let hits = outage.hits();
    let running = downshift(&scene).spawn(&destroy("live"));
    wait_until("its first try", || outage.hits() > hits);
    outage.lift();
    running.wait().assert_code(0);
    let outcome = downshift(&scene).run(UNSTICK_ALL);
    assert_cleared(&scene, &outcome, [&live, &paused]);
}

#[test]
fn a_group_stays_for_an_identity_that_another_cluster_uses_and_loses_the_rest() {
    let scene = Scene::new();
    let name = "upgrade-d123456789";
    let first = scene.create(with_shared_identity(name).infra_id(name).age(DAY));
    let second = scene.create(with_shared_identity("second"));
    let kind = "Microsoft.ManagedIdentity/userAssignedIdentities";
    let identity = Resource::generic(&first.main_group, kind, "ingress").aged(DAY);
    let identity = (scene.azure()).add(identity.property("clientId", second.client_id("ingress")));

    let outcome = downshift(&scene).run(&format!("{} -o json", destroy(name)));
    let group = first.group_id(&first.main_group);
    assert!(is_kept(outcome.assert_code(0), name, &group), "{outcome}");
    let left = Vec::from_iter(scene.azure().contents(&group).into_iter().map(|it| it.id));
    let is_kept_too = |id: &String| [&group, &identity].contains(&id);
    assert!(
        left.contains(&identity) && left.iter().all(is_kept_too),
        "{left:?}"
    );

    let sweep = "deprovision azure -n {ns} --ttl 4h --preset hypershift-ci --azure-creds {creds}";
    let outcome = downshift(&scene).run(sweep);
    assert!(
        outcome
            .assert_code(0)
            .stdout
            .contains(&second.qualified_name()),
        "{outcome}"
    );
    assert!(scene.azure().exists(&identity));
}

#[test]
fn a_dns_group_that_no_flag_names_and_that_cannot_be_read_does_not_hold_the_cluster() {
    let scene = Scene::new();
    let cluster = scene.create(ClusterSpec::new("shop").machines(0));
    scene.azure().add(Resource::group("other"));
    let role = role_of(&cluster);
    (scene.azure()).inject(When::get(&role), ArmError::AuthorizationFailed);
    let outcome = downshift(&scene).run(&destroy("shop").replace(DNS_GROUP, "other"));
    audit(&scene, outcome.assert_code(3), [&cluster]);
    assert_eq!(leaked(&scene), [role.to_lowercase()]);
}

#[test]
fn a_group_that_keep_group_names_keeps_its_network_too() {
    let scene = Scene::new();
    let cluster = scene.create(ClusterSpec::new("shop").machines(0).age(DAY));
    let group = cluster.group_id(&cluster.main_group);
    let before = scene.azure().contents(&group).len();
    let line = "deprovision azure -n {ns} --ttl 4h --azure-creds {creds} --keep-group";
    let outcome = downshift(&scene).run(&format!("{line} {}", cluster.main_group));
    outcome.assert_code(0);
    assert_eq!(scene.azure().contents(&group).len(), before, "{outcome}");
}

#[test]
fn a_destroy_answers_again_for_a_group_that_was_forgotten() {
    let scene = Scene::new();
    let cluster = scene.create(ClusterSpec::new("shop").machines(0));
    let [nsg, vnet] = [&cluster.nsg_group, &cluster.vnet_group].map(|it| cluster.group_id(it));
    let deny = |group| {
        (scene.azure()).inject(
            When::delete("/").path_ending(group),
            ArmError::AuthorizationFailed,
        )
    };
    let [_, on_vnet] = [cluster.nsg_group.as_str(), &cluster.vnet_group].map(deny);
    let line = format!("{} --force --cluster-grace-period 1s", destroy("shop"));
    downshift(&scene).run(&line).assert_code(3);
    downshift(&scene)
        .run(&format!("leaks forget {nsg}"))
        .assert_code(0);

    on_vnet.lift();
    downshift(&scene).run(&line).assert_code(3);
    assert!(!scene.azure().exists(&vnet));
    assert_eq!(leaked(&scene), [nsg.to_lowercase()]);
}
