use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

mod bystanders;

use super::*;
use crate::azure::{AzureSite, sweep, types};
use crate::ledger::Record;
use crate::model::{ClusterName, Identity, Platform};
use crate::resource::{Resource, Role};
use crate::scan::{Management, Results, Target};

const WORKER: (&str, &str) = (
    "sigs.k8s.io_cluster-api-provider-azure_cluster_demo-x7k2p",
    "owned",
);
const OPENSHIFT: (&str, &str) = ("kubernetes.io_cluster.demo-x7k2p", "owned");
const MAIN: &str = "demo-demo-x7k2p";
const NETWORK: &str = "demo-vnet-demo-x7k2p";

fn group(name: &str) -> ArmId {
    ArmId::group("s", name).unwrap()
}

fn cluster(name: &str, infra_id: &str, site: AzureSite) -> Identity {
    Identity {
        uid: Some(infra_id.to_owned()),
        infra_id: infra_id.to_owned(),
        platform: Platform::Azure,
        location: site.into(),
        ..Identity::named(ClusterName::new("clusters", name))
    }
}

#[derive(Default)]
struct World {
    listing: Listing,
    contexts: [Management; 2],
}

impl World {
    fn put(&mut self, id: ArmId, tags: &[(&str, &str)], managed_by: Option<&str>) -> ArmId {
        let tags = BTreeMap::from_iter(tags.iter().map(|(k, v)| (k.to_string(), v.to_string())));
        let mut item = Item::new(id.clone(), &tags, managed_by);
        item.created = Some(Timestamp::UNIX_EPOCH);
        item.is_data = id.name().starts_with("pvc-");
        self.listing.items.retain(|it| it.id != id);
        self.listing.items.push(item);
        id
    }

    fn add(&mut self, home: &str, kind: &str, name: &str, tags: &[(&str, &str)]) -> ArmId {
        if self.listing.items.iter().all(|it| it.id != group(home)) {
            self.put(group(home), &[], None);
        }
        self.put(group(home).resource(kind, name).unwrap(), tags, None)
    }

    /// What `create cluster` and one machine make.
    fn demo(home: &str, network: &str) -> Self {
        let mut world = Self::default();
        world.add(home, types::LOAD_BALANCER, "demo-x7k2p", &[]);
        world.add(home, types::PUBLIC_IP, "demo-x7k2p", &[]);
        world.add(network, types::VNET, MAIN, &[]);
        world.add(home, types::VM, "demo-workers-0", &[WORKER]);
        world
    }

    fn record(&mut self, name: &str, target: &str, writer: Option<&str>) {
        let zone = self.add("DNS", types::PUBLIC_ZONE, "example.test", &[]);
        let is_text = target.contains('=');
        let record = sweep::Record {
            name: name.to_owned(),
            record_type: if is_text { "TXT" } else { "A" }.to_owned(),
            text: Vec::from_iter(is_text.then(|| target.to_owned())),
            writer: writer.map(str::to_owned),
            ..sweep::Record::default()
        };
        let targets = Vec::from_iter((!is_text).then(|| target.to_owned()));
        (self.listing.records).extend(Pointer::new(&zone, &record, targets));
        self.listing.zones = vec![zone];
    }

    fn scan(mut self) -> Results {
        let (known, mut sieve) = (Known::new(&self.contexts), Sieve::default());
        self.listing.items.retain(|it| sieve.keeps(it, &known));
        let now = Timestamp::UNIX_EPOCH + SignedDuration::from_hours(48);
        Results::of(
            classify(self.listing, &known),
            &known,
            now,
            SignedDuration::ZERO,
        )
    }

    fn only(self) -> Finding {
        let all = self.scan();
        let all = [
            all.clusters,
            all.undetermined,
            all.protected,
            all.other_clusters,
        ]
        .concat();
        assert_eq!(all.len(), 1, "{all:#?}");
        all[0].clone()
    }

    #[track_caller]
    fn assert_withheld(self, why: &str) {
        let found = self.only();
        assert_eq!(found.commands, [""; 0]);
        assert!(found.notes.concat().contains(why), "{:?}", found.notes);
    }

    fn command(self) -> String {
        self.only().commands.concat()
    }
}

fn preserves(command: &str, group: &str) -> bool {
    command.contains(&format!(
        "--resource-group-name {group} --preserve-resource-group"
    ))
}

#[test]
fn only_a_group_that_was_made_for_the_cluster_and_serves_no_other_goes_whole() {
    assert_eq!(
        World::demo(MAIN, NETWORK).command(),
        "downshift destroy cluster azure --name demo -n downshift-swept --infra-id demo-x7k2p --dns-zone-rg-name demo-demo-x7k2p"
    );
    // The second ends in the infraID, as if the cluster's name were `team`.
    for customers in ["Shared", "team-demo-x7k2p"] {
        let command = World::demo(customers, customers).command();
        assert!(
            preserves(&command, customers) && command.contains("--name demo "),
            "{command}"
        );
    }

    let mut supplied = World::demo(MAIN, MAIN);
    supplied.add(MAIN, types::STORAGE_ACCOUNT, "accounts", &[]);
    assert!(preserves(&supplied.command(), MAIN));

    for context in [0, 1] {
        let mut shared = World::demo(MAIN, NETWORK);
        let lodger = cluster("lodger", "lodger-b2", AzureSite::in_group(group(MAIN)));
        shared.contexts[context].clusters.push(lodger);
        match context {
            0 => assert!(preserves(&shared.command(), MAIN)),
            _ => shared.assert_withheld("clusters/lodger uses demo-demo-x7k2p"),
        }
    }

    let mut mixed = World::demo(MAIN, NETWORK);
    mixed.add(
        MAIN,
        types::DISK,
        "d",
        &[("kubernetes.io_cluster_other", "owned")],
    );
    assert!(preserves(&mixed.scan().clusters[0].commands[0], MAIN));
}

#[test]
fn a_companys_naming_scheme_is_not_taken_for_a_clusters() {
    let mut world = World::default();
    world.add("rg-web", types::LOAD_BALANCER, "web", &[]);
    world.add("rg-web", types::PUBLIC_IP, "web", &[]);
    world.add("rg-web", types::PRIVATE_ZONE, "web.corp.test", &[]);
    world.add("rg-vnet-web", types::VNET, "vnet-web", &[]);
    world.add("rg-nsg-web", types::SECURITY_GROUP, "nsg-web", &[]);
    world.add("dev-dev", types::VNET, "dev-dev", &[]);
    world.add("dev-dev", types::SECURITY_GROUP, "dev-dev-nsg", &[]);
    world.add("dev-dev", types::PRIVATE_ZONE, "dev.corp.test", &[]);
    let found = world.only();
    assert_eq!((found.label(), found.origin), ("dev", Origin::Undetermined));
    assert_eq!(found.commands, [""; 0]);
}

#[test]
fn a_chosen_infra_id_is_found_by_its_network_and_proved_by_its_machines() {
    let mut world = World::default();
    let worker = (
        "sigs.k8s.io_cluster-api-provider-azure_cluster_blue",
        "owned",
    );
    world.add("shop-blue", types::VM, "shop-workers-0", &[worker]);
    world.add("shop-vnet-blue", types::VNET, "shop-blue", &[]);
    assert!(
        world
            .command()
            .contains("--name shop -n downshift-swept --infra-id blue ")
    );
}

#[test]
fn each_kind_of_cluster_is_told_by_its_own_marks() {
    use Origin::*;
    let control_plane = (
        "sigs.k8s.io_cluster-api-provider-azure_role",
        "control-plane",
    );
    let service = [
        ("k8s-azure-service", "a/b"),
        ("k8s-azure-cluster-name", "demo-x7k2p"),
    ];
    type Added<'a> = (&'a str, &'a [(&'a str, &'a str)]);
    let cases: [(&[Added], Origin); 7] = [
        (&[], Undetermined),
        (&[(types::PUBLIC_IP, &service)], Undetermined),
        (&[(types::STORAGE_ACCOUNT, &[OPENSHIFT])], HyperShift),
        (&[(types::VM, &[WORKER, control_plane])], ClusterApi),
        (&[(types::VNET, &[WORKER])], ClusterApi),
        (
            &[(types::VM, &[WORKER, control_plane, OPENSHIFT])],
            StandaloneOpenShift,
        ),
        (
            &[(types::VNET, &[OPENSHIFT]), (types::DISK, &[OPENSHIFT])],
            StandaloneOpenShift,
        ),
    ];
    for (added, origin) in cases {
        let mut world = World::default();
        world.add("g", types::VM, "demo-x7k2p-md-0-abcde", &[WORKER]);
        for (kind, tags) in added {
            world.add("g", kind, "demo-x7k2p-x", tags);
        }
        let found = world.only();
        assert_eq!(found.origin, origin, "{added:?}");
        assert_eq!(found.commands.is_empty(), origin != HyperShift);
    }

    let mut aks = World::default();
    aks.add("MC_a_b", types::PUBLIC_IP, "kubernetes-a1", &service);
    aks.put(group("MC_a_b"), &[("aks-managed-cluster-name", "b")], None);
    assert_eq!(aks.only().origin, Aks);

    let mut both = World::demo(MAIN, NETWORK);
    both.add(MAIN, types::VM, "master", &[OPENSHIFT]);
    assert_eq!(both.only().origin, Undetermined);
}

#[test]
fn machines_alone_in_a_customers_group_come_with_their_disks_and_their_size() {
    let mut world = World::default();
    let vm = world.add("g", types::VM, "demo-workers-0", &[WORKER]);
    world.add("g", types::VM, "demo-workers-1", &[WORKER]);
    world.add("g", types::NIC, "demo-workers-2-nic", &[WORKER]);
    let os_disk = world.add("g", types::DISK, "demo-workers-2_OSDisk", &[]);
    let (disk, driver) = (
        |name| group("g").resource(types::DISK, name).unwrap(),
        ("k8s-azure-created-by", "x"),
    );
    let volume = world.put(disk("pvc-1"), &[driver], Some(&vm.as_str().to_uppercase()));
    world.put(disk("pvc-loose"), &[driver], None);
    world.put(disk("customers"), &[], Some(vm.as_str()));
    let key = |id: &ArmId| short_id(id.as_str());
    world.listing.running_vcpus.insert(key(&vm), 4);
    world
        .listing
        .disk_gib
        .extend([(key(&os_disk), 120), (key(&volume), 8)]);

    let found = world.only();
    assert_eq!(
        (found.resources.len(), found.running_vcpus, found.disk_gib),
        (5, 4, 128)
    );
    assert!(found.commands[0].contains("--preserve-resource-group --delete-guest-data"));
    for words in [
        "leave out --delete-guest-data",
        "exits 3",
        "figures leave out 1 resource",
    ] {
        assert!(
            found.notes.concat().contains(words),
            "{words}: {:?}",
            found.notes
        );
    }
}

#[test]
fn a_cluster_of_any_context_or_held_in_a_ledger_is_present() {
    let demo = cluster(
        "demo",
        "Demo-x7k2p",
        AzureSite::in_group(group("elsewhere")),
    );
    let mut handed_over = Record::open(demo.clone(), Timestamp::UNIX_EPOCH);
    handed_over.handed_over = true;
    for earlier in [
        Management {
            clusters: vec![demo],
            records: Vec::new(),
        },
        Management {
            clusters: Vec::new(),
            records: vec![handed_over],
        },
    ] {
        let mut world = World::demo(MAIN, NETWORK);
        world.record("*.apps.demo", "192.0.2.1", Some("demo-x7k2p"));
        world.contexts[1].include(earlier);
        let all = world.scan();
        assert_eq!(
            (
                all.clusters.len(),
                all.undetermined.len(),
                all.dns_records.len()
            ),
            (0, 0, 0)
        );
    }
}

#[test]
fn a_ledger_record_gives_the_command_its_name_and_its_context() {
    let mut world = World::demo("shared", "shared");
    let vm = group("shared")
        .resource(types::VM, "demo-workers-0")
        .unwrap();
    let demo = cluster("demo", "demo-x7k2p", AzureSite::in_group(group("shared")));
    let mut record = Record::open(demo, Timestamp::UNIX_EPOCH);
    record.add([Resource::new(vm, Role::VM, "", None)]);
    world.contexts[1].records.push(record);
    let found = world.only();
    let recorded = found.resources.iter().filter(|it| it.in_ledger).count();
    assert_eq!((found.in_ledger, recorded, found.context), (true, 1, 1));
    assert!(found.commands[0].contains("--name demo -n clusters "));
}

#[test]
fn a_network_in_use_is_no_leak_and_takes_the_command_away_if_destroy_would_not_know() {
    for context in [0, 1] {
        let mut world = World::demo(MAIN, NETWORK);
        let site = AzureSite {
            network: vec![group(NETWORK).resource(types::VNET, MAIN).unwrap()],
            ..AzureSite::in_group(group("theirs"))
        };
        world.contexts[context]
            .clusters
            .push(cluster("b", "b-1", site));
        let found = world.only();
        assert_eq!(found.places, [MAIN]);
        assert_eq!(found.commands.is_empty(), context == 1, "{found:#?}");
    }
}

#[test]
fn what_is_protected_managed_or_oddly_named_gets_no_command() {
    let mut protected = World::demo("g", "g");
    protected.put(group("g"), &[("do-not-delete", "")], None);
    let mut managed = World::demo("g", "g");
    managed.put(
        group("g"),
        &[],
        Some("/subscriptions/s/hcpOpenShiftClusters/demo"),
    );
    for world in [
        protected,
        managed,
        World::demo("a$(b)", "g"),
        World::demo("-g", "g"),
    ] {
        let found = world.only();
        assert_eq!(
            (found.origin, found.commands.len()),
            (Origin::HyperShift, 0)
        );
    }
}

#[test]
fn a_link_service_is_known_by_its_cluster_id_since_its_tag_has_only_a_name() {
    let tags = [
        ("kubernetes.io_cluster_demo", "owned"),
        (
            "hypershift.openshift.io_resource-type",
            "private-link-service",
        ),
    ];
    let mut world = World::default();
    world.add("management", types::PRIVATE_LINK_SERVICE, "pls-live", &tags);
    let left = world.add("management", types::PRIVATE_LINK_SERVICE, "pls-dead", &tags);
    world.contexts[0].clusters.push(Identity {
        cluster_id: "live".to_owned(),
        ..cluster("demo", "demo-bbbbb", AzureSite::in_group(group("g")))
    });
    let found = world.only();
    assert_eq!((found.infra_id, found.commands.len()), (None, 0));
    assert!(
        matches!(&found.resources[..], [it] if it.resource == left.into() && it.stays.is_some())
    );
}

#[test]
fn an_address_is_gone_only_if_it_is_known_to_have_been_here() {
    let mut world = World::demo(MAIN, NETWORK);
    let held = group("other").resource(types::PUBLIC_IP, "held").unwrap();
    world.listing.addresses.insert("192.0.2.9".to_owned(), held);
    let owner = |name| format!("heritage=external-dns,external-dns/resource=route/ci-{name}/api");
    let freed = group("other").resource(types::PUBLIC_IP, "freed").unwrap();
    world.record("*.apps.demo", "192.0.2.1", Some("demo-x7k2p"));
    world.record("alias", freed.as_str(), None);
    world.record("*.apps.far", "192.0.2.2", Some("far-bbbbb"));
    world.record("*.apps.here", "192.0.2.9", Some("here-bbbbb"));
    world.record("www", "192.0.2.3", None);
    world.record("api-docs", "192.0.2.3", None);
    for name in ["demo", "far"] {
        world.record(&format!("api-{name}"), "192.0.2.4", None);
        world.record(&format!("a-api-{name}-external-dns"), &owner(name), None);
    }
    let all = world.scan();
    let states = all
        .dns_records
        .iter()
        .map(|it| (it.resource.name(), it.state));
    assert_eq!(
        Vec::from_iter(states),
        [
            ("*.apps.demo", Target::Gone),
            ("alias", Target::Gone),
            ("*.apps.far", Target::Unverified),
            ("api-far", Target::Unverified)
        ]
    );
    assert_eq!(
        all.clusters[0].commands,
        [
            "downshift destroy cluster azure --name demo -n ci --infra-id demo-x7k2p --dns-zone-rg-name DNS --dns-zone DNS/example.test"
        ]
    );
}

#[test]
fn records_that_a_namesake_or_a_person_took_over_are_not_in_the_command() {
    let mut renamed = World::demo(MAIN, NETWORK);
    renamed.record("*.apps.demo", "192.0.2.1", Some("demo-later"));
    renamed.record(
        "a-api-demo-external-dns",
        "external-dns/resource=route/ci-demo/api",
        None,
    );
    let mut moved = World::demo(MAIN, NETWORK);
    moved.record("*.apps.demo", "192.0.2.1", Some("demo-x7k2p"));
    let theirs = group("other").resource(types::PUBLIC_IP, "theirs").unwrap();
    moved
        .listing
        .addresses
        .insert("192.0.2.1".to_owned(), theirs);
    for world in [renamed, moved] {
        assert!(
            world
                .command()
                .ends_with("-n downshift-swept --infra-id demo-x7k2p --dns-zone-rg-name DNS")
        );
    }
}
