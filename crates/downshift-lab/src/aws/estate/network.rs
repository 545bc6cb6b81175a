//! `hypershift create infra aws` in one zone, and `create bastion aws`.

use serde_json::json;

use super::plan::Tags;
use super::{AwsKind, AwsPurpose, Estate, Seeder, Shared};
use crate::aws::Account;

impl Seeder<'_> {
    pub(super) fn network(&mut self) {
        if let Some(lender) = self.spec.lender(Shared::Vpc) {
            self.aws.vpc.clone_from(&lender.vpc);
            self.aws.subnet.clone_from(&lender.subnet);
            self.aws.public_subnet.clone_from(&lender.public_subnet);
        } else if self.spec.estate.is_some() {
            self.whole_network();
        } else {
            self.light_network();
        }
        if self.spec.bastion {
            self.bastion();
        }
    }

    fn light_network(&mut self) {
        (self.aws.vpc, self.aws.subnet) = self.plan.bare_network();
        self.aws.public_subnet = self.aws.subnet.clone();
        // cmd/infra/aws/ec2_sg.go in release-4.14. Later releases make groups only for a proxy or a bastion.
        self.plan.begin(Account::Customer, AwsPurpose::Network);
        let name = self.name("worker-sg");
        let tags = self.controller_tags().named(&name);
        (self.plan).group(&self.aws.vpc, &name, "worker security group", &tags);
    }

    /// `CreateInfra` in cmd/infra/aws/create.go, with the names and tags of ec2.go.
    fn whole_network(&mut self) {
        let (is_customers, is_public_only) = (self.is(Estate::Rosa), self.is(Estate::Ci));
        let purpose = match is_customers {
            true => AwsPurpose::Foreign,
            false => AwsPurpose::Network,
        };
        self.plan.begin(self.network_account(), purpose);
        let (infra_id, all) = (&self.layout.infra_id, self.infra_tags());
        let unless_customers = |tags| if is_customers { Tags::NONE } else { tags };
        let named = |suffix: &str| unless_customers(all.named(format!("{infra_id}-{suffix}")));
        let unnamed = unless_customers(all.clone());
        let discovery = unless_customers(Tags::NONE.and("karpenter.sh/discovery", infra_id));
        let (zone, region) = (self.plan.zone_name(), self.plan.region.clone());
        let plan = &mut self.plan;

        let vpc = plan.vpc(&named("vpc"));
        let domain = match region.as_str() {
            "us-east-1" => "ec2.internal".to_owned(),
            _ => format!("{region}.compute.internal"),
        };
        let step = json!({"vpc": vpc, "domain": domain});
        plan.add(AwsKind::DhcpOptions, &unnamed, step);
        let gateway = plan.add(AwsKind::InternetGateway, &named("igw"), json!({"vpc": vpc}));
        let mut tags = named(&format!("public-{zone}")).and("kubernetes.io/role/elb", "1");
        if is_public_only {
            tags = tags.with(&discovery);
        }
        let public = plan.subnet(&vpc, "10.0.0.0/20", &tags);
        let (mut subnets, mut tables) = (vec![public.clone()], Vec::new());
        if !is_public_only {
            let tags = named(&format!("private-{zone}"));
            let subnet_tags = (tags.with(&discovery)).and("kubernetes.io/role/internal-elb", "1");
            let private = plan.subnet(&vpc, "10.0.128.0/20", &subnet_tags);
            let nat = (!self.spec.proxy).then(|| {
                let address = plan.add(AwsKind::Address, &named(&format!("eip-{zone}")), json!({}));
                let step = json!({"subnet": public, "address": address});
                plan.add(AwsKind::NatGateway, &named(&format!("nat-{zone}")), step)
            });
            let step = json!({"vpc": vpc, "subnet": private, "via": nat, "main": false});
            tables.push(plan.add(AwsKind::RouteTable, &tags, step));
            subnets.insert(0, private);
        }
        let step =
            json!({"vpc": vpc, "subnet": public, "via": gateway, "main": true, "parent": vpc});
        tables.push(plan.add(AwsKind::RouteTable, &named("public"), step));
        let service = format!("com.amazonaws.{region}.s3");
        let step =
            json!({"vpc": vpc, "service": service, "tables": tables, "subnets": [], "groups": []});
        plan.add(AwsKind::Endpoint, &unnamed, step);

        (self.aws.vpc, self.aws.subnet, self.aws.public_subnet) = (vpc, subnets[0].clone(), public);
        if self.network_account() == Account::NetworkOwner {
            // `shareSubnets`.
            let tags = self.identity_tags().with(&Tags::owned_by(infra_id));
            let step = json!({
                "name": self.name("share"), "principal": Account::Customer.id(),
                "vpc": self.aws.vpc, "subnets": subnets,
            });
            self.plan.add(AwsKind::Share, &tags, step);
        }
        if self.spec.proxy {
            self.proxy();
        }
    }

    /// `createProxyResources` in cmd/infra/aws/create.go.
    fn proxy(&mut self) {
        let (name, tags) = (self.name("proxy-sg"), self.infra_tags());
        let group = (self.plan).group(
            &self.aws.vpc,
            &name,
            "proxy security group",
            &tags.named(&name),
        );
        self.plan.rule(&group, "0.0.0.0/0", Some(22), "");
        self.plan.rule(&group, "10.0.0.0/8", None, "");
        let tags = tags.named(self.name("http-proxy"));
        if self.spec.proxy_is_endpoint {
            let (region, service) = (&self.aws.region, "vpce-svc-0123456789abcdef0");
            let step = json!({
                "vpc": self.aws.vpc, "tables": [], "subnets": [self.aws.subnet], "groups": [group],
                "service": format!("com.amazonaws.vpce.{region}.{service}"),
                "host": format!("proxy.{service}.{region}.vpce.amazonaws.com"),
            });
            self.plan.add(AwsKind::Endpoint, &tags, step);
        } else {
            let more = json!({"public": true});
            (self.plan).instance(&self.aws.public_subnet, &[&group], &tags, more);
        }
    }

    /// cmd/bastion/aws/create.go.
    fn bastion(&mut self) {
        self.plan.begin(Account::Customer, AwsPurpose::Bastion);
        let tags = self.identity_tags().with(&self.controller_tags());
        let (name, group) = (self.name("bastion"), self.name("bastion-sg"));
        let group = (self.plan).group(
            &self.aws.vpc,
            &group,
            "bastion security group",
            &tags.named(&group),
        );
        self.plan.rule(&group, "0.0.0.0/0", Some(22), "");
        let tags = tags.named(&name);
        (self.plan).add(AwsKind::KeyPair, &tags, json!({"name": name}));
        let more = json!({"public": true, "key": name});
        (self.plan).instance(&self.aws.public_subnet, &[&group], &tags, more);
    }
}
