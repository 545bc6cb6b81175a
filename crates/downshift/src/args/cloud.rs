//! How to sign in to the clouds.

use std::path::PathBuf;

use clap::builder::PossibleValue;
use clap::{Arg, Args, ValueEnum};
use downshift_azure::{AuthMethod, Credentials};
use downshift_core::model::Platform;

use super::aws::AwsArgs;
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
pub struct CloudArgs {
    /// A YAML or JSON file with subscriptionId, tenantId, clientId and clientSecret [default: the AZURE_* variables]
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

impl CloudArgs {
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
    let is_for_azure = flag.get_id().as_str().starts_with("azure_");
    match flag.get_help_heading() {
        Some(HEADING) if !is_for_azure => flag.hide(true),
        _ => flag,
    }
}

impl AzureOnlyArgs {
    pub fn load(&self) -> Result<Clouds> {
        if self.cloud.aws.is_given() {
            ui::note("warning: this command works only on Azure, so the AWS flags have no effect");
        }
        let mut clouds = self.cloud.azure()?;
        clouds.only = Some(Platform::Azure);
        match clouds.has_azure() {
            true => Ok(clouds),
            false => Err(Failure::bad_input(
                "no Azure credentials were given; pass --azure-creds FILE, or set the AZURE_* variables",
            )),
        }
    }
}
