//! `destroy cluster azure`, which also removes the infrastructure.

use downshift_azure::{Lookup, sweep};
use downshift_core::azure::{ArmId, AzureSite, DerivedGroups};
use downshift_core::ledger::DestroyIntent;
use downshift_core::model::{Identity, Platform};
use downshift_core::plan::{Destroy, Policy};
use downshift_core::platform::Teardown;
use downshift_core::resource::CloudId;
use jiff::SignedDuration;

use super::{Common, Destruction, is_unplaced, wrong_platform};
use crate::args::values::{Switch, group_name, or_empty};
use crate::args::{AzureOnlyArgs, LadderArgs};
use crate::engine::{Engine, Job, TeardownJob};
use crate::exit::{Failure, Result};
use crate::preflight;

/// Private link resources take longer to go.
const PRIVATE_GRACE: SignedDuration = SignedDuration::from_mins(20);

/// Delete a cluster on Azure, its resource groups, role assignments and generated Secrets
///
/// As in hypershift, a grace period of 10m becomes 20m for a private cluster.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Azure")]
pub struct Args {
    /// The resource group of the public DNS zone, on which the cluster has a role [required, except with --keep-cloud-resources]
    #[arg(long, value_name = "GROUP", value_parser = group_name)]
    dns_zone_rg_name: Option<String>,
    /// Delete this group whole although it was not made for the cluster [default: NAME-INFRA_ID]
    #[arg(long, value_name = "GROUP", value_parser = or_empty(group_name))]
    resource_group_name: Option<String>,
    /// Keep the cluster's main group, and delete only the cluster's resources in it
    #[arg(long, switch = false)]
    preserve_resource_group: bool,
    /// Also delete the cluster's records in this public zone; may be repeated
    #[arg(long, value_name = "GROUP/ZONE")]
    dns_zone: Vec<String>,
    /// Has no effect, and is accepted for compatibility with hypershift
    #[arg(long = "location", value_name = "LOCATION")]
    _location: Option<String>,
    /// The Azure cloud of a cluster that is known only by --infra-id
    #[arg(long, value_name = "NAME", default_value = "AzurePublicCloud")]
    cloud: String,
    #[command(flatten)]
    credentials: AzureOnlyArgs,
}

/// A job that deletes an Azure cluster and what `create cluster` made for it.
pub fn job(
    cluster: Identity,
    ladder: &LadderArgs,
    guest_cleanup: bool,
    teardown: TeardownJob,
) -> Job {
    let site = cluster.location.azure.as_ref();
    let is_private = site.is_some_and(|site| site.private);
    let mut job = ladder.job(cluster);
    job.teardown = Some(teardown);
    job.policy.destroy = Some(Destroy {
        guest_cleanup,
        finalizer: true,
    });
    if is_private && job.policy.grace == Policy::PLAIN.grace {
        job.policy.grace = PRIVATE_GRACE;
    }
    job
}

impl Args {
    /// The flags that ask for something in the cloud to be deleted, each with whether it was given.
    pub(super) fn deleting_flags(&self) -> Vec<(&'static str, bool)> {
        let names_group = self
            .resource_group_name
            .as_ref()
            .is_some_and(|it| !it.is_empty());
        vec![
            (
                "--resource-group-name",
                names_group && !self.preserve_resource_group,
            ),
            ("--dns-zone", !self.dns_zone.is_empty()),
        ]
    }

    /// A cluster of which only the flags tell.
    fn describe(&self, named: Identity, subscription: Option<&str>) -> Result<Identity> {
        let (name, infra_id) = (&named.name, &named.infra_id);
        let subscription = subscription.ok_or_else(|| {
            Failure::bad_input(format_args!(
                "{name} is gone, so its subscription is unknown; set AZURE_SUBSCRIPTION_ID"
            ))
        })?;
        let group = match &self.resource_group_name {
            Some(group) => ArmId::group(subscription, group).ok(),
            None => {
                DerivedGroups::new(subscription, &name.name, infra_id).map(|derived| derived.main)
            }
        };
        let site = group.map(|group| AzureSite {
            cloud: self.cloud.clone(),
            ..AzureSite::in_group(group)
        });
        Ok(Identity {
            platform: Platform::Azure,
            location: site.map(Into::into).unwrap_or_default(),
            ..named
        })
    }

    /// The zones of `--dns-zone`, each known to exist.
    async fn zones(&self, engine: &Engine, cluster: &Identity) -> Result<Vec<CloudId>> {
        // Without its cloud the cluster is refused later, with a better message.
        let (Some(site), Ok(azure)) = (&cluster.location.azure, engine.clouds.azure_of(cluster))
        else {
            return Ok(Vec::new());
        };
        let id = |zone: &String| sweep::zone_id(site.group.subscription(), zone);
        let zones: Vec<_> = self.dns_zone.iter().map(id).collect::<Result<_, _>>()?;
        sweep::check_zones(azure.arm(), &zones).await?;
        Ok(zones.into_iter().map(Into::into).collect())
    }

    fn check(&self, cluster: &Identity) -> Result<()> {
        let name = &cluster.name;
        if is_unplaced(cluster) || lacks_group(cluster) {
            return Err(Failure::bad_input(format_args!(
                "what is left of {name} does not say where it ran; pass --infra-id {}",
                cluster.infra_id
            )));
        }
        if cluster.platform != Platform::Azure {
            return Err(wrong_platform(cluster, Platform::Azure));
        }
        let site = cluster.location.azure.as_ref();
        let own = site.map(|site| site.group.group_name());
        match own.zip(self.resource_group_name.as_deref()) {
            Some((own, named)) if own.to_lowercase() != named.to_lowercase() => {
                Err(Failure::bad_input(format_args!(
                    "{name} lives in resource group {own}, not {named}; correct --resource-group-name or leave it out"
                )))
            }
            _ => Ok(()),
        }
    }
}

/// Whether it is known by leftovers that show its platform and no more, as a private link does.
fn lacks_group(cluster: &Identity) -> bool {
    cluster.uid.is_none() && cluster.platform == Platform::Azure && !cluster.location.is_known()
}

/// Checks what only flags or leftovers say of a cluster, and learns the base domain, which names its
/// private zones and which they do not give.
async fn look_up(engine: &Engine, cluster: &mut Identity, choices: &mut Teardown) -> Result<()> {
    let (Ok(azure), Some(site)) = (engine.clouds.azure_of(cluster), &cluster.location.azure) else {
        return Ok(());
    };
    preflight::check_credentials(engine, [&*cluster]).await?;
    let (name, group) = (&cluster.name, site.group.name());
    let unread = |why| {
        Failure::failed(format_args!(
            "cannot look for the resources of {name}: {why}; fix that and run again"
        ))
    };
    // A group that is missing has been deleted by an earlier run, or was never the cluster's.
    if azure.arm().get(&site.group).await.map_err(unread)? == Lookup::GroupNotFound {
        let advice = match azure.misplaced(cluster).await.map_err(unread)? {
            Some(found) => format!("{name} has resources in {}", found.name()),
            None if choices.preserve_group => "there is nothing in it to delete".to_owned(),
            None => return Ok(()),
        };
        return Err(Failure::bad_input(format_args!(
            "there is no resource group {group}, and {advice}; correct --resource-group-name"
        )));
    }
    if cluster.base_domain.is_empty() {
        let zones = azure.private_zones(cluster).await.map_err(unread)?;
        cluster.base_domain = zones.base_domain.unwrap_or_default();
        choices.unlinked_zones = zones.unlinked.into_iter().map(Into::into).collect();
    }
    Ok(())
}

pub async fn run(common: Common, mut azure: Args) -> Result {
    azure.resource_group_name.take_if(|name| name.is_empty());
    let Some(dns_group) = &azure.dns_zone_rg_name else {
        return Err(Failure::bad_input(
            "--dns-zone-rg-name is required: which resource group has the public DNS zone?",
        ));
    };
    let destruction = Destruction::start(common, || azure.credentials.load()).await?;
    let (common, engine) = (&destruction.common, &destruction.batch.engine);
    let describe = |named| azure.describe(named, engine.clouds.azure_subscription());
    let guest_cleanup = common.cleans_guest();
    let mut jobs = Vec::new();
    for mut cluster in destruction.clusters("its infrastructure remains", describe)? {
        if let Some(infra_id) = common.infra_id.clone().filter(|_| lacks_group(&cluster)) {
            cluster = describe(Identity {
                infra_id,
                ..cluster
            })?;
        }
        azure.check(&cluster)?;
        let mut choices = Teardown {
            named_group: azure.resource_group_name.clone(),
            preserve_group: azure.preserve_resource_group,
            keeps_guest_resources: !guest_cleanup,
            dns_zone_group: Some(dns_group.clone()),
            ..Teardown::default()
        };
        destruction.check_choices(&cluster, &choices)?;
        if cluster.uid.is_none() {
            look_up(engine, &mut cluster, &mut choices).await?;
        }
        preflight::check_dns_group(engine, dns_group, [&cluster]).await?;
        let teardown = TeardownJob {
            choices,
            intent: DestroyIntent {
                dns_zones: azure.zones(engine, &cluster).await?,
                keeps_guest_resources: !guest_cleanup,
            },
            yields_to_earlier: false,
            time_limit: None,
        };
        jobs.push(job(cluster, &common.ladder, guest_cleanup, teardown));
    }
    destruction.see_through(jobs).await
}
