use downshift_core::model::Identity;
use downshift_core::view::View;

use crate::above::Survey;
use crate::args::{
    CloudArgs, HandoverArgs, KubeArgs, LadderArgs, ScopeArgs, cluster_word, keep_named, one_cluster,
};
use crate::batch::{Batch, Chosen};
use crate::engine::{Clouds, Known, known_clusters};
use crate::exit::{Failure, Result};
use crate::hub::HubArgs;
use crate::procedure::{Procedure, ProcedureArgs};
use crate::report::Command;
use crate::{handover, ui};

/// Finish the deletion of clusters that are already deleting
///
/// Each blocker gets the mildest remedy that can work: wait, repair the controller, do its work, or
/// with --force strip its finalizer. This never starts a deletion and never deletes a resource group.
/// One that is stuck above a HostedCluster that is not yet deleting takes its NAME and --force.
/// With a NAME it does not ask before it starts.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The HostedClusters to finish, each by name, NAMESPACE/NAME, infraID, cluster id or control-plane namespace
    #[arg(value_name = "NAME", required_unless_present_any = ["all", "selector"], value_parser = cluster_word)]
    names: Vec<String>,
    /// Every cluster that is deleting
    #[arg(long, conflicts_with = "names")]
    all: bool,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    procedure: ProcedureArgs,
    #[command(flatten)]
    ladder: LadderArgs,
    #[command(flatten)]
    handover: HandoverArgs,
    #[command(flatten)]
    cloud: CloudArgs,
    #[command(flatten)]
    kube: KubeArgs,
    #[command(flatten)]
    hub: HubArgs,
}

pub async fn run(args: Args) -> Result {
    let hands_over = args.handover.keep_cloud_resources;
    let command = match hands_over {
        true => Command::UnstickCopy,
        false => Command::Unstick,
    };
    let procedure = Procedure::new(command, &args.procedure)?;
    let clouds = match hands_over {
        true if args.names.is_empty() => {
            return Err(Failure::bad_input(
                "--keep-cloud-resources needs the NAME of each cluster, since it would leak the resources of one that has no other copy",
            ));
        }
        true => handover::check_flags(&args.ladder, &[]).map(|()| Clouds::new(None))?,
        false => args.cloud.load()?,
    };
    let kube = args.kube.connect().await?;
    let hub = args.hub.connect(&args.kube, &kube).await?;
    let scope = args.scope.resolve(&kube, None).await?;
    let chosen = match args.names.is_empty() {
        true => Chosen::InBulk,
        false => Chosen::ByName,
    };
    let mut batch = Batch::start(kube, &args.kube.ledger, clouds, &args.ladder, chosen).await?;
    let unsought = batch
        .seek(&args.names, args.scope.namespace.as_deref())
        .await?;
    let mut known = known_clusters(&batch.engine.fleet.inventory(), &batch.records);
    known.retain(|(cluster, _)| {
        let is_gone = || View::new(&batch.engine.fleet.inventory(), cluster).is_gone();
        match batch.record_of(cluster) {
            Some(record) if is_gone() => scope.includes_record(record),
            _ => scope.includes(&cluster.name),
        }
    });
    let survey = Survey::take(hub, &batch).await?;
    let has_no_namespace = |it: &Identity| it.name.namespace.is_empty() && chosen == Chosen::ByName;
    let left_above = survey
        .leftovers()
        .iter()
        .filter(|it| scope.includes(&it.name) || has_no_namespace(it));
    let left_above = left_above.filter(|_| !hands_over);
    known.extend(left_above.map(|it| (it.clone(), Known::OnlyAbove)));
    let mut named = Vec::new();
    for word in &args.names {
        let mut meant = Vec::from_iter(known.iter().map(|(cluster, _)| cluster));
        keep_named(&mut meant, word, &batch.engine.fleet.inventory(), |it| it);
        if meant.is_empty() {
            meant = survey.named(known.iter().map(|(cluster, _)| cluster), word);
        }
        match one_cluster(word, meant.iter().map(|it| &it.name))? {
            Some(name) => named.push(name.clone()),
            None if let Some(why) = &unsought => {
                return Err(Failure::failed(format_args!(
                    "{word}: no such HostedCluster, but downshift {why}"
                )));
            }
            None => ui::note(format_args!(
                "{word}: no such HostedCluster, and nothing is left of one"
            )),
        }
    }
    if chosen == Chosen::ByName {
        batch.cover(&named).await?;
    }
    let is_passed_over = |known: Known| matches!(known, Known::Live | Known::OnlyAbove);
    let others = known
        .iter()
        .filter(|it| chosen == Chosen::InBulk && is_passed_over(it.1));
    survey.pass_over(&mut batch, others.map(|it| args.ladder.job(it.0.clone())));
    let wanted = known.into_iter().filter(|(cluster, known)| match chosen {
        Chosen::ByName => named.contains(&cluster.name),
        Chosen::InBulk => !is_passed_over(*known),
    });
    let (unproved, wanted): (Vec<_>, Vec<_>) =
        wanted.partition(|(_, known)| chosen == Chosen::InBulk && *known == Known::ByLeftovers);

    let jobs = wanted.into_iter().map(|(it, _)| args.ladder.job(it));
    let jobs = Vec::from_iter(jobs);
    if hands_over {
        survey.warn(&batch, &jobs);
        return handover::run(&batch, jobs, &procedure).await;
    }
    let jobs = survey.take_on(&mut batch, jobs, chosen)?;
    batch.admit(jobs, procedure.is_dry_run()).await?;
    for (cluster, _) in unproved {
        batch.skip(cluster, "its HostedCluster went before downshift saw it deleting; name it to remove what is left".to_owned());
    }
    batch.see_through(&procedure).await
}
