//! Whether one resource is the cluster's to delete: by its own tags, and by what else uses it.

mod dns;
mod iam;
mod leads;
mod network;
mod shared_vpc;
mod untagged;

use downshift_core::aws::{self, Attributes, AwsId, AwsKind, Maker, Mark};
use downshift_core::cloud::{Evidence, Sighting};
use downshift_core::ledger::NOT_ASKED;
use downshift_core::model::ClusterName;
use jiff::SignedDuration;

pub(crate) use self::iam::issuers_need;
use crate::adapter::{Inquiry, Step, stop};
use crate::place::Place;
use crate::port::{By, Found, Life};
use crate::{AwsError, ErrorKind};

/// How long AWS tells callers to allow for a new resource to show in every answer.
const PROPAGATION: SignedDuration = SignedDuration::from_mins(5);

impl Inquiry<'_> {
    async fn describe(&self) -> Result<Option<Found>, AwsError> {
        let (at, kind, name) = (&self.at, self.id.kind(), self.id.name());
        let read = async { Ok(at.api.describe(&at.region, kind, By::Id, name).await?.pop()) };
        if kind != AwsKind::Provider || aws::is_issuer_of(self.cluster, name) {
            return read.await;
        }
        let if_ownerless = async {
            match read.await {
                Ok(Some(it)) if it.attributes.owners().next().is_none() => Ok(it),
                other => Err(other),
            }
        };
        let key = [at.account.clone(), name.to_owned()];
        let remembered = (self.aws.0.borrowed_providers).get(key, Box::pin(if_ownerless));
        remembered.await.map(Some).or_else(|fresh| fresh)
    }

    /// What AWS shows of it. Stops unless it is there, and not yet being deleted.
    async fn read(&self) -> Step<Attributes> {
        let (id, at) = (self.id, &self.at);
        let found = match self.describe().await {
            Err(error) if id.kind() == AwsKind::Document && self.is_out_of_reach(&error) => {
                self.require_no_neighbour(None)?;
                let why = "not checked: it would be in the management cluster's bucket; pass --aws-management-account and --aws-management-creds";
                return stop(match self.resource.is_infrastructure() {
                    // The operator has most likely deleted it, so it holds nothing up.
                    true => Sighting::Retained(why.to_owned()),
                    false => Sighting::Unknown(why.to_owned()),
                });
            }
            Err(error) if error.kind() == ErrorKind::Denied && self.is_far_bucket() => {
                return stop(self.far_bucket(&Attributes::default()));
            }
            found => found?,
        };
        let Some(found) = found else {
            return stop(self.explain_silence());
        };
        if id.kind() == AwsKind::EndpointService && !self.aws.knows_management_account() {
            self.aws
                .0
                .service_homes
                .lock()
                .insert(id.clone(), at.account.clone());
        }
        match found.life {
            Life::Ended => stop(Sighting::NotFound),
            Life::Going => stop(Sighting::Going),
            Life::Present => Ok(found.attributes),
        }
    }

    pub async fn look(&self) -> Step<Sighting> {
        let (id, at, attributes) = (self.id, &self.at, self.read().await?);
        Box::pin(self.prove(&attributes)).await?;
        Box::pin(self.require_no_loose_end(&attributes)).await?;
        if let Some(first) = self.awaited.get() {
            return Ok(Sighting::Attached(first.clone().into()));
        }
        let has_precondition = matches!(
            id.kind(),
            AwsKind::Record | AwsKind::Document | AwsKind::Profile
        );
        let volumes = (attributes.doomed_volumes.iter())
            .filter_map(|(name, _)| self.site.id_in(&at.account, AwsKind::Volume, name));
        Ok(Sighting::Ours(Evidence {
            etag: has_precondition.then(|| attributes.values.concat()),
            taken_along: Vec::from_iter(
                volumes.map(|id| (id.into(), "turn off its DeleteOnTermination")),
            ),
            ..Evidence::default()
        }))
    }

    fn is_far_bucket(&self) -> bool {
        self.id.kind() == AwsKind::Bucket && self.at.region != self.site.region
    }

    fn far_bucket(&self, it: &Attributes) -> Sighting {
        match it.protection() {
            Some(tag) => Sighting::Protected(format!("it is tagged {tag}")),
            None => Sighting::Retained(format!(
                "it is in {}, where a copy of the cluster may run; check it, and delete it by hand",
                self.at.region
            )),
        }
    }

    /// What it means that the account does not know the resource.
    fn explain_silence(&self) -> Sighting {
        let is_recent = |since| {
            let age = self.owner.now().map(|now| now.duration_since(since));
            age.is_none_or(|age| age < PROPAGATION)
        };
        let account = &self.at.account;
        let is_its_account = || {
            self.aws.knows_management_account()
                || self.aws.0.service_homes.lock().get(self.id) == Some(account)
        };
        match self.id.kind() {
            // A terminated instance shows for about an hour, so one this new has yet to show at all.
            AwsKind::Instance if self.resource.since.is_some_and(is_recent) => Sighting::Unknown(
                "AWS does not show it yet, as can happen in an instance's first five minutes; try again then".to_owned(),
            ),
            AwsKind::EndpointService if !is_its_account() => {
                let why = format!(
                    "account {account} does not have it, and may not be the management cluster's; pass --aws-management-account"
                );
                // No ledger keeps it open, and running again would not help.
                match self.owner.consent().has_no_ledger {
                    true => Sighting::Retained(why),
                    false => Sighting::Unknown(why),
                }
            }
            _ => Sighting::NotFound,
        }
    }

    async fn prove(&self, it: &Attributes) -> Step {
        use AwsKind::*;
        let kind = self.id.kind();
        if self.is_far_bucket() {
            return stop(self.far_bucket(it));
        } else if !self.site.holds(self.id) {
            return stop(Sighting::Refused(
                "it is outside the cluster's account and region".to_owned(),
            ));
        }
        self.require_no_resident().await?;
        let mark = match kind {
            Record => return self.prove_record(it).await,
            Document => return self.prove_document(it).await,
            RouteTable | Interface if it.owners().next().is_none() => {
                return self.prove_untagged(it).await;
            }
            IamRole | Profile | Provider => Box::pin(self.mark_of_iam(kind, it)).await?,
            Zone => Box::pin(self.mark_of_zone(it)).await?,
            Vpc if !it.is_owned_by(self.cluster) => return self.prove_network(it).await,
            _ => Mark::Tag,
        };
        let maker = aws::prove(self.owner, self.resource, it, mark)?;
        if !self.may_be_here(kind, self.id.name(), it) {
            return stop(Sighting::Refused(
                "HyperShift makes no such thing in the account that owns a shared VPC".to_owned(),
            ));
        }
        if maker == Maker::Controller && !matches!(kind, LaunchTemplate | Profile) {
            let (namesake, volume) = tokio::join!(
                self.require_no_namesake(&self.at),
                self.require_no_protected_volume(it)
            );
            return namesake.and(volume);
        }
        self.require_no_protected_volume(it).await?;
        self.require_no_namesake(&self.home().await?).await?;
        if it.vpc.is_none() {
            self.require_no_second_cluster().await?;
        }
        match (maker, kind) {
            (Maker::Network, _) => return self.prove_network(it).await,
            (Maker::Proxy, _) => {
                return self
                    .require_unshared_vpc(&self.at, it.vpc.as_ref())
                    .await
                    .map(drop);
            }
            (_, Instance) => return Ok(()),
            (Maker::Guest, _) if it.vpc.is_some() && self.spares_balancers().await? => {
                return stop(Sighting::Kept(NOT_ASKED.to_owned()));
            }
            _ => self.require_no_nodes().await?,
        }
        match kind {
            Volume => self.require_detached(it).await,
            TargetGroup => self.require_no_lasting_balancer(it).await,
            Zone if mark == Mark::Form => {
                self.prove_zone(it).await?;
                self.require_no_strangers_record(it).await
            }
            Zone => self.prove_zone(it).await,
            IamRole | Profile | Provider => self.prove_unused_iam(it).await,
            _ => Ok(()),
        }
    }

    /// The cluster's tag proves nothing if another cluster, or another copy of this one, has it too.
    pub async fn require_no_namesake(&self, at: &Place) -> Step {
        let is_at_home = self.id.account().is_some();
        // The management account has no endpoints of the cluster's, and grants no right to list any.
        let kinds = [AwsKind::Instance].into_iter();
        let mut listings = Vec::new();
        for kind in kinds.chain(is_at_home.then_some(AwsKind::VpcEndpoint)) {
            listings.push((
                kind,
                self.aws
                    .recently_tagged(at, kind, self.cluster, false)
                    .await?,
            ));
        }
        let tagged = (listings.iter()).flat_map(|(kind, listing)| {
            listing
                .iter()
                .map(|it| (*kind, it.id.as_str(), &it.attributes))
        });
        aws::objection(self.owner, tagged, is_at_home).map_or(Ok(()), stop)
    }

    async fn require_no_protected_volume(&self, instance: &Attributes) -> Step {
        if self.id.kind() != AwsKind::Instance {
            return Ok(());
        }
        let found = self
            .aws
            .protected_volume(&self.at, self.cluster, self.id.name(), instance);
        found.await?.map_or(Ok(()), |(id, tag)| {
            stop(Sighting::Refused(format!(
                "volume {id} would go with it, and is tagged {tag}; turn off that volume's DeleteOnTermination"
            )))
        })
    }

    /// What lies in no VPC could as well belong to a cluster with the same infraID in another one.
    async fn require_no_second_cluster(&self) -> Step {
        let home = self.home().await?;
        let mut lists = vec![(&home, AwsKind::Instance)];
        // Beside a shared VPC, the cluster's own account may rightly have a second one.
        if self.is_in_vpc_owners_account() {
            lists.push((&self.at, AwsKind::Vpc));
        } else if !self.site.shares_a_vpc() {
            lists.push((&home, AwsKind::Vpc));
        }
        for (at, kind) in lists {
            let listing = self
                .aws
                .recently_tagged(at, kind, self.cluster, false)
                .await?;
            if let Some(vpc) = listing
                .iter()
                .find_map(|it| it.attributes.foreign_vpc(self.cluster))
            {
                return stop(Sighting::Retained(format!(
                    "another cluster, in {vpc}, has the same infraID"
                )));
            }
        }
        Ok(())
    }

    fn is_own_node(&self, Found { attributes, .. }: &Found) -> bool {
        attributes.is_node(self.cluster) && attributes.foreign_vpc(self.cluster).is_none()
    }

    /// A node shows that some copy of the cluster still runs, and needs all that the guest has.
    async fn require_no_nodes(&self) -> Step {
        let (home, mut node) = (self.home().await?, None);
        for fresh in [false, true] {
            let instances = self
                .aws
                .recently_tagged(&home, AwsKind::Instance, self.cluster, fresh)
                .await?;
            node = (instances.iter().find(|it| self.is_own_node(it))).map(|it| it.id.clone());
            if node.is_none() {
                break;
            }
        }
        node.map_or(Ok(()), |node| {
            self.waits_for(&home, AwsKind::Instance, &node)
        })
    }

    async fn require_detached(&self, volume: &Attributes) -> Step {
        for instance in volume.linked(AwsKind::Instance) {
            match self.at.get(AwsKind::Instance, instance).await? {
                Some(it) if self.is_own_node(&it) => {
                    self.waits_for(&self.at, AwsKind::Instance, instance)?;
                }
                Some(_) => {
                    return stop(Sighting::Retained(format!(
                        "it is attached to {instance}, which is not a node of the cluster"
                    )));
                }
                None => {}
            }
        }
        Ok(())
    }

    /// AWS would refuse for as long as the balancer stays, and the cluster would stay with it.
    async fn require_no_lasting_balancer(&self, targets: &Attributes) -> Step {
        let kind = AwsKind::Balancer;
        for id in targets.linked(kind) {
            let Some(found) = self.at.get(kind, id).await? else {
                continue;
            };
            let balancer = self.part(&self.at, kind, id)?;
            if !matches!(
                aws::prove(self.owner, &balancer, &found.attributes, Mark::Tag),
                Ok(Maker::Guest)
            ) {
                return stop(Sighting::Retained(format!(
                    "load balancer {id} uses it, and stays"
                )));
            }
        }
        Ok(())
    }

    /// It cannot go before this other resource of the cluster's.
    fn waits_for(&self, at: &Place, kind: AwsKind, name: &str) -> Step {
        match self.site.id_in(&at.account, kind, name) {
            Some(id) => self.goes_after(id),
            None => stop(Sighting::Unknown(format!(
                "AWS lists the malformed id {name:?}"
            ))),
        }
    }

    /// A run asks again once `first` has gone. A plan cannot, so it makes the rest of the proof now.
    fn goes_after(&self, first: AwsId) -> Step {
        if !self.owner.consent().is_plan {
            return stop(Sighting::Attached(first.into()));
        }
        self.awaited.get_or_init(|| first);
        Ok(())
    }

    /// Another HostedCluster whose spec shows that it uses the resource, which is in `vpc`.
    fn neighbour_using(&self, vpc: Option<&str>) -> Option<&ClusterName> {
        let mut neighbours = self.owner.neighbours().iter();
        Some(
            &neighbours
                .find(|it| aws::uses(it, self.cluster, self.id, vpc))?
                .name,
        )
    }

    fn require_no_neighbour(&self, vpc: Option<&str>) -> Step {
        let what = vpc.map_or("it", |_| "the VPC");
        let in_use = |name| stop(Sighting::InUse(format!("HostedCluster {name} uses {what}")));
        self.neighbour_using(vpc).map_or(Ok(()), in_use)
    }
}
