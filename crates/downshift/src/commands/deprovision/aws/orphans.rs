//! The phase that sweeps the infrastructure of clusters which have no HostedCluster.

use std::collections::HashSet;
use std::sync::Arc;

use downshift_aws::AwsError;
use downshift_azure::sweep::Ending;
use downshift_core::aws::sweep::{self, Criteria, Keep};
use downshift_core::aws::{self, AwsKind, AwsSite};
use downshift_core::ledger::{REASON_LIMIT, Record};
use downshift_core::model::Identity;
use downshift_core::text::cut;
use downshift_engine::Standalone;
use futures::future::join_all;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use crate::engine::{Engine, Settled, Settling};
use crate::report::{Item, Phase, PhaseName, Status};
use crate::sweeping::{self, Estate, Limits};

pub struct Orphans<'a> {
    pub engine: &'a Engine,
    pub estate: &'a Estate,
    pub home: &'a AwsSite,
    pub criteria: Criteria<'a>,
    pub regions: &'a [String],
    pub base_domain: &'a str,
    /// Whether a HostedCluster used the account when the run began, or the user said that none need.
    pub is_right_kubeconfig: bool,
    pub delete_guest_data: bool,
}

fn whole(cluster: &Identity, outcome: Status) -> Item {
    let infra_id = &cluster.infra_id;
    Item::new(
        "Infrastructure",
        infra_id.clone(),
        format!("the infrastructure of {infra_id}"),
        outcome,
    )
}

fn blank(cluster: &Identity) -> Record {
    let now = Timestamp::now();
    let gone = Identity {
        gone_since: Some(now),
        ..cluster.clone()
    };
    Record::open(gone, now)
}

fn kept(cluster: &Identity, why: &Keep) -> Item {
    Item {
        code: Some(<&str>::from(why).to_owned()),
        reason: why.to_string(),
        ..whole(cluster, Status::Kept)
    }
}

impl Orphans<'_> {
    /// The orphans to delete, and an item for each that stays.
    async fn find(&self, may_write: bool) -> Result<(Vec<Identity>, Vec<Item>), String> {
        if !self.is_right_kubeconfig {
            let account = &self.home.account;
            return Err(format!(
                "no HostedCluster uses AWS account {account}; check the kubeconfig, or pass --allow-no-clusters"
            ));
        }
        let everyone = async || {
            let listed = self.estate.everyone().await;
            listed.map_err(|why| format!("cannot list the HostedClusters: {why}"))
        };
        let before = everyone().await?;
        let exists = |infra_id: &str| before.iter().any(|it| it.infra_id == infra_id);
        let aws = &self.engine.clouds.aws;
        let unread = |why| {
            format!(
                "cannot read the account: {why}; to leave a region out, name the others with --region"
            )
        };
        let regions = match self.regions {
            [] => aws.regions(self.home).await.map_err(unread)?,
            named => named.to_vec(),
        };
        let all = aws
            .all_tagged(self.home, &regions, &exists)
            .await
            .map_err(unread)?;
        // Again, since reading every region takes long enough for a cluster to be created or restored.
        let everyone = Vec::from_iter(
            before
                .iter()
                .cloned()
                .chain(everyone().await?)
                .map(Arc::new),
        );
        let records = self
            .engine
            .ledger
            .list()
            .await
            .map_err(|why| format!("cannot read the ledger: {why}"))?
            .records;
        let (mut orphans, mut items) = (Vec::new(), Vec::new());
        for (infra_id, parts) in sweep::by_infra_id(&all) {
            let mut cluster = sweep::identity(self.home, infra_id, &parts);
            cluster.base_domain = self.base_domain.to_owned();
            // The ledger's phase goes on with an earlier destroy, and keeps to its choices.
            let is_in_hand = |it: &Record| {
                it.cluster.infra_id == infra_id && it.has_infrastructure() && !it.is_of(&cluster)
            };
            match sweep::assess(&cluster, &parts, &everyone, &self.criteria) {
                _ if records.iter().any(is_in_hand) => {}
                Ok(()) => match aws.with_network(&cluster, &parts, &self.criteria).await {
                    Ok((cluster, lent)) => {
                        let parts = Vec::from_iter(parts.into_iter().chain(&lent));
                        match sweep::assess(&cluster, &parts, &everyone, &self.criteria) {
                            Ok(()) => orphans.push(cluster),
                            Err(why) => items.push(kept(&cluster, &why)),
                        }
                    }
                    Err(why) => items.push(self.put_off(&cluster, &why, may_write).await?),
                },
                Err(Keep::InUse(_)) => {}
                Err(why) => items.push(kept(&cluster, &why)),
            }
        }
        // A record has no age, so one that no cluster leads to is only reported.
        if !self.base_domain.is_empty() {
            let mut names = aws
                .dangling_wildcards(self.home, self.base_domain, &regions, &all)
                .await
                .map_err(unread)?;
            let clusters = orphans.iter().chain(everyone.iter().map(AsRef::as_ref));
            let spoken_for = HashSet::<String>::from_iter(clusters.filter_map(aws::dns::wildcard));
            names.retain(|it| !spoken_for.contains(it));
            items.extend(names.into_iter().map(|name| {
                Item {
                    code: Some(<&str>::from(Keep::NoAge).to_owned()),
                    reason:
                        "its load balancer has gone, and a record has no age; delete it by hand"
                            .to_owned(),
                    ..Item::new(
                        "Record",
                        name.clone(),
                        format!("DNS record {name}"),
                        Status::Kept,
                    )
                }
            }));
        }
        Ok((orphans, items))
    }

    /// Records an orphan that the credentials do not reach whole. Half of one must not be deleted,
    /// so the entry only stands for it, until a sweep that reaches it all takes its place.
    async fn put_off(
        &self,
        cluster: &Identity,
        why: &AwsError,
        may_write: bool,
    ) -> Result<Item, String> {
        let entry = Record::stand_in(cluster);
        if may_write && !why.kind().may_pass() {
            let page = self.engine.ledger.page(cluster);
            let edit = |record: &mut Record| {
                // A sweep that did reach it has recorded it for what it is.
                if !record.has_infrastructure() {
                    record.reopen(std::slice::from_ref(&entry));
                }
                let own = record.entries.iter_mut().filter(|it| it.resource == entry);
                own.for_each(|it| it.reason = cut(&why.to_string(), REASON_LIMIT).into_owned());
            };
            let written = async {
                page.reload().await?;
                page.update(&blank(cluster), edit).await
            };
            (written.await).map_err(|why| format!("cannot write the ledger: {why}"))?;
        }
        Ok(Item {
            resource: entry.id.to_string(),
            reason: why.to_string(),
            is_unverified: true,
            ..whole(cluster, Status::Left)
        })
    }

    async fn delete(
        &self,
        cluster: &Identity,
        planner: Option<&Standalone>,
        stop: &CancellationToken,
    ) -> Result<Vec<Settled>, String> {
        let mut record = blank(cluster);
        let mut searches = cluster.rules().guest_searches(cluster);
        for kind in [AwsKind::TaggedInfrastructure, AwsKind::TaggedIam] {
            searches.extend(aws::infrastructure(cluster, kind));
        }
        record.add(searches.clone());
        if let Some(planner) = planner {
            return Ok(planner
                .settle(&self.engine.clouds.aws, &record, None, stop)
                .await);
        }
        let page = self.engine.ledger.page(cluster);
        let written = async {
            page.reload().await?;
            let edit = |stored: &mut Record| {
                stored.drop_stand_in(cluster);
                stored.reopen(&searches);
            };
            page.update(&record, edit).await
        };
        let receipt = written
            .await
            .map_err(|why| format!("cannot write the ledger: {why}"))?;
        let how = Settling {
            dry_run: false,
            rivals: &[],
            stop,
        };
        Ok(self.engine.settle_record(receipt.record(), &how).await)
    }

    /// Also returns the clusters that it set out to delete.
    pub async fn sweep(&self, dry_run: bool, limits: &Limits) -> (Phase, Vec<Identity>) {
        let started = Timestamp::now();
        let planner = dry_run.then(|| {
            let mut planner =
                Standalone::new(self.estate.contexts(), Vec::new(), self.delete_guest_data);
            planner.pools = self.engine.pools();
            planner
        });
        let work = limits.run(async |stop| {
            let (mut orphans, mut items) = match stop.run_until_cancelled(self.find(!dry_run)).await
            {
                Some(Ok(found)) => found,
                unread => return (Vec::new(), Vec::new(), unread.and_then(Result::err)),
            };
            // The ledger would get the whole of one, and a later run would go on with it.
            let is_barred = |orphan: &mut Identity| {
                (limits.approval.as_ref())
                    .is_some_and(|it| !it.has_orphan(&orphan.name.to_string()))
            };
            items.extend(orphans.extract_if(.., is_barred).map(|it| Item {
                code: Some("NotInPlan".to_owned()),
                reason: "not all of it is in the plan".to_owned(),
                ..whole(&it, Status::Kept)
            }));
            let deletions = orphans.iter().map(|cluster| async {
                let settled = self.delete(cluster, planner.as_ref(), stop).await?;
                let items = Item::found(Some(cluster), settled);
                items
                    .iter()
                    .filter(|it| it.outcome == Status::Deleted)
                    .for_each(sweeping::note);
                Ok(items)
            });
            let mut failure = None;
            for deletion in join_all(deletions).await {
                match deletion {
                    Ok(more) => items.extend(more),
                    Err(why) => failure = Some(why),
                }
            }
            (items, orphans, failure)
        });
        let ((items, orphans, failure), ending) = work.await;
        let ending = failure.map_or(ending, |why| Ending::FailedClosed { why });
        (
            Phase {
                items,
                ..Phase::since(started, PhaseName::Infrastructure, limits.budget, ending)
            },
            orphans,
        )
    }
}
