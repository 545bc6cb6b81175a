//! Failures of the API server, by whether trying again could help.

use downshift_core::plan::Admission;
use kube::client::{AuthError, RustlsTlsError};
use kube::config::{KubeconfigError, LoadDataError};

/// In the refusals of admission, which are 403s that no permission would lift.
const NOT_ADMITTED: [&str; 2] = ["because it is being terminated", "exceeded quota"];

/// A webhook or a policy chooses the status of its denial, so only the words tell.
fn is_denial(message: &str) -> bool {
    (message.contains("admission webhook \"") && message.contains("denied the request"))
        || (message.contains("ValidatingAdmissionPolicy '") && message.contains("denied request"))
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum KubeError {
    /// The kubeconfig, or the cluster that it points at, is not usable.
    #[error("{0}")]
    Setup(String),
    #[error("{0}; grant that permission, or use another kubeconfig")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    /// The object is not as it was read.
    #[error("{0}")]
    Conflict(String),
    /// The same or gone, after a try whose answer was lost, which is then the likely reason.
    #[error("{0}")]
    Unconfirmed(String),
    #[error("{0}")]
    Rejected(String),
    /// By an admission webhook or policy.
    #[error("{0}")]
    Denied(String),
    /// An admission webhook that fails closed did not answer.
    #[error("{0}")]
    WebhookDown(String),
    #[error("{0}")]
    Transient(String),
}

impl KubeError {
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Transient(_) | Self::Conflict(_) | Self::Unconfirmed(_) | Self::WebhookDown(_)
        )
    }

    /// How and in what words admission refused a write, if it did.
    pub fn admission(&self) -> Option<(Admission, &str)> {
        match self {
            Self::Denied(words) => Some((Admission::Denied, words)),
            Self::WebhookDown(words) => Some((Admission::Unanswered, words)),
            _ => None,
        }
    }

    /// Whether a write failed because its object had changed or gone.
    pub(crate) fn is_stale(&self) -> bool {
        matches!(self, Self::Conflict(_) | Self::NotFound(_))
    }

    pub(crate) fn from_status(code: u16, message: String) -> Self {
        match code {
            _ if is_denial(&message) => Self::Denied(message),
            500.. if message.contains("failed calling webhook") => Self::WebhookDown(message),
            401 => Self::Setup(
                "the API server does not accept the kubeconfig's credentials; log in again"
                    .to_owned(),
            ),
            403 if NOT_ADMITTED.iter().any(|words| message.contains(words)) => {
                Self::Rejected(message)
            }
            403 => Self::Forbidden(message),
            404 => Self::NotFound(message),
            409 => Self::Conflict(message),
            400 | 405 | 413 | 415 | 422 => Self::Rejected(message),
            _ => Self::Transient(message),
        }
    }
}

/// The library's own words quote the plugin's output, which may hold a token.
fn plugin_failure(error: &AuthError) -> Option<String> {
    let what = match error {
        AuthError::AuthExecStart(why) => format!("cannot be started: {why}"),
        AuthError::AuthExecRun { cmd, out } => format!("{cmd} failed ({})", out.status),
        AuthError::AuthExecParse(_) => "printed no ExecCredential".to_owned(),
        _ => return None,
    };
    Some(format!("the credential plugin {what}"))
}

/// The library's own words quote lines of the file, and paths in which a key may have been put.
pub(crate) fn describe(error: &KubeconfigError) -> String {
    let unloadable = |field: &str, why: &LoadDataError| match why {
        LoadDataError::DecodeBase64(_) => format!("its `{field}-data` is not base64"),
        LoadDataError::ReadFile(why, _) => {
            format!("the file in its `{field}` cannot be read: {why}")
        }
        LoadDataError::NoBase64DataOrFile => format!("it has no `{field}` or `{field}-data`"),
    };
    match error {
        KubeconfigError::Parse(why) => match why.location() {
            Some(at) => format!("it is not a valid kubeconfig file near line {}", at.line()),
            None => "it is not a valid kubeconfig file".to_owned(),
        },
        KubeconfigError::LoadCertificateAuthority(why) => unloadable("certificate-authority", why),
        KubeconfigError::LoadClientCertificate(why) => unloadable("client-certificate", why),
        KubeconfigError::LoadClientKey(why) => unloadable("client-key", why),
        KubeconfigError::ParseCertificates(_) => {
            "its `certificate-authority` is not PEM".to_owned()
        }
        other => other.to_string(),
    }
}

/// The library's own words quote the proxy's URL with its password, or a line of the key.
fn bad_setting(error: &kube::Error) -> Option<String> {
    use kube::Error::*;
    Some(match error {
        ProxyProtocolDisabled { .. } | ProxyProtocolUnsupported { .. } => {
            "its `proxy-url`, or else HTTPS_PROXY, is not an http, https or socks5 proxy, and \
             downshift can use no other kind"
                .to_owned()
        }
        RustlsTls(RustlsTlsError::InvalidIdentityPem(_)) => {
            "its `client-certificate` or `client-key` is not PEM".to_owned()
        }
        InferKubeconfig(error) => describe(error),
        _ => return None,
    })
}

impl From<kube::Error> for KubeError {
    fn from(error: kube::Error) -> Self {
        if let kube::Error::Api(status) = error {
            return Self::from_status(status.code, status.message);
        }
        if let Some(why) = bad_setting(&error) {
            return Self::Setup(why);
        }
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
            error.source()
        });
        let plugin = (causes.clone()).find_map(|cause| plugin_failure(cause.downcast_ref()?));
        let root = || causes.last().map(ToString::to_string);
        Self::Transient(plugin.or_else(root).unwrap_or_default())
    }
}

impl From<kube::core::request::Error> for KubeError {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Rejected(error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_is_final_under_any_status_and_a_dead_webhook_is_not() {
        let denial = r#"admission webhook "guard.example.com" denied the request: no"#;
        for code in [400, 401, 403, 404, 409, 500] {
            let error = KubeError::from_status(code, denial.to_owned());
            assert_eq!(error.admission(), Some((Admission::Denied, denial)));
            assert!(!error.is_transient() && !error.is_stale());
        }
        let down = r#"Internal error occurred: failed calling webhook "a.example.com": refused"#;
        let error = KubeError::from_status(500, down.to_owned());
        assert_eq!(error.admission(), Some((Admission::Unanswered, down)));
        assert!(error.is_transient());
        assert_eq!(
            KubeError::from_status(500, "etcd".to_owned()).admission(),
            None
        );
    }

    #[test]
    fn only_a_missing_permission_is_answered_with_advice_to_grant_it() {
        let advises = |why: &str| {
            let error = KubeError::from_status(403, format!("configmaps is forbidden: {why}"));
            error.to_string().contains("grant that permission")
        };
        assert!(advises(r#"User "u" cannot create resource "configmaps""#));
        for why in [
            "unable to create new content in namespace n because it is being terminated",
            "exceeded quota: objects, requested: configmaps=1",
            r#"admission webhook "guard.example.com" denied the request: no"#,
            "ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no",
        ] {
            assert!(!advises(why), "{why}");
        }
    }
}
