//! The figures as Markdown, with a column for each scenario.

use super::figures::{Baseline, Figures, Measured, TARGET, Tally, grouped, span, total};

/// What HyperShift's CI gives each cluster.
const CI_GRACE: f64 = 20.0 * 60.0;

struct Table<'a> {
    scenarios: &'a [Measured],
    text: String,
}

impl Table<'_> {
    fn start(&mut self, heading: &str) {
        self.text += "\n";
        self.row(heading, |it| it.title.clone());
        self.text += &format!("|---|{}\n", "--:|".repeat(self.scenarios.len()));
    }

    fn row(&mut self, label: &str, cell: impl Fn(&Measured) -> String) {
        let cells = Vec::from_iter(self.scenarios.iter().map(cell));
        self.text += &format!("| {label} | {} |\n", cells.join(" | "));
    }

    fn baseline(&mut self, label: &str, cell: impl Fn(&Baseline) -> String) {
        self.row(label, |it| {
            it.baseline.as_ref().map_or("not run".into(), &cell)
        });
    }

    fn times(&mut self, grace: u16) {
        let scaled = |it: &Baseline| if it.is_scaled { " (scaled)" } else { "" };
        self.start("Time");
        self.row("**downshift**", |it| format!("**{}**", span(it.seconds)));
        self.row("Floor", |it| span(it.floor.seconds()));
        self.row(&format!("Ratio to the floor (target {TARGET})"), |it| {
            let verdict = if it.ratio() > TARGET { " (missed)" } else { "" };
            format!("{:.2}{verdict}", it.ratio())
        });
        self.row("429s (target 0)", |it| grouped(it.throttled));
        self.row("Cloud resources leaked", |it| grouped(it.leaked));
        self.baseline(&format!("**Baseline**, {grace} s of grace"), |it| {
            span(it.seconds) + scaled(it)
        });
        self.baseline("With CI's 20 minutes of grace", |it| {
            let longer = (CI_GRACE - f64::from(grace)) * it.forced as f64;
            span(it.seconds + longer) + " (scaled)"
        });
        self.baseline("Cloud resources leaked", |it| {
            grouped(it.leaked) + scaled(it)
        });
        self.baseline("As run: clusters; time; leaked", |it| {
            let (time, leaked) = (span(it.seconds_run), grouped(it.leaked_run));
            format!("{}; {time}; {leaked}", it.clusters_run)
        });
    }

    fn floors(&mut self) {
        self.start("Floor");
        self.row("Least reads; deletes", |it| {
            let counts = [it.floor.reads, it.floor.deletes].map(|count| grouped(count as usize));
            counts.join("; ")
        });
        self.row("Namespace controller, measured: one; all", |it| {
            let times = [it.floor.one_namespace, it.floor.all_namespaces];
            times.map(span).join("; ")
        });
        let mut bound = |label, of: fn(&Measured) -> f64| {
            self.row(label, |it| match of(it) {
                seconds if seconds < it.floor.seconds() => span(seconds),
                seconds => format!("**{}**", span(seconds)),
            });
        };
        bound("Latency", |it| it.floor.latency);
        bound("Quotas", |it| it.floor.quotas);
        bound("Last namespace", |it| it.floor.last_namespace);
        bound("Every namespace", |it| it.floor.every_namespace);
    }

    fn costs(&mut self) {
        let objects = |it: &Measured| (it.kubernetes_objects + it.cloud_resources) as f64;
        let each = |tally: &Tally, count: usize| {
            let requests = total(tally);
            let share = requests as f64 / count as f64;
            format!("{} ({share:.2})", grouped(requests))
        };
        self.start("Cost");
        self.row("Objects: in Kubernetes; in Azure", |it| {
            let counts = [it.kubernetes_objects, it.cloud_resources];
            counts.map(grouped).join("; ")
        });
        self.row("Requests to the API server (per object there)", |it| {
            each(&it.kubernetes_requests, it.kubernetes_objects)
        });
        self.row("Requests to Azure (per object there)", |it| {
            each(&it.azure_requests, it.cloud_resources)
        });
        self.row("CPU time (per object)", |it| {
            let share = 1e3 * it.cpu_seconds / objects(it);
            format!("{} ({share:.1} ms)", span(it.cpu_seconds))
        });
        self.row("Peak memory (per object)", |it| {
            let kibibytes = it.peak_memory_bytes as f64 / 1024.0;
            let (whole, share) = (kibibytes / 1024.0, kibibytes / objects(it));
            format!("{whole:.1} MiB ({share:.1} KiB)")
        });
        self.row("The lab's CPU time", |it| {
            span(it.lab_cpu_seconds.values().sum())
        });
        self.row("Other processes' CPU time", |it| span(it.other_cpu_seconds));
    }
}

pub fn render(figures: &Figures) -> String {
    let build = if figures.debug_build {
        ", from a debug build"
    } else {
        ""
    };
    let mut table = Table {
        scenarios: &figures.scenarios,
        text: format!(
            "One run of {} on {}{build}.\n",
            span(figures.seconds),
            figures.hardware
        ),
    };
    if !figures.scenarios.is_empty() {
        table.times(figures.grace);
        table.floors();
        table.costs();
    }
    table.text
}
