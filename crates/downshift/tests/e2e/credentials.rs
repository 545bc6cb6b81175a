//! Many subscriptions and accounts, by a credentials map.

use std::fs;
use std::os::unix::fs::symlink;

use downshift_lab::{Cluster, Incident, Scene, Signal, wait_until};
use serde_json::{Value, json};

use crate::controller_harness::{Replica, machine_parts, member, wait_for_event};
use crate::downshift;
use crate::support::{DAY, assert_refused, deadlocked, part};

/// Returns the `credentials` of an entry that names it.
fn secret(scene: &Scene, content: &str) -> Value {
    let metadata = json!({"namespace": scene.namespace(), "name": "cloud"});
    scene.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"key": content}}));
    json!({"secret": {"namespace": scene.namespace(), "name": "cloud", "key": "key"}})
}

fn own_creds(scene: &Scene) -> String {
    fs::read_to_string(scene.azure_creds()).unwrap()
}

fn entry(name: &str, scene: &Scene, credentials: Value) -> Value {
    let (subscription, namespace) = (scene.azure().id(), scene.namespace());
    json!({"name": name, "subscriptions": [subscription], "namespaces": [namespace], "credentials": credentials})
}

fn is_whole(cluster: &Cluster) -> bool {
    cluster.surviving(|_| true).len() == cluster.resources().len()
}

#[test]
fn each_subscription_gets_its_identity_and_a_bad_or_forged_one_holds_up_no_other() {
    // Each has a namespace, a subscription and a tenant of its own.
    let [home, far, locked, neighbours] = [(); 4].map(|()| Scene::new());
    let stuck = |scene: &Scene, name| {
        let spec = deadlocked(name).machines(1).age(DAY);
        scene.create(spec.label("fleet", home.namespace()))
    };
    let (listed, by_tenant) = (stuck(&home, "listed"), stuck(&far, "by-tenant"));
    let (refused, aimed) = (stuck(&locked, "refused"), stuck(&home, "aimed"));
    // Every tag and name matches, as if its owner had copied a standalone cluster's into the spec.
    let forged = stuck(&neighbours, "forged");
    let aim = json!({"spec": {"providerID": format!("azure://{}", forged.machines[0].vm)}});
    home.patch(&aimed.azure_machine(0), aim);

    let app = home.principal();
    home.write_file("app.pem", app.add_certificate().unwrap());
    let file = json!({"tenantId": app.tenant_id(), "clientId": app.client_id(), "clientCertificate": "app.pem"});
    home.write_file("app.json", file.to_string());
    home.write_file(
        "wrong.json",
        own_creds(&locked).replace("secret~", "hunter2"),
    );
    let tenant = |name, scene: &Scene, credentials| json!({"name": name, "tenant": scene.azure().tenant_id(), "namespaces": ["*"], "credentials": credentials});
    let neighbours_file = json!({"file": neighbours.azure_creds()});
    let mut guarded = entry("guarded", &neighbours, neighbours_file.clone());
    guarded["namespaces"] = json!(["somebody-else"]);
    let mut shut = entry("locked", &locked, json!({"file": "wrong.json"}));
    shut["namespaces"] = json!([locked.namespace(), "downshift-sweep"]);
    let map = json!({"azure": [
        entry("home", &home, json!({"file": "app.json"})),
        tenant("far", &far, secret(&far, &own_creds(&far))),
        shut,
        guarded,
        tenant("wide", &neighbours, neighbours_file),
    ]});
    home.write_file("map.json", map.to_string());

    // With no map, one identity is tried everywhere, and is refused in all tenants but its own.
    let mut one = downshift(&home);
    for (name, value) in home.azure().environment(app) {
        if name != "AZURE_SUBSCRIPTION_ID" {
            one = one.env(name, value);
        }
    }
    let plan = one.run("unstick -l fleet={ns} --dry-run");
    assert!(
        plan.assert_code(0)
            .stderr
            .contains("/refused: Azure does not accept"),
        "{plan}"
    );

    let mapped = downshift(&home).env("DOWNSHIFT_CREDENTIALS_MAP", "map.json");
    assert_refused(
        &mapped.run(&format!("unstick refused -n {}", locked.namespace())),
        &["does not accept"],
    );
    assert_refused(
        &mapped.run(&format!("unstick forged -n {}", neighbours.namespace())),
        &["has no entry"],
    );
    for (name, scene, is_served) in [("listed", &home, true), ("forged", &neighbours, false)] {
        let told = mapped.run(&format!("explain {name} -n {}", scene.namespace()));
        let text = told.assert_code(0).to_string();
        let text = Vec::from_iter(text.split_whitespace()).join(" ");
        assert_eq!(text.contains("has no entry"), !is_served, "{told}");
    }
    assert!(app.sign_ins() > 0);
    let running = mapped.spawn("unstick -l fleet={ns} -o json");
    for cluster in [&listed, &by_tenant] {
        running.wait_for_stderr(&format!("{}: gone", cluster.name));
        assert!(cluster.is_gone() && machine_parts(cluster) == 0);
    }
    running.signal(Signal::TERM);
    let first = running.wait();
    for (name, why) in [
        ("refused", "AADSTS7000215"),
        ("forged", "has no entry"),
        ("aimed", "has no entry"),
    ] {
        assert!(
            part(first.assert_code(1), name).to_string().contains(why),
            "{name}: {first}"
        );
    }

    let stale = home.create(
        deadlocked("stale")
            .machines(1)
            .age(DAY)
            .label("fleet", home.namespace()),
    );
    home.patch(
        &aimed.hosted_cluster(),
        json!({"metadata": {"labels": {"fleet": null}}}),
    );
    let sweep = "--preset hypershift-ci --allow-no-clusters";
    // An entry that cannot be read fails the sweep alone.
    let file = fs::read(home.dir().join("wrong.json")).unwrap();
    home.write_file("wrong.json", "");
    let plan = (mapped.env("AZURE_SUBSCRIPTION_ID", locked.azure().id())).run(&format!(
        "deprovision azure -n {{ns}} -l fleet={{ns}} --ttl 1h -o json --dry-run {sweep}"
    ));
    let phases = plan.assert_code(1).json()["phases"].take();
    let states = [0, 1].map(|at| phases[at]["state"].clone());
    assert_eq!(states, ["Finished", "FailedClosed"], "{plan}");
    assert!(phases[1].to_string().contains("entry locked"), "{plan}");
    home.write_file("wrong.json", file);

    let swept = (mapped.env("AZURE_SUBSCRIPTION_ID", far.azure().id())).run(&format!(
        "deprovision azure -A -l fleet={{ns}} --ttl 1h -o json {sweep}"
    ));
    assert_eq!(swept.json()["phases"][1]["state"], "Finished", "{swept}");
    let results =
        ["stale", "refused", "forged"].map(|it| part(swept.assert_code(1), it)["result"].clone());
    assert_eq!(results, ["Gone", "Failed", "Failed"], "{swept}");
    assert_eq!(machine_parts(&stale), 0);

    let forced = mapped.run("unstick -l fleet={ns} --force --cluster-grace-period 1s");
    forced.assert_code(3);
    let settled = mapped.run("leaks settle -l fleet={ns}");
    for why in ["AADSTS7000215", "has no entry"] {
        assert!(settled.assert_code(3).stdout.contains(why), "{settled}");
    }
    assert!(is_whole(&forged) && is_whole(&refused));
    assert_eq!(neighbours.principal().sign_ins(), 0);
    for it in [first, swept, forced, settled] {
        assert!(
            !it.to_string().contains("hunter2") && !it.to_string().contains("secret~"),
            "{it}"
        );
    }
}

/// Replaces the map as a kubelet does: a new directory, and one link swapped.
fn mount(scene: &Scene, version: &str, map: &str) {
    let volume = scene.dir().join("volume");
    fs::create_dir_all(volume.join(version)).unwrap();
    fs::write(volume.join(version).join("map.yaml"), map).unwrap();
    let old = fs::read_link(volume.join("..data"));
    symlink(version, volume.join("..data_tmp")).unwrap();
    fs::rename(volume.join("..data_tmp"), volume.join("..data")).unwrap();
    match old {
        Ok(old) => fs::remove_dir_all(volume.join(old)).unwrap(),
        Err(_) => symlink("..data/map.yaml", volume.join("map.yaml")).unwrap(),
    }
}

#[test]
fn the_controller_takes_up_a_new_map_and_a_new_secret_and_outlasts_a_broken_map() {
    let scene = Scene::new();
    let stuck = |name| {
        scene.create(
            member(&scene, name)
                .machines(1)
                .incident(Incident::VaultDeleted)
                .deleting(),
        )
    };
    let own = entry("own", &scene, secret(&scene, "not yet"));
    let mut others = own.clone();
    (others["name"], others["namespaces"]) = (json!("others"), json!(["somebody-else"]));
    mount(&scene, "..1", &json!({"azure": [others]}).to_string());
    let first = stuck("first");
    let controller = Replica::start(
        &scene,
        &scene.kubeconfig(),
        "--credentials-map volume/map.yaml",
    );
    wait_for_event(&scene, &first, "NoCredentials");

    mount(&scene, "..2", &json!({"azure": [others, own]}).to_string());
    controller
        .process
        .wait_for_stderr("entry own of the credentials map cannot be used");
    assert!(is_whole(&first));
    // The Secret is still followed, by the last good map.
    mount(&scene, "..3", "azure: [");
    secret(&scene, &own_creds(&scene));
    controller
        .process
        .wait_for_stderr("keeping the last good credentials map");
    first.wait_until_gone();

    let reloads = || {
        controller
            .process
            .stderr()
            .matches("reloaded the credentials")
            .count()
    };
    let before = reloads();
    mount(&scene, "..4", &json!({"azure": [own]}).to_string());
    wait_until("a reload", || reloads() > before);
    let second = stuck("second");
    second.wait_until_gone();
    assert_eq!([&first, &second].map(machine_parts), [0, 0]);
    assert_eq!(scene.principal().sign_ins(), 1);
    assert!(!controller.stop().contains(scene.principal().secret()));
}

#[cfg(feature = "aws")]
#[test]
fn a_role_pattern_with_an_external_id_reaches_only_the_accounts_of_the_namespace() {
    use downshift_lab::{Account, Estate};

    use crate::aws_teardown::{assert_gone, dead};

    let scene = Scene::new();
    let cluster = scene.create(dead("by-map", Estate::SharedVpc).age(DAY));
    let aws = scene.aws();
    aws.require_external_id(Account::Customer, "hunter2-right");
    scene.write_file("aws-credentials", Account::Stranger.credentials());
    let any = json!({
        "name": "any", "accounts": ["*"], "namespaces": ["*"], "credentials": {"process": true},
        "role": "ops/downshift-{account}", "externalIdFrom": {"file": "external-id"},
    });
    let by_keys = |account: Account, namespace: &str, r#use: &str| {
        json!({
            "name": r#use, "accounts": [account.id()], "namespaces": [namespace], "use": r#use,
            "credentials": {"file": scene.aws_creds(account)},
        })
    };
    let run = |line: &str, entries: &[&Value]| {
        scene.write_file("map.json", json!({"aws": entries}).to_string());
        downshift(&scene).run(&format!("{line} -n {{ns}} --credentials-map map.json"))
    };
    let (destroy, deprovision) = (
        "destroy cluster aws --name by-map",
        "deprovision aws --ttl 1h -o json",
    );

    // The spec names a neighbour's account, which the wildcard would otherwise cover.
    scene.write_file("external-id", "hunter2-wrong\n");
    let neighbours = by_keys(Account::Customer, "somebody-else", "clusters");
    assert_refused(&run(destroy, &[&any, &neighbours]), &["has no entry"]);
    assert!(aws.calls().is_empty());

    let denied = run(deprovision, &[&any]);
    let own = part(denied.assert_code(1), "by-map");
    assert!(
        own["result"] == "Failed" && own.to_string().contains("entry any"),
        "{denied}"
    );
    assert_refused(&run(destroy, &[&any]), &["AssumeRole", "external id"]);

    scene.write_file("external-id", "hunter2-right\n");
    let neighbours = by_keys(Account::NetworkOwner, "somebody-else", "shared");
    assert_refused(
        &run(destroy, &[&any, &neighbours]),
        &["has no entry", Account::NetworkOwner.id()],
    );
    assert!(aws.calls().iter().all(|it| !it.is_write()));

    let network = by_keys(Account::NetworkOwner, scene.namespace(), "shared");
    let whole = [
        &any,
        &network,
        &by_keys(Account::Management, "*", "management"),
    ];
    let plan = run(&format!("{destroy} --dry-run"), &whole);
    plan.assert_code(0);
    for account in [Account::Customer, Account::NetworkOwner] {
        assert!(
            aws.calls()
                .iter()
                .any(|it| it.is_dry_run && it.account == Some(account)),
            "{plan}"
        );
    }
    let outcome = run(deprovision, &whole);
    assert_gone(&scene, &outcome, &cluster);
    let role = Account::Customer.role(&format!("ops/downshift-{}", Account::Customer.id()));
    for call in aws.calls() {
        match call.action.as_str() {
            "AssumeRole" => assert_eq!(call.ids, [role.as_str()]),
            _ => assert_ne!(call.account, Some(Account::Stranger)),
        }
    }
    assert!(
        [denied, plan, outcome]
            .iter()
            .all(|it| !it.to_string().contains("hunter2"))
    );
}
