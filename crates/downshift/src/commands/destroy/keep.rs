//! `destroy cluster PLATFORM --keep-cloud-resources`, which is the same on every platform.

use downshift_core::model::Platform;
use downshift_core::plan::Destroy;

use super::{Common, Destruction, On, Unsupported, plain};
use crate::engine::{Clouds, find};
use crate::exit::{Failure, Result};
use crate::{handover, ui};

/// What such a platform swallows may include `--dry-run`.
fn without_flags(platform: Platform, unsupported: &Unsupported) -> Result<Platform> {
    match unsupported.flags.first() {
        Some(flag) => Err(Failure::bad_input(format_args!(
            "--keep-cloud-resources does not take {flag}"
        ))),
        None => Ok(platform),
    }
}

pub async fn run(common: Common, on: &On) -> Result {
    let cleans_guest = common.destroy_cloud_resources == Some(true);
    let mut flags = vec![("--destroy-cloud-resources", cleans_guest)];
    let platform = match on {
        On::Azure(azure) => {
            flags.extend(azure.deleting_flags());
            Platform::Azure
        }
        #[cfg(feature = "aws")]
        On::Aws(_) => Platform::Aws,
        #[cfg(not(feature = "aws"))]
        On::Aws(rest) => without_flags(Platform::Aws, rest)?,
        On::Powervs(rest) => without_flags(Platform::PowerVs, rest)?,
        On::None => Platform::None,
        On::Agent => Platform::Agent,
        On::Kubevirt => Platform::KubeVirt,
        On::Gcp => Platform::Gcp,
        On::Openstack => Platform::OpenStack,
    };
    handover::check_flags(&common.ladder, &flags)?;
    let Destruction {
        common,
        procedure,
        name,
        batch,
        survey,
    } = Destruction::start(common, || Ok(Clouds::new(None))).await?;

    let infra_id = common.infra_id.as_deref();
    let mut jobs = Vec::new();
    for cluster in find(&batch.engine, &batch.records, &name, infra_id) {
        if let Some(asked) = infra_id.filter(|it| **it != cluster.infra_id) {
            return Err(Failure::bad_input(format_args!(
                "{name} has infraID {}, not {asked}, so it may be a later cluster of that name",
                cluster.infra_id
            )));
        }
        plain::check(&cluster, platform)?;
        let mut job = common.ladder.job(cluster);
        job.policy.destroy = Some(Destroy {
            guest_cleanup: false,
            finalizer: false,
        });
        jobs.push(job);
    }
    if jobs.is_empty() {
        ui::note(format_args!(
            "{name}: no such HostedCluster, and nothing is left of one"
        ));
    }
    survey.warn(&batch, &jobs);
    handover::run(&batch, jobs, &procedure).await
}
