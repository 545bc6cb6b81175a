//! For benchmarks: a large fleet made quickly, and a fine stopwatch.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::kube::Ref;
use crate::names::control_plane_namespace;
use crate::wait::{PATIENCE, eventually};
use crate::{ClusterSpec, Layout, Scene, Snapshot, StandIn};

/// So many objects are written before the API server has to catch up with etcd.
const BATCH: usize = 1_000;

impl Scene {
    /// Writes a cluster's Kubernetes objects straight into etcd, once for each name, and leaves the
    /// controller manager stopped. The copies have nothing in the cloud, and no stand-in acts on them.
    /// To save time the lab does not read them back, so nothing else may write meanwhile.
    #[track_caller]
    pub fn copy(&self, model: &Snapshot, names: &[String]) {
        self.stop_controller_manager();
        for name in names {
            let home = control_plane_namespace(self.namespace(), name);
            for stand_in in StandIn::ALL {
                self.world().switch(&home, stand_in, false);
            }
        }
        self.must(self.world().mirror.overlook(async {
            for batch in names.chunks(BATCH.div_ceil(model.objects())) {
                self.copy_batch(model, batch).await?;
            }
            Ok(())
        }));
    }

    async fn copy_batch(&self, model: &Snapshot, names: &[String]) -> Result<()> {
        let (world, azure) = (self.world(), self.azure());
        let mut last_of_kind = BTreeMap::new();
        for name in names {
            let spec = ClusterSpec::new(name);
            let layout = Layout::new(spec, self.namespace(), azure.id(), azure.tenant_id());
            let objects = model.copy_as(&layout);
            world.etcd.put_all(&objects).await?;
            last_of_kind.extend(objects.into_iter().map(|(target, _)| (target.kind, target)));
        }
        for target in last_of_kind.values() {
            let what = format!("{target} to be served");
            let is_served = async || world.api.is_cached(target).await;
            eventually(&what, Duration::from_millis(20), is_served).await?;
        }
        Ok(())
    }

    /// The time from the start of `act` until etcd holds a version of `target` that is `ready`.
    #[track_caller]
    pub fn time(
        &self,
        act: impl FnOnce(),
        target: &Ref,
        ready: impl Fn(&Value) -> bool,
    ) -> Duration {
        let started = Instant::now();
        act();
        self.must(async {
            while !self
                .world()
                .mirror
                .find(target)
                .is_some_and(|it| ready(&it))
            {
                ensure!(started.elapsed() < PATIENCE, "{target} did not change");
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            Ok(started.elapsed())
        })
    }
}
