//! Gives the sweeps their clusters, their ledger and a place for their progress.

use downshift_azure::Azure;
use downshift_azure::sweep::{
    self, Ending, Fleet, Intent, OrphanedRole, Outcome, Progress, Settings, Sweep,
};
use downshift_core::azure::ArmId;
use downshift_core::azure::sweep::Owner;
use downshift_core::model::{Identity, Layer};
use downshift_core::resource::{CloudId, Role};
use downshift_engine::{Fate, SweptPage};
use jiff::Timestamp;
use tokio::time::timeout;

use super::{Estate, Limits, note};
use crate::args::SweepArgs;
use crate::engine::Engine;
use crate::exit::{Failure, Result};
use crate::report::{Phase, PhaseName};
use crate::ui;

const LAST_WRITE: std::time::Duration = std::time::Duration::from_secs(30);

pub struct Sweeper<'a> {
    estate: &'a Estate,
    engine: &'a Engine,
    azure: Azure,
    page: SweptPage,
    pub settings: Settings,
}

impl<'a> Sweeper<'a> {
    /// Checks the flags and the credentials, and changes nothing.
    pub async fn new(
        estate: &'a Estate,
        engine: &'a Engine,
        args: &SweepArgs,
        cutoff: Timestamp,
    ) -> Result<Self> {
        let subscription = engine.clouds.azure_subscription().ok_or_else(|| {
            Failure::bad_input(
                "there is no subscription to sweep; put subscriptionId in --azure-creds, or set AZURE_SUBSCRIPTION_ID",
            )
        })?;
        let cloud_in_use = || {
            let inventory = engine.fleet.inventory();
            let mut sites = (inventory.all_of(Layer::HostedCluster))
                .filter_map(|object| object.identity()?.location.azure.as_ref());
            let site =
                sites.find(|site| site.group.subscription().eq_ignore_ascii_case(subscription));
            site.map(|site| site.cloud.clone())
        };
        let map = engine.clouds.map.as_ref();
        let default = || map.map_or_else(cloud_in_use, |it| it.cloud_to_sweep(subscription));
        let cloud = args.cloud.clone().or_else(default).unwrap_or_default();
        let nobody = sweep::identity(&cloud, subscription).map_err(Failure::bad_input)?;
        let page = SweptPage::new(&engine.ledger, nobody, Timestamp::now());
        let nobody = page.identity();
        let azure = match map {
            // Without an identity the sweep alone fails, and the clusters go on.
            Some(map) => (map.azure_to_sweep(&cloud, subscription)).map_err(Failure::bad_input)?,
            None => {
                let adapter = engine.clouds.of(nobody).map_err(Failure::bad_input)?;
                let accepted = adapter.check_credentials(nobody).await;
                accepted.map_err(Failure::bad_input)?;
                engine.clouds.azure_of(nobody).map_err(Failure::bad_input)?
            }
        };
        Ok(Self {
            estate,
            engine,
            azure,
            page,
            settings: Settings {
                keep_groups: args.keep_group.clone(),
                allow_no_clusters: args.allow_no_clusters,
                ..Settings::new(subscription, args.patterns()?, cutoff)
            },
        })
    }

    /// Stands for the subscription.
    pub fn identity(&self) -> &Identity {
        self.page.identity()
    }

    /// Checks the zones and counts the clusters, so it comes before anything is deleted.
    pub async fn prepare(&self) -> Result<Sweep<'_, Self>> {
        Ok(Sweep::prepare(self.azure.arm(), &self.settings, self).await?)
    }

    pub async fn groups(&self, sweep: &mut Sweep<'_, Self>, limits: &Limits) -> Phase {
        let mut phase = sweep.groups(&limits.stop()).await;
        if !self.settings.dry_run && !phase.items.is_empty() {
            let fate = |item: &sweep::Item| {
                let fate = match &item.outcome {
                    Outcome::Kept { reason } => Fate::Kept(reason.to_string()),
                    Outcome::Left { error } if item.ended.is_some() => Fate::Left(error.clone()),
                    _ => return None,
                };
                Some((item.id.parse::<ArmId>().ok()?.into(), fate))
            };
            let fates = phase.items.iter().filter_map(fate).collect();
            let failure = match timeout(LAST_WRITE, self.page.conclude(&fates)).await {
                Ok(written) => written.err().map(|error| error.to_string()),
                Err(_) => Some("the API server did not answer in time".to_owned()),
            };
            if let Some(error) = failure.filter(|_| phase.ending == Ending::Finished) {
                let why = format!("cannot write the ledger: {error}");
                phase.ending = Ending::FailedClosed { why };
            }
        }
        self.chronicle(&phase).await;
        Phase::swept(PhaseName::Groups, limits.budget, phase)
    }

    pub async fn dns(&self, sweep: &mut Sweep<'_, Self>, limits: &Limits) -> Phase {
        let phase = sweep.dns(&limits.stop()).await;
        self.chronicle(&phase).await;
        Phase::swept(PhaseName::Dns, limits.budget, phase)
    }

    async fn chronicle(&self, phase: &sweep::Phase) {
        let ids = |item: &sweep::Item| (CloudId::parse(&item.id), item.contents.clone());
        let is_deleted =
            |it: &&sweep::Item| !self.settings.dry_run && it.outcome == Outcome::Deleted;
        let deleted = phase.items.iter().filter(is_deleted).map(ids).collect();
        (self.page.chronicle(self.engine, phase.started, deleted)).await;
    }
}

impl Fleet for Sweeper<'_> {
    async fn clusters(&self) -> Result<Vec<Owner>, String> {
        self.estate.owners().await
    }

    async fn record_intent(&self, intents: &[Intent]) -> Result<(), String> {
        let resources = intents.iter().flat_map(Intent::resources).collect();
        self.page.open(resources).await.map_err(|it| it.to_string())
    }

    async fn close_intent(&self, ids: &[ArmId]) -> Result<(), String> {
        let ids = ids.iter().cloned().map(Into::into).collect();
        self.page.close(ids).await.map_err(|it| it.to_string())
    }

    async fn leave_for_others(&self, role: &OrphanedRole, why: &str) -> Result<(), String> {
        let mut maker = role.maker.clone();
        sweep::NAMESPACE.clone_into(&mut maker.name.namespace);
        if let Some(site) = &mut maker.location.azure
            && let Some(swept) = &self.identity().location.azure
        {
            site.cloud.clone_from(&swept.cloud);
        }
        let id = role.id.clone().into();
        self.engine
            .leave_for_others(&maker, &id, Role::ROLE_ASSIGNMENT, why)
            .await
            .map_err(|it| it.to_string())
    }

    fn progress(&self, progress: Progress<'_>) {
        match progress {
            // A group can take many minutes.
            Progress::Started(item) if item.kind == sweep::ItemKind::Group => {
                ui::note_timed(format_args!("deleting group {}", item.name));
            }
            Progress::Settled(item)
                if item.started.is_some() || item.outcome == Outcome::Deleted =>
            {
                note(&item.clone().into());
            }
            _ => {}
        }
    }
}
