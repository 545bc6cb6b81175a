//! Whether an owner will bring a deleted HostedCluster back, and where to delete it instead.

use super::part::{Detail, work_in};
use super::{Layers, Part, Stack, Tier};
use crate::advice::Advice;
use crate::model::{Kind, Object, ObjectRef, names};
use crate::view::View;
use crate::warning::{Warning, WarningCode};

const ARGO_INSTANCE: &str = "argocd.argoproj.io/instance";
const FROM_GIT: &str = "Remove it from that application's source in Git first";

/// The Application in its tracking id. One that was copied from another object counts for nothing.
pub(super) fn tracked_by(cluster: &Object) -> Option<&str> {
    let (application, object) = cluster
        .annotation(names::ARGO_TRACKING_ID)?
        .split_once(':')?;
    let (kind, namespace, name) = (Kind::HOSTED_CLUSTER, &cluster.namespace, &cluster.name);
    (object == format!("{}/{kind}:{namespace}/{name}", kind.group)).then_some(application)
}

/// Helm sets the second too, so it is only a hint.
pub(super) fn instance_label(cluster: &Object) -> Option<&str> {
    (cluster.label(ARGO_INSTANCE)).or(cluster.label("app.kubernetes.io/instance"))
}

/// Where a work must be deleted, so that it stays deleted.
fn source_of(work: &Part, layers: &Layers) -> Advice {
    let id = work.keys.first().unwrap_or(&work.id.name);
    let next_step = match &work.detail {
        _ if work.applier.is_some() => format!(
            "Delete cluster {id} in Clusters Service or, if that has no record of it, its resource bundles in Maestro: a work that is deleted here comes back"
        ),
        Detail::Work {
            template: Some(set),
        } => format!("Remove it from ManifestWorkReplicaSet {set}, which makes the work"),
        _ if work.is_a_services => {
            format!("Delete cluster {id} through the service that made it, which owns the work")
        }
        _ => {
            let next_step = "Delete the work on the hub, or stop what makes it";
            return Advice::new("", next_step, layers.kubectl("delete", work));
        }
    };
    Advice::new("", next_step, None)
}

/// The same for a work that should have gone by now.
pub(super) fn source_of_lingering(work: &Part, layers: &Layers) -> Advice {
    let mut advice = source_of(work, layers);
    // Only Maestro's API tells a live bundle from a deletion that its agent missed.
    if work.applier.is_some() {
        advice.next_step += ". If a bundle already has deleted_at, Maestro's agent missed the deletion; stopping that agent to clean up halts delivery for every cluster here";
    }
    advice
}

struct Owners<'o> {
    view: &'o View<'o>,
    stack: &'o Stack,
    layers: &'o Layers,
}

/// With an empty stack, by what the HostedCluster says of itself.
pub fn warnings(view: &View, stack: &Stack, layers: &Layers) -> Vec<Warning> {
    let owners = Owners {
        view,
        stack,
        layers,
    };
    let seen = stack.owners.iter().filter_map(|it| stack.get(it));
    let mut warnings = Vec::from_iter(seen.filter_map(|it| match it.tier {
        Tier::Work => owners.work(it),
        Tier::AppliedWork => owners.applied_work(it),
        _ => owners.application(it),
    }));
    warnings.extend(owners.unseen());
    warnings
}

impl Owners<'_> {
    fn warn(&self, code: WarningCode, detail: String, advice: Advice) -> Warning {
        let name = &self.view.cluster.name;
        Warning {
            code,
            object: ObjectRef::new(&Kind::HOSTED_CLUSTER, &name.namespace, &name.name),
            detail,
            next_step: match advice.command {
                Some(command) => format!("{}: `{command}`", advice.next_step),
                None => advice.next_step,
            },
            resources: Vec::new(),
        }
    }

    fn recreated(&self, owner: &str, proviso: &str, advice: Advice) -> Warning {
        let detail = format!(
            "{owner} owns the HostedCluster, and will re-create it once it is gone{proviso}"
        );
        self.warn(WarningCode::WillBeRecreated, detail, advice)
    }

    fn work(&self, work: &Part) -> Option<Warning> {
        let target = work.target(&self.view.cluster.name);
        let is_delivered = (self.stack.applier_of(work)).is_some_and(|it| !it.is_deleting());
        // A service deletes the work only once the detach is over.
        let is_detaching = (self.stack.managed_cluster()).is_some_and(|it| it.is_deleting());
        let proviso = match work.is_deleting() {
            _ if target.is_some_and(|it| it.is_read_only) => return None,
            true if is_delivered => ", since Maestro's agent still delivers the work",
            true => return None,
            false if is_detaching && (work.applier.is_some() || work.is_a_services) => {
                ", unless its service is already deleting the cluster, as the detach suggests"
            }
            false => "",
        };
        let owner = format!("{} in {}", work.id, work.id.namespace);
        Some(self.recreated(&owner, proviso, source_of(work, self.layers)))
    }

    fn on_its_hub(&self, work: &str) -> Warning {
        let next_step =
            "Delete the cluster through the service that made it, or else that work on its hub";
        let advice = Advice::new("", next_step, None);
        let proviso = ", unless the work is being deleted";
        self.recreated(&format!("ManifestWork {work}"), proviso, advice)
    }

    fn applied_work(&self, applied: &Part) -> Option<Warning> {
        if applied.is_deleting() {
            return None;
        }
        let work = &applied.work;
        let Some(since) = applied.evicting_since else {
            let is_unseen = self.stack.work_of(applied).is_none();
            return is_unseen.then(|| self.on_its_hub(work));
        };
        let detail = format!(
            "The work agent has missed ManifestWork {work} since {since:.0}, and by default deletes the HostedCluster an hour after that"
        );
        let next_step = "To keep the cluster, restore that work on the hub";
        let advice = Advice::new("", next_step, None);
        Some(self.warn(WarningCode::WillBeEvicted, detail, advice))
    }

    fn application(&self, application: &Part) -> Option<Warning> {
        let ObjectRef {
            namespace, name, ..
        } = &application.id;
        let owner = format!("Argo CD application {name} in {namespace}");
        let advice = Advice::new("", FROM_GIT, None);
        match application.detail {
            _ if application.is_deleting() => None,
            Detail::Application { heals: true, .. } => {
                Some(self.recreated(&owner, ", since it has selfHeal", advice))
            }
            Detail::Application { syncs: true, .. } => {
                let detail = format!(
                    "{owner} has no selfHeal, but re-creates the HostedCluster when its source next changes"
                );
                Some(self.warn(WarningCode::MayBeRecreated, detail, advice))
            }
            _ => None,
        }
    }

    /// An owner that the HostedCluster names, and that is not in view.
    fn unseen(&self) -> Option<Warning> {
        let cluster = self.view.hosted_cluster?;
        if !self.stack.owners.is_empty() {
            return None;
        }
        let managers = &cluster.cluster_spec()?.managers;
        let managed_by = |prefix| managers.iter().any(|it| it.starts_with(prefix));
        let is_tracked = cluster.annotation(names::ARGO_TRACKING_ID).is_some();
        let work = cluster.owner("AppliedManifestWork").map(work_in);
        let application =
            tracked_by(cluster).or(cluster.label(ARGO_INSTANCE).filter(|_| !is_tracked));
        let by_argo = |owner: &str| {
            let advice = Advice::new("", FROM_GIT, None);
            self.recreated(owner, ", if it has selfHeal", advice)
        };
        Some(
            match (work.or(cluster.owner("ManifestWork")), application) {
                (Some(work), _) => self.on_its_hub(work),
                (_, Some(name)) => by_argo(&format!("Argo CD application {name}")),
                _ if managed_by("work-agent") => {
                    let advice = Advice::new("", "Remove it from that work first", None);
                    self.recreated("A ManifestWork", ", if the work still exists", advice)
                }
                _ if managed_by("argocd") && !is_tracked => by_argo("An Argo CD application"),
                _ => return None,
            },
        )
    }
}
