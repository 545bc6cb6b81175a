//! The least time in which anything could delete a scenario and keep the promises.
//!
//! Nothing is allowed for polling, for the time that a request takes, for the ledger, for releasing
//! finalizers, or for HyperShift's controllers.

use std::time::Duration;

use downshift_lab::emulator::{Kind, Quota, Quotas, Subscription};
use downshift_lab::{Cluster, Purpose};

use super::figures::Floor;
use crate::fleet::LATENCY;

/// The least requests for some deletions.
#[derive(Clone, Copy, Debug, Default)]
struct Demand {
    reads: u32,
    deletes: u32,
    /// Those of the deletes that count against a provider's quota too.
    vms: u32,
    network: u32,
    private_zones: u32,
}

impl Demand {
    fn delete(&mut self, kind: Kind) {
        self.deletes += 1;
        // A proof and a confirmation. A role assignment's delete is final.
        self.reads += if kind == Kind::RoleAssignment { 1 } else { 2 };
        match kind {
            Kind::Vm => self.vms += 1,
            Kind::PrivateDnsZone => self.private_zones += 1,
            Kind::Nic | Kind::PublicIp | Kind::LoadBalancer | Kind::Vnet | Kind::Nsg => {
                self.network += 1;
            }
            _ => {}
        }
    }

    /// When the tightest quota admits the last of them.
    fn admitted(self, quotas: &Quotas) -> Duration {
        [
            (quotas.arm_reads, self.reads),
            (quotas.arm_deletes, self.deletes),
            (quotas.compute_deletes, self.vms),
            (quotas.network_deletes, self.network),
            (quotas.private_zone_deletes, self.private_zones),
        ]
        .map(|(quota, requests)| last_admitted(quota, requests))
        .into_iter()
        .fold(Duration::ZERO, Duration::max)
    }
}

fn last_admitted(quota: Quota, requests: u32) -> Duration {
    match quota {
        Quota::Bucket { size, refill, per } => per * requests.saturating_sub(size) / refill,
        Quota::Window { limit, per } => per * (requests.saturating_sub(1) / limit),
    }
}

/// What the clusters have in the cloud, and how long its chains of dependencies are.
#[derive(Debug, Default)]
pub struct Work {
    all: Demand,
    /// What has to be done before the namespaces may be deleted.
    machines: Demand,
    /// For each cluster, the latency until its machines have gone, and until all has.
    chains: Vec<(Duration, Duration)>,
}

impl Work {
    pub fn of(azure: &Subscription, clusters: &[Cluster]) -> Self {
        let mut work = Self::default();
        for cluster in clusters {
            let resources = cluster.resources().iter();
            let existing = resources.filter_map(|it| Some((&it.purpose, azure.find(&it.id)?.kind)));
            let has_main_group = azure.exists(&cluster.group_id(&cluster.main_group));
            work.add(&Vec::from_iter(existing), has_main_group);
        }
        work
    }

    fn add(&mut self, resources: &[(&Purpose, Kind)], has_main_group: bool) {
        let groups = resources
            .iter()
            .filter(|it| *it.0 == Purpose::Group)
            .count() as u32;
        for &(purpose, kind) in resources {
            let needs_a_delete = match purpose {
                Purpose::Group | Purpose::DnsRoleAssignment => true,
                Purpose::DnsRecord => false,
                _ => groups == 0 && kind != Kind::Subnet,
            };
            if needs_a_delete {
                self.all.delete(kind);
                if matches!(purpose, Purpose::Machine(_)) {
                    self.machines.delete(kind);
                }
            }
        }
        let chain = if groups > 0 && has_main_group {
            self.machines.delete(Kind::Group);
            // Its NICs pin the network's group, and that pins the security group's.
            (LATENCY.group, LATENCY.group * groups)
        } else {
            // To see that the group has gone, or that a customer's is not protected.
            self.all.reads += 1;
            self.machines.reads += 1;
            let (vm, network) = (LATENCY.vm, LATENCY.network);
            match groups {
                // After the NIC, the network and then its security group.
                0 => (vm + LATENCY.disk.max(network), vm + network * 3),
                _ => (Duration::ZERO, LATENCY.group * groups),
            }
        };
        self.chains.push(chain);
    }

    /// `one` and `all` are the namespace controller's measured times.
    pub fn floor(&self, one: Duration, all: Duration) -> Floor {
        let quotas = Quotas::default();
        let machines_gone = || self.chains.iter().map(|chain| chain.0);
        let chain = self.chains.iter().map(|chain| chain.1).max();
        let last_machine = machines_gone().max().unwrap_or_default();
        let first_machine = machines_gone().min().unwrap_or_default();
        Floor {
            reads: self.all.reads,
            deletes: self.all.deletes,
            one_namespace: one.as_secs_f64(),
            all_namespaces: all.as_secs_f64(),
            latency: chain.unwrap_or_default().as_secs_f64(),
            quotas: self.all.admitted(&quotas).as_secs_f64(),
            last_namespace: (last_machine.max(self.machines.admitted(&quotas)) + one).as_secs_f64(),
            every_namespace: (first_machine + all).as_secs_f64(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMESPACE: Duration = Duration::from_secs(5);

    fn floor_of(machines: usize, groups: usize, has_main_group: bool) -> Floor {
        let machine = Purpose::Machine("worker".into());
        let parts = [Kind::Vm, Kind::Disk, Kind::Nic].map(|kind| (&machine, kind));
        let mut resources = parts.repeat(machines);
        resources.extend([(&Purpose::Group, Kind::Group)].repeat(groups));
        resources.push((&Purpose::DnsRoleAssignment, Kind::RoleAssignment));
        let mut work = Work::default();
        work.add(&resources, has_main_group);
        work.floor(NAMESPACE, NAMESPACE)
    }

    #[test]
    fn a_doomed_group_stands_for_all_its_machines() {
        let floor = floor_of(500, 3, true);
        assert_eq!((floor.reads, floor.deletes), (7, 4));
        assert_eq!((floor.last_namespace, floor.seconds()), (8.0, 9.0));
    }

    #[test]
    fn a_missing_group_costs_one_read_and_no_time() {
        let floor = floor_of(0, 2, false);
        assert_eq!((floor.reads, floor.deletes), (6, 3));
        assert_eq!((floor.every_namespace, floor.seconds()), (5.0, 6.0));
    }

    #[test]
    fn machines_in_a_customers_group_wait_for_the_quota_of_deletes() {
        let floor = floor_of(500, 0, true);
        assert_eq!((floor.reads, floor.deletes), (3_002, 1_501));
        assert_eq!((floor.quotas, floor.seconds()), (130.1, 135.0));
    }

    #[test]
    fn a_window_admits_its_limit_at_once() {
        let per = Duration::from_secs(60);
        let waits = [0, 40, 41, 81].map(|it| last_admitted(Quota::Window { limit: 40, per }, it));
        assert_eq!(waits.map(|wait| wait.as_secs()), [0, 0, 60, 120]);
    }
}
