//! The AWS services that the lab plays, and a request to any of them.
//!
//! Names, versions and protocols are from `metadata` in boto/botocore's data/*/service-2.json.

use anyhow::Result;

use super::AWS_REGION;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum AwsService {
    Ec2,
    /// Classic load balancers.
    Elb,
    ElbV2,
    Iam,
    Ram,
    Route53,
    S3,
    Sts,
}

impl AwsService {
    pub(super) const ALL: [Self; 8] = [
        Self::Ec2,
        Self::Elb,
        Self::ElbV2,
        Self::Iam,
        Self::Ram,
        Self::Route53,
        Self::S3,
        Self::Sts,
    ];

    /// Whether an account has the same resources and quotas in every region.
    pub fn is_global(self) -> bool {
        matches!(self, Self::Iam | Self::Route53)
    }

    /// Its name in a signature, which is also the prefix of its IAM actions.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Ec2 => "ec2",
            Self::Elb | Self::ElbV2 => "elasticloadbalancing",
            Self::Iam => "iam",
            Self::Ram => "ram",
            Self::Route53 => "route53",
            Self::S3 => "s3",
            Self::Sts => "sts",
        }
    }

    pub(super) fn version(self) -> &'static str {
        match self {
            Self::Ec2 => "2016-11-15",
            Self::Elb => "2012-06-01",
            Self::ElbV2 => "2015-12-01",
            Self::Iam => "2010-05-08",
            Self::Ram => "2018-01-04",
            Self::Route53 => "2013-04-01",
            Self::S3 => "2006-03-01",
            Self::Sts => "2011-06-15",
        }
    }

    pub(super) fn content_type(self) -> &'static str {
        match self {
            Self::Ram => "application/json",
            Self::Route53 | Self::S3 => "application/xml",
            _ => "application/x-www-form-urlencoded",
        }
    }
}

/// A request of the lab's own. It is for [`AWS_REGION`] unless [`region`](Self::region) says otherwise.
#[derive(Clone, Debug)]
pub struct AwsRequest {
    service: AwsService,
    region: String,
    method: String,
    path: String,
    body: String,
    form: Vec<(String, String)>,
}

impl AwsRequest {
    /// For EC2, load balancing, IAM and STS.
    pub fn query(service: AwsService, action: &str, parameters: &[(&str, &str)]) -> Self {
        let head = [("Action", action), ("Version", service.version())];
        let form = (head.iter().chain(parameters))
            .map(|(name, value)| (name.to_string(), value.to_string()))
            .collect();
        Self {
            form,
            ..Self::rest(service, "POST", "/", "")
        }
    }

    /// For Route 53, S3 and RAM. `path` may end in a query, and is sent as it is.
    pub fn rest(service: AwsService, method: &str, path: &str, body: impl Into<String>) -> Self {
        Self {
            service,
            region: AWS_REGION.to_owned(),
            method: method.to_owned(),
            path: path.to_owned(),
            body: body.into(),
            form: Vec::new(),
        }
    }

    pub fn region(mut self, region: &str) -> Self {
        region.clone_into(&mut self.region);
        self
    }

    /// Nothing in the lab checks a signature, but its scope names the service and the region.
    pub(super) fn to(
        &self,
        http: &reqwest::Client,
        url: &str,
        access_key: &str,
    ) -> Result<reqwest::RequestBuilder> {
        let authorization = format!(
            "AWS4-HMAC-SHA256 Credential={access_key}/20260101/{}/{}/aws4_request, SignedHeaders=host, Signature=0",
            self.region,
            self.service.prefix()
        );
        let request = http
            .request(self.method.parse()?, format!("{url}{}", self.path))
            .header("authorization", authorization)
            .header("content-type", self.service.content_type());
        Ok(match self.form.is_empty() {
            true => request.body(self.body.clone()),
            false => request.form(&self.form),
        })
    }
}
