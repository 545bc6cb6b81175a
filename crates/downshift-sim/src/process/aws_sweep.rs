//! The sweep of `deprovision aws`, wired as the command line wires it.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use downshift_aws::Aws;
use downshift_core::aws::sweep::{self, Criteria};
use downshift_core::aws::{self, AwsKind};
use downshift_core::ledger::Record;
use downshift_core::model::Identity;
use downshift_engine::{Engine, Settling};
use downshift_kube::{ApiServer, KubeError};

use super::Process;
use crate::auditor;
use crate::world::ZONE;
use crate::world::aws::REGION;

async fn everyone(process: &Process) -> Result<Vec<Arc<Identity>>, KubeError> {
    let objects = process.all_hosted_clusters().await?;
    let identities = objects.iter().filter_map(|it| it.identity());
    Ok(identities.cloned().map(Arc::new).collect())
}

pub(super) async fn run(
    engine: &Engine<Process>,
    cloud: &Aws,
    how: &Settling<'_>,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    let (process, home) = (&engine.kube, cloud.own_site(REGION).await?);
    let now = process.world.now();
    let criteria = Criteria {
        made_before: now - Duration::from_hours(1),
        expired_before: now,
        spared_vpcs: &[],
        has_every_region: true,
    };
    let before = everyone(process).await?;
    let exists = |infra_id: &str| before.iter().any(|it| it.infra_id == infra_id);
    let regions = cloud.regions(&home).await?;
    let all = cloud.all_tagged(&home, &regions, &exists).await?;
    let everyone = [before, everyone(process).await?].concat();
    let records = engine.ledger.list().await?.records;
    for (infra_id, parts) in sweep::by_infra_id(&all) {
        let mut cluster = sweep::identity(&home, infra_id, &parts);
        cluster.base_domain = ZONE.to_owned();
        let is_in_hand = |it: &Record| {
            it.cluster.infra_id == infra_id && it.has_infrastructure() && !it.is_of(&cluster)
        };
        if records.iter().any(is_in_hand)
            || sweep::assess(&cluster, &parts, &everyone, &criteria).is_err()
        {
            continue;
        }
        let (cluster, lent) = cloud.with_network(&cluster, &parts, &criteria).await?;
        let parts = Vec::from_iter(parts.into_iter().chain(&lent));
        if sweep::assess(&cluster, &parts, &everyone, &criteria).is_err() {
            continue;
        }
        let mut searches = cluster.rules().guest_searches(&cluster);
        for kind in [AwsKind::TaggedInfrastructure, AwsKind::TaggedIam] {
            searches.extend(aws::infrastructure(&cluster, kind));
        }
        let page = engine.ledger.page(&cluster);
        let mut record = Record::open(cluster.clone(), now);
        record.cluster.gone_since = Some(now);
        record.add(searches.clone());
        page.reload().await?;
        let receipt = page.update(&record, |it| it.reopen(&searches)).await?;
        let settled = engine.settle_record(receipt.record(), how).await;
        auditor::settled(process, &settled);
        if settled.iter().any(|it| it.has_failed) {
            (process.world.lock()).count("sweeps that took a second round");
        }
    }
    Ok(())
}
