//! Which clouds a scan reads, and the reading.

use downshift_azure::ErrorKind;
use downshift_core::azure;
use downshift_core::scan::{Harvest, Known};
use downshift_core::text::count;
use serde::Serialize;

use super::{Args, spell};
use crate::args::OwnCloudArgs;
use crate::engine::Clouds;
use crate::exit::{Failure, Result};

/// Any of these points the SDK's chain at an account.
#[cfg(feature = "aws")]
const AWS_VARIABLES: [&str; 3] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_PROFILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
];

#[derive(Debug, clap::Args)]
pub struct Choice {
    /// The Azure cloud to read [default: that of the subscription's HostedClusters, or AzurePublicCloud]
    #[arg(long, value_name = "NAME")]
    cloud: Option<String>,
    /// An AWS region to read; may be repeated [default: all that the account has enabled]
    #[cfg(feature = "aws")]
    #[arg(long, value_name = "REGION", value_parser = crate::args::values::region)]
    region: Vec<String>,
}

pub enum Wanted {
    Azure,
    #[cfg(feature = "aws")]
    Aws,
}

#[derive(Serialize)]
#[serde(tag = "cloud")]
pub enum Scanned {
    Azure {
        subscription: String,
        resources: usize,
    },
    #[cfg(feature = "aws")]
    #[serde(rename = "AWS")]
    Aws {
        account: String,
        regions: Vec<String>,
    },
}

pub enum Lists {
    Azure(Box<azure::scan::Listing>),
    #[cfg(feature = "aws")]
    Aws(Box<downshift_core::aws::scan::Listing>),
}

pub struct Reading {
    pub scanned: Scanned,
    pub lists: Lists,
    /// What makes a command reach the same cloud.
    pub flags: String,
    pub warnings: Vec<String>,
    /// What was not read, for the headline.
    pub gap: Option<String>,
}

impl Choice {
    #[cfg_attr(not(feature = "aws"), expect(unused_variables, unused_mut))]
    pub fn wanted(&self, credentials: &OwnCloudArgs, clouds: &Clouds) -> Result<Vec<Wanted>> {
        let mut wanted = Vec::from_iter(clouds.has_azure().then_some(Wanted::Azure));
        #[cfg(feature = "aws")]
        {
            let is_set = |name| std::env::var_os(name).is_some_and(|it| !it.is_empty());
            let is_implied = wanted.is_empty() && AWS_VARIABLES.into_iter().any(is_set);
            if credentials.aws.is_given() || !self.region.is_empty() || is_implied {
                wanted.push(Wanted::Aws);
            }
        }
        match wanted.is_empty() {
            true => Err(Failure::bad_input(
                "no credentials say which cloud to read; pass --azure-creds FILE or --aws-creds FILE",
            )),
            false => Ok(wanted),
        }
    }
}

impl Lists {
    pub fn classify(self, known: &Known) -> Harvest {
        match self {
            Self::Azure(listing) => azure::scan::classify(*listing, known),
            #[cfg(feature = "aws")]
            Self::Aws(listing) => downshift_core::aws::scan::classify(&listing, known),
        }
    }
}

impl Wanted {
    pub async fn read(self, args: &Args, clouds: &Clouds, known: &Known<'_>) -> Result<Reading> {
        match self {
            Self::Azure => read_azure(args, clouds, known).await,
            #[cfg(feature = "aws")]
            Self::Aws => read_aws(args, clouds, known).await,
        }
    }
}

fn unused(place: &str) -> String {
    format!(
        "no HostedCluster of these management clusters uses {place}, which is also how a wrong kubeconfig looks"
    )
}

async fn read_azure(args: &Args, clouds: &Clouds, known: &Known<'_>) -> Result<Reading> {
    let subscription = clouds.azure_subscription().ok_or_else(|| {
        Failure::bad_input(
            "there is no subscription to read; put subscriptionId in --azure-creds, or set AZURE_SUBSCRIPTION_ID",
        )
    })?;
    let mut sites = known.clusters().filter_map(|it| it.location.azure.as_ref());
    let site = sites.find(|it| it.group.subscription().eq_ignore_ascii_case(subscription));
    let cloud = (args.choice.cloud.clone()).or(site.map(|it| it.cloud.clone()));
    let cloud = cloud.filter(|it| !["", "AzurePublicCloud"].contains(&it.as_str()));
    let azure = clouds.azure(cloud.as_deref().unwrap_or_default());
    let azure = azure.map_err(Failure::bad_input)?;
    let read = downshift_azure::scan::read(azure.arm(), subscription, known).await;
    let read = read.map_err(|error| {
        let said = format!("subscription {subscription}: {error}");
        match error.why.kind() {
            ErrorKind::Forbidden => Failure::bad_input(format_args!(
                "{said}; a scan needs the Reader role on the subscription"
            )),
            ErrorKind::Unauthenticated | ErrorKind::WrongSubscription => {
                Failure::bad_input(format_args!("{said}; check the credentials"))
            }
            _ => Failure::failed(format_args!("{said}; run the command again")),
        }
    })?;
    let place = format!("subscription {subscription}");
    let mut warnings = Vec::from_iter(site.is_none().then(|| unused(&place)));
    let skipped = count(read.skipped, "resource");
    let gap = (read.skipped > 0).then(|| format!("{skipped} whose id downshift cannot handle"));
    warnings.extend(gap.iter().map(|it| format!("passed over {it}")));
    Ok(Reading {
        scanned: Scanned::Azure {
            subscription: subscription.to_owned(),
            resources: read.resources,
        },
        lists: Lists::Azure(Box::new(read.listing)),
        flags: spell([("--cloud", cloud), args.credentials.azure_flag()]),
        gap,
        warnings,
    })
}

#[cfg(feature = "aws")]
async fn read_aws(args: &Args, clouds: &Clouds, known: &Known<'_>) -> Result<Reading> {
    let (aws, named) = (&clouds.aws, &args.choice.region);
    let sites = || known.clusters().filter_map(|it| it.location.aws.as_ref());
    let region = named.first().or(sites().map(|it| &it.region).next());
    let home = aws
        .own_site(region.map_or("us-east-1", String::as_str))
        .await?;
    let place = format!("AWS account {}", home.account);
    let unread = |why| Failure::from(why).about(format_args!("cannot read {place}"));
    let mut regions = match named.as_slice() {
        [] => aws.regions(&home).await.map_err(unread)?,
        _ => named.clone(),
    };
    regions.sort();
    regions.dedup();
    let listing = aws.scan(&home, &regions, &|it| known.has(it)).await;
    let listing = listing.map_err(unread)?;
    let is_used = sites().any(|it| it.accounts().any(|it| it == home.account));
    let mut warnings = Vec::from_iter((!is_used).then(|| unused(&place)));
    if !named.is_empty() {
        let gap = "zones and IAM have no region, so a cluster of a region that was not read shows only those";
        warnings.push(gap.to_owned());
    }
    Ok(Reading {
        scanned: Scanned::Aws {
            account: home.account,
            regions,
        },
        lists: Lists::Aws(Box::new(listing)),
        flags: spell(args.credentials.aws.flags()),
        gap: (!named.is_empty()).then(|| "the regions that --region does not name".to_owned()),
        warnings,
    })
}
