//! Reads a whole subscription for `leaks scan`, by lists alone. They run side by side, and only a
//! few fields of each page are kept.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use downshift_core::azure::scan::{Item, Listing, Pointer, Sieve, short_id};
use downshift_core::azure::{ArmId, types};
use downshift_core::scan::Known;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use crate::facts::guest::{is_backup, is_data};
use crate::{Arm, ArmError, ArmResource};

const WITH_AGES: Option<&str> = Some("$expand=createdTime");
const ZONES_AT_ONCE: usize = 8;

/// A list that failed. The others are of no use without it.
#[derive(Debug, thiserror::Error)]
#[error("cannot list {what}: {why}")]
pub struct Unlisted {
    what: String,
    pub why: ArmError,
}

pub struct Reading {
    pub listing: Listing,
    /// How many groups and resources were listed.
    pub resources: usize,
    /// How many of them have an id that downshift cannot handle.
    pub skipped: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    id: String,
    name: Option<String>,
    tags: Option<BTreeMap<String, Option<String>>>,
    managed_by: Option<String>,
    #[serde(default)]
    created_time: Value,
}

/// An entry of a provider's own list.
#[derive(Deserialize)]
struct Typed<P> {
    id: String,
    #[serde(default)]
    location: String,
    properties: Option<P>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Vm {
    #[serde(default)]
    hardware_profile: Value,
    instance_view: Option<InstanceView>,
}

#[derive(Deserialize)]
struct InstanceView {
    #[serde(default)]
    statuses: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Size {
    name: String,
    number_of_cores: Option<u64>,
}

#[derive(Deserialize)]
struct Disk {
    #[serde(rename = "diskSizeGB")]
    gib: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Address {
    ip_address: Option<String>,
    #[serde(default)]
    dns_settings: Value,
}

impl Entry {
    fn item(self) -> Option<Item> {
        let mut id: ArmId = self.id.parse().ok()?;
        // Only a group's `name` is sure to be spelt as it was made.
        if let Some(name) = self
            .name
            .filter(|it| id.is_group() && it.eq_ignore_ascii_case(id.name()))
        {
            id = ArmId::group(id.subscription(), &name).ok()?;
        }
        let tags = self.tags.into_iter().flatten();
        let found = ArmResource {
            tags: tags
                .map(|(key, it)| (key, it.unwrap_or_default()))
                .collect(),
            id: id.clone(),
            etag: None,
            managed_by: self.managed_by.filter(|it| !it.is_empty()),
            created: self.created_time.as_str().and_then(ArmResource::time),
            properties: Value::Null,
        };
        let mut item = Item::new(id, &found.tags, found.managed_by.as_deref());
        (item.created, item.is_data) = (found.created, is_data(&found));
        item.is_backup = is_backup(&found);
        Some(item)
    }
}

struct Reader<'a> {
    arm: &'a Arm,
    subscription: &'a str,
}

impl Reader<'_> {
    async fn list<W: DeserializeOwned, T>(
        &self,
        path: &str,
        parameter: Option<&str>,
        slim: impl Fn(W) -> Option<T>,
    ) -> Result<Vec<T>, Unlisted> {
        let listed = self.arm.list_slim(self.subscription, path, parameter, slim);
        listed.await.map_err(|why| Unlisted {
            what: path.trim_start_matches("providers/").to_owned(),
            why,
        })
    }

    /// By each [`short_id`].
    async fn of_type<P: DeserializeOwned, T>(
        &self,
        kind: &str,
        parameter: Option<&str>,
        slim: impl Fn(P, String) -> Option<T>,
    ) -> Result<Vec<(Box<str>, T)>, Unlisted> {
        let slim = |it: Typed<P>| Some((short_id(&it.id), slim(it.properties?, it.location)?));
        self.list(&format!("providers/{kind}"), parameter, slim)
            .await
    }

    /// The other lists silently leave out what the caller may not read. This one is refused without
    /// a role on the subscription itself.
    async fn require_full_view(&self) -> Result<(), Unlisted> {
        let locks = "providers/Microsoft.Authorization/locks";
        let listed = self.list(locks, None, |_: IgnoredAny| None::<()>).await;
        listed.map(drop).map_err(|error| Unlisted {
            what: "the subscription as a whole".to_owned(),
            ..error
        })
    }

    /// Each VM's cores. A size's name does not tell them.
    async fn cores(&self) -> Result<Vec<(Box<str>, u64)>, Unlisted> {
        let size = |vm: Vm, region: String| {
            let size = vm.hardware_profile["vmSize"].as_str()?.to_lowercase();
            let is_plain =
                !region.is_empty() && region.chars().all(|it| it.is_ascii_alphanumeric());
            is_plain.then(|| (region.to_lowercase(), size))
        };
        let vms = self.of_type(types::VM, None, size).await?;
        let regions = BTreeSet::from_iter(vms.iter().map(|(_, (region, _))| region.clone()));
        let sizes = regions.into_iter().map(|region| async move {
            let path = format!("providers/Microsoft.Compute/locations/{region}/vmSizes");
            let slim = |it: Size| {
                Some((
                    (region.clone(), it.name.to_lowercase()),
                    it.number_of_cores?,
                ))
            };
            self.list(&path, None, slim).await
        });
        let sizes = HashMap::<_, _>::from_iter(try_join_all(sizes).await?.into_iter().flatten());
        let cores = |(id, size)| Some((id, *sizes.get(&size)?));
        Ok(vms.into_iter().filter_map(cores).collect())
    }

    async fn running_vcpus(&self) -> Result<HashMap<Box<str>, u64>, Unlisted> {
        let runs = |vm: Vm, _| {
            let statuses = vm.instance_view?.statuses;
            let mut codes = statuses
                .as_array()?
                .iter()
                .filter_map(|it| it["code"].as_str());
            let power = codes.find_map(|it| it.strip_prefix("PowerState/"))?;
            (power != "unknown").then_some(matches!(power, "running" | "starting"))
        };
        let states = self.of_type(types::VM, Some("statusOnly=true"), runs);
        let (cores, states) = tokio::try_join!(self.cores(), states)?;
        let cores = HashMap::<_, _>::from_iter(cores);
        let vcpus = |(id, runs): (Box<str>, bool)| {
            let vcpus = if runs { *cores.get(&id)? } else { 0 };
            Some((id, vcpus))
        };
        Ok(states.into_iter().filter_map(vcpus).collect())
    }

    async fn addresses(&self) -> Result<HashMap<String, ArmId>, Unlisted> {
        let entries = |it: Typed<Address>| {
            let (id, address) = (it.id.parse::<ArmId>().ok()?, it.properties?);
            let host = address.dns_settings["fqdn"].as_str().map(str::to_owned);
            let names = [address.ip_address, host, Some(it.id)]
                .into_iter()
                .flatten();
            Some(Vec::from_iter(
                names.map(|it| (it.to_lowercase(), id.clone())),
            ))
        };
        let path = format!("providers/{}", types::PUBLIC_IP);
        let listed = self.list(&path, None, entries).await?;
        Ok(listed.into_iter().flatten().collect())
    }

    async fn dns(&self) -> Result<(Vec<ArmId>, Vec<Pointer>), Unlisted> {
        let path = format!("providers/{}", types::PUBLIC_ZONE);
        let id = |it: Typed<IgnoredAny>| it.id.parse::<ArmId>().ok();
        let zones = self.list(&path, None, id).await?;
        let records = async |zone: &ArmId| {
            let listed =
                (self.arm).list_pointers(zone, |it, targets| Pointer::new(zone, it, targets));
            listed.await.map_err(|why| Unlisted {
                what: format!("the records of {}", zone.name()),
                why,
            })
        };
        let lists = stream::iter(zones.iter().map(records)).buffered(ZONES_AT_ONCE);
        let records = lists.try_concat().await?;
        Ok((zones, records))
    }
}

/// Fails if any list does. Of what `known` clusters have tagged, one resource a group is kept.
pub async fn read(arm: &Arm, subscription: &str, known: &Known<'_>) -> Result<Reading, Unlisted> {
    let reader = Reader { arm, subscription };
    let (resources, skipped) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let notes = Mutex::new((Sieve::default(), HashSet::new()));
    let item = |entry: Entry| {
        let group = entry.id.split('/').nth(4).map(str::to_lowercase);
        let item = entry.item();
        resources.fetch_add(1, Relaxed);
        let (sieve, partly_read) = &mut *notes.lock().unwrap_or_else(PoisonError::into_inner);
        if item.is_none() {
            skipped.fetch_add(1, Relaxed);
            partly_read.extend(group.map(String::into_boxed_str));
        }
        item.filter(|it| sieve.keeps(it, known))
    };
    let lists = async {
        tokio::try_join!(
            reader.list("resources", WITH_AGES, item),
            reader.list("resourcegroups", WITH_AGES, item),
            reader.running_vcpus(),
            reader.of_type(types::DISK, None, |it: Disk, _| it.gib),
            reader.addresses(),
            reader.dns(),
        )
    };
    // Its refusal explains any other, so it is the one to report.
    let (view, lists) = tokio::join!(reader.require_full_view(), lists);
    view?;
    let (mut items, groups, running_vcpus, disks, addresses, (zones, records)) = lists?;
    items.extend(groups);
    let (_, partly_read) = notes.into_inner().unwrap_or_else(PoisonError::into_inner);
    Ok(Reading {
        listing: Listing {
            items,
            partly_read,
            running_vcpus,
            disk_gib: disks.into_iter().collect(),
            addresses,
            zones,
            records,
        },
        resources: resources.into_inner(),
        skipped: skipped.into_inner(),
    })
}
