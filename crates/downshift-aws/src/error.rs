//! Why AWS gave no answer.

use std::error::Error;
use std::fmt;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The provider chain has none.
    NoCredentials,
    Expired,
    Unauthenticated,
    Denied,
    Throttled,
    WrongAccount,
    NotFound,
    /// The resource is no longer as it was proved.
    Changed,
    /// Something still depends on the resource.
    InUse,
    /// AWS failed, or could not be reached.
    Unavailable,
    Other,
}

impl ErrorKind {
    fn of_code(code: &str) -> Self {
        match code {
            "ExpiredToken" | "ExpiredTokenException" | "RequestExpired" => Self::Expired,
            "AuthFailure"
            | "InvalidClientTokenId"
            | "InvalidAccessKeyId"
            | "UnrecognizedClientException"
            | "SignatureDoesNotMatch" => Self::Unauthenticated,
            "UnauthorizedOperation" | "AccessDenied" | "AccessDeniedException" => Self::Denied,
            "RequestLimitExceeded"
            | "Throttling"
            | "ThrottlingException"
            | "SlowDown"
            | "PriorRequestNotComplete" => Self::Throttled,
            // The SDK makes up this code for any 404 that has no body.
            "NotFound" => Self::Other,
            "Gateway.NotAttached" | "UnknownResourceException" => Self::NotFound,
            _ if code.contains("NotFound") || code.starts_with("NoSuch") => Self::NotFound,
            "InvalidChangeBatch" | "PreconditionFailed" => Self::Changed,
            "DependencyViolation" | "ExistingVpcEndpointConnections" | "DeleteConflict" => {
                Self::InUse
            }
            _ if code.ends_with("InUse") || code.ends_with("NotEmpty") => Self::InUse,
            "InternalError" | "InternalFailure" | "ServiceUnavailable" | "Unavailable" => {
                Self::Unavailable
            }
            _ => Self::Other,
        }
    }

    /// Whether the same request may work a little later.
    pub fn may_pass(self) -> bool {
        matches!(self, Self::InUse | Self::Throttled | Self::Unavailable)
    }

    /// For a metric's label.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoCredentials | Self::Expired | Self::Unauthenticated => "unauthenticated",
            Self::Denied => "forbidden",
            Self::Throttled => "throttled",
            Self::WrongAccount => "wrong_account",
            Self::NotFound => "not_found",
            Self::Changed => "conflict",
            Self::InUse => "in_use",
            Self::Unavailable | Self::Other => "other",
        }
    }
}

#[derive(Debug, Clone)]
pub struct AwsError {
    kind: ErrorKind,
    /// AWS's own, if it answered.
    code: String,
    detail: String,
    /// Whether `detail` says all, so that no advice about flags is added.
    is_whole: bool,
}

impl AwsError {
    pub(crate) fn new(kind: ErrorKind, detail: String) -> Self {
        Self {
            kind,
            code: String::new(),
            detail,
            is_whole: false,
        }
    }

    pub fn changed() -> Self {
        Self::new(
            ErrorKind::Changed,
            "it has changed since it was read".to_owned(),
        )
    }

    /// For a request that was not sent.
    pub(crate) fn put_off(action: &str) -> Self {
        let detail = format!("{action} was put off to keep within AWS's quota; try again");
        Self {
            is_whole: true,
            ..Self::new(ErrorKind::Throttled, detail)
        }
    }

    /// Stops a deletion whose proof no longer holds.
    pub(crate) fn unless(still_holds: bool) -> Result<(), Self> {
        still_holds.then_some(()).ok_or_else(Self::changed)
    }

    pub(crate) fn in_region(self, region: &str) -> Self {
        Self {
            detail: format!("{region}: {}", self.detail),
            ..self
        }
    }

    /// For a failure to sign in by an entry of the credentials map.
    pub(crate) fn of_entry(self, entry: &str, account: &str) -> Self {
        let advice = match self.kind {
            ErrorKind::Denied => "; check the role's trust policy and the external id",
            _ => "",
        };
        Self {
            detail: format!(
                "entry {entry} of the credentials map cannot sign in to AWS account {account} ({}){advice}",
                self.detail
            ),
            is_whole: true,
            ..self
        }
    }

    pub fn refusal(action: &str, code: &str, message: Option<&str>) -> Self {
        let kind = match (action, code) {
            // EC2 says so of an address that a NAT gateway still has.
            ("ReleaseAddress", "AuthFailure") => ErrorKind::InUse,
            _ => ErrorKind::of_code(code),
        };
        let detail = match (kind, message) {
            (ErrorKind::InUse | ErrorKind::Unavailable | ErrorKind::Other, Some(message)) => {
                format!("{action}: {code}: {message}")
            }
            _ => format!("{action}: {code}"),
        };
        Self {
            kind,
            code: code.to_owned(),
            detail,
            is_whole: false,
        }
    }

    pub(crate) fn of<E>(action: &str, error: &SdkError<E>) -> Self
    where
        E: ProvideErrorMetadata + Error + 'static,
    {
        if let Some(code) = error.code() {
            return Self::refusal(action, code, error.message());
        }
        let causes: Vec<_> =
            std::iter::successors(Some(error as &dyn Error), |it| (*it).source()).collect();
        // Assuming a role is a request of its own, with its own refusals.
        let assuming = causes
            .iter()
            .find_map(|it| it.downcast_ref::<aws_sdk_sts::error::ErrorMetadata>());
        if let Some((code, refusal)) = assuming.and_then(|it| Some((it.code()?, it))) {
            return Self::refusal("AssumeRole", code, refusal.message());
        }
        let kind = match causes.iter().find_map(|it| it.downcast_ref()) {
            Some(CredentialsError::CredentialsNotLoaded(_)) => ErrorKind::NoCredentials,
            Some(_) => ErrorKind::Unauthenticated,
            None => ErrorKind::Unavailable,
        };
        let root = causes.last().map(ToString::to_string).unwrap_or_default();
        let root = root.split_whitespace().collect::<Vec<_>>().join(" ");
        Self::new(kind, format!("{action}: {root}"))
    }

    /// Whether none were given for the account.
    pub(crate) fn is_for_lack_of_credentials(&self) -> bool {
        matches!(
            self.kind(),
            ErrorKind::NoCredentials | ErrorKind::WrongAccount
        )
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn code(&self) -> &str {
        &self.code
    }

    pub(crate) fn is(&self, code: &str) -> bool {
        self.code == code
    }
}

impl fmt::Display for AwsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let detail = &self.detail;
        match self.kind {
            _ if self.is_whole => f.write_str(detail),
            ErrorKind::NoCredentials => {
                f.write_str("no AWS credentials were found; pass --aws-creds, with a [default] profile or the one in AWS_PROFILE")
            }
            ErrorKind::Expired => {
                write!(f, "the AWS credentials have expired ({detail}); renew them, or correct this machine's clock")
            }
            ErrorKind::Unauthenticated => write!(
                f,
                "the AWS credentials do not work ({detail}); check --aws-creds"
            ),
            ErrorKind::Denied => write!(f, "AWS denied access ({detail}); allow that action"),
            ErrorKind::Throttled => {
                write!(f, "AWS is throttling requests ({detail}); try again later")
            }
            ErrorKind::InUse => write!(f, "it is still in use ({detail})"),
            ErrorKind::WrongAccount | ErrorKind::NotFound | ErrorKind::Changed | ErrorKind::Unavailable | ErrorKind::Other => f.write_str(detail),
        }
    }
}

impl Error for AwsError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_not_found_that_names_its_resource_is_taken_for_one() {
        let kind = ErrorKind::of_code;
        for code in [
            "InvalidInstanceID.NotFound",
            "InvalidGroup.NotFound",
            "InvalidVpcEndpointId.NotFound",
            "InvalidVpcEndpointServiceId.NotFound",
            "NatGatewayNotFound",
            "InvalidLaunchTemplateId.NotFound",
            "NoSuchEntity",
        ] {
            assert_eq!(kind(code), ErrorKind::NotFound, "{code}");
        }
        for code in [
            "InvalidInstanceID.Malformed",
            "NotFound",
            "OptInRequired",
            "",
        ] {
            assert_eq!(kind(code), ErrorKind::Other, "{code}");
        }
    }

    #[test]
    fn termination_protection_is_not_retried_and_keeps_its_explanation() {
        let why = "Modify its 'disableApiTermination' instance attribute and try again.";
        let error = AwsError::refusal("TerminateInstances", "OperationNotPermitted", Some(why));
        assert_eq!(error.kind(), ErrorKind::Other);
        assert!(error.to_string().ends_with(why));
    }
}
