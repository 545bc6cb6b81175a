//! A real etcd, kube-apiserver and kube-controller-manager on loopback.

mod binaries;
pub mod crds;
pub mod pki;

pub(crate) use binaries::cache_root;
pub use binaries::tool;

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use reqwest::{Certificate, Identity};
use rustix::process::Signal;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::audit::AuditLog;
use crate::kube::{Api, CapiVersion, Etcd};
use crate::tether::{ScratchDir, Tethered};
use crate::wait::eventually;
use pki::Authority;

/// The user behind the stand-ins, the test helpers and kube-controller-manager. It is not audited.
const LAB_USER: &str = "downshift-lab";
/// Members may do anything, with no binding to wait for.
pub const ADMINS: &str = "system:masters";

const API_SERVER: &str = "kube-apiserver";
const START_TIMEOUT: Duration = Duration::from_secs(180);

/// No lab has objects of these. Each kind costs a cache and a watch at the start, and requests in
/// every pass over a namespace that is being deleted. Jobs and Ingresses stay: `kubectl apply --prune` lists them.
const UNUSED_APIS: [&str; 11] = [
    "admissionregistration.k8s.io/v1",
    "autoscaling/v1",
    "autoscaling/v2",
    "certificates.k8s.io/v1",
    "flowcontrol.apiserver.k8s.io/v1",
    "networking.k8s.io/v1/ingressclasses",
    "networking.k8s.io/v1/networkpolicies",
    "node.k8s.io/v1",
    "policy/v1",
    "resource.k8s.io/v1",
    "storage.k8s.io/v1",
];
/// Those of them that `Options::admission` asks for.
const POLICY_APIS: [&str; 3] = [
    "admissionregistration.k8s.io/v1",
    "networking.k8s.io/v1/networkpolicies",
    "policy/v1",
];
/// Nothing makes tokens for the first. The others read those APIs, or quotas that no lab sets.
const UNUSED_ADMISSION: &str = "ServiceAccount,CertificateApproval,CertificateSigning,\
    CertificateSubjectRestriction,ClusterTrustBundleAttest,DefaultIngressClass,DefaultStorageClass,\
    LimitRanger,MutatingAdmissionPolicy,MutatingAdmissionWebhook,PersistentVolumeClaimResize,\
    ResourceQuota,RuntimeClass,ValidatingAdmissionPolicy,ValidatingAdmissionWebhook";

pub struct ControlPlane {
    // Dropped in this order: clients before servers, and the directory last.
    controller_manager: Mutex<Option<Tethered>>,
    api_server: Mutex<Option<Tethered>>,
    admission: bool,
    _etcd_process: Tethered,
    site: Site,
    authority: Authority,
    port: u16,
    /// The resources that the API server served when it was last stopped.
    discoverable: Mutex<usize>,
    pub api: Api,
    pub etcd: Etcd,
    pub audit_log: AuditLog,
}

/// Where the programs are, and where they write.
struct Site {
    bin_dir: PathBuf,
    dir: ScratchDir,
}

impl ControlPlane {
    /// Starts etcd and the API server.
    pub async fn start(bin_dir: Option<&Path>, capi: CapiVersion, admission: bool) -> Result<Self> {
        let site = Site {
            bin_dir: binaries::locate(bin_dir).await?,
            dir: ScratchDir::new()?,
        };
        let etcd = Etcd::new(format!("http://127.0.0.1:{}", free_port()?))?;
        let peer = format!("http://127.0.0.1:{}", free_port()?);
        let mut etcd_process = site.spawn(
            "etcd",
            &format!(
                "--data-dir=etcd --unsafe-no-fsync --logger=zap --quota-backend-bytes=8000000000 \
             --election-timeout=500 --heartbeat-interval=100 \
             --listen-client-urls={client} --advertise-client-urls={client} \
             --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} \
             --initial-cluster=default={peer}",
                client = etcd.url()
            ),
        )?;
        site.await_ready("etcd", &mut etcd_process, async || {
            etcd.revision().await.is_ok()
        })
        .await?;

        let authority = Authority::new()?;
        let server = authority.server()?;
        let token = Uuid::new_v4().to_string();
        for (name, content) in [
            ("ca.crt", authority.certificate.clone()),
            ("server.crt", server.certificate),
            ("server.key", server.key),
            (
                "tokens.csv",
                format!("{token},{LAB_USER},{LAB_USER},{ADMINS}\n"),
            ),
            ("audit-policy.json", audit_policy().to_string()),
        ] {
            fs::write(site.dir.path().join(name), content)?;
        }
        let port = free_port()?;
        let api = Api::new(
            format!("https://127.0.0.1:{port}"),
            &authority.certificate,
            token,
            capi,
        )?;
        let plane = Self {
            controller_manager: Mutex::new(None),
            api_server: Mutex::new(None),
            _etcd_process: etcd_process,
            audit_log: AuditLog::new(site.dir.path().join("audit.log")),
            site,
            authority,
            port,
            discoverable: Mutex::new(0),
            admission,
            api,
            etcd,
        };
        plane.start_api_server().await?;
        Ok(plane)
    }

    async fn start_api_server(&self) -> Result<()> {
        let is_served = |api: &str| self.admission && POLICY_APIS.contains(&api);
        let unused = (UNUSED_APIS.map(|api| format!("{api}={}", is_served(api)))).join(",");
        let plugins = UNUSED_ADMISSION.split(',');
        let plugins = plugins.filter(|it| !(self.admission && it.starts_with("Validating")));
        let plugins = Vec::from_iter(plugins).join(",");
        // Objects are stored as JSON and never compacted, so that the lab can follow and edit etcd.
        let mut process = self.site.spawn(
            API_SERVER,
            &format!(
                "--etcd-servers={} --secure-port={} --bind-address=127.0.0.1 \
             --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=. \
             --tls-cert-file=server.crt --tls-private-key-file=server.key --client-ca-file=ca.crt \
             --token-auth-file=tokens.csv --authorization-mode=RBAC \
             --service-cluster-ip-range=10.96.0.0/16 --service-account-issuer=https://lab.invalid \
             --service-account-key-file=server.crt --service-account-signing-key-file=server.key \
             --disable-admission-plugins={plugins} --runtime-config={unused} \
             --feature-gates=DetectCacheInconsistency=false,SizeBasedListCostEstimate=false \
             --enable-priority-and-fairness=false \
             --max-requests-inflight=0 --max-mutating-requests-inflight=0 --profiling=false \
             --storage-media-type=application/json --etcd-compaction-interval=0 \
             --etcd-count-metric-poll-period=0 --etcd-db-metric-poll-interval=0 \
             --audit-policy-file=audit-policy.json --audit-log-path=audit.log \
             --audit-log-maxsize=100000",
                self.etcd.url(),
                self.port
            ),
        )?;
        self.site
            .await_ready(API_SERVER, &mut process, async || self.api.is_ready().await)
            .await?;
        *self.api_server.lock() = Some(process);
        Ok(())
    }

    /// The controller manager is frozen until the restart is over. A starting API server leaves
    /// custom kinds out of discovery, and the namespace controller would strand their objects.
    pub async fn stop_api_server(&self) -> Result<()> {
        if self.api_server.lock().is_some() {
            let discoverable = self.api.discoverable().await?;
            ensure!(
                discoverable > 0,
                "the API server has no aggregated discovery"
            );
            *self.discoverable.lock() = discoverable;
            self.signal_controller_manager(Signal::STOP);
            *self.api_server.lock() = None;
        }
        Ok(())
    }

    pub async fn restart_api_server(&self) -> Result<()> {
        self.start_api_server().await?;
        let before = *self.discoverable.lock();
        eventually("discovery", Duration::from_millis(100), async || {
            self.api.discoverable().await.is_ok_and(|now| now >= before)
        })
        .await?;
        self.signal_controller_manager(Signal::CONT);
        Ok(())
    }

    pub fn signal_controller_manager(&self, signal: Signal) {
        if let Some(process) = &*self.controller_manager.lock() {
            process.signal(signal);
        }
    }

    /// To be called once the CRDs are established, or their objects are collected 30 s late.
    pub fn start_controller_manager(&self) -> Result<()> {
        let kubeconfig = self.kubeconfig(json!({"token": self.api.token()}));
        fs::write(self.dir().join("controller-manager.kubeconfig"), kubeconfig)?;
        *self.controller_manager.lock() = Some(self.site.spawn(
            "kube-controller-manager",
            "--kubeconfig=controller-manager.kubeconfig --leader-elect=false --secure-port=0 \
             --controllers=namespace,garbagecollector,serviceaccount,deployment,replicaset,pvc-protection \
             --kube-api-qps=1000 --kube-api-burst=2000 --concurrent-namespace-syncs=32",
        )?);
        Ok(())
    }

    pub fn stop_controller_manager(&self) {
        *self.controller_manager.lock() = None;
    }

    /// The `user` entry of a kubeconfig, for a new certificate.
    pub fn certify(&self, user: &str, group: &str) -> Result<Value> {
        let issued = self.authority.user(user, group)?;
        Ok(json!({
            "client-certificate-data": BASE64_STANDARD.encode(issued.certificate),
            "client-key-data": BASE64_STANDARD.encode(issued.key),
        }))
    }

    /// A client whose requests are this administrator's.
    pub fn client_for(&self, user: &str) -> Result<reqwest::Client> {
        let issued = self.authority.user(user, ADMINS)?;
        let identity = Identity::from_pem((issued.certificate + &issued.key).as_bytes())?;
        let authority = Certificate::from_pem(self.authority.certificate.as_bytes())?;
        let client = reqwest::Client::builder().no_proxy().identity(identity);
        Ok(client.tls_certs_only([authority]).build()?)
    }

    pub fn kubeconfig(&self, user: Value) -> String {
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": {
                "server": self.api.url(),
                "certificate-authority-data": BASE64_STANDARD.encode(&self.authority.certificate),
            }}],
            "users": [{"name": "lab", "user": user}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        });
        format!("{config:#}\n")
    }

    pub fn dir(&self) -> &Path {
        self.site.dir.path()
    }

    pub fn bin_dir(&self) -> &Path {
        &self.site.bin_dir
    }
}

impl Site {
    fn log(&self, program: &str) -> PathBuf {
        self.dir.path().join(format!("{program}.log"))
    }

    /// Runs in the scratch directory, so that no flag holds a path with spaces.
    fn spawn(&self, program: &str, flags: &str) -> Result<Tethered> {
        let stdout = File::options()
            .create(true)
            .append(true)
            .open(self.log(program))?;
        let stderr = stdout.try_clone()?;
        Tethered::spawn(&self.bin_dir.join(program), None, |command| {
            command
                .args(flags.split_whitespace())
                .current_dir(self.dir.path());
            // Memory is plentiful next to CPU time, which the product under test shares.
            command.env("GOGC", "400").stdout(stdout).stderr(stderr);
            // At that rate, the heap for a fleet of production shape would outgrow the machine.
            command.env("GOMEMLIMIT", "8GiB");
            if program != API_SERVER {
                // These have little to do, and idle Go threads spin before they sleep.
                command.env("GOMAXPROCS", "1");
            }
        })
        .with_context(|| format!("cannot start {program}"))
    }

    async fn await_ready(
        &self,
        program: &str,
        process: &mut Tethered,
        ready: impl AsyncFn() -> bool,
    ) -> Result<()> {
        let deadline = Instant::now() + START_TIMEOUT;
        while !ready().await {
            if process.exit_status()?.is_some() || Instant::now() > deadline {
                let log = fs::read_to_string(self.log(program))?;
                let lines: Vec<_> = log.lines().collect();
                let tail = lines[lines.len().saturating_sub(10)..].join("\n");
                bail!("{program} did not become ready. Its log ends:\n{tail}");
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }
}

fn audit_policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1", "kind": "Policy",
        "omitStages": ["RequestReceived"], "omitManagedFields": true,
        "rules": [
            {"level": "None", "users": [LAB_USER, "system:apiserver"]},
            {"level": "Metadata", "verbs": ["get", "list", "watch"]},
            {"level": "RequestResponse"},
        ],
    })
}

/// A port below the ephemeral range, where no outgoing connection takes it before the server does.
fn free_port() -> Result<u16> {
    std::iter::repeat_with(|| 10_000 + (Uuid::new_v4().as_u128() % 20_000) as u16)
        .take(100)
        .find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok())
        .context("no free port on 127.0.0.1")
}
