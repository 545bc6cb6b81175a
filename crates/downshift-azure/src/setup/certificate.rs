//! A client certificate, and the assertions that it signs. `azure_identity` does this only through
//! OpenSSL, which downshift does not link.
//!
//! The format is that of MicrosoftDocs/entra-docs `docs/identity-platform/certificate-credentials.md`.

use std::fmt;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_SHA256, RsaKeyPair};
use azure_core::base64::{encode, encode_url_safe};
use azure_core::error::ErrorKind;
use azure_core::http::ClientMethodOptions;
use azure_identity::ClientAssertion;
use jiff::Timestamp;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;

use super::SetupError;

const ASSERTION_SECONDS: i64 = 600;
const BOTH: &str = "put the private key and its certificate in one PEM file";

#[derive(Clone)]
pub(crate) struct Certificate {
    key: Arc<RsaKeyPair>,
    /// The first part of every assertion. It names the certificate, and with that the key.
    header: String,
}

impl PartialEq for Certificate {
    fn eq(&self, other: &Self) -> bool {
        self.header == other.header
    }
}

impl Eq for Certificate {}

impl fmt::Debug for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Certificate").finish_non_exhaustive()
    }
}

impl Certificate {
    /// `name` is what errors call it. Entra needs the chain to trust a certificate by its subject and issuer.
    pub fn parse(name: &str, bytes: &[u8], sends_chain: bool) -> Result<Self, SetupError> {
        let bad = |problem: &str, next_step: &str| {
            SetupError::new(format!("the certificate {name} {problem}"), next_step)
        };
        let text = encoding_rs::UTF_8.decode(bytes).0;
        if !text.contains("-----BEGIN ") {
            return Err(bad(
                "is not PEM",
                "if it is PKCS#12, convert it with `openssl pkcs12 -in FILE -nodes -out azure.pem`",
            ));
        }
        if text.contains("BEGIN ENCRYPTED") || text.contains("Proc-Type: 4,ENCRYPTED") {
            return Err(bad(
                "has an encrypted key",
                "decrypt it with `(openssl pkey -in FILE; openssl x509 -in FILE) > azure.pem`",
            ));
        }
        let key = match PrivateKeyDer::from_pem_slice(text.as_bytes()) {
            Ok(PrivateKeyDer::Pkcs1(der)) => RsaKeyPair::from_der(der.secret_pkcs1_der()),
            Ok(other) => RsaKeyPair::from_pkcs8(other.secret_der()),
            Err(_) => return Err(bad("has no readable private key", BOTH)),
        };
        let key = key.map_err(|_| {
            bad(
                "has no RSA key of 2048 to 8192 bits",
                "make one with `az ad sp credential reset --id CLIENT_ID --create-cert --append`",
            )
        })?;
        let chain = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>();
        let mut chain = chain.map_err(|_| bad("is damaged", BOTH))?;
        // Tools disagree on the chain's order. A certificate holds its public key verbatim.
        let public = key.public_key().as_ref();
        let is_keys = |it: &CertificateDer| it.windows(public.len()).any(|part| part == public);
        let own = chain.iter().position(is_keys);
        let own = own.ok_or_else(|| bad("has no certificate for its key", BOTH))?;
        chain[..=own].rotate_right(1);

        let thumbprint = encode_url_safe(digest(&SHA1_FOR_LEGACY_USE_ONLY, &chain[0]));
        let mut header = json!({"alg": "RS256", "typ": "JWT", "x5t": thumbprint});
        if sends_chain {
            header["x5c"] = chain.iter().map(encode).collect();
        }
        Ok(Self {
            key: Arc::new(key),
            header: encode_url_safe(header.to_string()),
        })
    }
}

/// A certificate's word that `client` is asking `audience`, which is a token endpoint.
#[derive(Debug)]
pub(crate) struct Assertion {
    pub certificate: Certificate,
    pub client: String,
    pub audience: String,
}

#[async_trait::async_trait]
impl ClientAssertion for Assertion {
    async fn secret(&self, _: Option<ClientMethodOptions<'_>>) -> azure_core::Result<String> {
        let (Certificate { key, header }, now) = (&self.certificate, Timestamp::now().as_second());
        let claims = json!({
            "aud": self.audience, "iss": self.client, "sub": self.client,
            "jti": azure_core::Uuid::new_v4().to_string(),
            "iat": now, "nbf": now, "exp": now + ASSERTION_SECONDS,
        });
        let signed = format!("{header}.{}", encode_url_safe(claims.to_string()));
        let (random, mut signature) = (SystemRandom::new(), vec![0; key.public_modulus_len()]);
        key.sign(
            &RSA_PKCS1_SHA256,
            &random,
            signed.as_bytes(),
            &mut signature,
        )
        .map_err(|_| {
            azure_core::Error::with_message(ErrorKind::Credential, "the key cannot sign")
        })?;
        Ok(format!("{signed}.{}", encode_url_safe(signature)))
    }
}
