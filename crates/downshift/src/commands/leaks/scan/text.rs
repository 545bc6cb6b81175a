//! A scan, for a terminal. Each cluster fits a screen; JSON and CSV have every resource.

use std::collections::BTreeMap;

use downshift_core::scan::{Dangling, Finding, Results, Target};
use downshift_core::text::{age, count};
use jiff::Timestamp;

use super::Report;
use super::clouds::Scanned;
use super::managers::Manager;
use crate::ui::{Text, span};

/// How many of a cluster's groups, signs or remaining resources are named.
const NAMED: usize = 3;
const RECORDS_NAMED: usize = 20;

fn some(all: &[String], separator: &str) -> String {
    let shown = all[..all.len().min(NAMED)].join(separator);
    match all.len().saturating_sub(NAMED) {
        0 => shown,
        more => format!("{shown}{separator}and {more} more"),
    }
}

fn manager(it: &Manager) -> String {
    let name = match (&it.context, &it.server) {
        (Some(context), Some(server)) => format!("{context} at {server}"),
        (Some(context), None) => context.clone(),
        _ => "this pod's cluster".to_owned(),
    };
    let held = match it.held_clusters {
        0 => String::new(),
        held => format!(", {held} held in the ledger"),
    };
    format!(
        "{name} ({}{held})",
        count(it.hosted_clusters, "HostedCluster")
    )
}

/// What was read, as sentences.
pub fn sources(report: &Report) -> Vec<String> {
    let cloud = |it: &Scanned| match it {
        Scanned::Azure {
            subscription,
            resources,
        } => format!(
            "Read Azure subscription {subscription}: {}.",
            count(*resources, "resource")
        ),
        #[cfg(feature = "aws")]
        Scanned::Aws { account, regions } => {
            format!("Read AWS account {account} in {}.", regions.join(", "))
        }
    };
    let managers = Vec::from_iter(report.management_clusters.iter().map(manager));
    let consulted = format!(
        "Consulted {}. A cluster of any other management cluster looks like a leak; name each with --context.",
        managers.join(" and ")
    );
    report
        .scanned
        .iter()
        .map(cloud)
        .chain([consulted])
        .collect()
}

fn cost(vcpus: u64, gib: u64) -> String {
    format!("{vcpus} running vCPUs, {gib} GiB of disk")
}

fn contents(finding: &Finding) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    for part in &finding.resources {
        *counts.entry(&part.noun).or_default() += 1;
    }
    let each = counts.into_iter().map(|(noun, n)| match noun {
        _ if noun.contains('/') || noun.ends_with('s') => format!("{n} {noun}"),
        _ if n > 1 && noun.ends_with("ty") => format!("{n} {}ies", &noun[..noun.len() - 1]),
        _ => count(n, noun),
    });
    Vec::from_iter(each).join(", ")
}

fn cluster(text: &mut Text, finding: &Finding, now: Timestamp) {
    let title = match (&finding.infra_id, &finding.name) {
        (Some(infra_id), Some(name)) if name != infra_id => format!("{infra_id} (cluster {name})"),
        (None, Some(name)) => format!("cluster {name}, infraID unknown"),
        _ => finding.label().to_owned(),
    };
    let age = finding.created.map_or("age unknown".to_owned(), |it| {
        format!("{} old", age(now.duration_since(it)))
    });
    let figures = cost(finding.running_vcpus, finding.disk_gib);
    text.line("");
    text.spans([span(title).bold(), span(format_args!(": {age}, {figures}"))]);
    let mut row = |label: &str, prose: &str| text.labelled(span(label).dim(), prose);
    if !finding.places.is_empty() {
        row("In", &some(&finding.places, ", "));
    }
    row("Left", &contents(finding));
    // The last may be a doubt.
    let signs = finding.evidence.split_last().into_iter();
    let signs = signs.flat_map(|(last, rest)| rest.iter().take(NAMED).chain([last]));
    for (at, sign) in signs.enumerate() {
        row(if at == 0 { "Evidence" } else { "" }, sign);
    }
    if finding.in_ledger {
        row(
            "Ledger",
            "It is in the ledger already. See `downshift leaks list`.",
        );
    }
    let stays = (finding.resources.iter()).filter_map(|it| {
        Some(format!(
            "{} {} ({})",
            it.noun,
            it.resource.name(),
            it.stays?
        ))
    });
    let stays = Vec::from_iter(stays);
    if !stays.is_empty() {
        row("Stays", &some(&stays, "; "));
    }
    for note in &finding.notes {
        row("Note", note);
    }
    // Never wrapped, so that it can be pasted.
    for command in &finding.commands {
        text.line(format_args!("  {command}"));
    }
}

fn records(text: &mut Text, all: &[Dangling], state: Target, heading: &str) {
    let records = Vec::from_iter(all.iter().filter(|it| it.state == state));
    if records.is_empty() {
        return;
    }
    text.line("");
    text.paragraph(
        [],
        "",
        &format!("{} {heading}:", count(records.len(), "DNS record")),
    );
    for it in records.iter().take(RECORDS_NAMED) {
        let writer = it.infra_id.as_ref().map(|it| format!(", written by {it}"));
        let ledger = if it.in_ledger { ", in the ledger" } else { "" };
        let (name, target) = (&it.name, &it.target);
        text.line(format_args!(
            "  {name} -> {target}{}{ledger}",
            writer.unwrap_or_default()
        ));
    }
    if let more @ 1.. = records.len().saturating_sub(RECORDS_NAMED) {
        text.line(format_args!("  and {more} more, which -o csv lists"));
    }
}

/// `gaps` are what was not read.
fn headline(results: &Results, gaps: &[String]) -> String {
    let counted = [
        (
            results.unattributed_disks,
            "unattached disk",
            " with no cluster's name",
        ),
        (results.younger, "younger cluster", ""),
    ];
    let counted = counted.into_iter().filter(|(n, ..)| *n > 0);
    let counted = counted.map(|(n, noun, rest)| count(n, noun) + rest);
    let unjudged = Vec::from_iter(counted.chain(gaps.iter().cloned())).join(" and ");
    let totals = &results.totals;
    let found = match totals.clusters {
        0 if results.dns_records.is_empty() && results.undetermined.is_empty() => {
            return match unjudged.is_empty() {
                true => "No leaks found.".to_owned(),
                false => format!("No leaks found, but that leaves out {unjudged}."),
            };
        }
        0 => "Nothing is known to be a HyperShift cluster's leak, but see below.".to_owned(),
        n => format!(
            "{} left {}: {}.",
            count(n, "HyperShift cluster"),
            count(totals.resources, "resource"),
            cost(totals.running_vcpus, totals.disk_gib)
        ),
    };
    match unjudged.is_empty() {
        true => found,
        false => format!("{found} That leaves out {unjudged}."),
    }
}

pub fn render(report: &Report) -> Text {
    let (mut text, results) = (Text::default(), &report.results);
    text.spans([span(headline(results, &report.gaps)).bold()]);
    for sentence in sources(report) {
        text.paragraph([], "", &sentence);
    }
    for finding in &results.clusters {
        cluster(&mut text, finding, report.time);
    }
    let all = &results.dns_records;
    records(&mut text, all, Target::Gone, "whose target has gone");
    let elsewhere = "whose target is not here, and may be alive in another subscription or account";
    records(&mut text, all, Target::Unverified, elsewhere);
    if !results.undetermined.is_empty() {
        let clusters = count(results.undetermined.len(), "cluster");
        text.line("");
        text.paragraph([], "", &format!(
            "{clusters} that may or may not be HyperShift's. The marks do not tell, so there is no command:"
        ));
        for finding in &results.undetermined {
            cluster(&mut text, finding, report.time);
        }
    }

    let mut closing = Vec::new();
    let mut others = BTreeMap::<_, usize>::new();
    for finding in &results.other_clusters {
        *others.entry(finding.origin).or_default() += 1;
    }
    if !others.is_empty() {
        let each = others.iter().map(|(origin, n)| format!("{n} {origin}"));
        let each = Vec::from_iter(each).join(", ");
        closing.push(format!(
            "Clusters of other kinds, which are no leaks: {each}."
        ));
    }
    if !results.protected.is_empty() {
        let names = Vec::from_iter(results.protected.iter().map(|it| it.label().to_owned()));
        closing.push(format!("Kept by a protection tag: {}.", some(&names, ", ")));
    }
    if results.younger > 0 {
        let younger = count(results.younger, "younger cluster");
        closing.push(format!("--older-than left out {younger}."));
    }
    if results.clusters.iter().any(|it| !it.commands.is_empty()) {
        let advice = "Next, run a cluster's command with --dry-run. Without that it needs credentials that may delete.";
        closing.push(advice.to_owned());
    }
    if !closing.is_empty() {
        text.line("");
    }
    for sentence in closing {
        text.paragraph([], "", &sentence);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_headline_says_what_was_not_judged() {
        let mut results = Results::default();
        assert_eq!(headline(&results, &[]), "No leaks found.");
        assert_eq!(
            headline(&results, &["1 odd resource".to_owned()]),
            "No leaks found, but that leaves out 1 odd resource."
        );
        (results.unattributed_disks, results.younger) = (2, 1);
        assert_eq!(
            headline(&results, &[]),
            "No leaks found, but that leaves out 2 unattached disks with no cluster's name and 1 younger cluster."
        );
        (results.totals.clusters, results.unattributed_disks) = (1, 0);
        assert!(headline(&results, &[]).ends_with("disk. That leaves out 1 younger cluster."));
    }
}
