//! A resource before it is put in its account.

use downshift_core::aws::Attributes;
use downshift_core::aws::AwsKind::{self, *};

use super::{ACCOUNT, Item, REGION};

pub(super) struct Draft(pub String, pub Item);

pub(super) fn new(kind: AwsKind, id: impl Into<String>) -> Draft {
    let (id, mut attributes) = (id.into(), Attributes::default());
    if kind.service() != "ec2" {
        attributes.name.clone_from(&id);
    }
    let item = Item {
        account: ACCOUNT,
        kind,
        attributes,
        pins: Vec::new(),
        parent: None,
        ends: None,
    };
    Draft(id, item)
}

impl Draft {
    pub fn with(mut self, edit: impl FnOnce(&mut Attributes)) -> Self {
        edit(&mut self.1.attributes);
        self
    }

    pub fn of(mut self, account: &'static str) -> Self {
        self.1.account = account;
        self
    }

    pub fn value(self, value: &str) -> Self {
        self.with(|it| it.values.push(value.to_owned()))
    }

    pub fn tag(self, key: &str, value: &str) -> Self {
        self.with(|it| it.tags.push((key.to_owned(), value.to_owned())))
    }

    pub fn named(self, name: &str) -> Self {
        self.with(|it| it.name = name.to_owned())
    }

    pub fn link(self, kind: AwsKind, id: &str) -> Self {
        self.with(|it| it.links.push((kind, id.to_owned())))
    }

    pub fn pin(mut self, id: &str) -> Self {
        self.1.pins.push(id.to_owned());
        self
    }

    pub fn uses(self, kind: AwsKind, id: &str) -> Self {
        self.link(kind, id).pin(id)
    }

    pub fn within(self, vpc: &str) -> Self {
        let pins = !matches!(self.1.kind, Vpc | TargetGroup);
        let draft = self.with(|it| it.vpc = Some(vpc.to_owned()));
        if pins { draft.pin(vpc) } else { draft }
    }

    pub fn part_of(mut self, parent: &str) -> Self {
        self.1.parent = Some(parent.to_owned());
        self.1.pins.retain(|it| it != parent);
        self
    }

    pub fn serving(self, vpc: &str) -> Self {
        self.link(Vpc, vpc).value(REGION)
    }
}

pub(super) fn record(zone: &str, kind: &str, name: &str, target: &str) -> Draft {
    let record = new(Record, format!("{zone}/{kind}/{name}")).named(name);
    record.part_of(zone).value(target)
}
