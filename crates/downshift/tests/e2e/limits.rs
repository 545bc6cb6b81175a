//! A cloud that hangs, or that asks for a day's rest.

use downshift_lab::emulator::{ArmError, Fault, When};
use downshift_lab::{Incident, Purpose, Scene, wait_until};

use crate::controller_harness::{Replica, member};
use crate::downshift;
use crate::support::*;

#[test]
fn a_short_grace_period_ends_a_run_whose_deletions_hang_and_the_ledger_has_the_rest() {
    let scene = Scene::new();
    let cluster = scene.create(deadlocked("hung").machines(1).deleting_for(DAY));
    let hang = (scene.azure()).inject(When::delete("/virtualMachines/"), Fault::Hang);

    let forced =
        downshift(&scene).run(&format!("{UNSTICK_ALL} --force --cluster-grace-period 15s"));
    assert_eq!(audit(&scene, forced.assert_code(3), [&cluster]).gone, 1);
    // The last try, which gets a sixth of the first one's 30 s.
    assert!(forced.stdout.contains("no answer within 5 s"), "{forced}");
    let leaks = leaked(&scene);
    let survivors = cluster.surviving(|it| matches!(it, Purpose::Machine(_)));
    assert!(
        survivors
            .iter()
            .all(|id| leaks.contains(&id.to_lowercase()))
    );
    assert!(leaks.contains(&cluster.machines[0].vm.to_lowercase()));

    hang.lift();
    let settled = downshift(&scene).run("leaks settle --azure-creds {creds}");
    assert_cleared(&scene, &settled, [&cluster]);
}

#[test]
fn the_controller_shows_a_closed_quota_and_goes_on_with_the_others() {
    let scene = Scene::new();
    let account = scene.install(&["."]);
    let spec = member(&scene, "throttled").incident(Incident::VaultDeleted);
    let cluster = scene.create(spec.machines(1).deleting());
    let throttle = ArmError::ComputeThrottled(86_400);
    (scene.azure()).inject(When::delete("/disks/").times(1), throttle);

    let controller = Replica::start(&scene, &account, "--azure-creds {creds}");
    let seconds = |quota: &str| {
        let name =
            format!(r#"downshift_cloud_throttled_seconds{{cloud="azure",quota="{quota}"}} "#);
        let scraped = controller.get("/metrics");
        (scraped.lines()).find_map(|line| line.strip_prefix(&name)?.parse::<u32>().ok())
    };
    wait_until("a closed quota", || seconds("compute") > Some(0));
    assert!(seconds("compute") <= Some(300));
    assert_eq!(seconds("subscription_deletes"), Some(0));
    let machine = &cluster.machines[0];
    wait_until("only the disk to be left", || {
        cluster
            .surviving(|it| matches!(it, Purpose::Machine(_)))
            .len()
            == 1
    });
    assert!(scene.azure().exists(&machine.os_disk));
    controller.stop();
}
