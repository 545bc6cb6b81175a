//! The benchmark of the sweeps. Its three runs mostly wait for Azure's quotas, so they go side by
//! side, each in a subscription of its own.

use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use downshift_lab::emulator::{Method, When};
use downshift_lab::{ClusterSpec, DNS_GROUP, DNS_ZONE, Object, Outcome, Scene, Signal};
use jiff::Timestamp;

use crate::fleet;
use crate::setup::Setup;

const DAY: Duration = Duration::from_hours(24);
const PATIENCE: Duration = Duration::from_mins(30);
/// The emulator's quotas, which are Azure's.
const DELETE_BURST: f64 = 200.0;
const DELETES_A_SECOND: f64 = 10.0;
const RECORDS_A_MINUTE: usize = 200;

#[derive(clap::Args)]
pub struct Args {
    /// How many orphaned groups there are
    #[arg(long, default_value_t = 1_000)]
    groups: usize,
    /// How many orphaned DNS records there are
    #[arg(long, default_value_t = 10_000)]
    records: usize,
    /// For how many of the zone's one-minute windows records are deleted
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..))]
    minutes: u8,
}

struct Figure {
    what: String,
    value: String,
    target: &'static str,
    met: bool,
}

impl Figure {
    fn rate(what: String, share: f64) -> Self {
        Self {
            what,
            value: format!("{:.1}% of the quota", 100.0 * share),
            target: "at least 90%",
            met: share >= 0.9,
        }
    }
}

/// A subscription with one live cluster and this much litter, rounded up to whole clusters.
struct Site<'a> {
    scene: Scene,
    program: &'a Path,
    live: Vec<String>,
    groups: usize,
    records: usize,
}

impl<'a> Site<'a> {
    fn new(scene: Scene, program: &'a Path, groups: usize, records: usize) -> Self {
        let name = |job| format!("upgrade-{}", fleet::key(job));
        let live = ClusterSpec::new(name(usize::MAX)).dns_records();
        let live = scene.create(live).resources().to_vec();
        let (groups, records) = (groups.div_ceil(3), records.div_ceil(3));
        (0..groups).for_each(|job| drop(scene.orphan_groups(&name(job), DAY)));
        (0..records).for_each(|job| drop(scene.orphan_records(&name(job))));
        (scene.azure()).configure(|settings| settings.group_retry_after = Some(15));
        Self {
            scene,
            program,
            live: live.into_iter().map(|resource| resource.id).collect(),
            groups: 3 * groups,
            records: 3 * records,
        }
    }

    fn spawn(&self, flags: &str) -> downshift_lab::Running {
        self.scene.product(self.program).timeout(PATIENCE).spawn(&format!(
            "{} --preset hypershift-ci --dns-zone {DNS_GROUP}/{DNS_ZONE} --report report -o json {flags}",
            fleet::deprovision()
        ))
    }

    /// When each deletion was accepted, and how many requests were throttled.
    fn deletions(&self) -> Result<(Vec<Timestamp>, usize)> {
        let is_intact = self.live.iter().all(|id| self.scene.azure().exists(id));
        ensure!(is_intact, "the live cluster lost a resource");
        let requests = self.scene.cloud_requests();
        let accepted = (requests.iter())
            .filter(|it| it.method == Method::DELETE && it.status.is_some_and(|code| code < 300));
        let throttled = requests.iter().filter(|it| it.status == Some(429)).count();
        Ok((accepted.map(|it| it.time).collect(), throttled))
    }

    fn decide(&self) -> Result<Vec<Figure>> {
        let outcome = self.spawn("--dry-run").wait();
        let doomed = count(&outcome, "WouldDelete")?;
        ensure!(
            doomed == self.groups + self.records,
            "it would delete {doomed}"
        );
        let what = format!("{} groups and {} records", self.groups, self.records);
        let (cpu, memory) = (
            outcome.cpu_time.as_secs_f64(),
            outcome.peak_memory as f64 / 1_048_576.0,
        );
        Ok(vec![
            Figure {
                what: format!(
                    "Deciding on {what}, in {:.0} s",
                    outcome.wall_time.as_secs_f64()
                ),
                value: format!("{cpu:.2} s of CPU"),
                target: "under 2 s",
                met: cpu < 2.0,
            },
            Figure {
                what: "The same run's peak RSS, with its reports".to_owned(),
                value: format!("{memory:.1} MiB"),
                target: "under 60 MiB",
                met: memory < 60.0,
            },
        ])
    }

    /// From the first deletion to the last, against a bucket that starts full.
    fn delete_groups(&self) -> Result<Vec<Figure>> {
        let deleted = count(&self.spawn("").wait(), "Deleted")?;
        ensure!(deleted == self.groups, "it deleted {deleted} groups");
        let (times, throttled) = self.deletions()?;
        let (first, last) = times
            .first()
            .zip(times.last())
            .context("no group was deleted")?;
        let seconds = last.duration_since(*first).as_secs_f64();
        let what = format!("Deleting {deleted} groups, in {seconds:.0} s, {throttled} throttled");
        let allowed = DELETE_BURST + DELETES_A_SECOND * seconds;
        Ok(vec![Figure::rate(what, deleted as f64 / allowed)])
    }

    /// From the first deletion to the first one of the window after the last.
    fn delete_records(&self, minutes: u8) -> Result<Vec<Figure>> {
        let wanted = RECORDS_A_MINUTE * usize::from(minutes);
        let deletions = self.scene.azure().after(When::delete("/dnsZones/"), || {});
        let (running, started) = (self.spawn(""), std::time::Instant::now());
        while deletions.hits() <= wanted
            && running.stdout().is_empty()
            && started.elapsed() < PATIENCE
        {
            thread::sleep(Duration::from_millis(200));
        }
        running.signal(Signal::TERM);
        let outcome = running.wait();
        let (times, throttled) = self.deletions()?;
        let next = times
            .get(wanted)
            .with_context(|| format!("it stopped early: {}", outcome.stderr))?;
        let seconds = next.duration_since(times[0]).as_secs_f64();
        let what = format!(
            "Deleting {wanted} of {} records, in {seconds:.0} s, {throttled} throttled",
            self.records
        );
        Ok(vec![Figure::rate(
            what,
            60.0 * f64::from(minutes) / seconds,
        )])
    }
}

fn count(outcome: &Outcome, wanted: &str) -> Result<usize> {
    ensure!(
        outcome.code == Some(0),
        "downshift failed: {}",
        outcome.stderr
    );
    let report = outcome.json();
    let items = report
        .items("/phases")
        .iter()
        .flat_map(|it| it.items("/items"));
    Ok(items.filter(|item| item["outcome"] == wanted).count())
}

pub fn run(setup: &Setup, args: &Args) -> Result<()> {
    ensure!(
        args.records > RECORDS_A_MINUTE * usize::from(args.minutes),
        "--records must exceed {RECORDS_A_MINUTE} for each of --minutes"
    );
    let program = setup.built_product()?;
    let lab = setup.scene()?;
    eprintln!("lab: littering three subscriptions");
    let [both, groups, records] = [
        (args.groups, args.records),
        (args.groups, 0),
        (0, args.records),
    ]
    .map(|(groups, records)| Site::new(lab.scene(), &program, groups, records));
    eprintln!("lab: running downshift, for about three minutes");
    let measured = thread::scope(|scope| {
        [
            scope.spawn(|| both.decide()),
            scope.spawn(|| groups.delete_groups()),
            scope.spawn(|| records.delete_records(args.minutes)),
        ]
        .map(|run| {
            run.join()
                .unwrap_or_else(|_| Err(anyhow!("a run panicked")))
        })
    });
    for figures in measured {
        for Figure {
            what,
            value,
            target,
            met,
        } in figures?
        {
            let verdict = if met { "met" } else { "MISSED" };
            println!("{what}: {value} (target {target}: {verdict})");
        }
    }
    Ok(())
}
