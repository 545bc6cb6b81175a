//! A scene's share of the AWS accounts: what its clusters have in common, and what no cluster owns.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::OnceCell;

use super::plan::{Made, Plan, Tags};
use super::{AwsPurpose, AwsResource, OIDC_BUCKET, iam, ids};
use crate::aws::{AWS_REGION, Account};
use crate::{Cluster, Scene};

pub(super) const YEAR: Duration = Duration::from_hours(365 * 24);

/// What was there before the scene's first cluster.
pub struct Commons {
    pub base_domain: String,
    pub public_zone: String,
    /// external-dns's.
    pub service_zone: String,
    /// The path of the provider that CI's clusters share: test/e2e/util/sharedoidc.go.
    shared_provider: String,
}

impl Commons {
    pub(super) fn service_domain(&self) -> String {
        format!("service.{}", self.base_domain)
    }

    pub(super) fn issuer_url(&self) -> String {
        iam::issuer(&self.shared_provider)
    }
}

#[derive(Default)]
pub struct Tenancy {
    commons: OnceCell<Commons>,
    /// What the scene made that no cluster was created with.
    pub strangers: Mutex<Vec<AwsResource>>,
    /// For the few of those that are a cluster's: its UID, by their id.
    pub owners: Mutex<HashMap<String, String>>,
}

impl Scene {
    /// Of its AWS clusters. Each scene has its own, so that equal names do not meet in one zone.
    pub fn base_domain(&self) -> String {
        format!("{}.aws.example.test", self.namespace())
    }

    pub(crate) async fn commons(&self) -> Result<&Commons> {
        (self.tenancy.commons.get_or_try_init(|| self.move_in())).await
    }

    async fn move_in(&self) -> Result<Commons> {
        let mut commons = Commons {
            base_domain: self.base_domain(),
            public_zone: String::new(),
            service_zone: String::new(),
            shared_provider: format!("e2e-oidc-provider-{}", self.namespace()),
        };
        let mut plan = Plan::new(AWS_REGION);
        let zones = [commons.base_domain.clone(), commons.service_domain()]
            .map(|name| plan.zone(&name, &[], &format!("terraform-{name}"), &Tags::NONE));
        let www = format!("www.{}", commons.base_domain);
        plan.record(&zones[0], &www, "A", "192.0.2.1");
        plan.provider(&commons.issuer_url(), &Tags::NONE);
        plan.begin(Account::Management, AwsPurpose::Foreign);
        plan.bucket(OIDC_BUCKET, false, &Tags::NONE);
        plan.documents(&commons.shared_provider);
        let made = self.make_strangers(plan, YEAR).await?;
        [commons.public_zone, commons.service_zone] = zones.map(|zone| made.id(&zone));

        // Read in cmd/infra/aws/create_iam.go.
        let settings = json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"namespace": "kube-public", "name": "oidc-storage-provider-s3-config"},
            "data": {"name": OIDC_BUCKET, "region": AWS_REGION},
        });
        self.world().api.apply_any(&settings).await?;
        Ok(commons)
    }

    pub(super) async fn make_strangers(&self, plan: Plan, age: Duration) -> Result<Made> {
        let made = plan.make(&self.world().moto, age).await?;
        self.tenancy.strangers.lock().extend_from_slice(&made.0);
        Ok(made)
    }

    /// Left there, its resources would slow every later list, and look like orphans to a sweep.
    pub(crate) async fn move_out_of_aws(&self) -> Result<()> {
        let mut all = self.tenancy.strangers.lock().clone();
        all.retain(|it| it.id != OIDC_BUCKET);
        let clusters: Vec<Arc<_>> = self.clusters.lock().clone();
        let owned = clusters.iter().flat_map(|it| &it.layout.aws.resources);
        self.world().moto.purge(&ids(all.iter().chain(owned))).await
    }

    /// For any [`AwsResource::id`].
    #[track_caller]
    pub fn exists_in_aws(&self, id: &str) -> bool {
        self.must(self.world().moto.has(id))
    }

    /// Removes a resource whatever depends on it, as no API would. The auditor knows who did.
    #[track_caller]
    pub fn remove_in_aws(&self, id: &str) {
        self.must(self.world().moto.remove(&[id]));
    }

    /// Adds a tag to any resource that can have one.
    #[track_caller]
    pub fn tag_in_aws(&self, id: &str, key: &str, value: &str) {
        self.must(self.world().moto.set_tag(id, key, Some(value)));
    }

    #[track_caller]
    pub fn untag_in_aws(&self, id: &str, key: &str) {
        self.must(self.world().moto.set_tag(id, key, None));
    }

    /// With the tag that contrib/aws-leaked-resources honours.
    #[track_caller]
    pub fn protect_in_aws(&self, id: &str) {
        self.tag_in_aws(id, "hypershift.openshift.io/do-not-delete", "true");
    }
}

impl Cluster {
    /// What is left of all that was made for it in AWS, less what was never its own.
    #[track_caller]
    pub fn left_in_aws(&self) -> Vec<&AwsResource> {
        let resources = &self.aws.resources;
        let conditions = (self.lab).must(self.lab.world().moto.inspect(&ids(resources)));
        let is_left =
            |it: &&AwsResource| it.purpose != AwsPurpose::Foreign && conditions[&*it.id].exists;
        resources.iter().filter(is_left).collect()
    }

    /// Sets how long ago its resources were made, as [`age`](crate::ClusterSpec::age) does at first.
    /// An `expirationDate` tag stays as it is.
    #[track_caller]
    pub fn age_in_aws(&self, age: Duration) {
        let (moto, all) = (&self.lab.world().moto, ids(&self.aws.resources));
        self.lab.must(moto.set_times(&all, Timestamp::now() - age));
    }
}
