//! Entra: principals, the token endpoint, and what ARM learns from a token.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use serde_json::json;
use url::form_urlencoded;

use crate::Reply;
use crate::certificates::{self, Registered};
use crate::id::{guid, key};

const JWT_BEARER: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

/// An application that can sign in with a secret, a certificate or a federated assertion.
#[derive(Clone)]
pub struct Principal(Arc<Identity>);

struct Identity {
    name: String,
    tenant_id: String,
    client_id: String,
    object_id: String,
    secret: String,
    state: Mutex<SignInState>,
}

struct SignInState {
    assertion: String,
    certificates: Vec<Registered>,
    token_life: Duration,
    refusal: Option<SignInError>,
    sign_ins: usize,
    /// Tokens with a serial number up to this one have been revoked.
    revoked_through: usize,
}

impl fmt::Debug for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Principal").field(&self.name()).finish()
    }
}

impl Principal {
    /// What the journal calls it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn tenant_id(&self) -> &str {
        &self.0.tenant_id
    }

    pub fn client_id(&self) -> &str {
        &self.0.client_id
    }

    /// The `principalId` of its role assignments.
    pub fn object_id(&self) -> &str {
        &self.0.object_id
    }

    pub fn secret(&self) -> &str {
        &self.0.secret
    }

    /// The text for a federated token file.
    pub fn assertion(&self) -> String {
        self.0.state.lock().assertion.clone()
    }

    /// Returns a new assertion; the old one is refused from now on.
    pub fn rotate_assertion(&self) -> String {
        self.0.state.lock().assertion = guid();
        self.assertion()
    }

    /// Registers a new certificate, and returns its key and itself as PEM.
    pub fn add_certificate(&self) -> anyhow::Result<String> {
        let (registered, pem) = Registered::new()?;
        self.0.state.lock().certificates.push(registered);
        Ok(pem)
    }

    /// The life of tokens issued from now on; an hour by default.
    pub fn set_token_life(&self, life: Duration) {
        self.0.state.lock().token_life = life;
    }

    /// ARM treats every token issued so far as expired. Signing in again works.
    pub fn revoke_tokens(&self) {
        let mut state = self.0.state.lock();
        state.revoked_through = state.sign_ins;
    }

    /// Fails its sign-ins and in-process requests, until called with `None`.
    pub fn refuse_sign_in(&self, refusal: Option<SignInError>) {
        self.0.state.lock().refusal = refusal;
    }

    /// How often it has asked for a token, successfully or not.
    pub fn sign_ins(&self) -> usize {
        self.0.state.lock().sign_ins
    }

    pub(crate) fn refusal(&self) -> Option<SignInError> {
        self.0.state.lock().refusal
    }
}

/// Why the token endpoint refuses.
///
/// The body's form, and each number unless noted, are from MicrosoftDocs/entra-docs
/// `docs/identity-platform/reference-error-codes.md`. Azure/ARO-RP `pkg/util/azureerrors/error.go`
/// has the `error` of a wrong secret, with its 401, and of an unknown application. The other
/// statuses and `error`s have no source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignInError {
    WrongSecret,
    ExpiredSecret,
    UnknownApplication,
    BadAssertionSignature,
    /// Its audience, issuer or subject is wrong, or it has no id. The number has no source.
    BadAssertionClaims,
    AssertionOutOfTime,
    UnknownTenant,
    /// Reported in Azure/azure-workload-identity#1200.
    NoFederatedCredential,
    InvalidScope,
    MalformedRequest,
    /// A 503.
    Unavailable,
}

impl SignInError {
    pub(crate) fn reply(self) -> Reply {
        use SignInError::*;
        let (status, error, number, text) = match self {
            WrongSecret => (
                401,
                "invalid_client",
                7000215,
                "Invalid client secret provided.",
            ),
            ExpiredSecret => (
                401,
                "invalid_client",
                7000222,
                "The provided client secret keys are expired.",
            ),
            UnknownApplication => (
                400,
                "unauthorized_client",
                700016,
                "The application was not found in the directory.",
            ),
            BadAssertionSignature => (
                401,
                "invalid_client",
                700027,
                "Client assertion failed signature validation.",
            ),
            BadAssertionClaims => (
                401,
                "invalid_client",
                50027,
                "JWT token is invalid or malformed.",
            ),
            AssertionOutOfTime => (
                401,
                "invalid_client",
                700024,
                "Client assertion is not within its valid time range.",
            ),
            UnknownTenant => (400, "invalid_request", 90002, "Tenant not found."),
            NoFederatedCredential => (
                401,
                "invalid_client",
                700213,
                "No matching federated identity record found.",
            ),
            InvalidScope => (
                400,
                "invalid_scope",
                70011,
                "The scope must end with /.default.",
            ),
            MalformedRequest => (
                400,
                "invalid_request",
                900144,
                "The request body lacks a required parameter.",
            ),
            Unavailable => (
                503,
                "temporarily_unavailable",
                90033,
                "A transient error has occurred.",
            ),
        };
        // Entra's line breaks are kept, because they trip some token parsers.
        let description = format!("AADSTS{number}: {text}\r\nTrace ID: {}", guid());
        Reply::json(
            status,
            &json!({"error": error, "error_description": description, "error_codes": [number]}),
        )
    }
}

/// What a request proves about its caller.
#[derive(Clone)]
pub(crate) struct Token {
    pub principal: Principal,
    pub audience: String,
    serial: usize,
    expires: Instant,
}

impl Token {
    /// For a caller in this process, which is taken to keep its token fresh.
    pub fn fresh(principal: &Principal, audience: &str) -> Self {
        Token {
            principal: principal.clone(),
            audience: audience.into(),
            serial: usize::MAX,
            expires: Instant::now() + Duration::from_secs(3600),
        }
    }

    pub fn is_expired(&self) -> bool {
        Instant::now() >= self.expires
            || self.serial <= self.principal.0.state.lock().revoked_through
    }
}

#[derive(Default)]
pub(crate) struct Directory {
    tenants: HashSet<String>,
    principals: HashMap<String, Principal>,
    tokens: HashMap<String, Token>,
}

impl Directory {
    pub fn add_tenant(&mut self, tenant_id: &str) {
        self.tenants.insert(key(tenant_id));
    }

    pub fn register(&mut self, tenant_id: &str, name: &str) -> Principal {
        let state = SignInState {
            assertion: guid(),
            certificates: Vec::new(),
            token_life: Duration::from_secs(3600),
            refusal: None,
            sign_ins: 0,
            revoked_through: 0,
        };
        let principal = Principal(Arc::new(Identity {
            name: name.into(),
            tenant_id: tenant_id.into(),
            client_id: guid(),
            object_id: guid(),
            secret: format!("secret~{}", guid()),
            state: Mutex::new(state),
        }));
        self.principals
            .insert(principal.client_id().into(), principal.clone());
        principal
    }

    pub fn token(&self, authorization: &str) -> Option<Token> {
        self.tokens
            .get(authorization.strip_prefix("Bearer ")?)
            .cloned()
    }

    /// OpenID Connect discovery, from which Microsoft's libraries learn the token endpoint.
    /// The fields are those that MSAL reads: AzureAD/microsoft-authentication-library-for-go
    /// `apps/internal/oauth/ops/authority/authority.go`.
    pub fn discovery(&self, endpoint: &str, tenant_id: &str) -> Reply {
        if !self.tenants.contains(&key(tenant_id)) {
            return SignInError::UnknownTenant.reply();
        }
        let document = json!({
            "issuer": format!("{endpoint}/{tenant_id}/v2.0"),
            "authorization_endpoint": format!("{endpoint}/{tenant_id}/oauth2/v2.0/authorize"),
            "token_endpoint": format!("{endpoint}/{tenant_id}/oauth2/v2.0/token"),
        });
        Reply::json(200, &document)
    }

    /// MicrosoftDocs/entra-docs `docs/identity-platform/v2-oauth2-client-creds-grant-flow.md`.
    /// `ext_expires_in` is from MSAL's `apps/internal/oauth/ops/accesstokens/tokens.go`.
    pub fn sign_in(
        &mut self,
        endpoint: &str,
        tenant_id: &str,
        form: &[u8],
    ) -> Result<Reply, SignInError> {
        let form: HashMap<_, _> = form_urlencoded::parse(form).collect();
        let field = |name: &str| {
            form.get(name)
                .map(AsRef::as_ref)
                .ok_or(SignInError::MalformedRequest)
        };
        if !self.tenants.contains(&key(tenant_id)) {
            return Err(SignInError::UnknownTenant);
        }
        if field("grant_type")? != "client_credentials" {
            return Err(SignInError::MalformedRequest);
        }
        let principal = self
            .principals
            .get(&key(field("client_id")?))
            .filter(|principal| principal.tenant_id().eq_ignore_ascii_case(tenant_id))
            .ok_or(SignInError::UnknownApplication)?;
        let mut state = principal.0.state.lock();
        state.sign_ins += 1;
        state.refusal.map_or(Ok(()), Err)?;
        match field("client_secret") {
            Ok(secret) if secret == principal.secret() => {}
            Ok(_) => return Err(SignInError::WrongSecret),
            Err(missing) if field("client_assertion_type")? != JWT_BEARER => return Err(missing),
            Err(_) if field("client_assertion")?.trim() == state.assertion => {}
            Err(_) => certificates::verify(
                field("client_assertion")?,
                &state.certificates,
                principal.client_id(),
                &format!("{endpoint}/{tenant_id}/oauth2/v2.0/token"),
                jiff::Timestamp::now().as_second(),
            )?,
        }
        let audience = field("scope")?
            .strip_suffix("/.default")
            .ok_or(SignInError::InvalidScope)?;
        let token = Token {
            principal: principal.clone(),
            audience: audience.into(),
            serial: state.sign_ins,
            expires: Instant::now() + state.token_life,
        };
        // MicrosoftDocs/entra-docs `docs/identity-platform/access-token-claims-reference.md`.
        let claims = json!({"aud": audience, "tid": principal.tenant_id(), "oid": principal.object_id(), "appid": principal.client_id()});
        let [header, claims] = [json!({"typ": "JWT", "alg": "RS256"}), claims]
            .map(|it| BASE64_URL_SAFE_NO_PAD.encode(it.to_string()));
        let (text, life) = (
            format!("{header}.{claims}.{}", guid()),
            state.token_life.as_secs(),
        );
        self.tokens.insert(text.clone(), token);
        Ok(Reply::json(
            200,
            &json!({"token_type": "Bearer", "access_token": text, "expires_in": life, "ext_expires_in": life}),
        ))
    }
}
