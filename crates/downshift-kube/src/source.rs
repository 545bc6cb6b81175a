//! The lists that an inventory is made of.

use std::borrow::Cow;

use downshift_core::model::{KINDS, Kind, Layer, Object, names};

/// One list that feeds the inventory: a kind, or the part of it that matters.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    pub kind: Kind,
    /// Set to read only the objects of this name.
    pub(crate) name: Option<Cow<'static, str>>,
    pub(crate) labels: Option<String>,
    pub(crate) metadata_only: bool,
}

impl Source {
    pub(crate) fn whole(kind: &Kind) -> Self {
        Self {
            kind: kind.clone(),
            name: None,
            labels: None,
            metadata_only: false,
        }
    }

    pub fn metadata_of(kind: &Kind) -> Self {
        Self {
            metadata_only: true,
            ..Self::whole(kind)
        }
    }

    pub(crate) fn named(&self, name: impl Into<Cow<'static, str>>) -> Self {
        Self {
            name: Some(name.into()),
            ..self.clone()
        }
    }

    pub(crate) fn of(kind: &Kind) -> Vec<Self> {
        let workloads = names::WORKLOADS.iter();
        match kind.layer {
            Layer::Deployment => workloads.map(|w| Self::whole(kind).named(w.name)).collect(),
            Layer::Pod => {
                // The guest API's health is read from its Deployment, and its pods are large.
                let apps: Vec<_> = workloads
                    .filter(|w| **w != names::GUEST_API)
                    .map(|w| w.app)
                    .chain([names::EXTERNAL_DNS])
                    .collect();
                vec![Self {
                    labels: Some(format!("app in ({})", apps.join(","))),
                    ..Self::whole(kind)
                }]
            }
            _ => vec![Self::whole(kind)],
        }
    }

    pub fn all() -> Vec<Self> {
        KINDS.iter().flat_map(Self::of).collect()
    }

    pub(crate) fn is_only_of(&self, workload: names::Workload) -> bool {
        self.name.as_deref() == Some(workload.name)
    }

    pub(crate) fn shows_the_operator(&self) -> bool {
        self.kind == Kind::POD || self.is_only_of(names::OPERATOR)
    }

    /// The control plane's Namespace counts as in it.
    pub(crate) fn is_in_control_planes(&self) -> bool {
        !matches!(self.kind.layer, Layer::HostedCluster | Layer::NodePool)
            && !self.is_only_of(names::OPERATOR)
    }

    pub(crate) fn fields(&self) -> Option<String> {
        self.name
            .as_ref()
            .map(|name| format!("metadata.name={name}"))
    }

    pub fn feeds(&self, object: &Object) -> bool {
        object.kind == self.kind && self.name.as_ref().is_none_or(|name| *name == object.name)
    }
}
