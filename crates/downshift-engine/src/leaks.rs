//! Settles the leaks of one record of the ledger. The record only says where to look: each
//! resource is proved again before it goes.

use std::collections::{HashMap, HashSet};

use downshift_core::cloud::{Cloud, Consent, Findings, Owner, Verdict};
use downshift_core::ledger::{Chapter, Conclusion, Entry, Receipt, Record};
use downshift_core::model::{Identity, Inventory};
use downshift_core::plan::{self, Policy, Refusal};
use downshift_core::platform::all_guarded;
use downshift_core::resource::{CloudId, Resource, Role};
use downshift_core::view::View;
use downshift_kube::{ApiServer, Baseline, KubeError, Page, Wanted};
use downshift_schedule::Rank;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::fate::{Fate, Settled, fates};
use crate::last_write::in_time;
use crate::settle::{Intent, Settler};
use crate::{Engine, history};

const PARALLEL_READS: usize = 32;

pub struct Settling<'a> {
    pub dry_run: bool,
    /// The clusters of other contexts, which may claim the same resources.
    pub rivals: &'a [Identity],
    pub stop: &'a CancellationToken,
}

struct Work<'a, K> {
    engine: &'a Engine<K>,
    cloud: &'a dyn Cloud,
    /// The record's, with when it went.
    cluster: Identity,
    record: &'a Record,
    page: &'a Page,
    how: &'a Settling<'a>,
    findings: Mutex<Findings>,
    deleted: Mutex<HashSet<CloudId>>,
    discovered: Mutex<Vec<Resource>>,
    /// Why a resource is only looked at.
    withheld: Mutex<HashMap<CloudId, String>>,
}

fn all_as<'e>(entries: impl IntoIterator<Item = &'e Entry>, fate: &Fate) -> Vec<Settled> {
    let settled = |entry: &Entry| Settled {
        resource: entry.resource.clone(),
        fate: fate.clone(),
        has_failed: false,
        is_unverified: true,
        contents: Default::default(),
    };
    entries.into_iter().map(settled).collect()
}

impl<K: ApiServer> Engine<K> {
    /// What became of each leak of `listed`. A record that must be left alone has none.
    pub async fn settle_record(&self, listed: &Record, how: &Settling<'_>) -> Vec<Settled> {
        let settled = self.try_to_settle(listed, how).await;
        settled
            .unwrap_or_else(|error| all_as(listed.open_entries(), &Fate::Left(error.to_string())))
    }

    async fn chronicle_settling(
        &self,
        record: &Record,
        settled: &[Settled],
        started: Timestamp,
        is_over: bool,
    ) {
        let mut chapter = Chapter::of(record, started, self.now());
        history::note_settled(&mut chapter, settled);
        if is_over {
            chapter.finish(Conclusion::Gone);
        }
        self.chronicle(&chapter).await;
    }

    async fn try_to_settle(
        &self,
        listed: &Record,
        how: &Settling<'_>,
    ) -> Result<Vec<Settled>, KubeError> {
        let (page, started) = (self.ledger.page(&listed.cluster), self.now());
        let read = async {
            let _slot = self.slots.enter(Rank::last()).await;
            page.reload().await?;
            match listed.has_no_cluster() {
                true => Ok(Inventory::default()),
                false => {
                    let watched = &self.excerpt(&listed.cluster.name);
                    let (mut blank, wanted) = (Baseline::default(), Wanted::default());
                    let read = blank.reread(&self.kube, watched, &listed.cluster, wanted);
                    read.await.map(|it| it.inventory)
                }
            }
        };
        let stopped = || KubeError::Transient("the run ended before its turn".to_owned());
        let inventory = (how.stop.run_until_cancelled(read).await).ok_or_else(stopped)??;
        let Some(mut receipt) = page.receipt().await else {
            return Ok(Vec::new());
        };
        if listed.restored && self.options.read().trusts_copy && !how.dry_run {
            let blank = receipt.record().spent();
            receipt = page.update(&blank, |it| it.restored = false).await?;
        }
        let record = receipt.record();
        let view = View::new(&inventory, &record.cluster).recalling(Some(record));
        // While objects outlive the HostedCluster, the record may be all that leads to them.
        let is_over = record.has_no_cluster() || (view.is_gone() && plan::is_torn_down(&view));
        let leaks = match record.has_no_cluster() {
            true => record.open_entries().collect(),
            false => match plan::refusal(&view, &Policy::PLAIN, Some(record), self.now()) {
                None => record.leaks(&view),
                Some(why @ Refusal::Unreadable { .. }) => {
                    return Err(KubeError::Transient(why.to_string()));
                }
                Some(why @ (Refusal::Held(_) | Refusal::HandedOver | Refusal::Protected)) => {
                    if !how.dry_run {
                        self.remember(&view, &why).await?;
                    }
                    return Ok(Vec::new());
                }
                Some(why) => return Ok(all_as(record.leaks(&view), &Fate::Left(why.to_string()))),
            },
        };
        if leaks.is_empty() {
            if is_over && record.is_spent() && !how.dry_run {
                self.chronicle_settling(record, &[], started, true).await;
                page.discard_if_spent().await?;
            }
            return Ok(Vec::new());
        }
        let cloud = match self.clouds.of(&record.cluster) {
            Ok(cloud) => cloud,
            Err(why) => return Ok(all_as(leaks, &Fate::Left(why.to_string()))),
        };
        let mut cluster = record.cluster.clone();
        cluster.gone_since = view
            .is_gone()
            .then(|| record.gone_by(self.now()))
            .or(cluster.gone_since);
        if let Some(sharing) = &record.shared {
            if sharing.other_contexts > self.options.read().other_contexts.len() {
                let why =
                    "a cluster of another management cluster may use it; pass every --context";
                return Ok(all_as(leaks, &Fate::Kept(why.to_owned())));
            }
            // A cluster that has only just gone must not count as a user.
            self.roster.forget();
        } else if !record.is_of_a_sweep() {
            let survey = self.survey(
                Some(&*cloud),
                &view,
                &Policy::PLAIN,
                None,
                record.hold_overridden,
            );
            let survey = how.stop.run_until_cancelled(survey).await;
            if let Some(hold) = survey.ok_or_else(stopped)??.hold().map(Refusal::Held) {
                if !how.dry_run {
                    self.remember(&view, &hold).await?;
                }
                return Ok(all_as(leaks, &Fate::Kept(hold.to_string())));
            }
        }
        let work = Work {
            engine: self,
            cloud: &*cloud,
            cluster,
            record,
            page: &page,
            how,
            findings: Mutex::default(),
            deleted: Mutex::default(),
            discovered: Mutex::default(),
            withheld: Mutex::default(),
        };
        let mut resources: Vec<_> = leaks.iter().map(|entry| entry.resource.clone()).collect();
        let settle = async {
            match record.is_of_a_sweep() {
                true => work.settle_swept(&resources).await,
                false if record.shared.is_some() => {
                    work.settle(&work.cluster, vec![(resources.clone(), None)], false)
                        .await
                }
                false => work.settle_cluster(&view, &resources).await?,
            }
            Ok::<_, KubeError>(())
        };
        let settle = self.unless_withheld(&record.cluster, &Policy::PLAIN, settle);
        how.stop
            .run_until_cancelled(settle)
            .await
            .flatten()
            .transpose()?;
        let mut seen: HashSet<_> = resources.iter().map(|it| it.id.clone()).collect();
        let discovered = work.discovered.lock().split_off(0).into_iter();
        resources.extend(discovered.filter(|it| seen.insert(it.id.clone())));
        let settled = fates(
            resources,
            &work.findings.lock(),
            &work.deleted.lock(),
            &work.withheld.lock(),
            how.dry_run,
        );
        if how.dry_run {
            return Ok(settled);
        }
        let written = in_time(record, work.write()).await;
        // What was deleted is told even if its entry could not be closed.
        let latest = written.as_ref().map_or(record, Receipt::record);
        (self.chronicle_settling(latest, &settled, started, is_over)).await;
        written?;
        if is_over {
            in_time(record, page.discard_if_spent()).await?;
        }
        Ok(settled)
    }
}

impl<K: ApiServer> Work<'_, K> {
    /// Deletes each batch, unless it comes with an objection; then it is only looked at.
    async fn settle(
        &self,
        owner: &Identity,
        batches: Vec<(Vec<Resource>, Option<String>)>,
        guest_is_gone: bool,
    ) {
        let settler = Settler {
            cluster: owner,
            // Even a look records what it finds, since it closes the search that found it.
            page: (!self.how.dry_run).then_some(self.page),
            consent: Consent {
                is_plan: self.how.dry_run,
                ..self.record.consent(false)
            },
            guest_is_gone,
            on_deleted: &|resource| _ = self.deleted.lock().insert(resource.id.clone()),
            ..Settler::new(self.engine, self.cloud, self.record, &self.findings)
        };
        let with_intent = |(batch, objection): &(Vec<_>, Option<_>)| match objection.is_none()
            && !self.how.dry_run
        {
            true => (batch.clone(), Intent::Delete),
            false => (batch.clone(), Intent::Inspect),
        };
        let discovered = settler
            .settle(batches.iter().map(with_intent).collect())
            .await;
        let listed = batches
            .iter()
            .flat_map(|(batch, why)| batch.iter().map(move |it| (it, why)));
        let all = listed.chain(
            discovered
                .iter()
                .map(|(part, batch)| (part, &batches[*batch].1)),
        );
        (self.withheld.lock())
            .extend(all.filter_map(|(it, why)| Some((it.id.clone(), why.clone()?))));
        self.discovered
            .lock()
            .extend(discovered.into_iter().map(|(part, _)| part));
    }

    async fn settle_cluster(&self, view: &View<'_>, leaks: &[Resource]) -> Result<(), KubeError> {
        let cluster = &self.cluster;
        let rivals = Owner::new(cluster, self.how.rivals);
        let mut claimed = HashMap::new();
        for neighbour in self.engine.owner(cluster).await?.neighbours() {
            let inventory = self.engine.excerpt(&neighbour.name);
            let guarded = all_guarded(&View::new(&inventory, neighbour));
            claimed.extend(
                guarded
                    .into_iter()
                    .map(|it| (it.id, neighbour.name.clone())),
            );
        }
        let objection = |resource: &Resource| {
            let user = || rivals.neighbour_using(&resource.id);
            let rival = rivals.twin().or_else(user).map(|rival| &rival.name);
            match rival.or(claimed.get(&resource.id)) {
                Some(name) => Some(format!("HostedCluster {name} claims it")),
                None => (resource.is_infrastructure() && view.has_workers())
                    .then(|| "the cluster still has machines; run `downshift unstick`".to_owned()),
            }
        };
        let batches = plan::leaks_by_holder(leaks.iter().filter(|it| it.is_verifiable()));
        let objections =
            Vec::from_iter(batches.iter().map(|batch| batch.iter().find_map(objection)));
        let guest_is_gone = !view.has_workers() && view.control_plane().is_none();
        self.settle(
            cluster,
            batches.into_iter().zip(objections).collect(),
            guest_is_gone,
        )
        .await;
        Ok(())
    }

    /// Only a sweep can tell that a group has no owner, so groups are only looked at here. A role
    /// assignment goes once the group from whose name it derives is absent.
    async fn settle_swept(&self, leaks: &[Resource]) {
        let settle = |leak: Resource| async move {
            let nobody = &self.record.cluster;
            let group = (leak.found_through.as_ref())
                .and_then(|id| self.record.entry(id))
                .map_or(&leak, |entry| &entry.resource);
            let unproved = "only a sweep can tell that it has no owner".to_owned();
            self.settle(nobody, vec![(vec![group.clone()], Some(unproved))], false)
                .await;
            let Some(owner) = nobody.rules().maker_of(nobody, &group.id, &leak) else {
                return;
            };
            let rivals = Owner::new(&owner, self.how.rivals);
            let objection = match (self.findings.lock().verdict(&group.id), rivals.twin()) {
                (_, Some(twin)) => Some(format!("HostedCluster {} claims it", twin.name)),
                (Some(Verdict::Absent(_)), None) => None,
                _ => Some(format!("{} must go first", group.label())),
            };
            self.settle(&owner, vec![(vec![leak.clone()], objection)], false)
                .await;
        };
        stream::iter(leaks.to_vec())
            .for_each_concurrent(PARALLEL_READS, settle)
            .await;
    }

    async fn write(&self) -> Result<Receipt, KubeError> {
        let findings = self.findings.lock().clone();
        let withheld = self.withheld.lock().clone();
        let edit = |record: &mut Record| {
            let before = record.entries.clone();
            record.apply(&findings);
            let entries = record.entries.iter_mut().zip(before);
            for (entry, before) in entries.filter(|(entry, _)| entry.is_open()) {
                let id = &entry.resource.id;
                if !before.is_open() {
                    // Another run has proved it gone since we looked.
                    *entry = before;
                } else if entry.resource.role == Role::SWEPT_GROUP {
                    // The sweep's own words say why the deletion failed.
                    entry.reason = before.reason;
                } else if let Some(why) = withheld.get(id).filter(|_| findings.is_deletable(id)) {
                    entry.reason.clone_from(why);
                }
            }
        };
        self.page.update(&self.record.spent(), edit).await
    }
}
