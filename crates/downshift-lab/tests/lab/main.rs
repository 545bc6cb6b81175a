//! The lab's own tests: the stand-ins behave as upstream does, and the auditor notices misdeeds.

mod auditor;
mod aws_estates;
mod aws_gateway;
mod azure_sdk;
mod control_plane;
mod production;
mod releases;
mod stand_ins;

use std::time::Duration;

use downshift_lab::Purpose;

const ELEVEN_MINUTES: Duration = Duration::from_secs(11 * 60);

fn of_a_machine(purpose: &Purpose) -> bool {
    matches!(purpose, Purpose::Machine(_))
}
