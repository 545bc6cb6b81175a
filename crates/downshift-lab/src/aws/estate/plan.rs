//! Resources to be made in one request. Until then each has a placeholder for its id.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{AwsKind, AwsPurpose, AwsResource};
use crate::aws::{Account, Moto};

#[derive(Clone, Debug, Default)]
pub struct Tags(pub BTreeMap<String, String>);

impl Tags {
    pub const NONE: Self = Self(BTreeMap::new());

    pub fn owned_by(infra_id: &str) -> Self {
        Self::NONE.and(format!("kubernetes.io/cluster/{infra_id}"), "owned")
    }

    pub fn and(&self, key: impl Into<String>, value: impl Into<String>) -> Self {
        let mut tags = self.clone();
        tags.0.insert(key.into(), value.into());
        tags
    }

    pub fn named(&self, name: impl Into<String>) -> Self {
        self.and("Name", name)
    }

    pub fn with(&self, others: &Self) -> Self {
        Self(self.0.clone().into_iter().chain(others.0.clone()).collect())
    }
}

/// The public fields apply to what is added next.
pub struct Plan {
    pub account: Account,
    pub purpose: AwsPurpose,
    pub guard: Option<(&'static str, String)>,
    pub region: String,
    steps: Vec<Value>,
    resources: Vec<AwsResource>,
}

/// A plan's resources, with their real ids.
pub struct Made(pub Vec<AwsResource>);

impl Made {
    /// Anything but a placeholder is returned as it is.
    pub fn id(&self, placeholder: &str) -> String {
        let index = (placeholder.strip_prefix("@{"))
            .and_then(|rest| rest.strip_suffix('}')?.parse::<usize>().ok());
        index.map_or(placeholder.to_owned(), |index| self.0[index].id.clone())
    }
}

impl Plan {
    pub fn new(region: &str) -> Self {
        Self {
            account: Account::Customer,
            purpose: AwsPurpose::Foreign,
            guard: None,
            region: region.to_owned(),
            steps: Vec::new(),
            resources: Vec::new(),
        }
    }

    /// Starts a group of resources that no finalizer guards.
    pub fn begin(&mut self, account: Account, purpose: AwsPurpose) {
        (self.account, self.purpose, self.guard) = (account, purpose, None);
    }

    pub fn zone_name(&self) -> String {
        format!("{}a", self.region)
    }

    /// `step` has the parameters of the kind's function in `lab_moto/`.
    pub fn add(&mut self, kind: AwsKind, tags: &Tags, mut step: Value) -> String {
        let id = format!("@{{{}}}", self.steps.len());
        let name = step["name"].as_str().or(step["key"].as_str());
        self.resources.push(AwsResource {
            kind,
            purpose: self.purpose,
            account: self.account,
            id: id.clone(),
            name: (tags.0.get("Name").map(String::as_str).or(name))
                .unwrap_or_default()
                .to_owned(),
            parent: step["parent"].as_str().map(str::to_owned),
            policies: policies(&step),
            aliases: Vec::new(),
            guard: self.guard.clone(),
        });
        step["parent"] = step["parent"].take();
        step["kind"] = json!(kind);
        step["tags"] = json!(tags.0);
        step["account"] = json!(self.account.id());
        step["region"] = json!(self.region);
        self.steps.push(step);
        id
    }

    pub async fn make(self, moto: &Moto, age: Duration) -> Result<Made> {
        let mut made = Made(self.resources);
        let answers = moto.make(&self.steps, Timestamp::now() - age).await?;
        for (index, (id, aliases)) in answers.into_iter().enumerate() {
            let parent = made.0[index].parent.as_ref().map(|it| made.id(it));
            let resource = &mut made.0[index];
            (resource.id, resource.aliases, resource.parent) = (id, aliases, parent);
        }
        Ok(made)
    }
}

fn policies(step: &Value) -> Vec<String> {
    let inline = step["policies"].as_object().into_iter().flatten();
    let managed = step["managed"].as_array().into_iter().flatten();
    let arn = |name| format!("arn:aws:iam::aws:policy/service-role/{name}");
    (inline.map(|(name, _)| name.clone()))
        .chain(managed.filter_map(Value::as_str).map(arn))
        .collect()
}

/// The kinds that several callers make.
impl Plan {
    /// Returns the VPC, whose first route table and default group never have tags.
    pub fn vpc(&mut self, tags: &Tags) -> String {
        let vpc = self.add(AwsKind::Vpc, tags, json!({}));
        let step = json!({"vpc": vpc, "parent": vpc});
        self.add(AwsKind::RouteTable, &Tags::NONE, step);
        let step = json!({"vpc": vpc, "parent": vpc, "name": "default"});
        self.add(AwsKind::SecurityGroup, &Tags::NONE, step);
        vpc
    }

    pub fn subnet(&mut self, vpc: &str, block: &str, tags: &Tags) -> String {
        let step = json!({"vpc": vpc, "block": block, "zone": self.zone_name()});
        self.add(AwsKind::Subnet, tags, step)
    }

    /// A VPC and its one subnet.
    pub fn bare_network(&mut self) -> (String, String) {
        let vpc = self.vpc(&Tags::NONE);
        let subnet = self.subnet(&vpc, "10.0.0.0/16", &Tags::NONE);
        (vpc, subnet)
    }

    pub fn group(&mut self, vpc: &str, name: &str, description: &str, tags: &Tags) -> String {
        let step = json!({"vpc": vpc, "name": name, "description": description});
        self.add(AwsKind::SecurityGroup, tags, step)
    }

    /// Admits a group or a block to one TCP port, or else to everything.
    pub fn rule(&mut self, group: &str, source: &str, port: Option<u16>, note: &str) {
        let step = json!({"parent": group, "source": source, "port": port, "note": note});
        self.add(AwsKind::Rule, &Tags::NONE, step);
    }

    /// `more` may say that it is `public`, and give a `key`, a `profile` and `part_tags` for its
    /// volume and interface.
    pub fn instance(&mut self, subnet: &str, groups: &[&str], tags: &Tags, more: Value) -> String {
        let mut step = json!({
            "subnet": subnet, "groups": groups, "public": false, "profile": null, "part_tags": {},
        });
        for (key, value) in more.as_object().into_iter().flatten() {
            step[key] = value.clone();
        }
        self.add(AwsKind::Instance, tags, step)
    }

    /// It is private if it has VPCs. With no `reference` it gets the CLI's, the time of its making.
    pub fn zone(&mut self, name: &str, vpcs: &[&str], reference: &str, tags: &Tags) -> String {
        let step = json!({"name": name, "vpcs": vpcs, "reference": reference});
        self.add(AwsKind::Zone, tags, step)
    }

    pub fn record(&mut self, zone: &str, name: &str, kind: &str, value: &str) -> String {
        let step = json!({"parent": zone, "name": name, "type": kind, "value": value});
        self.add(AwsKind::Record, &Tags::NONE, step)
    }

    /// An A record that points at a balancer. The target's zone is that of us-east-1's classic ones.
    pub fn alias(&mut self, zone: &str, name: &str, host: &str) -> String {
        let step = json!({"parent": zone, "name": name, "type": "A", "alias": host, "alias_zone": "Z35SXDOTRQ7X7K"});
        self.add(AwsKind::Record, &Tags::NONE, step)
    }

    pub fn bucket(&mut self, name: &str, versioned: bool, tags: &Tags) -> String {
        let step = json!({"name": name, "versioned": versioned});
        self.add(AwsKind::Bucket, tags, step)
    }

    /// A version without a body is a delete marker.
    pub fn object(&mut self, bucket: &str, key: &str, versions: &[Option<&str>]) {
        let step = json!({"parent": bucket, "key": key, "versions": versions});
        self.add(AwsKind::Object, &Tags::NONE, step);
    }
}
