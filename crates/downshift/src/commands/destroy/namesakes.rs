//! A name is used again and again, and the ledger may hold several of its clusters. The flags of one
//! destroy must not reach another's.

use std::collections::BTreeSet;

use downshift_core::aws::AwsKind;
use downshift_core::azure::DerivedGroups;
use downshift_core::ledger::Record;
use downshift_core::model::Identity;
use downshift_core::platform::Teardown;
use downshift_core::resource::Role;

/// Leaves the cluster that had the name last, and returns the others' infraIDs.
pub fn take_earlier(clusters: &mut Vec<Identity>, records: &[Record]) -> BTreeSet<String> {
    let theirs = (records.iter()).filter(|record| clusters.iter().any(|it| record.is_of(it)));
    let Some(last) = theirs.max_by_key(|record| record.deleting_since) else {
        return BTreeSet::new();
    };
    let earlier = clusters.extract_if(.., |it| it.infra_id != last.cluster.infra_id);
    earlier.map(|cluster| cluster.infra_id).collect()
}

/// What an earlier destroy spared and these choices would delete, with the flag that spares it.
pub fn spared(record: &Record, choices: &Teardown) -> Option<(&'static str, &'static str)> {
    let mut ids = record.entries.iter().filter_map(|it| it.resource.id.aws());
    if record.cluster.location.aws.is_some() {
        let kept_iam = record.has_infrastructure() && ids.all(|it| it.kind() != AwsKind::TaggedIam);
        return (kept_iam && !choices.preserve_iam).then_some(("its IAM", "--preserve-iam"));
    }
    let home = &record.cluster.location.azure.as_ref()?.group;
    let resources = || record.entries.iter().map(|entry| &entry.resource);
    if !resources().any(|it| it.is_infrastructure()) || record.entry(&home.clone().into()).is_some()
    {
        return None;
    }
    let is_derived = DerivedGroups::of(&record.cluster).is_some_and(|it| it.main == *home);
    if !choices.preserve_group && (is_derived || choices.named_group.is_some()) {
        return Some(("its resource group", "--preserve-resource-group"));
    }
    let kept_guest = match &record.destroy {
        Some(unfinished) => unfinished.keeps_guest_resources,
        None => resources().all(|it| it.role != Role::GUEST_SEARCH),
    };
    (kept_guest && !choices.keeps_guest_resources)
        .then_some(("the guest's volumes", "--destroy-cloud-resources=false"))
}
