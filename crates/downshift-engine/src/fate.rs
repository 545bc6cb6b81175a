//! What became of each resource that a run set out to settle.

use std::collections::{HashMap, HashSet};

use downshift_core::cloud::{Contents, Findings, Verdict};
use downshift_core::resource::{CloudId, Resource, Role};

pub struct Settled {
    pub resource: Resource,
    pub fate: Fate,
    /// Whether it was to go and did not, or could not be read, as opposed to waiting for the user's word.
    pub has_failed: bool,
    /// Whether the cloud did not say if it is there.
    pub is_unverified: bool,
    pub contents: Contents,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fate {
    Deleted,
    WouldDelete,
    /// It had gone already, or it was a search and has been made.
    Absent,
    Kept(String),
    /// Its entry stays open.
    Left(String),
}

/// `withheld` says why a resource was only looked at.
pub(crate) fn fates(
    resources: Vec<Resource>,
    findings: &Findings,
    deleted: &HashSet<CloudId>,
    withheld: &HashMap<CloudId, String>,
    dry_run: bool,
) -> Vec<Settled> {
    let would_go =
        |id: &CloudId| dry_run && findings.is_deletable(id) && !withheld.contains_key(id);
    // A dry run finds what the machines share still in use.
    let doomed_holders: HashSet<_> = (resources.iter())
        .filter(|it| would_go(&it.id))
        .map(|it| it.holder.clone())
        .collect();
    let fate = |resource: &Resource| {
        let (id, group) = (&resource.id, resource.id.container());
        match findings.verdict(id) {
            _ if resource.role == Role::UNVERIFIABLE => Fate::Left(
                "downshift cannot check it; once it is gone, run `downshift leaks forget`"
                    .to_owned(),
            ),
            Some(Verdict::Searched) => Fate::Absent,
            Some(Verdict::Absent(_)) => {
                match deleted.contains(id) || group.is_some_and(|it| deleted.contains(&it)) {
                    true => Fate::Deleted,
                    false => Fate::Absent,
                }
            }
            Some(Verdict::Kept(why) | Verdict::Protected(why) | Verdict::InUse(why)) => {
                Fate::Kept(why.clone())
            }
            Some(Verdict::Unknown(why) | Verdict::Retained(why)) => Fate::Left(why.clone()),
            Some(_) if withheld.contains_key(id) => Fate::Left(withheld[id].clone()),
            _ if would_go(id) || group.as_ref().is_some_and(would_go) => Fate::WouldDelete,
            Some(Verdict::Shared) if doomed_holders.contains(&resource.holder) => Fate::WouldDelete,
            Some(Verdict::Present(why)) => Fate::Left(why.clone()),
            Some(Verdict::Shared) => Fate::Left("other machines still use it".to_owned()),
            _ => Fate::Left("the run ended before it was confirmed gone".to_owned()),
        }
    };
    let settled = |resource: Resource| Settled {
        fate: fate(&resource),
        has_failed: findings
            .verdict(&resource.id)
            .is_some_and(|it| it.problem().is_some()),
        is_unverified: matches!(
            findings.verdict(&resource.id),
            None | Some(Verdict::Unknown(_))
        ),
        contents: Contents {
            all: findings.contents_of(&resource.id).to_vec(),
            data: findings.data_in(&resource.id).to_vec(),
        },
        resource,
    };
    resources.into_iter().map(settled).collect()
}
