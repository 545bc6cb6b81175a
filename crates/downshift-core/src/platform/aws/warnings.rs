//! The leaks that a deletion on AWS is heading for.

use crate::finalizer;
use crate::model::{Condition, Layer};
use crate::view::View;
use crate::warning::{Warning, WarningCode};

pub(super) fn all(view: &View) -> Vec<Option<Warning>> {
    vec![
        machines(view),
        karpenter(view),
        endpoints(view),
        security_group(view),
    ]
}

fn endpoints(view: &View) -> Option<Warning> {
    let services = view.layer(Layer::PlatformService);
    let first = services.first()?;
    let detail = format!(
        "Once the control plane is gone the operator lets {first} go, whether or not its \
         VPC endpoint, security group and DNS records were deleted"
    );
    let next_step = "Afterwards, check that they are gone".to_owned();
    Some(Warning::new(WarningCode::EndpointMayLeak, first, detail, next_step).with_ids(services))
}

fn terminate_instances(view: &View) -> String {
    let name = &view.cluster.name;
    format!(
        "Have them terminated: downshift unstick {} -n {} --aws-creds FILE",
        name.name, name.namespace
    )
}

fn machines(view: &View) -> Option<Warning> {
    let cluster = view.hosted_cluster?;
    let machines = view.layer(Layer::ProviderMachine);
    // Once the control plane has gone the status is Unknown even after a clean deletion.
    let can_tell = view.control_plane().is_some() || !machines.is_empty();
    if !can_tell {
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
    Some(warning.with_ids(machines))
}

fn karpenter(view: &View) -> Option<Warning> {
    let control_plane = view.control_plane()?;
    let detail = "With the guest API server dead, the operator removes Karpenter's finalizer \
                  and leaves its instances running";
    (control_plane.has_finalizer(finalizer::KARPENTER) && view.guest_api_is_dead()).then(|| {
        Warning::new(
            WarningCode::KarpenterInstancesMayLeak,
            control_plane,
            detail.to_owned(),
            terminate_instances(view),
        )
    })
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
    let (object, condition) = view.reported("AWSDefaultSecurityGroupDeleted")?;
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
