//! A running lab, and plain access to its Kubernetes objects.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result};
use downshift_emulator::Emulator;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::cluster::workloads;
use crate::control_plane::ControlPlane;
use crate::control_plane::crds::{self, Capi};
use crate::kube::{Kind, Mirror, Object, Ref};
use crate::names::{OPERATOR, OPERATOR_NAMESPACE};
use crate::standin::World;
use crate::wait::{eventually, until};
use crate::{Release, Scene, wait_until};

const DEAD_API_SERVICE: &str = "v1beta1.metrics.k8s.io";

/// How a lab is set up. The default reads `DOWNSHIFT_LAB_BIN_DIR` and `DOWNSHIFT_LAB_CRDS`.
#[derive(Clone, Debug)]
pub struct Options {
    /// Holds etcd, kube-apiserver, kube-controller-manager and kubectl. Without it they are fetched.
    pub bin_dir: Option<PathBuf>,
    /// Holds real CRDs, one to a `.yaml` file, which replace the minimal ones.
    pub crd_dir: Option<PathBuf>,
    pub capi: Capi,
    /// The operator's, and so its CRDs'.
    pub release: Release,
    /// Kinds whose CRDs are left out until [`Lab::install_crd`].
    pub without_crds: Vec<Kind>,
    /// Whether validating webhooks and admission policies are served and obeyed, and
    /// NetworkPolicies and PodDisruptionBudgets are served.
    pub admission: bool,
}

impl Default for Options {
    fn default() -> Self {
        let directory = |name| {
            std::env::var_os(name)
                .filter(|value| !value.is_empty())
                .map(PathBuf::from)
        };
        Self {
            bin_dir: directory("DOWNSHIFT_LAB_BIN_DIR"),
            crd_dir: directory("DOWNSHIFT_LAB_CRDS"),
            capi: Capi::default(),
            release: Release::default(),
            without_crds: Vec::new(),
            admission: false,
        }
    }
}

/// A control plane, an Azure emulator and the stand-ins. It stops when its last handle is dropped.
///
/// Its methods block, and panic where a test would only unwrap. Call them outside any async runtime.
#[derive(Clone)]
pub struct Lab(Arc<Parts>);

struct Parts {
    // First, so that the stand-ins stop before the servers do.
    runtime: Runtime,
    world: Arc<World>,
    emulator: Emulator,
    plane: ControlPlane,
    withheld_crds: Vec<(Kind, Value)>,
    scenes: AtomicUsize,
    is_shared: bool,
}

impl Lab {
    /// The lab that all tests of this process share, started on first use.
    #[track_caller]
    pub fn shared() -> Self {
        static SHARED: LazyLock<Result<Lab>> =
            LazyLock::new(|| Lab::launch(Options::default(), true));
        match &*SHARED {
            Ok(lab) => lab.clone(),
            Err(error) => panic!("the lab did not start: {error:#}"),
        }
    }

    /// A private lab, for faults that would reach every scene.
    pub fn start(options: Options) -> Result<Self> {
        Self::launch(options, false)
    }

    fn launch(options: Options, is_shared: bool) -> Result<Self> {
        let emulator = Emulator::start()?;
        let (withheld_crds, crds): (Vec<_>, Vec<_>) =
            crds::definitions(options.crd_dir.as_deref(), options.capi, options.release)?
                .into_iter()
                .partition(|(kind, _)| options.without_crds.contains(kind));
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .thread_name("lab")
            .enable_all()
            .build()?;
        let (plane, world) = runtime.block_on(async {
            let plane = ControlPlane::start(
                options.bin_dir.as_deref(),
                options.capi.stored(),
                options.admission,
            )
            .await?;
            let world = World::start(
                plane.api.clone(),
                plane.etcd.clone(),
                plane.dir(),
                options.release,
            );
            crds::install(&plane.api, crds.iter()).await?;
            plane.start_controller_manager()?;
            plane
                .api
                .create(
                    Kind::NAMESPACE,
                    json!({"metadata": {"name": OPERATOR_NAMESPACE}}),
                )
                .await?;
            plane
                .api
                .create(Kind::DEPLOYMENT, workloads::operator())
                .await?;
            until("the operator's pod", || {
                world.is_up(OPERATOR_NAMESPACE, OPERATOR)
            })
            .await?;
            anyhow::Ok((plane, world))
        })?;
        let lab = Self(Arc::new(Parts {
            runtime,
            world,
            emulator,
            plane,
            withheld_crds,
            scenes: AtomicUsize::new(0),
            is_shared,
        }));
        std::fs::write(lab.azure_ca_file(), lab.emulator().ca_pem())?;
        Ok(lab)
    }

    /// A scene in the namespace `sceneN`, with its ledger in `ledger-sceneN`. Its objects go with it.
    #[track_caller]
    pub fn scene(&self) -> Scene {
        let namespace = format!("scene{}", self.0.scenes.fetch_add(1, Ordering::Relaxed) + 1);
        let mut scene = self.scene_in(&namespace, &format!("ledger-{namespace}"));
        scene.is_temporary = true;
        scene
    }

    /// A scene with these namespaces. The ledger's is left for the product to create.
    #[track_caller]
    pub fn scene_in(&self, namespace: &str, ledger_namespace: &str) -> Scene {
        self.must(Scene::open(self.clone(), namespace, ledger_namespace))
    }

    pub fn emulator(&self) -> &Emulator {
        &self.0.emulator
    }

    /// The emulator's certificate authority, for `SSL_CERT_FILE`.
    pub fn azure_ca_file(&self) -> PathBuf {
        self.dir().join("azure-ca.crt")
    }

    /// Holds the servers' logs and the scenes' files, until the lab stops.
    pub fn dir(&self) -> &Path {
        self.0.plane.dir()
    }

    /// Holds `kubectl`.
    pub fn bin_dir(&self) -> &Path {
        self.0.plane.bin_dir()
    }

    pub(crate) fn world(&self) -> &World {
        &self.0.world
    }

    pub(crate) fn plane(&self) -> &ControlPlane {
        &self.0.plane
    }

    /// For a destructor, which must not panic.
    pub(crate) fn attempt(&self, step: impl Future<Output = Result<()>>) {
        if let Err(error) = self.0.runtime.block_on(step) {
            eprintln!("lab: {error:#}");
        }
    }

    #[track_caller]
    pub(crate) fn must<T>(&self, step: impl Future<Output = Result<T>>) -> T {
        match self.0.runtime.block_on(step) {
            Ok(value) => value,
            Err(error) => panic!("lab: {error:#}"),
        }
    }
}

/// Objects. These requests are the lab's own, which the auditor does not see.
impl Lab {
    #[track_caller]
    pub fn get(&self, target: &Ref) -> Option<Value> {
        self.must(self.world().api.get(target))
    }

    #[track_caller]
    pub fn exists(&self, target: &Ref) -> bool {
        self.get(target).is_some()
    }

    /// An empty namespace lists all of them.
    #[track_caller]
    pub fn list(&self, kind: Kind, namespace: &str) -> Vec<Value> {
        self.must(self.world().api.list(kind, namespace))
    }

    /// Server-side apply of an object of any kind.
    #[track_caller]
    pub fn apply(&self, object: Value) -> Value {
        self.must(self.world().api.apply_any(&object))
    }

    /// An array is a JSON patch and an object a merge patch.
    #[track_caller]
    pub fn patch(&self, target: &Ref, patch: Value) -> Value {
        self.must(async {
            self.world()
                .api
                .patch(target, &patch)
                .await?
                .with_context(|| format!("no {target}"))
        })
    }

    /// Like [`patch`](Self::patch), on the `status` subresource.
    #[track_caller]
    pub fn patch_status(&self, target: &Ref, patch: Value) -> Value {
        self.must(async {
            self.world()
                .api
                .patch_status(target, &patch)
                .await?
                .with_context(|| format!("no {target}"))
        })
    }

    #[track_caller]
    pub fn delete(&self, target: &Ref) {
        self.must(self.world().api.delete(target, None));
    }

    /// Removes every finalizer, as someone in a hurry would.
    #[track_caller]
    pub fn strip_finalizers(&self, target: &Ref) {
        self.patch(target, json!({"metadata": {"finalizers": null}}));
    }

    /// Edits the object in etcd, past validation and immutability.
    #[track_caller]
    pub fn rewrite(&self, target: &Ref, edit: impl Fn(&mut Value)) {
        self.must(self.world().etcd.rewrite(target, edit));
    }

    /// Waits until the object exists and satisfies `ready`. Its `managedFields` may be left out.
    #[track_caller]
    pub fn wait_for(&self, target: &Ref, ready: impl Fn(&Value) -> bool) -> Value {
        self.must(self.world().mirror.catch_up());
        let mut found = None;
        wait_until(&format!("{target} to be as expected"), || {
            let current = if Mirror::covers(target.kind) {
                self.world().mirror.find(target)
            } else {
                self.get(target).map(Arc::new)
            };
            found = current.filter(|object| ready(object));
            found.is_some()
        });
        Arc::unwrap_or_clone(found.unwrap_or_default())
    }

    #[track_caller]
    pub fn wait_until_absent(&self, target: &Ref) {
        wait_until(&format!("{target} to go"), || !self.exists(target));
    }
}

/// Faults that reach every scene. The shared lab refuses them.
impl Lab {
    #[track_caller]
    pub(crate) fn require_private(&self) {
        assert!(
            !self.0.is_shared,
            "this would disturb other tests: use Lab::start for a private lab"
        );
    }

    /// Scales the HyperShift operator to one replica or none.
    #[track_caller]
    pub fn set_operator_up(&self, up: bool) {
        self.require_private();
        let operator = Ref::new(Kind::DEPLOYMENT, OPERATOR_NAMESPACE, OPERATOR);
        self.patch(&operator, json!({"spec": {"replicas": u8::from(up)}}));
        self.wait_for(&operator, |deployment| {
            (deployment["status"]["availableReplicas"] == 1) == up
        });
    }

    /// Registers an aggregated API with no Service behind it, which holds every deleted namespace.
    #[track_caller]
    pub fn add_dead_api_service(&self) -> Ref {
        self.require_private();
        let target = Ref::new(Kind::API_SERVICE, "", DEAD_API_SERVICE);
        self.must(async {
            let api = &self.world().api;
            let object = json!({"metadata": {"name": DEAD_API_SERVICE}, "spec": {
                "group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100,
                "service": {"namespace": "monitoring", "name": "metrics-server"}, "insecureSkipTLSVerify": true,
            }});
            api.create(Kind::API_SERVICE, object).await?;
            eventually("the APIService to fail", Duration::from_millis(100), async || {
                matches!(api.get(&target).await, Ok(Some(it)) if it.condition("Available")["status"] == "False")
            })
            .await
        });
        target
    }

    /// Installs a CRD that [`Options::without_crds`] left out.
    #[track_caller]
    pub fn install_crd(&self, kind: Kind) {
        let withheld = self
            .0
            .withheld_crds
            .iter()
            .filter(|(withheld, _)| *withheld == kind);
        self.must(crds::install(&self.world().api, withheld));
    }

    /// Stops kube-controller-manager, which would take a half-written control plane for a broken one.
    #[track_caller]
    pub fn stop_controller_manager(&self) {
        self.require_private();
        self.plane().stop_controller_manager();
    }

    /// Starts it again, and waits until it has read every object and collects garbage.
    #[track_caller]
    pub fn restart_controller_manager(&self) {
        self.stop_controller_manager();
        self.must(async { self.plane().start_controller_manager() });
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "gone"});
        let garbage = self.apply(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {
                "namespace": OPERATOR_NAMESPACE, "name": "garbage", "ownerReferences": [owner],
            }}),
        );
        self.wait_until_absent(&Ref::of(Kind::CONFIG_MAP, &garbage));
    }

    /// Kills the API server. etcd and its objects stay.
    #[track_caller]
    pub fn stop_api_server(&self) {
        self.require_private();
        self.must(self.plane().stop_api_server());
    }

    /// Kills the API server if it runs, and waits for a new one on the same port.
    #[track_caller]
    pub fn restart_api_server(&self) {
        self.stop_api_server();
        self.must(self.plane().restart_api_server());
    }
}
