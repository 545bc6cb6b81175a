//! What each cluster has in AWS. The tags and their sources are those of the lab's `aws/seed.rs`.

use std::collections::BTreeMap;
use std::time::Duration;

use downshift_aws::port::{By, Found, Life};
use downshift_core::aws::{Attributes, AwsKind, AwsSite};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Asset, Class, State, World, assets};

pub const ACCOUNT: &str = "111111111111";
pub const REGION: &str = "eu-west-1";
pub(super) const STRANGERS_INSTANCE: &str = "i-payroll";

struct Item {
    kind: AwsKind,
    attributes: Attributes,
    /// Set once it is being deleted.
    ends: Option<Instant>,
}

impl Item {
    fn life(&self) -> Life {
        match self.ends {
            None => Life::Present,
            Some(at) if at > Instant::now() => Life::Going,
            Some(_) => Life::Ended,
        }
    }
}

/// By id. The methods also take an ARN.
#[derive(Default)]
pub struct Account(Mutex<BTreeMap<String, Item>>);

fn id_in(arn: &str) -> &str {
    arn.rsplit('/').next().unwrap_or_default()
}

impl Account {
    pub fn exists(&self, id: &str) -> bool {
        (self.0.lock().get(id_in(id))).is_some_and(|it| it.life() != Life::Ended)
    }

    /// An instance or an endpoint still shows once it has ended, and a security group does not.
    pub fn describe(&self, kind: AwsKind, by: By, value: &str) -> Vec<Found> {
        let is_meant = |(_, item): &(&String, &Item)| {
            item.kind == kind && (kind != AwsKind::SecurityGroup || item.ends.is_none())
        };
        let found = |(id, item): (&String, &Item)| Found {
            id: id.clone(),
            life: item.life(),
            attributes: item.attributes.clone(),
        };
        self.0
            .lock()
            .iter()
            .filter(is_meant)
            .map(found)
            .filter(|it| by.selects(value, it))
            .collect()
    }

    /// `Err` is EC2's code. A security group is used by all in its VPC that it was made for.
    pub fn delete(&self, id: &str, takes: Duration) -> Result<(), &'static str> {
        let (mut items, id) = (self.0.lock(), id_in(id));
        let item = items.get(id).ok_or("InvalidInstanceID.NotFound")?;
        let is_group = item.kind == AwsKind::SecurityGroup;
        let user = match item.attributes.name.ends_with("default-sg") {
            true => AwsKind::Instance,
            false => AwsKind::VpcEndpoint,
        };
        let uses = |it: &Item| {
            it.kind == user && it.life() != Life::Ended && it.attributes.vpc == item.attributes.vpc
        };
        if is_group && items.values().any(uses) {
            return Err("DependencyViolation");
        }
        let ends = Instant::now() + if is_group { Duration::ZERO } else { takes };
        items
            .entry(id.to_owned())
            .and_modify(|it| it.ends = it.ends.into_iter().chain([ends]).min());
        Ok(())
    }
}

/// Each incarnation has a VPC of its own.
pub(super) fn site(index: usize) -> AwsSite {
    let role = format!("arn:aws:iam::{ACCOUNT}:role/r");
    AwsSite {
        vpc: Some(format!("vpc-{index}")),
        default_group: Some(format!("sg-d{index}")),
        ..AwsSite::new(REGION, &[&role], None).expect("a valid role")
    }
}

pub(super) fn instance_id(index: usize, number: u8) -> String {
    format!("i-{index}{number}")
}

pub(super) fn endpoint_ids(index: usize) -> [String; 2] {
    [format!("vpce-{index}"), format!("sg-e{index}")]
}

pub(super) fn make(world: &World, state: &mut State, index: usize, at: Timestamp) {
    let (spec, home) = (
        state.clusters[index].spec.clone(),
        state.clusters[index].namespace.clone(),
    );
    let infra_id = spec.infra_id;
    let tag = |key: &str, value: &str| (key.to_owned(), value.to_owned());
    let owned = tag(&format!("kubernetes.io/cluster/{infra_id}"), "owned");
    let mut make = |cluster: Option<usize>, class, kind, id: &str, tags, group: &str| {
        let attributes = Attributes {
            tags,
            name: format!("{infra_id}-{group}"),
            vpc: cluster.map(|it| format!("vpc-{it}")),
            made: Some(at).filter(|_| kind != AwsKind::SecurityGroup),
            ..Attributes::default()
        };
        world.ec2.0.lock().insert(
            id.to_owned(),
            Item {
                kind,
                attributes,
                ends: None,
            },
        );
        let id = site(index).id(kind, id).expect("a valid id").to_string();
        state.assets.push(Asset {
            id,
            cluster,
            class,
            young: false,
            untraceable: false,
        });
    };
    let own = Some(index);
    make(
        own,
        Class::DefaultGroup,
        AwsKind::SecurityGroup,
        &format!("sg-d{index}"),
        vec![owned.clone()],
        "default-sg",
    );
    for number in 0..spec.machines {
        let name = assets::machine_name(&spec, index, number);
        let tags = vec![
            owned.clone(),
            tag(
                &format!("sigs.k8s.io/cluster-api-provider-aws/cluster/{infra_id}"),
                "owned",
            ),
            tag("Name", &name),
            tag("MachineName", &format!("{home}/{name}")),
        ];
        make(
            own,
            Class::Machine(name),
            AwsKind::Instance,
            &instance_id(index, number),
            tags,
            "",
        );
    }
    if spec.private {
        let [endpoint, group] = endpoint_ids(index);
        make(
            own,
            Class::PrivateEndpoint,
            AwsKind::SecurityGroup,
            &group,
            vec![owned.clone()],
            "vpce-private-router",
        );
        let tags = vec![owned, tag("AWSEndpointService", "private-router")];
        make(
            own,
            Class::PrivateEndpoint,
            AwsKind::VpcEndpoint,
            &endpoint,
            tags,
            "",
        );
    }
    if spec.forged {
        make(
            None,
            Class::Named,
            AwsKind::Instance,
            STRANGERS_INSTANCE,
            Vec::new(),
            "",
        );
    }
}
