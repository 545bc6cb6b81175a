//! How to sign in to AWS.

use std::path::PathBuf;

use clap::Args;
use downshift_core::aws::AwsSite;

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
    /// The AWS account of the management cluster, which has the endpoint services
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
    pub fn flags(&self) -> [(&'static str, Option<String>); 5] {
        let path = |path: &Option<PathBuf>| path.as_ref().map(|it| it.display().to_string());
        let (account, role) = (&self.aws_management_account, &self.aws_management_role_arn);
        [
            ("--aws-creds", path(&self.aws_creds)),
            ("--role-arn", self.role_arn.clone()),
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

    /// Reads the files that were named, and nothing else.
    #[cfg(feature = "aws")]
    pub fn add_to(&self, mut clouds: Clouds) -> Result<Clouds> {
        use downshift_aws::{Aws, Login, Settings};

        let login = |file: Option<&PathBuf>, role: &Option<String>| {
            Login::new(file.map(AsRef::as_ref), role.clone()).map_err(Failure::bad_input)
        };
        let cluster = login(self.aws_creds.as_ref(), &self.role_arn)?;
        let management = match (&self.aws_management_creds, &self.aws_management_role_arn) {
            (None, None) => cluster.clone(),
            (None, Some(role)) => cluster.with_role(role),
            (Some(file), role) => login(Some(file), role)?,
        };
        let account = self.aws_management_account.clone();
        clouds.aws = Aws::new(Settings {
            cluster,
            management: account.map(|id| (id, management)),
            endpoint: None,
        });
        Ok(clouds)
    }
}
