//! Reads and writes the layers above HostedClusters, here or on a separate hub.

use std::collections::BTreeSet;

use downshift_audit::Act;
use downshift_core::above::{Edit, Layers, Remedy, Target, Tier};
use downshift_core::evidence::Evidence;
use downshift_core::model::{Coverage, Kind};
use downshift_core::plan::Rung;
use futures::future::join_all;
use kube::api::{DeleteParams, GetParams, Patch, PatchParams, Preconditions};
use serde::de::IgnoredAny;
use serde_json::json;
use serde_json::value::RawValue;

use crate::audit::act;
use crate::client::FIELD_MANAGER;
use crate::read::parse_item;
use crate::write::outcome;
use crate::{Kube, KubeError, Source, Written};

/// A management cluster and its hub, which by default is the same.
#[derive(Clone)]
pub struct Hub {
    here: Kube,
    /// With its context, as one word of a shell command.
    separate: Option<(Kube, String)>,
}

impl Kube {
    fn may_serve(&self, tier: Tier) -> bool {
        self.catalog.has_group(&tier.kind().group)
    }

    async fn discover_layers(&self) -> Result<(), KubeError> {
        let kinds = Tier::LISTED.map(Tier::kind);
        let is_known = |kind: &Kind| matches!(self.catalog.locate(kind), Ok(Some(_)));
        if kinds.iter().any(is_known) || !Tier::LISTED.iter().any(|it| self.may_serve(*it)) {
            return Ok(());
        }
        let is_theirs = |group: &str| kinds.iter().any(|it| it.group == group);
        self.discover_groups(is_theirs).await
    }

    async fn list_tier(&self, tier: Tier) -> Result<Layers, KubeError> {
        let kind = tier.kind();
        let take = |found: &mut Layers, item: &RawValue| {
            found.add(&kind, &parse_item(&kind, item)?);
            Ok(())
        };
        Ok(self.fold(&Source::whole(&kind), "", take).await?.0)
    }

    async fn read_layers(&self, wanted: impl Fn(Tier) -> bool) -> Layers {
        let (mut layers, discovered) = (Layers::default(), self.discover_layers().await);
        // Works first: what is missing after its work was read has really gone before it.
        let tiers = Tier::LISTED.into_iter().filter(|it| wanted(*it));
        let (works, others): (Vec<_>, Vec<_>) = tiers.partition(|it| *it == Tier::Work);
        for wave in [works, others] {
            let lists = join_all(wave.iter().map(|it| self.list_tier(*it))).await;
            for (tier, listed) in wave.into_iter().zip(lists) {
                let coverage = match discovered.clone().and(listed) {
                    Ok(found) => {
                        layers.absorb(found);
                        Coverage::Complete
                    }
                    Err(why) => Coverage::Partial(why.to_string()),
                };
                layers.set_coverage(tier, coverage);
            }
        }
        layers
    }
}

impl Hub {
    pub fn on(here: &Kube) -> Self {
        Self {
            here: here.clone(),
            separate: None,
        }
    }

    pub fn apart(here: &Kube, hub: Kube, context: String) -> Result<Self, KubeError> {
        if !Tier::LISTED
            .iter()
            .any(|it| it.is_on_hub() && hub.may_serve(*it))
        {
            return Err(KubeError::Setup(format!(
                "context {context} serves no ManagedClusters, ManifestWorks or Applications; point --hub-context at the hub"
            )));
        }
        Ok(Self {
            separate: Some((hub, context)),
            ..Self::on(here)
        })
    }

    /// One list for each kind that is served, and no request if none is. A list that fails is a gap.
    pub async fn read(&self) -> Layers {
        let Some((hub, context)) = &self.separate else {
            return self.here.read_layers(|_| true).await;
        };
        let mut layers = hub.read_layers(Tier::is_on_hub).await;
        let is_here = |tier: Tier| !tier.is_on_hub() || tier == Tier::Application;
        layers.absorb(self.here.read_layers(is_here).await);
        layers.hub = Some(context.clone());
        layers
    }

    /// Adds the pods and Jobs of these namespaces, and fails unless all were listed.
    pub async fn read_hooks(
        &self,
        evidence: &mut Evidence,
        namespaces: &BTreeSet<String>,
    ) -> Result<(), KubeError> {
        for namespace in namespaces {
            for kind in [Kind::POD, Kind::new("batch", "Job")] {
                let add = |value: &_| evidence.add(&kind, value);
                self.here.each_of(&kind, namespace, None, add).await?;
            }
        }
        Ok(())
    }

    /// Asks for metadata only, since it may be a Secret.
    pub async fn exists(&self, target: &Target) -> Result<bool, KubeError> {
        let (kube, id) = (&self.here, &target.id);
        let unclear = || KubeError::Rejected("the work does not name it in full".to_owned());
        if id.kind.is_empty() || id.name.is_empty() {
            return Err(unclear());
        }
        let kind = Kind::new(&target.group, &id.kind);
        kube.discover_if_unknown(&kind).await?;
        let location = kube.catalog.require(&kind)?;
        if location.namespaced && id.namespace.is_empty() {
            return Err(unclear());
        }
        let collection = location.within(&id.namespace);
        let request = collection.get_metadata(&id.name, &GetParams::default())?;
        match kube.send::<IgnoredAny>(request).await {
            Ok(_) => Ok(true),
            // A restarting API server answers 404 for a whole CRD; only this names the object.
            Err(KubeError::NotFound(why)) if why.contains(&format!("\"{}\"", id.name)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// On condition that the object is still as it was read.
    pub async fn apply(&self, remedy: &Remedy) -> Result<Written, KubeError> {
        let part = remedy.part();
        // To the API server an empty value is no precondition at all.
        if part.uid.is_empty() || part.resource_version.is_empty() {
            return Ok(Written::Stale);
        }
        let separate = self.separate.as_ref().filter(|_| part.tier.is_on_hub());
        let kube = separate.map_or(&self.here, |(hub, _)| hub);
        let location = kube.catalog.require(&part.tier.kind())?;
        let (collection, name) = (location.within(&part.id.namespace), &part.id.name);
        let step = remedy.step();
        let why = step.passed_over.first().map_or("", |(_, why)| why);
        let proof = match step.rung {
            Rung::Force => format!("forced: {why}"),
            _ => why.to_owned(),
        };
        match remedy.edit() {
            Edit::Release(finalizer) => {
                let kept = Vec::from_iter(part.finalizers.iter().filter(|it| *it != finalizer));
                let patch = Patch::Merge(json!({"metadata": {
                    "uid": part.uid, "resourceVersion": part.resource_version, "finalizers": kept,
                }}));
                let request =
                    collection.patch_metadata(name, &PatchParams::apply(FIELD_MANAGER), &patch)?;
                let act = Act {
                    part: finalizer.to_owned(),
                    ..act("removeFinalizer", &part.id, &part.uid, &proof)
                };
                outcome(kube.send_logged::<IgnoredAny>(request, vec![act]).await)
            }
            Edit::Delete => {
                let preconditions = Some(Preconditions {
                    uid: Some(part.uid.clone()),
                    resource_version: Some(part.resource_version.clone()),
                });
                let params = DeleteParams {
                    preconditions,
                    ..DeleteParams::background()
                };
                let act = act("delete", &part.id, &part.uid, &proof);
                outcome(kube.send_deletion(&collection, name, &params, act).await)
            }
        }
    }
}
