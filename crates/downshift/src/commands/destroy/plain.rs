//! The platforms on which `create cluster` makes no infrastructure.

use downshift_core::model::{Identity, Platform};
use downshift_core::plan::{Destroy, Policy};

use super::{Common, find};
use crate::batch::{self, Batch, Chosen};
use crate::engine::{Clouds, Job};
use crate::exit::{Failure, Result};
use crate::ui;

/// What to run for a cluster on this platform.
pub fn advice(platform: Platform) -> String {
    let word = platform.as_str().to_lowercase();
    match platform {
        Platform::Aws | Platform::PowerVs => format!(
            "run `hypershift destroy cluster {word}`, which also removes its network and IAM, \
             and beside it `downshift unstick NAME` once the cluster is deleting"
        ),
        Platform::IbmCloud | Platform::Unknown => "run `downshift destroy cluster none`".to_owned(),
        _ => format!("run `downshift destroy cluster {word}`"),
    }
}

fn check(cluster: &Identity, asked: Platform) -> Result<()> {
    let (name, platform) = (&cluster.name, cluster.platform);
    match platform {
        _ if platform == asked => Ok(()),
        // What is left of a cluster may no longer say what it ran on.
        Platform::Unknown if cluster.uid.is_none() => Ok(()),
        Platform::IbmCloud | Platform::Unknown if asked == Platform::None => Ok(()),
        _ => Err(Failure::bad_input(format_args!(
            "{name} is on platform {platform}, not {asked}; {}",
            advice(platform)
        ))),
    }
}

pub async fn run(common: Common, platform: Platform) -> Result {
    let name = common.cluster_name()?;
    let kube = common.kube.connect().await?;
    let (engine, records) =
        batch::start(kube, &common.kube.ledger, Clouds::new(None), &common.ladder).await?;

    let mut clusters = find(&engine, &records, &name, common.infra_id.as_deref());
    match (clusters.as_slice(), &common.infra_id) {
        ([], Some(infra_id)) => clusters.push(Identity {
            infra_id: infra_id.clone(),
            platform,
            ..Identity::named(name)
        }),
        ([], None) => ui::note(format_args!(
            "{name}: no such HostedCluster, and nothing of it in the ledger; if its Secrets remain, pass --infra-id"
        )),
        _ => {}
    }
    let destroy = Destroy {
        guest_cleanup: common.destroy_cloud_resources,
        // Upstream has an empty infrastructure step there, and so waits for the HostedCluster's end.
        finalizer: platform == Platform::OpenStack,
    };
    let mut jobs = Vec::new();
    for cluster in clusters {
        check(&cluster, platform)?;
        jobs.push(Job {
            cluster,
            policy: Policy {
                destroy: Some(destroy),
                ..common.ladder.policy()
            },
            stall_after: common.ladder.stall.stall_after,
            gives_up: true,
            teardown: None,
        });
    }
    let batch = Batch::check(
        engine,
        jobs,
        &records,
        Chosen::ByName,
        common.consent.dry_run,
    )
    .await?;
    batch
        .see_through(&common.consent, Chosen::ByName, common.output.output)
        .await
}
