//! A cluster's place in DNS.

use std::net::IpAddr;

use super::{ArmId, named_resources, site_of, types};
use crate::model::Identity;
use crate::resource::{CloudId, Resource, Role};

/// Whether the zone of this name is `domain`'s own, or one above it.
pub fn serves(zone: &str, domain: &str) -> bool {
    let suffix = format!(".{}", zone.to_lowercase());
    format!(".{}", domain.to_lowercase()).ends_with(&suffix)
}

/// The domains whose zones the cluster needs, wherever those are.
pub fn domains(cluster: &Identity) -> Vec<String> {
    let of_services = site_of(cluster).and_then(|it| it.link_domain.clone());
    Vec::from_iter(cluster.apps_domain().into_iter().chain(of_services))
}

pub fn names_public_zone(cluster: &Identity) -> bool {
    let mut zones = cluster.location.azure.iter().flat_map(|site| &site.zones);
    zones.any(|it| it.is_a(types::PUBLIC_ZONE))
}

/// The cluster as it would be if its spec named `zone`.
pub fn with_zone(cluster: &Identity, zone: &ArmId) -> Identity {
    let mut supposed = cluster.clone();
    if supposed.base_domain.is_empty() {
        supposed.base_domain = zone.name().to_owned();
    }
    if let Some(site) = &mut supposed.location.azure {
        site.zones = vec![zone.clone()];
    }
    supposed
}

/// The ingress's `*.apps` record in each of the cluster's zones, for an `address` if it is known.
/// The private zone that `create cluster` made is left out: its records go with it.
pub fn wildcards(cluster: &Identity, address: Option<IpAddr>) -> Vec<Resource> {
    let (Some(site), Some(domain)) = (&cluster.location.azure, cluster.apps_domain()) else {
        return Vec::new();
    };
    let is_own = |zone: &ArmId| {
        zone.is_a(types::PRIVATE_ZONE) && named_resources(cluster).iter().any(|(id, _)| id == zone)
    };
    let record_type = match address {
        Some(IpAddr::V6(_)) => "AAAA",
        _ => "A",
    };
    let in_zone = |zone: &ArmId| {
        let relative = format!("*.{domain}");
        let relative = relative.strip_suffix(&format!(".{}", zone.name().to_lowercase()))?;
        Some(Resource {
            id: zone.child(record_type, relative).ok()?.into(),
            role: Role::WILDCARD,
            holder: "ingress".to_owned(),
            since: cluster.created,
            found_through: address.map(|it| CloudId::Opaque(it.to_string())),
        })
    };
    let is_zone = |id: &&ArmId| id.is_a(types::PUBLIC_ZONE) || id.is_a(types::PRIVATE_ZONE);
    let zones = site.zones.iter().filter(is_zone).filter(|it| !is_own(it));
    zones.filter_map(in_zone).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::azure::AzureSite;
    use crate::model::ClusterName;

    fn names(prefix: Option<&str>, kind: &str, zone: &str, address: &str) -> Vec<String> {
        let home = ArmId::group("s", "home").unwrap();
        let cluster = Identity {
            infra_id: "demo-x7".into(),
            base_domain: "ci.example.test".into(),
            base_domain_prefix: prefix.map(str::to_owned),
            location: AzureSite {
                zones: vec![home.resource(kind, zone).unwrap()],
                ..AzureSite::in_group(home)
            }
            .into(),
            ..Identity::named(ClusterName::new("clusters", "demo"))
        };
        let tail = |it: Resource| {
            it.id
                .azure()
                .unwrap()
                .segments()
                .skip(8)
                .collect::<Vec<_>>()
                .join(" ")
        };
        wildcards(&cluster, address.parse().ok())
            .into_iter()
            .map(tail)
            .collect()
    }

    #[test]
    fn the_wildcard_is_named_relative_to_its_zone() {
        let (public, private) = (types::PUBLIC_ZONE, types::PRIVATE_ZONE);
        assert_eq!(
            names(None, public, "CI.example.test", ""),
            ["A *.apps.demo"]
        );
        assert_eq!(
            names(None, public, "example.test", "::1"),
            ["AAAA *.apps.demo.ci"]
        );
        assert_eq!(names(Some(""), public, "ci.example.test", ""), ["A *.apps"]);
        assert_eq!(
            names(Some("shop"), private, "shop.ci.example.test", ""),
            ["A *.apps"]
        );
        assert_eq!(names(None, private, "demo.ci.example.test", ""), [""; 0]);
        assert_eq!(names(None, public, "i.example.test", ""), [""; 0]);
        assert_eq!(names(None, types::VM, "ci.example.test", ""), [""; 0]);
    }

    #[test]
    fn a_zone_serves_only_whole_labels() {
        assert!(serves("Example.test", "apps.demo.example.test") && serves("a.test", "a.test"));
        assert!(!serves("ample.test", "apps.demo.example.test"));
    }
}
