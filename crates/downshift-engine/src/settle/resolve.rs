//! Settles one resource: prove, record, delete, confirm.

use std::time::Duration;

use downshift_core::backoff::Backoff;
use downshift_core::cloud::{
    self, Absence, Deletion, Evidence, Inspection, Owner, Ownership, Removal, Sighting, Verdict,
};
use downshift_core::ledger::FROM_THE_COPY;
use downshift_core::resource::{CloudId, Resource};
use downshift_kube::KubeError;
use downshift_schedule::Rank;
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::turns::Turn;
use super::{Intent, Reprieve, Settler, Surroundings};

pub(super) const PROOF_FRESH_FOR: Duration = Duration::from_secs(2);
/// Only clusters that keep appearing make more than one necessary.
const RECHECKS: u32 = 4;
const POLL: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(15));
/// How long one attempt waits for a deletion under way. Force must not sit out another's, which
/// may be stuck for good; ours, and that of a group or a network, are worth the wait.
const OTHERS_DELETION: Duration = Duration::from_mins(1);
const OUR_DELETION: Duration = Duration::from_mins(45);
const DETACHING: Duration = Duration::from_secs(30);
/// A resource can outlive a finished deletion for a moment, or change under one.
const DELETE_ATTEMPTS: u32 = 4;

/// Tells the graph that the cloud has accepted a deletion.
type OnAccepted = Option<oneshot::Sender<()>>;

/// What a proof rests on.
struct Basis {
    owner: Owner,
    at: Instant,
    turn: Option<Turn>,
}

impl Basis {
    fn now(owner: Owner, turn: Option<Turn>) -> Self {
        let at = Instant::now();
        Self { owner, at, turn }
    }
}

impl<S: Surroundings> Settler<'_, S> {
    /// Boxed, since deleting one resource may settle another first.
    pub(super) fn settle_one<'s>(
        &'s self,
        resource: &'s Resource,
        intent: Intent,
        in_the_way: Option<&'s str>,
        on_accepted: OnAccepted,
    ) -> BoxFuture<'s, (Verdict, Vec<Resource>)> {
        self.decide(resource, intent, in_the_way, on_accepted)
            .boxed()
    }

    fn final_verdict(&self, resource: &Resource) -> Option<Verdict> {
        let findings = self.findings.lock();
        findings
            .verdict(&resource.id)
            .filter(|it| it.is_final())
            .cloned()
    }

    async fn decide(
        &self,
        resource: &Resource,
        intent: Intent,
        in_the_way: Option<&str>,
        on_accepted: OnAccepted,
    ) -> (Verdict, Vec<Resource>) {
        if let Some(verdict) = self.final_verdict(resource) {
            return (verdict, Vec::new());
        }
        let mut parts = Vec::new();
        let may_delete = intent == Intent::Delete
            && in_the_way.is_none()
            && (self.page.is_some() || !S::HAS_LEDGER);
        let resolved = async {
            let turn = match may_delete {
                true => self.take_turn(resource).await,
                false => None,
            };
            let resolve = self.resolve(resource, may_delete, turn, on_accepted, &mut parts);
            let verdict = Rank::current().scope(Box::pin(resolve)).await?;
            // What was to go with a group that stays must now go by itself.
            let is_spared_whole = || self.around.reprieve(self.cluster, resource).is_some();
            if verdict.why_kept().is_some()
                && self.record.entry(&resource.id).is_some()
                && !is_spared_whole()
            {
                let contents = self.cluster.rules().contents_of(self.cluster, &resource.id);
                self.record(contents, &mut parts).await?;
            }
            Ok::<_, KubeError>(verdict)
        };
        let parts_left = || async {
            let group = Some(&resource.id).filter(|it| may_delete && it.is_group())?;
            self.cloud.parts_left(group).await
        };
        let pulse = &self.around.turns().pulse;
        let resolved = self.vigil.keep(pulse, Box::pin(resolved), parts_left).await;
        let resolved = resolved.unwrap_or_else(|why| Ok(Verdict::Unknown(why.to_string())));
        let verdict = match (resolved, in_the_way) {
            (Ok(Verdict::Deletable), Some(first)) => {
                Verdict::Present(format!("{first} must go first"))
            }
            (Ok(verdict), _) => verdict,
            (Err(error), _) => Verdict::Unknown(error.to_string()),
        };
        // Another chain may have come to the same resource, and have seen it go meanwhile.
        if let Some(absent @ Verdict::Absent(_)) = self.final_verdict(resource) {
            return (absent, parts);
        }
        let mut findings = self.findings.lock();
        let is_news = findings.verdict(&resource.id).is_none() || verdict.is_final();
        if is_news && !matches!(verdict, Verdict::Unknown(_)) {
            pulse.beat();
        }
        match intent {
            Intent::Inspect => findings.inspected(resource.id.clone(), verdict.clone()),
            Intent::Delete => {
                findings.tried(resource.id.clone(), verdict.clone(), self.around.now())
            }
        }
        (verdict, parts)
    }

    async fn owner_of(&self, resource: &Resource) -> Result<Owner, KubeError> {
        self.around
            .owner_of(self.cluster, self.record, self.consent, resource)
            .await
    }

    async fn record(
        &self,
        mut found: Vec<Resource>,
        parts: &mut Vec<Resource>,
    ) -> Result<(), KubeError> {
        found.retain(|it| !self.record.spares(&it.id));
        if let Some(page) = self.page.filter(|_| !found.is_empty()) {
            let receipt = page.add(self.blank, &found).await?;
            // The VM that proved whose a volume is, or the neighbour that left it in doubt, may have gone since.
            for resource in found.iter_mut().filter(|it| it.kind().is_guests) {
                if let Some(entry) = receipt.entry(&resource.id) {
                    resource.clone_from(&entry.resource);
                }
            }
        }
        parts.extend(found);
        Ok(())
    }

    /// It ends with the first answer, or else when the deletion is about to leave. So a cluster that
    /// waits for the cloud has none.
    async fn take_turn(&self, resource: &Resource) -> Option<Turn> {
        let turns = self.around.turns();
        match self.cloud.clusters_at_once() {
            Some(at_once) => Some(turns.among_clusters(self.rank, at_once).await),
            None if resource.is_search() => None,
            None => Some(turns.among_proofs().await),
        }
    }

    fn unapproved(&self, resource: &Resource, evidence: &Evidence) -> Option<String> {
        (self.around.approval()?).objection(&resource.id, &evidence.contents.all)
    }

    fn may_be_outdated(&self) -> Option<String> {
        (self.record.restored && !self.around.trusts_copy()).then(|| FROM_THE_COPY.to_owned())
    }

    /// Why deleting a resource would undo a `leaks forget`.
    fn takes_forgotten(&self, evidence: &Evidence) -> Option<String> {
        let mut taken = evidence.taken_along.iter();
        let (id, undo) = taken.find(|(id, _)| self.record.spares(id))?;
        Some(format!(
            "{} would go with it, and `leaks forget` said to leave that; {undo}, or forget this too",
            id.name()
        ))
    }

    /// The verdict on a proved resource that is only looked at. A plan also has what would go first.
    async fn foresee(
        &self,
        resource: &Resource,
        owner: &Owner,
        parts: &mut Vec<Resource>,
    ) -> Verdict {
        let is_meant = !resource.is_group() || self.record.entry(&resource.id).is_some();
        if self.page.is_none() && is_meant {
            match self.cloud.dependents(owner, resource).await {
                Ok(dependents) => {
                    (self.findings.lock()).note_dependents(&resource.id, &dependents);
                    parts.extend(dependents);
                }
                Err(why) => return Verdict::Present(why),
            }
        }
        Verdict::Deletable
    }

    /// Whether a proof still holds. A deletion can wait minutes for a quota, a retry or an earlier
    /// step, so an old proof is made again, and so is one that a new cluster might contest.
    async fn recheck(&self, resource: &Resource, basis: &Mutex<Basis>) -> bool {
        basis.lock().turn = None;
        for _ in 0..RECHECKS {
            // Before the list, which can itself take longer than a proof lasts.
            let is_fresh = basis.lock().at.elapsed() < PROOF_FRESH_FOR;
            let Ok(owner) = self.owner_of(resource).await else {
                return false;
            };
            if self.around.reprieve(self.cluster, resource).is_some() {
                return false;
            }
            if is_fresh && owner.has_no_news_since(&basis.lock().owner) {
                return true;
            }
            match cloud::inspect(self.cloud, &owner, resource).await {
                Inspection::Ours(_, evidence)
                    if self.unapproved(resource, &evidence).is_none()
                        && self.takes_forgotten(&evidence).is_none() => {}
                _ => return false,
            }
            *basis.lock() = Basis::now(owner, None);
        }
        false
    }

    /// Deletes a proved resource, after the DNS records that point at it. One of those that cannot
    /// be deleted stays in the ledger, and holds up nothing.
    async fn delete(
        &self,
        proof: Ownership,
        mut basis: Basis,
        parts: &mut Vec<Resource>,
    ) -> Result<Deletion, KubeError> {
        let resource = &proof.resource().clone();
        let dependents = match self.cloud.dependents(&basis.owner, resource).await {
            Ok(dependents) => dependents,
            Err(why) => return Ok(Deletion::Other(Removal::Failed(why))),
        };
        self.record(dependents.clone(), parts).await?;
        for first in &dependents {
            basis.turn = None;
            self.settle_one(first, Intent::Delete, None, None).await;
        }
        let basis = &Mutex::new(basis);
        let is_first_try = !self.findings.lock().was_tried(&resource.id);
        let recheck = || {
            // One deletion can be many requests, as when a bucket is emptied.
            if is_first_try {
                self.around.turns().pulse.beat();
            }
            self.recheck(resource, basis).boxed()
        };
        let deletion = cloud::delete(self.cloud, proof, &recheck);
        Ok(Rank::current().urgent().scope(deletion).await)
    }

    /// Keeps a resource for the cluster that uses it, in a record that outlives this one's.
    async fn leave_for_others(
        &self,
        resource: &Resource,
        why: String,
    ) -> Result<Verdict, KubeError> {
        if let Some(why) = self.may_be_outdated() {
            return Ok(Verdict::Present(format!("not deleted: {why}")));
        }
        if self.page.is_some() && self.record.shared.is_none() {
            self.around.leave(self.cluster, resource, &why).await?;
        }
        Ok(Verdict::InUse(why))
    }

    async fn spare(&self, resource: &Resource, why: Reprieve) -> Result<Verdict, KubeError> {
        match why {
            Reprieve::Kept(why) => Ok(Verdict::Kept(why)),
            Reprieve::Borrowed(why) => self.leave_for_others(resource, why).await,
            Reprieve::Unknown(why) => Ok(Verdict::Unknown(why)),
        }
    }

    async fn resolve(
        &self,
        resource: &Resource,
        may_delete: bool,
        mut turn: Option<Turn>,
        mut on_accepted: OnAccepted,
        parts: &mut Vec<Resource>,
    ) -> Result<Verdict, KubeError> {
        let started = Instant::now();
        let (mut first_not_found, mut deletes, mut pauses) = (None, 0, 0);
        let mut already_seen = None;
        loop {
            let owner = self.owner_of(resource).await?;
            let (asked, inspection) = match already_seen.take() {
                Some(seen) => seen,
                None => (
                    self.around.now(),
                    cloud::inspect(self.cloud, &owner, resource).await,
                ),
            };
            let turn = turn
                .take()
                .filter(|_| matches!(inspection, Inspection::Ours(..)));
            let run_began = first_not_found.take();
            match inspection {
                Inspection::NotFound(answer) => {
                    // From the first answer to the second question, so the two are truly apart.
                    let first = run_began.unwrap_or_else(|| self.around.now());
                    if let Some(absence) = answer.into_absence(first, asked) {
                        // The attempt that deleted it may have been cut off.
                        if deletes > 0 || self.findings.lock().is_accepted(&resource.id) {
                            (self.on_deleted)(resource);
                        }
                        return Ok(Verdict::Absent(absence));
                    }
                    first_not_found = Some(first);
                    sleep(Absence::SECOND_READ_AFTER.unsigned_abs()).await;
                    continue;
                }
                Inspection::Ours(proof, evidence) => {
                    if let Some(why) = self.around.reprieve(self.cluster, resource) {
                        return self.spare(resource, why).await;
                    }
                    if let Some(why) = self.may_be_outdated().or(self.takes_forgotten(&evidence)) {
                        return Ok(Verdict::Present(format!("not deleted: {why}")));
                    }
                    let basis = Basis::now(owner, turn);
                    let unapproved = self.unapproved(resource, &evidence);
                    if resource.is_group() {
                        (self.findings.lock()).note_contents(&resource.id, evidence.contents);
                    }
                    self.record(evidence.parts, parts).await?;
                    if !may_delete {
                        return Ok(self.foresee(resource, &basis.owner, parts).await);
                    }
                    if let Some(why) = unapproved {
                        return Ok(Verdict::Present(format!("not deleted: {why}")));
                    }
                    if deletes == DELETE_ATTEMPTS {
                        return Ok(Verdict::Present(
                            "it is still there after being deleted".to_owned(),
                        ));
                    }
                    deletes += 1;
                    match self.delete(proof, basis, parts).await? {
                        Deletion::Absent(absence) => {
                            (self.on_deleted)(resource);
                            return Ok(Verdict::Absent(absence));
                        }
                        Deletion::NotFound(answer) => {
                            already_seen = Some((asked, Inspection::NotFound(answer)));
                            continue;
                        }
                        Deletion::Accepted(accepted) => {
                            self.findings.lock().accepted(&resource.id);
                            on_accepted.take().map(|graph| graph.send(()));
                            if let Some(answer) = accepted.confirm(self.cloud).await {
                                already_seen = Some((asked, Inspection::NotFound(answer)));
                            }
                            continue;
                        }
                        Deletion::Other(Removal::Retained(why)) => {
                            return Ok(Verdict::Retained(why));
                        }
                        Deletion::Other(Removal::Failed(why)) => return Ok(Verdict::Present(why)),
                        Deletion::Other(Removal::Requested) if deletes == 1 => continue,
                        Deletion::Other(_) => {}
                    }
                }
                Inspection::Other(Sighting::Listed(found)) => {
                    self.record(found, parts).await?;
                    return Ok(Verdict::Searched);
                }
                Inspection::Other(Sighting::InUse(why)) => {
                    return self.leave_for_others(resource, why).await;
                }
                Inspection::Other(sighting) => {
                    // What is in its way, such as a role's profile or a pool's node, stays for the same reason.
                    if matches!(sighting, Sighting::Attached(_) | Sighting::Occupied(_))
                        && let Some(why) = self.around.reprieve(self.cluster, resource)
                    {
                        return self.spare(resource, why).await;
                    }
                    let patience = match deletes > 0 || resource.takes_minutes() {
                        true => OUR_DELETION,
                        false => OTHERS_DELETION,
                    };
                    if let Some(verdict) =
                        self.verdict_on(sighting, may_delete, started.elapsed(), patience)
                    {
                        return Ok(verdict);
                    }
                }
            }
            // Each length serves twice, so that the end of a short deletion is seen soon.
            sleep(POLL.after(pauses / 2)).await;
            pauses += 1;
        }
    }

    /// `None` while it is worth asking again.
    fn verdict_on(
        &self,
        sighting: Sighting,
        may_delete: bool,
        waited: Duration,
        patience: Duration,
    ) -> Option<Verdict> {
        let findings = self.findings.lock();
        let may_be_leaving = |id: &CloudId| {
            let stays = (findings.verdict(id))
                .is_some_and(|it| it.is_final() && !matches!(it, Verdict::Absent(_)));
            findings.is_out_of_the_way(id) && (may_delete || !stays)
        };
        Some(match sighting {
            Sighting::Going if !may_delete => Verdict::Deletable,
            Sighting::Going if waited <= patience => return None,
            Sighting::Going => Verdict::Present("it is still being deleted".to_owned()),
            Sighting::Attached(vm) if !may_delete && findings.is_deletable(&vm) => {
                Verdict::Deletable
            }
            // The cloud can take a moment to notice that a machine has gone.
            Sighting::Attached(vm) if may_be_leaving(&vm) && waited < DETACHING => {
                return None;
            }
            Sighting::Attached(vm) => Verdict::Present(format!("it is attached to {vm}")),
            Sighting::Shared => Verdict::Shared,
            Sighting::Kept(why) => Verdict::Kept(why),
            Sighting::Retained(why) | Sighting::Occupied(why) => Verdict::Retained(why),
            Sighting::Protected(why) => Verdict::Protected(why),
            Sighting::Refused(why) | Sighting::Inherited(why) => {
                Verdict::Present(format!("not deleted: {why}"))
            }
            Sighting::Unknown(why) => Verdict::Unknown(why),
            Sighting::NotFound | Sighting::Ours(_) | Sighting::Listed(_) | Sighting::InUse(_) => {
                Verdict::Unknown("the cloud's answer was not understood".to_owned())
            }
        })
    }
}
