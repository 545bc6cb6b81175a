//! The audit log's lines, against what the API server and the clouds say that they were asked.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, LazyLock};

use downshift_core::model::Kind;
use downshift_core::plan::Change;
use downshift_kube::{ApiServer, for_cluster};
use downshift_lab::emulator::{Fault, Method, When};
use downshift_lab::names::FOREIGN_FINALIZER;
use downshift_lab::{ClusterSpec, Hub, Incident, Object, Request, Scene, Signal, StandIn};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::controller_harness::{member, wait_until_ledger_is_empty};
use crate::downshift;
use crate::foresight::Connection;
use crate::support::*;

/// The lines of the adapters that tests call directly. Every test's, once one has asked for them.
pub static OWN_LOG: LazyLock<NamedTempFile> = LazyLock::new(|| {
    let file = tempfile::Builder::new().append(true).tempfile().unwrap();
    let lines =
        tracing_subscriber::fmt::layer().with_writer(Arc::new(file.as_file().try_clone().unwrap()));
    let audit = Targets::new().with_target(downshift_audit::TARGET, tracing::Level::INFO);
    tracing_subscriber::registry()
        .with(lines.json().flatten_event(true))
        .with(audit)
        .init();
    file
});

pub fn lines_in(log: &str) -> Vec<Value> {
    let whole = log.split_inclusive('\n').filter(|it| it.ends_with('\n'));
    let lines = whole.filter(|it| it.contains(r#""message":"audit""#));
    lines.map(|it| serde_json::from_str(it).unwrap()).collect()
}

pub fn is_irreversible(scene: &Scene, it: &Request) -> bool {
    let metadata = &it.body["metadata"];
    let mut annotations = metadata["annotations"].as_object().into_iter().flatten();
    let adds_finalizer = it.resource == "hostedclusters" && !it.response.is_deleting();
    let removes = (metadata["finalizers"].is_array() && !adds_finalizer)
        || annotations.any(|(key, value)| key.contains(".delete.hook.") && value.is_null())
        || it.body.get("status") == Some(&Value::Null);
    (it.is_write() && it.succeeded() && it.namespace != scene.ledger_namespace())
        && (it.verb == "delete" || it.subresource == "finalize" || (it.verb == "patch" && removes))
}

/// Asserts that the accepted lines are the irreversible requests that the API server and Azure took,
/// and that each says what, why and by whom.
#[track_caller]
pub fn assert_tells_all(scene: &Scene, lines: &[Value]) {
    let mut taken = BTreeSet::new();
    for it in scene
        .requests()
        .into_iter()
        .filter(|it| is_irreversible(scene, it))
    {
        taken.insert((it.audit_id, it.name));
    }
    let name = |id: &str| id.rsplit(['/', ' ']).next().unwrap().to_lowercase();
    for it in scene.cloud_requests() {
        if it.method == Method::DELETE && it.status.is_some_and(|it| it < 300) {
            taken.insert((it.request_id.unwrap(), name(&it.path)));
        }
    }
    let accepted = lines.iter().filter(|it| it["outcome"] == "accepted");
    let logged = accepted.map(|it| (it.text("/requestId").to_owned(), name(it.text("/resource"))));
    assert_eq!(BTreeSet::from_iter(logged), taken);
    for line in lines {
        assert_eq!(
            line["kubernetesUser"],
            format!("user-{}", scene.namespace()),
            "{line}"
        );
        assert!(
            line["timestamp"].is_string() && line["proof"].is_string(),
            "{line}"
        );
        if line["system"] == "azure" {
            assert_eq!(line["cloudUser"], scene.principal().client_id(), "{line}");
        }
    }
}

fn actions(lines: &[Value]) -> BTreeSet<String> {
    let action = |it: &Value| format!("{} {}", it.text("/system"), it.text("/action"));
    lines.iter().map(action).collect()
}

#[test]
fn the_controller_logs_each_act_at_any_level_and_says_when_an_answer_was_lost() {
    let scene = Scene::new();
    let spec = member(&scene, "logged").machines(1).private_link();
    let cluster = scene.create(spec.incident(Incident::VaultDeleted).deleting());
    let vm = &cluster.machines[0].vm;
    scene
        .azure()
        .inject(When::delete(vm).times(1), Fault::DropReply);

    let running =
        downshift(&scene).spawn("controller -l shard={ns} --log-level error --azure-creds {creds}");
    cluster.wait_until_gone();
    wait_until_ledger_is_empty(&scene);
    running.signal(Signal::TERM);
    let lines = lines_in(&running.wait().assert_code(0).stderr);

    assert_tells_all(&scene, &lines);
    assert!(
        actions(&lines).contains("kubernetes removeFinalizer"),
        "{lines:#?}"
    );
    let of_vm = Vec::from_iter(lines.iter().filter(|it| it["resource"] == *vm));
    assert_eq!(of_vm[0]["outcome"], "unknown");
    assert_eq!(of_vm[0]["cluster"], cluster.qualified_name());
    assert_eq!(of_vm[0]["infraID"], cluster.infra_id);
    assert!(of_vm[0].text("/proof").contains("ownership tag"));
}

#[test]
fn a_command_appends_each_act_to_a_private_file_or_changes_nothing() {
    let scene = Scene::new();
    let spec = deadlocked("forced").machines(1).incident(Incident::Hook);
    let cluster = scene.create(spec.incident(Incident::ForeignFinalizer));
    cluster.switch_off(StandIn::Operator);
    scene.rewrite(&cluster.namespace_object(), |it| {
        it["spec"]["finalizers"] = json!(["kubernetes", FOREIGN_FINALIZER]);
    });
    let line = format!("{UNSTICK_ALL} --force --cluster-grace-period 0s --stall-after 1s");
    let path = scene.dir().join("state/downshift/audit.jsonl");

    downshift(&scene)
        .run(&format!("{line} --dry-run"))
        .assert_code(0);
    assert_refused(
        &downshift(&scene).run(&format!("{line} --audit-log kubeconfig/log")),
        &["--audit-log"],
    );
    assert_nothing_changed(&scene);
    assert!(!path.exists());

    let outcome = downshift(&scene).run(&line);
    assert_cleared(&scene, &outcome, [&cluster]);
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(lines_in(&outcome.stderr).is_empty(), "{outcome}");
    let mut lines = lines_in(&std::fs::read_to_string(path).unwrap());
    assert_tells_all(&scene, &lines);
    for action in [
        "azure delete",
        "kubernetes delete",
        "kubernetes removeFinalizer",
        "kubernetes removeHook",
        "kubernetes finalizeNamespace",
    ] {
        assert!(actions(&lines).contains(action), "{action}: {lines:#?}");
    }

    // What only `destroy` and `--keep-cloud-resources` write.
    let log = OWN_LOG.path();
    let other = scene.create(ClusterSpec::new("other").machines(0).private_link());
    let (it, link) = (
        Connection::of(&scene.kubeconfig()),
        other.private_link_object(),
    );
    let hosted_cluster = it.read(&Kind::HOSTED_CLUSTER, &other.hosted_cluster());
    let link = it.read(&Kind::new(link.kind.group, link.kind.kind), &link);
    let identity = hosted_cluster.identity().unwrap();
    it.runtime.block_on(async {
        it.kube.delete_cli_secrets(identity).await.unwrap();
        for_cluster(identity, it.kube.write(&link, &Change::DeleteBlank))
            .await
            .unwrap();
    });
    let mut more = lines_in(&std::fs::read_to_string(log).unwrap());
    more.retain(|it| it["cluster"] == other.qualified_name());
    assert!(
        actions(&more).contains("kubernetes clearStatus"),
        "{more:#?}"
    );
    assert!(
        more.iter()
            .any(|it| it.text("/resource").starts_with("Secret ")),
        "{more:#?}"
    );
    lines.extend(more);
    assert_tells_all(&scene, &lines);
}

#[test]
fn what_is_stripped_on_a_hub_is_logged_too() {
    let hub = Hub::shared();
    let scene = hub.scene();
    let stuck = hub.adopt(scene.create(ClusterSpec::new("audited").pools(0)));
    stuck.suffer(downshift_lab::Fault::HookRefused);
    stuck.uninstall();
    for add_on in &stuck.add_ons() {
        scene.wait_for(add_on, Object::is_deleting);
    }

    let outcome = downshift(&scene).run(
        "unstick audited -n {ns} --azure-creds {creds} --force --cluster-grace-period 0s --stall-after 2s --audit-log -",
    );
    let lines = lines_in(&outcome.assert_code(0).stderr);
    assert_tells_all(&scene, &lines);
    let is_add_ons = |it: &&Value| it.text("/resource").starts_with("ManagedClusterAddOn ");
    let line = lines.iter().find(is_add_ons).unwrap();
    assert!(
        line.text("/proof").starts_with("forced: its hook"),
        "{line}"
    );
}
