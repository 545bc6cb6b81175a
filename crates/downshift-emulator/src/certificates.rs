//! An application's certificates, and Entra's check of an assertion that one has signed.
//!
//! MicrosoftDocs/entra-docs `docs/identity-platform/certificate-credentials.md`.

use anyhow::Result;
use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use rcgen::{CertificateParams, KeyPair, PKCS_RSA_SHA256};
use serde_json::Value;

use crate::SignInError;

/// One that has been uploaded to an application.
pub(crate) struct Registered {
    der: Vec<u8>,
    public_key: Vec<u8>,
}

impl Registered {
    /// With the PEM of its key and itself, as `az ad sp credential reset --create-cert` writes it.
    pub fn new() -> Result<(Self, String)> {
        let key = KeyPair::generate_for(&PKCS_RSA_SHA256)?;
        let certificate = CertificateParams::default().self_signed(&key)?;
        let registered = Self {
            der: certificate.der().to_vec(),
            public_key: key.public_key_raw().to_vec(),
        };
        Ok((registered, key.serialize_pem() + &certificate.pem()))
    }

    fn is_named_by(&self, header: &Value) -> bool {
        let thumbprint = digest(&SHA1_FOR_LEGACY_USE_ONLY, &self.der);
        let first = header["x5c"].get(0);
        header["x5t"] == BASE64_URL_SAFE_NO_PAD.encode(thumbprint)
            && first.is_none_or(|it| *it == BASE64_STANDARD.encode(&self.der))
    }
}

/// The claims of an assertion that one of `certificates` has signed.
fn signed_claims(assertion: &str, certificates: &[Registered]) -> Option<Value> {
    let decode = |part: &str| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
    let json = |part| serde_json::from_slice::<Value>(&decode(part)?).ok();
    let (signed, signature) = assertion.rsplit_once('.')?;
    let (header, claims) = signed.split_once('.')?;
    let header = json(header).filter(|it| it["alg"] == "RS256")?;
    let certificate = certificates.iter().find(|it| it.is_named_by(&header))?;
    let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, &certificate.public_key);
    key.verify(signed.as_bytes(), &decode(signature)?).ok()?;
    json(claims)
}

/// `audience` is the token endpoint that was asked, and `now` is in seconds since 1970.
pub(crate) fn verify(
    assertion: &str,
    certificates: &[Registered],
    client: &str,
    audience: &str,
    now: i64,
) -> Result<(), SignInError> {
    let claims = signed_claims(assertion, certificates);
    let claims = claims.ok_or(SignInError::BadAssertionSignature)?;
    let is = |name: &str, wanted: &str| {
        (claims[name].as_str()).is_some_and(|it| it.eq_ignore_ascii_case(wanted))
    };
    if !(is("aud", audience) && is("iss", client) && is("sub", client) && claims["jti"].is_string())
    {
        return Err(SignInError::BadAssertionClaims);
    }
    match claims["nbf"].as_i64().zip(claims["exp"].as_i64()) {
        Some((from, until)) if (from..until).contains(&now) => Ok(()),
        _ => Err(SignInError::AssertionOutOfTime),
    }
}

#[cfg(test)]
mod tests {
    use rcgen::SigningKey;
    use serde_json::json;

    use super::*;

    #[test]
    fn signature_thumbprint_audience_and_time_all_count() {
        use SignInError::*;
        let ((own, pem), (other, others_pem)) =
            (Registered::new().unwrap(), Registered::new().unwrap());
        let sign = |pem: &str, named: &Registered| {
            let thumbprint = digest(&SHA1_FOR_LEGACY_USE_ONLY, &named.der);
            let header = json!({"alg": "RS256", "x5t": BASE64_URL_SAFE_NO_PAD.encode(thumbprint)});
            let claims =
                json!({"aud": "a", "iss": "c", "sub": "c", "jti": "1", "nbf": 10, "exp": 20});
            let parts = [header, claims].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it.to_string()));
            let signed = parts.join(".");
            let signature = KeyPair::from_pem(pem).unwrap().sign(signed.as_bytes());
            format!(
                "{signed}.{}",
                BASE64_URL_SAFE_NO_PAD.encode(signature.unwrap())
            )
        };
        let (good, forged, misnamed) = (
            sign(&pem, &own),
            sign(&others_pem, &own),
            sign(&pem, &other),
        );
        let registered = [own];
        for (assertion, client, audience, now, expected) in [
            (&good, "c", "a", 10, Ok(())),
            (&forged, "c", "a", 10, Err(BadAssertionSignature)),
            (&misnamed, "c", "a", 10, Err(BadAssertionSignature)),
            (&good, "c", "b", 10, Err(BadAssertionClaims)),
            (&good, "d", "a", 10, Err(BadAssertionClaims)),
            (&good, "c", "a", 9, Err(AssertionOutOfTime)),
            (&good, "c", "a", 20, Err(AssertionOutOfTime)),
        ] {
            assert_eq!(
                verify(assertion, &registered, client, audience, now),
                expected
            );
        }
    }
}
