//! How to sign in to the clouds.

use std::path::PathBuf;

use clap::builder::PossibleValue;
use clap::{Arg, Args, ValueEnum};
use downshift_azure::{AuthMethod, Credentials};
use downshift_core::model::Platform;

use super::aws::AwsArgs;
use crate::credentials::OwnAws;
use crate::engine::Clouds;
use crate::exit::{Failure, Result};
use crate::ui;

pub(super) const HEADING: &str = "Cloud";

#[derive(Debug, Clone, Copy, ValueEnum)]
enum AzureAuth {
    /// The credentials file, or else the AZURE_* variables
    Auto,
    /// The managed identity of this machine or pod
    ManagedIdentity,
    /// The account of `az login`
    Cli,
}

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = HEADING)]
pub struct MapArgs {
    /// A YAML or JSON file that gives each subscription, tenant or AWS account its identity. The other credentials then serve only its `process` entries
    #[arg(
        long,
        value_name = "PATH",
        env = "DOWNSHIFT_CREDENTIALS_MAP",
        hide_env_values = true
    )]
    credentials_map: Option<PathBuf>,
}

impl MapArgs {
    /// The flag, with its value if it was given.
    pub fn flag(&self) -> (&'static str, Option<String>) {
        let path = self.credentials_map.as_ref();
        ("--credentials-map", path.map(|it| it.display().to_string()))
    }

    pub(super) fn add_to(
        &self,
        mut clouds: Clouds,
        aws: impl FnOnce() -> Result<OwnAws>,
    ) -> Result<Clouds> {
        if let Some(path) = &self.credentials_map {
            clouds.read_map(path, aws()?).map_err(Failure::bad_input)?;
        }
        Ok(clouds)
    }
}

/// For a command that works on clusters, wherever they are.
#[derive(Debug, Clone, Args)]
pub struct CloudArgs {
    #[command(flatten)]
    pub own: OwnCloudArgs,
    #[command(flatten)]
    pub map: MapArgs,
}

impl CloudArgs {
    pub fn load(&self) -> Result<Clouds> {
        self.own.aws.add_with_map(self.own.azure()?, &self.map)
    }
}

/// One identity for each cloud.
#[derive(Debug, Clone, Args)]
#[command(next_help_heading = HEADING)]
pub struct OwnCloudArgs {
    /// A YAML or JSON file with subscriptionId, tenantId, clientId, and clientSecret or clientCertificate [default: the AZURE_* variables]
    #[arg(
        long,
        value_name = "FILE",
        env = "AZURE_CREDENTIALS_FILE",
        hide_env_values = true
    )]
    azure_creds: Option<PathBuf>,
    /// How to sign in to Azure
    #[arg(long, value_name = "METHOD", value_enum, default_value = "auto")]
    azure_auth: AzureAuth,
    #[command(flatten)]
    pub aws: AwsArgs,
}

impl OwnCloudArgs {
    /// The flag that says how to sign in to Azure, with its value if it was given.
    pub fn azure_flag(&self) -> (&'static str, Option<String>) {
        let name = |method: PossibleValue| method.get_name().to_owned();
        match (&self.azure_creds, self.azure_auth) {
            (Some(file), _) => ("--azure-creds", Some(file.display().to_string())),
            (None, AzureAuth::Auto) => ("--azure-creds", None),
            (None, method) => ("--azure-auth", method.to_possible_value().map(name)),
        }
    }

    pub fn load(&self) -> Result<Clouds> {
        self.aws.add_to(self.azure()?)
    }

    fn azure(&self) -> Result<Clouds> {
        let method = match self.azure_auth {
            AzureAuth::Auto => AuthMethod::Auto,
            AzureAuth::ManagedIdentity => AuthMethod::ManagedIdentity,
            AzureAuth::Cli => AuthMethod::AzureCli,
        };
        let azure = Credentials::load(self.azure_creds.as_deref(), method, |name| {
            std::env::var(name).ok()
        })?;
        Ok(Clouds::new(azure))
    }
}

/// For a command that is pointless without Azure, and asks no other cloud.
#[derive(Debug, Clone, Args)]
#[command(mut_args = hide_if_for_aws)]
pub struct AzureOnlyArgs {
    #[command(flatten)]
    cloud: CloudArgs,
}

fn hide_if_for_aws(flag: Arg) -> Arg {
    let id = flag.get_id().as_str();
    let is_for_azure = id.starts_with("azure_") || id == "credentials_map";
    match flag.get_help_heading() {
        Some(HEADING) if !is_for_azure => flag.hide(true),
        _ => flag,
    }
}

impl AzureOnlyArgs {
    pub fn load(&self) -> Result<Clouds> {
        if self.cloud.own.aws.is_given() {
            ui::note("warning: this command works only on Azure, so the AWS flags have no effect");
        }
        let CloudArgs { own, map } = &self.cloud;
        let mut clouds = map.add_to(own.azure()?, || Ok(OwnAws::default()))?;
        clouds.only = Some(Platform::Azure);
        match clouds.has_azure() {
            true => Ok(clouds),
            false if clouds.map.is_some() => Err(Failure::bad_input(
                "the credentials map has no entry under azure; add one, or leave out --credentials-map",
            )),
            false => Err(Failure::bad_input(
                "no Azure credentials were given; pass --azure-creds FILE, or set the AZURE_* variables",
            )),
        }
    }
}
