//! What a gone cluster leaves for others: it enters a record of its own, and goes with its last user.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use downshift_core::ledger::{EntryState, REASON_LIMIT, Record, Sharing};
use downshift_core::model::{ClusterName, Identity};
use downshift_core::resource::{CloudId, INFRASTRUCTURE, Resource, Role};
use downshift_core::text;
use downshift_kube::{ApiServer, KubeError};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::outcome::{Ending, Leak, Outcome};
use crate::{Engine, Fate, Settling};

const WATCH_CATCHES_UP: Duration = Duration::from_secs(15);
const WATCH_POLL: Duration = Duration::from_millis(100);

impl<K: ApiServer> Engine<K> {
    /// Records that `id`, which was made for `maker`, stays for this reason.
    pub async fn leave_for_others(
        &self,
        maker: &Identity,
        id: &CloudId,
        role: Role,
        why: &str,
    ) -> Result<(), KubeError> {
        let other_contexts = self.options.read().other_contexts.len();
        let sharing = Sharing {
            other_contexts,
            ..Sharing::default()
        };
        let mut blank = Record::left_by(maker, sharing, self.now());
        let resource = Resource::new(id.clone(), role, INFRASTRUCTURE, maker.created);
        let borrowers = (maker.rules()).borrowers(&self.fleet.inventory(), maker, &resource);
        let edit = |record: &mut Record| {
            record.add_borrowers(borrowers.iter().map(|it| it.cluster.clone()));
            record.reopen(std::slice::from_ref(&resource));
            for entry in (record.entries.iter_mut()).filter(|it| it.resource.id == resource.id) {
                entry.state = EntryState::Present;
                entry.reason = text::cut(why, REASON_LIMIT).into_owned();
            }
        };
        // Clusters that had one infraID may each have left something, under another's credentials.
        for number in 2.. {
            let page = self.ledger.page(&blank.cluster);
            page.reload().await?;
            let is_own = AtomicBool::new(false);
            let edit_own = |record: &mut Record| {
                is_own.store(record.has_maker_of(&blank), Ordering::Relaxed);
                if is_own.load(Ordering::Relaxed) {
                    edit(record);
                }
            };
            page.update(&blank, edit_own).await?;
            if is_own.into_inner() {
                break;
            }
            blank.cluster.name.name = format!("{}-{number}", maker.infra_id);
        }
        Ok(())
    }

    /// Notes what the NodePools of the `leaving` clusters have come to borrow, before they go.
    pub async fn note_borrowers(
        &self,
        records: &[Record],
        leaving: impl Fn(&ClusterName) -> bool,
    ) -> Result<(), KubeError> {
        for record in records {
            let Some(sharing) = &record.shared else {
                continue;
            };
            let mut new = record.borrowers_in(&self.fleet.inventory());
            new.retain(|it| leaving(it) && !sharing.borrowers.contains(it));
            if new.is_empty() {
                continue;
            }
            let page = self.ledger.page(&record.cluster);
            page.reload().await?;
            if page.receipt().await.is_some() {
                let add = |it: &mut Record| it.add_borrowers(new.clone());
                page.update(&record.spent(), add).await?;
            }
        }
        Ok(())
    }

    /// Waits until the watch, which can be late, no longer shows `cluster` to borrow from `record`.
    async fn sees_pools_gone(
        &self,
        cluster: &Identity,
        record: &Record,
        stop: &CancellationToken,
    ) -> bool {
        let caught_up = async {
            while (record.borrowers_in(&self.fleet.inventory())).contains(&cluster.name) {
                sleep(WATCH_POLL).await;
            }
        };
        let ended = stop.run_until_cancelled(timeout(WATCH_CATCHES_UP, caught_up));
        matches!(ended.await, Some(Ok(())))
    }

    /// Deletes what was kept only for `cluster`, which has just been destroyed.
    pub async fn release_shared(
        &self,
        cluster: &Identity,
        outcome: &mut Outcome,
        stop: &CancellationToken,
    ) {
        if !(cluster.location.is_known() && matches!(outcome.result, Ending::Gone | Ending::Leaked))
        {
            return;
        }
        let records = match self.ledger.list().await {
            Ok(listing) => listing.records,
            Err(error) => {
                outcome.result = Ending::Failed;
                outcome.detail = format!(
                    "cannot look for the roles that it shared: {error}; run `downshift leaks settle`"
                );
                return;
            }
        };
        let how = Settling {
            dry_run: false,
            rivals: &[],
            stop,
        };
        let may_serve = |record: &&Record| record.may_serve(cluster, &self.fleet.inventory());
        for record in records.iter().filter(may_serve) {
            let is_behind = !self.sees_pools_gone(cluster, record, stop).await;
            for settled in self.settle_record(record, &how).await {
                let id = settled.resource.id;
                let fate = match settled.fate {
                    Fate::Kept(why) if is_behind => Fate::Left(why),
                    fate => fate,
                };
                match (fate, record.entry(&id)) {
                    (Fate::Deleted, _) => outcome.credit(&id),
                    (Fate::Left(reason), Some(entry)) => {
                        outcome.left.push(Leak {
                            reason,
                            ..Leak::of(&record.cluster.name, entry)
                        });
                    }
                    _ => {}
                }
            }
        }
        outcome.admit_leaks();
    }
}
