//! The audit log's lines, against the emulator's journal.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use downshift_core::azure::types;
use downshift_emulator::{ArmError, Fault, Resource, When};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::cloud::{Cloud, STILL_HOLDS};
use super::sweep_groups::ingress_role;
use super::sweep_world::{DAY, DEAD, World};

/// Every test's lines. A subscriber for one thread would miss events that another thread met first.
static LOG: LazyLock<NamedTempFile> = LazyLock::new(|| {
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

fn lines(cloud: &Cloud) -> Vec<Value> {
    let log = std::fs::read_to_string(LOG.path()).unwrap();
    let own = log
        .split_inclusive('\n')
        .filter(|it| it.ends_with('\n') && it.contains(cloud.azure.id()));
    own.map(|it| serde_json::from_str(it).unwrap()).collect()
}

#[tokio::test]
async fn each_deletion_of_a_sweep_has_its_line_and_its_own_grounds() {
    LazyLock::force(&LOG);
    let world = World::new();
    world.orphan(DEAD, DEAD);
    ingress_role(&world, DEAD);
    let service = Resource::generic("management", types::PRIVATE_LINK_SERVICE, "pls")
        .tag(format!("kubernetes.io_cluster_{DEAD}"), "owned")
        .tag(
            "hypershift.openshift.io_resource-type",
            "private-link-service",
        );
    let service = world.cloud.add(service.aged(DAY));
    let connection = Resource::endpoint_connection(service.as_str(), "old");
    world.cloud.add(connection.property(
        "privateLinkServiceConnectionState",
        json!({"status": "Disconnected"}),
    ));
    world.sweep().await;

    let (cloud, text) = (&world.cloud, |it: &Value| {
        it.as_str().unwrap().to_lowercase()
    });
    let (lines, deletes) = (lines(cloud), cloud.deletes());
    let logged = lines
        .iter()
        .map(|it| (text(&it["requestId"]), text(&it["resource"])));
    let sent = deletes
        .iter()
        .map(|it| (it.request_id.clone().unwrap(), it.path.to_lowercase()));
    assert_eq!(BTreeSet::from_iter(logged), BTreeSet::from_iter(sent));
    // Three groups, three records, the role, the service and its connection.
    assert_eq!(lines.len(), 9);
    assert_eq!(
        BTreeSet::from_iter(lines.iter().map(|it| text(&it["proof"]))).len(),
        4
    );
    assert!(
        lines.iter().all(
            |it| it["cloudUser"] == cloud.caller.client_id() && it["correlationId"].is_string()
        )
    );
}

#[tokio::test]
async fn a_refusal_has_no_line_and_a_lost_failed_or_abandoned_request_is_unknown() {
    LazyLock::force(&LOG);
    let outcomes = async |fault: Fault| {
        let cloud = Cloud::new();
        let disk = cloud.add(Resource::disk("g", "d"));
        let hangs = matches!(fault, Fault::Hang);
        let injection = cloud.azure.inject(When::delete("/d").times(1), fault);
        let arrived = async {
            while !hangs || injection.hits() == 0 {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::select! {
            _ = cloud.arm.delete(&disk, None, STILL_HOLDS) => {}
            () = arrived => {}
        }
        let outcome = |it: &Value| {
            (
                it["outcome"].as_str().unwrap().to_owned(),
                it["requestId"].is_string(),
            )
        };
        json!(Vec::from_iter(lines(&cloud).iter().map(outcome)))
    };
    let failure = downshift_emulator::Reply::error(500, "InternalServerError", "m");
    let all = tokio::join!(
        outcomes(ArmError::AuthorizationFailed.into()),
        outcomes(Fault::DropReply),
        outcomes(Fault::Reply(failure)),
        outcomes(Fault::Hang),
    );
    assert_eq!(all.0, json!([]));
    assert_eq!(all.1, json!([["unknown", false], ["accepted", true]]));
    assert_eq!(all.2, json!([["unknown", true], ["accepted", true]]));
    assert_eq!(all.3, json!([["unknown", false]]));
}
