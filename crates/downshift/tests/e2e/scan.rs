//! `leaks scan`, and the commands that it prints.

use std::sync::mpsc;

use downshift_lab::emulator::{ArmError, Method, Record, Resource, Role, When};
use downshift_lab::{ClusterSpec, Outcome, Purpose, Scene};
use serde_json::{Value, json};

use crate::downshift;
use crate::support::{DAY, assert_nothing_changed, assert_refused, deadlocked, downshift_with};

const CAPZ: &str = "sigs.k8s.io_cluster-api-provider-azure_";

fn list<'v>(report: &'v Value, field: &str) -> &'v [Value] {
    report[field].as_array().unwrap()
}

fn column<'v>(report: &'v Value, list_name: &str, field: &str) -> Vec<&'v str> {
    let values = list(report, list_name).iter();
    Vec::from_iter(values.map(|it| it[field].as_str().unwrap()))
}

/// Runs the commands in the text: each cluster's in order, and the clusters side by side.
fn follow(scene: &Scene, text: &Outcome, expected: usize) {
    let paragraphs = text.assert_code(0).stdout.split("\n\n");
    let clusters = paragraphs
        .map(|it| Vec::from_iter(it.lines().filter_map(|it| it.strip_prefix("  downshift "))));
    let clusters = Vec::from_iter(clusters.filter(|it| !it.is_empty()));
    assert_eq!(clusters.len(), expected, "{text}");
    std::thread::scope(|threads| {
        for commands in clusters {
            threads.spawn(move || {
                for command in commands {
                    let outcome = downshift(scene).run(command);
                    // These are in the management account, of which a scan knows nothing.
                    let has_documents = outcome
                        .stdout
                        .contains("Left           2  2 OIDC documents");
                    outcome.assert_code(if has_documents { 3 } else { 0 });
                }
            });
        }
    });
}

/// Credentials with the Reader role on `scope`, as a flag.
fn reader(scene: &Scene, name: &str, scope: &str) -> String {
    let (azure, principal) = (scene.azure(), scene.azure().principal(name));
    azure.grant(&principal, Role::Reader, scope);
    scene.write_file(name, azure.credentials_json(&principal));
    format!("--azure-creds {name}")
}

/// Standalone OpenShift, plain Cluster API and AKS.
fn add_strangers(scene: &Scene) -> Vec<String> {
    let installed = "kubernetes.io_cluster.ocp-h7d2k";
    let strangers = [
        Resource::group("ocp-h7d2k-rg").tag(installed, "owned"),
        Resource::vm("ocp-h7d2k-rg", "ocp-h7d2k-master-0").tag(installed, "owned"),
        (Resource::vm("capi", "capi-control-plane-x"))
            .tag(format!("{CAPZ}cluster_capi"), "owned")
            .tag(format!("{CAPZ}role"), "control-plane"),
        Resource::group("MC_team_aks_eastus").tag("aks-managed-cluster-name", "aks"),
        (Resource::public_ip("MC_team_aks_eastus", "kubernetes-a1"))
            .tag("k8s-azure-service", "default/web")
            .tag("k8s-azure-cluster-name", "kubernetes"),
    ];
    strangers.map(|it| scene.azure().add(it)).into()
}

#[test]
fn a_reader_finds_what_two_clusters_left_in_azure_and_the_printed_commands_remove_just_that() {
    let scene = Scene::new();
    let full = |name| {
        ClusterSpec::new(name)
            .age(3 * DAY)
            .csi_volume()
            .dns_records()
    };
    let [own, lodger, live] = [
        full("scan-own").guest_resources(),
        full("scan-lodger").customer_group("Shop").machines(1),
        full("scan-live")
            .customer_group("Shop")
            .machines(1)
            .private_link(),
    ]
    .map(|spec| scene.create(spec));
    scene.abandon(&own);
    scene.abandon(&lodger);
    let azure = scene.azure();
    azure.rewrite(&own.machines[1].vm, Resource::deallocated);
    azure.remove(&own.router_address_id());
    let mut bystanders = add_strangers(&scene);
    let far = Resource::record(&scene.dns_zone(), "*.apps.far", Record::A("203.0.113.7"));
    bystanders.push(azure.add(far.tag("kubernetes.io_cluster.=far", "owned")));
    bystanders.push(azure.id_of(&Resource::storage_account("Shop", "customerdata")));
    bystanders.extend(live.resources().iter().map(|it| it.id.clone()));
    azure.configure(|settings| settings.page_size = 7);

    let scan = format!("leaks scan {}", reader(&scene, "reader", &azure.scope()));
    let report = downshift(&scene)
        .run(&format!("{scan} -o json"))
        .assert_code(0)
        .json();
    assert_eq!(
        column(&report, "clusters", "infraID"),
        [&own.infra_id, &lodger.infra_id]
    );
    let figures = |it: &Value| [it["runningVCPUs"].clone(), it["diskGiB"].clone()];
    let figures = Vec::from_iter(list(&report, "clusters").iter().map(figures));
    assert_eq!(json!(figures), json!([[4, 480], [4, 240]]));
    assert_eq!(
        column(&report, "dnsRecords", "state"),
        ["Gone", "Unverified"]
    );
    let others = ["ClusterApi", "Aks", "StandaloneOpenShift"];
    assert_eq!(column(&report, "otherClusters", "origin"), others);
    assert!(
        list(&report, "otherClusters")
            .iter()
            .all(|it| it["commands"] == json!([]))
    );
    assert_eq!(column(&report, "managementClusters", "context"), ["lab"]);

    let sheet = downshift(&scene).run(&format!("{scan} -o csv"));
    let rows = sheet.assert_code(0).stdout.lines();
    let leaks = rows.filter(|it| it.starts_with("leak,")).count();
    assert_eq!(report["totals"]["resources"], leaks);
    assert!(
        sheet.stdout.contains("\ndns,'=far,") && sheet.stderr.contains("Consulted lab at"),
        "{sheet}"
    );
    assert_nothing_changed(&scene);
    for request in scene.cloud_requests() {
        let is_list = request.path.split('/').count() % 2 == 0;
        assert!(request.method == Method::GET && is_list, "{request:?}");
    }

    let text = downshift(&scene).run("leaks scan --azure-creds {creds}");
    assert!(
        text.stdout
            .contains(": 3d old, 4 running vCPUs, 480 GiB of disk"),
        "{text}"
    );
    follow(&scene, &text, 2);
    let after = downshift(&scene).run(&format!("{scan} -o yaml"));
    for line in ["\nclusters: []", "\nundetermined: []"] {
        assert!(after.assert_code(0).stdout.contains(line), "{after}");
    }
    assert!(!after.stdout.contains("Gone"), "{after}");
    assert_eq!(
        [own.surviving(|_| true), lodger.surviving(|_| true)].concat(),
        [""; 0]
    );
    bystanders.retain(|id| !azure.exists(id));
    assert_eq!(bystanders, [""; 0]);
}

#[test]
fn the_command_works_for_machines_that_are_all_that_is_left_and_for_a_cluster_in_the_ledger() {
    let scene = Scene::new();
    let [bare, forced] = [ClusterSpec::new("scan-bare"), deadlocked("scan-forced")]
        .map(|spec| scene.create(spec.customer_group("shop").machines(1)));
    scene.abandon(&bare);
    // As upstream's `--preserve-resource-group` leaves it: all that has the infraID in its name has gone.
    for id in bare.surviving(|it| *it == Purpose::Network) {
        scene.azure().remove(id);
    }
    let force = "unstick scan-forced -n {ns} --force --cluster-grace-period 0s";
    downshift(&scene).run(force).assert_code(3);

    let scan = "leaks scan --azure-creds {creds}";
    let text = downshift(&scene).run(scan);
    assert_eq!(
        text.stdout.matches("in the ledger already").count(),
        1,
        "{text}"
    );
    assert_eq!(text.stdout.matches(" --context lab").count(), 2, "{text}");
    follow(&scene, &text, 2);
    let after = downshift(&scene).run(scan);
    assert!(
        after.assert_code(0).stdout.starts_with("No leaks found."),
        "{after}"
    );
    let left = [bare.surviving(|_| true), forced.surviving(|_| true)];
    assert_eq!(left.concat(), [""; 0]);
    let customers = Resource::storage_account("shop", "customerdata");
    assert!(scene.azure().exists(&scene.azure().id_of(&customers)));
}

#[test]
fn a_scan_that_cannot_see_everything_fails_and_a_cluster_made_meanwhile_is_no_leak() {
    let scene = Scene::new();
    let (azure, scan) = (scene.azure(), "leaks scan --azure-creds {creds}");
    let orphan = scene.orphan_groups("scan-late", DAY);
    let assert_failed = |outcome: Outcome, words: &str| {
        let said = outcome.assert_code(1).stderr.contains(words);
        assert!(said && outcome.stdout.is_empty(), "{outcome}");
    };
    assert_refused(&downshift(&scene).run("leaks scan"), &["--azure-creds"]);
    let narrow = format!("leaks scan {}", reader(&scene, "narrow", &orphan[0]));
    assert_refused(&downshift(&scene).run(&narrow), &["as a whole", "Reader"]);

    azure.configure(|settings| settings.page_size = 2);
    azure.inject(When::list("/resources").page(2), ArmError::UnknownNotFound);
    assert_failed(downshift(&scene).run(scan), "cannot list resources");
    azure.clear_faults();

    let far = Scene::new();
    let both = format!("{scan} --context lab --context far -o json");
    let report = downshift_with(&scene, &far)
        .run(&both)
        .assert_code(0)
        .json();
    assert_eq!(
        column(&report, "managementClusters", "context"),
        ["lab", "far"]
    );
    assert_eq!(column(&report, "undetermined", "infraID"), ["scan-late"]);
    assert!(
        report["warnings"][0]
            .as_str()
            .unwrap()
            .contains("wrong kubeconfig")
    );
    let blind = std::fs::read(far.limited_kubeconfig(json!([]))).unwrap();
    far.write_file("kubeconfig", blind);
    assert_failed(downshift_with(&scene, &far).run(&both), "context far: ");

    let ((arrived, has_arrived), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let released = std::sync::Mutex::new(released);
    azure.before(When::list("/resources").times(1), move || {
        arrived.send(()).unwrap();
        released.lock().unwrap().recv().ok();
    });
    let running = downshift(&scene).spawn(scan);
    has_arrived
        .recv_timeout(std::time::Duration::from_mins(2))
        .unwrap();
    scene.create(
        ClusterSpec::new("scan-late")
            .infra_id("scan-late")
            .machines(0),
    );
    drop(release);
    let outcome = running.wait();
    assert!(
        outcome.assert_code(0).stdout.starts_with("No leaks found."),
        "{outcome}"
    );
}

/// It reads whole accounts, so it has a lab of its own.
#[cfg(feature = "aws")]
#[test]
fn the_documented_policy_finds_what_clusters_left_in_aws_and_the_printed_commands_remove_just_that()
{
    use downshift_lab::{Account, Estate, Lab, Options};

    let scene = Lab::start(Options::default()).unwrap().scene();
    let old = |name, estate| ClusterSpec::new(name).estate(estate).age(DAY);
    let [running, remains, live] = [
        old("running", Estate::Public)
            .machines(1)
            .from_older_cli()
            .domain_prefix("shop"),
        old("remains", Estate::Ci)
            .region("eu-west-1")
            .without_guest_data()
            .orphaned_without_vpc(),
        old("live", Estate::Public).machines(0),
    ]
    .map(|spec| scene.create(spec));
    let strangers = scene.look_alikes(&live);
    scene.abandon(&running);
    let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/scan.md");
    let manual = std::fs::read_to_string(manual).unwrap();
    let policy = manual.split("```").find(|it| it.contains("\"Statement\""));
    let policy = policy.unwrap().trim_start_matches("json");
    scene.aws().set_policy(Account::Customer, policy);

    let scan = format!(
        "leaks scan --aws-creds {}",
        scene.aws_creds(Account::Customer)
    );
    let as_json = format!("{scan} -o json");
    let report = downshift(&scene).run(&as_json).assert_code(0).json();
    let found = column(&report, "clusters", "infraID");
    assert_eq!(found, [&running.infra_id, &remains.infra_id]);
    let figures = [
        &report["totals"]["runningVCPUs"],
        &report["totals"]["diskGiB"],
    ];
    assert_eq!(json!(figures), json!([2, 9]), "{report:#}");
    assert_eq!(column(&report, "dnsRecords", "state"), ["Gone"]);
    let others = column(&report, "otherClusters", "origin");
    assert_eq!(others, ["StandaloneOpenShift", "Eks"]);
    let text = downshift(&scene).run(&scan);
    scene.aws().deny("ec2:DescribeVolumes");
    assert_refused(
        &downshift(&scene).run(&scan),
        &["cannot read", "DescribeVolumes"],
    );
    scene.aws().restore("ec2:DescribeVolumes");
    assert!(scene.aws().calls().iter().all(|it| !it.is_write()));

    scene.aws().clear_policy(Account::Customer);
    follow(&scene, &text, 2);
    let after = downshift(&scene).run(&scan);
    assert!(
        after.assert_code(0).stdout.starts_with("No leaks found."),
        "{after}"
    );
    let left = crate::aws_teardown::purposes(&running);
    assert_eq!(left, [downshift_lab::AwsPurpose::Documents].into());
    let mut bystanders = strangers.resources.iter().chain(&live.aws.resources);
    assert!(bystanders.all(|it| scene.exists_in_aws(&it.id)));
}
