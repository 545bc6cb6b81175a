//! `explain`, `unstick --dry-run` and `status`, side by side with kubectl.

use std::path::Path;

use anyhow::{Result, ensure};
use downshift_lab::{Cluster, Object, Outcome, Request};

use super::meter::{Meter, Run};
use super::table::{Table, Unit};
use super::{Bench, reads};

const CLUSTERS: &str = "get hostedclusters -A -o json";
const CLUSTERS_AND_POOLS: &str = "get hostedclusters,nodepools -A -o json";

#[derive(Clone, Copy, PartialEq)]
enum Command {
    Explain,
    Unstick,
    Status,
}

impl Command {
    fn line(self, namespace: &str, name: &str) -> String {
        match self {
            Self::Explain => format!("explain {name} -o json"),
            Self::Unstick => {
                format!("unstick {namespace}/{name} --dry-run --azure-creds azure-creds.json")
            }
            Self::Status => "status -o json".to_owned(),
        }
    }

    /// The stuck clusters that it is about.
    fn subjects(self, stuck: &[Cluster]) -> &[Cluster] {
        match self {
            Self::Status => stuck,
            _ => &stuck[..1],
        }
    }

    fn is_right(self, outcome: &Outcome, stuck: &[Cluster]) -> bool {
        if self == Self::Unstick {
            return outcome.stdout.contains(&stuck[0].name);
        }
        let report = outcome.json();
        let found = report.items("/clusters").iter();
        let gated = found.filter(|it| it.text("/causes/0/code") == "ProviderGated");
        gated.count() == self.subjects(stuck).len()
    }
}

impl Bench<'_> {
    pub(super) fn reading(&mut self, stuck: &[Cluster]) -> Result<()> {
        let (args, meter) = (self.args, Meter::new(self.scene)?);
        let own_kubectl = self.scene.bin_dir().join("kubectl");
        let kubectl = |line: &str| {
            let program = args.kubectl.as_ref().unwrap_or(&own_kubectl);
            let run = meter.run(program, &format!("{line} --cache-dir kubectl-cache"))?;
            let listed = run.outcome.stdout.matches(r#""infraID":"#).count();
            ensure!(listed == args.clusters, "kubectl listed {listed} clusters");
            Ok(run)
        };
        let downshift = |program: &Path, command: Command| {
            let run = meter.run(program, &command.line(&stuck[0].namespace, &stuck[0].name))?;
            let is_right = command.is_right(&run.outcome, stuck);
            ensure!(is_right, "a wrong result: {}", run.outcome);
            Ok(run)
        };

        self.estate.say("timing the commands");
        // Fills its discovery cache.
        kubectl(CLUSTERS)?;
        let [mut explain, mut unstick, mut status, mut one, mut both] = [(); 5].map(|()| vec![]);
        for _ in 0..args.runs {
            one.push(kubectl(CLUSTERS)?);
            explain.push(downshift(&self.program, Command::Explain)?);
            unstick.push(downshift(&self.program, Command::Unstick)?);
            both.push(kubectl(CLUSTERS_AND_POOLS)?);
            status.push(downshift(&self.program, Command::Status)?);
        }
        for (command, runs, line, rival) in [
            (Command::Explain, &explain, CLUSTERS, &one),
            (Command::Unstick, &unstick, CLUSTERS, &one),
            (Command::Status, &status, CLUSTERS_AND_POOLS, &both),
        ] {
            let before = args.before.as_ref().map(|old| downshift(old, command));
            let before = Vec::from_iter(before.transpose()?);
            let kubectl = format!("`kubectl {line}`");
            let mut columns = vec![("downshift", &runs[..]), (&kubectl, &rival[..])];
            columns.extend((!before.is_empty()).then_some(("Before", &before[..])));
            self.compare(command, &columns, stuck)?;
        }
        Ok(())
    }

    /// The second column is kubectl's.
    fn compare(
        &mut self,
        command: Command,
        columns: &[(&str, &[Run])],
        stuck: &[Cluster],
    ) -> Result<()> {
        let log = self.scene.requests();
        let runs = Vec::from_iter(columns.iter().map(|it| it.1));
        let mut requests = runs
            .iter()
            .copied()
            .flatten()
            .flat_map(|it| it.requests(&log));
        ensure!(!requests.any(Request::is_write), "a reading command wrote");
        let each = |figure: &dyn Fn(&Run) -> f64, pick: fn(Vec<f64>) -> f64| {
            let picked = runs.iter().map(|it| pick(it.iter().map(figure).collect()));
            Vec::from_iter(picked)
        };
        let count = |counts: &dyn Fn(&Request) -> bool, pick| {
            let counted = |run: &Run| run.requests(&log).filter(|it| counts(it)).count() as f64;
            each(&counted, pick)
        };
        let is_status = command == Command::Status;
        let line = command
            .line("NAMESPACE", "ONE")
            .replace(" --azure-creds azure-creds.json", "");
        let title = format!("`{line}` among {}", self.estate.title(stuck.len()));
        let mut table = Table::new(&title, &Vec::from_iter(columns.iter().map(|it| it.0)));

        let seconds = each(&|it| it.seconds, median);
        table.row("Time", Unit::Seconds, &seconds, None);
        let ratios = Vec::from_iter(seconds.iter().map(|it| it / seconds[1]));
        let target = match command {
            Command::Explain => Some(1.5),
            Command::Unstick => None,
            Command::Status => Some(2.),
        };
        table.row("Ratio to kubectl", Unit::Times, &ratios, target);
        table.row("Requests", Unit::Count, &count(&|_| true, median), None);
        let megabytes = each(&|it| it.bytes as f64 / 1e6, median);
        table.row("Downloaded", Unit::Megabytes, &megabytes, None);
        let is_foreign = |it: &Request| reads::is_foreign(it, command.subjects(stuck));
        let foreign = count(&is_foreign, most);
        if is_status {
            table.row("Reads of live control planes", Unit::Count, &foreign, None);
            let what = "Of those, cluster-wide lists that thinning makes quicker";
            let flattered = count(&reads::is_flattered, most);
            table.row(what, Unit::Count, &flattered, Some(0.));
        } else {
            let what = "Reads of other control planes";
            table.row(what, Unit::Count, &foreign, Some(0.));
        }
        let peak = each(&|it| it.memory.peak, most);
        let target = is_status.then_some(60.);
        table.row("Peak memory", Unit::Mebibytes, &peak, target);
        let anonymous = each(&|it| it.memory.anonymous, most);
        table.row("Of that, anonymous", Unit::Mebibytes, &anonymous, None);
        self.print(&table);
        reads::show(runs[0][0].requests(&log).filter(|it| is_foreign(it)));
        Ok(())
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn most(values: Vec<f64>) -> f64 {
    values.into_iter().fold(0., f64::max)
}
