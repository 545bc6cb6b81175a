//! The first phase of `deprovision azure`: stale clusters.

use downshift_lab::emulator::{Fault, When};
use downshift_lab::{ClusterSpec, Identity, Incident, Scene, Signal};

use crate::downshift;
use crate::support::*;

const DEPROVISION: &str =
    "deprovision azure -n {ns} --azure-creds {creds} --dns-zone-rg-name os4-common";

#[test]
fn stale_clusters_go_all_at_once_and_one_that_hangs_holds_up_no_other() {
    let scene = Scene::new();
    let stale = |name, incident| {
        ClusterSpec::new(name)
            .machines(1)
            .age(DAY)
            .incident(incident)
    };
    let clusters = scene.create_all([
        stale("a-hangs", Incident::VaultDeleted),
        stale("b", Incident::VaultDeleted).identity(Identity::Managed),
        stale("c", Incident::GroupDeleted).deleting(),
    ]);
    let _young = scene.create(ClusterSpec::new("young"));
    let hang = scene
        .azure()
        .inject(When::delete(&clusters[0].main_group), Fault::Hang);
    let downshift = downshift(&scene).env("CLUSTER_TTL", "4 hours ago");

    let running = downshift.spawn(&format!("{DEPROVISION} --concurrency 1 -o json"));
    ["/b: gone", "/c: gone"]
        .iter()
        .for_each(|line| running.wait_for_stderr(line));
    running.signal(Signal::INT);
    let stopped = running.wait();
    audit(&scene, stopped.assert_code(1), &clusters);
    let remains = part(&stopped, "a-hangs");
    assert_eq!(
        (&remains["result"], &part(&stopped, "b")["result"]),
        (&"Interrupted".into(), &"Gone".into())
    );
    assert!(
        remains["left"]
            .to_string()
            .contains(&clusters[0].machines[0].name)
    );

    let out_of_budget = downshift.env("PHASE1_TIMEOUT", "3").run(DEPROVISION);
    assert!(
        out_of_budget.assert_code(1).stdout.contains("a-hangs"),
        "{out_of_budget}"
    );

    hang.lift();
    assert_cleared(&scene, &downshift.run(DEPROVISION), &clusters);
}

#[test]
fn the_choices_of_an_unfinished_destroy_and_keep_group_stand() {
    let scene = Scene::new();
    let stale = |name| {
        ClusterSpec::new(name)
            .machines(1)
            .age(DAY)
            .incident(Incident::VaultDeleted)
    };
    let clusters = scene.create_all([stale("preserved").csi_volume(), stale("named")]);
    let hang = scene
        .azure()
        .inject(When::delete(&clusters[0].machines[0].vm), Fault::Hang);
    let first = downshift(&scene).spawn(&format!(
        "{} --preserve-resource-group --destroy-cloud-resources=false",
        destroy("preserved")
    ));
    downshift_lab::wait_until("the destroy is under way", || hang.hits() > 0);
    first.kill();
    hang.lift();

    let kept = clusters[1].main_group.to_uppercase();
    let outcome = downshift(&scene).run(&format!(
        "{DEPROVISION} --ttl 1h --keep-group {kept} --keep-group {} --keep-group {}",
        clusters[1].vnet_group, clusters[1].nsg_group
    ));

    assert!(
        outcome.assert_code(0).stdout.contains("--keep-group"),
        "{outcome}"
    );
    for cluster in &clusters {
        assert!(cluster.is_gone() && !scene.azure().exists(&cluster.machines[0].vm));
        assert!(scene.azure().exists(&cluster.group_id(&cluster.main_group)));
    }
    assert_eq!(
        clusters[0]
            .surviving(|purpose| *purpose == downshift_lab::Purpose::Guest)
            .len(),
        1
    );
}

#[test]
fn a_time_to_live_that_makes_everything_stale_is_refused() {
    let scene = Scene::new();
    scene.create(ClusterSpec::new("precious").age(DAY));
    for ttl in ["", "0", "0s", "4 hours", "tomorrow", "-1h", "nonsense"] {
        assert_refused(
            &downshift(&scene).env("CLUSTER_TTL", ttl).run(DEPROVISION),
            &["time to live"],
        );
    }
    assert_refused(&downshift(&scene).run(DEPROVISION), &["--ttl"]);
    assert_nothing_changed(&scene);
}
