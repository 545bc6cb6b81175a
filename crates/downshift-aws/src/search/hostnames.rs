//! Searches for what external-dns wrote for a control plane.

use downshift_core::aws::AwsKind::{Record, Zone};
use downshift_core::aws::dns;
use tokio::time::Instant;

use super::Parts;
use super::dns::records_for;
use crate::adapter::{Inquiry, Step};
use crate::port::{By, Found};

fn is_address(record: &Found) -> bool {
    matches!(record.id.split('/').nth(1), Some("A" | "AAAA" | "CNAME"))
}

impl Inquiry<'_> {
    /// Whether only flags or tags tell of the cluster. Its HostedCluster had the hostnames.
    pub fn has_lost_hostnames(&self) -> bool {
        self.cluster.uid.is_none() && self.site.hostnames.is_empty()
    }

    /// The records that may be the cluster's, if it had one of `names`. Nothing is left to say what
    /// its `--external-dns-domain` was, so every public zone is read.
    pub async fn published_as(&self, names: &[&str]) -> Step<Vec<Found>> {
        let may_be_ours = |Found { attributes: it, .. }: &&Found| {
            let fits = match self.cluster.has_no_namespace() {
                true => names.iter().any(|name| dns::may_be_for(it, name)),
                false => dns::names_control_plane(it, self.cluster),
            };
            fits && !(self.owner.neighbours().iter())
                .any(|other| dns::names_control_plane(it, other))
        };
        let (home, mut found) = (self.home().await?, Vec::new());
        for zone in home.list(Zone, By::Nothing, "").await? {
            if !zone.attributes.is_taken || zone.attributes.is_empty {
                continue;
            }
            let records = home.list(Record, By::Zone, &zone.id).await?;
            let owners = Vec::from_iter(records.iter().filter(may_be_ours));
            let is_claimed = |it: &&Found| {
                let name = &it.attributes.name;
                is_address(it)
                    && (owners.iter())
                        .any(|txt| dns::is_owner_record_of(&txt.attributes.name, name))
            };
            found.extend(
                records
                    .iter()
                    .filter(is_claimed)
                    .chain(owners.iter().copied())
                    .cloned(),
            );
        }
        Ok(found)
    }

    /// external-dns may write in an account that downshift is not given, and then sees to them itself.
    pub(super) async fn hostname_records(&self) -> Step<Parts> {
        let began = Instant::now();
        if self.has_lost_hostnames() {
            let mut zones = Vec::new();
            for account in Vec::from_iter(self.site.accounts()) {
                let at = self.aws.account(self.site, account).await?;
                for zone in at.list(Zone, By::Nothing, "").await? {
                    if self.has_zone(&at, &zone.id, &zone.attributes).await? {
                        zones.push(zone);
                    }
                }
            }
            let mut names = dns::likely_names(self.cluster);
            names.extend((zones.iter()).filter_map(|it| dns::cluster_of_zone(&it.attributes)));
            let records = self.published_as(&names).await?;
            return (records.iter())
                .map(|it| self.part(&self.at, Record, &it.id))
                .collect();
        }
        let mut zones = self.at.list(Zone, By::Nothing, "").await?;
        zones.retain(|zone| {
            self.site
                .hostnames
                .iter()
                .any(|it| dns::is_under(it, &zone.attributes.name))
        });
        let is_host = |it: &Found, hostname: &str| it.attributes.name == hostname && is_address(it);
        let claims = |it: &Found, hostname: &str| {
            dns::is_owner_record_of(&it.attributes.name, hostname)
                && dns::names_control_plane(&it.attributes, self.cluster)
        };
        let mut parts = Vec::new();
        for zone in zones {
            let is_complete = |all: &[Found]| {
                let hostnames = self.site.hostnames.iter();
                let mut here = hostnames.filter(|it| dns::is_under(it, &zone.attributes.name));
                here.all(|name| {
                    all.iter().any(|it| claims(it, name)) && all.iter().any(|it| is_host(it, name))
                })
            };
            let records = records_for(&self.at, &zone, began, is_complete).await?;
            for hostname in &self.site.hostnames {
                let is_ours = |it: &&Found| claims(it, hostname);
                let Some(owner) = records.iter().find(is_ours) else {
                    continue;
                };
                for record in records
                    .iter()
                    .filter(|it| is_host(it, hostname) || is_ours(it))
                {
                    parts.push(match dns::is_written_here(&owner.attributes, self.owner) {
                        true => self.proved_by(&self.at, record, Record, &owner.id)?,
                        false => self.part(&self.at, Record, &record.id)?,
                    });
                }
            }
        }
        Ok(parts)
    }
}
