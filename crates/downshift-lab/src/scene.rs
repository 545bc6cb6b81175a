//! One test's corner of a lab.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use downshift_emulator::{Principal, Subscription};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::aws::{self, Account, Gateway, Tenancy};
use crate::cluster::{self, Built, Layout};
use crate::control_plane::ADMINS;
use crate::kube::{Kind, Object, Ref};
use crate::wait::eventually;
use crate::{Audit, Cluster, ClusterSpec, Lab, Platform, Product, StandIn};

const CLUSTERS_BUILT_AT_ONCE: usize = 16;
const AZURE_CREDS: &str = "azure-creds.json";

/// A namespace for HostedClusters, a subscription, a ledger namespace and a Kubernetes user.
///
/// It dereferences to its [`Lab`]. Once it is dropped, the stand-ins leave its clusters alone.
pub struct Scene {
    lab: Lab,
    namespace: String,
    ledger_namespace: String,
    azure: Subscription,
    principal: Principal,
    aws: Gateway,
    pub(crate) tenancy: Tenancy,
    dir: PathBuf,
    /// Whether its objects go when it is dropped.
    pub(crate) is_temporary: bool,
    /// The Kubernetes users whose requests count as the product's.
    pub(crate) users: Mutex<Vec<String>>,
    pub(crate) clusters: Mutex<Vec<Arc<Built>>>,
    /// The arguments of every run so far.
    pub(crate) commands: Mutex<Vec<Vec<String>>>,
}

impl Deref for Scene {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.lab
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        StandIn::ALL
            .into_iter()
            .for_each(|stand_in| self.switch_off(stand_in));
        if self.is_temporary {
            // Left there, they would be read by every later run and retried by the controllers.
            let control_planes = format!("{}-", self.namespace);
            self.attempt(self.world().etcd.purge(|namespace| {
                namespace == self.namespace
                    || namespace == self.ledger_namespace
                    || namespace.starts_with(&control_planes)
            }));
            self.attempt(self.move_out_of_aws());
        }
    }
}

impl Scene {
    /// A scene in the shared lab.
    #[track_caller]
    #[expect(clippy::new_without_default, reason = "it may start a control plane")]
    pub fn new() -> Self {
        Lab::shared().scene()
    }

    pub(crate) async fn open(lab: Lab, namespace: &str, ledger_namespace: &str) -> Result<Self> {
        lab.world()
            .api
            .create(Kind::NAMESPACE, json!({"metadata": {"name": namespace}}))
            .await?;
        let azure = lab.emulator().subscription();
        // Azure's 15 s would be most of a test's time.
        azure.configure(|settings| settings.group_retry_after = Some(1));
        let user = format!("user-{namespace}");
        let scene = Self {
            namespace: namespace.into(),
            ledger_namespace: ledger_namespace.into(),
            principal: azure.owner("downshift"),
            azure,
            aws: Gateway::open(lab.world().moto.clone()).await?,
            dir: lab.dir().join("scenes").join(namespace),
            tenancy: Tenancy::default(),
            is_temporary: false,
            users: Mutex::new(vec![user.clone()]),
            clusters: Mutex::default(),
            commands: Mutex::default(),
            lab,
        };
        std::fs::create_dir_all(&scene.dir)?;
        std::fs::write(
            scene.kubeconfig(),
            scene
                .plane()
                .kubeconfig(scene.plane().certify(&user, ADMINS)?),
        )?;
        std::fs::write(
            scene.azure_creds(),
            scene.azure.credentials_json(&scene.principal),
        )?;
        Ok(scene)
    }

    /// Where its HostedClusters are.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn ledger_namespace(&self) -> &str {
        &self.ledger_namespace
    }

    /// Its subscription, to add resources, inject faults and read the journal.
    pub fn azure(&self) -> &Subscription {
        &self.azure
    }

    /// The subscription's Owner, whose secret is in [`azure_creds`](Self::azure_creds).
    pub fn principal(&self) -> &Principal {
        &self.principal
    }

    pub fn azure_creds(&self) -> PathBuf {
        self.dir.join(AZURE_CREDS)
    }

    /// Puts this principal's secret in [`azure_creds`](Self::azure_creds).
    #[track_caller]
    pub(crate) fn sign_in_as(&self, principal: &Principal) {
        self.write_file(AZURE_CREDS, self.azure.credentials_json(principal));
    }

    /// What the product takes for AWS, to inject faults and read the journal.
    pub fn aws(&self) -> &Gateway {
        &self.aws
    }

    /// Writes a credentials file for the account, and returns its name in the scene's directory.
    #[track_caller]
    pub fn aws_creds(&self, account: Account) -> String {
        let name = format!("aws-{}", account.id());
        self.write_file(&name, account.credentials());
        name
    }

    /// For a cluster administrator.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.join("kubeconfig")
    }

    /// The scene's own directory, in which the product runs.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    #[track_caller]
    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.dir.join(name);
        self.must(async { Ok(std::fs::write(&path, content)?) });
        path
    }

    /// All the environment that the product gets.
    pub fn environment(&self) -> Vec<(String, String)> {
        let text = |path: PathBuf| path.display().to_string();
        [
            ("KUBECONFIG", text(self.kubeconfig())),
            ("SSL_CERT_FILE", text(self.azure_ca_file())),
            ("AZURE_AUTHORITY_HOST", self.azure.endpoint().into()),
            (
                "AZURE_RESOURCE_MANAGER_ENDPOINT",
                self.azure.endpoint().into(),
            ),
            ("AWS_ENDPOINT_URL", self.aws.url().into()),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
            ("AWS_CONFIG_FILE", text(self.dir.join("aws-config"))),
            (
                "AWS_SHARED_CREDENTIALS_FILE",
                text(self.dir.join("aws-credentials")),
            ),
            ("XDG_STATE_HOME", text(self.dir.join("state"))),
            ("DOWNSHIFT_LEDGER_NAMESPACE", self.ledger_namespace.clone()),
        ]
        .map(|(name, value)| (name.to_owned(), value))
        .into()
    }

    /// A kubeconfig for a new user who has only these ClusterRole rules.
    #[track_caller]
    pub fn limited_kubeconfig(&self, rules: Value) -> PathBuf {
        let user = format!("user-{}-{}", self.namespace, self.users.lock().len());
        let credentials = self.must(async {
            self.bind(&user, rules).await?;
            self.plane().certify(&user, "limited")
        });
        self.admit(user, credentials)
    }

    /// The same with `rules` only in these namespaces.
    #[track_caller]
    pub fn namespaced_kubeconfig(&self, rules: Value, namespaces: &[&str]) -> PathBuf {
        let user = format!("user-{}-{}", self.namespace, self.users.lock().len());
        let credentials = self.must(async {
            let (api, role) = (&self.world().api, format!("{user}-namespaced"));
            let rules = json!({"metadata": {"name": role}, "rules": rules});
            api.create(Kind::CLUSTER_ROLE, rules).await?;
            for namespace in namespaces {
                let binding = json!({
                    "metadata": {"namespace": namespace, "name": user}, "subjects": [{"kind": "User", "name": user}],
                    "roleRef": {"apiGroup": Kind::CLUSTER_ROLE.group, "kind": "ClusterRole", "name": role},
                });
                let group = Kind::CLUSTER_ROLE.group;
let path = format!("/apis/{group}/v1/namespaces/{namespace}/rolebindings");
api.post(&path, &binding).await?;
            }
            self.bind(&user, json!([])).await?;
            for namespace in namespaces {
                let attributes = json!({"namespace": namespace, "resource": "pods", "verb": "list"});
                (self.await_permission(json!({"user": user, "resourceAttributes": attributes}))).await?;
            }
            self.plane().certify(&user, "limited")
        });
        self.admit(user, credentials)
    }

    async fn bind(&self, user: &str, rules: Value) -> Result<()> {
        let api = &self.world().api;
        // A permission that nothing uses shows when the authorizer has seen the role and its binding.
        let probe = json!({"nonResourceURLs": ["/downshift-lab"], "verbs": ["get"]});
        let rules = [rules.items(""), &[probe]].concat();
        api.create(
            Kind::CLUSTER_ROLE,
            json!({"metadata": {"name": user}, "rules": rules}),
        )
        .await?;
        let binding = json!({
            "metadata": {"name": user}, "subjects": [{"kind": "User", "name": user}],
            "roleRef": {"apiGroup": Kind::CLUSTER_ROLE.group, "kind": "ClusterRole", "name": user},
        });
        api.create(Kind::CLUSTER_ROLE_BINDING, binding).await?;
        let attributes = json!({"path": "/downshift-lab", "verb": "get"});
        (self.await_permission(json!({"user": user, "nonResourceAttributes": attributes}))).await
    }

    async fn await_permission(&self, question: Value) -> Result<()> {
        let (api, review) = (&self.world().api, json!({"spec": question}));
        eventually(
            "the role to take effect",
            Duration::from_millis(50),
            async || {
                let answer = api
                    .post(
                        "/apis/authorization.k8s.io/v1/subjectaccessreviews",
                        &review,
                    )
                    .await;
                answer.is_ok_and(|answer| answer["status"]["allowed"] == true)
            },
        )
        .await
    }

    /// A kubeconfig with a token of an existing ServiceAccount, which no other scene may use.
    #[track_caller]
    pub fn service_account_kubeconfig(&self, namespace: &str, name: &str) -> PathBuf {
        let api = &self.world().api;
        let path = format!(
            "{}/token",
            api.path(&Ref::new(Kind::SERVICE_ACCOUNT, namespace, name))
        );
        let answer = self.must(api.post(&path, &json!({"spec": {"expirationSeconds": 86_400}})));
        self.admit(
            format!("system:serviceaccount:{namespace}:{name}"),
            json!({"token": answer["status"]["token"]}),
        )
    }

    #[track_caller]
    fn admit(&self, user: String, credentials: Value) -> PathBuf {
        let file = format!("{}.kubeconfig", user.replace(':', "-"));
        self.users.lock().push(user);
        self.write_file(&file, self.plane().kubeconfig(credentials))
    }

    #[track_caller]
    pub fn create(&self, spec: ClusterSpec) -> Cluster {
        self.must(self.build(spec))
    }

    /// Creates them side by side, and returns them in order.
    #[track_caller]
    pub fn create_all(&self, specs: impl IntoIterator<Item = ClusterSpec>) -> Vec<Cluster> {
        self.must(
            stream::iter(specs)
                .map(|spec| self.build(spec))
                .buffered(CLUSTERS_BUILT_AT_ONCE)
                .try_collect(),
        )
    }

    async fn build(&self, spec: ClusterSpec) -> Result<Cluster> {
        let mut layout = Layout::new(
            spec,
            &self.namespace,
            self.azure.id(),
            self.azure.tenant_id(),
        );
        if layout.spec.platform == Platform::Aws {
            aws::seed(&self.world().moto, self.commons().await?, &mut layout).await?;
        }
        let built = Arc::new(cluster::build(self.world(), &self.azure, layout).await?);
        self.clusters.lock().push(built.clone());
        Ok(Cluster {
            lab: self.lab.clone(),
            built,
        })
    }

    /// The stand-in ignores this scene's clusters from now on, while its pods still look Ready.
    pub fn switch_off(&self, stand_in: StandIn) {
        self.world().switch(&self.namespace, stand_in, false);
    }

    pub fn switch_on(&self, stand_in: StandIn) {
        self.world().switch(&self.namespace, stand_in, true);
    }

    /// The program under test, such as `env!("CARGO_BIN_EXE_downshift")`.
    pub fn product(&self, program: impl Into<PathBuf>) -> Product<'_> {
        Product::new(self, program.into())
    }

    /// `kubectl` as the scene's user, so the auditor takes its requests for the product's.
    pub fn kubectl(&self) -> Product<'_> {
        self.product(self.bin_dir().join("kubectl"))
    }

    /// Checks all that the product has done in this scene, which it was to do to `targets` alone.
    pub fn audit<'a>(&self, targets: impl IntoIterator<Item = &'a Cluster>) -> Audit<'_> {
        Audit::new(
            self,
            targets
                .into_iter()
                .map(|cluster| cluster.built.clone())
                .collect(),
        )
    }
}
