//! The benchmark of `leaks scan`: a subscription in which nearly everything has leaked.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use downshift_lab::emulator::{Existing, Kind, Method, Record, Resource, Role, Subscription};
use downshift_lab::{DNS_ZONE, Scene};

use crate::fleet;
use crate::setup::Setup;

const MACHINES: usize = 10;
/// The emulator's one VM size.
const VCPUS: usize = 4;
const MONTH: Duration = Duration::from_hours(30 * 24);
/// The emulator's read quota, which is Azure's.
const READ_BURST: f64 = 250.0;
const READS_A_SECOND: f64 = 25.0;
const TARGET_RATIO: f64 = 1.25;
const TARGET_MEBIBYTES: f64 = 100.0;
/// The size that the targets are set for. In a smaller run, starting up is much of the time.
const TARGET_SIZE: usize = 50_000;

/// Entries on a page, and the latency of a request. The first is bound by latency, and the second,
/// at full size, by the quota.
const PACES: [(usize, Duration); 2] = [
    (1_000, Duration::from_millis(500)),
    (100, Duration::from_millis(25)),
];

#[derive(clap::Args)]
pub struct Args {
    /// The sizes of the subscriptions, in groups and resources
    #[arg(long, value_delimiter = ',', default_value = "5000,50000", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    resources: Vec<u32>,
}

/// Adds one cluster's remains, named and tagged as the lab's clusters are. One in ten is in a
/// customer's group, and one in ten is plain Cluster API's. Returns whether it is HyperShift's.
fn add_cluster(azure: &Subscription, zone: &str, job: usize) -> bool {
    let (name, is_hosted) = (format!("upgrade-{}", fleet::key(job)), job % 10 != 9);
    let infra_id = format!("{name}-{}", &fleet::key(job + 1)[..5]);
    let add = |resource: Resource| azure.add(resource.aged(MONTH));
    let [main, vnet, nsg] = ["", "vnet-", "nsg-"].map(|role| match job % 10 {
        8 => "customer".to_owned(),
        9 => infra_id.clone(),
        _ => format!("{name}-{role}{infra_id}"),
    });
    let provider = "sigs.k8s.io_cluster-api-provider-azure";
    let owned = |resource: Resource| {
        (resource.tag(format!("{provider}_cluster_{infra_id}"), "owned"))
            .tag(format!("kubernetes.io_cluster_{infra_id}"), "owned")
            .tag(format!("{provider}_role"), "node")
    };
    if is_hosted {
        add(Resource::vnet(&vnet, &format!("{name}-{infra_id}")));
        add(Resource::nsg(&nsg, &format!("{name}-{infra_id}-nsg")));
        add(Resource::public_ip(&main, &infra_id));
        add(Resource::load_balancer(&main, &infra_id));
        add(Resource::private_dns_zone(
            &main,
            &format!("{name}.{DNS_ZONE}"),
        ));
        let address = format!("198.18.{}.{}", job / 256, job % 256);
        let wildcard = Resource::record(zone, &format!("*.apps.{name}"), Record::A(&address));
        add(wildcard.tag(format!("kubernetes.io_cluster.{infra_id}"), "owned"));
        add(Resource::public_ip(&main, &format!("{infra_id}-router"))
            .property("ipAddress", address)
            .tag("k8s-azure-service", "openshift-ingress/router-default")
            .tag("k8s-azure-cluster-name", &infra_id));
    } else {
        add(owned(Resource::vnet(&main, &format!("{infra_id}-vnet"))));
    }
    for machine in 0..MACHINES {
        let vm = format!("{name}-workers-{machine}");
        let volume = Resource::disk(&main, &format!("pvc-{}", uuid::Uuid::new_v4()));
        let volume = add(volume.tag("k8s-azure-created-by", "kubernetes-azure-dd"));
        let nic = add(owned(Resource::nic(&main, &format!("{vm}-nic"))));
        let disk = add(Resource::disk(&main, &format!("{vm}_OSDisk")));
        add(owned(Resource::vm(&main, &vm))
            .os_disk(&disk)
            .uses(&nic)
            .uses(&volume));
    }
    is_hosted
}

/// How many groups, top-level resources and records there are of each kind.
struct Census(BTreeMap<Kind, usize>);

impl Census {
    fn of(all: &[Existing]) -> Self {
        let mut counts = BTreeMap::new();
        let is_listed = |it: &&Existing| it.kind == Kind::Record || it.id.matches('/').count() <= 8;
        for it in all
            .iter()
            .filter(is_listed)
            .filter(|it| it.kind != Kind::RoleAssignment)
        {
            *counts.entry(it.kind).or_default() += 1;
        }
        Self(counts)
    }

    fn count(&self, kind: Kind) -> usize {
        self.0.get(&kind).copied().unwrap_or_default()
    }

    fn size(&self) -> usize {
        self.0.values().sum::<usize>() - self.count(Kind::Record)
    }

    /// The fewest requests that give every figure, and the seconds that they must take. A page's
    /// link is in the page before, so each list is a chain.
    fn floor(&self, (page, latency): (usize, Duration)) -> (usize, f64) {
        let pages = |entries: usize| entries.div_ceil(page).max(1);
        let of = |kind| pages(self.count(kind));
        let chains = [
            pages(self.size() - self.count(Kind::Group)),
            of(Kind::Group),
            // The VMs and then their region's sizes; their power states.
            of(Kind::Vm) + 1,
            of(Kind::Vm),
            of(Kind::Disk),
            of(Kind::PublicIp),
            of(Kind::DnsZone) + of(Kind::Record),
            // That the caller may read the whole subscription.
            1,
        ];
        let (requests, longest) = (chains.iter().sum(), chains.iter().max().unwrap_or(&0));
        let by_quota = (requests as f64 - READ_BURST) / READS_A_SECOND;
        (
            requests,
            by_quota.max(*longest as f64 * latency.as_secs_f64()),
        )
    }
}

struct Site {
    scene: Scene,
    census: Census,
    leaked: usize,
}

impl Site {
    fn new(scene: Scene, size: usize) -> Self {
        eprintln!("lab: creating {size} resources");
        scene.create_all(fleet::healthy(1_000_000).map(|spec| spec.pools(0)));
        let (azure, zone, mut leaked) = (scene.azure(), scene.dns_zone(), 0);
        let (mut jobs, mut census) = (0.., Census::of(&azure.snapshot()));
        while census.size() < size {
            // No cluster has more than 50.
            for job in jobs.by_ref().take((size - census.size()).div_ceil(50)) {
                leaked += usize::from(add_cluster(azure, &zone, job));
            }
            census = Census::of(&azure.snapshot());
        }
        Self {
            scene,
            census,
            leaked,
        }
    }

    /// A row of the table, and whether it meets the targets.
    fn measure(&self, program: &Path, pace: (usize, Duration)) -> Result<(String, bool)> {
        let (azure, (page, latency)) = (self.scene.azure(), pace);
        azure.configure(|it| (it.page_size, it.latency.request) = pace);
        // Each principal has a quota of its own, so every run starts with a full one.
        let (reader, earlier) = (azure.principal("reader"), azure.journal().len());
        azure.grant(&reader, Role::Reader, &azure.scope());
        (self.scene).write_file("reader.json", azure.credentials_json(&reader));
        let downshift = self.scene.product(program).timeout(Duration::from_mins(15));
        let running = downshift.spawn("leaks scan --azure-creds reader.json -o json");
        // The peak comes in the last moments, which `wait` would not sample.
        let (mut peak, started) = (0, std::time::Instant::now());
        while !running.has_ended() && started.elapsed() < Duration::from_mins(15) {
            peak = running.peak_memory().max(peak);
            std::thread::sleep(Duration::from_millis(5));
        }
        let outcome = running.wait();
        ensure!(
            outcome.code == Some(0),
            "the scan failed: {}",
            outcome.stderr
        );
        let totals = outcome.json()["totals"].take();
        ensure!(
            totals["clusters"] == self.leaked
                && totals["runningVCPUs"] == self.leaked * MACHINES * VCPUS,
            "{} clusters had leaked, and it found {totals}",
            self.leaked
        );
        let requests = azure.journal().split_off(earlier);
        let is_list = |path: &str| path.matches('/').count() % 2 == 1;
        ensure!(
            requests
                .iter()
                .all(|it| it.method == Method::GET && is_list(&it.path)),
            "it made a request that is no list"
        );
        let throttled = requests.iter().filter(|it| it.status == Some(429)).count();
        let (seconds, (fewest, floor)) = (outcome.wall_time.as_secs_f64(), self.census.floor(pace));
        let (ratio, mebibytes) = (seconds / floor, peak as f64 / f64::from(1 << 20));
        let row = format!(
            "| {} | {} | {page} | {} ms | {} ({fewest}) | {throttled} | {seconds:.1} s | {floor:.1} s | {ratio:.2}x | {:.1} s | {mebibytes:.0} MiB |",
            self.census.size(),
            self.leaked,
            latency.as_millis(),
            requests.len(),
            outcome.cpu_time.as_secs_f64(),
        );
        Ok((row, ratio <= TARGET_RATIO && mebibytes <= TARGET_MEBIBYTES))
    }
}

pub fn run(setup: &Setup, args: &Args) -> Result<()> {
    let program = setup.built_product()?;
    let (mut rows, mut met) = (Vec::new(), true);
    for size in args.resources.iter().map(|it| *it as usize) {
        let site = Site::new(setup.scene()?, size);
        for pace in PACES {
            let (row, meets) = site.measure(&program, pace)?;
            met &= meets || size < TARGET_SIZE;
            rows.push(row);
        }
    }
    println!(
        "| Resources | Leaked clusters | Page | Latency | Requests (fewest) | Throttled | Time | Floor | Ratio | CPU | Peak RSS |"
    );
    println!("|{}", "--:|".repeat(11));
    println!("{}", rows.join("\n"));
    println!("\nTargets at {TARGET_SIZE} resources: {TARGET_RATIO}x and {TARGET_MEBIBYTES} MiB.");
    ensure!(met, "a target was missed");
    Ok(())
}
