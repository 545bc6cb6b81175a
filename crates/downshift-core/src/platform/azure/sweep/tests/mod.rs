//! What the tests of the sweeps share.

mod groups;
mod owners;
mod patterns;
mod promises;
mod records;
mod services;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use jiff::Timestamp;

use super::*;

const CUTOFF: Timestamp = Timestamp::constant(1_000, 0);
const OLD: Option<Timestamp> = Some(Timestamp::constant(999, 0));

fn preset() -> Patterns {
    static PRESET: LazyLock<Patterns> =
        LazyLock::new(|| Patterns::new(Some(Preset::HypershiftCi), &[], None).unwrap());
    PRESET.clone()
}

/// A user's own: groups that begin with `ci`, and keys such as `job1`.
fn custom() -> Patterns {
    Patterns::new(None, &["^ci".into()], Some("job[0-9]+")).unwrap()
}

fn rules(patterns: &Patterns) -> GroupRules<'_> {
    GroupRules {
        patterns,
        cutoff: CUTOFF,
        keep: &[],
        dns_groups: &[],
    }
}

fn id(name: &str) -> ArmId {
    ArmId::group("s", name).unwrap()
}

fn old(name: &str) -> Group {
    Group {
        id: id(name),
        created: OLD,
        obstacle: None,
    }
}

fn family(name: &str, infra_id: &str) -> [String; 3] {
    ["", "vnet-", "nsg-"].map(|role| format!("{name}-{role}{infra_id}"))
}

fn cluster(name: &str, infra_id: &str) -> Owner {
    Owner {
        namespace: "clusters".into(),
        name: name.into(),
        infra_id: infra_id.into(),
        control_plane_namespace: format!("clusters-{name}"),
        groups: family(name, infra_id).iter().map(|name| id(name)).collect(),
        ..Owner::default()
    }
}

fn plan(patterns: &Patterns, groups: &[Group], clusters: &[Owner]) -> BTreeMap<ArmId, Verdict> {
    plan_groups(&rules(patterns), groups, clusters)
}

fn record(record_type: &str, name: &str) -> Record {
    Record {
        name: name.into(),
        record_type: record_type.into(),
        ..Record::default()
    }
}

fn ownership(name: &str, namespace: &str) -> Record {
    let value = format!(
        "\"heritage=external-dns,external-dns/owner=x,external-dns/resource=route/{namespace}/r\""
    );
    Record {
        text: vec![value],
        ..record("TXT", name)
    }
}

fn orphans(
    patterns: &Patterns,
    records: Vec<Record>,
    clusters: &[Owner],
    groups: &[ArmId],
) -> Vec<String> {
    let owners = RecordOwners::new(patterns, clusters, groups);
    hosts(records)
        .into_iter()
        .filter(|host| host.is_candidate(patterns) && owners.keep(host).is_none())
        .flat_map(|host| host.records)
        .map(|record| record.name)
        .collect()
}
