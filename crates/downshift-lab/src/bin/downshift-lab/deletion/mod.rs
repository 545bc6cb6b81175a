//! The benchmark of deletion: downshift, between the serial baseline and the floor.
//!
//! A first lab builds one specimen of each shape of cluster, and runs the baseline on copies of
//! them. Each scenario then has a fresh lab to itself, filled with more copies.

mod baseline;
mod cpu;
mod figures;
mod floor;
mod measure;
mod plot;
mod scenario;
mod tables;
pub mod traffic;

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;

use self::baseline::Workshop;
use self::figures::Figures;
use self::measure::Stage;
use self::scenario::Scenario;
use crate::setup::Setup;

/// Azure, whose groups take minutes, asks for 15 s.
const GROUP_RETRY_AFTER: u32 = 1;
const PLOT: &str = "![The times of downshift, the floor and the baseline](benchmarks.svg)";

#[derive(Parser, PartialEq)]
#[command(about = None, long_about = None)]
pub struct Options {
    /// fleet:CLUSTERS, or one cluster with its group doomed:MACHINES or in a customer:MACHINES group
    #[arg(
        long,
        value_name = "KIND:SIZE",
        value_delimiter = ',',
        default_value = "fleet:27,fleet:270,doomed:500,customer:500"
    )]
    scenarios: Vec<Scenario>,
    /// The grace period before force, for downshift and the baseline alike
    #[arg(long, default_value_t = 20, value_name = "SECONDS")]
    grace: u16,
    /// When a run of downshift is killed and counted as a miss
    #[arg(long, default_value_t = 300, value_name = "SECONDS")]
    time_limit: u16,
    /// Leave out the baseline, which mostly waits
    #[arg(long, conflicts_with = "publish")]
    no_baseline: bool,
    /// Where the figures, the plot and each run's log of requests go [default: bench-report, beside this program]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Also put the figures and the plot in this directory, and the tables in its benchmarks.md
    #[arg(long, value_name = "DIR")]
    publish: Option<PathBuf>,
    /// Measure nothing, and make the tables and the plot from an earlier benchmarks.json
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
}

impl Options {
    pub fn is_default(&self) -> bool {
        *self == Self::parse_from(["bench"])
    }

    fn grace(&self) -> Duration {
        Duration::from_secs(self.grace.into())
    }
}

pub fn run(setup: &Setup, options: &Options) -> Result<()> {
    let out = match &options.out {
        Some(directory) => directory.clone(),
        None => std::env::current_exe()?.with_file_name("bench-report"),
    };
    fs::create_dir_all(&out).with_context(|| format!("cannot create {}", out.display()))?;
    if let Some(docs) = &options.publish {
        // Better to hear of a wrong directory now than after the run.
        page_with(docs, "")?;
    }
    let figures = match &options.from {
        Some(file) => serde_json::from_str(&read(file)?)
            .with_context(|| format!("{} is not a benchmarks.json", file.display()))?,
        None => measure_all(setup, options, &out)?,
    };

    let tables = tables::render(&figures);
    print!("{tables}");
    save(&figures, &out)?;
    write(&out.join("tables.md"), &tables)?;
    eprintln!("lab: the figures are in {}", out.display());
    if let Some(docs) = &options.publish {
        ensure!(
            figures.failures.is_empty(),
            "nothing was published, since a part failed: {}",
            figures.failures.join("; ")
        );
        save(&figures, docs)?;
        let page = page_with(docs, &format!("{PLOT}\n\n{tables}"))?;
        write(&docs.join("benchmarks.md"), &page)?;
    }
    let misses = [figures.failures.clone(), figures.missed_targets()].concat();
    ensure!(misses.is_empty(), "missed: {}", misses.join("; "));
    Ok(())
}

fn measure_all(setup: &Setup, options: &Options, out: &Path) -> Result<Figures> {
    let program = setup.built_product()?;
    let started = Instant::now();
    let mut figures = Figures::new(options.grace);
    // The largest fleet is the slowest to set up, so it is set up while the baseline waits.
    let mut order = Vec::from_iter(options.scenarios.iter().copied());
    order.sort_by_key(|scenario| std::cmp::Reverse(scenario.shapes().len()));

    let (workshop, snapshots) = guarded(|| Workshop::open(setup, options))?;
    let (mut workshop, mut turns) = (Some(workshop), Vec::new());
    for scenario in order {
        let stage = guarded(|| Stage::set(setup, scenario, &snapshots));
        // From here on, only the lab that is being measured runs.
        if let Some(workshop) = workshop.take() {
            match workshop.close() {
                Ok(done) => turns = done,
                Err(error) => figures.failures.push(format!("the baseline: {error:#}")),
            }
        }
        match stage.and_then(|stage| guarded(|| stage.measure(&program, options, out))) {
            Ok(mut measured) => {
                measured.baseline = baseline::scale(&turns, &scenario.shapes());
                figures.scenarios.push(measured);
            }
            Err(error) => figures.failures.push(format!("{scenario}: {error:#}")),
        }
        eprintln!("lab: {:.0?} so far", started.elapsed());
    }
    let place = |name: &str| (options.scenarios.iter()).position(|it| it.to_string() == name);
    figures.scenarios.sort_by_key(|it| place(&it.scenario));
    figures.seconds = started.elapsed().as_secs_f64();
    Ok(figures)
}

/// The lab panics when one of its waits runs out. That ends the part, and not the whole run.
pub fn guarded<T>(part: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(part)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str);
        let cause = message.and_then(|text| text.lines().next());
        Err(anyhow!("{}", cause.unwrap_or("the lab gave up")))
    })
}

fn save(figures: &Figures, directory: &Path) -> Result<()> {
    let json = serde_json::to_string_pretty(figures)? + "\n";
    write(&directory.join("benchmarks.json"), &json)?;
    write(&directory.join("benchmarks.svg"), &plot::render(figures))
}

/// The directory's benchmarks.md, with `tables` in place of its present ones.
fn page_with(docs: &Path, tables: &str) -> Result<String> {
    const START: &str = "<!-- `bench --publish` writes from here -->";
    const END: &str = "<!-- to here -->";
    let path = docs.join("benchmarks.md");
    let page = read(&path)?;
    let (before, after) = (page.split_once(START))
        .and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)))
        .with_context(|| format!("{} lacks the lines {START} and {END}", path.display()))?;
    Ok(format!("{before}{START}\n\n{tables}\n{END}{after}"))
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}
