//! What a saved plan lets a run delete. It only ever takes away: all that it allows is proved again.

use std::collections::HashSet;

use crate::model::{Identity, ObjectRef};
use crate::resource::CloudId;

#[derive(Debug, Default)]
pub struct Approval {
    pub clusters: Vec<Approved>,
    pub resources: HashSet<CloudId>,
    /// The names of the clusters, gone or not, of which it lists any resource.
    pub owners: HashSet<String>,
    /// What its steps are about. Only the layers above are held to this: a cluster's own objects go with it.
    pub objects: HashSet<ObjectRef>,
    /// Each third party's finalizer or hook, with the object that has it.
    pub finalizers: HashSet<(String, ObjectRef)>,
    /// The clusters, by name, whose deletion would now take more than the plan has. Their own
    /// controllers would not spare it, so they are not touched at all.
    pub outgrown: HashSet<String>,
}

#[derive(Debug)]
pub struct Approved {
    pub name: String,
    pub infra_id: String,
    pub uid: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Unapproved {
    #[error("it is not in the plan")]
    New,
    #[error("deleting it would now take more than the plan has; plan again")]
    Outgrown,
}

/// How far a clean-up that finds its own work may go.
#[derive(Debug, Clone, Copy)]
pub enum Reach<'a> {
    DryRun,
    All,
    Within(&'a Approval),
}

impl Approval {
    /// A resource takes those nested in it along. A group answers for nothing: its contents are listed.
    pub fn allows(&self, id: &CloudId) -> bool {
        self.resources.contains(id) || id.parent().is_some_and(|it| self.allows(&it))
    }

    /// Why `id` may not be deleted with these contents.
    pub fn objection(&self, id: &CloudId, contents: &[CloudId]) -> Option<String> {
        match contents.iter().find(|it| !self.allows(it)) {
            _ if !self.allows(id) => Some(Unapproved::New.to_string()),
            new => Some(format!(
                "it holds {}, which is not in the plan",
                new?.name()
            )),
        }
    }

    pub fn allows_stripping(&self, finalizer: &str, object: &ObjectRef) -> bool {
        (self.finalizers).contains(&(finalizer.to_owned(), object.clone()))
    }

    /// A cluster that only leftovers tell of has no UID.
    pub fn has_cluster(&self, name: &str, infra_id: &str, uid: Option<&str>) -> bool {
        self.clusters.iter().any(|it| {
            let is_another = it.uid.as_deref().zip(uid).is_some_and(|(a, b)| a != b);
            it.name == name && it.infra_id == infra_id && !is_another
        })
    }

    /// For a cluster that has no objects, and would enter the ledger whole.
    pub fn has_orphan(&self, name: &str) -> bool {
        self.owners.contains(name) && !self.outgrown.contains(name)
    }

    pub fn bars(&self, cluster: &Identity) -> Option<Unapproved> {
        let name = cluster.name.to_string();
        match self.has_cluster(&name, &cluster.infra_id, cluster.uid.as_deref()) {
            false => Some(Unapproved::New),
            true => self
                .outgrown
                .contains(&name)
                .then_some(Unapproved::Outgrown),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ClusterName;

    const GROUP: &str = "/subscriptions/s/resourceGroups/g";

    fn id(path: &str) -> CloudId {
        CloudId::parse(&format!("{GROUP}{path}"))
    }

    #[test]
    fn a_group_goes_only_with_the_contents_that_were_listed() {
        let zone = id("/providers/Microsoft.Network/privateDnsZones/z");
        let link = id("/providers/Microsoft.Network/privateDnsZones/Z/virtualNetworkLinks/l");
        let disk = id("/providers/Microsoft.Compute/disks/new");
        let approval = Approval {
            resources: [id(""), zone.clone()].into(),
            ..Approval::default()
        };
        assert!(approval.allows(&link) && !approval.allows(&disk));
        assert_eq!(
            approval.objection(&id(""), std::slice::from_ref(&zone)),
            None
        );
        assert_eq!(
            approval.objection(&id(""), &[zone, disk]).as_deref(),
            Some("it holds new, which is not in the plan")
        );
        assert!(approval.objection(&id("2"), &[]).is_some());
    }

    #[test]
    fn a_later_cluster_of_the_same_name_is_not_the_one_that_was_approved() {
        let mut approval = Approval::default();
        approval.clusters.push(Approved {
            name: "clusters/demo".to_owned(),
            infra_id: "demo-x7".to_owned(),
            uid: Some("1".to_owned()),
        });
        let cluster = |infra_id: &str, uid: Option<&str>| Identity {
            infra_id: infra_id.to_owned(),
            uid: uid.map(str::to_owned),
            ..Identity::named(ClusterName::new("clusters", "demo"))
        };
        assert_eq!(approval.bars(&cluster("demo-x7", Some("1"))), None);
        assert_eq!(approval.bars(&cluster("demo-x7", None)), None);
        for later in [cluster("demo-x7", Some("2")), cluster("demo-k2", None)] {
            assert_eq!(approval.bars(&later), Some(Unapproved::New));
        }
        approval.outgrown.insert("clusters/demo".to_owned());
        let barred = approval.bars(&cluster("demo-x7", None));
        assert_eq!(barred, Some(Unapproved::Outgrown));
    }
}
