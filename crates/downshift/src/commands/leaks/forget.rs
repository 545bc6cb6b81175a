use std::collections::HashSet;

use downshift_core::ledger::{Author, Chapter, Conclusion, Disposal, Entry, Record};
use downshift_core::model::Kind;
use downshift_core::resource::CloudId;
use downshift_core::text::count;
use downshift_core::view::View;
use downshift_kube::{Kube, Ledger};
use jiff::Timestamp;
use serde::Serialize;

use crate::args::{self, ConsentArgs, KubeArgs, NEVER_ASKS, OutputArgs, kubernetes_name, reword};
use crate::engine::Leak;
use crate::exit::{Exit, Failure, Result};
use crate::ui::{self, Text};
use crate::{batch, invocation};

/// Drop leaks from the ledger. Nothing in the cloud is checked or deleted
#[derive(Debug, clap::Args)]
#[command(mut_args = reword("yes", NEVER_ASKS))]
pub struct Args {
    /// A resource id as `leaks list` shows it, or a cluster as NAME or NAMESPACE/NAME
    #[arg(value_name = "RESOURCE|CLUSTER", required = true)]
    targets: Vec<String>,
    /// Only the records of clusters in this namespace
    #[arg(short, long, value_parser = kubernetes_name)]
    namespace: Option<String>,
    #[command(flatten)]
    consent: ConsentArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    kube: KubeArgs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    dry_run: bool,
    forgotten: Vec<Leak>,
    /// Held clusters whose groups and DNS records the ledger no longer protects.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unprotected: Vec<String>,
}

impl Summary {
    fn text(&self) -> Text {
        let mut text = Text::default();
        let verb = if self.dry_run {
            "Would forget"
        } else {
            "Forgot"
        };
        for leak in &self.forgotten {
            text.line(format_args!("{verb} {} of {}", leak.resource, leak.cluster));
        }
        for cluster in &self.unprotected {
            text.line(format_args!(
                "{verb} that {cluster} was held, which kept its groups and DNS records from being swept"
            ));
        }
        let entries = count(self.forgotten.len(), "resource");
        text.line(format_args!(
            "{verb} {entries}. Nothing in the cloud was changed."
        ));
        text
    }
}

/// What is to be forgotten of one record.
struct Choice<'a> {
    record: &'a Record,
    view: View<'a>,
    ids: HashSet<CloudId>,
    /// The hold and the unfinished destroy go too.
    whole: bool,
}

/// Whether a handover was begun and then undone by hand.
fn is_back_in_use(record: &Record, view: &View) -> bool {
    record.handed_over
        && view.is_live()
        && view.is_intact()
        && view.holds(Timestamp::now()).is_empty()
}

fn choose(choices: &mut [Choice<'_>], target: &str) -> Result<()> {
    let is_named = |record: &Record| {
        let name = &record.cluster.name;
        name.name.eq_ignore_ascii_case(target) || name.to_string().eq_ignore_ascii_case(target)
    };
    let is_meant = |entry: &&Entry| {
        (entry.resource.id.to_string()).eq_ignore_ascii_case(target.trim_end_matches('/'))
    };
    let named = choices.iter().map(|it| it.record).filter(|it| is_named(it));
    args::one_cluster(target, named.map(|record| &record.cluster.name))?;

    let (mut found, mut in_use) = (false, None);
    for choice in choices {
        let record = choice.record;
        let leaks = record.leaks(&choice.view);
        let meant: Vec<_> = match is_named(record) {
            true if choice.view.is_gone() => {
                (choice.whole, found) = (true, true);
                record.open_entries().collect()
            }
            true if is_back_in_use(record, &choice.view) => {
                (choice.whole, found) = (true, true);
                Vec::new()
            }
            true => leaks,
            false => leaks.into_iter().filter(is_meant).collect(),
        };
        if is_named(record) || record.open_entries().any(|entry| is_meant(&entry)) {
            in_use = Some(record);
        }
        found |= !meant.is_empty();
        (choice.ids).extend(meant.iter().map(|entry| entry.resource.id.clone()));
    }
    let why = match in_use {
        _ if found => return Ok(()),
        Some(record) if record.held => format!(
            "{target} is no leak: {0} is held; once it is gone, `downshift leaks forget {0}` drops its record",
            record.cluster.name
        ),
        Some(record) => format!(
            "{target} has nothing to forget yet: {} is still being deleted; see `downshift explain`",
            record.cluster.name
        ),
        None => {
            format!("the ledger has no resource or cluster {target:?}; see `downshift leaks list`")
        }
    };
    Err(Failure::bad_input(why))
}

/// Notes in the cluster's receipt what was dropped. `edited` is its record since.
async fn chronicle(kube: &Kube, ledger: &Ledger, choice: &Choice<'_>, edited: &Record) {
    let now = Timestamp::now();
    let mut chapter = Chapter::of(edited, now, now);
    let entries = choice.record.open_entries().map(|entry| &entry.resource);
    for resource in entries.filter(|it| choice.ids.contains(&it.id)) {
        chapter.note_resource(resource, Disposal::Forgotten, "");
    }
    if choice.view.is_gone() {
        chapter.finish(Conclusion::Forgotten);
        if choice.whole && choice.record.held {
            chapter.note_forgotten_hold();
        }
    }
    let author = async {
        Author {
            command: invocation::subcommand(),
            kubernetes_user: kube.user().await,
            cloud_user: None,
        }
    };
    ledger.chronicle(&chapter, author).await;
}

pub async fn run(args: Args) -> Result {
    let kube = args.kube.connect().await?;
    let ledger = args.kube.ledger.on(&kube);
    let listing = ledger.list().await?;
    ui::warn_of(&listing.unreadable);
    let mut records = listing.records;
    let namespace = args.namespace.as_ref();
    records.retain(|it| namespace.is_none_or(|wanted| *wanted == it.cluster.name.namespace));
    let inventory = super::guards(&kube, records.iter().map(|it| &it.cluster)).await?;
    if !records.is_empty()
        && let Some(why) = inventory.gap(&Kind::HOSTED_CLUSTER, "")
    {
        return Err(Failure::failed(format_args!(
            "cannot list the HostedClusters: {why}"
        )));
    }
    let mut choices = Vec::from_iter(records.iter().map(|record| Choice {
        record,
        view: View::new(&inventory, &record.cluster),
        ids: HashSet::new(),
        whole: false,
    }));
    for target in &args.targets {
        choose(&mut choices, target.trim())?;
    }
    choices.retain(|choice| choice.whole || !choice.ids.is_empty());
    let mut partial = choices.iter().filter(|choice| !choice.whole);
    if let Some(gap) = partial.find_map(|choice| super::gap(choice.record, &choice.view)) {
        return Err(Failure::failed(format_args!(
            "{gap}; nothing was forgotten, so fix that and run again"
        )));
    }

    let mut summary = Summary {
        dry_run: args.consent.dry_run,
        forgotten: Vec::new(),
        unprotected: Vec::new(),
    };
    for choice in choices {
        let (record, whole) = (choice.record, choice.whole);
        let name = &record.cluster.name;
        let is_chosen = |entry: &Entry| choice.ids.contains(&entry.resource.id);
        let chosen = record.open_entries().filter(|it| is_chosen(it));
        (summary.forgotten).extend(chosen.map(|entry| Leak::of(name, entry)));
        (summary.unprotected).extend((whole && record.held).then(|| name.to_string()));
        if summary.dry_run {
            continue;
        }
        // Closed rather than removed, so that a run in progress does not enter it again.
        let edit = |record: &mut Record| {
            for entry in record.entries.iter_mut().filter(|it| is_chosen(it)) {
                entry.forget();
            }
            if whole {
                record.take_back();
                (record.destroy, record.held, record.protected) = (None, false, false);
            }
        };
        let page = ledger.page(&record.cluster);
        page.reload().await?;
        let edited = page.update(record, edit).await?;
        chronicle(&kube, &ledger, &choice, edited.record()).await;
        if choice.view.is_gone() || whole {
            page.discard_if_spent().await?;
        }
    }
    batch::back_up(&ledger).await;
    ui::print(args.output.output, &summary, || summary.text())?;
    Ok(Exit::Done)
}
