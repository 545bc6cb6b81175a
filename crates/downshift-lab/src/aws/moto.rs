//! Installs moto once, runs it on loopback with the rules in `moto/`, and sends it requests.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use reqwest::header::HeaderMap;
use reqwest::{Client, RequestBuilder, StatusCode};
use tokio::sync::{Mutex, OnceCell};

use super::{Account, AwsRequest, AwsService};
use crate::python::python_with;
use crate::tether::Tethered;
use crate::wait::PATIENCE;

/// Of the lab's services only S3 has an extra, and only S3 Select needs it.
const PACKAGES: [&str; 4] = [
    "moto[ec2]==5.2.7",
    "flask==3.1.3",
    "flask-cors==6.0.5",
    "waitress==3.0.2",
];

macro_rules! sources {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("moto/", $name)))),*] };
}

const SOURCES: [(&str, &str); 13] = sources!(
    "__main__.py",
    "balancers.py",
    "endpoints.py",
    "iam.py",
    "interfaces.py",
    "lists.py",
    "machines.py",
    "network.py",
    "ram.py",
    "route53.py",
    "rules.py",
    "s3.py",
    "speed.py"
);

/// The interpreter that has moto, and with it boto3.
pub fn moto_python() -> Result<PathBuf> {
    python_with("moto", &PACKAGES)
}

pub(super) struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: String,
}

/// Starts with the first request, so that a lab without AWS clusters needs no Python.
pub struct Moto {
    log: PathBuf,
    server: OnceCell<Server>,
    /// moto serves one request at a time. Waiting here keeps their order.
    turn: Mutex<()>,
    /// Passages of its answers and what replaces them, since its clock cannot be set.
    forgeries: parking_lot::Mutex<Vec<(String, String)>>,
}

struct Server {
    url: String,
    http: Client,
    _process: Tethered,
}

async fn start(log: &Path) -> Result<Server> {
    let python = tokio::task::spawn_blocking(moto_python).await??;
    let program = log.with_extension("rules");
    fs::create_dir_all(&program)?;
    for (name, source) in SOURCES {
        fs::write(program.join(name), source)?;
    }
    super::estate::backdoor::install(&program)?;
    let output = (File::create(log)?, File::create(log.with_extension("out"))?);
    let mut process = Tethered::spawn(&python, None, |command| {
        command
            .arg(&program)
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
            .stderr(output.0)
            .stdout(output.1);
    })?;
    let said = || fs::read_to_string(log).unwrap_or_default();
    let address = || {
        Some(
            said()
                .split_once("Running on ")?
                .1
                .split_once('\n')?
                .0
                .to_owned(),
        )
    };
    let deadline = Instant::now() + PATIENCE;
    while address().is_none() && process.exit_status()?.is_none() && Instant::now() < deadline {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(Server {
        url: address().with_context(|| format!("moto did not start: {}", said()))?,
        http: Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .timeout(PATIENCE)
            .build()?,
        _process: process,
    })
}

/// The text of the first element of this name.
pub(super) fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0)
}

impl Moto {
    pub fn new(dir: &Path) -> Self {
        Self {
            log: dir.join("moto.log"),
            server: OnceCell::new(),
            turn: Mutex::default(),
            forgeries: parking_lot::Mutex::default(),
        }
    }

    /// Sends what `build` makes of a client and moto's URL. moto takes the service and the region
    /// from the `authorization` header, and checks no signature.
    pub(super) async fn exchange(
        &self,
        account: Account,
        build: impl FnOnce(&Client, &str) -> Result<RequestBuilder>,
    ) -> Result<Answer> {
        let server = self.server.get_or_try_init(|| start(&self.log)).await?;
        let request = build(&server.http, &server.url)?.header("x-moto-account-id", account.id());
        let _turn = self.turn.lock().await;
        let response = request.send().await?;
        let (status, headers) = (response.status(), response.headers().clone());
        let body = response.text().await?;
        let forge = |xml: String, (real, forged): &(String, String)| xml.replace(real, forged);
        let body = self.forgeries.lock().iter().fold(body, forge);
        Ok(Answer {
            status,
            headers,
            body,
        })
    }

    /// Sets when an endpoint was created, or when an instance got its first network interface. An
    /// instance's launch time stays, as if it had been restarted then.
    pub(super) async fn redate(&self, id: &str, made: Timestamp) -> Result<()> {
        // Each passage has the time and an id, so it occurs nowhere else.
        #[rustfmt::skip]
        let (action, parameter, field, first, last) = match id.starts_with("i-") {
            true => ("DescribeInstances", "InstanceId.1", "attachTime", "<attachment>", "</attachment>"),
            false => ("DescribeVpcEndpoints", "VpcEndpointId.1", "creationTimestamp", "<vpcEndpointId>", "</creationTimestamp>"),
        };
        let (_, xml) = self
            .ask(Account::Customer, action, &[(parameter, id)])
            .await?;
        let forgery = || {
            let rest = &xml[xml.find(first)?..];
            let real = &rest[..rest.find(last)? + last.len()];
            let forged = real.replace(element(real, field)?, &format!("{made:.0}"));
            Some((real.to_owned(), forged))
        };
        let forgery = forgery().with_context(|| format!("no {field} in {xml}"))?;
        self.forgeries.lock().push(forgery);
        Ok(())
    }

    async fn ask(
        &self,
        account: Account,
        action: &str,
        parameters: &[(&str, &str)],
    ) -> Result<(u16, String)> {
        let request = AwsRequest::query(AwsService::Ec2, action, parameters);
        self.request(account, &request).await
    }

    /// Sends any request as `account`, past the gateway, and returns the status and the body.
    pub async fn request(&self, account: Account, request: &AwsRequest) -> Result<(u16, String)> {
        let build = |http: &Client, url: &str| request.to(http, url, &account.access_key());
        let answer = self.exchange(account, build).await?;
        Ok((answer.status.as_u16(), answer.body))
    }

    /// Returns the text of the answer's element `result`.
    pub(super) async fn call(
        &self,
        account: Account,
        action: &str,
        parameters: &[(&str, &str)],
        result: &str,
    ) -> Result<String> {
        let (status, xml) = self.ask(account, action, parameters).await?;
        ensure!(status == 200, "moto answered {action} with {xml}");
        Ok(element(&xml, result).unwrap_or_default().to_owned())
    }
}
