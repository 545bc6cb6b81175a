//! A request's way through the gateway: refused or passed to moto, then journalled.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::body::{Bytes, to_bytes};
use axum::extract::{self, Request};
use axum::http::request::Parts;
use axum::http::{HeaderName, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use serde_json::json;
use tokio::task::spawn_blocking;

use super::errors::Refusal;
use super::{AwsCall, AwsFault, Shared, State};
use crate::aws::moto::{Answer, element};
use crate::aws::{Account, AwsService};

pub(super) async fn answer(
    extract::State(shared): extract::State<Arc<Shared>>,
    request: Request,
) -> Response {
    // In a task of its own, so that it is finished and journalled even if the caller is killed.
    let served = async { tokio::spawn(serve(shared, request)).await? };
    served
        .await
        .unwrap_or_else(|error| (StatusCode::BAD_GATEWAY, format!("{error:#}")).into_response())
}

async fn serve(shared: Arc<Shared>, request: Request) -> Result<Response> {
    let (head, body) = request.into_parts();
    let body = to_bytes(body, usize::MAX).await?;
    let (key, mut call) = AwsCall::read(&head, &String::from_utf8_lossy(&body))
        .context("the request is not signed for a service that the lab plays")?;
    call.is_dry_run &= shared.state.lock().fault != Some(AwsFault::IgnoresDryRun);
    let gate = shared.state.lock().gate.clone().filter(|_| call.is_write());
    if let Some(gate) = gate.clone() {
        ensure!(
            spawn_blocking(move || gate.admit()).await?,
            "the run is over"
        );
    }

    let (verdict, rules, latency) = {
        let mut state = shared.state.lock();
        call.account = state.keys.get(key).copied();
        (state.admit(&call), state.rules(), state.delays.latency)
    };
    let mut answer = match verdict {
        // "Error codes for the Amazon EC2 API". moto has this for some actions, and no simulator.
        Ok(_) if call.is_dry_run => Refusal::Other(412, "DryRunOperation").to(&call),
        Ok(account) if call.action == "SimulatePrincipalPolicy" => {
            shared.state.lock().simulate(account, &call)
        }
        Ok(account) => forward(&shared, account, &head, body, rules).await,
        Err(refusal) => refusal.to(&call),
    };
    if !latency.is_zero() {
        tokio::time::sleep(latency).await;
    }

    let request_id = call.request_id.parse()?;
    let id_header = match call.service {
        AwsService::S3 => "x-amz-request-id",
        _ => "x-amzn-requestid",
    };
    call.time = Timestamp::now();
    call.status = answer.status.as_u16();
    let code = answer.headers.get("x-amzn-errortype");
    call.read_error(code.and_then(|it| it.to_str().ok()), &answer.body);
    shared
        .state
        .lock()
        .record(&call, verdict.is_ok(), &answer.body);
    if let Some(gate) = gate {
        spawn_blocking(move || gate.report(&call)).await?;
    }
    // The answer to HEAD has the length of what it leaves out.
    if head.method != Method::HEAD {
        answer.headers.remove("content-length");
    }
    for name in ["connection", "transfer-encoding"] {
        answer.headers.remove(name);
    }
    answer.headers.remove("x-amzn-requestid");
    answer.headers.insert(id_header, request_id);
    Ok((answer.status, answer.headers, answer.body).into_response())
}

async fn forward(
    shared: &Shared,
    account: Account,
    head: &Parts,
    body: Bytes,
    rules: Option<String>,
) -> Answer {
    let is_for_aws = |name: &HeaderName| {
        let name = name.as_str();
        name == "authorization" || name.starts_with("x-amz-") || name.starts_with("content-")
    };
    let build = |http: &reqwest::Client, url: &str| {
        let path = head.uri.path_and_query().context("no path")?;
        let mut request = http.request(head.method.clone(), format!("{url}{path}"));
        for (name, value) in head.headers.iter().filter(|(name, _)| is_for_aws(name)) {
            request = request.header(name, value);
        }
        if let Some(rules) = rules {
            request = request.header("x-lab-rules", rules);
        }
        Ok(request.body(body))
    };
    let answer = shared.moto.exchange(account, build).await;
    answer.unwrap_or_else(|error| Answer {
        status: StatusCode::BAD_GATEWAY,
        headers: Default::default(),
        body: format!("{error:#}"),
    })
}

/// The account of the role that an `AssumeRole` names. The role itself need not exist.
fn account_of_role(call: &AwsCall) -> Option<Account> {
    let id = call.ids.first()?.split(':').nth(4)?;
    Account::ALL.into_iter().find(|it| it.id() == id)
}

fn changed_zone(call: &AwsCall) -> Option<&String> {
    call.ids
        .first()
        .filter(|_| call.action == "ChangeResourceRecordSets")
}

impl State {
    fn admit(&mut self, call: &AwsCall) -> Result<Account, Refusal> {
        if let Some(refusal) = self.fault.and_then(|fault| fault.refusal(call)) {
            return Err(refusal);
        }
        let account = call.account.ok_or(Refusal::UnknownKey)?;
        if !self.is_plain && !self.buckets.admit(call) {
            return Err(Refusal::Throttled);
        }
        if let Some(refusal) = (call.permissions.iter()).find_map(|it| self.refusal(account, it)) {
            return Err(refusal);
        }
        let is_global = [AwsService::Iam, AwsService::Route53, AwsService::Sts];
        if self.denied_regions.contains(&call.region) && !is_global.contains(&call.service) {
            return Err(Refusal::Denied);
        }
        let trusts = |account| {
            let wanted = self.external_ids.get(&account);
            wanted.is_none() || wanted == call.external_id.as_ref()
        };
        if call.action == "AssumeRole" && !account_of_role(call).is_some_and(trusts) {
            return Err(Refusal::Denied);
        }
        match changed_zone(call) {
            Some(zone) if !self.is_plain && !self.busy_zones.insert(zone.clone()) => {
                Err(Refusal::ZoneBusy)
            }
            _ => Ok(account),
        }
    }

    fn refusal(&self, account: Account, action: &str) -> Option<Refusal> {
        let policy = self.policies.get(&account);
        let denial = policy
            .is_some_and(|it| !it.allows(action))
            .then_some(Refusal::Denied);
        self.failures
            .get(&action.to_lowercase())
            .copied()
            .or(denial)
    }

    /// The shape is `SimulatePolicyResponse` in boto/botocore's data/iam/2010-05-08/service-2.json.
    fn simulate(&self, account: Account, call: &AwsCall) -> Answer {
        let result = |action: &String| {
            let is_denied = self.fault == Some(AwsFault::ReadOnly)
                || self.refusal(account, action) == Some(Refusal::Denied);
            let decision = if is_denied { "implicitDeny" } else { "allowed" };
            format!(
                "<member><EvalActionName>{action}</EvalActionName><EvalDecision>{decision}</EvalDecision></member>"
            )
        };
        let results: String = call.simulated.iter().map(result).collect();
        Answer {
            status: StatusCode::OK,
            headers: Default::default(),
            body: format!(
                "<SimulatePrincipalPolicyResponse><SimulatePrincipalPolicyResult><IsTruncated>false</IsTruncated>\
                 <EvaluationResults>{results}</EvaluationResults>\
                 </SimulatePrincipalPolicyResult></SimulatePrincipalPolicyResponse>"
            ),
        }
    }

    /// What `moto/rules.py` reads.
    fn rules(&self) -> Option<String> {
        let rules = json!({
            "short_pages": self.fault == Some(AwsFault::ShortPages),
            "instance": self.delays.instance.as_secs_f64(),
            "nat_gateway": self.delays.nat_gateway.as_secs_f64(),
            "endpoint": self.delays.endpoint.as_secs_f64(),
            "balancer_interfaces": self.delays.balancer_interfaces.as_secs_f64(),
        });
        (!self.is_plain).then(|| rules.to_string())
    }

    fn record(&mut self, call: &AwsCall, was_admitted: bool, answer: &str) {
        if was_admitted && let Some(zone) = changed_zone(call) {
            self.busy_zones.remove(zone);
        }
        if call.action == "AssumeRole" {
            let key = element(answer, "AccessKeyId").map(str::to_owned);
            self.keys.extend(key.zip(account_of_role(call)));
        }
        self.journal.push(call.clone());
    }
}
