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

    pub fn forgets(&self) -> bool {
        self.commands
            .iter()
            .any(|command| has_word(command, "forget"))
    }

    pub fn deletes_guest_data(&self) -> bool {
        (self.commands.iter()).any(|command| is_on(command, "--delete-guest-data"))
    }

    /// The commands that set out to delete this cluster's infrastructure too.
    fn teardowns(&self, cluster: &Built) -> impl Iterator<Item = &Vec<String>> {
        self.commands.iter().filter(|command| {
            has_word(command, "deprovision")
                || has_word(command, "destroy")
                    && value(command, "--name") == Some(&cluster.layout.name)
        })
    }

    /// Whether a command set out to delete this part of an AWS cluster: `infra` or `iam`.
    pub fn destroys_aws(&self, cluster: &Built, part: &str) -> bool {
        let mut whole = self.teardowns(cluster).filter(|command| {
            has_word(command, "aws") && !has_word(command, "infra") && !has_word(command, "iam")
        });
        whole.any(|command| part != "iam" || !is_on(command, "--preserve-iam"))
            || self.destroys_part(cluster, part)
    }

    /// `destroy iam aws` is asked for by someone who has seen to the rest.
    pub fn destroys_iam_alone(&self, cluster: &Built) -> bool {
        self.destroys_part(cluster, "iam")
    }

    fn destroys_part(&self, cluster: &Built, part: &str) -> bool {
        self.commands.iter().any(|command| {
            ["destroy", part].iter().all(|word| has_word(command, word))
                && value(command, "--infra-id") == Some(&cluster.layout.infra_id)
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

    /// Whether its guest was asked to clean up, and was not seen to succeed.
    pub fn guest_is_unclean(&self, cluster: &Built) -> bool {
        let control_plane = self.mirror.history(&cluster.layout.hosted_control_plane());
        self.opted_in(cluster)
            && control_plane
                .is_none_or(|it| it.latest.condition("CloudResourcesDestroyed")["status"] != "True")
    }

    /// Whether Azure shows whose the data is: its group is the cluster's alone, or a machine had it.
    fn is_traceable(cluster: &Built, resource: &CloudResource) -> bool {
        !cluster.layout.in_customer_group()
            || cluster.attached_volume.as_ref() == Some(&resource.id)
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
            Purpose::Backup => self.intent.deletes_main_group(cluster),
            Purpose::Guest | Purpose::Retained if resource.is_data() => {
                let is_asked = self.intent.deletes_guest_data() && self.guest_is_unclean(cluster);
                self.intent.deletes_main_group(cluster)
                    || (is_asked && Self::is_traceable(cluster, resource))
            }
            Purpose::Guest | Purpose::Retained => {
                self.opted_in(cluster) || self.intent.deletes_main_group(cluster)
            }
            Purpose::Wildcard => {
                self.opted_in(cluster)
                    || self.intent.deletes_main_group(cluster)
                    || tears_down_with("--dns-zone")
            }
            Purpose::Group if within(&resource.id, &main_group) => {
                self.intent.deletes_main_group(cluster)
            }
            Purpose::Group
            | Purpose::Network
            | Purpose::RoleAssignment
            | Purpose::DnsRoleAssignment => tears_down,
            Purpose::DnsRecord => tears_down_with("--dns-zone"),
        }
    }
}
