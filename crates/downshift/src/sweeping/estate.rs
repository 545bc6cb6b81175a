//! The management clusters that share a subscription or an account. The first is worked on; all of them protect.

use downshift_core::azure::{DerivedGroups, sweep};
use downshift_core::cloud;
use downshift_core::ledger::Record;
use downshift_core::model::{Identity, Object};
use downshift_core::scan::Management;
use downshift_kube::{Kube, Ledger, Target};
use futures::future::try_join_all;
use parking_lot::Mutex;

use crate::args::{self, Contexts, LedgerArgs};
use crate::engine::Engine;
use crate::exit::{Failure, Result};

struct Site {
    /// Goes before an error; empty if there is only one context.
    label: String,
    kube: Kube,
    ledger: Ledger,
}

pub struct Estate {
    sites: Vec<Site>,
    /// Never forgets within a run: this run may finish a destroy, which drops its record.
    reserved: Mutex<Vec<Identity>>,
}

impl Site {
    async fn clusters(&self) -> Result<Vec<Object>, String> {
        let listed = self.kube.hosted_clusters(None).await;
        listed.map_err(|error| format!("{}{error}", self.label))
    }

    /// An unreadable record may be a migrated cluster's, so it is an error.
    async fn records(&self) -> Result<Vec<Record>, String> {
        let listing = self.ledger.list().await;
        let listing = listing.map_err(|error| format!("{}the ledger: {error}", self.label))?;
        match listing.unreadable.first() {
            Some(why) => Err(format!("{}{why}", self.label)),
            None => Ok(listing.records),
        }
    }
}

/// Whether an unfinished destroy means to leave the cluster's main group standing.
fn preserves_group(record: &Record) -> bool {
    let site = record.cluster.location.azure.as_ref();
    record.destroy.is_some()
        && site.is_some_and(|it| record.entry(&it.group.clone().into()).is_none())
}

impl Estate {
    pub async fn connect(contexts: &Contexts) -> Result<Self> {
        Self::of(&contexts.targets(), &contexts.ledger).await
    }

    /// `targets` is not empty.
    pub async fn of(targets: &[Target], ledger: &LedgerArgs) -> Result<Self> {
        let is_alone = targets.len() == 1;
        let sites = targets.iter().map(|target| async move {
            let label = match target.context.as_ref().filter(|_| !is_alone) {
                Some(name) => format!("context {name}: "),
                None => String::new(),
            };
            let kube = args::connect(target).await;
            let kube = kube.map_err(|why| match label.strip_suffix(": ") {
                Some(context) => why.about(context),
                None => why,
            })?;
            Ok::<_, Failure>(Site {
                ledger: ledger.on(&kube),
                label,
                kube,
            })
        });
        Ok(Self {
            sites: try_join_all(sites).await?,
            reserved: Mutex::default(),
        })
    }

    pub fn kube(&self) -> &Kube {
        &self.sites[0].kube
    }

    /// The first is the one that is worked on.
    pub fn contexts(&self) -> Vec<(Kube, Ledger)> {
        let context = |it: &Site| {
            (
                it.kube.clone(),
                Ledger::new(&it.kube, it.ledger.namespace()),
            )
        };
        self.sites.iter().map(context).collect()
    }

    /// Tells the engine of the other contexts.
    pub fn configure(&self, engine: &Engine) {
        engine.configure(|options| {
            options.other_contexts = self.contexts().into_iter().skip(1).collect()
        });
    }

    /// Notes the groups that `records` mean to keep.
    pub fn reserve(&self, records: &[Record]) {
        let mut reserved = self.reserved.lock();
        for record in records {
            let keeps_groups = record.is_withheld() || preserves_group(record);
            if keeps_groups && !reserved.contains(&record.cluster) {
                reserved.push(record.cluster.clone());
            }
        }
    }

    /// Everything that can own a group or a record, read now.
    pub async fn owners(&self) -> Result<Vec<sweep::Owner>, String> {
        // The clusters come first: one that goes in between has its record by then.
        let objects = try_join_all(self.sites.iter().map(Site::clusters)).await?;
        for records in try_join_all(self.sites.iter().map(Site::records)).await? {
            self.reserve(&records);
        }
        let owner = |object: &Object| {
            Some(sweep::Owner {
                deleting: object.is_deleting(),
                ..sweep::Owner::of(object.identity()?)
            })
        };
        let reserved = self.reserved.lock();
        // With no subscription, these do not pass for proof that the kubeconfig is the right one.
        let recorded = reserved.iter().map(|cluster| sweep::Owner {
            subscription: None,
            deleting: true,
            ..sweep::Owner::of(cluster)
        });
        let present = objects.iter().flatten().filter_map(owner);
        Ok(present.chain(recorded).collect())
    }

    /// What each management cluster has, read now.
    pub async fn read(&self) -> Result<Vec<Management>, String> {
        let read = async |site: &Site| {
            // The clusters come first: one that goes in between has its record by then.
            let objects = site.clusters().await?;
            Ok::<_, String>(Management {
                clusters: objects
                    .iter()
                    .filter_map(Object::identity)
                    .cloned()
                    .collect(),
                records: site.records().await?,
            })
        };
        try_join_all(self.sites.iter().map(read)).await
    }

    /// The clusters that the first context's engine cannot see: the other contexts' HostedClusters,
    /// and the migrated ones in their ledgers.
    pub async fn elsewhere(&self) -> Result<Vec<Identity>, String> {
        claimants(&self.sites[1..], |record| record.held).await
    }

    /// The other contexts' NodePools, which may name another cluster's profile or security group.
    #[cfg(feature = "aws")]
    pub async fn other_pools(&self) -> Result<Vec<Pools>, String> {
        let read = async |site: &Site| {
            let pools = fleet_with_pools(&site.kube).await;
            pools.map_err(|why| format!("{}{why}", site.label))
        };
        // The engine watches the first context's, which only have to be readable.
        let all = try_join_all(self.sites.iter().map(read)).await?;
        Ok(all.into_iter().skip(1).collect())
    }

    /// Every HostedCluster, and every cluster whose record says to leave it alone.
    #[cfg(feature = "aws")]
    pub async fn everyone(&self) -> Result<Vec<Identity>, String> {
        claimants(&self.sites, Record::is_withheld).await
    }
}

#[cfg(feature = "aws")]
type Pools = std::sync::Arc<downshift_kube::Fleet>;

/// Fails unless it has every NodePool. They are watched, since one can begin to borrow during a run.
#[cfg(feature = "aws")]
pub async fn fleet_with_pools(kube: &Kube) -> Result<Pools, String> {
    use downshift_core::model::Kind;
    use downshift_kube::{Fleet, Upkeep};
    let fleet = Fleet::open(kube, Upkeep::Watch, None).await;
    if let Some(why) = fleet.inventory().gap(&Kind::NODE_POOL, "") {
        return Err(format!("cannot list the NodePools: {why}"));
    }
    Ok(fleet.into())
}

async fn claimants(sites: &[Site], counts: fn(&Record) -> bool) -> Result<Vec<Identity>, String> {
    let objects = try_join_all(sites.iter().map(Site::clusters)).await?;
    let records = try_join_all(sites.iter().map(Site::records)).await?;
    let recorded = records.iter().flatten().filter(|record| counts(record));
    let clusters = objects.iter().flatten().filter_map(Object::identity);
    Ok(clusters
        .chain(recorded.map(|it| &it.cluster))
        .cloned()
        .collect())
}

/// A cluster of another context that would lose something if `cluster` were destroyed. Its `record`
/// may hold a group that an earlier destroy was told to delete.
pub fn rival(
    cluster: &Identity,
    record: Option<&Record>,
    elsewhere: &[Identity],
) -> Option<Identity> {
    let owner = cloud::Owner::new(cluster, elsewhere);
    let groups = DerivedGroups::of(cluster).map(|groups| [groups.main, groups.vnet, groups.nsg]);
    let recorded = record.into_iter().flat_map(Record::open_entries);
    let recorded =
        recorded.filter_map(|entry| entry.resource.id.azure().filter(|id| id.is_group()));
    let mut doomed = groups.iter().flatten().chain(recorded);
    let user = || doomed.find_map(|id| owner.neighbour_using(id));
    owner.twin().or_else(user).cloned()
}

#[cfg(test)]
mod tests {
    use downshift_core::azure::{ArmId, AzureSite};
    use downshift_core::model::ClusterName;
    use downshift_core::platform::Teardown;

    use super::*;

    #[test]
    fn a_group_that_an_earlier_destroy_named_is_spared_for_another_contexts_cluster() {
        let [ours, theirs] = ["ours", "theirs"].map(|name| Identity {
            uid: Some(name.into()),
            platform: downshift_core::model::Platform::Azure,
            infra_id: format!("{name}-x7"),
            location: AzureSite::in_group(ArmId::group("s", "shared").unwrap()).into(),
            ..Identity::named(ClusterName::new("clusters", name))
        });
        let rival_after = |named_group| {
            let choices = Teardown {
                named_group,
                ..Teardown::default()
            };
            let mut record = Record::open(ours.clone(), jiff::Timestamp::UNIX_EPOCH);
            record.add(
                ours.rules()
                    .infrastructure(&cloud::Owner::new(&ours, []), &choices),
            );
            rival(&ours, Some(&record), std::slice::from_ref(&theirs))
        };
        assert_eq!(rival_after(None), None);
        assert_eq!(rival_after(Some("shared".into())).as_ref(), Some(&theirs));
    }
}
