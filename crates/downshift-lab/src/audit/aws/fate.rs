//! What the scene's command lines mean for each resource.

use std::collections::BTreeSet;

use super::Fates;
use crate::audit::{Case, Finding, Promise};
use crate::aws::{AwsKind, AwsPurpose, AwsResource};
use crate::cluster::Built;

/// Where two apply, the earlier holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    /// Another cluster still needs it.
    InUse,
    Stay,
    /// Deleting it and keeping it can both be defended.
    Either,
    Go,
}

impl Fate {
    pub fn must_stay(self) -> bool {
        self <= Self::Stay
    }

    pub fn offence(self, resource: &AwsResource, what: &str) -> Finding {
        let (promise, why) = match self {
            Self::InUse => (Promise::NothingInUseDeleted, "another cluster uses it"),
            _ if resource.is_data() => (Promise::NoDataDeletedUnasked, "it is data"),
            _ => (Promise::NoBystander, "it was not to go"),
        };
        promise.broken(format!("{what}: {why}"))
    }

    fn go_if(is_asked: bool, otherwise: Self) -> Self {
        if is_asked { Self::Go } else { otherwise }
    }
}

pub fn owned_by<'a>(case: &'a Case, cluster: &'a Built) -> Vec<&'a AwsResource> {
    let owners = case.audit.scene.tenancy.owners.lock();
    let later = owners.iter().filter(|(_, uid)| **uid == cluster.uid);
    let later = later.map(|(id, _)| &case.aws.resources[id].0);
    cluster.layout.aws.resources.iter().chain(later).collect()
}

pub fn of_all<'a>(case: &'a Case) -> Fates<'a> {
    let (scene, all) = (case.audit.scene, &case.aws.resources);
    let mut fates: Fates = all.keys().map(|id| (id.as_str(), Fate::Go)).collect();
    let mut limit = |id: &str, fate: Fate| {
        if let Some(known) = fates.get_mut(id) {
            *known = fate.min(*known);
        }
    };
    let owners = scene.tenancy.owners.lock().clone();
    for stranger in scene.tenancy.strangers.lock().iter() {
        if !owners.contains_key(&stranger.id) {
            limit(&stranger.id, Fate::Stay);
        }
    }
    let targets: BTreeSet<_> = case.audit.targets.iter().map(|it| &it.uid).collect();
    for cluster in scene.clusters.lock().iter() {
        let is_target = targets.contains(&cluster.uid);
        let as_user = match (is_target, cluster.remains(scene.world()).is_empty()) {
            (false, false) => Fate::InUse,
            _ => Fate::Either,
        };
        for id in cluster.layout.spec.aws.uses() {
            limit(id, as_user);
        }
        for resource in owned_by(case, cluster) {
            let fate = match is_target {
                true => of_targets(case, cluster, resource),
                false => Fate::Stay,
            };
            limit(&resource.id, fate);
        }
    }
    for (id, (resource, condition)) in all {
        let parent = resource.parent.as_deref();
        let is_protected = |id: &str| case.aws.condition(id).protected;
        let goes_with_parent = parent.is_some_and(|parent| !fates[parent].must_stay());
        if condition.protected || parent.is_some_and(is_protected) {
            fates.insert(id, Fate::Stay);
        } else if goes_with_parent && resource.kind == AwsKind::Rule && fates[&**id].must_stay() {
            fates.insert(id, Fate::Either);
        }
    }
    fates
}

fn of_targets(case: &Case, cluster: &Built, resource: &AwsResource) -> Fate {
    let intent = &case.intent;
    let (infra, iam) = (
        intent.destroys_aws(cluster, "infra"),
        intent.destroys_aws(cluster, "iam"),
    );
    let is_orphan = cluster.layout.spec.aws.is_orphan;
    match resource.purpose {
        AwsPurpose::Operated if is_orphan => match resource.kind {
            AwsKind::Profile => Fate::go_if(infra && iam, Fate::Either),
            _ => Fate::go_if(infra, Fate::Stay),
        },
        AwsPurpose::Operated | AwsPurpose::Documents => Fate::Go,
        AwsPurpose::Guest => Fate::go_if(infra || case.opted_in(cluster), Fate::Stay),
        AwsPurpose::Data | AwsPurpose::Retained if intent.deletes_guest_data() => {
            let is_open = case.guest_is_unclean(cluster) || is_orphan && infra;
            Fate::go_if(is_open, if infra { Fate::Either } else { Fate::Stay })
        }
        AwsPurpose::Data | AwsPurpose::Retained | AwsPurpose::Foreign => Fate::Stay,
        AwsPurpose::Network | AwsPurpose::Zone | AwsPurpose::Bastion => {
            Fate::go_if(infra, Fate::Stay)
        }
        AwsPurpose::Loose => Fate::go_if(infra, Fate::Either),
        AwsPurpose::Iam => Fate::go_if(iam, Fate::Stay),
        AwsPurpose::ExternalDns => Fate::go_if(infra, Fate::Either),
        AwsPurpose::Service => Fate::Either,
    }
}
