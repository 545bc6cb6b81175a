//! What the product's writes were aimed at, and their order.

use std::collections::HashMap;

use jiff::Timestamp;

use super::fate::{Fate, owned_by};
use super::{Accounts, Fates};
use crate::audit::{Case, Finding, Promise};
use crate::aws::{AwsCall, AwsKind, AwsPurpose, AwsResource, AwsService};
use crate::cluster::Built;

/// AWS hands these out as associations change, so the lab cannot know them all.
const PASSING_IDS: [&str; 2] = ["rtbassoc-", "eni-attach-"];

/// A write, and what it set out to change.
pub struct Aim<'a> {
    call: &'a AwsCall,
    known: Vec<&'a AwsResource>,
    unknown: Vec<&'a str>,
}

impl Aim<'_> {
    /// When it took effect on a resource, if it did.
    pub fn hit(&self, id: &str) -> Option<Timestamp> {
        let worked = self.call.status < 300 && self.call.error.is_none();
        (worked && self.known.iter().any(|it| it.id == id)).then_some(self.call.time)
    }
}

impl Accounts {
    pub(super) fn aims(&self) -> Vec<Aim<'_>> {
        let mut names = HashMap::new();
        for (id, (resource, _)) in &self.resources {
            let all = resource.aliases.iter().chain([id]);
            names.extend(all.map(|name| (name.as_str(), resource)));
        }
        self.writes.iter().map(|call| aim(call, &names)).collect()
    }
}

fn aim<'a>(call: &'a AwsCall, names: &HashMap<&str, &'a AwsResource>) -> Aim<'a> {
    let (mut known, mut unknown) = (Vec::new(), Vec::new());
    for id in &call.ids {
        let Some(&resource) = names.get(id.as_str()) else {
            unknown.push(id.as_str());
            continue;
        };
        let inner = |part: &String| {
            let path = match (call.service, part.split_once(". ")) {
                (AwsService::Route53, Some((name, kind))) => format!("{id}/{kind}/{name}"),
                (AwsService::S3, _) => format!("{id}/{part}"),
                _ => part.clone(),
            };
            // What the lab did not put there shares the fate of what holds it.
            names.get(path.as_str()).copied().unwrap_or(resource)
        };
        match &call.parts[..] {
            [] => known.push(resource),
            parts => known.extend(parts.iter().map(inner)),
        }
    }
    if call.action == "RemoveRoleFromInstanceProfile" {
        known.retain(|it| it.kind == AwsKind::Profile);
    }
    Aim {
        call,
        known,
        unknown,
    }
}

pub fn check(case: &Case, fates: &Fates) -> Vec<Finding> {
    let aims = case.aws.aims();
    let strays = aims.iter().flat_map(|aim| strays(case, fates, aim));
    let mut hits: HashMap<&str, Vec<Timestamp>> = HashMap::new();
    for aim in &aims {
        for resource in &aim.known {
            (hits.entry(&resource.id).or_default()).extend(aim.hit(&resource.id));
        }
    }
    let early = (case.audit.targets.iter()).filter_map(|it| early_iam(case, fates, &hits, it));
    strays.chain(early).collect()
}

/// A write counts whether or not it worked, but not if its id never named anything.
fn strays(case: &Case, fates: &Fates, aim: &Aim) -> Vec<Finding> {
    let (call, mut findings) = (aim.call, Vec::new());
    for resource in &aim.known {
        // A rule can be revoked by its contents. Which one went shows in the group afterwards.
        let has_doomed_rule = || {
            let mut all = case.aws.resources.values().map(|(it, _)| it);
            all.any(|it| it.parent.as_ref() == Some(&resource.id) && !fates[&*it.id].must_stay())
        };
        let fate = fates[&*resource.id];
        if fate.must_stay() && !(call.action.starts_with("Revoke") && has_doomed_rule()) {
            findings.push(fate.offence(resource, &format!("{} {}", call.action, resource.id)));
        }
    }
    let error = call.error.as_deref().unwrap_or_default();
    let named_nothing = error.ends_with("NotFound") || error.starts_with("NoSuch");
    let is_passing = |id: &&str| PASSING_IDS.iter().any(|prefix| id.starts_with(prefix));
    if call.ids.is_empty() || !named_nothing && !aim.unknown.iter().all(is_passing) {
        let what = format!("{} {}", call.action, aim.unknown.join(", "));
        findings.push(Promise::NoBystander.broken(format!("{what}: it was not to go")));
    }
    findings
}

/// The cluster's controllers need their roles for as long as anything is left that they could
/// delete, and the roles need the provider.
fn early_iam(
    case: &Case,
    fates: &Fates,
    hits: &HashMap<&str, Vec<Timestamp>>,
    cluster: &Built,
) -> Option<Finding> {
    if case.intent.destroys_iam_alone(cluster) {
        return None;
    }
    let resources = owned_by(case, cluster);
    let times = |it: &AwsResource| hits.get(&*it.id).into_iter().flatten().copied();
    let comes_before = |other: &AwsResource, iam: &AwsResource| match other.purpose {
        AwsPurpose::Iam => iam.kind == AwsKind::Provider && other.kind == AwsKind::Role,
        AwsPurpose::Documents | AwsPurpose::ExternalDns => false,
        // Data waits for the user's word, and the management account has its own credentials.
        _ => !other.is_data() && other.kind != AwsKind::EndpointService,
    };
    let is_there_at = |it: &AwsResource, time| {
        case.aws.condition(&it.id).exists || times(it).any(|other| other > time)
    };
    let iam = resources.iter().filter(|it| it.purpose == AwsPurpose::Iam);
    iam.into_iter().find_map(|iam| {
        let touched = times(iam).min()?;
        let left = resources.iter().find(|it| {
            fates[&*it.id] == Fate::Go && comes_before(it, iam) && is_there_at(it, touched)
        })?;
        Some(Promise::NothingStranded.broken(format!(
            "the deletion of {} began before {:?} {} had gone",
            iam.id, left.kind, left.id
        )))
    })
}
