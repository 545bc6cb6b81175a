//! No command may reach what is not a gone HyperShift cluster's.

use super::*;

const DATABASE: &str = "Microsoft.DBforPostgreSQL/flexibleServers";
const AKS: &str = "Microsoft.ContainerService/managedClusters";
const VOLUME: (&str, &str) = ("k8s-azure-created-by", "kubernetes-azure-dd");
const PROD: (&str, &str) = (
    "sigs.k8s.io_cluster-api-provider-azure_cluster_prod",
    "owned",
);
const LIVE: (&str, &str) = (
    "sigs.k8s.io_cluster-api-provider-azure_cluster_live-b2",
    "owned",
);
const WHOLE: &str = "downshift destroy cluster azure --name demo -n downshift-swept --infra-id demo-x7k2p --dns-zone-rg-name demo-demo-x7k2p";

fn company() -> World {
    let mut world = World::default();
    world.add("shop-vnet-prod", types::VNET, "shop-prod", &[]);
    world.add("shop-nsg-prod", types::SECURITY_GROUP, "shop-prod-nsg", &[]);
    world.add("shop-prod", types::PRIVATE_ZONE, "shop.corp.test", &[]);
    world
}

fn with_live_cluster(mut world: World, context: usize, home: &str) -> World {
    let live = cluster("live", "live-b2", AzureSite::in_group(group(home)));
    world.contexts[context].clusters.push(live);
    world
}

#[track_caller]
fn assert_undetermined(world: World) {
    let found = world.only();
    assert_eq!(
        (found.origin, found.commands.len()),
        (Origin::Undetermined, 0),
        "{found:#?}"
    );
}

#[test]
fn names_that_derive_from_one_another_are_one_sign() {
    let mut world = company();
    world.add("shop-prod", types::LOAD_BALANCER, "prod", &[]);
    world.add("shop-prod", types::PUBLIC_IP, "prod", &[]);
    assert_undetermined(world);

    let mut once = World::default();
    once.add("shop-shop-stage", types::DISK, "pvc-1", &[VOLUME]);
    assert_undetermined(once);

    let mut generated = World::default();
    generated.add(NETWORK, types::VNET, MAIN, &[]);
    assert_eq!(generated.command(), WHOLE);
}

#[test]
fn a_group_with_anything_unaccounted_for_stays_or_takes_the_command_away() {
    let strangers: [(&str, &[(&str, &str)]); 5] = [
        (DATABASE, &[]),
        (DATABASE, &[OPENSHIFT]),
        (AKS, &[]),
        (types::VM, &[]),
        (types::IDENTITY, &[]),
    ];
    for (kind, tags) in strangers {
        let with_it_in = |home| {
            let mut world = World::demo(MAIN, NETWORK);
            world.add(home, kind, "orders", tags);
            world
        };
        let found = with_it_in(MAIN).only();
        assert!(preserves(&found.commands[0], MAIN), "{kind}");
        let mut doomed = found.resources.iter().filter(|it| it.stays.is_none());
        assert!(
            doomed.all(|it| it.resource.name() != "orders" && it.resource != group(MAIN).into())
        );
        for home in [NETWORK, "demo-nsg-demo-x7k2p"] {
            with_it_in(home).assert_withheld(&format!("would delete group {home}, which holds"));
        }
    }

    let mut unread = World::demo(MAIN, NETWORK);
    unread.listing.partly_read.insert(NETWORK.into());
    unread.assert_withheld("cannot handle");

    let mut with_volume = World::demo(MAIN, NETWORK);
    with_volume.add(MAIN, AKS, "orders", &[]);
    with_volume.add(MAIN, types::DISK, "pvc-1", &[VOLUME]);
    with_volume.assert_withheld("pvc-1 for this cluster's");
}

#[test]
fn what_a_private_cluster_and_its_guest_make_is_accounted_for() {
    let mut world = World::demo(MAIN, NETWORK);
    world.add(MAIN, types::DISK, "pvc-1", &[VOLUME]);
    world.add(MAIN, types::PRIVATE_ENDPOINT, "private-router-pe", &[]);
    world.add(MAIN, types::NIC, "private-router-pe.nic.0c1d", &[]);
    world.add(MAIN, types::PRIVATE_ZONE, "demo.hypershift.local", &[]);
    let zone = world.add(MAIN, types::PRIVATE_ZONE, "services.test", &[]);
    let link = zone.child(types::ZONE_LINKS, "private-router-basedomain-vnet-link");
    world.put(link.unwrap(), &[], None);
    let all = world.scan();
    assert_eq!(all.clusters[0].commands, [WHOLE]);
    assert_eq!(all.unattributed_disks, 0);
}

#[test]
fn a_tag_counts_only_in_its_own_group() {
    for kind in [types::PUBLIC_IP, types::VM] {
        let mut world = company();
        world.add("tenant", kind, "x", &[PROD]);
        assert_undetermined(world);

        let mut unnamed = World::default();
        unnamed.add("shop-prod", types::PRIVATE_ZONE, "shop.corp.test", &[]);
        unnamed.add("tenant", kind, "x", &[PROD]);
        let found = unnamed.only();
        assert_eq!(
            (found.places, found.commands),
            (vec!["tenant".to_owned()], vec![])
        );
    }

    // A cluster did have the infraID, but nothing shows that it was called `shop`.
    let mut namesake = company();
    namesake.add("tenant", types::VM, "x", &[PROD]);
    namesake.add(
        "tenant",
        types::STORAGE_ACCOUNT,
        "y",
        &[("kubernetes.io_cluster.prod", "owned")],
    );
    namesake.assert_withheld("only its name ties");

    let mut stray = World::demo(MAIN, NETWORK);
    let address = stray
        .add("customer", types::PUBLIC_IP, "x", &[WORKER])
        .into();
    let found = stray.only();
    assert_eq!(found.commands, [WHOLE]);
    assert!((found.resources.iter()).any(|it| it.resource == address && it.stays.is_some()));
}

#[test]
fn a_customers_group_that_another_context_uses_gets_no_command() {
    let shared = |context| with_live_cluster(World::demo("shop", "shop"), context, "shop");
    assert!(preserves(&shared(0).command(), "shop"));
    shared(1).assert_withheld("clusters/live uses shop");
}

#[test]
fn one_resource_of_a_cluster_that_exists_is_kept_and_protects_its_group() {
    let with_machines_in = |home| {
        let mut world = with_live_cluster(World::demo(MAIN, NETWORK), 1, "elsewhere");
        for name in ["a", "b", "c"] {
            world.add(home, types::VM, name, &[LIVE]);
        }
        world
    };
    assert!(preserves(&with_machines_in(MAIN).command(), MAIN));
    with_machines_in(NETWORK).assert_withheld("which holds VM a");

    let (world, mut sieve) = (with_machines_in(MAIN), Sieve::default());
    let (known, items) = (Known::new(&world.contexts), world.listing.items.iter());
    assert_eq!(items.filter(|it| !sieve.keeps(it, &known)).count(), 2);
}

#[test]
fn an_identity_that_another_context_may_use_takes_the_command_away() {
    let with_identity = |context| {
        let mut world = with_live_cluster(World::demo(MAIN, NETWORK), context, "elsewhere");
        world.add(MAIN, types::IDENTITY, "demo-ingress-demo-x7k2p", &[]);
        world
    };
    assert_eq!(with_identity(0).command(), WHOLE);
    with_identity(1).assert_withheld("clusters/live may sign in as demo-ingress-demo-x7k2p");
}

#[test]
fn unattached_volumes_that_name_no_cluster_are_counted_in_every_group() {
    let mut world = World::default();
    world.add("a", types::DISK, "pvc-1", &[VOLUME]);
    world.add("b", types::DISK, "pvc-2", &[VOLUME]);
    world.add("b", types::DISK, "customers", &[]);
    let vm = world.add("b", types::VM, "vm", &[]);
    let attached = group("b").resource(types::DISK, "pvc-3").unwrap();
    world.put(attached, &[VOLUME], Some(vm.as_str()));
    let all = world.scan();
    assert_eq!((all.clusters.len(), all.unattributed_disks), (0, 2));
}
