//! What each cluster has in AWS. The names and tags are spelt out here, not taken from the product;
//! their sources are in the lab's `aws/`.

use downshift_core::aws::AwsKind::*;
use jiff::Timestamp;

use super::draft::{Draft, new, record};
use super::site::*;
use super::{ACCOUNT, MANAGEMENT, OWNER, PROTECTION, REGION, SHARE};
use crate::scenario::{ClusterSpec, Estate, Sabotage, Sharing};
use crate::world::{Asset, Class, KARPENTERS_NODE, State, World, ZONE, assets};

pub const STRANGERS_INSTANCE: &str = "i-payroll";

struct Maker<'a> {
    world: &'a World,
    state: &'a mut State,
    spec: ClusterSpec,
    index: usize,
    /// The cluster whose VPC it runs in.
    host: usize,
    vpc: String,
    /// The account that owns that VPC.
    owner: &'static str,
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
            EndpointService,
        ];
        item.attributes.made = Some(self.at).filter(|_| !undated.contains(&item.kind));
        self.world.aws.0.lock().insert(id, item);
    }

    fn add(&mut self, cluster: Option<usize>, class: Class, draft: Draft) {
        let id = site(self.world, self.index).id_in(draft.1.account, draft.1.kind, &draft.0);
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
        let is_untagged = self.world.scenario.has(|it| it.is_untagged);
        let is_bare = is_untagged && class == Class::Zone;
        if matches!(class, Class::Network | Class::Zone | Class::Iam) && !is_bare {
            draft = draft.tag("expirationDate", "2026-08-22T16:05+00:00");
            if !is_untagged {
                draft = (draft.tag("hypershift.openshift.io/infra-id", infra_id))
                    .tag("hypershift.openshift.io/cluster-name", self.spec.name);
            }
        }
        if class != Class::Iam && !matches!(kind, Record | Document) && !is_bare {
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
        let interface = (new(Interface, name)
            .of(item.account)
            .within(&self.vpc)
            .part_of(id))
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
        let owner = self.owner;
        let part = |kind, id: &str| new(kind, format!("{id}{n}")).of(owner).within(vpc);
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
            self.own(Class::Network, draft.of(owner));
        }
        if owner == OWNER {
            let share = new(Share, SHARE).named(&format!("{infra_id}-share"));
            self.own(Class::Network, share.of(owner));
        }
    }

    fn zones(&mut self) {
        for (id, domain) in [("ZP", ZONE), ("ZL", "hypershift.local")] {
            let zone = new(Zone, format!("{id}{}", self.index)).serving(&self.vpc);
            let name = format!("{}.{domain}", self.spec.name);
            self.own(Class::Zone, zone.named(&name).of(self.owner));
        }
    }

    fn iam(&mut self) {
        let infra_id = self.spec.infra_id;
        let (profile, worker) = (
            format!("{infra_id}-worker"),
            format!("{infra_id}-worker-role"),
        );
        let issuer = issuer(infra_id);
        let accounts = ["capa-controller-manager", "control-plane-operator"];
        for (role, account) in ROLES.into_iter().zip(accounts) {
            let trust = format!(
                r#"{{"Statement":[{{"Effect":"Allow","Principal":{{"Federated":"arn:aws:iam::{ACCOUNT}:oidc-provider/{issuer}"}},"Action":"sts:AssumeRoleWithWebIdentity","Condition":{{"StringEquals":{{"{issuer}:sub":"system:serviceaccount:kube-system:{account}"}}}}}}]}}"#
            );
            let role = new(IamRole, format!("{infra_id}-{role}"));
            self.own(Class::Iam, role.value(&trust));
        }
        if self.owner == OWNER {
            let principal =
                format!("arn:aws:iam::{ACCOUNT}:role/{infra_id}-control-plane-operator");
            let trust = format!(
                r#"{{"Statement":[{{"Effect":"Allow","Principal":{{"AWS":"{principal}"}},"Action":"sts:AssumeRole"}}]}}"#
            );
            for role in ["endpoint", "route53"] {
                let role = new(IamRole, format!("{infra_id}-shared-vpc-{role}"));
                self.own(Class::Iam, role.value(&trust).of(OWNER));
            }
        }
        for key in [".well-known/openid-configuration", "openid/v1/jwks"] {
            let key = format!("{infra_id}/{key}");
            let document = new(Document, format!("oidc/{key}")).named(&key);
            self.own(Class::Document, document.of(MANAGEMENT));
        }
        let thumbprint = "a9d53002e97e00e043244f3d170d6f4c414104fd";
        self.own(Class::Iam, new(Provider, issuer).value(thumbprint));
        let trust = r#"{"Statement":[{"Effect":"Allow","Principal":{"Service":"ec2.amazonaws.com"},"Action":"sts:AssumeRole"}]}"#;
        let role = new(IamRole, &worker).value(trust);
        self.own(Class::Iam, role.link(Profile, &profile));
        let profile = new(Profile, profile).value(&worker);
        self.own(Class::Iam, profile.uses(IamRole, &worker));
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
        for (zone, account) in [(PUBLIC_ZONE, ACCOUNT), (&format!("ZP{n}"), self.owner)] {
            self.own(
                Class::Wildcard,
                record(zone, "A", &wildcard, &host).of(account),
            );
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

    fn karpenter(&mut self) {
        let (n, infra_id) = (self.index, self.spec.infra_id);
        let marked = |it: Draft| it.tag("karpenter.k8s.aws/ec2nodeclass", "default");
        let profile = format!("{infra_id}_1234");
        let node = (new(Instance, format!("i-k{n}")).within(&self.vpc))
            .tag("karpenter.sh/nodepool", "default")
            .link(Profile, &profile);
        let template = new(LaunchTemplate, format!("lt-{n}")).named("karpenter.k8s.aws/1");
        let group = format!("sg-d{n}");
        self.put(self.interface(&node, "private").uses(SecurityGroup, &group));
        self.own(Class::Template, marked(new(Profile, profile)));
        self.own(Class::Template, marked(template));
        self.own(Class::Machine(KARPENTERS_NODE.to_owned()), marked(node));
    }

    fn hostname(&mut self) {
        let (host, namespace) = (
            format!("api-{}", self.spec.name),
            &self.state.clusters[0].namespace,
        );
        let owner = format!(
            "\"external-dns/owner=far,external-dns/resource=route/{namespace}/kube-apiserver\""
        );
        for (kind, name, value) in [
            ("A", host.clone(), "192.0.2.7"),
            ("TXT", format!("a-{host}-external-dns"), &owner),
        ] {
            self.own(
                Class::Record,
                record(PUBLIC_ZONE, kind, &format!("{name}.{ZONE}"), value),
            );
        }
    }

    fn endpoint(&mut self) {
        let (n, vpc, owner) = (self.index, &self.vpc.clone(), self.owner);
        let ids = endpoint_ids(self.world, &self.spec, n);
        if let Some(name) = ids.get(2) {
            let host = format!("{}-x.vpce-svc-{n}.{REGION}.vpce.amazonaws.com", ids[0]);
            let record = record(&format!("ZL{n}"), "CNAME", name, &host);
            self.own(Class::PrivateEndpoint, record.of(owner));
        }
        let name = format!("{}-vpce-private-router", self.spec.infra_id);
        let group = new(SecurityGroup, &ids[1]).named(&name).of(owner);
        let endpoint = new(VpcEndpoint, &ids[0]).of(owner);
        let mut endpoint = endpoint.tag("AWSEndpointService", "private-router");
        if let Some(name) = service_name(self.world, n) {
            let id = format!("vpce-svc-{n}");
            endpoint = endpoint.value(&name).uses(EndpointService, &id);
            let service = new(EndpointService, id).tag("kubernetes.io/cluster/management", "owned");
            self.own(Class::PrivateLinkService, service.of(MANAGEMENT));
        }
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
            company.serving(vpc).serving("vpc-corp").of(self.owner),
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
        owner: network_account(world, index),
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
    if index == 0 && world.scenario.has(|it| it.karpenter) {
        maker.karpenter();
    }
    if index == 0 && world.scenario.has(|it| it.is_published) {
        maker.hostname();
    }
    if maker.spec.private {
        maker.endpoint();
    }
    if maker.spec.forged {
        maker.strangers(new(Instance, STRANGERS_INSTANCE));
    }
}
