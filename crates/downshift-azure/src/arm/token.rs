//! Access tokens: cached, fetched one at a time, and not asked for again straight after a refusal.

use std::error::Error as _;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use azure_core::cloud::CustomConfiguration;
use azure_core::credentials::{Secret, TokenCredential};
use azure_core::error::ErrorKind as SdkErrorKind;
use azure_core::http::headers::RETRY_AFTER;
use azure_core::http::policies::{Policy, PolicyResult};
use azure_core::http::{ClientOptions, Context, RawResponse, Request, RetryOptions, Transport};
use azure_identity::{
    AzureCliCredential, AzureCliCredentialOptions, ClientAssertionCredential,
    ClientAssertionCredentialOptions, ClientSecretCredential, ClientSecretCredentialOptions,
    ManagedIdentityCredential, ManagedIdentityCredentialOptions, UserAssignedId,
    WorkloadIdentityCredential, WorkloadIdentityCredentialOptions,
};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::{ArmError, ErrorKind};
use crate::setup::{Assertion, Endpoints, Identity, SetupError};
use crate::wording::root_cause;

const RENEW_BEFORE_EXPIRY: Duration = Duration::from_secs(300);
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(30);
const PAUSE_AFTER_OUTAGE: Duration = Duration::from_millis(500);

/// What to do about one of Entra's refusals.
fn advice(code: &str) -> Option<&'static str> {
    Some(match code {
        "AADSTS7000215" => "the client secret is wrong; use the secret's value, not its id",
        "AADSTS7000222" => "the client secret has expired; create a new one",
        "AADSTS700016" => "the tenant has no such application; check the client and tenant ids",
        "AADSTS700024" => "the assertion is not valid at this time; check this machine's clock",
        "AADSTS700027" => {
            "the signature is not valid; check that the application has this certificate and that it has not expired, or the federated token's issuer"
        }
        "AADSTS700213" => "no federated credential matches this service account; add one",
        "AADSTS90002" => "there is no such tenant; check the tenant id and the cloud",
        _ => return None,
    })
}

/// The `oid` claim. Entra does not promise clients that a token can be read, so there may be none.
pub(super) fn object_id(token: &Secret) -> Option<String> {
    let claims = azure_core::base64::decode_url_safe(token.secret().split('.').nth(1)?).ok()?;
    let claims: serde_json::Value = serde_json::from_slice(&claims).ok()?;
    claims["oid"].as_str().map(str::to_owned)
}

pub(super) struct Tokens {
    identity: Identity,
    options: ClientOptions,
    scope: String,
    authority: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    token: Option<Token>,
    failure: Option<(Instant, ArmError)>,
}

/// Wall-clock times, which keep running while a laptop sleeps.
struct Token {
    secret: Secret,
    renew_at: SystemTime,
    expires_at: SystemTime,
}

impl Tokens {
    pub fn new(
        identity: &Identity,
        endpoints: &Endpoints,
        http: &reqwest::Client,
    ) -> Result<Self, SetupError> {
        let mut cloud = CustomConfiguration::default();
        cloud.authority_host = endpoints.authority.to_string();
        let tokens = Self {
            identity: identity.clone(),
            options: ClientOptions {
                cloud: Some(Arc::new(cloud.into())),
                transport: Some(Transport::new(Arc::new(http.clone()))),
                // The SDK would obey any Retry-After, however long.
                retry: RetryOptions::none(),
                per_call_policies: vec![Arc::new(KeepStatus)],
                ..ClientOptions::default()
            },
            scope: format!("{}/.default", endpoints.audience),
            authority: endpoints.authority.to_string(),
            state: Mutex::default(),
        };
        if let Err(error) = tokens.credential() {
            let why = tokens.failure(&error).message;
            return Err(SetupError::new(
                format!("the Azure credentials cannot be used: {why}"),
                "correct the credentials file or the AZURE_* variables",
            ));
        }
        Ok(tokens)
    }

    pub async fn get(&self) -> Result<Secret, ArmError> {
        let mut state = self.state.lock().await;
        let valid = |state: &State, until: fn(&Token) -> SystemTime| {
            let token = state.token.as_ref()?;
            (SystemTime::now() < until(token)).then(|| token.secret.clone())
        };
        if let Some(secret) = valid(&state, |token| token.renew_at) {
            return Ok(secret);
        }
        let error = match &state.failure {
            Some((until, error)) if Instant::now() < *until => error.clone(),
            _ => match self.fetch().await {
                Ok(token) => return Ok(state.token.insert(token).secret.clone()),
                Err(error) => {
                    let pause = match error.kind() {
                        ErrorKind::Transient => error.retry_after.unwrap_or(PAUSE_AFTER_OUTAGE),
                        _ => PAUSE_AFTER_REFUSAL,
                    };
                    state.failure = Some((Instant::now() + pause, error.clone()));
                    error
                }
            },
        };
        valid(&state, |token| token.expires_at).ok_or(error)
    }

    /// Whom Azure takes the bearer of `token` for: the client id, or else the object id.
    pub fn user(&self, token: &Secret) -> Option<String> {
        match &self.identity {
            Identity::ClientSecret { client, .. }
            | Identity::Certificate { client, .. }
            | Identity::Workload { client, .. }
            | Identity::Managed {
                client: Some(client),
            } => Some(client.clone()),
            Identity::Managed { client: None } | Identity::AzureCli { .. } => object_id(token),
        }
    }

    /// Drops `rejected`, unless another task has replaced it already.
    pub async fn discard(&self, rejected: &Secret) {
        let mut state = self.state.lock().await;
        state.token.take_if(|token| token.secret == *rejected);
    }

    async fn fetch(&self) -> Result<Token, ArmError> {
        let granted = async { self.credential()?.get_token(&[&self.scope], None).await }
            .await
            .map_err(|error| self.failure(&error))?;
        if granted.token.secret().is_empty() {
            return Err(ArmError::new(
                ErrorKind::Unauthenticated,
                "SignInFailed",
                "the authority's answer holds no token; check AZURE_AUTHORITY_HOST",
            ));
        }
        let expires_at = SystemTime::from(granted.expires_on);
        let life = expires_at
            .duration_since(SystemTime::now())
            .unwrap_or_default();
        Ok(Token {
            secret: granted.token,
            renew_at: expires_at - RENEW_BEFORE_EXPIRY.min(life / 2),
            expires_at,
        })
    }

    /// Built anew for each fetch: the SDK's own cache would serve a rejected token again, and keep
    /// a federated token after its file has been rotated.
    fn credential(&self) -> azure_core::Result<Arc<dyn TokenCredential>> {
        let client_options = self.options.clone();
        Ok(match self.identity.clone() {
            Identity::ClientSecret {
                tenant,
                client,
                secret,
            } => {
                let options = ClientSecretCredentialOptions { client_options };
                ClientSecretCredential::new(&tenant, client, secret, Some(options))?
            }
            Identity::Certificate {
                tenant,
                client,
                certificate,
            } => {
                let assertion = Assertion {
                    certificate,
                    client: client.clone(),
                    audience: format!("{}{tenant}/oauth2/v2.0/token", self.authority),
                };
                let options = ClientAssertionCredentialOptions { client_options };
                ClientAssertionCredential::new(tenant, client, assertion, Some(options))?
            }
            Identity::Workload {
                tenant,
                client,
                token_file,
            } => WorkloadIdentityCredential::new(Some(WorkloadIdentityCredentialOptions {
                credential_options: ClientAssertionCredentialOptions { client_options },
                client_id: Some(client),
                tenant_id: Some(tenant),
                token_file_path: Some(token_file),
            }))?,
            Identity::Managed { client } => {
                ManagedIdentityCredential::new(Some(ManagedIdentityCredentialOptions {
                    user_assigned_id: client.map(UserAssignedId::ClientId),
                    client_options,
                }))?
            }
            Identity::AzureCli { tenant } => {
                AzureCliCredential::new(Some(AzureCliCredentialOptions {
                    tenant_id: tenant,
                    ..AzureCliCredentialOptions::default()
                }))?
            }
        })
    }

    fn failure(&self, error: &azure_core::Error) -> ArmError {
        let mut text = error.to_string();
        if let Identity::ClientSecret { secret, .. } = &self.identity {
            text = text.replace(secret.secret(), "***");
        }
        let code = text
            .split(|c: char| !c.is_ascii_alphanumeric())
            .find(|word| word.starts_with("AADSTS"))
            .unwrap_or("SignInFailed");
        if let Some(advice) = advice(code) {
            return ArmError::new(ErrorKind::Unauthenticated, code, advice);
        }
        let mut summary = text.lines().next().unwrap_or_default().to_owned();
        let inner = error.source().and_then(|source| source.downcast_ref());
        let mut retry_after = None;
        let kind = match inner.unwrap_or(error).kind() {
            SdkErrorKind::Connection | SdkErrorKind::Io => {
                summary = format!("cannot reach the authority: {}", root_cause(error));
                ErrorKind::Transient
            }
            SdkErrorKind::HttpResponse {
                status,
                raw_response,
                ..
            } if matches!(u16::from(*status), 408 | 429 | 500..) => {
                let told = |it: &RawResponse| it.headers().get_as(&RETRY_AFTER).ok();
                let seconds = raw_response.as_deref().and_then(told);
                retry_after = seconds.map(|it| Duration::from_secs(it).min(PAUSE_AFTER_REFUSAL));
                ErrorKind::Transient
            }
            _ => ErrorKind::Unauthenticated,
        };
        let mut failure = ArmError::new(kind, code, summary);
        failure.retry_after = retry_after;
        failure
    }
}

/// Reads the authority's errors before the SDK does. Its parser fails on the line breaks that Entra
/// puts in them, and then drops the status that tells an outage from a refusal.
#[derive(Debug)]
struct KeepStatus;

#[async_trait::async_trait]
impl Policy for KeepStatus {
    async fn send(
        &self,
        context: &Context,
        request: &mut Request,
        next: &[Arc<dyn Policy>],
    ) -> PolicyResult {
        // A pipeline always ends in its transport.
        let response = next[0].send(context, request, &next[1..]).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let response = response.try_into_raw_response().await?;
        let body: serde_json::Value = serde_json::from_slice(response.body()).unwrap_or_default();
        let description = body["error_description"]
            .as_str()
            .unwrap_or("no reason given");
        let kind = SdkErrorKind::HttpResponse {
            status,
            error_code: None,
            raw_response: Some(Box::new(response)),
        };
        Err(azure_core::Error::with_message(
            kind,
            format!("HTTP {status}: {description}"),
        ))
    }
}

#[cfg(test)]
mod tests {
    use azure_core::http::StatusCode;
    use azure_core::http::headers::Headers;

    use super::*;

    #[test]
    fn a_throttled_sign_in_waits_as_long_as_it_is_told_to_within_reason() {
        let tokens = Tokens {
            identity: Identity::AzureCli { tenant: None },
            options: ClientOptions::default(),
            scope: String::new(),
            authority: String::new(),
            state: Mutex::default(),
        };
        for (told, seconds) in [("7", Some(7)), ("86400", Some(30)), ("soon", None)] {
            let (status, mut headers) = (StatusCode::TooManyRequests, Headers::new());
            headers.insert(RETRY_AFTER, told);
            let kind = SdkErrorKind::HttpResponse {
                status,
                error_code: None,
                raw_response: Some(Box::new(RawResponse::from_bytes(status, headers, ""))),
            };
            let failure = tokens.failure(&azure_core::Error::with_message(kind, "throttled"));
            assert_eq!(failure.retry_after, seconds.map(Duration::from_secs));
        }
    }
}
