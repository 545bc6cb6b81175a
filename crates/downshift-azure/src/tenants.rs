//! Which tenant a subscription is in, by Azure's word.
//!
//! Resource Manager names it in its challenge to a request that has no token, as
//! Azure/aks-engine `pkg/engine/tenantid.go` shows. So no identity is used before it is known.

use std::time::Duration;

use downshift_schedule::Recent;
use reqwest::header::WWW_AUTHENTICATE;
use url::Url;

use crate::wording::root_cause;
use crate::{ArmError, Endpoints, ErrorKind, SetupError};

/// A subscription can be moved to another tenant.
const TRUSTED_FOR: Duration = Duration::from_mins(10);
const FAILURE_KEPT_FOR: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(15);

pub struct Tenants {
    http: reqwest::Client,
    endpoint: Url,
    known: Recent<String, String>,
    /// Holds failures too, so that each of a cluster's resources does not ask again.
    latest: Recent<String, Result<String, ArmError>>,
}

/// The usual spelling of a GUID, in lower case. No other spelling may pass for another id.
pub fn guid(text: &str) -> Option<String> {
    let parsed = azure_core::Uuid::try_parse(text).ok()?.to_string();
    parsed.eq_ignore_ascii_case(text).then_some(parsed)
}

fn tenant_in(challenge: &str) -> Option<String> {
    let (_, rest) = challenge.split_once("authorization_uri=\"")?;
    rest.split('"').next()?.split('/').find_map(guid)
}

impl Tenants {
    pub fn new(endpoints: &Endpoints) -> Result<Self, SetupError> {
        Ok(Self {
            http: endpoints.http_client()?,
            endpoint: endpoints.resource_manager.clone(),
            known: Recent::new(TRUSTED_FOR),
            latest: Recent::new(FAILURE_KEPT_FOR),
        })
    }

    /// The tenant's id, in lower case.
    pub async fn of(&self, subscription: &str) -> Result<String, ArmError> {
        let id = guid(subscription);
        let id = id.ok_or_else(|| ArmError::no_identity("the subscription's id is not a GUID"))?;
        let ask = async { Ok::<_, ArmError>(self.ask(&id).await) };
        let latest = async { self.latest.get(id.clone(), ask).await? };
        self.known.get(id.clone(), latest).await
    }

    async fn ask(&self, subscription: &str) -> Result<String, ArmError> {
        let unknown = |kind, why: String| {
            let message = format!("cannot tell the tenant of subscription {subscription}: {why}");
            ArmError::new(kind, "TenantUnknown", message)
        };
        let mut url = self.endpoint.clone();
        url.set_path(&format!("/subscriptions/{subscription}"));
        url.set_query(Some("api-version=2022-12-01"));
        let answer = self.http.get(url).timeout(PATIENCE).send().await;
        let answer =
            answer.map_err(|it| unknown(ErrorKind::Transient, root_cause(&it.without_url())))?;
        let challenge = answer.headers().get(WWW_AUTHENTICATE);
        let tenant = challenge.and_then(|it| tenant_in(it.to_str().ok()?));
        match (answer.status().as_u16(), tenant) {
            (401, Some(tenant)) => Ok(tenant),
            (status @ (408 | 429 | 500..), _) => {
                Err(unknown(ErrorKind::Transient, format!("HTTP {status}")))
            }
            (status, _) => Err(unknown(
                ErrorKind::WrongSubscription,
                format!(
                    "Azure names none (HTTP {status}); if it exists, list it in the credentials map"
                ),
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "996fe9d1-6171-40aa-945b-4c64b63bf655";

    #[test]
    fn a_challenge_names_a_tenant_only_in_its_authority() {
        let challenge = |tenant: &str| {
            tenant_in(&format!(
                r#"Bearer authorization_uri="https://login.windows.net/{tenant}", error_description="/{ID}/""#
            ))
        };
        assert_eq!(challenge(&ID.to_uppercase()).as_deref(), Some(ID));
        assert_eq!(challenge(""), None);
    }

    #[test]
    fn a_guid_has_one_spelling() {
        for other in [
            ID.replace('-', ""),
            format!("{{{ID}}}"),
            format!("urn:uuid:{ID}"),
        ] {
            assert_eq!(guid(&other), None);
        }
    }
}
