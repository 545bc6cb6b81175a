//! Reads that a destroy makes early. Route 53 and IAM set a fleet's pace, and would otherwise lie
//! idle until its first machines and networks have gone.

use std::time::Duration;

use downshift_core::aws::{AwsKind, dns, iam};
use downshift_core::model::Identity;
use downshift_schedule::Recent;
use tokio::sync::{Mutex, MutexGuard};

use super::iam::Policies;
use super::quota::Service;
use super::{Answer, Sdk};
use crate::port::{Api, By};

/// IAM refuses to delete a role that has gained a policy since, and the next attempt lists them again.
const POLICIES_KEPT_FOR: Duration = Duration::from_mins(15);

pub struct Memory {
    /// By role.
    policies: Recent<String, Policies>,
    route53: Mutex<()>,
    iam: Mutex<()>,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            policies: Recent::new(POLICIES_KEPT_FOR),
            route53: Mutex::default(),
            iam: Mutex::default(),
        }
    }
}

impl Memory {
    pub async fn take_policies(&self, role: &str) -> Option<Policies> {
        self.policies.take(&role.to_owned()).await
    }
}

impl Sdk {
    /// Waits outside the quota's queue, where whoever needs the same answer now would wait behind it.
    async fn lull<'a>(&self, line: &'a Mutex<()>, service: Service) -> MutexGuard<'a, ()> {
        let turn = line.lock().await;
        self.session.lull(service).await;
        turn
    }

    /// Those of its private zone, for the search for its wildcards.
    pub(super) async fn list_records_ahead(&self, cluster: &Identity) -> Answer<()> {
        let (Some(site), Some(wildcard)) = (&cluster.location.aws, dns::wildcard(cluster)) else {
            return Ok(());
        };
        let _turn = self.lull(&self.ahead.route53, Service::Route53).await;
        let zones = self.describe("", AwsKind::Zone, By::Nothing, "").await?;
        let Some(zone) = zones.into_iter().find(|it| {
            site.zones.contains(&it.id)
                && !it.attributes.is_taken
                && dns::is_under(&wildcard, &it.attributes.name)
        }) else {
            return Ok(());
        };
        // The search may have come first, and then the zone may have gone.
        if !self.dns.was_listed(&zone.id) {
            Box::pin(self.describe_records(By::Zone, &zone.id)).await?;
        }
        Ok(())
    }

    pub(super) async fn list_policies_ahead(&self, cluster: &Identity) -> Answer<()> {
        let (kind, infra_id) = (AwsKind::IamRole, cluster.infra_id.as_str());
        let _turn = self.lull(&self.ahead.iam, Service::Iam).await;
        for role in self.describe("", kind, By::Name, infra_id).await? {
            if iam::infra_id_in(kind, &role.id) == Some(infra_id) {
                let list = self.list_policies(&role.id);
                Box::pin(self.ahead.policies.get(role.id.clone(), list)).await?;
            }
        }
        Ok(())
    }
}
