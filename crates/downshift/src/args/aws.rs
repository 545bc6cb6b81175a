//! How to sign in to AWS.

use std::path::PathBuf;

use clap::Args;
#[cfg(feature = "aws")]
use downshift_aws::{Aws, Login, Settings};
use downshift_core::aws::AwsSite;

use super::cloud::MapArgs;
use crate::credentials::OwnAws;
use crate::engine::Clouds;
use crate::exit::{Failure, Result};

#[derive(Debug, Clone, Default, PartialEq, Args)]
#[command(next_help_heading = super::cloud::HEADING)]
pub struct AwsArgs {
    /// An AWS shared credentials file for the clusters' account [default: the SDK's provider chain]
    #[arg(long, value_name = "FILE")]
    aws_creds: Option<PathBuf>,
    /// A role in the clusters' AWS account, to assume with those credentials
    #[arg(long, value_name = "ARN", value_parser = role)]
    role_arn: Option<String>,
    /// What `aws sts get-session-token` printed, with which to assume that role
    #[arg(
        long,
        value_name = "FILE",
        requires = "role_arn",
        conflicts_with = "aws_creds"
    )]
    sts_creds: Option<PathBuf>,
    /// A shared credentials file for the account that owns a shared VPC
    #[arg(long, value_name = "FILE")]
    vpc_owner_aws_creds: Option<PathBuf>,
    /// The AWS account of the management cluster, which has the endpoint services and the OIDC documents
    #[arg(long, value_name = "ID", value_parser = account)]
    aws_management_account: Option<String>,
    /// A shared credentials file for that account [default: as --aws-creds]
    #[arg(long, value_name = "FILE", requires = "aws_management_account")]
    aws_management_creds: Option<PathBuf>,
    /// A role in that account, to assume with those credentials
    #[arg(long, value_name = "ARN", value_parser = role, requires = "aws_management_account")]
    aws_management_role_arn: Option<String>,
}

fn role(text: &str) -> Result<String, &'static str> {
    let role = AwsSite::home_of(text).map(|_| text.to_owned());
    role.ok_or("a role's ARN looks like arn:aws:iam::123456789012:role/NAME")
}

fn account(text: &str) -> Result<String, &'static str> {
    let is_id = text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit());
    is_id
        .then(|| text.to_owned())
        .ok_or("an account's id has 12 digits")
}

impl AwsArgs {
    /// Whether a flag, and not just the SDK's chain, asks for AWS.
    pub fn is_given(&self) -> bool {
        *self != Self::default()
    }

    /// Each flag, with its value if it was given.
    pub fn flags(&self) -> [(&'static str, Option<String>); 7] {
        let path = |path: &Option<PathBuf>| path.as_ref().map(|it| it.display().to_string());
        let (account, role) = (&self.aws_management_account, &self.aws_management_role_arn);
        [
            ("--aws-creds", path(&self.aws_creds)),
            ("--role-arn", self.role_arn.clone()),
            ("--sts-creds", path(&self.sts_creds)),
            ("--vpc-owner-aws-creds", path(&self.vpc_owner_aws_creds)),
            ("--aws-management-account", account.clone()),
            ("--aws-management-creds", path(&self.aws_management_creds)),
            ("--aws-management-role-arn", role.clone()),
        ]
    }

    #[cfg(not(feature = "aws"))]
    pub fn add_to(&self, clouds: Clouds) -> Result<Clouds> {
        match self.is_given() {
            false => Ok(clouds),
            true => Err(Failure::bad_input(
                "this downshift was built without AWS support; use one built with the `aws` feature",
            )),
        }
    }

    #[cfg(not(feature = "aws"))]
    pub fn add_with_map(&self, clouds: Clouds, map: &MapArgs) -> Result<Clouds> {
        map.add_to(self.add_to(clouds)?, || Ok(OwnAws::default()))
    }
}

#[cfg(feature = "aws")]
impl AwsArgs {
    pub fn has_file(&self) -> bool {
        self.aws_creds.is_some() || self.sts_creds.is_some()
    }

    /// Reads the files that were named, and nothing else. `fallback` serves if none is for the clusters.
    fn load(&self, fallback: Login) -> Result<Settings> {
        let read = |file: &Option<PathBuf>| {
            file.as_deref()
                .map(Login::from_file)
                .transpose()
                .map_err(Failure::bad_input)
        };
        let session = self
            .sts_creds
            .as_deref()
            .map(Login::from_sts_file)
            .transpose()
            .map_err(Failure::bad_input)?;
        let cluster = read(&self.aws_creds)?
            .or(session)
            .unwrap_or(fallback)
            .assuming(self.role_arn.as_ref());
        let management = read(&self.aws_management_creds)?.unwrap_or_else(|| cluster.clone());
        let management = management.assuming(self.aws_management_role_arn.as_ref());
        Ok(Settings {
            cluster,
            vpc_owner: read(&self.vpc_owner_aws_creds)?,
            management: self
                .aws_management_account
                .clone()
                .map(|id| (id, management)),
            endpoint: None,
        })
    }

    pub fn add_to(&self, mut clouds: Clouds) -> Result<Clouds> {
        clouds.aws = Aws::new(self.load(Login::default())?);
        Ok(clouds)
    }

    pub fn add_with_map(&self, clouds: Clouds, map: &MapArgs) -> Result<Clouds> {
        self.complete(clouds, Login::default(), Some(map))
    }

    /// For a command that asks no other cloud.
    pub fn alone(&self, fallback: Login, map: Option<&MapArgs>) -> Result<Clouds> {
        let mut clouds = Clouds::new(None);
        clouds.only = Some(downshift_core::model::Platform::Aws);
        self.complete(clouds, fallback, map)
    }

    fn complete(
        &self,
        mut clouds: Clouds,
        fallback: Login,
        map: Option<&MapArgs>,
    ) -> Result<Clouds> {
        let settings = self.load(fallback)?;
        clouds.aws = Aws::new(settings.clone());
        let own = || match settings.vpc_owner {
            Some(_) => Err(Failure::bad_input(
                "--vpc-owner-aws-creds has no effect with a credentials map; give that account an entry with `use: shared`",
            )),
            None => Ok(OwnAws {
                login: settings.cluster,
                management: settings.management,
            }),
        };
        match map {
            Some(map) => map.add_to(clouds, own),
            None => Ok(clouds),
        }
    }
}
