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
    let next_step = "Afterwards, check that they are gone";
    Some(Warning::new(WarningCode::EndpointMayLeak, first, detail, next_step).with_ids(services))
}

fn terminate_instances(view: &View) -> String {
    let name = &view.cluster.name;
    format!(
        "Have them terminated: `downshift unstick {} -n {} --aws-creds FILE`",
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
        .find(|kind| !cluster.is_true(kind))?;
    let detail =
        format!("{invalid} is not True, so the operator lets AWSMachines go without asking AWS");
    let next_step = terminate_instances(view);
    let warning = Warning::new(WarningCode::MachinesMayLeak, cluster, detail, next_step);
    Some(warning.with_ids(machines))
}

fn karpenter(view: &View) -> Option<Warning> {
    let control_plane = view.control_plane()?;
    let detail = "With the guest API server dead, the operator removes Karpenter's finalizer \
                  and leaves its instances running";
    let code = WarningCode::KarpenterInstancesMayLeak;
    (control_plane.has_finalizer(finalizer::KARPENTER) && view.guest_api_is_dead())
        .then(|| Warning::new(code, control_plane, detail, terminate_instances(view)))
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
    let (infra_id, why) = (&view.cluster.infra_id, &condition.message);
    let detail = format!("The security group {infra_id}-default-sg was not deleted: {why}");
    let next_step = "Delete it once nothing uses it";
    (condition.status == Some(false) && went_on)
        .then(|| Warning::new(WarningCode::SecurityGroupMayLeak, object, detail, next_step))
}
