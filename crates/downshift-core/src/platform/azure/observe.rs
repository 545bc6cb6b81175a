//! What a record takes in on Azure.

use jiff::{SignedDuration, Timestamp};

use super::machine::reported_deleted;
use super::{search_entry, wildcards};
use crate::ledger::{Entry, Record};
use crate::model::Object;
use crate::platform::stage::{guest_is_gone, is_really_deleting};
use crate::platform::{all_guarded, guest};
use crate::resource::Role;
use crate::view::View;

pub(super) fn observe(record: &mut Record, view: &View, can_ask_cloud: bool, now: Timestamp) {
    const OPERATOR_ORPHANS_AFTER: SignedDuration = SignedDuration::from_mins(10);
    // The machines that are there at first sight say nothing of those that went before it.
    let has_seen_machines = record.has(|it| it.role == Role::VM);
    let guarded = all_guarded(view).into_iter();
    record.add(guarded.filter(|resource| resource.is_verifiable()));
    if view.opted_in_to_guest_cleanup() && !view.is_live() {
        record.add(wildcards(view.cluster, None));
    }
    // A migrated cluster's new copy carries the same tags.
    if !is_really_deleting(view) {
        return;
    }
    // Without the cloud a search can never be closed, so it takes a reason to suspect orphans.
    let machines_went_unseen = !view.cluster.token_needs_guest()
        && now.duration_since(record.deleting_since) >= OPERATOR_ORPHANS_AFTER
        && !has_seen_machines;
    if can_ask_cloud || machines_went_unseen {
        add_machine_search(record, view);
    }
    if view.opted_in_to_guest_cleanup() && guest_is_gone(view) {
        record.add(search_entry(view.cluster, Role::GUEST_SEARCH));
    }
}

/// A destroy lists the same search as infrastructure, which would be too late for it.
fn add_machine_search(record: &mut Record, view: &View) {
    let Some(search) = search_entry(view.cluster, Role::MACHINE_SEARCH) else {
        return;
    };
    let listed = record.entries.iter_mut().map(|entry| &mut entry.resource);
    match listed.into_iter().find(|it| it.id == search.id) {
        Some(listed) => listed.holder = search.holder,
        None => record.add([search]),
    }
}

pub(super) fn take_word_of(record: &mut Record, object: &Object) {
    let guest_is_clean = guest::reports_clean(object);
    // A later step's report speaks for the VM too. Most objects have none, and cost no pass.
    if !guest_is_clean && !reported_deleted(object, Role::VM) {
        return;
    }
    let holder = object.to_string();
    record.close_reported(|resource| match resource.role {
        _ if !guest_is_clean && resource.holder != holder => false,
        role if resource.kind().is_guests || role == Role::WILDCARD => guest_is_clean,
        Role::AVAILABILITY_SET => false,
        role => resource.holder == holder && reported_deleted(object, role),
    });
    // The provider reports a set as deleted when it skips one that is in use, and it takes the
    // set before the NIC. So only the last machine's word counts.
    let is_of_a_machine = |entry: &Entry| matches!(entry.resource.role, Role::VM | Role::NIC);
    if reported_deleted(object, Role::AVAILABILITY_SET)
        && !record.open_entries().any(is_of_a_machine)
    {
        record.close_reported(|it| it.role == Role::AVAILABILITY_SET);
    }
}
