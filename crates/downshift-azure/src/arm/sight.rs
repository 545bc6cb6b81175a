//! Azure leaves out of a list, without a word, each type that the caller may not read.

use std::time::Duration;

use downshift_core::azure::ArmId;
use downshift_schedule::Recent;

use super::{Arm, ArmError, ErrorKind};

/// Only a wildcard covers it.
const ANY_TYPE: &str = "Any.Provider/anyType";

/// The types that a list has to show.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Sought {
    These(&'static [&'static str]),
    /// For a group that is to go with all that it holds.
    All,
}

/// What each subscription's caller was found to see. A fleet's groups have the same roles, and a
/// request for each would take much of the read quota.
#[derive(Debug)]
pub(super) struct Memory(Recent<(String, Sought), ()>);

impl Default for Memory {
    fn default() -> Self {
        Self(Recent::new(Duration::from_mins(1)))
    }
}

impl Arm {
    /// That a list of `group` is whole, as far as `sought` goes.
    pub(crate) async fn require_sight(
        &self,
        group: &ArmId,
        sought: Sought,
    ) -> Result<(), ArmError> {
        let key = (group.subscription().to_lowercase(), sought);
        let check = async {
            let roles = match self.permissions(group).await {
                Ok(Some(roles)) => roles,
                // A group that has gone hides nothing, and tells nothing of the others.
                Ok(None) => return Err(Ok(())),
                Err(error) if error.kind() != ErrorKind::Forbidden => return Err(Err(error)),
                // A role of named types need not have this right, and one that reads all types has.
                Err(_) if sought != Sought::All => return Ok(()),
                Err(_) => Vec::new(),
            };
            let is_hidden = |kind: &str| !roles.iter().any(|it| it.cover(&format!("{kind}/read")));
            let hidden = match sought {
                Sought::All => is_hidden(ANY_TYPE).then_some("*"),
                Sought::These(kinds) => kinds.iter().copied().find(|it| is_hidden(it)),
            };
            hidden.map_or(Ok(()), |kind| {
                let name = group.name();
                let why = format!("add {kind}/read to the credentials' role, or Azure hides a part of group {name}");
                Err(Err(ArmError::new(ErrorKind::Forbidden, "PartialList", why)))
            })
        };
        let known = self.sight.0.get(key, Box::pin(check)).await;
        known.or_else(|fresh| fresh)
    }
}
