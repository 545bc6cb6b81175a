//! How the user asked to sign in.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::retry::RetryConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};

use crate::environment::Trimmed;

const MAX_FILE_KIB: u64 = 1024;
const SIGN_IN_ATTEMPTS: u32 = 4;
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Default, PartialEq)]
enum Source {
    /// The SDK's providers: variables, profiles, web identity, container, instance metadata.
    #[default]
    Chain,
    /// The text of a shared credentials file.
    File(String),
    Keys(Credentials),
}

/// One way to sign in.
#[derive(Clone, Default, PartialEq)]
pub struct Login {
    source: Source,
    /// A role to assume with it.
    role: Option<String>,
    /// A role to assume after that, with its external id.
    onward: Option<(String, Option<String>)>,
}

#[derive(Clone, Default)]
pub struct Settings {
    pub cluster: Login,
    pub vpc_owner: Option<Login>,
    /// The management account's id, and how to sign in to it.
    pub management: Option<(String, Login)>,
    /// In place of `AWS_ENDPOINT_URL`.
    pub endpoint: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the AWS credentials file {} {problem}; it needs {needs}",
    downshift_core::text::secret_file(path)
)]
pub struct BadFile {
    path: PathBuf,
    problem: String,
    needs: &'static str,
}

/// Reads a file, and has `parse` say what is in it or what is wrong with it.
fn read(
    path: &Path,
    needs: &'static str,
    parse: fn(&str) -> Result<Source, &'static str>,
) -> Result<Source, BadFile> {
    let bad = |problem| BadFile {
        path: path.to_owned(),
        problem,
        needs,
    };
    let (limit, mut bytes) = (MAX_FILE_KIB * 1024, Vec::new());
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|error| bad(format!("cannot be read: {error}")))?;
    if bytes.len() as u64 > limit {
        return Err(bad(format!("is larger than {MAX_FILE_KIB} KiB")));
    }
    parse(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|problem| bad(problem.to_owned()))
}

fn profiles(text: &str) -> Result<Source, &'static str> {
    let mut lines = text.lines().map(str::trim);
    match lines.find(|line| !line.is_empty() && !line.starts_with(['#', ';'])) {
        Some(line) if line.starts_with('[') && line.contains(']') => {
            Ok(Source::File(text.to_owned()))
        }
        _ => Err("does not begin with a profile"),
    }
}

fn session_token(text: &str) -> Result<Source, &'static str> {
    let json: serde_json::Value = serde_json::from_str(text).or(Err("is not JSON"))?;
    let field = |name| {
        json["Credentials"][name]
            .as_str()
            .filter(|it| !it.trim().is_empty())
    };
    let keys = field("AccessKeyId")
        .zip(field("SecretAccessKey"))
        .zip(field("SessionToken"));
    let ((id, secret), token) = keys.ok_or("lacks a field")?;
    Ok(Login::with_keys(id, secret, Some(token)).source)
}

impl Login {
    pub fn from_file(path: &Path) -> Result<Self, BadFile> {
        let needs = "a [default] section with aws_access_key_id and aws_secret_access_key";
        Ok(Self {
            source: read(path, needs, profiles)?,
            ..Self::default()
        })
    }

    /// From a shared credentials file in a Secret. A profile can run a program, read this machine's
    /// files or use its identity, which whoever writes the Secret must not be able to ask for.
    pub fn from_secret(bytes: &[u8]) -> Result<Self, &'static str> {
        const HARMLESS: [&str; 5] = [
            "aws_access_key_id",
            "aws_secret_access_key",
            "aws_session_token",
            "region",
            "output",
        ];
        let text = encoding_rs::UTF_8.decode(bytes).0;
        let source = profiles(&text)?;
        let is_harmless = |line: &str| {
            let name = line.split('=').next().unwrap_or_default().trim();
            line.is_empty()
                || line.starts_with(['#', ';', '['])
                || HARMLESS.iter().any(|it| it.eq_ignore_ascii_case(name))
        };
        match text.split(['\n', '\r']).map(str::trim).all(is_harmless) {
            true => Ok(Self {
                source,
                ..Self::default()
            }),
            false => Err("has a setting other than access keys, which only a file may have"),
        }
    }

    /// From what `aws sts get-session-token` prints.
    pub fn from_sts_file(path: &Path) -> Result<Self, BadFile> {
        let needs = "Credentials with AccessKeyId, SecretAccessKey and SessionToken, as `aws sts get-session-token --output json` prints";
        Ok(Self {
            source: read(path, needs, session_token)?,
            ..Self::default()
        })
    }

    pub fn with_keys(id: &str, secret: &str, token: Option<&str>) -> Self {
        let keys = Credentials::new(id, secret, token.map(str::to_owned), None, "downshift");
        Self {
            source: Source::Keys(keys),
            ..Self::default()
        }
    }

    /// Assumes `role` in place of its own, if there is one.
    pub fn assuming(self, role: Option<&String>) -> Self {
        Self {
            role: role.cloned().or(self.role),
            ..self
        }
    }

    /// Assumes `role` with whatever this login ends in.
    pub fn onward_to(self, role: String, external_id: Option<String>) -> Self {
        Self {
            onward: Some((role, external_id)),
            ..self
        }
    }

    pub(crate) async fn load(&self, region: &str, endpoint: Option<&str>) -> SdkConfig {
        let timeouts = TimeoutConfig::builder()
            .operation_attempt_timeout(ATTEMPT_TIMEOUT)
            .build();
        let retries = RetryConfig::standard().with_max_attempts(SIGN_IN_ATTEMPTS);
        let mut loader = aws_config::defaults(BehaviorVersion::latest())
            .region(Region::new(region.to_owned()))
            .retry_config(retries.clone())
            .timeout_config(timeouts.clone());
        if let Some(url) = endpoint {
            loader = loader.endpoint_url(url);
        }
        match &self.source {
            Source::Chain => {}
            Source::Keys(keys) => loader = loader.credentials_provider(keys.clone()),
            Source::File(text) => {
                let files =
                    EnvConfigFiles::builder().with_contents(EnvConfigFileKind::Credentials, text);
                // A profile may name a role, and assuming it is a request too.
                let context = aws_config::provider_config::ProviderConfig::without_region()
                    .with_region(Some(Region::new(region.to_owned())))
                    .with_retry_config(retries)
                    .with_timeout_config(timeouts);
                let file = ProfileFileCredentialsProvider::builder()
                    .configure(&context)
                    .profile_files(files.build());
                loader = loader.credentials_provider(file.build());
            }
        }
        let mut config = loader.load().await;
        if let Some(provider) = config.credentials_provider() {
            let provider = SharedCredentialsProvider::new(Trimmed(provider));
            config = config.into_builder().credentials_provider(provider).build();
        }
        let first = self.role.clone().map(|role| (role, None));
        for (role, external_id) in first.into_iter().chain(self.onward.clone()) {
            let mut role = AssumeRoleProvider::builder(role)
                .session_name("downshift")
                .configure(&config);
            if let Some(id) = external_id {
                role = role.external_id(id);
            }
            let provider = SharedCredentialsProvider::new(role.build().await);
            config = config.into_builder().credentials_provider(provider).build();
        }
        config
            .into_builder()
            .retry_config(RetryConfig::disabled())
            .build()
    }
}
