use std::cmp::Reverse;

use downshift_core::advice::command;
use downshift_core::ledger::{Chronicle, Conclusion, Disposal, Lot, Turn};
use downshift_core::text::{age, count};
use jiff::Timestamp;
use serde::Serialize;

use super::reading::{Columns, Row, none};
use crate::args::{KubeArgs, OutputArgs, cluster_word, kubernetes_name, one_cluster};
use crate::exit::{Exit, Failure, Result};
use crate::ui::{self, Span, Text, span};

const TITLES: [&str; 6] = ["RESULT", "AGE", "DELETED", "LEFT", "CAUSE", "COMMAND"];
const OPTIONAL: [&str; 2] = ["COMMAND", "LEFT"];

/// Show what past deletions deleted, kept and forced, on what proof, when and by whom
///
/// It reads the receipts beside the ledger. They last 30 days, the newest 1,000 at most, and for as
/// long as their cluster has a leak. This changes nothing.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Show this cluster's deletions in full: its name, NAMESPACE/NAME or infraID
    #[arg(value_parser = cluster_word)]
    name: Option<String>,
    /// Only the clusters that were in this namespace [default: all]
    #[arg(short, long, value_parser = kubernetes_name)]
    namespace: Option<String>,
    /// The clusters of every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    kube: KubeArgs,
}

#[derive(Serialize)]
struct History {
    deletions: Vec<Chronicle>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unreadable: Vec<String>,
}

fn result(deletion: &Chronicle) -> Span {
    let word = span(deletion.result);
    match deletion.result {
        Conclusion::Gone | Conclusion::HandedOver | Conclusion::Swept => word.green(),
        Conclusion::Unfinished | Conclusion::Forgotten => word.yellow(),
        Conclusion::Leaked => word.red(),
    }
}

fn row(deletion: &Chronicle, now: Timestamp) -> Row {
    let deleted = deletion.count(Disposal::Deleted) + deletion.count(Disposal::DeletedWithGroup);
    let verb = (deletion.runs.last()).and_then(|run| run.author.command.split(' ').next());
    Row {
        context: None,
        cluster: deletion.cluster.clone(),
        cells: vec![
            result(deletion),
            span(age(now.duration_since(deletion.updated_at))),
            span(deleted),
            span(deletion.count(Disposal::Left)),
            (deletion.causes.first()).map_or_else(none, |cause| span(&cause.code)),
            verb.map_or_else(none, span),
        ],
    }
}

fn table(history: &History, args: &Args) -> Text {
    let (mut page, now) = (Text::narrow(), Timestamp::now());
    if history.deletions.is_empty() {
        if history.unreadable.is_empty() {
            page.line("No deletion has a receipt.");
        }
        return page;
    }
    let mut columns = Columns::new(&TITLES, &OPTIONAL);
    columns.shows_namespace = args.namespace.is_none();
    let (limit, rows) = (page.width(), history.deletions.iter());
    columns.add(&mut page, limit, rows.map(|it| row(it, now)).collect());
    page.line("");
    page.line("For what was deleted, on what proof and by whom: downshift history NAME");
    page
}

fn run_words(run: &Turn) -> String {
    let (author, took) = (&run.author, age(run.ended.duration_since(run.started)));
    let user = author.kubernetes_user.as_deref();
    let in_cloud = (author.cloud_user.as_ref()).map(|it| format!(", in the cloud as {it}"));
    format!(
        "{:.0}, for {took}: {}, by {}{}",
        run.started,
        author.command,
        user.unwrap_or("a user whom the API server did not name"),
        in_cloud.unwrap_or_default(),
    )
}

fn heading(fate: Disposal) -> &'static str {
    match fate {
        Disposal::Forced => "Third parties' finalizers and hooks removed",
        Disposal::Forgotten => "Dropped from the ledger, unchecked",
        Disposal::Left => "Left in the ledger",
        Disposal::Kept => "Kept",
        Disposal::Deleted => "Deleted",
        Disposal::DeletedWithGroup => "Deleted with their resource group",
        Disposal::Absent => "Absent, and not known to be deleted by downshift",
    }
}

fn list(page: &mut Text, lot: &Lot) {
    let what = match lot.fate {
        Disposal::Forced => format!("{}, from {}", lot.noun, count(lot.count, "object")),
        _ if lot.is_data => format!("{} (data)", Text::counted(lot.count, &lot.noun)),
        _ => Text::counted(lot.count, &lot.noun),
    };
    let prose = match (lot.fate, lot.why.as_str()) {
        (_, "") => what,
        (Disposal::Deleted, proof) => format!("{what}. Proof: {proof}"),
        (_, reason) => format!("{what}: {reason}"),
    };
    page.paragraph([span("  ")], "  ", &prose);
    for id in &lot.ids {
        page.line(format_args!("    {id}"));
    }
    let unnamed = lot.count.saturating_sub(lot.ids.len());
    if unnamed > 0 && !lot.ids.is_empty() {
        page.line(format_args!("    and {unnamed} more"));
    }
}

fn describe(page: &mut Text, deletion: &Chronicle) {
    page.spans([span(&deletion.cluster).bold(), span("  "), result(deletion)]);
    let mut field = |label: &str, prose: String| page.labelled(span(label).dim(), &prose);
    field("Platform", deletion.platform.to_string());
    if !deletion.infra_id.is_empty() {
        field("InfraID", deletion.infra_id.clone());
    }
    field("Began", format!("{:.0}", deletion.deleting_since));
    if let Some(at) = deletion.finished_at {
        field("Ended", format!("{at:.0}"));
    }
    for cause in &deletion.causes {
        field("Cause", format!("{}: {}", cause.code, cause.detail));
    }
    if deletion.forced {
        field("Forced", "Finalizers or waits were bypassed".to_owned());
    }
    for (place, run) in deletion.runs.iter().enumerate() {
        field("Run", run_words(run));
        if place == 0 && deletion.runs_omitted > 0 {
            field("", format!("and {} more", deletion.runs_omitted));
        }
    }
    for lots in deletion.items.chunk_by(|a, b| a.fate == b.fate) {
        let (fate, total) = (lots[0].fate, deletion.count(lots[0].fate));
        page.line("");
        page.spans([span(format_args!("{}: {total}", heading(fate))).bold()]);
        lots.iter().for_each(|lot| list(page, lot));
    }
    let namespace = [deletion.cluster.namespace.as_str()];
    let next = command("downshift leaks list -n {}", &namespace);
    if let Some(next) = next.filter(|_| deletion.result == Conclusion::Leaked) {
        page.line("");
        page.line(format_args!("For what is left now: {next}"));
    }
}

fn details(deletions: &[Chronicle]) -> Text {
    let mut page = Text::default();
    for (place, deletion) in deletions.iter().enumerate() {
        if place > 0 {
            page.line("");
        }
        describe(&mut page, deletion);
    }
    page
}

/// A name comes before an infraID, which also finds what its cluster left for others.
fn keep_named(deletions: &mut Vec<Chronicle>, word: &str) -> Result<()> {
    let is_named = |it: &Chronicle| it.cluster.name == word && it.infra_id != word;
    if deletions.iter().any(is_named) {
        deletions.retain(|it| it.cluster.name == word);
        one_cluster(word, deletions.iter().map(|it| &it.cluster))?;
    } else {
        deletions.retain(|it| it.infra_id == word || it.cluster.to_string() == word);
    }
    Ok(())
}

pub async fn run(args: Args) -> Result {
    let kube = args.kube.connect().await?;
    let (mut deletions, mut unreadable) = (Vec::new(), Vec::new());
    for receipt in args.kube.ledger.on(&kube).history().await? {
        match receipt {
            Ok(deletion) => deletions.push(deletion.for_show()),
            Err(why) => unreadable.push(why.to_string()),
        }
    }
    let namespace = args.namespace.as_ref();
    deletions.retain(|it| namespace.is_none_or(|wanted| *wanted == it.cluster.namespace));
    deletions.sort_by_key(|it| Reverse(it.updated_at));
    if let Some(word) = &args.name {
        keep_named(&mut deletions, word)?;
        // One that cannot be read may be its.
        if deletions.is_empty() && unreadable.is_empty() {
            return Err(Failure::bad_input(format_args!(
                "found no receipt of {word}; run `downshift history` without a name for a list"
            )));
        }
    }
    let history = History {
        deletions,
        unreadable,
    };
    ui::print(args.output.output, &history, || match args.name {
        Some(_) => details(&history.deletions),
        None => table(&history, &args),
    })?;
    for line in &history.unreadable {
        ui::note(format_args!("error: {line}"));
    }
    match history.unreadable.is_empty() {
        true => Ok(Exit::Done),
        false => Ok(Exit::Failed),
    }
}
