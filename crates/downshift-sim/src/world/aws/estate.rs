//! What each cluster has in AWS. The names and tags are spelt out here, not taken from the product;
//! their sources are in the lab's `aws/`.

use downshift_core::aws::AwsKind::{self, *};
use downshift_core::aws::{Attributes, AwsSite};
use jiff::Timestamp;

use super::{ACCOUNT, Item, PROTECTION, REGION};
use crate::scenario::{ClusterSpec, Estate, Sabotage, Sharing};
use crate::world::{Asset, Class, State, World, ZONE, assets};

pub const STRANGERS_INSTANCE: &str = "i-payroll";
const PUBLIC_ZONE: &str = "ZPUBLIC";
const ROLES: [&str; 2] = ["node-pool", "control-plane-operator"];

/// A twin or a successor has none, since its names are taken.
fn estate_of(world: &World, index: usize) -> Option<Estate> {
    let spec = world.scenario.clusters.get(index)?;
    world.scenario.estate.filter(|_| spec.name != "twin")
}

/// The cluster that made what this one uses.
fn maker_of(world: &World, index: usize, what: Sharing) -> usize {
    let shares = index == 1 && world.scenario.shares(what);
    if shares { 0 } else { index }
}

/// The infraID after which the roles in its spec are named.
fn named_iam(world: &World, index: usize) -> Option<&'static str> {
    let is_hidden = world.options.sabotage == Some(Sabotage::IdentityIsHidden);
    estate_of(world, index).filter(|_| !is_hidden)?;
    Some(world.scenario.clusters[maker_of(world, index, Sharing::Roles)].infra_id)
}

pub fn profile_of(world: &World, index: usize) -> Option<String> {
    Some(format!("{}-worker", named_iam(world, index)?))
}

fn issuer(infra_id: &str) -> String {
    format!("oidc.s3.{REGION}.amazonaws.com/{infra_id}")
}

pub fn site(world: &World, index: usize) -> AwsSite {
    let (iam, zones) = (named_iam(world, index), estate_of(world, index));
    let roles = iam.map(|id| ROLES.map(|role| format!("{ACCOUNT}/{id}-{role}")));
    let zones = zones.map(|_| [PUBLIC_ZONE.to_owned(), format!("ZP{index}")]);
    AwsSite {
        vpc: Some(format!("vpc-{}", maker_of(world, index, Sharing::Vpc))),
        default_group: Some(format!("sg-d{index}")),
        zones: zones.into_iter().flatten().collect(),
        roles: roles.into_iter().flatten().collect(),
        issuer: iam.map(issuer),
        ..AwsSite::in_account("aws", REGION, ACCOUNT).expect("a valid account")
    }
}

pub fn instance_id(index: usize, number: u8) -> String {
    format!("i-{index}{number}")
}

/// What its AWSEndpointService records.
pub fn endpoint_ids(world: &World, spec: &ClusterSpec, index: usize) -> Vec<String> {
    let record = estate_of(world, index).map(|_| format!("api.{}.hypershift.local", spec.name));
    let ids = [format!("vpce-{index}"), format!("sg-e{index}")];
    ids.into_iter().chain(record).collect()
}

struct Draft(String, Item);

fn new(kind: AwsKind, id: impl Into<String>) -> Draft {
    let (id, mut attributes) = (id.into(), Attributes::default());
    if kind.service() != "ec2" {
        attributes.name.clone_from(&id);
    }
    let item = Item {
        kind,
        attributes,
        pins: Vec::new(),
        parent: None,
        ends: None,
    };
    Draft(id, item)
}

impl Draft {
    fn with(mut self, edit: impl FnOnce(&mut Attributes)) -> Self {
        edit(&mut self.1.attributes);
        self
    }

    fn tag(self, key: &str, value: &str) -> Self {
        self.with(|it| it.tags.push((key.to_owned(), value.to_owned())))
    }

    fn named(self, name: &str) -> Self {
        self.with(|it| it.name = name.to_owned())
    }

    fn link(self, kind: AwsKind, id: &str) -> Self {
        self.with(|it| it.links.push((kind, id.to_owned())))
    }

    fn pin(mut self, id: &str) -> Self {
        self.1.pins.push(id.to_owned());
        self
    }

    fn uses(self, kind: AwsKind, id: &str) -> Self {
        self.link(kind, id).pin(id)
    }

    fn within(self, vpc: &str) -> Self {
        let pins = !matches!(self.1.kind, Vpc | TargetGroup);
        let draft = self.with(|it| it.vpc = Some(vpc.to_owned()));
        if pins { draft.pin(vpc) } else { draft }
    }

    fn part_of(mut self, parent: &str) -> Self {
        self.1.parent = Some(parent.to_owned());
        self.1.pins.retain(|it| it != parent);
        self
    }

    fn serving(self, vpc: &str) -> Self {
        (self.link(Vpc, vpc)).with(|it| it.values.push(REGION.to_owned()))
    }
}

fn record(zone: &str, kind: &str, name: &str, target: &str) -> Draft {
    let record = new(Record, format!("{zone}/{kind}/{name}")).named(name);
    (record.part_of(zone)).with(|it| it.values.push(target.to_owned()))
}

struct Maker<'a> {
    world: &'a World,
    state: &'a mut State,
    spec: ClusterSpec,
    index: usize,
    /// The cluster whose VPC it runs in.
    host: usize,
    vpc: String,
    at: Timestamp,
}

impl Maker<'_> {
    /// For what nobody answers for by itself.
    fn put(&self, Draft(id, mut item): Draft) {
        let undated = [
            Vpc,
            Subnet,
            RouteTable,
            InternetGateway,
            SecurityGroup,
            DhcpOptions,
            Address,
            TargetGroup,
            Record,
            Interface,
        ];
        item.attributes.made = Some(self.at).filter(|_| !undated.contains(&item.kind));
        self.world.aws.0.lock().insert(id, item);
    }

    fn add(&mut self, cluster: Option<usize>, class: Class, draft: Draft) {
        let id = site(self.world, self.index).id(draft.1.kind, &draft.0);
        self.state.assets.push(Asset {
            id: id.expect("a valid id").to_string(),
            cluster,
            class,
            young: false,
            untraceable: false,
        });
        self.put(draft);
    }

    fn strangers(&mut self, draft: Draft) {
        self.add(None, Class::Named, draft);
    }

    fn own(&mut self, class: Class, mut draft: Draft) {
        let (infra_id, kind) = (self.spec.infra_id, draft.1.kind);
        if matches!(class, Class::Network | Class::Zone | Class::Iam) {
            draft = (draft.tag("hypershift.openshift.io/infra-id", infra_id))
                .tag("hypershift.openshift.io/cluster-name", self.spec.name)
                .tag("expirationDate", "2026-08-22T16:05+00:00");
        }
        if class != Class::Iam && kind != Record {
            draft = draft.tag(&format!("kubernetes.io/cluster/{infra_id}"), "owned");
        }
        let estate = self.world.scenario.estate;
        if self.index == 0 && estate.is_some_and(|it| it.protected == Some(kind)) {
            draft = draft.tag(PROTECTION, "true");
        }
        self.add(Some(self.index), class, draft);
    }

    /// `side` is `public` or `private`.
    fn interface(&self, user: &Draft, side: &str) -> Draft {
        let Draft(id, item) = user;
        let name = format!("eni-{}", self.world.aws.0.lock().len());
        let interface = (new(Interface, name).within(&self.vpc).part_of(id))
            .with(|it| it.is_taken = true)
            .link(item.kind, id)
            .uses(Subnet, &format!("subnet-{side}{}", self.host));
        match side {
            "public" => (interface.link(Address, "192.0.2.1")).pin(&format!("igw-{}", self.host)),
            _ => interface,
        }
    }

    fn network(&mut self) {
        let (n, vpc, infra_id) = (self.index, &self.vpc.clone(), self.spec.infra_id);
        let name = |draft: Draft, name: &str| draft.tag("Name", &format!("{infra_id}-{name}"));
        let part = |kind, id: &str| new(kind, format!("{id}{n}")).within(vpc);
        let inseparable = |it: Draft| it.part_of(vpc).with(|it| it.goes_with_parent = true);
        let routed = |side: &str| {
            let table = name(part(RouteTable, &format!("rtb-{side}")), side);
            (table.link(Subnet, &format!("subnet-{side}{n}"))).with(|it| it.is_taken = true)
        };
        let (nat, address) = (part(NatGateway, "nat-"), format!("eipalloc-{n}"));
        let interface = self.interface(&nat, "public").pin(&address);
        let address = new(Address, address).link(Interface, &interface.0);
        self.put(interface);
        self.put(inseparable(
            part(SecurityGroup, "sg-default").named("default"),
        ));
        self.add(Some(n), Class::Network, part(RouteTable, "rtb-first"));
        for draft in [
            name(part(Vpc, "vpc-").pin(&format!("dopt-{n}")), "vpc"),
            new(DhcpOptions, format!("dopt-{n}")),
            name(part(InternetGateway, "igw-"), "igw"),
            name(part(Subnet, "subnet-public"), "public-a"),
            name(part(Subnet, "subnet-private"), "private-a"),
            name(nat, "nat-a"),
            name(address, "eip-a"),
            inseparable(routed("public")),
            routed("private"),
            part(VpcEndpoint, "vpce-s3"),
        ] {
            self.own(Class::Network, draft);
        }
    }

    fn zones(&mut self) {
        for (id, domain) in [("ZP", ZONE), ("ZL", "hypershift.local")] {
            let zone = new(Zone, format!("{id}{}", self.index)).serving(&self.vpc);
            let name = format!("{}.{domain}", self.spec.name);
            self.own(Class::Zone, zone.named(&name));
        }
    }

    fn iam(&mut self) {
        let infra_id = self.spec.infra_id;
        let (profile, worker) = (
            format!("{infra_id}-worker"),
            format!("{infra_id}-worker-role"),
        );
        let trust = format!(
            "\"arn:aws:iam::{ACCOUNT}:oidc-provider/{}\"",
            issuer(infra_id)
        );
        for role in ROLES {
            let role = new(IamRole, format!("{infra_id}-{role}"));
            self.own(Class::Iam, role.with(|it| it.values.push(trust.clone())));
        }
        self.own(Class::Iam, new(Provider, issuer(infra_id)));
        self.own(Class::Iam, new(IamRole, &worker).link(Profile, &profile));
        self.own(Class::Iam, new(Profile, profile).uses(IamRole, &worker));
    }

    /// Returns the balancer's security group, if it has one.
    fn guest(&mut self, estate: Estate) -> Option<String> {
        let (n, vpc, infra_id) = (self.index, &self.vpc.clone(), self.spec.infra_id);
        let (name, group) = (format!("a{n:031x}"), format!("sg-elb{n}"));
        let targets = format!("k8s-openshif-routerde-{n}");
        let (first, balancer, host) = match estate.classic_balancer {
            true => (
                new(SecurityGroup, &group).named(&format!("k8s-elb-{name}")),
                new(ClassicBalancer, &name),
                format!("{name}-1.{REGION}.elb.amazonaws.com"),
            ),
            false => (
                (new(TargetGroup, format!("{targets}/1")).named(&targets))
                    .link(Balancer, &format!("net/{name}/1"))
                    .with(|it| it.links.retain(|_| !estate.hides_balancer)),
                new(Balancer, format!("net/{name}/1")).pin(&format!("{targets}/1")),
                format!("{name}-1.elb.{REGION}.amazonaws.com"),
            ),
        };
        let group = Some(group).filter(|_| estate.classic_balancer);
        let interface = self.interface(&balancer, "public");
        self.put(
            group
                .iter()
                .fold(interface, |it, id| it.uses(SecurityGroup, id)),
        );
        let service = "openshift-ingress/router-default";
        let balancer = balancer.tag("kubernetes.io/service-name", service);
        self.own(Class::Guest, first.within(vpc));
        self.own(Class::Guest, balancer.named(&name).within(vpc));
        let bucket = format!("{infra_id}-image-registry-{REGION}");
        self.own(Class::Guest, new(Bucket, bucket));
        let wildcard = format!("*.apps.{}.{ZONE}", self.spec.name);
        for zone in [PUBLIC_ZONE, &format!("ZP{n}")] {
            self.own(Class::Wildcard, record(zone, "A", &wildcard, &host));
        }
        let volume = new(Volume, format!("vol-{n}")).tag("CSIVolumeName", "pvc-1");
        self.own(Class::Volume, volume.link(Instance, &instance_id(n, 0)));
        let snapshot = |id| new(Snapshot, format!("{id}{n}")).tag("CSIVolumeSnapshotName", "s");
        self.own(Class::Volume, snapshot("snap-"));
        if self.spec.retains_volume {
            let backup = snapshot("snap-b").tag("velero.io/backup", "nightly");
            self.own(Class::Backup, backup);
        }
        group
    }

    /// `balancers_group` is named by a rule of the nodes' own.
    fn nodes(&mut self, balancers_group: Option<String>) {
        let (n, vpc, infra_id) = (self.index, &self.vpc.clone(), self.spec.infra_id);
        let (id, home) = (format!("sg-d{n}"), self.state.clusters[n].namespace.clone());
        let group = new(SecurityGroup, &id).named(&format!("{infra_id}-default-sg"));
        let group = (balancers_group.iter()).fold(group, |it, id| it.uses(SecurityGroup, id));
        self.own(Class::DefaultGroup, group.within(vpc));
        let providers = format!("sigs.k8s.io/cluster-api-provider-aws/cluster/{infra_id}");
        for number in 0..self.spec.machines {
            let name = assets::machine_name(&self.spec, n, number);
            let mut node = (new(Instance, instance_id(n, number)).within(vpc))
                .tag(&providers, "owned")
                .tag("Name", &name)
                .tag("MachineName", &format!("{home}/{name}"));
            if let Some(profile) = profile_of(self.world, n) {
                node = node.link(Profile, &profile);
            }
            if number == 0 {
                node = node.pin(&format!("vol-{n}"));
            }
            self.put(self.interface(&node, "private").uses(SecurityGroup, &id));
            self.own(Class::Machine(name), node);
        }
    }

    fn endpoint(&mut self) {
        let (n, vpc) = (self.index, &self.vpc.clone());
        let ids = endpoint_ids(self.world, &self.spec, n);
        if let Some(name) = ids.get(2) {
            let host = format!("{}-x.vpce-svc-1.{REGION}.vpce.amazonaws.com", ids[0]);
            let record = record(&format!("ZL{n}"), "CNAME", name, &host);
            self.own(Class::PrivateEndpoint, record);
        }
        let name = format!("{}-vpce-private-router", self.spec.infra_id);
        let group = new(SecurityGroup, &ids[1]).named(&name);
        let endpoint = new(VpcEndpoint, &ids[0]).tag("AWSEndpointService", "private-router");
        self.put((self.interface(&endpoint, "private")).uses(SecurityGroup, &ids[1]));
        self.own(Class::PrivateEndpoint, group.within(vpc));
        self.own(Class::PrivateEndpoint, endpoint.within(vpc));
    }

    /// What upstream's teardown would take for the cluster's, by its name or its place.
    fn look_alikes(&mut self, estate: Estate) {
        let (vpc, infra_id) = (&self.vpc.clone(), self.spec.infra_id);
        let company = new(Zone, "ZCORP").named("corp.internal");
        let standalone = (new(Vpc, "vpc-ocp").within("vpc-ocp"))
            .tag("kubernetes.io/cluster/ocp-1", "owned")
            .tag("Name", "ocp-1-vpc")
            .tag("expirationDate", "2026-08-22T16:05+00:00");
        for draft in [
            company.serving(vpc).serving("vpc-corp"),
            record(PUBLIC_ZONE, "A", &format!("www.{ZONE}"), "192.0.2.9"),
            new(Bucket, format!("{infra_id}-image-registry-backups")),
            new(IamRole, format!("{infra_id}-karpenter")),
            new(Provider, format!("sso.{ZONE}/{infra_id}")),
            new(Volume, "vol-ocp").tag("kubernetes.io/cluster/ocp-1", "owned"),
            standalone,
        ] {
            self.strangers(draft);
        }
        let Some(kind) = estate.tenant else { return };
        let tenant = new(Instance, "i-tenant").within(vpc);
        let mut interface = self.interface(&tenant, "private");
        if self.world.options.sabotage == Some(Sabotage::TenantIsHidden) {
            interface.1.attributes.vpc = None;
        }
        if kind == Instance {
            self.put(interface);
            self.strangers(tenant);
        } else {
            let interface = interface.named("RDSNetworkInterface");
            self.strangers(interface.with(|it| it.links.retain(|(kind, _)| *kind != Instance)));
        }
    }
}

pub fn make(world: &World, state: &mut State, index: usize, at: Timestamp) {
    let (estate, host) = (
        estate_of(world, index),
        maker_of(world, index, Sharing::Vpc),
    );
    let mut maker = Maker {
        world,
        spec: state.clusters[index].spec.clone(),
        state,
        index,
        host,
        vpc: format!("vpc-{host}"),
        at,
    };
    if index == 0 {
        let public = new(Zone, PUBLIC_ZONE).named(ZONE);
        maker.strangers(public.with(|it| it.is_taken = true));
        estate.inspect(|it| maker.look_alikes(*it));
    }
    if estate.is_none() {
        maker.strangers(new(Vpc, &maker.vpc).within(&maker.vpc));
    } else {
        maker.zones();
        if host == index {
            maker.network();
        }
        if maker_of(world, index, Sharing::Roles) == index {
            maker.iam();
        }
    }
    let balancers_group = estate.and_then(|it| maker.guest(it));
    maker.nodes(balancers_group);
    if maker.spec.private {
        maker.endpoint();
    }
    if maker.spec.forged {
        maker.strangers(new(Instance, STRANGERS_INSTANCE));
    }
}
