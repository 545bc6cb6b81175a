//! A cluster's private zones, and the records that external-dns makes for it.

use super::{AwsPurpose, Estate, Seeder, Shared};
use crate::aws::Account;

impl Seeder<'_> {
    /// `CreatePrivateZone` in cmd/infra/aws/route53.go. No source for how ROSA tags its zones.
    pub(super) fn zones(&mut self) {
        let (purpose, tags, reference) = match self.is(Estate::Rosa) {
            true => (
                AwsPurpose::Service,
                self.controller_tags(),
                self.hex("zone"),
            ),
            false => (
                AwsPurpose::Zone,
                self.if_recent(self.infra_tags()),
                String::new(),
            ),
        };
        self.plan.begin(self.zone_account(), purpose);
        let (name, is_whole) = (&self.layout.name, self.spec.estate.is_some());
        let mut zone = |name: String| self.plan.zone(&name, &[&self.aws.vpc], &reference, &tags);
        if let Some(lender) = self.spec.lender(Shared::PrivateZone) {
            // The CLI takes any zone of the name that it wants, and neither tags nor associates it.
            self.aws.private_zone.clone_from(&lender.private_zone);
            self.aws.domain_prefix.clone_from(&lender.domain_prefix);
        } else if is_whole {
            self.aws.private_zone = zone(self.aws.domain());
        }
        if is_whole || self.layout.spec.private_link {
            self.aws.local_zone = zone(format!("{name}.hypershift.local"));
        }
    }

    /// The host names are from `ApplyPlatformSpecifics` in cmd/cluster/aws/create.go, and the suffix
    /// from cmd/install/assets/hypershift_operator.go. kubernetes-sigs/external-dns writes an owner
    /// with the type and, before 0.18, one without; it calls an alias a CNAME (`generateTXTRecord`).
    pub(super) fn external_dns(&mut self, endpoint_host: Option<&str>) {
        if !self.layout.spec.dns_records {
            return;
        }
        self.plan.begin(Account::Customer, AwsPurpose::ExternalDns);
        let (zone, domain) = (&self.commons.service_zone, self.commons.service_domain());
        let services = [
            ("APIServer", "api", "kube-apiserver"),
            ("OAuthServer", "oauth", "oauth"),
            ("Konnectivity", "konnectivity", "konnectivity-server"),
            ("Ignition", "ignition", "ignition-server"),
        ];
        let published = if endpoint_host.is_some() { 2 } else { 4 };
        for (service, stem, object) in services.into_iter().take(published) {
            let label = format!("{stem}-{}", self.layout.name);
            let host = format!("{label}.{domain}");
            let namespace = &self.layout.control_plane_namespace;
            let source = if let Some(endpoint) = endpoint_host {
                self.plan.record(zone, &host, "CNAME", endpoint);
                format!("service/{namespace}/{object}-private-external")
            } else {
                let router = format!(
                    "{}-{}.elb.{}.amazonaws.com",
                    self.layout.balancer_name(),
                    &self.hex("management")[..16],
                    self.aws.region
                );
                self.plan.alias(zone, &host, &router);
                format!("route/{namespace}/{object}")
            };
            let owner = format!(
                "\"heritage=external-dns,external-dns/owner=lab,external-dns/resource={source}\""
            );
            for kind in ["", "cname-"] {
                let name = format!("{kind}{label}-external-dns.{domain}");
                self.plan.record(zone, &name, "TXT", &owner);
            }
            self.aws.hostnames.insert(service, host);
        }
    }
}
