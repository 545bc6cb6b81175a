//! `destroy infra aws` and then `destroy iam aws`, wired as the command line wires them.

use downshift_aws::{AwsError, Wanted};
use downshift_core::aws::{self, AwsKind, NO_NAMESPACE};
use downshift_core::ledger::Record;
use downshift_core::model::{ClusterName, Identity};
use downshift_engine::Standalone;
use tokio_util::sync::CancellationToken;

use super::Process;
use crate::auditor;
use crate::world::ZONE;
use crate::world::aws::REGION;

pub(super) async fn run(process: &Process, stop: &CancellationToken) -> Result<(), AwsError> {
    let (world, first) = (&process.world, &process.world.scenario.clusters[0]);
    // A user adds flags when told to, and does not take them away again.
    let has_all_flags = world.is_calm() || !world.scenario.has(|it| it.lacks_flags);
    let name = if has_all_flags {
        first.name
    } else {
        first.infra_id
    };
    let named = Identity {
        infra_id: first.infra_id.to_owned(),
        base_domain: ZONE.to_owned(),
        ..Identity::named(ClusterName::new(NO_NAMESPACE, name))
    };
    for wanted in [Wanted::Network, Wanted::IamOnly] {
        let cloud = process.aws(has_all_flags);
        let cluster = cloud.locate(named.clone(), REGION, wanted).await?;
        let mut record = Record::open(cluster.clone(), world.now());
        if wanted == Wanted::Network {
            record.add(aws::infrastructure(&cluster, AwsKind::TaggedInfrastructure));
            record.add(cluster.rules().guest_searches(&cluster));
        } else if cloud.running_node(&cluster).await?.is_none() {
            record.add(aws::infrastructure(&cluster, AwsKind::TaggedIam));
        } else {
            break;
        }
        let mut alone = Standalone::new(Vec::new(), Vec::new(), process.command.delete_guest_data);
        let clock = world.clone();
        alone.clock = Box::new(move || clock.now());
        let settled = alone.settle(&cloud, &record, Some(&|_| {}), stop).await;
        auditor::settled(process, &settled);
        auditor::destroyed_by_flags(world, &settled, wanted == Wanted::IamOnly);
    }
    Ok(())
}
