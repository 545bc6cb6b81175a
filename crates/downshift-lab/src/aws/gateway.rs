//! What the product talks to in moto's place. It knows whose key signed a request, keeps a journal,
//! and gives the refusals that moto never would.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::{Form, Router};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::{Account, Moto};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AwsFault {
    /// The session has expired, for STS and EC2 alike.
    Expired,
    /// EC2 refuses every action. STS needs no permission to say who is calling.
    Denied,
    /// EC2 refuses every action but those that describe.
    ReadOnly,
    Throttled,
    /// EC2 has not heard of any instance yet.
    Lagging,
    /// A network interface still holds every security group.
    GroupsInUse,
    /// Each page of a list has one item. EC2 may give fewer than were asked for.
    ShortPages,
}

impl AwsFault {
    /// The codes come from aws/aws-sdk-go aws/request/retryer.go (expiry and throttling),
    /// kubernetes-sigs/cluster-api-provider-aws pkg/cloud/awserrors/errors.go (denial and not found)
    /// and aws/aws-sdk-go-v2 service/ec2/api_op_DeleteSecurityGroup.go.
    fn refusal(self, action: &str, is_sts: bool) -> Option<(StatusCode, &'static str)> {
        let denied = (StatusCode::FORBIDDEN, "UnauthorizedOperation");
        match self {
            Self::Expired if is_sts => Some((StatusCode::FORBIDDEN, "ExpiredToken")),
            _ if is_sts => None,
            Self::ShortPages => None,
            Self::Expired => Some((StatusCode::BAD_REQUEST, "RequestExpired")),
            Self::Denied => Some(denied),
            Self::ReadOnly => (!action.starts_with("Describe")).then_some(denied),
            Self::Throttled => Some((StatusCode::SERVICE_UNAVAILABLE, "RequestLimitExceeded")),
            Self::Lagging => (action == "DescribeInstances")
                .then_some((StatusCode::BAD_REQUEST, "InvalidInstanceID.NotFound")),
            Self::GroupsInUse => (action == "DeleteSecurityGroup")
                .then_some((StatusCode::BAD_REQUEST, "DependencyViolation")),
        }
    }
}

/// One request of the product's.
#[derive(Clone, Debug)]
pub struct AwsCall {
    /// When it was answered.
    pub time: Timestamp,
    pub action: String,
    /// The resources that it named.
    pub ids: Vec<String>,
    pub status: u16,
}

impl AwsCall {
    pub fn is_write(&self) -> bool {
        !["Describe", "GetCallerIdentity", "AssumeRole"]
            .iter()
            .any(|read| self.action.starts_with(read))
    }
}

struct Shared {
    moto: Arc<Moto>,
    fault: Mutex<Option<AwsFault>>,
    journal: Mutex<Vec<AwsCall>>,
}

/// A scene's `AWS_ENDPOINT_URL`.
pub struct Gateway {
    url: String,
    shared: Arc<Shared>,
    server: AbortHandle,
}

impl Gateway {
    pub(crate) async fn open(moto: Arc<Moto>) -> Result<Self> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let shared = Arc::new(Shared {
            moto,
            fault: Mutex::default(),
            journal: Mutex::default(),
        });
        let router = Router::new().fallback(answer).with_state(shared.clone());
        let server = tokio::spawn(async { axum::serve(listener, router).await }).abort_handle();
        Ok(Self {
            url,
            shared,
            server,
        })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Holds until it is replaced. The stand-ins are not affected.
    pub fn set_fault(&self, fault: Option<AwsFault>) {
        *self.shared.fault.lock() = fault;
    }

    pub fn calls(&self) -> Vec<AwsCall> {
        self.shared.journal.lock().clone()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.server.abort();
    }
}

fn error_xml(code: &str, is_sts: bool) -> String {
    let error = format!("<Error><Code>{code}</Code><Message>Refused by the lab.</Message></Error>");
    match is_sts {
        true => format!("<ErrorResponse>{error}</ErrorResponse>"),
        false => format!("<Response><Errors>{error}</Errors></Response>"),
    }
}

async fn answer(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    Form(mut form): Form<Vec<(String, String)>>,
) -> (StatusCode, String) {
    let authorization = headers.get("authorization").and_then(|it| it.to_str().ok());
    let authorization = authorization.unwrap_or_default();
    let fault = *shared.fault.lock();
    for (name, value) in &mut form {
        if name == "MaxResults" && fault == Some(AwsFault::ShortPages) {
            *value = "1".to_owned();
        }
    }
    let values = |wanted: fn(&str) -> bool| {
        let named = form.iter().filter(move |(name, _)| wanted(name));
        named.map(|(_, value)| value.clone())
    };
    let action: String = values(|name| name == "Action").collect();
    let is_sts = authorization.contains("/sts/");
    let (status, xml) = match fault.and_then(|fault| fault.refusal(&action, is_sts)) {
        Some((status, code)) => (status, error_xml(code, is_sts)),
        None => {
            let signed = |account: &Account| authorization.contains(&account.access_key());
            let account = Account::ALL.into_iter().find(signed);
            match shared.moto.send(account, authorization, &form).await {
                Ok((status, xml)) => (status.try_into().unwrap_or(StatusCode::BAD_GATEWAY), xml),
                Err(error) => (StatusCode::BAD_GATEWAY, format!("{error:#}")),
            }
        }
    };
    shared.journal.lock().push(AwsCall {
        time: Timestamp::now(),
        action,
        ids: values(|name| name.ends_with("Id") || name.contains("Id.")).collect(),
        status: status.as_u16(),
    });
    (status, xml)
}
