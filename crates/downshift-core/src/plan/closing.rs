//! The work that no object in the tree asks for: leaks, infrastructure, and the end of a destroy.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::action::is_cleared;
use super::finish::{at_stake, doomed_home, inspect_home, operators_last_work, settle_step};
use super::{Change, CleanupTask, Plan, Policy, Release, Rung, Situation, Step};
use crate::cloud::Verdict;
use crate::diagnosis::{self, Node};
use crate::graph::Place;
use crate::ledger::Entry;
use crate::model::{Layer, Object, names};
use crate::resource::{Resource, Role};
use crate::view::View;
use crate::{finalizer, platform};

/// Whether the Kubernetes side is finished, but for the destroy command's own finalizer.
pub fn is_torn_down(view: &View) -> bool {
    match diagnosis::trees(view).as_slice() {
        [] => view.is_gone(),
        [root] if root.object.layer() == Layer::HostedCluster && root.children.is_empty() => root
            .object
            .finalizers
            .iter()
            .all(|held| held.name == finalizer::DESTROY),
        _ => false,
    }
}

/// Whether a destroy that holds no finalizer has nothing more to wait for: all is deleted but the
/// HostedCluster, which the operator keeps a while because it was asked to.
pub fn is_kept_for_inspection(view: &View, policy: &Policy) -> bool {
    policy.destroy.is_some_and(|destroy| !destroy.finalizer)
        && view.hosted_cluster.is_some_and(|cluster| {
            cluster.is_deleting()
                && cluster.annotation(names::DESTROY_GRACE_PERIOD).is_some()
                && cluster.is_true("HostedClusterDestroyed")
        })
}

/// Splits resources into the sets that are tried, and tried again, together.
pub fn leaks_by_holder<'r>(
    resources: impl IntoIterator<Item = &'r Resource>,
) -> Vec<Vec<Resource>> {
    let mut chains: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for resource in resources {
        let key = resource.kind().retried_with.unwrap_or(&resource.holder);
        chains.entry(key).or_default().push(resource.clone());
    }
    chains.into_values().collect()
}

fn infrastructure<'s>(situation: &Situation<'s, '_>) -> impl Iterator<Item = &'s Resource> {
    let entries = situation.record().into_iter().flat_map(|it| &it.entries);
    entries
        .map(|entry| &entry.resource)
        .filter(|it| it.is_infrastructure())
}

/// Steps for the ledger's entries that have a resource which `may_try` lets through.
fn settle_entries(situation: &Situation, may_try: impl Fn(&Resource) -> bool) -> Vec<Step> {
    let (view, findings, policy) = (situation.view, situation.findings, situation.policy);
    let Some(record) = situation.record() else {
        return Vec::new();
    };
    if situation.no_cloud.is_some() || policy.ceiling < Rung::Finish || view.is_live() {
        return Vec::new();
    }
    let steps = |mut resources: Vec<&Resource>| -> Vec<Step> {
        resources.retain(|it| it.is_verifiable() && !findings.is_final(&it.id));
        let mut chains = leaks_by_holder(resources);
        chains.retain(|chain| chain.iter().any(&may_try));
        let step = |chain| settle_step(situation.cluster_ref(), chain);
        chains.into_iter().map(step).collect()
    };

    let doomed = doomed_home(situation).map(|home| home.id);
    let goes_with_group =
        |resource: &Resource| doomed.is_some() && resource.id.container() == doomed;
    let leaks = record.leaks(view).into_iter().map(|entry| &entry.resource);
    let leaks = leaks.filter(|it| !it.is_infrastructure() && !goes_with_group(it));
    let leaks = Vec::from_iter(leaks);
    let in_use = view.has_workers()
        || [Layer::CapiCluster, Layer::ControlPlane, Layer::PrivateLink]
            .iter()
            .any(|layer| !view.layer(*layer).is_empty());
    // Where no group holds the infrastructure, one graph orders it with the leaks. Known machines go
    // first, so that its search sees what they leave. With no object left to name them they are found
    // only with it, and what the guest made has to wait for them.
    let is_running = |it: &&Resource| it.role == Role::INSTANCE && !findings.is_final(&it.id);
    let shares_graph = policy.destroy.is_some()
        && situation.home().is_none()
        && (view.objects().next().is_none() || !(in_use || leaks.iter().any(is_running)));
    let mut leak_steps = steps(leaks);
    if shares_graph {
        leak_steps.extend(steps(infrastructure(situation).collect()));
    }
    if !leak_steps.is_empty() {
        return inspect_home(situation).map_or(leak_steps, |look| vec![look]);
    }
    // With the machines' own group gone, no controller has work left in the network's.
    let is_free = situation.home_is_gone();
    let is_due =
        |it: &&Resource| policy.destroy.is_some() && (!in_use || (is_free && it.is_group()));
    steps(infrastructure(situation).filter(is_due).collect())
}

/// What can be settled while objects remain: machines that the operator orphaned, and
/// infrastructure that nothing uses any more.
pub(super) fn settle_as_we_go(situation: &Situation) -> Vec<Step> {
    settle_entries(situation, |resource| {
        situation.findings.is_due(&resource.id, situation.clock.now)
    })
}

pub(super) fn last_steps(situation: &Situation) -> Plan {
    let (view, findings, policy) = (situation.view, situation.findings, situation.policy);
    let awaits_force =
        view.hosted_cluster.is_some() && situation.force_at().is_some() && !situation.is_forcing();
    let steps = settle_entries(situation, |resource| match awaits_force {
        true => findings.is_due(&resource.id, situation.clock.now),
        false => !findings.was_tried(&resource.id),
    });
    if !steps.is_empty() {
        return Plan::Steps(steps);
    }
    // Its HostedCluster was removed by hand, and nothing has taken its name.
    let was_abandoned = view.cluster.uid.is_none()
        && situation.receipt.is_some()
        && view.inventory.hosted_cluster(&view.cluster.name).is_none();
    if policy.destroy.is_none() {
        if was_abandoned && let Some(task) = operators_last_work(situation) {
            return Plan::Steps(vec![task]);
        }
        let (command, _) = view.cluster.rules().facts().destroyed_by;
        return match view.hosted_cluster {
            None => Plan::Done,
            Some(_) => Plan::Halt(format!(
                "only {} is left, which guards the infrastructure; unless it is still running, run `{command} destroy cluster` to finish",
                finalizer::DESTROY
            )),
        };
    }
    let intent = situation.record().and_then(|it| it.destroy.as_ref());
    // While the HostedCluster exists, it protects the records of its name.
    let has_dns =
        view.hosted_cluster.is_none() && intent.is_some_and(|it| !it.dns_zones.is_empty());
    let dns = situation.task(CleanupTask::DnsRecords).filter(|_| has_dns);
    if let Some(step) = dns.or_else(|| situation.task(CleanupTask::CliSecrets)) {
        return Plan::Steps(vec![step]);
    }
    if is_kept_for_inspection(view, policy) {
        return Plan::Done;
    }
    release_destroy_finalizer(situation)
}

/// The infrastructure and, in a group that stays, the machines that no object told of.
fn guarded_by_destroy(situation: &Situation) -> Vec<Resource> {
    let mut guarded: Vec<_> = infrastructure(situation).cloned().collect();
    let cluster = situation.view.cluster;
    let search = cluster.rules().stray_machines(cluster, &guarded);
    if let Some((record, search)) = situation.record().zip(search) {
        let is_open = |it: &Resource| record.entry(&it.id).is_some_and(Entry::is_open);
        let strays = record.with_discoveries(vec![search]);
        guarded.extend(strays.into_iter().filter(is_open));
    }
    guarded
}

fn release_step(rung: Rung, verb: &str, cluster: &Arc<Object>, release: Release) -> Step {
    let summary = format!("{verb} {cluster} from {}", finalizer::DESTROY);
    Step::write(rung, cluster, summary, Change::Release(release))
}

/// Lets go of the destroy finalizer if the infrastructure is proved gone and nothing hangs on the
/// HostedCluster. That need not wait for the operator's, and the write wakes the operator, which
/// would otherwise learn of the namespace's end only at its next poll.
pub(super) fn release_if_proved(situation: &Situation, trees: &[Node]) -> Option<Step> {
    situation.policy.destroy?;
    let [root] = trees else {
        return None;
    };
    let cluster = root.object;
    let row = platform::finalizer_row(&cluster.kind, finalizer::DESTROY)
        .filter(|row| root.children.is_empty() && cluster.has_finalizer(row.name))?;
    let guarded = guarded_by_destroy(situation);
    let release = Release::proved(row, &guarded, situation.findings)?;
    Some(release_step(Rung::Finish, "release", cluster, release))
}

fn release_destroy_finalizer(situation: &Situation) -> Plan {
    let Situation { view, findings, .. } = situation;
    let Some(cluster) = view.hosted_cluster else {
        return Plan::Done;
    };
    let guarded = guarded_by_destroy(situation);
    if let Some(step) = release_if_proved(situation, &diagnosis::trees(view)) {
        return Plan::Steps(vec![step]);
    }
    if let Some(receipt) = situation.receipt.filter(|_| situation.is_forcing()) {
        let at_stake = at_stake(situation, guarded);
        return Plan::Steps(vec![
            match Release::ledgered(finalizer::DESTROY, &at_stake, receipt) {
                Some(ledgered) => release_step(Rung::Force, "force", cluster, ledgered),
                None => Step::record(cluster, at_stake),
            },
        ]);
    }
    // The first in the order of deletion, since the rest may only be waiting for it.
    let remaining = guarded.iter().filter(|it| !is_cleared(it, findings));
    let remaining = remaining.min_by_key(|it| Place::of(view.cluster, it).after.len());
    let why = remaining.map_or_else(String::new, |resource| {
        let problem = findings.verdict(&resource.id).and_then(Verdict::problem);
        let problem = problem
            .or(situation.no_cloud)
            .unwrap_or("it is still there");
        format!("{}: {problem}", resource.label())
    });
    match situation.force_at() {
        None => Plan::Halt(format!(
            "{why}; fix that and run again, or pass --force to leave it in the ledger"
        )),
        Some(at) => {
            let summary = format!("wait for the grace period to end at {at:.0}");
            Plan::Steps(vec![Step::blocked(cluster, summary, why)])
        }
    }
}
