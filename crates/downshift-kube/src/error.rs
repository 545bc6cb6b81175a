//! Failures of the API server, by whether trying again could help.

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
    #[error("{0}")]
    Rejected(String),
    #[error("{0}")]
    Transient(String),
}

impl KubeError {
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Transient(_) | Self::Conflict(_))
    }

    pub(crate) fn from_status(code: u16, message: String) -> Self {
        match code {
            401 => Self::Setup(
                "the API server does not accept the kubeconfig's credentials; log in again"
                    .to_owned(),
            ),
            403 => Self::Forbidden(message),
            404 => Self::NotFound(message),
            409 => Self::Conflict(message),
            400 | 405 | 413 | 415 | 422 => Self::Rejected(message),
            _ => Self::Transient(message),
        }
    }
}

impl From<kube::Error> for KubeError {
    fn from(error: kube::Error) -> Self {
        if let kube::Error::Api(status) = error {
            return Self::from_status(status.code, status.message);
        }
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
            error.source()
        });
        Self::Transient(causes.last().map(ToString::to_string).unwrap_or_default())
    }
}

impl From<kube::core::request::Error> for KubeError {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Rejected(error.to_string())
    }
}
