//! The control plane: the guest's clean-up, and private links.

use jiff::SignedDuration;

use super::{Analyzer, CLOUD_WORK, Standing};
use crate::diagnosis::{Blocker, CauseCode};
use crate::finalizer::{Controller, Row};
use crate::model::{Kind, Layer};

/// The control-plane operator gives up on the guest's clean-up by itself after ten minutes, and
/// looks once a minute.
const GUEST_CLEANUP: SignedDuration = SignedDuration::from_mins(11);

impl Analyzer<'_, '_> {
    pub(super) fn guest_cleanup(&self, blocker: &Blocker) -> Standing {
        let control_plane = blocker.object;
        let code = CauseCode::GuestCleanupBlocked;
        if let Some((detail, evidence)) = self.view.cluster.rules().cleanup_failure(control_plane) {
            let standing = self.timed(blocker, 1, code, detail);
            return standing.with_evidence(Some(evidence));
        }
        if !self.view.opted_in_to_guest_cleanup() {
            return self.unexplained(blocker, 1);
        }
        if self.view.guest_api_is_dead() {
            let detail = "The guest's load balancers and volumes cannot be cleaned up: its API server is dead";
            return self.stuck(blocker, code, detail);
        }
        let cleanup = control_plane.condition("CloudResourcesDestroyed");
        match cleanup.or(control_plane.condition_is("CVOScaledDown", true)) {
            Some(started) if self.elapsed(started.since) < GUEST_CLEANUP => Standing::Moving,
            Some(_) => {
                let detail = "The guest's clean-up has outlasted its own timeout";
                let evidence = cleanup.map(|it| &it.message);
                self.stuck(blocker, code, detail).with_evidence(evidence)
            }
            None => {
                let detail = "The guest's clean-up has not begun: cluster-version-operator has not scaled down";
                self.timed(blocker, 1, code, detail)
            }
        }
    }

    pub(super) fn private_link(&self, blocker: &Blocker, row: &Row, held: String) -> Standing {
        let (view, code) = (self.view, CauseCode::PrivateLinkBlocked);
        let stuck = |why: &str| self.stuck(blocker, code, &format!("{held}, and {why}"));
        if blocker.object.layer() == Layer::ControlPlane && view.lacks(Layer::PrivateLink) {
            let driver =
                Kind::of_platform(view.cluster.platform).find(|it| it.layer == Layer::PrivateLink);
            let driver = driver.map_or("private link object", |it| &it.name);
            return stuck(&format!("no {driver} is left to drive its clean-up"));
        }
        // Once the control plane has gone, its operator lets go without asking the cloud.
        if row.controller == Controller::ControlPlaneOperator
            && blocker.object.layer() != Layer::PlatformService
            && view.control_plane().is_some()
            && self.lacks_token()
        {
            return stuck(
                "control-plane-operator gets its cloud token from the dead guest API server",
            );
        }
        let detail = format!("{held}, which {} has not released", row.controller);
        self.timed(blocker, CLOUD_WORK, code, &detail)
    }
}
