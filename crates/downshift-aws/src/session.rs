//! Credentials, and the account that STS says they are for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::retry::RetryConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region};
use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};
use aws_sdk_ec2::config::SharedCredentialsProvider;
use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use downshift_schedule::{Limit, Limiter, Quota, Recent};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::environment::{Trimmed, bad_endpoint};
use crate::{AwsError, Login};

const ATTEMPTS: u32 = 4;
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(30);
const IN_FLIGHT: usize = 8;
/// The chain's source can be replaced under a controller that runs for months.
const ACCOUNT_TRUSTED_FOR: Duration = Duration::from_mins(1);
const FAILURE_KEPT_FOR: Duration = Duration::from_secs(3);

pub(crate) type Counter = Arc<Mutex<BTreeMap<(&'static str, &'static str), u64>>>;

/// One login in one region.
pub(crate) struct Session {
    pub ec2: aws_sdk_ec2::Client,
    /// For deletions. A retry of the SDK's own would go out on a proof that nobody has checked again.
    pub ec2_once: aws_sdk_ec2::Client,
    sts: aws_sdk_sts::Client,
    account: Recent<(), String>,
    /// Holds failures too, so that a chain which takes long to fail is not tried for each resource.
    last_answer: Recent<(), Result<String, AwsError>>,
    /// Why no request may be sent.
    unusable: Option<AwsError>,
    limiter: Limiter,
    in_flight: Semaphore,
    /// Apart from `in_flight`, since a deletion reads while it holds its slot.
    deleting: Semaphore,
    calls: Counter,
}

impl Session {
    pub async fn open(login: &Login, region: &str, endpoint: Option<&str>, calls: Counter) -> Self {
        let timeouts = TimeoutConfig::builder()
            .operation_attempt_timeout(ATTEMPT_TIMEOUT)
            .build();
        let retries = RetryConfig::standard().with_max_attempts(ATTEMPTS);
        let mut loader = aws_config::defaults(BehaviorVersion::latest())
            .region(Region::new(region.to_owned()))
            .retry_config(retries.clone())
            .timeout_config(timeouts.clone());
        if let Some(url) = endpoint {
            loader = loader.endpoint_url(url);
        }
        if let Some(text) = &login.credentials {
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
        let mut config = loader.load().await;
        if let Some(provider) = config.credentials_provider() {
            let provider = SharedCredentialsProvider::new(Trimmed(provider));
            config = config.into_builder().credentials_provider(provider).build();
        }
        if let Some(role) = &login.role {
            let role = AssumeRoleProvider::builder(role)
                .session_name("downshift")
                .configure(&config);
            let provider = SharedCredentialsProvider::new(role.build().await);
            config = config.into_builder().credentials_provider(provider).build();
        }
        let once =
            aws_sdk_ec2::config::Builder::from(&config).retry_config(RetryConfig::disabled());
        Self {
            ec2: aws_sdk_ec2::Client::new(&config),
            ec2_once: aws_sdk_ec2::Client::from_conf(once.build()),
            sts: aws_sdk_sts::Client::new(&config),
            account: Recent::new(ACCOUNT_TRUSTED_FOR),
            last_answer: Recent::new(FAILURE_KEPT_FOR),
            unusable: bad_endpoint(),
            limiter: Limiter::default(),
            in_flight: Semaphore::new(IN_FLIGHT),
            deleting: Semaphore::new(IN_FLIGHT),
            calls,
        }
    }

    /// EC2 has a bucket for each action. These are about four fifths of its defaults, which the
    /// cluster's neighbours share.
    async fn admit(&self, action: &str) {
        let limit = match action {
            "DeleteVpcEndpoints" => Limit::Bucket(4, 24, Duration::from_secs(100)),
            "DeleteVpcEndpointServiceConfigurations" => {
                Limit::Bucket(9, 8, Duration::from_secs(10))
            }
            _ if action.starts_with("Describe") => Limit::Bucket(85, 16, Duration::from_secs(1)),
            _ => Limit::Bucket(43, 4, Duration::from_secs(1)),
        };
        let scope = action.to_owned();
        let quotas = [Quota { scope, limit }];
        // Nothing closes these, so no wait comes near the deadline.
        let deadline = Instant::now() + Duration::from_hours(24);
        self.limiter.admit(&quotas, deadline).await.ok();
    }

    /// Waits until a deletion may be [sent](Self::send). Its turn lasts while the answer is held.
    pub async fn turn_to(&self, action: &'static str) -> impl Sized {
        self.admit(action).await;
        self.deleting.acquire().await
    }

    pub async fn call<T, E>(
        &self,
        action: &'static str,
        request: impl Future<Output = Result<T, SdkError<E>>>,
    ) -> Result<T, AwsError>
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        self.unusable.clone().map_or(Ok(()), Err)?;
        self.admit(action).await;
        let _slot = self.in_flight.acquire().await;
        self.send(action, request).await
    }

    /// Sends at once.
    pub async fn send<T, E>(
        &self,
        action: &'static str,
        request: impl Future<Output = Result<T, SdkError<E>>>,
    ) -> Result<T, AwsError>
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let answer = request.await.map_err(|error| AwsError::of(action, &error));
        let failure = answer.as_ref().err();
        let outcome = failure.map_or("ok", |error| error.kind().as_str());
        *self.calls.lock().entry((action, outcome)).or_default() += 1;
        answer
    }

    pub async fn caller(&self) -> Result<String, AwsError> {
        let ask = async {
            let request = Box::pin(self.sts.get_caller_identity().send());
            let identity = self.call("GetCallerIdentity", request).await;
            Ok(identity.map(|it| it.account.unwrap_or_default()))
        };
        let answer = async { self.last_answer.get((), ask).await? };
        self.account.get((), answer).await
    }
}
