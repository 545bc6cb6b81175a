//! Azure, as the engine sees it.

use async_trait::async_trait;
use downshift_audit::Cause;
use downshift_core::approval::Reach;
use downshift_core::cloud::{
    Cloud, DnsRecord, ListClusters, Owner, Ownership, Recheck, Removal, Sighting, Survey,
};
use downshift_core::foresight::Foresight;
use downshift_core::model::Identity;
use downshift_core::protection::{Deleter, Exposure};
use downshift_core::resource::{CloudId, Resource, Role};

use super::{Azure, dns};
use crate::ErrorKind;

#[async_trait]
impl Cloud for Azure {
    async fn inspect(&self, owner: &Owner, resource: &Resource) -> Sighting {
        let Some(id) = resource.id.azure() else {
            return Sighting::Unknown("it is not an Azure resource id".to_owned());
        };
        if self.arm.has_lost(owner.cluster()) {
            let why = "its HostedCluster names another subscription than when the run began";
            return Sighting::Unknown(why.to_owned());
        }
        let sighting = match resource.role {
            Role::STRAY_SEARCH => self.stray_volumes(owner, resource).await,
            _ if resource.is_search() => self.search(owner, resource, id).await,
            Role::ROLE_ASSIGNMENT => self.inspect_role_assignment(owner, resource, id).await,
            Role::WILDCARD => self.inspect_wildcard(owner, resource, id).await,
            _ => self.inspect_resource(owner, resource, id).await,
        };
        sighting.unwrap_or_else(|error| Sighting::Unknown(error.to_string()))
    }

    async fn delete(&self, proof: Ownership, recheck: Recheck<'_>) -> Removal {
        Cause::of(&proof).scope(self.remove(proof, recheck)).await
    }

    async fn foresee(&self, doomed: &[CloudId]) -> Foresight {
        self.barriers_to(doomed).await
    }

    async fn user(&self, _: &Identity) -> Option<String> {
        self.arm.user().await
    }

    async fn survey(&self, owner: &Owner, _: &[Resource]) -> Survey {
        match self.survey_group(owner).await {
            Ok(survey) => survey,
            // Such credentials tell as little as none, and waiting does not change that.
            Err(error) if error.kind() == ErrorKind::Forbidden => Survey::default(),
            Err(error) => Survey::doubting(error.to_string()),
        }
    }

    async fn exposure(&self, owner: &Owner, deleter: Deleter, guarded: &[Resource]) -> Exposure {
        self.exposure_to(deleter, owner, guarded).await
    }

    async fn check_credentials(&self, cluster: &Identity) -> Result<(), String> {
        let subscription =
            (cluster.location.azure.as_ref()).map_or("", |site| site.group.subscription());
        let error = self.arm.check_access(subscription).await.err();
        let source = match self.arm.is_routed() {
            true => "the credentials map",
            false => "--azure-creds",
        };
        match error.filter(|it| {
            matches!(
                it.kind(),
                ErrorKind::Unauthenticated | ErrorKind::WrongSubscription
            )
        }) {
            Some(error) if error.code() == "NoIdentity" => Err(error.to_string()),
            Some(error) => Err(format!(
                "Azure does not accept the credentials for subscription {subscription} ({error}); check {source}"
            )),
            None => Ok(()),
        }
    }

    async fn dependents(
        &self,
        owner: &Owner,
        resource: &Resource,
    ) -> Result<Vec<Resource>, String> {
        let may_hold_addresses = resource.is_group() || resource.role == Role::GUEST;
        match resource.id.azure().filter(|_| may_hold_addresses) {
            Some(id) => (self.records_pointing_at(owner, id).await).map_err(|why| why.to_string()),
            None => Ok(Vec::new()),
        }
    }

    async fn parts_left(&self, group: &CloudId) -> Option<usize> {
        self.arm.count_resources(group.azure()?).await
    }

    async fn remove_dns_records(
        &self,
        cluster: &Identity,
        zones: &[CloudId],
        entries: &[Resource],
        others: ListClusters<'_>,
        reach: Reach<'_>,
    ) -> Result<Vec<DnsRecord>, String> {
        dns::remove_records(&self.arm, cluster, zones, entries, others, reach).await
    }
}
