//! What HyperShift's controllers drop without asking AWS. No finalizer will hold any of it, so it has
//! to be in the ledger before they do.

use super::{AwsId, AwsKind, AwsSite, claims};
use crate::catalog::aws::OIDC_DISCOVERY;
use crate::finalizer::{self, Controller, Row};
use crate::ledger::{Entry, Record};
use crate::platform::guarded::{guarded_by_some, of_cluster, once_guarded_by_some};
use crate::platform::stage::{guest_is_down, is_really_deleting};
use crate::platform::{all_guarded, guest};
use crate::resource::{CloudId, Resource, Role};
use crate::view::View;

/// How the entry begins that stands for a search which is not safe to make.
const UNSEARCHED: &str = "instances tagged";
/// The same for what Karpenter made besides instances.
const UNSEARCHED_KARPENTER: &str = "Karpenter's launch templates and profiles tagged";

fn stands_for(entry: &Entry, search: &str) -> bool {
    entry.resource.id.name().starts_with(search)
}

/// Whether the operator will let AWSMachines go unasked. The HostedCluster's copy of the identity
/// check turns Unknown at the end of every deletion, so the control plane's own comes first.
fn operator_distrusts_aws(view: &View) -> bool {
    let (Some(cluster), Some(control_plane)) = (view.hosted_cluster, view.control_plane()) else {
        return false;
    };
    let identity = "ValidAWSIdentityProvider";
    let identity = control_plane
        .condition(identity)
        .or(cluster.condition(identity));
    identity.is_none_or(|it| it.status != Some(true)) || !cluster.is_true("ValidOIDCConfiguration")
}

pub(super) fn observe(record: &mut Record, view: &View, can_ask_cloud: bool) {
    let cluster = view.cluster;
    // No controller reports on these, so without the cloud a healthy deletion could not close them.
    let is_named = |it: &Resource| {
        use AwsKind::*;
        let unreported = [TaggedInstances, TaggedByKarpenter, TaggedByGuest, Document];
        it.id
            .aws()
            .is_some_and(|id| !unreported.contains(&id.kind()))
    };
    record.add(all_guarded(view).into_iter().filter(is_named));
    // What cannot be verified, and is not going to be deleted either.
    let is_dropping = guest_is_down(view) || operator_distrusts_aws(view);
    // No search can find it again once a new cluster of the same name hides the leftovers.
    let is_only_lead = view.is_gone() && cluster.location.aws.is_none();
    if is_dropping || is_only_lead {
        let is_dropped = |row: &Row| row.controller == Controller::Provider || row.is_endpoints();
        record.add(guarded_by_some(view, is_dropped));
    }
    // An endpoint that was dropped before anyone looked keeps its service, and so the cluster, from
    // going. The search for leftovers would find it too late.
    if can_ask_cloud && is_really_deleting(view) {
        let dropped = once_guarded_by_some(view, Row::is_endpoints);
        record.add(dropped.into_iter().filter(Resource::is_verifiable));
    }
    observe_guest(record, view);

    record.watched |= view.control_plane().is_some();
    let has_search = record.has(|it| it.role == Role::MACHINE_SEARCH);
    let searches = searches(view, can_ask_cloud, record).into_iter();
    record.add(searches.filter(|search| search.is_search() || !has_search));

    let Some(site) = &cluster.location.aws else {
        return;
    };
    // A destroy searches by the tag in any case.
    if record.has_infrastructure() {
        (record.entries)
            .retain(|it| !stands_for(it, UNSEARCHED) && !stands_for(it, UNSEARCHED_KARPENTER));
    }
    observe_documents(record, view, site);
    let has_karpenter = site.karpenter
        || (view.control_plane()).is_some_and(|it| it.has_finalizer(finalizer::KARPENTER));
    let may_be_dropped =
        is_really_deleting(view) && (can_ask_cloud || is_dropping || !record.watched);
    // Its control plane never said that its nodes had gone, and a namesake may hide it by now.
    let was_cut_short = view.is_gone()
        && (record.open_entries()).any(|it| it.resource.role == Role::INSTANCE_SEARCH);
    if has_karpenter && (may_be_dropped || was_cut_short) {
        record.add(claims::search_entry(cluster, AwsKind::TaggedByKarpenter));
    }
    if has_karpenter && record.open_entries().any(|it| stands_for(it, UNSEARCHED)) {
        let what = format!("{UNSEARCHED_KARPENTER} {}", super::cluster_tag(cluster));
        record.add([of_cluster(
            cluster,
            CloudId::Opaque(what),
            Role::UNVERIFIABLE,
        )]);
    }
    // A search finds the endpoints that went unseen, but not their records.
    if site.private && !record.watched && view.hosted_cluster.is_some_and(|it| it.is_deleting()) {
        let records = claims::endpoint_records(cluster);
        record.add(records.map(|id| of_cluster(cluster, id, Role::NAME_SEARCH)));
    }
}

/// Their finalizer goes the same way when it is stripped, and few credentials reach their bucket. So
/// a search looks where it can, and they count as left only if the operator cannot have got to them.
fn observe_documents(record: &mut Record, view: &View, site: &AwsSite) {
    let issuer = claims::operators_issuer(view).filter(|it| site.issuer.as_ref() == Some(it));
    let Some(documents) = issuer.and_then(|it| site.documents(&it)) else {
        return;
    };
    let Some(search) = claims::search_entry(view.cluster, AwsKind::IssuerDocuments) else {
        return;
    };
    if (view.hosted_cluster).is_some_and(|it| it.has_finalizer(OIDC_DISCOVERY)) {
        // A migrated cluster's new copy would need them.
        let is_doomed = record.has_infrastructure() || is_really_deleting(view);
        record.add(is_doomed.then_some(search));
    } else if view.control_plane().is_some() && record.entry(&search.id).is_some_and(Entry::is_open)
    {
        record.add(documents.map(|id| of_cluster(view.cluster, id, AwsKind::Document.role())));
    }
}

/// Opens the search for what the guest made. Where that is unsafe or impossible, words stand for it.
fn observe_guest(record: &mut Record, view: &View) {
    let search = claims::search_entry(view.cluster, AwsKind::TaggedByGuest);
    // A deleting control plane's finalizer stands for this search, and only its entry gives consent.
    let is_guarded = view.control_plane().is_some_and(|it| it.is_deleting());
    // The words show the opt-in of a cluster that has gone, and a destroy searches by the tag anyway.
    let is_destroyed = view.is_gone() && record.has_infrastructure() && record.has(guest::is_entry);
    if is_destroyed || view.opted_in_to_guest_cleanup() && (is_guarded || is_really_deleting(view))
    {
        record.add(search);
    }
    if !record.has(|it| it.role == Role::GUEST_SEARCH) {
        return guest::observe(record, view);
    }
    // Version 1 has only the words, which a report of success closed.
    record.guest_cleaned |=
        (record.entries.iter()).any(|it| guest::is_entry(&it.resource) && it.was_reported());
    record.entries.retain(|it| !guest::is_entry(&it.resource));
    if record.guest_cleaned {
        record.close_reported(|it| it.role == Role::GUEST_SEARCH);
    }
}

/// The searches of AWS that this deletion calls for.
fn searches(view: &View, can_ask_cloud: bool, record: &Record) -> Vec<Resource> {
    // With its control plane, every AWSMachine was seen that the operator could have dropped.
    let (cluster, was_watched) = (view.cluster, record.watched);
    let may_have_orphans =
        !was_watched || view.is_gone() || guest_is_down(view) || operator_distrusts_aws(view);
    let only_leftovers = view.is_gone() && cluster.uid.is_none() && view.objects().next().is_some();
    let has_searched =
        record.has(|it| [Role::MACHINE_SEARCH, Role::INSTANCE_SEARCH].contains(&it.role));
    let was_stripped_unseen = view.is_gone() && view.control_plane().is_some() && !has_searched;
    let is_deleting = only_leftovers
        || was_stripped_unseen
        || view.hosted_cluster.is_some_and(|it| it.is_deleting());
    // With no infraID the operator has made nothing.
    if !is_deleting || cluster.infra_id.is_empty() {
        return Vec::new();
    }
    let resource = |id, role| of_cluster(cluster, id, role);
    let of_id = |id: AwsId| resource(CloudId::from(id.clone()), id.kind().role());
    let search = |kind| claims::search(cluster, kind).map(of_id);
    // An AWSEndpointService outlasts the control plane, so with that one its ids were seen too.
    let unseen_endpoints = claims::shared_vpc_search(cluster).filter(|_| !was_watched);
    let is_doomed = is_really_deleting(view) || (was_stripped_unseen && view.was_doomed);
    match search(AwsKind::TaggedResources).filter(|_| is_doomed) {
        // Only the default group can be left, as it is by every deletion without the opt-in.
        Some(_) if !can_ask_cloud && !may_have_orphans => {
            Vec::from_iter(search(AwsKind::TaggedInstances))
        }
        Some(last) => [last]
            .into_iter()
            .chain(search(AwsKind::TaggedInstances).filter(|_| can_ask_cloud))
            .chain(unseen_endpoints.map(of_id))
            .collect(),
        None if may_have_orphans => {
            let doubt = match cluster.location.aws {
                Some(_) => "unless the cluster was migrated",
                None => "in an account that its roles do not name",
            };
            let what = format!("{UNSEARCHED} {}, {doubt}", super::cluster_tag(cluster));
            vec![resource(CloudId::Opaque(what), Role::UNVERIFIABLE)]
        }
        None if cluster.location.aws.is_none() && !view.opted_in_to_guest_cleanup() => {
            let what = format!("security group {}-default-sg", cluster.infra_id);
            vec![resource(CloudId::Opaque(what), Role::UNVERIFIABLE)]
        }
        None => Vec::new(),
    }
}
