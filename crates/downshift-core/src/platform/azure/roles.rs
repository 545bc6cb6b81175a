//! Role assignments: their names, and who else may depend on one.
//!
//! `create cluster` skips an assignment that its identity already has. So clusters that share an
//! identity share one assignment on each group that they have in common, named after the first.

use itertools::Itertools;
use uuid::Uuid;

use super::{ArmId, types};
use crate::azure::AzureSite;
use crate::model::Identity;

pub const INGRESS: &str = "ingress";
pub(super) const NSG_COMPONENTS: &[&str] = &["cpo", "cloud-provider", "azure-file"];
pub(super) const VNET_COMPONENTS: &[&str] = &[
    "cpo",
    "cloud-provider",
    "azure-file",
    "ingress",
    "capz",
    "cncc",
];
pub(super) const MAIN_ONLY_COMPONENTS: &[&str] = &[
    "azure-disk",
    "ciro",
    "ciroWI",
    "azure-diskWI",
    "azure-fileWI",
];

/// The assignment that gives a component its role on a group. The hash minds the group's case.
pub fn role_assignment(infra_id: &str, component: &str, scope: &ArmId) -> ArmId {
    let scope_text = format!(
        "/subscriptions/{}/resourceGroups/{}",
        scope.subscription(),
        scope.group_name()
    );
    let seed = format!("{infra_id}-{component}-{scope_text}");
    let name = Uuid::new_v5(&Uuid::NAMESPACE_DNS, seed.as_bytes());
    ArmId::unchecked(format!(
        "{scope_text}/providers/{}/{name}",
        types::ROLE_ASSIGNMENT
    ))
}

/// The ingress's assignment on the DNS group, as it is spelt and as Azure reports it, in lower case.
pub fn ingress_assignments(infra_id: &str, group: &ArmId) -> Vec<ArmId> {
    let subscription = group.subscription().to_lowercase();
    let respelt = ArmId::group(&subscription, &group.group_name().to_lowercase());
    let scopes = [group].into_iter().chain(&respelt);
    let ids = scopes.map(|it| role_assignment(infra_id, INGRESS, it));
    ids.dedup().collect()
}

/// An assignment whose name proves which cluster's creation made it.
#[derive(Debug, Clone, Copy)]
pub struct Grant<'a> {
    pub id: &'a ArmId,
    pub component: &'static str,
    maker: Option<&'a AzureSite>,
}

/// Whether another cluster depends on an assignment, as far as the specs tell.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Yes,
    No,
    Unknown,
}

impl<'a> Grant<'a> {
    /// `None` if its name is not derived from the cluster's infraID.
    pub fn of(cluster: &'a Identity, id: &'a ArmId) -> Option<Self> {
        let scope = id.group_id();
        let is_named = |component: &&&str| match **component {
            INGRESS => ingress_assignments(&cluster.infra_id, &scope).contains(id),
            other => role_assignment(&cluster.infra_id, other, &scope) == *id,
        };
        let mut components = VNET_COMPONENTS.iter().chain(MAIN_ONLY_COMPONENTS);
        Some(Self {
            id,
            component: components.find(is_named)?,
            maker: cluster.location.azure.as_ref(),
        })
    }

    pub fn use_by(&self, other: &AzureSite) -> Use {
        let scope = self.id.group_id();
        // A cluster that names no public zone was given the role on the DNS group all the same.
        let may_be_its_dns_group = self.component == INGRESS
            && self.maker.is_none_or(|maker| !maker.lives_in(&scope))
            && !other.zones.iter().any(|it| it.is_a(types::PUBLIC_ZONE))
            && (other.group.subscription()).eq_ignore_ascii_case(scope.subscription());
        if !(other.depends_on(&scope) || may_be_its_dns_group) {
            return Use::No;
        }
        match self.maker.and_then(|it| it.client_ids.get(self.component)) {
            Some(ours) if other.client_ids.values().any(|id| id == ours) => Use::Yes,
            Some(_) if other.client_ids.contains_key(self.component) => Use::No,
            _ => Use::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn role_assignments_have_the_names_that_creation_gave_them() {
        let name = |component, group| {
            let scope = ArmId::group("00000000-0000-0000-0000-000000000000", group).unwrap();
            role_assignment("demo-x7k2p", component, &scope)
                .name()
                .to_owned()
        };
        assert_eq!(
            name("capz", "demo-demo-x7k2p"),
            "f9fc9d7e-45c9-56b2-920e-0823dbd91d4f"
        );
        assert_eq!(
            name("capz", "demo-vnet-demo-x7k2p"),
            "33279c52-89c9-5762-bb86-17a991387dd0"
        );
        assert_eq!(
            name("ingress", "os4-common"),
            "b3bb2f4f-acb8-52d6-b7cf-80b581da3d48"
        );
    }

    #[test]
    fn a_role_is_used_by_whoever_has_its_identity_and_needs_its_group() {
        let group = |name| ArmId::group("s", name).unwrap();
        let site = |home, zone_group: Option<&str>, client_id: Option<&str>| AzureSite {
            zones: Vec::from_iter(zone_group.map(|it| {
                ArmId::group("s", it)
                    .unwrap()
                    .resource(types::PUBLIC_ZONE, "z")
                    .unwrap()
            })),
            client_ids: client_id
                .map(|id| (INGRESS.into(), id.into()))
                .into_iter()
                .collect(),
            ..AzureSite::in_group(group(home))
        };
        let check = |ours, scope, theirs: AzureSite| {
            let maker = Identity {
                infra_id: "x7".into(),
                location: site("home", Some("dns"), ours).into(),
                ..Identity::named(crate::model::ClusterName::new("clusters", "demo"))
            };
            let id = role_assignment("x7", INGRESS, &group(scope));
            Grant::of(&maker, &id).unwrap().use_by(&theirs)
        };
        let (a, b, dns) = (Some("a"), Some("b"), Some("dns"));
        assert_eq!(check(a, "dns", site("other", dns, a)), Use::Yes);
        assert_eq!(check(a, "dns", site("other", None, a)), Use::Yes);
        assert_eq!(check(a, "dns", site("other", dns, b)), Use::No);
        assert_eq!(check(a, "dns", site("other", Some("far"), a)), Use::No);
        assert_eq!(check(a, "dns", site("other", dns, None)), Use::Unknown);
        assert_eq!(check(None, "dns", site("other", dns, b)), Use::Unknown);
        assert_eq!(check(a, "home", site("other", None, a)), Use::No);
        assert_eq!(check(a, "home", site("home", dns, a)), Use::Yes);
    }
}
