//! Failures, classified by what the caller can do about them. None proves a resource absent.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::throttle::Remaining;
use crate::wording::one_line;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ErrorKind {
    /// No token could be had, or Azure refused it.
    Unauthenticated,
    /// No role allows it, or a deny assignment forbids it. Also the answer about a group that took
    /// the caller's role with it.
    Forbidden,
    Locked,
    /// Something else still uses the resource, or is working on it.
    InUse,
    /// The etag no longer matches.
    Changed,
    GroupBeingDeleted,
    Throttled,
    /// Worth another try. The request may have taken effect.
    Transient,
    /// The subscription is malformed, unknown, or another tenant's.
    WrongSubscription,
    Other,
}

impl ErrorKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unauthenticated => "unauthenticated",
            Self::Forbidden => "forbidden",
            Self::Locked => "locked",
            Self::InUse => "in_use",
            Self::Changed => "changed",
            Self::GroupBeingDeleted => "group_being_deleted",
            Self::Throttled => "throttled",
            Self::Transient => "transient",
            Self::WrongSubscription => "wrong_subscription",
            Self::Other => "other",
        }
    }

    /// Messages may be localised, so only the status and the code decide.
    fn of(status: u16, code: &str) -> Self {
        match (status, code) {
            (
                _,
                "SubscriptionNotFound"
                | "InvalidSubscriptionId"
                | "InvalidAuthenticationTokenTenant",
            ) => Self::WrongSubscription,
            (_, "RetryableErrorDueToAnotherOperation" | "AnotherOperationInProgress") => {
                Self::InUse
            }
            (429, _) => Self::Throttled,
            (401, _) => Self::Unauthenticated,
            (403, _) | (_, "AuthorizationFailed" | "DenyAssignmentAuthorizationFailed") => {
                Self::Forbidden
            }
            (412, _) | (_, "PreconditionFailed") => Self::Changed,
            (408 | 500.., _) | (_, "InternalServerError" | "RetryableError") => Self::Transient,
            (_, "ScopeLocked") => Self::Locked,
            (_, "ResourceGroupBeingDeleted") => Self::GroupBeingDeleted,
            (
                _,
                "NicReservedForAnotherVm"
                | "OperationNotAllowed"
                | "CannotDeleteResource"
                | "ResourceGroupDeletionBlocked"
                | "ResourceGroupDeletionTimeout",
            ) => Self::InUse,
            _ if code.contains("InUse") || code.ends_with("CannotBeDeleted") => Self::InUse,
            _ => Self::Other,
        }
    }
}

/// One printable line, whatever the server sent.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{code}: {message}")]
pub struct ArmError {
    kind: ErrorKind,
    code: String,
    pub(super) message: String,
    /// Whether Azure refused the operation itself, on the resource or on one in the group.
    pub(super) not_allowed: bool,
    pub(super) status: Option<u16>,
    pub(super) retry_after: Option<Duration>,
    pub(super) remaining: Remaining,
}

/// What a 404 proves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Absent {
    Group,
    /// The resource, or the one that would contain it.
    Resource,
    /// The provider's own answer, which counts only on a resource's own id.
    AtProvider,
}

#[derive(Default, Deserialize)]
pub(super) struct ErrorBody {
    /// Most providers wrap the error; DNS does not.
    error: Option<Box<ErrorBody>>,
    code: Option<String>,
    message: Option<String>,
    #[serde(default)]
    details: serde_json::Value,
}

impl ArmError {
    pub(crate) fn new(kind: ErrorKind, code: &str, message: impl AsRef<str>) -> Self {
        Self {
            kind,
            code: one_line(code),
            message: one_line(message.as_ref()),
            not_allowed: false,
            status: None,
            retry_after: None,
            remaining: Remaining::default(),
        }
    }

    pub(super) fn malformed(message: impl AsRef<str>) -> Self {
        Self::new(ErrorKind::Other, "MalformedAnswer", message)
    }

    pub(super) fn from_answer(status: u16, body: &[u8]) -> Self {
        Self::from_body(status, serde_json::from_slice(body).unwrap_or_default())
    }

    pub(super) fn from_body(status: u16, mut body: ErrorBody) -> Self {
        let body = body.error.take().map_or(body, |inner| *inner);
        let code = body.code.unwrap_or_else(|| format!("HTTP {status}"));
        let survivors = survivors(&code, &body.details);
        let mut codes = survivors.iter().map(|(_, cause)| cause).chain([&code]);
        let not_allowed = status != 429 && codes.any(|it| it == "OperationNotAllowed");
        let name = |(name, cause): &(String, String)| format!("{name} ({cause})");
        let names = Vec::from_iter(survivors.iter().map(name));
        let message = (!names.is_empty())
            .then(|| format!("could not delete {}", names.join(", ")))
            .or(body.message)
            .unwrap_or_else(|| "the answer gives no reason".into());
        Self {
            status: Some(status),
            not_allowed,
            ..Self::new(ErrorKind::of(status, &code), &code, message)
        }
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Azure's error code, or one of ours where Azure gave none.
    pub fn code(&self) -> &str {
        &self.code
    }

    /// How long to stay away, if that is known.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    pub(super) fn absent(&self) -> Option<Absent> {
        match (self.status?, self.code()) {
            (404, "ResourceGroupNotFound") => Some(Absent::Group),
            (404, "ResourceNotFound" | "ParentResourceNotFound") => Some(Absent::Resource),
            (404, "NotFound" | "RoleAssignmentNotFound") => Some(Absent::AtProvider),
            _ => None,
        }
    }
}

/// A blocked group's own message is boilerplate; the details say what survived, and why.
fn survivors(code: &str, details: &serde_json::Value) -> Vec<(String, String)> {
    if !code.starts_with("ResourceGroupDeletion") {
        return Vec::new();
    }
    let describe = |detail: &serde_json::Value| {
        let name = detail["target"].as_str()?.rsplit('/').next()?;
        let inner = detail["message"].as_str().unwrap_or_default();
        let cause = ArmError::from_answer(409, inner.as_bytes()).code;
        Some((name.to_owned(), cause))
    };
    let details = details.as_array().into_iter().flatten();
    details.filter_map(describe).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::wording::MAX_MESSAGE_CHARS;

    fn answer(status: u16, code: &str) -> ArmError {
        let body = json!({"error": {"code": code, "message": "m"}});
        ArmError::from_answer(status, body.to_string().as_bytes())
    }

    #[test]
    fn status_and_code_decide_the_kind() {
        use ErrorKind::*;
        for (status, code, kind) in [
            (404, "SubscriptionNotFound", WrongSubscription),
            (400, "InvalidSubscriptionId", WrongSubscription),
            (401, "InvalidAuthenticationTokenTenant", WrongSubscription),
            (401, "ExpiredAuthenticationToken", Unauthenticated),
            (403, "AuthorizationFailed", Forbidden),
            (403, "DenyAssignmentAuthorizationFailed", Forbidden),
            (409, "ScopeLocked", Locked),
            (409, "ResourceGroupBeingDeleted", GroupBeingDeleted),
            (400, "NicInUse", InUse),
            (400, "InUseSubnetCannotBeDeleted", InUse),
            (409, "OperationNotAllowed", InUse),
            (429, "OperationNotAllowed", Throttled),
            (429, "RetryableErrorDueToAnotherOperation", InUse),
            (412, "PreconditionFailed", Changed),
            (409, "ReadOnlyDisabledSubscription", Other),
            (504, "GatewayTimeout", Transient),
        ] {
            let error = answer(status, code);
            assert_eq!((error.kind(), error.absent()), (kind, None), "{code}");
        }
    }

    #[test]
    fn a_group_that_ran_out_of_time_names_its_survivors() {
        let inner = json!({"error": {"code": "NicInUse"}}).to_string();
        let details = json!([{"target": "/networkInterfaces/n", "message": inner}]);
        let body = json!({"error": {"code": "ResourceGroupDeletionTimeout", "details": details}});
        let error = ArmError::from_answer(409, body.to_string().as_bytes());
        assert_eq!(
            (error.kind(), error.message.as_str()),
            (ErrorKind::InUse, "could not delete n (NicInUse)")
        );
    }

    #[test]
    fn absence_takes_both_the_status_and_the_code() {
        assert_eq!(
            answer(404, "ResourceNotFound").absent(),
            Some(Absent::Resource)
        );
        assert_eq!(answer(500, "ResourceNotFound").absent(), None);
        assert_eq!(answer(404, "Unheard").absent(), None);
        assert_eq!(
            ArmError::from_answer(404, b"<html>NotFound</html>").absent(),
            None
        );
        let unwrapped = ArmError::from_answer(404, br#"{"code":"NotFound"}"#);
        assert_eq!(unwrapped.absent(), Some(Absent::AtProvider));
    }

    #[test]
    fn a_message_stays_one_short_printable_line() {
        let message = format!("a\r\n\u{1b}[2Jb {}", "é".repeat(1000));
        let line = ArmError::new(ErrorKind::Other, "C", message).to_string();
        assert!(line.starts_with("C: a [2Jb éé") && line.ends_with("é..."));
        assert_eq!(line.chars().count(), MAX_MESSAGE_CHARS + 6);
    }
}
