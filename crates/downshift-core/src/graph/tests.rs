use super::*;
use crate::aws::{AwsKind, AwsSite};
use crate::azure::{ArmId, AzureSite, types};
use crate::model::{ClusterName, Platform};
use crate::resource::{CloudId, Role};

fn cluster() -> Identity {
    Identity {
        infra_id: "x7".to_owned(),
        platform: Platform::Azure,
        location: AzureSite::in_group(ArmId::group("s", "demo-x7").unwrap()).into(),
        ..Identity::named(ClusterName::new("clusters", "demo"))
    }
}

fn part(kind: &str, role: Role, holder: &str) -> Resource {
    let id = ArmId::group("s", "demo-x7").unwrap().resource(kind, holder);
    Resource::new(id.unwrap(), role, holder, None)
}

type Labels = Graph<TypeKey, String, &'static str>;

fn add(graph: &mut Labels, resources: &[Resource]) {
    for resource in resources {
        graph.add(resource.label(), Place::of(&cluster(), resource));
    }
}

fn ready(graph: &mut Labels) -> (Vec<String>, Vec<Place<TypeKey>>) {
    std::iter::from_fn(|| graph.take_ready())
        .map(|(label, place, _)| (label, place))
        .unzip()
}

/// What starts together, if each deletion takes as long as any other.
fn waves(resources: &[Resource]) -> Vec<String> {
    let (mut graph, mut waves) = (Labels::default(), Vec::new());
    add(&mut graph, resources);
    loop {
        let (mut labels, places) = ready(&mut graph);
        if labels.is_empty() {
            return waves;
        }
        labels.sort();
        waves.push(labels.join(", "));
        places.into_iter().for_each(|it| graph.finish(&it.classes));
    }
}

#[test]
fn a_machines_parts_wait_for_that_machine_alone() {
    let mut graph = Labels::default();
    for holder in ["a", "b"] {
        add(
            &mut graph,
            &[
                part(types::NIC, Role::NIC, holder),
                part(types::VM, Role::VM, holder),
            ],
        );
    }
    add(
        &mut graph,
        &[part(types::AVAILABILITY_SET, Role::AVAILABILITY_SET, "a")],
    );
    let (labels, mut places) = ready(&mut graph);
    assert_eq!(labels, ["VM a", "VM b"]);
    graph.finish(&places.remove(0).classes);
    assert_eq!(ready(&mut graph).0, ["NIC a"]);
    graph.finish(&places.remove(0).classes);
    let (mut labels, _) = ready(&mut graph);
    labels.sort();
    assert_eq!(labels, ["NIC b", "availability set a"]);
}

#[test]
fn a_part_that_a_search_found_waits_for_every_machine() {
    let search = part(types::MACHINE_SEARCH, Role::MACHINE_SEARCH, "x");
    let found = search.reveals(part(types::NIC, Role::NIC, "n").id, Role::NIC);
    let vm = part(types::VM, Role::VM, "a");
    assert_eq!(waves(&[found.clone(), vm.clone()]), ["VM a", "NIC n"]);
    let on_another = part(types::VM, Role::VM, "b").reveals(found.id, Role::NIC);
    assert_eq!(waves(&[on_another, vm]), ["NIC n, VM a"]);
}

#[test]
fn the_order_holds_across_types_that_are_missing() {
    let address = part(types::PUBLIC_IP, Role::PUBLIC_IP, "a");
    let vm = |holder| part(types::VM, Role::VM, holder);
    assert_eq!(waves(&[address.clone(), vm("a")]), ["VM a", "public IP a"]);
    assert_eq!(waves(&[address, vm("b")]), ["VM b, public IP a"]);
    let network = part(types::SECURITY_GROUP, Role::NAMED, "n");
    assert_eq!(waves(&[network, vm("b")]), ["VM b", "security group n"]);
}

#[test]
fn a_network_goes_from_the_inside_out() {
    let group = |name| {
        Resource::new(
            ArmId::group("s", name).unwrap(),
            Role::DERIVED_GROUP,
            "n",
            None,
        )
    };
    let named = [
        types::SECURITY_GROUP,
        types::VNET,
        types::PUBLIC_IP,
        types::LOAD_BALANCER,
    ];
    let mut resources = Vec::from(named.map(|kind| part(kind, Role::NAMED, "n")));
    resources.extend(["demo-nsg-x7", "demo-vnet-x7", "demo-x7"].map(group));
    resources.push(part(types::ROLE_ASSIGNMENT, Role::ROLE_ASSIGNMENT, "n"));
    let expected = [
        "load balancer n, role assignment n",
        "VNet n, public IP n",
        "security group n",
        "group demo-x7",
        "group demo-vnet-x7",
        "group demo-nsg-x7",
    ];
    assert_eq!(waves(&resources), expected);
}

#[test]
fn only_the_endpoint_that_a_record_can_point_at_holds_up_a_zone() {
    let site = AwsSite::new("eu-1", &["arn:aws:iam::111111111111:role/r"], None).unwrap();
    let with_endpoint = |role| {
        let resource =
            |kind, name, role| Resource::new(site.id(kind, name).unwrap(), role, "", None);
        waves(&[
            resource(AwsKind::VpcEndpoint, "vpce-1", role),
            resource(AwsKind::Zone, "Z", Role::FOUND),
            resource(AwsKind::Vpc, "vpc-1", Role::FOUND),
        ])
    };
    let (private_link, networks) = (Role::VPC_ENDPOINT, Role::FOUND);
    let expected = ["VPC endpoint vpce-1", "VPC vpc-1, private zone Z"];
    assert_eq!(with_endpoint(private_link), expected);
    let expected = ["VPC endpoint vpce-1, private zone Z", "VPC vpc-1"];
    assert_eq!(with_endpoint(networks), expected);
}

#[test]
fn in_aws_only_real_dependencies_wait_and_iam_goes_last() {
    use AwsKind::*;
    let site = AwsSite::new("eu-1", &["arn:aws:iam::111111111111:role/r"], None).unwrap();
    #[rustfmt::skip]
    let ids = [
        (Provider, "p"), (IamRole, "r"), (Profile, "w"), (DhcpOptions, "dopt-1"), (Vpc, "vpc-1"), (RouteTable, "rtb-1"),
        (Subnet, "subnet-1"), (InternetGateway, "igw-1"), (Address, "eipalloc-1"), (NatGateway, "nat-1"), (SecurityGroup, "sg-1"),
        (Zone, "Z"), (Record, "Z/A/x"), (TargetGroup, "t/1"), (ClassicBalancer, "a"), (VpcEndpoint, "vpce-1"), (Instance, "i-1"),
    ];
    let resources = ids
        .map(|(kind, name)| Resource::new(site.id(kind, name).unwrap(), kind.role(), name, None));
    let expected = [
        "VPC endpoint vpce-1, instance i-1",
        "load balancer a",
        "DNS record x, NAT gateway nat-1, security group sg-1, target group t",
        "elastic IP eipalloc-1, internet gateway igw-1, private zone Z, subnet subnet-1",
        "route table rtb-1",
        "VPC vpc-1",
        "DHCP options dopt-1",
        "instance profile w",
        "role r",
        "OIDC provider p",
    ];
    assert_eq!(waves(&resources), expected);
}

#[test]
fn what_a_search_finds_goes_before_what_was_waiting() {
    let mut graph = Labels::default();
    let search = part(types::MACHINE_SEARCH, Role::MACHINE_SEARCH, "a");
    add(&mut graph, &[search, part(types::DISK, Role::GUEST, "v")]);
    let (_, mut places) = ready(&mut graph);
    add(&mut graph, &[part(types::VM, Role::VM, "a")]);
    graph.finish(&places.remove(0).classes);
    assert_eq!(ready(&mut graph).0, ["VM a"]);
}

#[test]
fn a_blocker_reaches_only_what_waited_for_it() {
    let mut graph = Labels::default();
    for holder in ["a", "b"] {
        add(
            &mut graph,
            &[
                part(types::VM, Role::VM, holder),
                part(types::NIC, Role::NIC, holder),
            ],
        );
    }
    for (place, blocker) in ready(&mut graph)
        .1
        .into_iter()
        .zip([Some("it stays"), None])
    {
        blocker.inspect(|it| graph.block(&place.classes, it));
        graph.finish(&place.classes);
    }
    let blockers = std::iter::from_fn(|| graph.take_ready()).map(|(.., blocker)| blocker);
    assert_eq!(Vec::from_iter(blockers), [Some("it stays"), None]);
}

#[test]
fn no_row_waits_for_itself() {
    for row in ResourceType::all() {
        let mut unread = vec![row];
        while let Some(later) = unread.pop() {
            for After::Own(earlier) | After::Any(earlier) in later.after {
                assert!(!ptr::eq(*earlier, row), "{}", row.label);
                unread.push(earlier);
            }
        }
    }
}

#[test]
fn every_role_of_format_version_1_is_read_and_written_as_it_was() {
    let stored = "MachineSearch GuestSearch InstanceSearch NameSearch Instance VpcEndpoint SecurityGroup \
        EndpointService VirtualMachine Vm Disk ClaimedDisk VmDisk Nic PublicIp AvailabilitySet Guest Named \
        PrivateEndpoint PrivateZoneLink PrivateZone PrivateLinkService RoleAssignment DerivedGroup NamedGroup \
        SweptGroup Unverifiable";
    for name in stored.split(' ').map(serde_json::Value::from) {
        let role: Role = serde_json::from_value(name.clone()).unwrap();
        assert_eq!(serde_json::to_value(role).unwrap(), name);
    }
    let unknown = serde_json::from_str::<Role>("\"Bucket\"").unwrap_err();
    assert!(unknown.to_string().contains("use a newer downshift"));
    let odd = Resource::new(CloudId::Opaque("x".to_owned()), Role::NAMED, "n", None);
    assert_eq!(odd.label(), "x");
}
