//! What a group's tags and contents have to say about deleting it, or anything in it.

use std::sync::Arc;

use downshift_core::azure::{self, ArmId, types};
use downshift_core::cloud::{Contents, Evidence, Owner, Sighting};
use downshift_core::model::Identity;
use downshift_core::resource::CloudId;

use super::Azure;
use super::ownership::SUCCESSORS;
use super::search::inherited;
use crate::arm::Sought;
use crate::facts::guest::is_data;
use crate::facts::signs_in_as;
use crate::{ArmError, ArmResource, Lookup};

pub(super) fn protection_of(group: &ArmResource) -> Option<String> {
    let tag = group.protection()?;
    Some(format!("group {} is tagged {tag}", group.id.name()))
}

impl Azure {
    /// A group's top-level resources. `None`: the group is proved gone.
    pub(super) async fn contents(
        &self,
        group: &ArmId,
    ) -> Result<Option<Arc<[ArmResource]>>, ArmError> {
        let read = async { Ok(self.arm.list_resources(group).await?.map(Arc::from)) };
        self.shared.contents.get(group.clone(), read).await
    }

    /// Why nothing in the group may be deleted.
    pub(super) async fn group_protection(&self, group: &ArmId) -> Result<Option<String>, ArmError> {
        let read = async {
            Ok(match self.arm.get(group).await? {
                Lookup::Found(found) => protection_of(&found),
                Lookup::NotFound | Lookup::GroupNotFound => None,
            })
        };
        self.shared.protection.get(group.clone(), read).await
    }

    /// The last part of a group's proof. Azure deletes all that it holds, and asks about none of it.
    pub(super) async fn inspect_contents(
        &self,
        owner: &Owner,
        found: ArmResource,
    ) -> Result<Sighting, ArmError> {
        // A young group can be denied by one replica and shown by the next.
        let Some(contents) = self.contents(&found.id).await? else {
            return Ok(Sighting::Going);
        };
        if let Some((held, tag)) = contents.iter().find_map(|it| Some((it, it.protection()?))) {
            let name = held.id.name();
            return Ok(Sighting::Protected(format!(
                "it holds {name}, which is tagged {tag}"
            )));
        }
        for zone in contents
            .iter()
            .map(|it| &it.id)
            .filter(|it| it.is_a(types::PUBLIC_ZONE))
        {
            let needs = |other: &&Arc<Identity>| {
                azure::domains(other)
                    .iter()
                    .any(|it| azure::serves(zone.name(), it))
            };
            if let Some(user) = owner.neighbours().iter().find(needs) {
                let (zone, user) = (zone.name(), &user.name);
                return Ok(Sighting::Kept(format!(
                    "it holds zone {zone}, which HostedCluster {user} uses"
                )));
            }
        }
        for identity in contents.iter().filter(|it| it.id.is_a(types::IDENTITY)) {
            let Lookup::Found(identity) = self.arm.get(&identity.id).await? else {
                continue;
            };
            let uses = |other: &&Arc<Identity>| {
                other
                    .location
                    .azure
                    .as_ref()
                    .is_some_and(|it| signs_in_as(it, &identity))
            };
            if let Some(user) = owner.neighbours().iter().find(uses) {
                let (identity, user) = (identity.id.name(), &user.name);
                return Ok(Sighting::Kept(format!(
                    "it holds identity {identity}, which HostedCluster {user} uses"
                )));
            }
        }
        if let Some(inherited) = inherited(owner, &contents) {
            return Ok(inherited);
        }
        if let Some(new) = contents
            .iter()
            .find(|it| owner.cluster().was_gone_by(it.created))
        {
            return Ok(Sighting::Refused(format!(
                "it holds {}, and {SUCCESSORS}",
                new.id.name()
            )));
        }
        self.arm.require_sight(&found.id, Sought::All).await?;
        let data = contents.iter().filter(|it| is_data(it));
        let contents = Contents {
            all: contents.iter().map(|it| it.id.clone().into()).collect(),
            data: data.map(|it| CloudId::from(it.id.clone())).collect(),
        };
        Ok(Sighting::Ours(Evidence {
            etag: found.etag,
            contents,
            ..Evidence::default()
        }))
    }

    /// Gives `found` its age where only a list tells it. Returns whether the list had it.
    pub(super) async fn date(&self, found: &mut ArmResource) -> Result<bool, ArmError> {
        let listed = match found.id.is_group() {
            true => self.arm.list_groups(found.id.subscription()).await?.into(),
            false => self
                .contents(&found.id.group_id())
                .await?
                .unwrap_or_default(),
        };
        // A zone's link is as old as the zone, at most.
        let entries = listed.iter().filter(|it| found.id.is_within(&it.id));
        let ages: Vec<_> = entries.map(|it| it.created).collect();
        found.created = ages.iter().copied().flatten().max();
        Ok(!ages.is_empty())
    }
}
