//! The reads that surveys make beside a group's list. A fleet's would take an eighth of the read quota,
//! so surveys that come in a crowd share two lists of the subscription. No deletion rests on those.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use downshift_core::azure::{self, ArmId, AzureSite, types};
use downshift_core::model::Identity;
use downshift_core::resource::Resource;
use downshift_schedule::Recent;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Azure;
use super::groups::protection_of;
use super::search::own_vms;
use crate::facts::{has_owner_tag, id_in, items};
use crate::{ArmError, ArmResource};

const TRUSTED_FOR: Duration = Duration::from_secs(10);
/// For fewer groups, a list of many pages would cost more than it saves.
const CROWD: usize = 4;

/// By subscription. `None` if it cannot be listed.
type Lists<T> = Recent<String, Option<Arc<HashMap<ArmId, T>>>>;

#[derive(Debug)]
pub(super) struct Overview {
    /// When each group was last asked about.
    asked: Mutex<HashMap<ArmId, Instant>>,
    protections: Lists<Option<String>>,
    far_disks: Lists<Vec<ArmId>>,
}

impl Default for Overview {
    fn default() -> Self {
        Self {
            asked: Mutex::default(),
            protections: Recent::new(TRUSTED_FOR),
            far_disks: Recent::new(TRUSTED_FOR),
        }
    }
}

impl Overview {
    /// One of `lists`, if `group` is asked about in a crowd.
    async fn shared<T>(
        &self,
        lists: &Lists<T>,
        group: &ArmId,
        list: impl Future<Output = Result<Vec<(ArmId, T)>, ArmError>>,
    ) -> Option<Arc<HashMap<ArmId, T>>> {
        let subscription = group.subscription().to_lowercase();
        let crowd = {
            let mut asked = self.asked.lock();
            asked.retain(|_, at| at.elapsed() < TRUSTED_FOR);
            asked.insert(group.clone(), Instant::now());
            let is_beside = |it: &&ArmId| it.subscription().eq_ignore_ascii_case(&subscription);
            asked.keys().filter(is_beside).take(CROWD).count()
        };
        if crowd < CROWD {
            return None;
        }
        let read =
            async { Ok::<_, ()>(list.await.ok().map(|it| Arc::new(HashMap::from_iter(it)))) };
        lists.get(subscription, Box::pin(read)).await.ok()?
    }
}

fn far_disks(vm: &ArmResource) -> Vec<ArmId> {
    let disks = items(&vm.properties["storageProfile"]["dataDisks"]);
    let disks = disks.filter_map(|it| id_in(&it["managedDisk"]));
    Vec::from_iter(disks.filter(|it| it.group_id() != vm.id.group_id()))
}

impl Azure {
    /// As [`Self::group_protection`], for a survey.
    pub(super) async fn surveyed_protection(
        &self,
        group: &ArmId,
    ) -> Result<Option<String>, ArmError> {
        let overview = &self.shared.overview;
        let list = async {
            let groups = self.arm.list_groups(group.subscription()).await?;
            Ok(Vec::from_iter(
                groups.iter().map(|it| (it.id.clone(), protection_of(it))),
            ))
        };
        let shared = overview.shared(&overview.protections, group, list).await;
        match shared.as_ref().and_then(|it| it.get(group)) {
            Some(protection) => Ok(protection.clone()),
            None => self.group_protection(group).await,
        }
    }

    /// The disks on the cluster's VMs that lie outside its group, where a StorageClass can put them.
    pub(super) async fn far_volumes(&self, cluster: &Identity) -> Result<Vec<Resource>, ArmError> {
        let Some(AzureSite { group, .. }) = &cluster.location.azure else {
            return Ok(Vec::new());
        };
        let Some(listed) = self.contents(group).await? else {
            return Ok(Vec::new());
        };
        let read = async {
            let (overview, vms) = (
                &self.shared.overview,
                Vec::from_iter(own_vms(cluster, &listed)),
            );
            let slim = |vm: ArmResource| Some((vm.id.clone(), far_disks(&vm)));
            let list = self
                .arm
                .list_in_subscription(group.subscription(), types::VM, slim);
            // Only the group's own list of VMs is refused to one who may not read them.
            if !vms.is_empty()
                && let Some(all) = overview.shared(&overview.far_disks, group, list).await
                && let Some(disks) =
                    Option::<Vec<_>>::from_iter(vms.iter().map(|it| all.get(&it.id).cloned()))
            {
                return Ok(disks.concat());
            }
            let own = |vm: ArmResource| has_owner_tag(cluster, &vm).then(|| far_disks(&vm));
            Ok(self
                .arm
                .list_in_group(group, types::VM, own)
                .await?
                .concat())
        };
        let key = (group.clone(), cluster.infra_id.clone());
        let disks = self
            .shared
            .far_volumes
            .get(key, Box::pin(read))
            .await?
            .into_iter();
        Ok(Vec::from_iter(
            disks.filter_map(|it| azure::attached_volume(cluster, it)),
        ))
    }
}
