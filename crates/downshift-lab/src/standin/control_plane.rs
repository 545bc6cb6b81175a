//! The control-plane operator, and the guest clean-up that it waits for.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::join_all;
use serde_json::Value;

use super::world::{Site, condition, since};
use super::{Guest, Next, StandIn, World, platforms};
use crate::kube::{Kind, Object};
use crate::names::*;
use crate::{Platform, Purpose};

const CLEANUP: &str = "CloudResourcesDestroyed";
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
        for link in world.deleting(PRIVATE_LINK, namespace) {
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
        let Some(verdict) = cleanup_verdict(world, site, control_plane).await else {
            return Ok(Next::After(RECHECK));
        };
        let unfinished =
            ["RemainingCloudResources", "ErrorOccurred"].contains(&verdict.text("/reason"));
        world
            .set_condition(CONTROL_PLANE, control_plane, verdict)
            .await?;
        if unfinished {
            return Ok(Next::After(RECHECK));
        }
    }
    world
        .release(CONTROL_PLANE, control_plane, HYPERSHIFT_FINALIZER)
        .await?;
    Ok(Next::OnChange)
}

/// `None` while nobody reports, because the operator that cleans the guest is gated too.
async fn cleanup_verdict(world: &World, site: &Site, control_plane: &Value) -> Option<Value> {
    let namespace = control_plane.namespace();
    let unclean = |reason, message: &str| Some(condition(CLEANUP, false, reason, message));
    let skipped = |why| {
        unclean(
            "CloudResourcesCleanupSkipped",
            &format!("Cleanup skipped: {why}"),
        )
    };
    let last_report = [CLEANUP, SCALED_DOWN]
        .map(|kind| control_plane.condition(kind))
        .into_iter()
        .find(|it| !it.is_null());
    let waited = last_report
        .map(|report| since(report, "/lastTransitionTime"))
        .unwrap_or_default();

    if waited >= CLEANUP_TIMEOUT {
        return unclean(
            "CloudResourcesDeletionTimedOut",
            "Giving up on cloud resource deletion after 10m",
        );
    }
    if site.guest == Guest::DeadAndRestarted {
        return None;
    }
    if world
        .mirror
        .get(Kind::DEPLOYMENT, namespace, GUEST_API)
        .is_none()
    {
        return skipped("KubeAPIServerUnavailable");
    }
    if !world.guest_is_up(namespace) {
        if waited >= CONNECTION_TIMEOUT {
            return skipped("MaxConnectionFailuresExceeded");
        }
        return unclean(
            "ErrorOccurred",
            "Error: cannot reach the guest API server: connection refused",
        );
    }
    let resources = site
        .resources
        .iter()
        .filter(|resource| resource.purpose == Purpose::Guest);
    let deletions =
        join_all(resources.map(|resource| site.guest_controllers.delete_and_wait(&resource.id)))
            .await;
    if deletions.iter().any(Result::is_err) {
        return unclean(
            "RemainingCloudResources",
            "Remaining resources: image-registry,loadbalancers,persistent-volumes",
        );
    }
    Some(condition(
        CLEANUP,
        true,
        CLEANUP,
        "All guest resources destroyed",
    ))
}
