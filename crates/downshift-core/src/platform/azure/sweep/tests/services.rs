use super::*;
use crate::azure::types::PRIVATE_LINK_SERVICE;

fn service(cluster: &str, group: &str, created: Option<Timestamp>) -> LinkService {
    let id = id(group).resource(PRIVATE_LINK_SERVICE, "pls").unwrap();
    LinkService {
        id,
        cluster: cluster.into(),
        created,
    }
}

#[test]
fn a_service_goes_only_when_nothing_is_left_of_its_cluster() {
    let patterns = custom();
    let rules = GroupRules {
        keep: &["KEPT".into()],
        ..rules(&patterns)
    };
    let clusters = [cluster("CI-live", "a"), cluster("e2e-job1", "b")];
    let groups = ["CI-half-x7", "prod-job2"];
    #[rustfmt::skip]
    let cases = [
        (service("ci-gone", "mc", OLD), None),
        (service("ci-hal", "mc", OLD), None),
        (service("ci-live", "mc", OLD), Some(Keep::UsedByCluster { cluster: "clusters/CI-live".into() })),
        (service("ci-job1", "mc", OLD), Some(Keep::SharesKeyWithCluster { cluster: "clusters/e2e-job1".into() })),
        (service("ci-half", "mc", OLD), Some(Keep::SharesKeyWithGroup { group: "CI-half-x7".into() })),
        (service("ci-job2", "mc", OLD), Some(Keep::SharesKeyWithGroup { group: "prod-job2".into() })),
        (service("ci-gone", "kept", OLD), Some(Keep::KeepListed)),
        (service("ci-gone", "mc", Some(CUTOFF)), Some(Keep::TooYoung { created: CUTOFF })),
        (service("ci-gone", "mc", None), Some(Keep::UnknownAge)),
    ];
    let mut services = Vec::from_iter(cases.iter().map(|(service, _)| service.clone()));
    services.push(service("prod", "mc", OLD));
    assert_eq!(plan_services(&rules, services, &groups, &clusters), cases);
}
