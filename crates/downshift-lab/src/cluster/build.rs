//! Creates a cluster: owners before what they own, and everything else at once.
//!
//! The objects' sources are in `manifests.rs`, `platform.rs` and `workloads.rs`.

use anyhow::Result;
use downshift_emulator::Subscription;
use futures::future::try_join_all;
use futures::try_join;
use serde_json::{Value, json};

use super::manifests::Manifests;
use super::production::{self, status};
use super::workloads::{self, PROVIDER_SECRETS};
use super::{Built, Layout, Platform, assets, resources};
use crate::kube::{Api, Kind, Object};
use crate::names::*;
use crate::standin::World;
use crate::wait::until;

pub async fn build(
    world: &World,
    subscription: &Subscription,
    mut layout: Layout,
) -> Result<Built> {
    layout.spec.operator.get_or_insert(world.release);
    match layout.spec.platform {
        Platform::Azure | Platform::Aws => {}
        _ => assets::imagine(&mut layout),
    }
    let spec = &layout.spec;
    let deleting_for = spec.deleting_for.unwrap_or_default();
    let created = jiff::Timestamp::now();
    if spec.aws.is_orphan {
        return Ok(Built {
            uid: layout.cluster_id.to_string(),
            created,
            resources: Vec::new(),
            attached_volume: None,
            subscription: subscription.clone(),
            layout,
        });
    }
    let seeded = resources::seed(subscription, &layout, spec.lifetime());
    world.register(&layout, subscription, &seeded);

    if spec.platform == Platform::Aws && spec.dns_records {
        world.api.apply_any(&workloads::external_dns()).await?;
    }
    let hosted_cluster = create_objects(&world.api, &layout).await?;
    let namespace = &layout.control_plane_namespace;
    until(&format!("the Deployments in {namespace}"), || {
        [GUEST_API, CLUSTER_API, CONTROL_PLANE_OPERATOR, PROVIDER]
            .iter()
            .filter(|name| layout.spec.platform != Platform::None || **name != PROVIDER)
            .all(|name| {
                let deployment = world.mirror.get(Kind::DEPLOYMENT, namespace, name);
                deployment
                    .is_some_and(|deployment| deployment.condition("Available")["status"] == "True")
            })
    })
    .await?;
    world.mirror.catch_up().await?;
    if layout.spec.production {
        until(&format!("every pod in {namespace}"), || {
            production::is_available(&world.mirror, &layout)
        })
        .await?;
    }

    let built = Built {
        uid: hosted_cluster.uid().to_owned(),
        created,
        resources: seeded.resources,
        attached_volume: seeded.attached_volume,
        subscription: subscription.clone(),
        layout,
    };
    let spec = &built.layout.spec;
    built
        .rewind(world, spec.age.saturating_sub(deleting_for))
        .await?;
    for incident in &spec.incidents {
        built.suffer(world, *incident).await?;
    }
    if spec.deleting_for.is_some() {
        built.delete(world).await?;
        built.rewind(world, deleting_for).await?;
    }
    Ok(built)
}

/// Returns the HostedCluster.
async fn create_objects(api: &Api, layout: &Layout) -> Result<Value> {
    let manifests = &Manifests {
        layout,
        capi: api.capi,
    };
    api.create(Kind::NAMESPACE, manifests.namespace()).await?;
    let (hosted_cluster, ..) = try_join!(
        create_hosted_cluster(api, manifests),
        create_capi_cluster(api, manifests),
        create_controllers(api, manifests),
    )?;
    Ok(hosted_cluster)
}

async fn create_hosted_cluster(api: &Api, manifests: &Manifests<'_>) -> Result<Value> {
    let filled = |kind, object| status::filled(manifests.layout, kind, object);
    let hosted_cluster = filled(Kind::HOSTED_CLUSTER, manifests.hosted_cluster());
    let hosted_cluster = api.create(Kind::HOSTED_CLUSTER, hosted_cluster).await?;
    let pools = manifests.layout.pools.iter().map(|pool| {
        let pool = manifests.node_pool(pool, &hosted_cluster);
        (Kind::NODE_POOL, filled(Kind::NODE_POOL, pool))
    });
    // Named in openshift/hypershift `cmd/cluster/core/create.go`.
    let secrets = ["pull-secret", "etcd-encryption-key"]
        .map(|suffix| (Kind::SECRET, manifests.cli_secret(suffix)));
    create_all(api, pools.chain(secrets)).await?;
    Ok(hosted_cluster)
}

async fn create_controllers(api: &Api, manifests: &Manifests<'_>) -> Result<()> {
    let namespace = &manifests.layout.control_plane_namespace;
    create_all(
        api,
        PROVIDER_SECRETS.map(|name| {
            (
                Kind::SECRET,
                json!({"metadata": {"namespace": namespace, "name": name}}),
            )
        }),
    )
    .await?;
    let deployments = [
        manifests.cluster_api(),
        manifests.control_plane_operator(),
        manifests.provider(),
    ];
    let is_wanted = |deployment: &Value| {
        manifests.layout.spec.platform != Platform::None || deployment.name() != PROVIDER
    };
    let deployments = deployments.into_iter().filter(is_wanted);
    let deployments = deployments.map(|it| production::sized(manifests.layout, it));
    create_all(
        api,
        deployments.map(|deployment| (Kind::DEPLOYMENT, deployment)),
    )
    .await
}

async fn create_capi_cluster(api: &Api, manifests: &Manifests<'_>) -> Result<()> {
    let platform = manifests.layout.spec.platform;
    let cluster = &match platform {
        Platform::None => Value::Null,
        _ => api.create(Kind::CLUSTER, manifests.capi_cluster()).await?,
    };
    let control_plane = async {
        let (layout, kind) = (manifests.layout, Kind::HOSTED_CONTROL_PLANE);
        let control_plane = status::filled(layout, kind, manifests.hosted_control_plane(cluster));
        let control_plane = api.create(kind, control_plane).await?;
        if layout.spec.production {
            production::create(api, layout, &control_plane).await?;
        }
        let guest_api = production::sized(layout, manifests.guest_api(&control_plane));
        let private_link = (manifests.layout.spec.private_link && platform == Platform::Azure)
            .then(|| {
                (
                    Kind::AZURE_PRIVATE_LINK_SERVICE,
                    manifests.private_link(&control_plane),
                )
            });
        create_all(
            api,
            private_link
                .into_iter()
                .chain([(Kind::DEPLOYMENT, guest_api)]),
        )
        .await
    };
    let mut infrastructure = manifests.unowned();
    match platform {
        Platform::None => return control_plane.await,
        Platform::Azure => infrastructure.extend([
            (Kind::AZURE_CLUSTER, manifests.azure_cluster(cluster)),
            (
                Kind::AZURE_CLUSTER_IDENTITY,
                manifests.azure_cluster_identity(),
            ),
        ]),
        _ => infrastructure.push((
            platform.cluster_kind(),
            manifests.other_provider_cluster(cluster),
        )),
    }
    let infrastructure = create_all(api, infrastructure);
    let pools = manifests
        .layout
        .pools
        .iter()
        .map(|pool| create_machines(api, manifests, pool, cluster));
    try_join!(control_plane, infrastructure, try_join_all(pools))?;
    Ok(())
}

async fn create_machines(
    api: &Api,
    manifests: &Manifests<'_>,
    pool: &str,
    cluster: &Value,
) -> Result<()> {
    let deployment = api
        .create(
            Kind::MACHINE_DEPLOYMENT,
            manifests.machine_deployment(pool, cluster),
        )
        .await?;
    let set = &api
        .create(Kind::MACHINE_SET, manifests.machine_set(pool, &deployment))
        .await?;
    let machines = manifests
        .layout
        .machines
        .iter()
        .filter(|machine| machine.pool == pool);
    try_join_all(machines.map(|machine| async move {
        let owner = api
            .create(Kind::MACHINE, manifests.machine(machine, set))
            .await?;
        let platform = manifests.layout.spec.platform;
        let object = match platform {
            Platform::Azure => manifests.azure_machine(machine, &owner),
            _ => manifests.other_provider_machine(machine, &owner),
        };
        api.create(platform.machine_kind(), object).await
    }))
    .await?;
    Ok(())
}

pub(super) async fn create_all(
    api: &Api,
    objects: impl IntoIterator<Item = (Kind, Value)>,
) -> Result<()> {
    try_join_all(
        objects
            .into_iter()
            .map(|(kind, object)| api.create(kind, object)),
    )
    .await?;
    Ok(())
}
