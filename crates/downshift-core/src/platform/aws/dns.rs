//! The Route 53 records that a cluster's controllers write, and what shows whose one is.

use super::{Attributes, AwsId, AwsKind, AwsSite};
use crate::cloud::Owner;
use crate::model::Identity;

pub const LOCAL_DOMAIN: &str = "hypershift.local";
const EXTERNAL_DNS_SUFFIX: &str = "-external-dns";
const TYPE_PREFIXES: [&str; 4] = ["a-", "aaaa-", "cname-", ""];
/// What `create cluster` puts before the cluster's name in each of its hostnames.
const HOST_PREFIXES: [&str; 4] = ["api-", "oauth-", "konnectivity-", "ignition-"];

/// Where control-plane-operator writes a private cluster's records.
pub fn local_zone(cluster: &Identity) -> String {
    format!("{}.{LOCAL_DOMAIN}", cluster.name.name)
}

/// The name of the cluster whose local zone this is.
pub fn cluster_of_zone(zone: &Attributes) -> Option<&str> {
    zone.name.strip_suffix(LOCAL_DOMAIN)?.strip_suffix('.')
}

/// What a cluster may be called, without asking AWS. If no name is known its infraID stands for it,
/// and a generated one is the name and five more characters.
pub fn likely_names(cluster: &Identity) -> Vec<&str> {
    let name = cluster.name.name.as_str();
    let parts = name
        .rsplit_once('-')
        .filter(|_| cluster.uid.is_none() && name == cluster.infra_id);
    let stem = parts.filter(|(_, drawn)| drawn.len() == 5).map(|it| it.0);
    [name].into_iter().chain(stem).collect()
}

/// The name of the ingress's wildcard record.
pub fn wildcard(cluster: &Identity) -> Option<String> {
    let chosen = cluster.location.aws.as_ref()?.ingress_domain.clone();
    Some(format!("*.{}", chosen.or_else(|| cluster.apps_domain())?))
}

/// That, and those of the other names that the cluster may have had.
pub fn likely_wildcards(cluster: &Identity) -> Vec<String> {
    let as_if_named = |name: &str| {
        let mut cluster = cluster.clone();
        name.clone_into(&mut cluster.name.name);
        wildcard(&cluster)
    };
    let names = likely_names(cluster).into_iter();
    names.filter_map(as_if_named).collect()
}

pub fn is_under(name: &str, zone: &str) -> bool {
    name.strip_suffix(zone)
        .is_some_and(|host| host.is_empty() || host.ends_with('.'))
}

/// The name of the load balancer in `region` that a record points at. Its host is `NAME-ID`, then the
/// region and `elb` in either order.
pub fn balancer_behind<'a>(record: &'a Attributes, region: &str) -> Option<&'a str> {
    let [target] = record.values.as_slice() else {
        return None;
    };
    let (label, rest) = target.trim_start_matches("dualstack.").split_once('.')?;
    let places = [format!("{region}.elb."), format!("elb.{region}.")];
    let domain = places.iter().find_map(|it| rest.strip_prefix(it))?;
    let (name, _) = label.trim_start_matches("internal-").rsplit_once('-')?;
    domain.starts_with("amazonaws.com").then_some(name)
}

/// Whether a Service of type LoadBalancer gives its balancer such a name: `a`, and most of its UID.
pub fn is_services_balancer(name: &str) -> bool {
    name.len() == 32 && name.starts_with('a') && name.bytes().all(|it| it.is_ascii_hexdigit())
}

/// The id of the VPC endpoint in `region` that a record points at. Its host begins `vpce-ID-SUFFIX`.
pub fn endpoint_behind(record: &Attributes, region: &str) -> Option<String> {
    let [target] = record.values.as_slice() else {
        return None;
    };
    let (id, _) = target.strip_prefix("vpce-")?.split_once(['-', '.'])?;
    target
        .contains(&format!(".{region}.vpce.amazonaws.com"))
        .then(|| format!("vpce-{id}"))
}

/// The service of the VPC endpoint that a record points at, which is the second label of its host.
pub fn service_behind(record: &Attributes, site: &AwsSite) -> Option<AwsId> {
    endpoint_behind(record, &site.region)?;
    let service = record.values.first()?.split('.').nth(1)?;
    site.id(AwsKind::EndpointService, service)
}

/// Whether `txt` is one of the names under which external-dns says who `hostname` is for.
pub fn is_owner_record_of(txt: &str, hostname: &str) -> bool {
    let Some((host, domain)) = hostname.split_once('.') else {
        return false;
    };
    let prefix = txt.strip_suffix(&format!("{host}{EXTERNAL_DNS_SUFFIX}.{domain}"));
    prefix.is_some_and(|it| TYPE_PREFIXES.contains(&it))
}

fn label<'a>(txt: &'a Attributes, prefix: &str) -> Option<&'a str> {
    let values = txt.values.iter();
    let mut pairs = values.flat_map(|it| it.trim_matches('"').split(','));
    pairs.find_map(|it| it.strip_prefix(prefix))
}

/// The namespace of the Route or the Service for which external-dns wrote this TXT record.
fn namespace_in(txt: &Attributes) -> Option<&str> {
    label(txt, "external-dns/resource=")?.split('/').nth(1)
}

/// Whether external-dns wrote this TXT record for a Route or a Service in a namespace that has the
/// name of the cluster's control plane.
pub fn names_control_plane(txt: &Attributes, cluster: &Identity) -> bool {
    namespace_in(txt) == Some(&cluster.name.control_plane_namespace())
}

/// Whether HyperShift's external-dns may have written it for a cluster `name`, of any namespace.
pub fn may_be_for(txt: &Attributes, name: &str) -> bool {
    let first = txt.name.split('.').next().unwrap_or_default();
    let Some((host, namespace)) = first
        .strip_suffix(EXTERNAL_DNS_SUFFIX)
        .zip(namespace_in(txt))
    else {
        return false;
    };
    let fits = |name: &str| namespace.ends_with(&format!("-{}", name.replace('.', "-")));
    let hosts = TYPE_PREFIXES.iter().filter_map(|it| host.strip_prefix(it));
    let mut named = hosts
        .flat_map(|host| HOST_PREFIXES.map(|it| host.strip_prefix(it)))
        .flatten();
    // `clusters-my-demo` ends like `demo` too, and only the hostname tells the two apart.
    fits(name) && !named.any(|other| other.len() > name.len() && fits(other))
}

/// Whether this management cluster's external-dns wrote it. Another's could have the same namespace.
pub fn is_written_here(txt: &Attributes, owner: &Owner) -> bool {
    label(txt, "external-dns/owner=").is_some_and(|it| owner.is_published_by(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pointing_at(target: &str) -> Attributes {
        Attributes {
            values: vec![target.to_owned()],
            ..Attributes::default()
        }
    }

    #[test]
    fn a_balancers_name_is_read_from_each_form_of_its_host_and_only_in_its_region() {
        for (target, name) in [
            ("a1b-123.us-east-1.elb.amazonaws.com", Some("a1b")),
            (
                "dualstack.internal-my-lb-123.us-east-1.elb.amazonaws.com",
                Some("my-lb"),
            ),
            ("a1b-0f3c.elb.us-east-1.amazonaws.com", Some("a1b")),
            ("a1b-123.us-west-2.elb.amazonaws.com", None),
            ("a1b-123.us-east-1.elb.example.com", None),
            ("10.0.0.1", None),
        ] {
            assert_eq!(
                balancer_behind(&pointing_at(target), "us-east-1"),
                name,
                "{target}"
            );
        }
    }

    #[test]
    fn an_endpoints_id_is_read_from_its_regional_and_its_zonal_host() {
        for host in ["vpce-0a1-x7k2", "vpce-0a1-x7k2-us-east-1a"] {
            let record = pointing_at(&format!("{host}.vpce-svc-9.us-east-1.vpce.amazonaws.com"));
            assert_eq!(
                endpoint_behind(&record, "us-east-1").as_deref(),
                Some("vpce-0a1")
            );
            assert_eq!(endpoint_behind(&record, "us-west-2"), None);
        }
        assert_eq!(
            endpoint_behind(&pointing_at("vpce-0a1-x.example.com"), "us-east-1"),
            None
        );
    }

    #[test]
    fn a_record_may_be_for_a_name_unless_its_hostname_shows_a_longer_one() {
        for (host, namespace, name, may) in [
            ("cname-api-demo-external-dns", "clusters-demo", "demo", true),
            ("oauth-demo-external-dns", "ci-op-1-demo", "demo", true),
            ("a-kas-external-dns", "clusters-demo", "demo", true),
            ("a-api-a-external-dns.b", "clusters-a-b", "a.b", true),
            (
                "a-api-demo-external-dns",
                "clusters-my-demo",
                "my-demo",
                true,
            ),
            (
                "a-api-my-demo-external-dns",
                "clusters-my-demo",
                "demo",
                false,
            ),
            ("a-api-demo-external-dns", "clusters-demo-2", "demo", false),
            (
                "a-api-mydemo-external-dns",
                "clusters-mydemo",
                "demo",
                false,
            ),
            // Somebody else's external-dns, for an application.
            ("a-shop", "team-demo", "demo", false),
        ] {
            let txt = Attributes {
                name: format!("{host}.test"),
                ..pointing_at(&format!("\"external-dns/resource=route/{namespace}/r\""))
            };
            assert_eq!(may_be_for(&txt, name), may, "{host} {namespace} {name}");
        }
    }

    #[test]
    fn a_name_that_only_ends_alike_is_neither_in_the_zone_nor_an_owner_record() {
        assert!(
            is_under("*.apps.demo.test", "demo.test") && !is_under("x.mydemo.test", "demo.test")
        );
        assert!(is_owner_record_of(
            "cname-api-demo-external-dns.test",
            "api-demo.test"
        ));
        assert!(!is_owner_record_of(
            "my-api-demo-external-dns.test",
            "api-demo.test"
        ));
    }
}
