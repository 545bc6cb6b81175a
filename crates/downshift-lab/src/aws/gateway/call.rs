//! What a request asks for, read from its signature, path and body.

use axum::http::request::Parts;
use jiff::Timestamp;
use reqwest::Url;

use super::errors::Refusal;
use super::operations;
use crate::aws::moto::element;
use crate::aws::{Account, AwsService};

/// One request of the product's.
#[derive(Clone, Debug)]
pub struct AwsCall {
    /// When it was answered.
    pub time: Timestamp,
    /// None if the key is nobody's.
    pub account: Option<Account>,
    /// The one that it was signed for.
    pub region: String,
    pub service: AwsService,
    /// The operation's name in the API, such as `ListObjectVersions`.
    pub action: String,
    /// The IAM actions that it needs, such as `s3:ListBucketVersions`.
    pub permissions: Vec<String>,
    /// The resources that it named, by id, ARN or name as it did. A zone's id has no prefix.
    pub ids: Vec<String>,
    /// What it named inside them: records as `*.apps.example. A`, objects' keys, a role's policy.
    pub parts: Vec<String>,
    /// Whether it had EC2's `DryRun`, and that was to be honoured.
    pub is_dry_run: bool,
    /// The IAM actions that a simulation asks about.
    pub(super) simulated: Vec<String>,
    /// The one that an `AssumeRole` gave.
    pub(super) external_id: Option<String>,
    pub request_id: String,
    pub status: u16,
    /// The error's code. With status 200, that of the first item that failed.
    pub error: Option<String>,
}

impl AwsCall {
    pub fn is_write(&self) -> bool {
        !self.is_dry_run
            && !["Describe", "Get", "List", "Head", "AssumeRole", "Simulate"]
                .iter()
                .any(|read| self.action.starts_with(read))
    }

    pub fn was_throttled(&self) -> bool {
        let codes = [Refusal::Throttled, Refusal::ZoneBusy].map(|it| it.answer(self.service).1);
        self.error.as_deref().is_some_and(|it| codes.contains(&it))
    }

    /// The access key and the call, still unanswered. None if it is not signed for a known service.
    pub(super) fn read<'a>(head: &'a Parts, body: &str) -> Option<(&'a str, Self)> {
        let authorization = head.headers.get("authorization")?.to_str().ok()?;
        let scope: Vec<_> = authorization
            .split_once("Credential=")?
            .1
            .split('/')
            .collect();
        let [key, _, region, prefix, ..] = scope[..] else {
            return None;
        };
        let query = pairs(head.uri.query().unwrap_or_default());
        let mut services = AwsService::ALL
            .into_iter()
            .filter(|it| it.prefix() == prefix);
        let mut call = Self {
            time: Timestamp::now(),
            account: None,
            region: region.to_owned(),
            service: services.next()?,
            action: String::new(),
            permissions: Vec::new(),
            ids: Vec::new(),
            parts: Vec::new(),
            is_dry_run: false,
            simulated: Vec::new(),
            external_id: None,
            request_id: uuid::Uuid::new_v4().to_string(),
            status: 0,
            error: None,
        };
        let (method, path) = (head.method.as_str(), decoded(head.uri.path()));
        match call.service {
            AwsService::Route53 => operations::route53(&mut call, method, &path, body),
            AwsService::S3 => operations::s3(&mut call, method, &path, &query, body),
            AwsService::Ram => operations::ram(&mut call, &path, &query, body),
            _ => call.read_form(&[query, pairs(body)].concat()),
        }
        if call.permissions.is_empty() && call.action != "GetCallerIdentity" {
            call.permissions.push(format!("{prefix}:{}", call.action));
        }
        Some((key, call))
    }

    fn read_form(&mut self, form: &[(String, String)]) {
        for (name, value) in form {
            // `InstanceId.1` names a resource. `Filter.1.Name` and a rule's peer do not.
            let mut segments = name.split('.');
            let first = segments.next().unwrap_or_default();
            let is_own = segments.all(|it| it == "member" || it.parse::<u32>().is_ok());
            let stem = first.trim_end_matches('s');
            match first {
                "Action" => self.action.clone_from(value),
                "Version" if value == AwsService::ElbV2.version() => {
                    self.service = AwsService::ElbV2
                }
                "DryRun" => self.is_dry_run = self.service == AwsService::Ec2 && value == "true",
                "ActionNames" => self.simulated.push(value.clone()),
                "ExternalId" => self.external_id = Some(value.clone()),
                "RoleSessionName" => {}
                "PolicyName" | "PolicyArn" | "SecurityGroupRuleId" => {
                    self.parts.push(value.clone())
                }
                _ if is_own && ["Id", "Arn", "Name"].iter().any(|it| stem.ends_with(it)) => {
                    self.ids.push(value.clone());
                }
                _ => {}
            }
        }
    }

    /// Takes the error's code from an answer of moto's.
    pub(super) fn read_error(&mut self, header: Option<&str>, body: &str) {
        let code = match self.status {
            300.. => header.or_else(|| element(body, "Code")),
            _ if self.action == "DeleteObjects" => element(body, "Code"),
            _ => (body.split_once("<unsuccessful>")).and_then(|(_, rest)| element(rest, "code")),
        };
        self.error = code.map(str::to_owned);
    }
}

fn pairs(form: &str) -> Vec<(String, String)> {
    let mut url = Url::parse("form:").expect("a scheme alone is a URL");
    url.set_query(Some(form));
    url.query_pairs().into_owned().collect()
}

fn decoded(path: &str) -> String {
    let form = format!("path={}", path.replace('+', "%2B").replace('&', "%26"));
    pairs(&form).into_iter().map(|(_, path)| path).collect()
}
