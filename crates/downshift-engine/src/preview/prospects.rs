//! What would become of each of a cluster's resources, by the cloud's word now and the forecast's end.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};

use downshift_core::advice;
use downshift_core::cloud::{DnsRecord, Findings, GuestCleanup, Verdict};
use downshift_core::graph::Place;
use downshift_core::ledger::{Entry, NOT_ASKED, Record};
use downshift_core::model::Identity;
use downshift_core::plan::Forecast;
use downshift_core::platform::all_guarded;
use downshift_core::protection::Exposure;
use downshift_core::resource::{CloudId, Due, Resource};
use downshift_core::view::View;

use super::{Planned, Prospect};
use crate::Job;

const UNCHECKABLE: &str = "downshift cannot check it";
const ONLY_DESTROY: &str = "only destroy and deprovision remove infrastructure";

pub(super) struct Prospects<'a> {
    pub view: &'a View<'a>,
    pub record: &'a Record,
    pub before: &'a Findings,
    pub forecast: &'a Forecast,
    pub no_cloud: Option<&'a str>,
    pub operator_runs: bool,
    /// The cluster is live and stays so.
    pub only_pools_go: bool,
}

impl Prospects<'_> {
    fn would_be_gone(&self, id: &CloudId) -> bool {
        let goes = |id| matches!(self.forecast.findings.verdict(id), Some(Verdict::Absent(_)));
        let next = self.before.goes_before(id);
        goes(id) || (self.before.is_deletable(id) && next.is_some_and(goes))
    }

    fn is_doomed(&self, group: &CloudId) -> bool {
        self.before.is_deletable(group) && self.would_be_gone(group)
    }

    /// Whether the guest's own controllers may get to clean up after it.
    fn guest_cleans_up(&self) -> bool {
        let is_asked = self.before.collateral.of_guest == Exposure::None
            || (self.operator_runs && self.view.opted_in_to_guest_cleanup());
        self.record.guest_cleanup() == GuestCleanup::Unfinished
            && is_asked
            && self.view.control_plane().is_some()
            && !self.view.guest_api_is_dead()
    }

    /// Force does not stop the operator, which deletes what it published without a proof.
    fn operator_unpublishes(&self, resource: &Resource) -> bool {
        let Due::Unpublished(guard) = resource.kind().due else {
            return false;
        };
        self.operator_runs
            && self.before.collateral.loan.is_none()
            && self.forecast.stops_at.is_none()
            && (self.view.hosted_cluster).is_some_and(|it| it.has_finalizer(guard))
    }

    /// What machines share goes only with the last of them.
    fn has_machine_that_stays(&self, shared: &CloudId) -> bool {
        let open = self.record.open_entries().map(|it| &it.resource);
        let own = open.filter(|it| !it.is_infrastructure() && !it.kind().is_guests);
        let mut beside = own.filter(|it| it.id.container() == shared.container());
        beside.any(|it| {
            matches!(
                self.forecast.findings.verdict(&it.id),
                Some(Verdict::Present(_))
            )
        })
    }

    /// `None` for one that is gone already, or is none of this run's business.
    fn of(&self, resource: &Resource, guest_cleans_up: bool) -> Option<Planned> {
        use Prospect::*;
        let (id, cluster) = (&resource.id, self.view.cluster);
        let (goes, is_data) = (self.would_be_gone(id), resource.is_data());
        let new = |fate, why: &str| Planned {
            is_data,
            in_ledger: fate == Unverified,
            ..Planned::new(id.clone(), fate, why).of(cluster)
        };
        let by_controller = |how: String| Planned {
            by_controller: true,
            ..new(Delete, &how)
        };
        let unasked = match resource.is_verifiable() {
            true => self.no_cloud.unwrap_or(UNCHECKABLE),
            false => UNCHECKABLE,
        };
        let verdict = self.before.verdict(id);
        let doubt = match verdict {
            Some(Verdict::Absent(_) | Verdict::Searched) => return None,
            // It is left to a controller, for whose finalizer the plan has the resources themselves.
            Some(Verdict::Kept(_)) if resource.is_search() => return None,
            Some(Verdict::Deletable | Verdict::Shared) => None,
            Some(Verdict::Retained(why)) => Some(why.as_str()),
            Some(other) => other.why_kept().or(other.problem()),
            None => Some(unasked),
        };
        Some(match (verdict, doubt) {
            _ if self.only_pools_go && !goes => return None,
            (Some(Verdict::Shared), _) if self.has_machine_that_stays(id) => Planned {
                in_ledger: true,
                ..new(Keep, "a machine that stays uses it")
            },
            (_, Some(why)) if resource.is_search() => new(
                Unverified,
                &format!("{} cannot be listed: {why}", resource.label()),
            ),
            (_, None) if goes => new(Delete, resource.grounds()),
            (_, Some(why)) if goes || self.operator_unpublishes(resource) => {
                by_controller(format!("its controller deletes it; {why}"))
            }
            (Some(Verdict::Retained(_) | Verdict::Present(_)), _) if is_data && guest_cleans_up => {
                by_controller(
                    "the guest's own clean-up deletes it, unless it is set to be retained"
                        .to_owned(),
                )
            }
            (Some(Verdict::Protected(why)), _) if resource.kind().is_guests && guest_cleans_up => {
                by_controller(format!(
                    "the guest's own clean-up may delete it, although {why}"
                ))
            }
            (None | Some(Verdict::Unknown(_)), Some(why)) => new(Unverified, why),
            (Some(Verdict::Retained(why) | Verdict::Present(why)), _) => Planned {
                in_ledger: true,
                command: settle_data(cluster).filter(|_| why.contains("--delete-guest-data")),
                ..new(Keep, why)
            },
            (_, Some(why)) => new(Keep, why),
            (_, None) if self.forecast.stops_at.is_some() => Planned {
                in_ledger: true,
                ..new(Keep, "the run would stop before its turn")
            },
            (_, None) => Planned {
                command: cluster.destroy_command(),
                ..new(Keep, ONLY_DESTROY)
            },
        })
    }

    /// In the order of deletion. `unasked` is what the guest made, if nobody asked for it to go.
    pub fn list(&self, unasked: &[CloudId]) -> Vec<Planned> {
        let (cluster, guest_cleans_up) = (self.view.cluster, self.guest_cleans_up());
        // A run does not go back to a closed entry, but a plan still says what was kept.
        let is_news = |it: &&Entry| {
            it.is_open()
                || self
                    .before
                    .verdict(&it.resource.id)
                    .is_some_and(|it| it.why_kept().is_some())
        };
        let entries = self.record.entries.iter().filter(is_news);
        let entries = entries.chain(&self.forecast.left_by_force);
        let all = entries.map(|it| it.resource.clone());
        let mut seen = HashSet::new();
        let stands_alone = |id: &CloudId| !id.container().is_some_and(|it| self.is_doomed(&it));
        let mut placed = Vec::new();
        // What cannot be checked enters the ledger only if it is forced.
        let mut guarded = all_guarded(self.view);
        guarded.retain(|it| it.is_verifiable() || self.would_be_gone(&it.id));
        for resource in all.chain(guarded) {
            if stands_alone(&resource.id)
                && seen.insert(resource.id.clone())
                && let Some(planned) = self.of(&resource, guest_cleans_up)
            {
                placed.push((planned, Place::of(cluster, &resource)));
            }
        }
        placed.sort_by_key(|(planned, place)| (planned.fate, place.after.len()));

        let mut nouns = HashMap::<_, BTreeSet<Cow<_>>>::new();
        for (planned, place) in placed.iter().filter(|(it, _)| it.fate == Prospect::Delete) {
            for class in &place.classes {
                (nouns.entry(class.clone()).or_default()).insert(planned.noun.clone());
            }
        }
        let mut list = Vec::new();
        for (mut planned, place) in placed {
            let mut contents = Vec::new();
            if planned.fate == Prospect::Delete {
                let earlier = place.after.iter().filter_map(|it| nouns.get(it));
                planned.after = earlier.flatten().cloned().collect();
                let id = &planned.id;
                contents = planned.contents(self.before.contents_of(id), self.before.data_in(id));
            }
            list.extend([planned].into_iter().chain(contents));
        }
        let unasked = unasked
            .iter()
            .filter(|it| stands_alone(it) && !seen.contains(it));
        list.extend(
            unasked.map(|it| Planned::new(it.clone(), Prospect::Keep, NOT_ASKED).of(cluster)),
        );
        list
    }
}

/// The infrastructure that a job leaves, but for what the cloud says is not there.
pub(super) fn spared(job: &Job, resources: &[Resource], findings: &Findings) -> Vec<Planned> {
    let why = match job.teardown {
        Some(_) => "a --preserve flag keeps it",
        None => ONLY_DESTROY,
    };
    let is_there = |it: &&Resource| !matches!(findings.verdict(&it.id), Some(Verdict::Absent(_)));
    let mut list = Vec::new();
    for resource in resources.iter().filter(is_there) {
        let others_say = findings.verdict(&resource.id).and_then(Verdict::why_kept);
        list.push(Planned {
            command: job
                .cluster
                .destroy_command()
                .filter(|_| others_say.is_none()),
            ..Planned::new(
                resource.id.clone(),
                Prospect::Keep,
                others_say.unwrap_or(why),
            )
            .of(&job.cluster)
        });
    }
    list
}

pub(super) fn dns(cluster: &Identity, record: DnsRecord) -> Planned {
    let proof = "it is named after the cluster, in a zone that --dns-zone names";
    match record.kept {
        Some(why) => Planned::new(record.id, Prospect::Keep, why),
        None => Planned::new(record.id, Prospect::Delete, proof),
    }
    .of(cluster)
}

fn settle_data(cluster: &Identity) -> Option<String> {
    let flag = cluster.rules().facts().credentials_flag?;
    let template = format!("downshift leaks settle {{}} -n {{}} {flag} FILE --delete-guest-data");
    advice::command(&template, &[&cluster.name.name, &cluster.name.namespace])
}
