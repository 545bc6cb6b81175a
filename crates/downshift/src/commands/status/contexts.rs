//! Reads several management clusters at once. One that cannot be read holds up no other.

use downshift_core::text::count;
use downshift_kube::{Context, Hub, Kube, Target};
use futures::{StreamExt, stream};
use serde::Serialize;

use super::{Args, StyleArgs};
use crate::args::connect;
use crate::commands::reading::{Choice, Reading};
use crate::exit::{Exit, Failure, Result};
use crate::ui;

/// Each has up to eight connections, and a process often has only 1,024 files.
const AT_ONCE: usize = 32;

#[derive(Serialize)]
struct LeftOut {
    context: String,
    reason: String,
}

/// The contexts whose clusters are not in the result.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Omissions {
    /// They may have clusters.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unread_contexts: Vec<LeftOut>,
    /// They have none, or none that is not shown.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    skipped_contexts: Vec<LeftOut>,
}

impl Omissions {
    pub fn gaps(&self) -> impl Iterator<Item = String> {
        let gap = |it: &LeftOut| format!("context {} was not read: {}", it.context, it.reason);
        self.unread_contexts.iter().map(gap)
    }

    pub fn may_hide_clusters(&self) -> bool {
        !self.unread_contexts.is_empty()
    }

    /// A part of the fleet must not pass for all of it.
    pub fn exit(&self) -> Result {
        let names = Vec::from_iter(self.unread_contexts.iter().map(|it| it.context.as_str()));
        match names.len() {
            0 => Ok(Exit::Done),
            n => Err(Failure::failed(format_args!(
                "the result lacks {} that could not be read: {}",
                count(n, "context"),
                names.join(", ")
            ))),
        }
    }
}

enum Fate {
    Read(Box<Reading>),
    Unread(Failure),
    NoManagementCluster,
    SameAs(String),
}

impl Fate {
    fn is_answer(&self) -> bool {
        matches!(self, Self::Read(_) | Self::NoManagementCluster)
    }
}

async fn read_one(
    args: &Args,
    choice: &Choice<'_, StyleArgs>,
    target: &Target,
    read: &impl AsyncFn(Kube, Hub) -> Result<(Reading, ())>,
) -> Result<Fate> {
    let kube = match args.all_contexts {
        true => Kube::connect(target).await?,
        false => connect(target).await?,
    };
    let reading = async {
        if !kube.is_management_cluster().await? {
            return Ok(Fate::NoManagementCluster);
        }
        let hub = args.read.hub.connect(&args.read.kube, &kube).await?;
        let (mut reading, ()) = read(kube.clone(), hub).await?;
        choice.require_listed(&reading)?;
        reading.context.clone_from(&target.context);
        Ok(Fate::Read(Box::new(reading)))
    };
    kube.unless_silent(reading).await?
}

/// In the order of `names`.
async fn read_each(names: Vec<&String>, read: impl AsyncFn(&String) -> Fate) -> Vec<Fate> {
    let read = &read;
    let each = stream::iter(names.into_iter().enumerate());
    let each = each.map(|(at, name)| async move { (at, read(name).await) });
    let mut fates: Vec<_> = each.buffer_unordered(AT_ONCE).collect().await;
    fates.sort_by_key(|it| it.0);
    fates.into_iter().map(|it| it.1).collect()
}

/// Each server counts once, through the first of its contexts that could read it.
async fn read_kubeconfig(
    all: &[Context],
    read: impl AsyncFn(&String) -> Fate,
) -> Vec<(String, Fate)> {
    let original = |context: &Context| {
        let first = all.iter().find(|it| context.is_copy_of(it));
        first
            .map(|it| it.name.clone())
            .filter(|it| *it != context.name)
    };
    let distinct = Vec::from_iter(all.iter().filter(|it| original(it).is_none()));
    let fates = read_each(distinct.iter().map(|it| &it.name).collect(), read).await;
    let answered = distinct.iter().zip(&fates).filter(|it| it.1.is_answer());
    let answered = Vec::from_iter(answered.map(|it| *it.0));
    let settle = |(context, fate): (&Context, Fate)| {
        let first = answered.iter().find(|it| context.shares_server_with(it));
        match first.filter(|it| it.name != context.name) {
            Some(first) => (context.name.clone(), Fate::SameAs(first.name.clone())),
            None => (context.name.clone(), fate),
        }
    };
    let copies = (all.iter()).filter_map(|it| Some((it.name.clone(), Fate::SameAs(original(it)?))));
    let mut fates = Vec::from_iter(distinct.into_iter().zip(fates).map(settle).chain(copies));
    fates.sort_by(|a, b| a.0.cmp(&b.0));
    fates
}

/// Fails if nothing could be read, as a run on one context does.
pub async fn read(
    args: &Args,
    choice: &Choice<'_, StyleArgs>,
    read: impl AsyncFn(Kube, Hub) -> Result<(Reading, ())>,
    omissions: &mut Omissions,
) -> Result<Vec<Reading>> {
    let kube = &args.read.kube;
    if !args.has_several_contexts() {
        let context = kube.context.first().cloned();
        let only = args.read.each_context(read).await?.into_iter();
        let named = |(it, ())| Reading {
            context: context.clone(),
            ..it
        };
        return Ok(only.map(named).collect());
    }
    let fate_of = async |name: &String| {
        let fate = read_one(args, choice, &kube.target_in(Some(name)), &read).await;
        fate.unwrap_or_else(Fate::Unread)
    };
    let fates = if args.all_contexts {
        let all = Context::all(kube.target_in(None).kubeconfig.as_ref())?;
        read_kubeconfig(&all, fate_of).await
    } else {
        let names = Vec::from_iter(kube.targets().into_iter().filter_map(|it| it.context));
        let fates = read_each(names.iter().collect(), fate_of).await;
        names.into_iter().zip(fates).collect()
    };
    let (mut readings, mut exit) = (Vec::new(), Exit::BadInput);
    for (context, fate) in fates {
        let reason = match fate {
            Fate::Read(reading) => {
                readings.push(*reading);
                continue;
            }
            Fate::Unread(why) => {
                exit = exit.min(why.exit);
                let reason = why.to_string();
                omissions.unread_contexts.push(LeftOut { context, reason });
                continue;
            }
            Fate::NoManagementCluster => "it is not a management cluster".to_owned(),
            Fate::SameAs(other) => format!("it leads to the same server as {other}"),
        };
        ui::note(format_args!("skipped context {context}: {reason}"));
        omissions.skipped_contexts.push(LeftOut { context, reason });
    }
    if !readings.is_empty() {
        return Ok(readings);
    }
    omissions.gaps().for_each(ui::note);
    let mut failure =
        Failure::bad_input("no context led to a management cluster that could be read");
    failure.exit = exit;
    Err(failure)
}
