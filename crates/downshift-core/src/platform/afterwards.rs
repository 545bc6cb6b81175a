//! Which groups were made for a cluster, and the command that removes them once it has gone.

use super::azure::DerivedGroups;
use crate::advice::command;
use crate::model::Identity;
use crate::resource::CloudId;

impl Identity {
    /// Whether `id` is, or lies in, a group that was not made for this cluster.
    pub fn is_in_others_group(&self, id: &CloudId) -> bool {
        let made = DerivedGroups::of(self).map(|it| [it.main, it.vnet, it.nsg]);
        (id.azure()).is_some_and(|id| made.is_none_or(|it| !it.contains(&id.group_id())))
    }

    /// It says all that the HostedCluster would have. A group that was not made for the cluster stays.
    pub fn destroy_command(&self) -> Option<String> {
        let place = match (&self.location.azure, &self.location.aws) {
            (Some(site), _) if DerivedGroups::of(self)?.main == site.group => String::new(),
            (Some(site), _) => command(
                " --resource-group-name {} --preserve-resource-group",
                &[site.group.name()],
            )?,
            (_, Some(site)) => {
                let prefix = match self.base_domain_prefix.as_deref() {
                    None => String::new(),
                    Some("") => " --base-domain-prefix none".to_owned(),
                    Some(prefix) => command(" --base-domain-prefix {}", &[prefix])?,
                };
                let values = [site.region.as_str(), &self.base_domain];
                command(" --region {} --base-domain {}", &values)? + &prefix
            }
            (None, None) => return None,
        };
        let platform = self.platform.as_str().to_lowercase();
        let named = command(
            "downshift destroy cluster {} --name {} -n {} --infra-id {}",
            &[
                &platform,
                &self.name.name,
                &self.name.namespace,
                &self.infra_id,
            ],
        )?;
        Some(named + &place + self.rules().facts().destroyed_by.1)
    }
}
