//! What will not hold a deletion up, and should be known all the same: mostly leaks.

use std::fmt;

use serde::Serialize;

use super::cause::{Cause, CauseCode};
use super::health::guest_api_is_dead;
use crate::finalizer;
use crate::model::{Condition, Layer, Object, ObjectRef, Platform, Spec, names};
use crate::text::count;
use crate::view::View;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum WarningCode {
    WillBeRecreated,
    MachinesMayLeak,
    KarpenterInstancesMayLeak,
    EndpointMayLeak,
    SecurityGroupMayLeak,
    GuestResourcesMayLeak,
    OidcDocumentsMayLeak,
}

impl fmt::Display for WarningCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Warning {
    pub code: WarningCode,
    pub object: ObjectRef,
    pub detail: String,
    pub next_step: String,
    /// The cloud ids that the objects record, which go when they do.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<String>,
}

impl Warning {
    fn new(code: WarningCode, object: &Object, detail: String, next_step: String) -> Self {
        Self {
            code,
            object: object.reference(),
            detail,
            next_step,
            resources: Vec::new(),
        }
    }

    fn with_ids<'o>(mut self, objects: impl IntoIterator<Item = &'o Object>) -> Self {
        for object in objects {
            match &object.spec {
                Spec::Provider { cloud_ids } => self.resources.extend_from_slice(cloud_ids),
                Spec::AzureMachine(spec) => self.resources.extend(spec.provider_id.clone()),
                _ => {}
            }
        }
        self
    }
}

pub(super) fn warnings(view: &View, causes: &[Cause]) -> Vec<Warning> {
    let has = |code| causes.iter().any(|cause| cause.code == code);
    // What a migrated cluster's old copy leaves is in use, and nobody must be told to delete it.
    if view.is_live() || has(CauseCode::Held) {
        return Vec::from_iter(recreated(view));
    }
    let checks = [
        recreated(view),
        azure_machines(view).filter(|_| has(CauseCode::CloudDeleteFailing)),
        aws_machines(view),
        karpenter(view),
        endpoints(view),
        security_group(view),
        guest_resources(view),
        oidc_documents(view),
    ];
    checks.into_iter().flatten().collect()
}

/// The control plane's condition, or the copy that the HostedCluster keeps after it has gone.
fn reported<'a>(view: &View<'a>, kind: &str) -> Option<(&'a Object, &'a Condition)> {
    let mut sources = view.control_plane().into_iter().chain(view.hosted_cluster);
    sources.find_map(|object| Some((object.as_ref(), object.condition(kind)?)))
}

fn terminate_instances(view: &View) -> String {
    let name = &view.cluster.name;
    format!(
        "Have them terminated: downshift unstick {} -n {} --aws-creds FILE",
        name.name, name.namespace
    )
}

fn sweep(view: &View, what: &str) -> String {
    match view.cluster.infra_id.as_str() {
        "" => format!("Afterwards, delete {what}"),
        id => format!("Afterwards, delete {what} tagged kubernetes.io/cluster/{id}=owned"),
    }
}

fn recreated(view: &View) -> Option<Warning> {
    let cluster = view.hosted_cluster?;
    let managers = &cluster.cluster_spec()?.managers;
    let managed_by = |prefix| managers.iter().any(|manager| manager.starts_with(prefix));
    // An AppliedManifestWork is named `<hash of the hub>-<ManifestWork>`.
    let applied = cluster.owner("AppliedManifestWork");
    let work = applied.map(|name| name.split_once('-').map_or(name, |(_, work)| work));
    let tracked = cluster.annotation(names::ARGO_TRACKING_ID);
    let application = tracked.and_then(|id| id.split(':').next());
    let owner = match (
        work.or(cluster.owner("ManifestWork")),
        application.or(cluster.label("argocd.argoproj.io/instance")),
    ) {
        (Some(work), _) => format!("ManifestWork {work}"),
        (_, Some(application)) => format!("Argo CD application {application}"),
        _ if managed_by("work-agent") => "A ManifestWork".to_owned(),
        _ if managed_by("argocd") => "An Argo CD application".to_owned(),
        _ => return None,
    };
    Some(Warning::new(
        WarningCode::WillBeRecreated,
        cluster,
        format!("{owner} owns the HostedCluster, and will re-create it once it is gone"),
        "Remove it from that owner first".to_owned(),
    ))
}

fn azure_machines(view: &View) -> Option<Warning> {
    let machines = view.layer(Layer::ProviderMachine);
    let is_managed = view.cluster.azure.as_ref()?.managed_identity;
    let first = machines.first();
    let first = first.filter(|_| is_managed && view.operator_in_charge())?;
    let detail = format!(
        "Ten minutes into their deletion the operator lets {} go without asking Azure",
        count(machines.len(), "failing AzureMachine")
    );
    let next_step = "Run downshift unstick before then, which records their resources".to_owned();
    let warning = Warning::new(WarningCode::MachinesMayLeak, first, detail, next_step);
    Some(warning.with_ids(machines.iter().map(AsRef::as_ref)))
}

fn aws_machines(view: &View) -> Option<Warning> {
    let cluster = view.hosted_cluster?;
    let machines = view.layer(Layer::ProviderMachine);
    // Once the control plane has gone the status is Unknown even after a clean deletion.
    let can_tell = view.control_plane().is_some() || !machines.is_empty();
    if view.cluster.platform != Platform::Aws || !can_tell {
        return None;
    }
    let invalid = ["ValidAWSIdentityProvider", "ValidOIDCConfiguration"]
        .into_iter()
        .find(|kind| cluster.condition_is(kind, true).is_none())?;
    let warning = Warning::new(
        WarningCode::MachinesMayLeak,
        cluster,
        format!("{invalid} is not True, so the operator lets AWSMachines go without asking AWS"),
        terminate_instances(view),
    );
    Some(warning.with_ids(machines.iter().map(AsRef::as_ref)))
}

fn karpenter(view: &View) -> Option<Warning> {
    let control_plane = view.control_plane()?;
    let detail = "With the guest API server dead, the operator removes Karpenter's finalizer \
                  and leaves its instances running";
    (control_plane.has_finalizer(finalizer::KARPENTER) && guest_api_is_dead(view)).then(|| {
        Warning::new(
            WarningCode::KarpenterInstancesMayLeak,
            control_plane,
            detail.to_owned(),
            terminate_instances(view),
        )
    })
}

fn endpoints(view: &View) -> Option<Warning> {
    let services = view.layer(Layer::PlatformService).iter().map(AsRef::as_ref);
    let mut of_cloud = services.filter(|service: &&Object| {
        matches!(service.kind.platform, Some(Platform::Aws | Platform::Gcp))
    });
    let first = of_cloud.next()?;
    let (detail, next_step) = match first.kind.platform {
        Some(Platform::Aws) => (
            format!(
                "Once the control plane is gone the operator lets {first} go, whether or not its \
                 VPC endpoint, security group and DNS records were deleted"
            ),
            "Afterwards, check that they are gone".to_owned(),
        ),
        _ if guest_api_is_dead(view) => (
            format!(
                "With no token from the guest API server, control-plane-operator lets {first} go \
                 and leaves its forwarding rule and address"
            ),
            "Afterwards, delete them in the customer's project".to_owned(),
        ),
        _ => return None,
    };
    let warning = Warning::new(WarningCode::EndpointMayLeak, first, detail, next_step);
    Some(warning.with_ids([first].into_iter().chain(of_cloud)))
}

/// Whether the control-plane operator gives up on the default security group after this error.
pub(super) fn is_tolerated(failure: &Condition) -> bool {
    [
        "UnauthorizedOperation",
        "InvalidIdentityToken",
        "DependencyViolation",
    ]
    .iter()
    .any(|error| failure.message.contains(error))
}

fn security_group(view: &View) -> Option<Warning> {
    let (object, condition) = reported(view, "AWSDefaultSecurityGroupDeleted")?;
    let went_on = is_tolerated(condition) || object.layer() == Layer::HostedCluster;
    let name = format!("{}-default-sg", view.cluster.infra_id);
    (condition.status == Some(false) && went_on).then(|| {
        Warning::new(
            WarningCode::SecurityGroupMayLeak,
            object,
            format!(
                "The security group {name} was not deleted: {}",
                condition.message
            ),
            "Delete it once nothing uses it".to_owned(),
        )
    })
}

fn guest_resources(view: &View) -> Option<Warning> {
    if matches!(
        view.cluster.platform,
        Platform::None | Platform::Agent | Platform::Unknown
    ) {
        return None;
    }
    let object = view.hosted_cluster.or(view.control_plane())?;
    let control_plane_is_gone =
        view.control_plane().is_none() && view.sees_all(Layer::ControlPlane);
    let outcome = reported(view, "CloudResourcesDestroyed").map(|(_, condition)| condition);
    let gave_up = [
        "CloudResourcesCleanupSkipped",
        "CloudResourcesDeletionTimedOut",
    ];
    let opted_in = view.opted_in_to_guest_cleanup();
    let why = match outcome {
        Some(outcome) if outcome.status == Some(true) => return None,
        Some(outcome) if gave_up.contains(&outcome.reason.as_str()) => &outcome.message,
        _ if !opted_in => "the cluster did not opt in to their clean-up",
        _ if control_plane_is_gone => "their clean-up was not seen to finish",
        _ if guest_api_is_dead(view) => "their clean-up needs the guest API server, which is dead",
        _ => return None,
    };
    let next_step = match view.cluster.platform {
        _ if !opted_in && view.control_plane().is_some_and(|it| !it.is_deleting()) => format!(
            "To opt in, annotate the HostedCluster {}=true",
            names::CLEANUP_CLOUD_RESOURCES
        ),
        Platform::Azure if opted_in => {
            "Given --azure-creds, downshift unstick deletes the load balancers; it deletes the \
             volumes only with --delete-guest-data"
                .to_owned()
        }
        Platform::Azure => "They go with the resource group, if that is deleted".to_owned(),
        Platform::Aws => format!(
            "{}. Volumes have that tag too, and may hold data that was meant to stay",
            sweep(view, "the load balancers")
        ),
        _ => "Afterwards, delete them in the cloud".to_owned(),
    };
    Some(Warning::new(
        WarningCode::GuestResourcesMayLeak,
        object,
        format!("The guest's load balancers and volumes may stay: {why}"),
        next_step,
    ))
}

fn oidc_documents(view: &View) -> Option<Warning> {
    let cluster = view.hosted_cluster?;
    let error = cluster.condition_is("ReconciliationSucceeded", false)?;
    let id = &view.cluster.infra_id;
    error
        .message
        .to_lowercase()
        .contains("oidc")
        .then(|| Warning {
            resources: vec![
                format!("{id}/.well-known/openid-configuration"),
                format!("{id}/openid/v1/jwks"),
            ],
            ..Warning::new(
                WarningCode::OidcDocumentsMayLeak,
                cluster,
                "The operator does not notice when a bucket refuses to delete one OIDC document"
                    .to_owned(),
                "Afterwards, check that both are gone".to_owned(),
            )
        })
}
