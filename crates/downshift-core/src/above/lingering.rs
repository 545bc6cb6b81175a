//! What is not being deleted and should be: works that outlive their reason, or come back.

use super::causes::SLOW;
use super::recreation::source_of_lingering;
use super::{Above, Guest, Part, Tier};
use crate::advice::Advice;
use crate::diagnosis::{Cause, CauseCode};

/// Times `--stall-after`. A cluster that is being created has no HostedCluster at first either.
const CREATION: i32 = 15;

impl Above<'_> {
    /// Whether it is a hosting work whose add-on has gone from a cluster that is detaching or detached.
    pub(super) fn has_outlived_its_add_on(&self, work: &Part) -> bool {
        let (stack, layers) = (self.stack, self.layers);
        let (Some(add_on), Some(cluster)) = (&work.add_on, work.keys.first()) else {
            return false;
        };
        let top = stack.managed_cluster();
        // A file that has any add-on was saved with all of them.
        let sees_add_ons = layers.sees_all(Tier::AddOn)
            || layers.is_dump() && layers.of(Tier::AddOn).next().is_some()
            || top.is_some_and(|it| it.sign_is("Deleting", true).is_some());
        work.tier == Tier::Work
            && work.is_hosted
            && !work.is_deleting()
            && sees_add_ons
            && top.is_none_or(|it| it.is_deleting())
            // Among all, since the work may be that of a namesake which is in no stack.
            && layers.find(Tier::ManagedCluster, "", cluster).is_none_or(|it| it.is_deleting())
            && layers.find(Tier::AddOn, cluster, add_on).is_none()
    }

    pub(super) fn lingering(&self) -> Vec<Cause> {
        let (stack, is_under_way) = (self.stack, self.is_under_way());
        let has_no_cluster = matches!(self.guest(), Guest::Gone | Guest::Unseen);
        let is_a_root = |it: &Part| match it.tier {
            Tier::Work | Tier::AppliedWork => {
                stack.owners.contains(&it.id) || it.is_hosted && it.add_on.is_none()
            }
            _ => true,
        };
        let is_abandoned = has_no_cluster && !stack.parts().any(|it| is_a_root(it));
        let began = self.deleting_since();
        let judge = |it: &Part| {
            let is_the_clusters = !it.serves_the_hub() && !stack.is_in_guest(it);
            if (is_under_way || is_abandoned) && self.has_outlived_its_add_on(it) {
                Some(self.outlived(it))
            } else if is_the_clusters && began.is_some() && it.created > began {
                Some(self.returned(it))
            } else {
                let is_old = self.has_waited(it.created, SLOW);
                (is_abandoned && is_old && it.is_for_namespaces()).then(|| self.left_behind(it))
            }
        };
        let works = stack.of(Tier::Work).filter(|it| !it.is_deleting());
        let mut causes = Vec::from_iter(works.filter_map(|it| judge(it)));
        let is_left = |it: &&std::sync::Arc<Part>| {
            self.guest() == Guest::Gone
                && it.is_hypershifts
                && !it.is_deleting()
                && stack.owners.is_empty()
                && self.has_waited(it.created, CREATION)
        };
        let attached = stack.managed_cluster().filter(is_left);
        causes.extend(attached.map(|it| self.left_behind(it)));
        causes
    }

    fn outlived(&self, work: &Part) -> Cause {
        let detail = format!("{} has outlived its add-on", work.id);
        let line = match self.guest() {
            Guest::Deleting | Guest::Gone => self.unstick(),
            Guest::Live | Guest::Unseen => None,
        };
        let next_step = match self.guest() {
            Guest::Live if self.is_busy() => {
                "The detach may wait for it, and a deletion of the cluster for the detach. If both are meant, delete the work"
            }
            _ => "Nothing else will delete it. Delete the work",
        };
        let line = line.or_else(|| self.layers.kubectl("delete", work));
        let advice = Advice::new("", next_step, line);
        self.cause(CauseCode::LeftBehind, work, detail, advice, &[])
    }

    fn returned(&self, work: &Part) -> Cause {
        let detail = format!("{} was created after the deletion began", work.id);
        let mut advice = source_of_lingering(work, self.layers);
        advice.because = "its source still delivers it".to_owned();
        self.cause(CauseCode::WorkRecreated, work, detail, advice, &[])
    }

    fn left_behind(&self, part: &Part) -> Cause {
        let detail = match self.guest() {
            Guest::Gone => format!("{} remains, although its HostedCluster is gone", part.id),
            _ => format!(
                "{} remains, with no other part of its cluster in view",
                part.id
            ),
        };
        let mut advice = match part.tier {
            Tier::Work => source_of_lingering(part, self.layers),
            _ => Advice::new("", "Detach it", self.layers.kubectl("delete", part)),
        };
        advice.next_step = format!(
            "Check that the cluster is not being created, moved or deleted just now. {}",
            advice.next_step
        );
        self.cause(CauseCode::LeftBehind, part, detail, advice, &[])
    }
}
