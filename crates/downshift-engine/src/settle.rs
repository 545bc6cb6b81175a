//! Settles cloud resources: prove, record, delete, confirm.

use std::collections::HashSet;
use std::time::Duration;

use downshift_core::ledger::Record;
use downshift_core::model::Identity;
use downshift_core::proof::{Absence, Findings, Ownership, Removal, Sighting, Verdict};
use downshift_core::resource::{Resource, Role};
use downshift_kube::{ApiServer, Page};
use futures::FutureExt;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::Engine;
use crate::clouds::Cloud;

const PROOF_FRESH_FOR: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// How long one attempt waits for a deletion under way. Force must not sit out another's, which
/// may be stuck for good; ours, and a group's, are worth the wait.
const OTHERS_DELETION: Duration = Duration::from_mins(1);
const OUR_DELETION: Duration = Duration::from_mins(45);
const DETACHING: Duration = Duration::from_secs(30);
/// A resource can outlive a finished deletion for a moment, or change under one.
const DELETE_ATTEMPTS: u32 = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Look,
    Delete,
}

pub struct Settler<'a, K> {
    pub engine: &'a Engine<K>,
    pub cloud: &'a Cloud,
    pub cluster: &'a Identity,
    pub findings: &'a Mutex<Findings>,
    /// Where discoveries are written before anything is deleted, and the record to start from if
    /// it has gone. Without it nothing is deleted.
    pub ledger: Option<(&'a Page, &'a Record)>,
    pub on_deleted: &'a (dyn Fn(&Resource) + Sync),
}

impl<K: ApiServer> Settler<'_, K> {
    /// Takes resources in dependency order, and returns those that it discovered. Once a group
    /// stays, those after it are only looked at: it pins them, and they would be left half empty.
    /// An instance or a VPC endpoint pins its security group likewise.
    pub async fn settle(&self, mut pending: Vec<Resource>, intent: Intent) -> Vec<Resource> {
        let order = |resource: &Resource| self.cloud.teardown_order(self.cluster, resource);
        let mut seen: HashSet<_> = pending.iter().map(|resource| resource.id.clone()).collect();
        let (mut discovered, mut in_the_way) = (Vec::new(), None::<String>);
        while let Some(turn) = pending.iter().map(order).min() {
            let batch: Vec<_> = pending
                .extract_if(.., |resource| order(resource) == turn)
                .collect();
            let waiting = in_the_way.clone();
            let results = join_all(
                batch
                    .iter()
                    .map(|resource| self.settle_one(resource, intent, waiting.as_deref())),
            )
            .await;
            for (resource, (verdict, parts)) in batch.iter().zip(results) {
                let pins = match resource.role {
                    Role::Instance | Role::VpcEndpoint => matches!(verdict, Verdict::Present(_)),
                    role => role.is_group(),
                };
                if verdict.problem().is_some() && pins {
                    in_the_way.get_or_insert_with(|| resource.label());
                }
                for part in parts {
                    pending.iter_mut().for_each(|known| known.strengthen(&part));
                    if seen.insert(part.id.clone()) {
                        pending.push(part.clone());
                        discovered.push(part);
                    }
                }
            }
        }
        discovered
    }

    async fn settle_one(
        &self,
        resource: &Resource,
        intent: Intent,
        in_the_way: Option<&str>,
    ) -> (Verdict, Vec<Resource>) {
        let known = self
            .findings
            .lock()
            .verdict(&resource.id)
            .filter(|verdict| verdict.is_final())
            .cloned();
        if let Some(verdict) = known {
            return (verdict, Vec::new());
        }
        let mut parts = Vec::new();
        let may_delete = intent == Intent::Delete && in_the_way.is_none() && self.ledger.is_some();
        let verdict = match (
            self.resolve(resource, may_delete, &mut parts).await,
            in_the_way,
        ) {
            (Ok(Verdict::Deletable), Some(first)) => {
                Verdict::Present(format!("{first} must go first"))
            }
            (Ok(verdict), _) => verdict,
            (Err(error), _) => Verdict::Unknown(error.to_string()),
        };
        let mut findings = self.findings.lock();
        match intent {
            Intent::Look => findings.looked(resource.id.clone(), verdict.clone()),
            Intent::Delete => {
                findings.tried(resource.id.clone(), verdict.clone(), self.engine.now())
            }
        }
        (verdict, parts)
    }

    fn is_kept_by_name(&self, resource: &Resource) -> bool {
        let group = resource.id.azure().filter(|id| id.is_group());
        let kept = self.engine.kept_groups.get();
        group
            .zip(kept)
            .is_some_and(|(group, kept)| kept.contains(&group.name().to_lowercase()))
    }

    async fn record(
        &self,
        found: Vec<Resource>,
        parts: &mut Vec<Resource>,
    ) -> Result<(), downshift_kube::KubeError> {
        if let Some((page, blank)) = self.ledger.filter(|_| !found.is_empty()) {
            page.update(blank, |record| record.add(found.iter().cloned()))
                .await?;
        }
        parts.extend(found);
        Ok(())
    }

    /// A deletion can wait minutes for a quota or a retry, so an old proof is made again just before
    /// the request leaves.
    async fn delete(&self, proof: Ownership, proved: Instant) -> (Removal, Option<Sighting>) {
        let (resource, kube) = (&proof.resource().clone(), &self.engine.kube);
        let proved = &Mutex::new(proved);
        let recheck = || {
            async move {
                if proved.lock().elapsed() < PROOF_FRESH_FOR {
                    return true;
                }
                let Ok(owner) = self.engine.owner(self.cluster).await else {
                    return false;
                };
                let sighting = self.cloud.inspect(kube, &owner, resource).await;
                *proved.lock() = Instant::now();
                matches!(sighting, Sighting::Ours(..))
            }
            .boxed()
        };
        self.cloud.delete(kube, proof, &recheck).await
    }

    async fn resolve(
        &self,
        resource: &Resource,
        may_delete: bool,
        parts: &mut Vec<Resource>,
    ) -> Result<Verdict, downshift_kube::KubeError> {
        let started = Instant::now();
        let (mut first_not_found, mut deletes, mut pause) = (None, 0, FIRST_PAUSE);
        let (mut already_seen, mut proved) = (None, started);
        loop {
            let (asked, sighting) = match already_seen.take() {
                Some(seen) => seen,
                None => {
                    let owner = self.engine.owner(self.cluster).await?;
                    let asked = self.engine.now();
                    proved = Instant::now();
                    (
                        asked,
                        self.cloud
                            .inspect(&self.engine.kube, &owner, resource)
                            .await,
                    )
                }
            };
            let patience = if deletes > 0 || resource.role.is_group() {
                OUR_DELETION
            } else {
                OTHERS_DELETION
            };
            let run_began = first_not_found.take();
            match sighting {
                Sighting::NotFound => {
                    // From the first answer to the second question, so the two are truly apart.
                    let first = run_began.unwrap_or_else(|| self.engine.now());
                    if let Some(absence) = Absence::from_not_founds(resource, first, asked) {
                        if deletes > 0 {
                            (self.on_deleted)(resource);
                        }
                        return Ok(Verdict::Absent(absence));
                    }
                    first_not_found = Some(first);
                    sleep(Absence::SECOND_LOOK_AFTER.unsigned_abs()).await;
                    continue;
                }
                Sighting::Listed(found) => {
                    self.record(found, parts).await?;
                    return Ok(Verdict::Searched);
                }
                Sighting::Ours(..) if self.is_kept_by_name(resource) => {
                    return Ok(Verdict::Kept("--keep-group names it".to_owned()));
                }
                Sighting::Ours(proof, found) => {
                    self.record(found, parts).await?;
                    if !may_delete {
                        return Ok(Verdict::Deletable);
                    }
                    if deletes == DELETE_ATTEMPTS {
                        return Ok(Verdict::Present(
                            "it is still there after being deleted".to_owned(),
                        ));
                    }
                    deletes += 1;
                    let (removal, seen) = self.delete(proof, proved).await;
                    already_seen = seen.map(|sighting| (asked, sighting));
                    match removal {
                        Removal::Done(absence) => {
                            (self.on_deleted)(resource);
                            return Ok(Verdict::Absent(absence));
                        }
                        Removal::Failed(why) => return Ok(Verdict::Present(why)),
                        Removal::Requested if deletes == 1 || already_seen.is_some() => continue,
                        Removal::Requested | Removal::Changed => {}
                    }
                }
                Sighting::Going if !may_delete => return Ok(Verdict::Deletable),
                Sighting::Going if started.elapsed() > patience => {
                    return Ok(Verdict::Present("it is still being deleted".to_owned()));
                }
                Sighting::Going => {}
                Sighting::Attached(vm) if !may_delete && self.findings.lock().is_deletable(&vm) => {
                    return Ok(Verdict::Deletable);
                }
                // The cloud can take a moment to notice that a machine has gone.
                Sighting::Attached(vm)
                    if self.findings.lock().is_final(&vm) && started.elapsed() < DETACHING => {}
                Sighting::Attached(vm) => {
                    return Ok(Verdict::Present(format!("it is attached to {vm}")));
                }
                Sighting::Shared => return Ok(Verdict::Shared),
                Sighting::Kept(why) => return Ok(Verdict::Kept(why)),
                Sighting::Protected(why) => return Ok(Verdict::Protected(why)),
                Sighting::Refused(why) | Sighting::Inherited(why) => {
                    return Ok(Verdict::Present(format!("not deleted: {why}")));
                }
                Sighting::Unknown(why) => return Ok(Verdict::Unknown(why)),
            }
            sleep(pause).await;
            pause = pause.mul_f32(1.5).min(LONGEST_PAUSE);
        }
    }
}
