//! ARM's errors: the ones that the emulator gives by itself, and that a test can inject.
//!
//! Each code has its source: a recording of real traffic, Microsoft's documentation, or a user's
//! report. The messages are the emulator's own. "The list of common errors" is MicrosoftDocs/azure-docs
//! `articles/azure-resource-manager/troubleshooting/common-deployment-errors.md`, which has no statuses.

use serde_json::json;

use crate::{Fault, Kind, Reply, id};

/// Named after the code in the reply. Variants with a number carry `Retry-After` seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArmError {
    /// Recorded in kubernetes-sigs/cloud-provider-azure
    /// `pkg/azclient/diskclient/testdata/AZURECLOUD.yaml`.
    ResourceNotFound,
    /// Recorded in kubernetes-sigs/cloud-provider-azure
    /// `pkg/azclient/subnetclient/testdata/AZURECLOUD.yaml`.
    NotFound,
    /// Recorded with `ResourceNotFound`.
    ResourceGroupNotFound,
    /// Recorded in kubernetes-sigs/cloud-provider-azure
    /// `pkg/azclient/fileservicepropertiesclient/testdata/AZURECLOUD.yaml`.
    ParentResourceNotFound,
    /// In the list of common errors.
    SubscriptionNotFound,
    /// A 404 page from a proxy.
    /// Made up, like the next two.
    HtmlNotFound,
    /// A 404 with no body.
    EmptyNotFound,
    /// A 404 with the code `NoHttpResourceFound`, which says nothing about the resource.
    UnknownNotFound,
    /// No source was found.
    InvalidSubscriptionId,
    /// In the list of common errors.
    InvalidAuthenticationTokenTenant,
    /// Reported, with its status, in microsoft/PlanetaryComputer#343.
    ExpiredAuthenticationToken,
    /// In the list of common errors.
    AuthorizationFailed,
    /// Reported in Azure/azure-functions-on-container-apps#36. No source for its status.
    DenyAssignmentAuthorizationFailed,
    /// Reported, with its status, in Azure/apiops#606.
    ScopeLocked,
    /// In the list of common errors.
    ResourceGroupBeingDeleted,
    /// Reported, with its details, in Azure/bicep-registry-modules#1607. No source for its status.
    ResourceGroupDeletionBlocked,
    /// Reported, with its status, in cloudfoundry/docs-bosh#155.
    NicInUse,
    /// Reported, with its status, in gardenlinux/gardenlinux#4133.
    NicReservedForAnotherVm,
    /// In the list of common errors.
    InUseSubnetCannotBeDeleted,
    /// The 409 for an attached disk.
    /// Reported in ansible/ansible#54644. No source for its status.
    OperationNotAllowed,
    /// Reported, with its status, in DefangLabs/pulumi-defang#245.
    CannotDeleteResource,
    /// Recorded for a load balancer in kubernetes-sigs/cloud-provider-azure
    /// `pkg/azclient/loadbalancerclient/testdata/AZURECLOUD.yaml`. No source for DNS's.
    PreconditionFailed,
    /// Reported in microsoft/vscode-azureappservice#1646. No source for its status.
    ReadOnlyDisabledSubscription,
    /// Reported in MicrosoftDocs/azure-docs#105248.
    SubscriptionRequestsThrottled(u32),
    /// No source was found.
    ResourceRequestsThrottled(u32),
    /// Compute's 429, whose code is `OperationNotAllowed`.
    /// MicrosoftDocs/SupportArticles-docs
    /// `support/azure/virtual-machines/windows/troubleshooting-throttling-errors.md`.
    ComputeThrottled(u32),
    /// Network's 429 that means busy.
    /// MicrosoftDocs/azure-docs
    /// `articles/azure-resource-manager/management/request-limits-and-throttling.md`.
    RetryableErrorDueToAnotherOperation(u32),
    /// 408 or a 5xx, by status.
    /// Of their codes only `InternalServerError` has a source: the list of common errors.
    Transient(u16),
}

impl From<ArmError> for Fault {
    fn from(error: ArmError) -> Self {
        Fault::Error(error)
    }
}

impl ArmError {
    /// The reply to a request for `path`.
    pub(crate) fn reply(self, path: &str) -> Reply {
        use ArmError::*;
        let name = id::name(path);
        let group = id::group(path).map_or("", id::name);
        let subscription = path.split('/').nth(2).unwrap_or_default();
        let gateway =
            |status, message: String| Reply::gateway_error(status, &self.code(), &message);
        let provider = |status, message: String| match Kind::of(path) {
            Kind::Record | Kind::PrivateRecord => Reply::bare_error(status, &self.code(), &message),
            kind if kind.is_network() => Reply::json(
                status,
                &json!({"error": {"code": self.code(), "message": message, "details": []}}),
            ),
            _ => Reply::error(status, &self.code(), &message),
        };
        match self {
            ResourceNotFound => gateway(
                404,
                format!(
                    "The Resource '{}/{name}' under resource group '{group}' was not found.",
                    id::type_of(path)
                ),
            ),
            NotFound => provider(404, format!("Resource {path} not found.")),
            ResourceGroupNotFound => {
                gateway(404, format!("Resource group '{group}' could not be found."))
            }
            ParentResourceNotFound => gateway(
                404,
                format!(
                    "The parent resource '{}' could not be found.",
                    id::top_level(path).unwrap_or(path)
                ),
            ),
            SubscriptionNotFound => gateway(
                404,
                format!("The subscription '{subscription}' could not be found."),
            ),
            HtmlNotFound => Reply::text(
                404,
                "text/html",
                "<html><body><h1>404 Not Found</h1></body></html>",
            ),
            EmptyNotFound => Reply::empty(404),
            UnknownNotFound => Reply::error(
                404,
                "NoHttpResourceFound",
                &format!("Nothing is served at '{path}'."),
            ),
            InvalidSubscriptionId => gateway(
                400,
                format!("The subscription identifier '{subscription}' is malformed."),
            ),
            InvalidAuthenticationTokenTenant => gateway(
                401,
                "The access token is from a tenant other than the subscription's.".into(),
            ),
            ExpiredAuthenticationToken => gateway(401, "The access token has expired.".into()),
            AuthorizationFailed => gateway(
                403,
                format!("The client does not have authorization over scope '{path}'."),
            ),
            DenyAssignmentAuthorizationFailed => gateway(
                403,
                format!("A deny assignment forbids this action on scope '{path}'."),
            ),
            ScopeLocked => scope_locked(path, &[id::group(path).unwrap_or(path)]),
            ResourceGroupBeingDeleted => gateway(
                409,
                format!("The resource group '{group}' is being deleted."),
            ),
            ResourceGroupDeletionBlocked => deletion_blocked(group, &[]),
            NicInUse => provider(
                400,
                format!("Network interface {path} is used by a virtual machine."),
            ),
            NicReservedForAnotherVm => provider(
                400,
                format!("Network interface {name} is reserved for another VM for 180 seconds."),
            ),
            InUseSubnetCannotBeDeleted => provider(400, format!("A subnet of {path} is in use.")),
            OperationNotAllowed => provider(409, format!("Disk {name} is attached to a VM.")),
            CannotDeleteResource => {
                provider(409, format!("Resource {name} still has nested resources."))
            }
            PreconditionFailed => {
                provider(412, format!("The etag of {name} does not match If-Match."))
            }
            ReadOnlyDisabledSubscription => gateway(
                409,
                format!("The subscription '{subscription}' is disabled and therefore read only."),
            ),
            SubscriptionRequestsThrottled(seconds) => gateway(
                429,
                format!("Too many requests for subscription '{subscription}'."),
            )
            .with_retry_after(Some(seconds)),
            ResourceRequestsThrottled(seconds) => provider(
                429,
                format!("Too many requests for '{}'.", id::type_of(path)),
            )
            .with_retry_after(Some(seconds)),
            ComputeThrottled(seconds) => {
                let body = json!({
                    "code": "OperationNotAllowed",
                    "message": "Too many requests have been received for this subscription.",
                    "details": [{"code": "TooManyRequests", "target": name, "message": "{\"allowedRequestCount\":0}"}],
                });
                Reply::json(429, &body).with_retry_after(Some(seconds))
            }
            RetryableErrorDueToAnotherOperation(seconds) => {
                provider(429, format!("Another operation on {path} is in progress."))
                    .with_retry_after(Some(seconds))
            }
            Transient(status) => {
                let code = match status {
                    408 => "RequestTimeout",
                    502 => "BadGateway",
                    503 => "ServiceUnavailable",
                    504 => "GatewayTimeout",
                    _ => "InternalServerError",
                };
                Reply::error(
                    status,
                    code,
                    "The request could not be completed. Try again later.",
                )
            }
        }
    }

    fn code(self) -> String {
        format!("{self:?}")
            .chars()
            .take_while(char::is_ascii_alphabetic)
            .collect()
    }
}

pub(crate) fn scope_locked(path: &str, locked: &[&str]) -> Reply {
    let message = format!(
        "The scope '{path}' cannot perform delete operation because following scope(s) are locked: '{}'.",
        locked.join(",")
    );
    Reply::gateway_error(409, "ScopeLocked", &message)
}

/// `survivors` pairs each id with the refusal that its own deletion met. A detail has no code:
/// that is inside its message, as JSON text.
pub(crate) fn deletion_blocked(group: &str, survivors: &[(String, Reply)]) -> Reply {
    let details: Vec<_> = survivors
        .iter()
        .map(|(id, refusal)| json!({"target": id, "message": refusal.body}))
        .collect();
    let message = format!(
        "Deletion of resource group '{group}' failed as some resources could not be deleted."
    );
    Reply::json(
        409,
        &json!({"error": {"code": "ResourceGroupDeletionBlocked", "message": message, "details": details}}),
    )
}
