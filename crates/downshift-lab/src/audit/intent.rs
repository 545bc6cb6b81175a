//! What the user asked for, read from the command lines, and what that means for each resource.

use super::{Case, within};
use crate::cluster::Built;
use crate::kube::Object;
use crate::names::CLEANUP_ANNOTATION;
use crate::{CloudResource, Purpose};

pub struct Intent {
    /// Without the dry runs.
    commands: Vec<Vec<String>>,
}

/// A flag's value, in either spelling. `None` if the flag is absent.
fn value<'a>(command: &'a [String], flag: &str) -> Option<&'a str> {
    command
        .iter()
        .enumerate()
        .find_map(|(index, word)| match word.strip_prefix(flag)? {
            "" => Some(command.get(index + 1).map_or("", String::as_str)),
            rest => rest.strip_prefix('='),
        })
}

pub fn is_on(command: &[String], flag: &str) -> bool {
    value(command, flag).is_some_and(|value| value != "false")
}

pub fn has_word(command: &[String], word: &str) -> bool {
    command.iter().any(|other| other == word)
}

impl Intent {
    pub fn new(mut commands: Vec<Vec<String>>) -> Self {
        commands.retain(|command| !is_on(command, "--dry-run"));
        Self { commands }
    }

    pub fn is_forced(&self) -> bool {
        self.commands
            .iter()
            .any(|command| is_on(command, "--force"))
    }

    /// The commands that set out to delete this cluster's infrastructure too.
    fn teardowns(&self, cluster: &Built) -> impl Iterator<Item = &Vec<String>> {
        self.commands.iter().filter(|command| {
            has_word(command, "deprovision")
                || has_word(command, "destroy")
                    && value(command, "--name") == Some(&cluster.layout.name)
        })
    }

    pub fn deletes_main_group(&self, cluster: &Built) -> bool {
        let layout = &cluster.layout;
        self.teardowns(cluster).any(|command| {
            let named = value(command, "--resource-group-name")
                .is_some_and(|name| name.eq_ignore_ascii_case(&layout.main_group));
            !is_on(command, "--preserve-resource-group") && (named || !layout.in_customer_group())
        })
    }
}

impl Case<'_> {
    pub fn opted_in(&self, cluster: &Built) -> bool {
        [
            cluster.layout.hosted_cluster(),
            cluster.layout.hosted_control_plane(),
        ]
        .iter()
        .any(|target| {
            self.mirror
                .history(target)
                .is_some_and(|record| record.latest.annotation(CLEANUP_ANNOTATION) == Some("true"))
        })
    }

    /// Whether the resource has to go with its cluster. Otherwise it has to stay.
    pub fn is_doomed(&self, cluster: &Built, resource: &CloudResource) -> bool {
        let main_group = cluster.layout.group_id(&cluster.layout.main_group);
        let tears_down_with = |flag| {
            self.intent
                .teardowns(cluster)
                .any(|command| value(command, flag).is_some())
        };
        let tears_down = self.intent.teardowns(cluster).next().is_some();
        match resource.purpose {
            Purpose::Machine(_)
            | Purpose::AvailabilitySet
            | Purpose::PrivateEndpoint
            | Purpose::LinkService => true,
            Purpose::Guest => self.opted_in(cluster) || self.intent.deletes_main_group(cluster),
            Purpose::Group if within(&resource.id, &main_group) => {
                self.intent.deletes_main_group(cluster)
            }
            Purpose::Group | Purpose::Network | Purpose::RoleAssignment => tears_down,
            Purpose::DnsRoleAssignment => tears_down_with("--dns-zone-rg-name"),
            Purpose::DnsRecord => tears_down_with("--dns-zone"),
        }
    }
}
