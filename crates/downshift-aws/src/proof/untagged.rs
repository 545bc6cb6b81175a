//! The IAM and zones of a cluster that was created before 4.23. In place of a tag, each needs the form
//! that HyperShift's command line gives it, and a tie to the cluster besides its name.

use std::sync::Arc;

use downshift_core::aws::AwsKind::*;
use downshift_core::aws::untagged::{self, Form};
use downshift_core::aws::{Attributes, AwsKind, Mark, iam};
use downshift_core::cloud::Sighting;
use downshift_core::model::Identity;
use tokio::time::Instant;

use super::iam::trusts;
use crate::ErrorKind;
use crate::adapter::{Inquiry, Step, stop};
use crate::place::Place;
use crate::port::{By, Found};

/// A leak, unless its owner has said that it is to stay.
fn doubt<T>(it: &Attributes, why: impl std::fmt::Display) -> Step<T> {
    stop(match it.protection() {
        Some(tag) => Sighting::Protected(format!("it is tagged {tag}")),
        None => Sighting::Retained(format!(
            "it is not tagged as the cluster's, and {why}; delete it by hand if it is unused"
        )),
    })
}

impl Inquiry<'_> {
    /// What shows that a role, a profile or a provider was made for the cluster. The cluster's own tag
    /// does not: `create iam` never sets it, and a customer may.
    pub(crate) async fn mark_of_iam(&self, kind: AwsKind, it: &Attributes) -> Step<Mark> {
        let infra_id = &self.cluster.infra_id;
        let is_karpenters = kind == Profile && iam::is_karpenters_profile(infra_id, &it.name);
        if it.is_from_create(self.cluster) || (is_karpenters && it.is_owned_by(self.cluster)) {
            return Ok(Mark::Tag);
        } else if let Some(other) = it.owners().find(|owner| owner != infra_id) {
            return stop(Sighting::Kept(format!("it is tagged for {other}")));
        }
        let is_in_spec = iam::infra_id_in(kind, &it.name) == Some(infra_id)
            && (self.site.id_in(&self.at.account, kind, &it.name))
                .is_some_and(|id| iam::is_named_by(self.cluster, &id));
        match untagged::form_of_iam(self.cluster, kind, it) {
            Form::AsCreated => {}
            Form::Unrelated if !is_in_spec => {
                let why = "nothing shows that `create iam` made it for the cluster, so it may be shared or the customer's";
                return stop(Sighting::Kept(why.to_owned()));
            }
            _ => return doubt(it, "has the name that `create iam` gives but not the form"),
        }
        if let Some(vpc) = &self.site.vpc
            && self.serves_a_customer(it, vpc).await?
        {
            return doubt(it, format!("whoever brought {vpc} may have made it too"));
        }
        if kind == Provider {
            self.require_no_customers_role(it).await?;
        } else if (kind == Profile || iam::is_workers(&it.name)) && !self.was_left_for_others() {
            let roles = self.at.list(IamRole, By::Nothing, "").await?;
            let dates_it =
                |role: &Found| untagged::was_made_with(self.cluster, &role.attributes, it);
            if !roles.iter().any(dates_it) {
                return doubt(it, "no role that `create iam` made with it is left");
            }
        }
        Ok(Mark::Form)
    }

    /// Whoever made the components' roles made their provider.
    async fn require_no_customers_role(&self, provider: &Attributes) -> Step {
        let mut roles = self.at.list(IamRole, By::Nothing, "").await?;
        roles.retain(|Found { attributes: it, .. }| {
            trusts(it, &provider.name)
                && untagged::serves_a_component(it)
                && untagged::made_for(IamRole, it).is_none()
        });
        for Found { id, .. } in roles {
            let role = self.at.get(IamRole, &id).await?;
            if role.is_some_and(|it| !it.attributes.is_from_create(self.cluster)) {
                return doubt(
                    provider,
                    format!("{id}, which `create iam` did not make so, trusts it"),
                );
            }
        }
        Ok(())
    }

    /// `zone` is whole.
    pub(super) async fn mark_of_zone(&self, zone: &Attributes) -> Step<Mark> {
        let (name, keep) = (&zone.name, |why| stop(Sighting::Kept(why)));
        match zone.owners().next() {
            _ if zone.is_taken => return keep("it is a public zone".to_owned()),
            _ if zone.is_owned_by(self.cluster) => return Ok(Mark::Tag),
            Some(other) => return keep(format!("it is tagged for {other}")),
            None if self.is_untagged_zone(zone).await? => return Ok(Mark::Form),
            None => {}
        }
        let is_named = untagged::has_derived_name(self.cluster, zone);
        // Then no name can be told from the cluster's.
        let lacks_domain = self.cluster.uid.is_none() && self.cluster.base_domain.is_empty();
        let may_be_ours = match self.site.vpc.as_deref() {
            Some(own) if is_named => zone.linked(Vpc).any(|it| it == own),
            Some(own) => lacks_domain && zone.made.is_some() && zone.linked(Vpc).eq([own]),
            None => is_named && !self.serves_another_cluster(zone).await?,
        };
        match may_be_ours {
            true => doubt(
                zone,
                format!("nothing else shows that {name} is the cluster's alone"),
            ),
            false => keep(format!(
                "{name} is not tagged as the cluster's, and neither its name nor serving its VPC is proof"
            )),
        }
    }

    async fn serves_another_cluster(&self, zone: &Attributes) -> Step<bool> {
        let mut there = self.network().await?;
        for (vpc, region) in zone.linked(Vpc).zip(&zone.values) {
            there.region.clone_from(region);
            let found = match there.get(Vpc, vpc).await {
                Err(error) if error.kind() == ErrorKind::Denied => None,
                found => found?,
            };
            let is_anothers = |owner: &str| owner != self.cluster.infra_id;
            if found.is_some_and(|it| it.attributes.owners().any(is_anothers)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Such a record has only what was proved before, and lacks the names and roles that proved it.
    fn was_left_for_others(&self) -> bool {
        self.cluster.maker_namespace.is_some()
    }

    /// Whether a whole zone has the form, and serves only the VPC that was made for the cluster.
    async fn is_untagged_zone(&self, zone: &Attributes) -> Step<bool> {
        let Some(vpc) = self.site.vpc.as_ref() else {
            return Ok(false);
        };
        if !untagged::may_be_from_create(zone) || !zone.linked(Vpc).eq([vpc]) {
            return Ok(false);
        } else if self.was_left_for_others() || untagged::has_derived_name(self.cluster, zone) {
            return Ok(!self.serves_a_customer(zone, vpc).await?);
        }
        let is_lodgers = |it: &Arc<Identity>| untagged::has_derived_name(it, zone);
        if !untagged::may_be_zone_of(self.cluster, zone)
            || self.owner.neighbours().iter().any(is_lodgers)
        {
            return Ok(false);
        }
        // A command line that tags the VPC so would have tagged its zones.
        let network = self.network().await?;
        Ok(network
            .get(Vpc, vpc)
            .await?
            .is_none_or(|Found { attributes: it, .. }| {
                it.is_vpc_of(self.cluster) && !it.is_from_create(self.cluster)
            }))
    }

    /// With only the cluster's records in it, nothing of anyone's is lost even if the form misleads.
    pub(super) async fn require_no_strangers_record(&self, zone: &Attributes) -> Step {
        if zone.is_empty {
            return Ok(());
        }
        let records = (self.at.api.records_since(self.id.name(), Instant::now())).await?;
        let is_strange = |it: &&Found| {
            let kind = it.id.split('/').nth(1).unwrap_or_default();
            !untagged::belongs_in(self.cluster, zone, kind, &it.attributes.name)
        };
        records.iter().find(is_strange).map_or(Ok(()), |it| {
            let name = &it.attributes.name;
            doubt(
                zone,
                format!("holds {name}, which no controller of the cluster writes"),
            )
        })
    }

    /// The ids of the zones, in any account, that serve the cluster's VPC.
    pub(crate) async fn zones_serving_vpc(&self) -> Step<Vec<String>> {
        let Some(vpc) = &self.site.vpc else {
            return Ok(Vec::new());
        };
        let network = self.network().await?;
        match network.list(Zone, By::Vpc, vpc).await {
            Err(_) if network.get(Vpc, vpc).await?.is_none() => Ok(Vec::new()),
            zones => Ok(zones?.into_iter().map(|it| it.id).collect()),
        }
    }

    /// For a search: whether a zone of `at` is the cluster's, by its tag or by its form.
    pub(crate) async fn has_zone(&self, at: &Place, id: &str, zone: &Attributes) -> Step<bool> {
        let is_alike = |it: &Attributes| untagged::may_be_zone_of(self.cluster, it);
        let Some(vpc) = self.site.vpc.as_ref().filter(|_| is_alike(zone)) else {
            return Ok(zone.is_owned_by(self.cluster));
        };
        let read = async {
            let mut alike = at.list(Zone, By::Nothing, "").await?;
            alike.retain(|it| is_alike(&it.attributes));
            // One request spares reading those of all the account's clusters.
            let is_named = |it: &Found| untagged::has_derived_name(self.cluster, &it.attributes);
            if !alike.iter().all(is_named) {
                let serving = self.zones_serving_vpc().await?;
                alike.retain(|it| is_named(it) || serving.contains(&it.id));
            }
            let mut own = Vec::new();
            for Found { id, .. } in alike {
                if let Some(it) = at.get(Zone, &id).await?
                    && self.is_untagged_zone(&it.attributes).await?
                {
                    own.push(id);
                }
            }
            Step::Ok(Arc::from(own))
        };
        let key = [&at.account, vpc, &self.cluster.infra_id].map(String::clone);
        let own = self.aws.0.untagged_zones.get(key, Box::pin(read)).await?;
        Ok(own.iter().any(|it| it == id))
    }
}
