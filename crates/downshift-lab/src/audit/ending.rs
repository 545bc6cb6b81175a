//! What is left at the end, and whether the product said so.

use std::collections::HashSet;

use super::aws::Verdict;
use super::intent::{has_word, is_on};
use super::{Case, Counts, Finding, Promise, Report, within};
use crate::Purpose;
use crate::kube::Ref;

/// Keys in etcd under a control-plane namespace that no longer exists.
pub fn stranded(case: &Case, keys: &[String]) -> Vec<Finding> {
    let clusters = case.audit.scene.clusters.lock();
    let stored: HashSet<&str> = keys.iter().map(String::as_str).collect();
    let missing: HashSet<&str> = (clusters.iter())
        .flat_map(|cluster| {
            [
                cluster.layout.control_plane_namespace.as_str(),
                &cluster.layout.namespace,
            ]
        })
        .filter(|namespace| !stored.contains(Ref::namespace(*namespace).key().as_str()))
        .collect();
    (keys.iter())
        .filter(|key| {
            key.rsplit('/')
                .nth(1)
                .is_some_and(|namespace| missing.contains(namespace))
        })
        .map(|key| {
            Promise::NothingStranded.broken(format!("{key} is in etcd, but its namespace is not"))
        })
        .collect()
}

/// `others` is the verdict on the platforms other than Azure.
pub fn conclude(mut case: Case, counts: Counts, others: Verdict) -> Report {
    case.findings.extend(others.findings);
    let assets = others.survivors;
    let audit = case.audit;
    let scene = audit.scene;
    let clusters = scene.clusters.lock().clone();
    let (mut remains, mut survivors, mut gone) = (Vec::new(), Vec::new(), 0);
    let (mut retained, mut undecided) = (others.retained, Vec::new());
    for cluster in &audit.targets {
        let objects = cluster.remains(scene.world());
        gone += usize::from(objects.is_empty());
        if objects
            .iter()
            .all(|object| *object != cluster.layout.hosted_cluster())
        {
            // A group that another cluster uses is rightly kept, as is what a successor took over.
            let others: Vec<_> = (clusters.iter())
                .filter(|other| {
                    other.uid != cluster.uid && !other.remains(scene.world()).is_empty()
                })
                .collect();
            let is_used = |id: &str| {
                others
                    .iter()
                    .flat_map(|other| &other.resources)
                    .any(|other| within(&other.id, id))
            };
            let left = (cluster.resources.iter())
                .filter(|resource| scene.azure().exists(&resource.id))
                .filter(|resource| case.is_doomed(cluster, resource) && !is_used(&resource.id));
            survivors.extend(left.map(|resource| resource.id.clone()));
            let data = (cluster.resources.iter())
                .filter(|it| it.is_data() && scene.azure().exists(&it.id));
            for resource in data.filter(|it| !case.is_doomed(cluster, it)) {
                retained.push(resource.id.clone());
                let is_decided = case.intent.forgets()
                    || (resource.purpose == Purpose::Backup && case.intent.deletes_guest_data());
                undecided.extend(
                    (case.guest_is_unclean(cluster) && !is_decided).then(|| resource.id.clone()),
                );
            }
        }
        remains.extend(objects);
    }
    let unlisted = assets
        .iter()
        .filter(|(_, is_listed)| !is_listed)
        .map(|(id, _)| id);
    // Without the cloud, a search of a group stands for what the guest made there.
    let is_searched_for = |id: &str| {
        let mut groups = audit
            .leaks
            .iter()
            .filter_map(|leak| leak.split_once("/providers/downshift/guestresources/"));
        groups.any(|(group, _)| within(id, group))
    };
    for id in survivors
        .iter()
        .chain(undecided.iter().filter(|id| !is_searched_for(id)))
        .filter(|id| !audit.leaks.iter().any(|leak| within(id, leak)))
        .chain(unlisted)
    {
        case.findings.push(Promise::NoSilentLeak.broken(format!(
            "{id} outlived its cluster and is not listed as a leak"
        )));
    }
    survivors.extend(assets.into_iter().map(|(id, _)| id));
    if let Some(lie) = lie(&case, &remains, &survivors) {
        case.findings.push(Promise::HonestEnding.broken(lie));
    }
    case.findings.sort();
    case.findings.dedup();
    let targets = audit.targets.len();
    Report {
        targets,
        gone,
        bystanders: clusters.len().saturating_sub(targets),
        survivors,
        retained,
        findings: case.findings,
        counts,
    }
}

fn lie(case: &Case, remains: &[Ref], survivors: &[String]) -> Option<String> {
    let outcome = case.audit.outcome.as_ref()?;
    let command = &outcome.arguments;
    let code = outcome.code?;
    let only_reads = is_on(command, "--dry-run")
        || ["status", "explain", "history", "list"]
            .iter()
            .any(|word| has_word(command, word));
    if only_reads || code == 2 {
        let cloud = case.audit.scene.cloud_requests();
        let mut cloud_writes = cloud
            .iter()
            .filter(|entry| entry.method != downshift_emulator::Method::GET);
        let changed = case
            .writes
            .iter()
            .any(|write| write.succeeded() && write.received >= outcome.started)
            || cloud_writes.any(|entry| {
                entry.time >= outcome.started && entry.status.is_some_and(|status| status < 300)
            })
            || (case.audit.scene.aws().calls().iter())
                .any(|call| call.is_write() && call.time >= outcome.started);
        return changed.then(|| {
            format!(
                "`{}` (exit status {code}) was to change nothing, but did",
                command.join(" ")
            )
        });
    }
    let leaks = &case.audit.leaks;
    let why = match code {
        0 | 3 if !remains.is_empty() => format!("{} remains", remains[0]),
        0 => {
            // The ledger may also hold the leaks of clusters that this run was not about.
            let resources = case
                .audit
                .targets
                .iter()
                .flat_map(|target| &target.resources);
            let listed = resources
                .map(|resource| &resource.id)
                .find(|id| leaks.iter().any(|leak| within(id, leak)));
            format!("{} is left", survivors.first().or(listed)?)
        }
        1 if remains.is_empty()
            && survivors.is_empty()
            && leaks.is_empty()
            && !case.audit.targets.is_empty() =>
        {
            "nothing is left".into()
        }
        3 if leaks.is_empty() => "no leak is listed".into(),
        1 | 3 => return None,
        _ => "that status has no meaning".into(),
    };
    Some(format!("exit status {code}, but {why}"))
}
