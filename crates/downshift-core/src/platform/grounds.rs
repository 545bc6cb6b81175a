//! In words, what proves a resource to be its cluster's.

use crate::resource::{Resource, Role};

impl Resource {
    /// The grounds on which a sweep deletes a group.
    pub const ORPHANED_GROUP: &str = "its name matches a group pattern, it is older than the TTL, no HostedCluster uses it or shares its key, and it holds nothing protected";

    /// The proof that an adapter makes before it deletes one of this type.
    pub fn grounds(&self) -> &'static str {
        match (self.role, self.kind().grounds) {
            (Role::NAMED_GROUP, _) => {
                "--resource-group-name names it, it is the HostedCluster's group, no other uses it, and it holds nothing protected"
            }
            (Role::SWEPT_GROUP, _) => Self::ORPHANED_GROUP,
            (Role::VIRTUAL_MACHINE, _) => {
                "it is in the cluster's control-plane namespace, and is labelled with its infraID"
            }
            (_, "") if self.is_search() => "each resource that it finds is proved by itself",
            (_, "") => "nothing can prove it to be the cluster's",
            (_, grounds) => grounds,
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::resource::{Class, ResourceType, Role};

    #[test]
    fn every_type_that_a_cloud_deletes_has_its_grounds() {
        let is_deleted = |role: &Role| ![Role::UNVERIFIABLE, Role::VIRTUAL_MACHINE].contains(role);
        for row in ResourceType::all() {
            let needs_them = row.class != Class::Search && row.roles.iter().any(is_deleted);
            assert_eq!(!row.grounds.is_empty(), needs_them, "{}", row.label);
        }
    }
}
