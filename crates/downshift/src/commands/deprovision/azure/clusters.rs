//! Chooses the clusters of the first phase.

use downshift_azure::sweep::Settings;
use downshift_core::azure::sweep::Patterns;
use downshift_core::ledger::{DestroyIntent, Record};
use downshift_core::model::{Identity, Layer, Platform};
use downshift_core::platform::Teardown;

use super::Args;
use crate::batch::Batch;
use crate::commands::destroy::azure;
use crate::engine::TeardownJob;
use crate::exit::Result;
use crate::sweeping::estate;

/// Why this command leaves a stale cluster alone.
fn objection(
    cluster: &Identity,
    record: Option<&Record>,
    elsewhere: &[Identity],
) -> Option<String> {
    if cluster.platform != Platform::Azure {
        return Some(format!("it is on platform {}, not Azure", cluster.platform));
    }
    let rival = estate::rival(cluster, record, elsewhere)?.name;
    Some(format!(
        "HostedCluster {rival} of another context has its infraID or uses its groups"
    ))
}

/// The DNS sweep finds a record by its key. A cluster whose name has none takes its records along,
/// unless a namesake in another context may own them.
fn needs_own_dns_cleanup(cluster: &Identity, patterns: &Patterns, elsewhere: &[Identity]) -> bool {
    let names = |it: &Identity| [Some(it.name.name.clone()), it.base_domain_prefix.clone()];
    let ours = Vec::from_iter(names(cluster).into_iter().flatten());
    let mut theirs = elsewhere.iter().flat_map(names).flatten();
    !ours.iter().all(|name| patterns.has_key(name)) && !theirs.any(|name| ours.contains(&name))
}

/// `elsewhere` are the clusters of the other contexts.
pub async fn admit(
    batch: &mut Batch,
    args: &Args,
    stale: &[Identity],
    elsewhere: &[Identity],
    sweep: Option<&Settings>,
) -> Result<()> {
    let engine = &batch.engine;
    // The credentials are no mistake if they fit any cluster, even a young one.
    let credentials_fit = engine.clouds.map.is_none()
        && (engine.fleet.inventory().all_of(Layer::HostedCluster))
            .filter_map(|object| object.identity())
            .any(|cluster| {
                cluster.platform == Platform::Azure && engine.clouds.of(cluster).is_ok()
            });
    let (mut jobs, mut left_alone) = (Vec::new(), Vec::new());
    for cluster in stale {
        let no_cloud = engine.clouds.of(cluster).err().filter(|_| credentials_fit);
        let record = batch.record_of(cluster);
        let objection = objection(cluster, record, elsewhere);
        if let Some(why) = objection.or(no_cloud.map(|why| why.to_string())) {
            left_alone.push((cluster.clone(), why));
            continue;
        }
        let dns_zones = sweep
            .filter(|sweep| needs_own_dns_cleanup(cluster, &sweep.patterns, elsewhere))
            .map_or_else(Vec::new, Settings::zone_ids);
        let teardown = TeardownJob {
            choices: Teardown {
                dns_zone_group: args.dns_zone_rg_name.clone(),
                ..Teardown::default()
            },
            intent: DestroyIntent {
                dns_zones,
                keeps_guest_resources: false,
            },
            yields_to_earlier: true,
            time_limit: None,
        };
        let earlier = record.and_then(|record| record.destroy.as_ref());
        let guest_cleanup = earlier.is_none_or(|earlier| !earlier.keeps_guest_resources);
        let job = azure::job(
            cluster.clone(),
            &args.common.ladder,
            guest_cleanup,
            teardown,
        );
        jobs.push(job);
    }
    batch.admit(jobs, args.common.is_dry_run()).await?;
    for (cluster, why) in left_alone {
        batch.skip(cluster, why);
    }
    Ok(())
}
