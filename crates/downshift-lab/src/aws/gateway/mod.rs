//! What the product talks to in moto's place, and a test's controls over it.

mod call;
mod errors;
mod faults;
mod operations;
mod policy;
mod quotas;
mod serve;

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::{Account, AwsRequest, Moto};
pub use call::AwsCall;
use errors::Refusal;
pub use faults::AwsFault;
use policy::Policy;
use quotas::Buckets;
pub use quotas::{AWS_QUOTAS, AwsQuota};

/// How long things take. On AWS the deletions take minutes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AwsDelays {
    /// Added to every answer, on top of moto's own time.
    pub latency: Duration,
    /// In `shutting-down`.
    pub instance: Duration,
    /// In `deleting`.
    pub nat_gateway: Duration,
    /// In `deleting`.
    pub endpoint: Duration,
    /// From a balancer's deletion until its interfaces go.
    pub balancer_interfaces: Duration,
}

impl AwsDelays {
    pub const DEFAULT: Self = Self::all(Duration::from_secs(1));

    /// The same for every deletion, and no latency.
    pub const fn all(delay: Duration) -> Self {
        Self {
            latency: Duration::ZERO,
            instance: delay,
            nat_gateway: delay,
            endpoint: delay,
            balancer_interfaces: delay,
        }
    }
}

/// Sees every write before it takes effect and before it is answered. Both calls may block.
pub(crate) trait WriteGate: Send + Sync {
    /// False if the write must have no effect.
    fn admit(&self) -> bool;
    fn report(&self, call: &AwsCall);
}

struct State {
    is_plain: bool,
    fault: Option<AwsFault>,
    delays: AwsDelays,
    buckets: Buckets,
    policies: HashMap<Account, Policy>,
    /// By IAM action, in lower case.
    failures: HashMap<String, Refusal>,
    denied_regions: HashSet<String>,
    /// The accounts' own access keys, and those that STS has issued.
    keys: HashMap<String, Account>,
    /// What the trust policies of these accounts' roles ask for.
    external_ids: HashMap<Account, String>,
    /// The zones with a change under way.
    busy_zones: HashSet<String>,
    gate: Option<Arc<dyn WriteGate>>,
    journal: Vec<AwsCall>,
}

struct Shared {
    moto: Arc<Moto>,
    state: Mutex<State>,
}

/// A scene's `AWS_ENDPOINT_URL`. None of its settings affects the stand-ins or other scenes.
pub struct Gateway {
    url: String,
    shared: Arc<Shared>,
    server: AbortHandle,
}

impl Gateway {
    pub(crate) async fn open(moto: Arc<Moto>) -> Result<Self> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let state = Mutex::new(State {
            is_plain: false,
            fault: None,
            delays: AwsDelays::DEFAULT,
            buckets: Buckets::new(AWS_QUOTAS),
            policies: HashMap::new(),
            failures: HashMap::new(),
            denied_regions: HashSet::new(),
            keys: Account::ALL.map(|it| (it.access_key(), it)).into(),
            external_ids: HashMap::new(),
            busy_zones: HashSet::new(),
            gate: None,
            journal: Vec::new(),
        });
        let shared = Arc::new(Shared { moto, state });
        let router = Router::new()
            .fallback(serve::answer)
            .with_state(shared.clone());
        let server = tokio::spawn(async { axum::serve(listener, router).await }).abort_handle();
        Ok(Self {
            url,
            shared,
            server,
        })
    }

    /// A gateway to empty accounts, in a moto of its own that logs to `dir`. It needs no lab.
    pub async fn alone(dir: &Path) -> Result<Self> {
        Self::open(Arc::new(Moto::new(dir))).await
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Sends a request as the product would, and returns the status and the body.
    pub async fn send(&self, access_key: &str, request: &AwsRequest) -> Result<(u16, String)> {
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()?;
        let response = request.to(&http, &self.url, access_key)?.send().await?;
        Ok((response.status().as_u16(), response.text().await?))
    }

    /// Plain moto: no added refusals, delays, pages or quotas. A fault, a policy or a failure that
    /// the test sets still holds, except [`AwsFault::ShortPages`].
    pub fn set_plain(&self, is_plain: bool) {
        self.shared.state.lock().is_plain = is_plain;
    }

    /// Holds until it is replaced.
    pub fn set_fault(&self, fault: Option<AwsFault>) {
        self.shared.state.lock().fault = fault;
    }

    pub fn delays(&self) -> AwsDelays {
        self.shared.state.lock().delays
    }

    /// For the deletions that start from now on.
    pub fn set_delays(&self, delays: AwsDelays) {
        self.shared.state.lock().delays = delays;
    }

    /// Replaces [`AWS_QUOTAS`], with every bucket full. An empty list turns throttling off.
    pub fn set_quotas(&self, quotas: &[AwsQuota]) {
        self.shared.state.lock().buckets = Buckets::new(quotas);
    }

    /// From now on the account's key and its roles' sessions may do only what this IAM policy
    /// document allows. Resources and conditions are not evaluated.
    #[track_caller]
    pub fn set_policy(&self, account: Account, json: impl Display) {
        let policy = Policy::parse(&json.to_string()).expect("an IAM policy document");
        self.shared.state.lock().policies.insert(account, policy);
    }

    /// From now on the account's roles can be assumed only with this `ExternalId`.
    pub fn require_external_id(&self, account: Account, id: &str) {
        let mut state = self.shared.state.lock();
        state.external_ids.insert(account, id.to_owned());
    }

    pub fn clear_policy(&self, account: Account) {
        self.shared.state.lock().policies.remove(&account);
    }

    /// Denies an IAM action, such as `ec2:DeleteVpc`, in every account.
    pub fn deny(&self, action: &str) {
        self.refuse(action, Refusal::Denied);
    }

    /// Denies all that is regional there, as a condition on `aws:RequestedRegion` does.
    pub fn deny_region(&self, region: &str) {
        (self.shared.state.lock().denied_regions).insert(region.to_owned());
    }

    /// Answers every request that needs this IAM action with an error, in its service's envelope.
    pub fn fail(&self, action: &str, status: u16, code: &'static str) {
        self.refuse(action, Refusal::Other(status, code));
    }

    /// Answers this write to IAM or Route 53 with success, and does nothing. AWS is not known to.
    pub fn pretend(&self, action: &str) {
        self.refuse(action, Refusal::Pretended);
    }

    /// Undoes [`deny`](Self::deny), [`fail`](Self::fail) and [`pretend`](Self::pretend).
    pub fn restore(&self, action: &str) {
        self.shared
            .state
            .lock()
            .failures
            .remove(&action.to_lowercase());
    }

    fn refuse(&self, action: &str, refusal: Refusal) {
        self.shared
            .state
            .lock()
            .failures
            .insert(action.to_lowercase(), refusal);
    }

    pub(crate) fn set_gate(&self, gate: Option<Arc<dyn WriteGate>>) {
        self.shared.state.lock().gate = gate;
    }

    pub fn calls(&self) -> Vec<AwsCall> {
        self.shared.state.lock().journal.clone()
    }

    /// How many requests were told to slow down.
    pub fn throttled(&self) -> usize {
        let state = self.shared.state.lock();
        state.journal.iter().filter(|it| it.was_throttled()).count()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.server.abort();
    }
}
