//! The phase that sweeps the infrastructure of clusters which have no HostedCluster.

use std::sync::Arc;

use downshift_azure::sweep::Ending;
use downshift_core::aws::sweep::{self, Criteria, Keep};
use downshift_core::aws::{self, AwsKind, AwsSite};
use downshift_core::ledger::Record;
use downshift_core::model::Identity;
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

fn kept(cluster: &Identity, why: &Keep) -> Item {
    let infra_id = &cluster.infra_id;
    Item {
        code: Some(<&str>::from(why).to_owned()),
        reason: why.to_string(),
        ..Item::new(
            "Infrastructure",
            infra_id.clone(),
            format!("the infrastructure of {infra_id}"),
            Status::Kept,
        )
    }
}

impl Orphans<'_> {
    /// The orphans to delete, and an item for each that stays.
    async fn find(&self) -> Result<(Vec<Identity>, Vec<Item>), String> {
        let everyone = async || {
            let listed = self.estate.everyone().await;
            listed.map_err(|why| format!("cannot list the HostedClusters: {why}"))
        };
        let before = everyone().await?;
        let exists = |infra_id: &str| before.iter().any(|it| it.infra_id == infra_id);
        let all = self
            .engine
            .clouds
            .aws
            .all_tagged(self.home, self.regions, &exists)
            .await;
        let all = all.map_err(|why| format!("cannot read the account: {why}; to leave a region out, name the others with --region"))?;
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
                Ok(()) => orphans.push(cluster),
                Err(Keep::InUse(_)) => {}
                Err(why) => items.push(kept(&cluster, &why)),
            }
        }
        if !orphans.is_empty() && !self.is_right_kubeconfig {
            let account = &self.home.account;
            return Err(format!(
                "no HostedCluster uses AWS account {account}; check the kubeconfig, or pass --allow-no-clusters"
            ));
        }
        Ok((orphans, items))
    }

    async fn delete(
        &self,
        cluster: &Identity,
        planner: Option<&Standalone>,
        stop: &CancellationToken,
    ) -> Result<Vec<Settled>, String> {
        let now = Timestamp::now();
        let mut record = Record::open(
            Identity {
                gone_since: Some(now),
                ..cluster.clone()
            },
            now,
        );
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
            page.update(&record, |it| it.reopen(&searches)).await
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
        let planner = dry_run
            .then(|| Standalone::new(self.estate.contexts(), Vec::new(), self.delete_guest_data));
        let work = limits.run(async |stop| {
            let (orphans, mut items) = match stop.run_until_cancelled(self.find()).await {
                Some(Ok(found)) => found,
                unread => return (Vec::new(), Vec::new(), unread.and_then(Result::err)),
            };
            let deletions = orphans.iter().map(|cluster| async {
                let settled = self.delete(cluster, planner.as_ref(), stop).await?;
                let items = Item::found(Some(&cluster.name), settled);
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
