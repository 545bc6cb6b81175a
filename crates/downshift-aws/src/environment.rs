//! The `AWS_*` variables, which the SDK takes too literally or passes over in silence.

use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider, future};

use crate::{AwsError, ErrorKind};

/// The SDK ignores an `AWS_ENDPOINT_URL` that it cannot parse, and goes to AWS itself. Others it
/// quotes in its errors, password and all.
pub(crate) fn bad_endpoint() -> Option<AwsError> {
    let mut variables = std::env::vars_os().filter_map(|(name, value)| {
        Some((
            name.into_string().ok()?,
            value.to_string_lossy().into_owned(),
        ))
    });
    let (name, _) = variables.find(|(name, value)| {
        let service = name.strip_prefix("AWS_ENDPOINT_URL");
        service.is_some_and(|it| IN_USE.contains(&it)) && !value.is_empty() && !is_plain(value)
    })?;
    let detail = format!(
        "{name} is not a plain URL; write it as https://HOST or https://HOST:PORT, with no password or white space"
    );
    Some(AwsError::new(ErrorKind::Other, detail))
}

/// The endings of the variables for the services that downshift may call.
const IN_USE: [&str; 11] = [
    "",
    "_EC2",
    "_ELASTIC_LOAD_BALANCING",
    "_ELASTIC_LOAD_BALANCING_V2",
    "_IAM",
    "_RAM",
    "_ROUTE_53",
    "_S3",
    "_STS",
    "_SSO",
    "_SSO_OIDC",
];

/// Whether a variable sends the service's requests elsewhere.
pub(crate) fn has_endpoint(service: &str) -> bool {
    let is_set = |ending| {
        std::env::var_os(format!("AWS_ENDPOINT_URL{ending}")).is_some_and(|it| !it.is_empty())
    };
    is_set("") || is_set(service)
}

fn is_plain(text: &str) -> bool {
    let is_sound = |url: url::Url| matches!(url.scheme(), "http" | "https");
    !text.contains(|c: char| c == '@' || c.is_whitespace())
        && text.contains("://")
        && url::Url::parse(text).is_ok_and(is_sound)
}

/// Drops the line break that ends a key which comes from a Secret made with `echo`.
#[derive(Debug)]
pub(crate) struct Trimmed(pub SharedCredentialsProvider);

impl ProvideCredentials for Trimmed {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            let found = self.0.provide_credentials().await?;
            Ok(aws_credential_types::Credentials::new(
                found.access_key_id().trim(),
                found.secret_access_key().trim(),
                found.session_token().map(|token| token.trim().to_owned()),
                found.expiry(),
                "trimmed",
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_that_the_sdk_would_ignore_or_quote_is_not_plain() {
        assert!(is_plain("http://127.0.0.1:5000") && is_plain("https://ec2.example.test/path"));
        for text in [
            "127.0.0.1:5000",
            "localhost:5000",
            "http://host:port",
            "http://host\n",
            "https://me:pw@host",
        ] {
            assert!(!is_plain(text), "{text}");
        }
    }
}
