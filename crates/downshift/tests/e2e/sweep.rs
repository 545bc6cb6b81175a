//! `deprovision azure` with its sweeps. Every scene's clusters protect, so each test has its own keys.

use downshift_lab::emulator::{ArmError, Fault, Resource, When};
use downshift_lab::{
    ClusterSpec, Incident, Kind, Lab, Object, Options, Outcome, Scene, Signal, wait_until,
};
use serde_json::{Value, json};

use crate::downshift;
use crate::support::*;

pub const SWEEP: &str = "deprovision azure -n {ns} --ttl 4h --azure-creds {creds} --preset hypershift-ci \
    --dns-zone-rg-name os4-common --dns-zone os4-common/clusters.example.test -o json";

pub fn existing<'a>(scene: &Scene, ids: impl IntoIterator<Item = &'a String>) -> usize {
    ids.into_iter()
        .filter(|id| scene.azure().exists(id))
        .count()
}

fn phase(outcome: &Outcome, name: &str) -> Value {
    let report = outcome.json();
    let found = report.items("/phases").iter().find(|it| it["name"] == name);
    found
        .unwrap_or_else(|| panic!("no {name} in {outcome}"))
        .clone()
}

/// The ids with this outcome in the phases after the first, sorted.
fn with(outcome: &Outcome, wanted: &str) -> Vec<String> {
    let report = outcome.json();
    let items = report
        .items("/phases")
        .iter()
        .flat_map(|it| it.items("/items"));
    let found = items.filter(|item| item["outcome"] == wanted);
    let mut ids: Vec<_> = found
        .map(|item| item.text("/resource").to_lowercase())
        .collect();
    ids.sort();
    ids
}

#[test]
fn all_phases_run_as_the_dry_run_foretold() {
    let scene = Scene::new();
    let small = |name| ClusterSpec::new(name).machines(1).dns_records();
    let stale = scene.create_all(
        ["kms-a000000001", "sweep-has-no-key"]
            .map(|name| small(name).age(DAY).incident(Incident::VaultDeleted)),
    );
    let _young = scene.create(small("kms-a000000002"));
    let orphan = scene.orphan("kms-a000000003", DAY);
    let sibling = scene.orphan("oauth-a000000002", DAY);
    let downshift = downshift(&scene);

    let plan = downshift.env("DRY_RUN", "True").run(SWEEP);
    assert_eq!(plan.assert_code(0).json()["dryRun"], true);
    assert_nothing_changed(&scene);

    let outcome = downshift.run(SWEEP);
    // A stale cluster's wildcard goes before its address, and so before the sweep.
    let mut foretold = with(&plan, "WouldDelete");
    foretold.retain(|id| *id != stale[0].wildcard_id().to_lowercase());
    assert_eq!(with(outcome.assert_code(0), "Deleted"), foretold);
    assert_eq!(
        (
            existing(&scene, orphan.ids()),
            existing(&scene, sibling.ids())
        ),
        (0, 7)
    );
    let report = scene
        .audit(&stale)
        .after(&outcome)
        .may_also_delete(orphan.ids())
        .report();
    assert_eq!(report.assert_clean().gone, 2);
    assert!(
        scene
            .list(Kind::CONFIG_MAP, scene.ledger_namespace())
            .iter()
            .all(|map| !map.name().starts_with("record-"))
    );
    let history = downshift.run("history -n downshift-sweep -o json");
    let told = history.assert_code(0).stdout.to_lowercase();
    for id in foretold {
        assert!(told.contains(&format!("\"{id}\"")), "no {id} in {history}");
    }
}

#[test]
fn bad_input_is_refused_before_anything_is_deleted_and_no_pattern_is_no_sweep() {
    let scene = Scene::new();
    scene.create(ClusterSpec::new("kms-b000000001").age(DAY));
    let orphan = scene.orphan("kms-b000000002", DAY);
    scene.write_file("a-file", "");
    let downshift = downshift(&scene);
    for (flags, words) in [
        ("--group-pattern ci-(", "not a regular expression"),
        ("--key-pattern .*", "empty name"),
        (
            "--dns-zone os4-common/missing.example",
            "no DNS zone missing.example",
        ),
        ("--dns-zone clusters.example.test", "GROUP/ZONE"),
        ("--report a-file/below", "cannot write a report"),
        ("--context lab --context missing", "context missing"),
        ("--cloud Atlantis", "Atlantis"),
    ] {
        assert_refused(&downshift.run(&format!("{SWEEP} {flags}")), &[words]);
    }
    assert_refused(&downshift.env("DRY_RUN", "maybe").run(SWEEP), &["DRY_RUN"]);
    let unswept = SWEEP
        .replace("--preset hypershift-ci", "")
        .replace("4h", "48h");
    let outcome = downshift.run(&unswept);
    assert_eq!(phase(outcome.assert_code(0), "Groups")["state"], "Skipped");
    assert_eq!(phase(&outcome, "DNS")["state"], "Skipped");
    assert_eq!(existing(&scene, orphan.ids()), 7);
    assert_nothing_changed(&scene);
}

#[test]
fn hazard_ttl_spellings_never_make_a_young_group_stale() {
    let scene = Scene::new();
    let young = scene.orphan("kms-c000000001", DAY / 8);
    let line = SWEEP.replace("--ttl 4h", "--allow-no-clusters");
    let run = |ttl| downshift(&scene).env("CLUSTER_TTL", ttl).run(&line);
    for ttl in ["4 hours", "", "nonsense"] {
        assert_refused(&run(ttl), &["time to live"]);
    }
    for ttl in ["4h", "240m", "4 hours ago"] {
        assert_eq!(with(run(ttl).assert_code(0), "Kept").len(), 6);
    }
    assert_nothing_changed(&scene);
    run("2h").assert_code(0);
    assert_eq!(existing(&scene, young.ids()), 0);
}

#[test]
fn hazard_a_failed_list_of_clusters_fails_the_run() {
    let scene = Scene::new();
    scene.orphan("kms-d000000001", DAY);
    let blind = scene.limited_kubeconfig(json!([]));
    let line = format!("{SWEEP} --allow-no-clusters --report out");
    let outcome = downshift(&scene).kubeconfig(&blind).run(&line);
    assert!(
        outcome
            .assert_code(1)
            .stderr
            .contains("cannot list the HostedClusters")
    );
    let junit = std::fs::read_to_string(scene.dir().join("out/junit_deprovision.xml"));
    assert!(junit.unwrap().contains("<failure"));

    let outcome = downshift(&scene).run(SWEEP);
    assert!(
        phase(outcome.assert_code(1), "DNS")
            .text("/why")
            .contains("--allow-no-clusters")
    );
    assert_nothing_changed(&scene);
}

#[test]
fn hazard_a_failed_phase_is_noticed_and_the_later_ones_have_their_own_budget() {
    let scene = Scene::new();
    let stuck = scene.orphan("kms-e000000001", DAY);
    let records = scene.orphan_records("kms-e000000002");
    let fault = When::delete(&stuck.groups[0]);
    scene.azure().inject(fault, Fault::OperationNeverEnds);
    let outcome = downshift(&scene).run(&format!("{SWEEP} --allow-no-clusters --budget 30"));
    assert_eq!(
        phase(outcome.assert_code(1), "Groups")["state"],
        "OutOfTime"
    );
    assert_eq!(
        (existing(&scene, &records), existing(&scene, &stuck.records)),
        (0, 3)
    );
    assert_eq!(leaked(&scene), [stuck.groups[0].to_lowercase()]);
}

#[test]
fn hazard_stuck_clusters_do_not_take_turns_and_a_signal_still_leaves_a_report() {
    let scene = Scene::new();
    let stuck = scene.create_all(
        ["kms-f000000001", "kms-f000000002", "kms-f000000003"]
            .map(|name| deadlocked(name).machines(1).age(DAY)),
    );
    let orphan = scene.orphan("kms-f000000004", DAY);
    let endless = stuck.iter().map(|cluster| {
        let fault = When::delete(&cluster.main_group);
        scene.azure().inject(fault, Fault::OperationNeverEnds)
    });
    let endless: Vec<_> = endless.collect();
    let running = downshift(&scene)
        .env("ARTIFACT_DIR", "artifacts")
        .spawn(&format!("{SWEEP} --concurrency 1"));
    wait_until("every cluster to have its turn", || {
        endless.iter().all(|it| it.hits() > 0)
    });
    running.signal(Signal::TERM);
    let outcome = running.wait();
    assert_eq!(
        phase(outcome.assert_code(1), "Groups")["state"],
        "Cancelled"
    );
    assert_eq!(existing(&scene, orphan.ids()), 7);
    let written = std::fs::read_to_string(scene.dir().join("artifacts/deprovision.json"));
    assert_eq!(written.unwrap(), outcome.stdout);
}

#[test]
fn a_group_is_in_the_ledger_before_it_goes_and_leaves_it_once_spared() {
    let scene = Scene::new();
    let [refused, spared] =
        ["kms-a100000001", "kms-a100000002"].map(|name| scene.orphan(name, DAY));
    let denial = (scene.azure()).inject(
        When::delete("-a10000000"),
        ArmError::DenyAssignmentAuthorizationFailed,
    );
    let line = format!("{SWEEP} --allow-no-clusters");
    downshift(&scene).run(&line).assert_code(3);
    let mains = [&refused, &spared].map(|orphan| orphan.groups[0].to_lowercase());
    assert_eq!(leaked(&scene), mains);

    denial.lift();
    (scene.azure()).rewrite(&spared.groups[0], |group| group.tag("DO-NOT-DELETE", ""));
    let both = [(); 2]
        .map(|()| downshift(&scene).spawn(&line))
        .map(|run| run.wait());
    // One may see the other's deletion as still under way, and keep the records for it.
    assert!(
        both.iter().all(|run| matches!(run.code, Some(0 | 3))),
        "{}\n{}",
        both[0],
        both[1]
    );
    assert_eq!(
        (
            existing(&scene, &refused.groups),
            existing(&scene, &spared.groups)
        ),
        (0, 3)
    );
    assert_eq!(leaked(&scene), [""; 0]);
}

#[test]
fn a_group_that_an_unfinished_destroy_preserves_is_not_swept() {
    let scene = Scene::new();
    let name = "kms-b100000001";
    let cluster = scene.create(ClusterSpec::new(name).infra_id(name).machines(1).age(DAY));
    let hang = scene
        .azure()
        .inject(When::delete(&cluster.vnet_group), Fault::Hang);
    let destroying =
        downshift(&scene).spawn(&format!("{} --preserve-resource-group", destroy(name)));
    wait_until("the destroy to reach the groups", || hang.hits() > 0);
    destroying.kill();
    hang.lift();

    scene.dns_zone();
    let outcome = downshift(&scene).run(SWEEP);
    assert_eq!(part(outcome.assert_code(0), name)["result"], "Gone");
    assert_eq!(
        with(&outcome, "Kept"),
        [cluster.group_id(&cluster.main_group).to_lowercase()]
    );
    assert!(scene.azure().exists(&cluster.group_id(&cluster.main_group)));
}

#[test]
fn another_contexts_clusters_protect_and_are_only_read() {
    let scene = Scene::new();
    let far = Lab::start(Options::default()).unwrap().scene();
    let (name, twin) = ("kms-c100000001", "kms-c100000002");
    let small = |name| ClusterSpec::new(name).infra_id(name).machines(1).age(DAY);
    let elsewhere = far.create_all([small(name), small(twin)]);
    let migrated = scene.create(small(twin));
    let (theirs, orphan) = (scene.orphan(name, DAY), scene.orphan("kms-c100000003", DAY));
    let downshift = downshift_with(&scene, &far);
    let line = format!("{SWEEP} --context lab --context far");

    // Once the sweep has begun, an API server that has gone away stops it.
    let (lab, first_list) = (Lab::clone(&far), When::list("/resourcegroups").times(1));
    scene.azure().before(first_list, move || {
        std::thread::scope(|scope| drop(scope.spawn(|| lab.stop_api_server())))
    });
    let outcome = downshift.run(&line);
    assert!(
        phase(outcome.assert_code(1), "Groups")
            .text("/why")
            .contains("context far")
    );
    assert_nothing_changed(&scene);
    far.restart_api_server();

    let outcome = downshift.run(&line);
    assert_eq!(part(outcome.assert_code(0), twin)["result"], "Skipped");
    assert_eq!(
        (
            existing(&scene, theirs.ids()),
            existing(&scene, orphan.ids())
        ),
        (7, 0)
    );
    assert!(
        elsewhere
            .iter()
            .chain([&migrated])
            .all(|cluster| !cluster.is_gone())
    );
    assert_eq!(far.counts().writes, 0);
}

#[test]
fn a_group_of_ones_own_pattern_goes_unless_it_is_kept_by_name() {
    let scene = Scene::new();
    let groups = ["PR-4711-net", "pr-4712-net", "prod"]
        .map(|name| scene.azure().add(Resource::group(name).aged(DAY)));
    let line = r"deprovision azure -n {ns} --ttl 4h --azure-creds {creds} --allow-no-clusters --group-pattern pr-\d+-.* --keep-group PR-4712-NET";
    let outcome = downshift(&scene).run(line);
    // Azure spells a name as it likes.
    let stdout = outcome.assert_code(0).stdout.to_lowercase();
    assert!(
        stdout.contains(
            "resource groups: 1 deleted, 1 kept.\n  kept group pr-4712-net: named by --keep-group"
        ),
        "{outcome}"
    );
    assert_eq!(
        groups.map(|id| scene.azure().exists(&id)),
        [false, true, true]
    );
}
