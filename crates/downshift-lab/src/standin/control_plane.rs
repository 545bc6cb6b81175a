//! The control-plane operator, and the guest clean-up that it waits for.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::join_all;
use serde_json::Value;

use super::world::{Site, condition, since};
use super::{Guest, Next, StandIn, World, aws, operator, platforms};
use crate::kube::{Kind, Object};
use crate::names::*;
use crate::{Platform, Purpose};

pub const CLEANUP: &str = "CloudResourcesDestroyed";
const SKIPPED: &str = "CloudResourcesCleanupSkipped";
const TIMED_OUT: &str = "CloudResourcesDeletionTimedOut";
const INGRESS: &str = "ingress-controllers";
const REGISTRY: &str = "image-registry";
const BALANCERS: &str = "loadbalancers";
const VOLUMES: &str = "persistent-volumes";
const SNAPSHOTS: &str = "volume-snapshots";
const SCALED_DOWN: &str = "CVOScaledDown";
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(600);
const RECHECK: Duration = Duration::from_secs(30);
/// Five failed connections, a recheck apart.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(120);
const CONTROL_PLANE: Kind = Kind::HOSTED_CONTROL_PLANE;
const PRIVATE_LINK: Kind = Kind::AZURE_PRIVATE_LINK_SERVICE;

pub async fn reconcile(world: &World, namespace: &str) -> Result<Next> {
    let Some(site) = world
        .site(namespace)
        .filter(|_| world.runs(StandIn::ControlPlaneOperator, namespace))
    else {
        return Ok(Next::OnChange);
    };
    let control_plane = world.mirror.list(CONTROL_PLANE, namespace).pop();
    let Some(control_plane) = control_plane else {
        // Upstream's flaw: with the HostedControlPlane gone, it lets go without cleaning up.
        // That is `getHCPOrCleanupOrphan`, which an object that is already deleting never reaches.
        for link in world.mirror.list(PRIVATE_LINK, namespace) {
            if link.is_deleting() && link.has_finalizer(ENDPOINT_FINALIZER) {
                delete_endpoints(world, &site, namespace).await?;
            }
            world
                .release(PRIVATE_LINK, &link, ENDPOINT_FINALIZER)
                .await?;
        }
        return Ok(Next::OnChange);
    };
    // Two controllers upstream, so neither's failure holds up the other.
    let endpoints = clean_endpoints(world, &site, &control_plane).await;
    let next = clean_guest(world, &site, &control_plane).await?;
    endpoints.map(|()| next)
}

/// `Reconcile` and `reconcileHCPDeletion` in openshift/hypershift
/// `control-plane-operator/controllers/azureprivatelinkservice/controller.go`.
async fn clean_endpoints(world: &World, site: &Site, control_plane: &Value) -> Result<()> {
    let namespace = control_plane.namespace();
    let mut links = world.mirror.list(PRIVATE_LINK, namespace);
    links.retain(|link| control_plane.is_deleting() || link.is_deleting());
    let holds_control_plane =
        control_plane.is_deleting() && control_plane.has_finalizer(ENDPOINT_CLEANUP_FINALIZER);
    // With no AzurePrivateLinkService left, nothing ever releases the HostedControlPlane.
    if !links
        .iter()
        .any(|link| holds_control_plane || link.has_finalizer(ENDPOINT_FINALIZER))
    {
        return Ok(());
    }
    delete_endpoints(world, site, namespace).await?;
    for link in &links {
        world
            .release(PRIVATE_LINK, link, ENDPOINT_FINALIZER)
            .await?;
    }
    if holds_control_plane {
        world
            .release(CONTROL_PLANE, control_plane, ENDPOINT_CLEANUP_FINALIZER)
            .await?;
    }
    Ok(())
}

async fn delete_endpoints(world: &World, site: &Site, namespace: &str) -> Result<()> {
    ensure!(
        world.has_token(namespace, CONTROL_PLANE_OPERATOR),
        "no federated token"
    );
    for resource in site
        .resources
        .iter()
        .rev()
        .filter(|resource| resource.purpose == Purpose::PrivateEndpoint)
    {
        site.control_plane_operator
            .delete_and_wait(&resource.id)
            .await?;
    }
    Ok(())
}

/// `reconcileDeletion` and `shouldCleanupCloudResources`, in the same file as [`cleanup_pass`]'
/// source.
async fn clean_guest(world: &World, site: &Site, control_plane: &Value) -> Result<Next> {
    if !control_plane.is_deleting() || !control_plane.has_finalizer(HYPERSHIFT_FINALIZER) {
        return Ok(Next::OnChange);
    }
    let namespace = control_plane.namespace();
    // On AWS it skips the clean-up, and says nothing of that, unless its credentials are valid.
    let is_able = site.platform != Platform::Aws || world.guest_is_up(namespace);
    if control_plane.annotation(CLEANUP_ANNOTATION) == Some("true") && is_able {
        platforms::delete_default_group(world, site, namespace).await?;
        let scaled_down = condition(SCALED_DOWN, true, SCALED_DOWN, "");
        world
            .set_condition(CONTROL_PLANE, control_plane, scaled_down)
            .await?;
        let (report, is_over) = cleanup_pass(world, site, control_plane).await;
        if let Some(report) = report {
            world
                .set_condition(CONTROL_PLANE, control_plane, report)
                .await?;
        }
        if !is_over {
            return Ok(Next::After(RECHECK));
        }
        // The real operator races the HostedControlPlane's removal for this. Here it always wins.
        operator::copy_cleanup_report(world, namespace).await?;
    }
    world
        .release(CONTROL_PLANE, control_plane, HYPERSHIFT_FINALIZER)
        .await?;
    Ok(Next::OnChange)
}

/// What `CloudResourcesDestroyed` says next, if anything, and whether the wait for it is over.
///
/// `removeCloudResources` in openshift/hypershift
/// `control-plane-operator/controllers/hostedcontrolplane/hostedcontrolplane_controller.go`, which
/// also sets `CVOScaledDown`.
async fn cleanup_pass(world: &World, site: &Site, control_plane: &Value) -> (Option<Value>, bool) {
    let is_final = |report: &Value| {
        report["status"] == "True" || [SKIPPED, TIMED_OUT].contains(&report.text("/reason"))
    };
    let last = control_plane.condition(CLEANUP);
    if is_final(last) {
        return (None, true);
    }
    let waited = match last {
        Value::Null => since(control_plane.condition(SCALED_DOWN), "/lastTransitionTime"),
        last => since(last, "/lastTransitionTime"),
    };
    if waited >= CLEANUP_TIMEOUT {
        let minutes = waited.as_secs() / 60;
        let mut message = format!("Giving up on cloud resource deletion after {minutes}m");
        if !last.text("/message").is_empty() {
            message += &format!(" (last status: {})", last.text("/message"));
        }
        let report = (site.control_plane_release.reports_cleanup_timeout())
            .then(|| condition(CLEANUP, false, TIMED_OUT, &message));
        return (report, true);
    }
    let report = guest_report(world, site, control_plane.namespace(), waited).await;
    let is_over = report.as_ref().is_some_and(is_final);
    (report, is_over)
}

/// One pass of the operator that cleans the guest. `None` while it is gated too, and says nothing.
///
/// `destroyCloudResources` in openshift/hypershift
/// `control-plane-operator/hostedclusterconfigoperator/controllers/resources/resources.go`. The
/// reasons for skipping are in `support/util/cleanup_tracker.go`.
async fn guest_report(
    world: &World,
    site: &Site,
    namespace: &str,
    waited: Duration,
) -> Option<Value> {
    let unclean = |reason, message: &str| Some(condition(CLEANUP, false, reason, message));
    let skipped = |why| unclean(SKIPPED, &format!("Cleanup skipped: {why}"));
    if site.guest == Guest::DeadAndRestarted {
        return None;
    }
    if !world.guest_is_up(namespace) {
        if site.control_plane_release.skips_unreachable_guest() {
            if (world.mirror.get(Kind::DEPLOYMENT, namespace, GUEST_API)).is_none() {
                return skipped("KubeAPIServerUnavailable");
            }
            if waited >= CONNECTION_TIMEOUT {
                return skipped("MaxConnectionFailuresExceeded");
            }
        }
        // No source for what follows "Error:", which is the client's own text.
        return unclean(
            "ErrorOccurred",
            "Error: cannot reach the guest API server: connection refused",
        );
    }
    let remaining = Vec::from_iter(delete_guest_resources(world, site).await);
    if !remaining.is_empty() {
        let message = format!("Remaining resources: {}", remaining.join(","));
        return unclean("RemainingCloudResources", &message);
    }
    Some(condition(
        CLEANUP,
        true,
        CLEANUP,
        "All guest resources destroyed",
    ))
}

/// Returns upstream's names for what remains. It deletes claims and never a volume, and then waits
/// until no volume is listed, which a retained one always is.
async fn delete_guest_resources(world: &World, site: &Site) -> BTreeSet<&'static str> {
    if site.cleanup_hangs || aws::clean_guest(world, site).await.is_err() {
        return [REGISTRY, BALANCERS, VOLUMES].into();
    }
    let deletions = (site.resources.iter())
        .filter(|resource| matches!(resource.purpose, Purpose::Guest | Purpose::Wildcard))
        .map(|resource| (&resource.id, category(&resource.id)))
        .filter(|(_, category)| {
            *category != SNAPSHOTS || site.control_plane_release.deletes_volume_snapshots()
        })
        .map(|(id, category)| async move {
            let caller = match category {
                INGRESS => &site.ingress,
                _ => &site.guest_controllers,
            };
            let deletion = caller.delete_and_wait(id).await;
            deletion.is_err().then_some(category)
        });
    let failed = join_all(deletions).await.into_iter().flatten();
    failed
        .chain(site.has_retained_volume.then_some(VOLUMES))
        .collect()
}

fn category(id: &str) -> &'static str {
    match id.rsplit('/').nth(1) {
        Some("disks") => VOLUMES,
        Some("snapshots") => SNAPSHOTS,
        Some("storageAccounts") => REGISTRY,
        Some("A" | "AAAA") => INGRESS,
        _ => BALANCERS,
    }
}
