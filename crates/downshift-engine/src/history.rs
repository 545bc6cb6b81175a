//! What runs and settlings add to a deletion's receipt, and in whose name.

use std::collections::HashMap;
use std::time::Duration;

use downshift_core::ledger::{Author, Chapter, Conclusion, Disposal, Record};
use downshift_core::model::Identity;
use downshift_core::plan::Rung;
use downshift_kube::ApiServer;
use jiff::Timestamp;
use tokio::time::timeout;

use crate::{Ending, Engine, Fate, Outcome, Settled};

/// A receipt without a name is better than none.
const ASKING_WHO: Duration = Duration::from_secs(2);
/// All that a run deletes and has no entry for.
const NAMED_RECORD: &str = "it has one of the cluster's DNS names, in a zone that the user named";

impl<K: ApiServer> Engine<K> {
    /// Returns false, after a warning, if the receipt could not be written.
    pub(crate) async fn chronicle(&self, chapter: &Chapter) -> bool {
        let in_cloud = async {
            let cloud = self.clouds.of(&chapter.cluster).ok();
            let cloud = cloud.filter(|_| chapter.has_deleted())?;
            cloud.user(&chapter.cluster).await
        };
        let author = async {
            let (in_kubernetes, in_cloud) = tokio::join!(
                timeout(ASKING_WHO, self.kube.user()),
                timeout(ASKING_WHO, in_cloud)
            );
            Author {
                command: self.options.read().command.clone(),
                kubernetes_user: in_kubernetes.ok().flatten(),
                cloud_user: in_cloud.ok().flatten(),
            }
        };
        self.ledger.chronicle(chapter, author).await
    }

    /// Adds what was done above the HostedClusters, which a run's own outcome does not know yet.
    pub async fn chronicle_above(&self, outcomes: &[Outcome]) {
        let is_due = |it: &&Outcome| !it.above.is_empty();
        let chapters = Vec::from_iter(outcomes.iter().filter(is_due).map(|outcome| {
            let cluster = Identity {
                infra_id: outcome.infra_id.clone(),
                platform: outcome.platform,
                ..Identity::named(outcome.cluster.clone())
            };
            let mut chapter = Chapter::new(&cluster, outcome.started, outcome.ended);
            note_remedies(&mut chapter, outcome);
            if matches!(outcome.result, Ending::Gone | Ending::Leaked) {
                chapter.finish(Conclusion::Gone);
            }
            chapter
        }));
        futures::future::join_all(chapters.iter().map(|it| self.chronicle(it))).await;
    }
}

fn note_remedies(chapter: &mut Chapter, outcome: &Outcome) {
    chapter.forced = outcome.rung == Rung::Force;
    outcome.causes.iter().for_each(|cause| chapter.blame(cause));
    for stripped in &outcome.third_party_finalizers {
        chapter.note_stripped(&stripped.finalizer, &stripped.object);
    }
}

/// `record` is the cluster's as the run left it.
pub(crate) fn of_run(record: &Record, outcome: &Outcome, now: Timestamp) -> Chapter {
    let mut chapter = Chapter::of(record, outcome.started, now);
    note_remedies(&mut chapter, outcome);
    let resources = record.entries.iter().map(|entry| &entry.resource);
    let resources: HashMap<_, _> = resources.map(|it| (&it.id, it)).collect();
    for kept in &outcome.kept {
        if !resources.contains_key(&kept.resource) {
            chapter.note(&kept.resource, Disposal::Kept, &kept.reason);
        }
    }
    for leak in &outcome.left {
        if !resources.contains_key(&leak.resource) {
            chapter.note(&leak.resource, Disposal::Left, &leak.reason);
        }
    }
    for id in &outcome.deleted {
        match resources.get(id) {
            Some(resource) => chapter.note_deleted(resource),
            None => chapter.note(id, Disposal::Deleted, NAMED_RECORD),
        }
    }
    chapter.note_contents(
        &outcome.deleted_with_groups,
        &outcome.data_deleted_with_groups,
    );
    chapter
}

pub(crate) fn note_settled(chapter: &mut Chapter, settled: &[Settled]) {
    let deleted = Vec::from_iter(settled.iter().filter(|it| it.fate == Fate::Deleted));
    let groups = deleted.iter().map(|it| &it.resource.id);
    let groups = Vec::from_iter(groups.filter(|id| id.is_group()));
    for Settled {
        resource, contents, ..
    } in deleted
    {
        // A settling counts these as deleted too, and may have made no proof of their own.
        match resource
            .id
            .container()
            .is_some_and(|it| groups.contains(&&it))
        {
            true => chapter.note_resource(resource, Disposal::DeletedWithGroup, ""),
            false => chapter.note_deleted(resource),
        }
        chapter.note_contents(&contents.all, &contents.data);
    }
}
