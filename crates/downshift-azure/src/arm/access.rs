//! Who the caller is, and the lists that say what it may delete. The shapes are those of
//! `Microsoft.Authorization` 2022-04-01 in Azure/azure-rest-api-specs.

use downshift_core::azure::ArmId;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Arm, ArmError, Lock, versions};

/// One entry of a role or of a deny assignment.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Actions {
    actions: Option<Vec<String>>,
    not_actions: Option<Vec<String>>,
    pub condition: Option<String>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Principal {
    pub id: String,
    pub r#type: Option<String>,
}

/// A deny assignment's properties.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Denial {
    pub deny_assignment_name: Option<String>,
    pub scope: String,
    pub do_not_apply_to_child_scopes: Option<bool>,
    pub permissions: Vec<Actions>,
    pub principals: Vec<Principal>,
    pub exclude_principals: Option<Vec<Principal>>,
    pub condition: Option<String>,
}

#[derive(Deserialize)]
struct WireDenial {
    name: String,
    properties: Denial,
}

/// `*` stands for any text, slashes included.
fn matches(pattern: &str, action: &str) -> bool {
    let (pattern, action) = (pattern.to_lowercase(), action.to_lowercase());
    let mut pieces = pattern.split('*');
    let Some(rest) = action.strip_prefix(pieces.next().unwrap_or_default()) else {
        return false;
    };
    let Some(last) = pieces.next_back() else {
        return rest.is_empty();
    };
    let rest = pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}

impl Actions {
    pub fn cover(&self, action: &str) -> bool {
        let has = |list: &Option<Vec<String>>| list.iter().flatten().any(|it| matches(it, action));
        has(&self.actions) && !has(&self.not_actions)
    }

    pub fn cover_all_reads(&self) -> bool {
        let may_bar_one = |it: &String| it.ends_with('*') || it.to_lowercase().ends_with("/read");
        // Only a wildcard covers this one.
        self.cover("Any.Provider/anyType/read")
            && !self.not_actions.iter().flatten().any(may_bar_one)
    }
}

impl Arm {
    /// The client id, or else the object id.
    pub(crate) async fn user(&self) -> Option<String> {
        self.transport.user().await
    }

    /// The id by which assignments name the caller.
    pub(crate) async fn object_id(&self) -> Option<String> {
        self.transport.object_id().await
    }

    /// Those on, above and below `scope`, or in the whole subscription.
    pub(crate) async fn locks(
        &self,
        subscription: &str,
        scope: Option<&ArmId>,
    ) -> Result<Vec<Lock>, ArmError> {
        let listed = self.authorization(subscription, scope, "locks", versions::LOCKS);
        Ok(listed.await?.unwrap_or_default())
    }

    /// Those on, above and below `scope`, or in the whole subscription. Each has a name.
    pub(crate) async fn denials(
        &self,
        subscription: &str,
        scope: Option<&ArmId>,
    ) -> Result<Vec<Denial>, ArmError> {
        let listed = self.authorization(subscription, scope, "denyAssignments", versions::ROLES);
        let named = |WireDenial {
                         name,
                         mut properties,
                     }| {
            properties.deny_assignment_name.get_or_insert(name);
            properties
        };
        Ok(listed.await?.into_iter().flatten().map(named).collect())
    }

    /// What the caller's roles allow at `scope`. `None`: its group is proved gone.
    pub(crate) async fn permissions(
        &self,
        scope: &ArmId,
    ) -> Result<Option<Vec<Actions>>, ArmError> {
        self.permissions_in(scope.subscription(), Some(scope)).await
    }

    pub(super) async fn permissions_in(
        &self,
        subscription: &str,
        scope: Option<&ArmId>,
    ) -> Result<Option<Vec<Actions>>, ArmError> {
        (self.authorization(subscription, scope, "permissions", versions::ROLES)).await
    }

    async fn authorization<T: DeserializeOwned>(
        &self,
        subscription: &str,
        scope: Option<&ArmId>,
        collection: &str,
        version: &str,
    ) -> Result<Option<Vec<T>>, ArmError> {
        let mut path = Vec::from_iter(scope.into_iter().flat_map(|it| it.segments().skip(2)));
        path.extend(["providers", "Microsoft.Authorization", collection]);
        let request = self.list_across(subscription, &path.join("/"), version)?;
        self.collect(request, Some).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_spans_segments_and_case_does_not_count() {
        let action = "microsoft.network/dnszones/a/delete";
        for pattern in [
            "*",
            "*/Delete",
            "Microsoft.Network/*",
            "Microsoft.*/dnsZones/*/delete",
            action,
        ] {
            assert!(matches(pattern, action), "{pattern}");
        }
        for pattern in [
            "",
            "*/read",
            "Microsoft.Network/dnszones",
            "Microsoft.Network/dnszones/delete",
            "*/delete*/delete",
        ] {
            assert!(!matches(pattern, action), "{pattern}");
        }
    }
}
