//! Proofs of ownership. An id comes from a spec or from the ledger, so it is only a claim; what
//! counts is what Azure says about the resource.

use std::sync::Arc;

use downshift_core::azure::{self, ArmId, DerivedGroups, types};
use downshift_core::cloud::{GuestCleanup, Owner, Sighting};
use downshift_core::ledger::LEFT_BY_GUEST;
use downshift_core::model::Identity;
use downshift_core::resource::{CloudId, Resource, Role};
use serde_json::Value;

use crate::ArmResource;
use crate::facts::guest::{self, CSI_TAG, GuestTags, guest_tags, is_service_load_balancer};
use crate::facts::{has_any_provider_tag, has_owner_tag, id_in, items, nics_of};

pub(super) const SUCCESSORS: &str = "it was made after the cluster had gone";
const BACKUP: &str = "it looks like a backup tool's snapshot, which downshift never deletes";
/// The SOA, `api-*` and `oauth-*`.
const BASE_DOMAIN_RECORDS: u64 = 3;

/// `Err` is what was seen in place of a proof. Under any other name, cargo-mutants would not try
/// replacing each proof with `Ok`.
type Result<T = ()> = std::result::Result<T, Box<Sighting>>;

fn require(holds: bool, otherwise: &str) -> Result {
    if holds {
        Ok(())
    } else {
        Err(Sighting::Refused(otherwise.to_owned()).into())
    }
}

fn keep(why: String) -> Result {
    Err(Sighting::Kept(why).into())
}

fn retain(why: &str) -> Result {
    Err(Sighting::Retained(why.to_owned()).into())
}

/// What to say of a resource that a protection tag keeps.
pub(super) fn protected(resource: &Resource, why: String) -> Sighting {
    // Infrastructure that someone chose to keep is no leak; a machine left running is.
    match resource.is_infrastructure() && resource.found_through.is_none() {
        true => Sighting::Protected(why),
        false => Sighting::Refused(why),
    }
}

pub(super) struct Claim<'c> {
    pub owner: &'c Owner,
    pub resource: &'c Resource,
    pub found: &'c ArmResource,
    /// A private zone's links.
    pub links: &'c [ArmResource],
}

impl Claim<'_> {
    /// On success, the parts of the resource that must be recorded before it goes.
    pub fn prove(&self) -> Result<Vec<Resource>> {
        let is_successors = self.cluster().was_gone_by(self.found.created);
        require(!is_successors, SUCCESSORS)?;
        match self.resource.role {
            Role::VM => self.vm(),
            Role::NIC => self.nic(),
            Role::PUBLIC_IP => self.tagged(types::PUBLIC_IP),
            Role::AVAILABILITY_SET => self.availability_set(),
            Role::DISK | Role::CLAIMED_DISK | Role::VM_DISK => self.disk(),
            Role::GUEST | Role::POSSIBLY_GUEST | Role::ATTACHED_VOLUME => self.guest(),
            Role::NAMED => self.named(),
            Role::PRIVATE_ENDPOINT => self.private_endpoint(),
            Role::PRIVATE_ZONE_LINK | Role::PRIVATE_ZONE => self.private_dns(),
            Role::PRIVATE_LINK_SERVICE => self.private_link_service(),
            Role::DERIVED_GROUP | Role::NAMED_GROUP => self.group(),
            Role::SWEPT_GROUP => require(false, "only a sweep can tell that it has no owner"),
            _ => require(false, "nothing proves it to be the cluster's"),
        }?;
        self.unprotected()?;
        match self.resource.role {
            Role::VM => return Ok(self.disks()),
            _ if self.id().is_group() => {}
            _ => self.unattached()?,
        }
        Ok(Vec::new())
    }

    fn unprotected(&self) -> Result {
        match self.found.protection() {
            Some(tag) => Err(protected(self.resource, format!("it is tagged {tag}")).into()),
            None => Ok(()),
        }
    }

    fn in_own_subscription(&self) -> Result {
        let subscription = self.home().map_or("", ArmId::subscription);
        require(
            self.id().subscription().eq_ignore_ascii_case(subscription),
            "it is in another subscription",
        )
    }

    fn cluster(&self) -> &Identity {
        self.owner.cluster()
    }

    fn id(&self) -> &ArmId {
        &self.found.id
    }

    fn home(&self) -> Option<&ArmId> {
        self.cluster()
            .location
            .azure
            .as_ref()
            .map(|site| &site.group)
    }

    fn at_home(&self) -> Result {
        require(
            self.home() == Some(&self.id().group_id()),
            "it is outside the HostedCluster's own group",
        )
    }

    fn of_type(&self, kind: &str) -> Result {
        require(
            self.id().is_a(kind),
            "it is not the kind of resource that it is recorded as",
        )
    }

    fn tagged(&self, kind: &str) -> Result {
        self.of_type(kind)?;
        self.at_home()?;
        require(
            has_owner_tag(self.cluster(), self.found),
            "it lacks the cluster's ownership tag",
        )
    }

    fn vm(&self) -> Result {
        self.tagged(types::VM)?;
        if let Some(inherited) = self.owner.inherited(self.id().name(), self.found.created) {
            return Err(inherited.into());
        }
        let storage = &self.found.properties["storageProfile"];
        let name = self.id().name().to_lowercase();
        let disks = items(&storage["dataDisks"]).map(|disk| (disk, &disk["managedDisk"]));
        self.takes_only("volume", disks, |disk| {
            disk.starts_with(&format!("{name}_"))
        })?;
        let nics = nics_of(self.found);
        let is_own = |nic: &str| {
            let number = nic.strip_prefix(&format!("{name}-nic"));
            number.is_some_and(|it| it.is_empty() || it.starts_with('-'))
        };
        self.takes_only("NIC", nics.map(|nic| (&nic["properties"], nic)), is_own)
    }

    /// A VM's disks whose owner only the VM can tell: its OS disk, and the guest's volumes.
    fn disks(&self) -> Vec<Resource> {
        let storage = &self.found.properties["storageProfile"];
        let os_disk = id_in(&storage["osDisk"]["managedDisk"]);
        let os_disk = os_disk.map(|id| self.resource.reveals(id, Role::VM_DISK));
        let own = format!("{}_", self.id().name().to_lowercase());
        let is_asked = self.owner.consent().guest_cleanup == GuestCleanup::Unfinished;
        let volumes = items(&storage["dataDisks"])
            .filter_map(|disk| id_in(&disk["managedDisk"]))
            .filter(|disk| is_asked && !disk.name().to_lowercase().starts_with(&own))
            .filter_map(|disk| azure::attached_volume(self.cluster(), disk));
        os_disk.into_iter().chain(volumes).collect()
    }

    fn nic(&self) -> Result {
        self.tagged(types::NIC)?;
        let name = self.id().name().to_lowercase();
        let own = name.rsplit_once("-nic").map(|(vm, _)| format!("pip-{vm}"));
        let addresses = items(&self.found.properties["ipConfigurations"])
            .map(|it| &it["properties"]["publicIPAddress"])
            .map(|address| (&address["properties"], address));
        self.takes_only("public IP", addresses, |it| own.as_deref() == Some(it))
    }

    /// Azure deletes an attachment along with its host if told to, and asks for no proof. Each comes
    /// as its options and its reference; `is_own` is given its name in lower case.
    fn takes_only<'v>(
        &self,
        noun: &str,
        attachments: impl Iterator<Item = (&'v Value, &'v Value)>,
        is_own: impl Fn(&str) -> bool,
    ) -> Result {
        let is_own =
            |id: ArmId| id.group_id() == self.id().group_id() && is_own(&id.name().to_lowercase());
        let mut taken = attachments.filter(|(options, _)| options["deleteOption"] == "Delete");
        require(
            taken.all(|(_, reference)| id_in(reference).is_some_and(is_own)),
            &format!("an attached {noun} is set to be deleted with it; detach that first"),
        )
    }

    fn availability_set(&self) -> Result {
        self.tagged(types::AVAILABILITY_SET)?;
        match self.found.properties["virtualMachines"].as_array() {
            Some(members) if !members.is_empty() => Err(Sighting::Shared.into()),
            _ => Ok(()),
        }
    }

    /// Checked last, so that "attached" also says that all else is in order.
    fn unattached(&self) -> Result {
        let nic_of = self.found.properties["virtualMachine"]["id"].as_str();
        match self.found.managed_by.as_deref().or(nic_of) {
            Some(vm) => {
                let vm = vm
                    .parse()
                    .map_or_else(|_| CloudId::Opaque(vm.to_owned()), CloudId::Azure);
                Err(Sighting::Attached(vm).into())
            }
            None => Ok(()),
        }
    }

    fn disk(&self) -> Result {
        self.of_type(types::DISK)?;
        if self.resource.role == Role::VM_DISK {
            return self.in_own_subscription();
        }
        self.at_home()?;
        require(
            self.found.tag(CSI_TAG).is_none(),
            "it is a volume of the guest's",
        )?;
        let tagged = has_owner_tag(self.cluster(), self.found);
        require(
            tagged || !has_any_provider_tag(self.found),
            "it carries another cluster's ownership tag",
        )?;
        require(
            tagged || self.resource.role == Role::DISK,
            "only an editable field names it",
        )
    }

    fn guest(&self) -> Result {
        let was_attached = self.resource.role == Role::ATTACHED_VOLUME;
        match self.resource.role {
            Role::ATTACHED_VOLUME => self.of_type(types::DISK).and(self.in_own_subscription())?,
            Role::POSSIBLY_GUEST => self.in_own_subscription()?,
            _ => self.at_home()?,
        }
        let is_in_reach = was_attached || self.at_home().is_ok();
        let is_proved = match guest_tags(self.cluster(), self.found) {
            GuestTags::Ours => is_in_reach,
            GuestTags::Anonymous => {
                was_attached || (self.resource.role == Role::GUEST && self.owner.has_own_group())
            }
            GuestTags::TakenOver => {
                return keep("its Service tag was removed, which makes it yours".to_owned());
            }
            GuestTags::None if was_attached => {
                return keep(
                    "it was attached to a machine, but the guest did not make it".to_owned(),
                );
            }
            GuestTags::None => {
                let is_balancer = is_service_load_balancer(self.cluster(), self.id());
                require(is_balancer, "it lacks the guest's tags")?;
                is_in_reach
            }
        };
        // Here, since by the rule for data it would be a leak.
        if let Some(tag) = self.found.protection() {
            return Err(Sighting::Protected(format!("it is tagged {tag}")).into());
        }
        let consent = self.owner.consent();
        let is_backup = guest::is_backup(self.found);
        match consent.guest_cleanup {
            GuestCleanup::Succeeded => keep(LEFT_BY_GUEST.to_owned()),
            _ if is_backup && consent.guest_data => keep(BACKUP.to_owned()),
            _ if is_backup => retain(&format!(
                "{BACKUP}; `downshift leaks forget` drops this entry"
            )),
            _ if !is_proved => retain(
                "possibly this cluster's: its tags name no cluster, and the group is not this one's alone; \
                 delete or keep it by hand, then run `downshift leaks forget`",
            ),
            _ if guest::is_data(self.found) && !consent.guest_data => retain(
                "the guest's data, which may be meant to stay; `downshift leaks settle --delete-guest-data` \
                 deletes it, and `downshift leaks forget` keeps it",
            ),
            _ => Ok(()),
        }
    }

    fn unused_by_others(&self) -> Result {
        match self.owner.neighbour_using(self.id()) {
            Some(other) => keep(format!("HostedCluster {} uses it", other.name)),
            None => Ok(()),
        }
    }

    fn is_derived(&self, id: &ArmId) -> bool {
        let derived = azure::named_resources(self.cluster())
            .into_iter()
            .chain(azure::private_dns(self.cluster()));
        derived.into_iter().any(|(derived, _)| derived == *id)
    }

    fn named(&self) -> Result {
        require(
            self.is_derived(self.id()),
            "its name is not derived from the cluster's",
        )?;
        self.unused_by_others()
    }

    /// Every cluster calls its endpoints the same, so only the service behind one tells whose it is.
    fn private_endpoint(&self) -> Result {
        self.of_type(types::PRIVATE_ENDPOINT)?;
        self.at_home()?;
        let lists = [
            "privateLinkServiceConnections",
            "manualPrivateLinkServiceConnections",
        ];
        let connections = (lists.into_iter()).flat_map(|list| items(&self.found.properties[list]));
        let services: Vec<_> = connections
            .filter_map(|c| c["properties"]["privateLinkServiceId"].as_str())
            .collect();
        // A service is named by its id, or by an alias that begins with its name.
        let is_ours = |service: &&str| {
            let name = service
                .rsplit('/')
                .next()
                .and_then(|last| last.split('.').next());
            azure::is_own_service_name(self.cluster(), name.unwrap_or_default())
        };
        if services.iter().any(is_ours) || self.owner.has_own_group() {
            return Ok(());
        }
        require(
            !services.is_empty(),
            "nothing shows which cluster it serves",
        )?;
        keep("it leads to another cluster's private link service".to_owned())
    }

    fn private_dns(&self) -> Result {
        let cluster = self.cluster();
        let zone = self.id().segments().nth(7).unwrap_or_default();
        let is_base_domain = zone.eq_ignore_ascii_case(azure::link_domain(cluster));
        // An AzurePrivateLinkService can be edited to name any zone, so its word counts only in a
        // group that holds nothing but the cluster's.
        let stated = match self.owner.has_own_group() && !self.resource.is_infrastructure() {
            true => azure::base_domain_dns(cluster, zone),
            false => Vec::new(),
        };
        let is_ours = |id: &ArmId| self.is_derived(id) || stated.iter().any(|(it, _)| it == id);
        if !is_ours(self.id()) && self.resource.is_infrastructure() {
            return retain(
                "possibly this cluster's: it has its name, but no link shows its infraID; delete or keep it by hand, then run `downshift leaks forget`",
            );
        }
        require(
            is_ours(self.id()),
            "its name is not derived from the cluster's",
        )?;
        self.unused_by_others()?;
        let shares_zone = |other: &&Arc<Identity>| {
            let same_group = other
                .location
                .azure
                .as_ref()
                .is_some_and(|site| Some(&site.group) == self.home());
            same_group && (is_base_domain || other.name.name == cluster.name.name)
        };
        if let Some(other) = self.owner.neighbours().iter().find(shares_zone) {
            return keep(format!("HostedCluster {} shares the zone", other.name));
        }
        if self.links.iter().any(|link| !is_ours(&link.id)) {
            return keep("another network is linked to it".to_owned());
        }
        let records = self.found.properties["numberOfRecordSets"]
            .as_u64()
            .unwrap_or_default();
        if is_base_domain && records > BASE_DOMAIN_RECORDS && !self.owner.has_own_group() {
            return keep("it holds records that are not the cluster's".to_owned());
        }
        Ok(())
    }

    fn private_link_service(&self) -> Result {
        let cluster = self.cluster();
        self.of_type(types::PRIVATE_LINK_SERVICE)?;
        require(
            azure::is_own_service_name(cluster, self.id().name()),
            "its name is not derived from the clusterID",
        )?;
        let tag = format!("kubernetes.io_cluster_{}", cluster.name.name);
        require(
            self.found.tag(&tag) == Some("owned"),
            "it lacks the cluster's ownership tag",
        )?;
        let contested = self
            .owner
            .neighbours()
            .iter()
            .any(|other| other.cluster_id.eq_ignore_ascii_case(&cluster.cluster_id));
        require(!contested, "another HostedCluster has the same clusterID")
    }

    fn group(&self) -> Result {
        let is_ours = match self.resource.role {
            Role::NAMED_GROUP => self.home() == Some(self.id()),
            _ => {
                DerivedGroups::of(self.cluster()).is_some_and(|derived| derived.contains(self.id()))
            }
        };
        require(is_ours, "it was not made for the cluster")?;
        // A twin makes this a leak to look into, rather than a group that is rightly shared.
        if self.owner.twin().is_none() {
            self.unused_by_others()
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests;
