//! Azure leaves out of a list, without a word, each type that the caller may not read.

use std::sync::Arc;
use std::time::Duration;

use downshift_core::azure::ArmId;
use downshift_schedule::Recent;

use super::{Actions, Arm, ArmError, ErrorKind};

/// The types that a list has to show.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sought {
    These(&'static [&'static str]),
    /// For a group that is to go with all that it holds.
    All,
}

impl Sought {
    /// A type that `roles` may not read.
    fn hidden_from(self, roles: &[Actions]) -> Option<&'static str> {
        let is_read = |kind: &&str| roles.iter().any(|it| it.cover(&format!("{kind}/read")));
        match self {
            Self::These(kinds) => kinds.iter().copied().find(|it| !is_read(it)),
            Self::All => (!roles.iter().any(Actions::cover_all_reads)).then_some("*"),
        }
    }

    fn require(self, roles: &[Actions], place: &str) -> Result<(), ArmError> {
        self.hidden_from(roles).map_or(Ok(()), |kind| {
            let why = format!(
                "add {kind}/read to the credentials' role, or Azure hides a part of {place}"
            );
            Err(ArmError::new(ErrorKind::Forbidden, "PartialList", why))
        })
    }
}

/// The caller's roles on each subscription. They mostly suffice, and spare a request for each group.
#[derive(Debug)]
pub(super) struct Memory(Recent<String, Arc<[Actions]>>);

impl Default for Memory {
    fn default() -> Self {
        Self(Recent::new(Duration::from_mins(1)))
    }
}

impl Arm {
    async fn roles_on(&self, subscription: &str) -> Result<Arc<[Actions]>, ArmError> {
        let read = async {
            match self.permissions_in(subscription, None).await {
                Err(error) if error.kind() == ErrorKind::Forbidden => Ok(Arc::default()),
                roles => Ok(roles?.unwrap_or_default().into()),
            }
        };
        (self
            .sight
            .0
            .get(subscription.to_lowercase(), Box::pin(read)))
        .await
    }

    /// That a list of the subscription is whole, as far as `sought` goes.
    pub(crate) async fn require_sight_across(
        &self,
        subscription: &str,
        sought: Sought,
    ) -> Result<(), ArmError> {
        sought.require(&self.roles_on(subscription).await?, "the subscription")
    }

    /// The same for a list of `group`.
    pub(crate) async fn require_sight(
        &self,
        group: &ArmId,
        sought: Sought,
    ) -> Result<(), ArmError> {
        let inherited = self.roles_on(group.subscription()).await?;
        if sought.hidden_from(&inherited).is_none() {
            return Ok(());
        }
        let roles = match self.permissions(group).await {
            Ok(Some(roles)) => roles,
            // A group that has gone hides nothing.
            Ok(None) => return Ok(()),
            Err(error) if error.kind() != ErrorKind::Forbidden => return Err(error),
            // A role of named types need not have this right, and one that reads all types has.
            Err(_) if sought != Sought::All => return Ok(()),
            Err(_) => Vec::new(),
        };
        sought.require(&roles, &format!("group {}", group.name()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn all_types_show_only_to_a_wildcard_from_which_no_read_is_excepted() {
        for (actions, but, sees_all) in [
            ("*", "Microsoft.Authorization/*/Write", true),
            ("*/read", "Microsoft.Compute/galleries/share/action", true),
            ("*", "Microsoft.KeyVault/*", false),
            ("*", "Microsoft.KeyVault/vaults/Read", false),
            ("Microsoft.*/read", "x", false),
        ] {
            let role = json!([{"actions": [actions], "notActions": [but]}]);
            let roles: Vec<Actions> = serde_json::from_value(role).unwrap();
            let hidden = Sought::All.hidden_from(&roles);
            assert_eq!(hidden.is_none(), sees_all, "{actions} but {but}");
        }
    }
}
