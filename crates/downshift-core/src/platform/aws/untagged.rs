//! Before 4.23, `create iam` and `create infra` tagged no IAM and no zones. Those are known by their
//! form, which is that of cmd/infra/aws/iam.go and route53.go in releases 4.12 to 4.22.

use jiff::SignedDuration;
use serde_json::Value;

use super::iam::{self, SERVICE_ACCOUNTS, SHARED_ROLE};
use super::trust::each;
use super::{Attributes, AwsKind, AwsSite, cluster_tag, dns};
use crate::model::Identity;

/// `create iam` gives it to every provider, whatever certificate the bucket has.
const THUMBPRINT: &str = "a9d53002e97e00e043244f3d170d6f4c414104fd";
/// It makes the workers' role last, and retries a shared VPC's two for up to 100 s each.
const ONE_RUN: SignedDuration = SignedDuration::from_mins(5);

/// How something with a derived name compares with what `create iam` makes under that name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    AsCreated,
    /// It serves the same purpose, and was edited or made in another way.
    Altered,
    Unrelated,
}

impl Form {
    fn new(is_exact: bool, is_alike: bool) -> Self {
        match (is_exact, is_alike) {
            (true, _) => Self::AsCreated,
            (_, true) => Self::Altered,
            _ => Self::Unrelated,
        }
    }
}

/// The only statement of a trust policy, if that allows just `action`.
fn sole_statement(role: &Attributes, action: &str) -> Option<Value> {
    let policy: Value = serde_json::from_str(role.values.first()?).ok()?;
    let [statement] = each(&policy["Statement"]) else {
        return None;
    };
    let is_it = statement["Effect"] == "Allow" && each(&statement["Action"]) == [action];
    is_it.then(|| statement.clone())
}

fn sole_field(object: &Value) -> Option<(&str, &Value)> {
    let fields = object.as_object().filter(|it| it.len() == 1)?;
    fields.iter().next().map(|(key, value)| (&**key, value))
}

fn all_of(values: &Value, holds: impl Fn(&str) -> bool) -> bool {
    let all = each(values);
    !all.is_empty() && all.iter().all(|it| it.as_str().is_some_and(&holds))
}

fn mentions(role: &Attributes, text: &str) -> bool {
    role.values.iter().any(|it| it.contains(text))
}

fn subjects(purpose: &str) -> impl Iterator<Item = String> {
    let own = (SERVICE_ACCOUNTS.iter()).filter(move |it| [it.0, SHARED_ROLE].contains(&purpose));
    own.map(|(_, account)| format!("system:serviceaccount:{account}"))
}

/// Whether a component of some hosted cluster can use the role, whatever it is called.
pub fn serves_a_component(role: &Attributes) -> bool {
    subjects(SHARED_ROLE).any(|it| mentions(role, &format!("\"{it}\"")))
}

fn of_component(purpose: &str, role: &Attributes) -> Form {
    let is_exact = || {
        let statement = sole_statement(role, "sts:AssumeRoleWithWebIdentity")?;
        let ("Federated", provider) = sole_field(&statement["Principal"])? else {
            return None;
        };
        let ("StringEquals", claims) = sole_field(&statement["Condition"])? else {
            return None;
        };
        let (claim, accounts) = sole_field(claims)?;
        let (_, issuer) = provider.as_str()?.split_once(":oidc-provider/")?;
        let is_its = |account: &str| subjects(purpose).any(|it| it == account);
        Some(claim.strip_suffix(":sub") == Some(issuer) && all_of(accounts, is_its))
    };
    let is_alike = subjects(purpose).any(|it| mentions(role, &format!("\"{it}\"")));
    Form::new(is_exact() == Some(true), is_alike)
}

/// Whether it trusts, with no condition, only principals of one `kind` of which `holds` is true.
fn trusts_only(role: &Attributes, kind: &str, holds: impl Fn(&str) -> bool) -> bool {
    sole_statement(role, "sts:AssumeRole").is_some_and(|statement| {
        let principals = sole_field(&statement["Principal"]).filter(|(key, _)| *key == kind);
        statement["Condition"].is_null() && principals.is_some_and(|(_, it)| all_of(it, holds))
    })
}

/// The infraID of a component's role that is as `create iam` makes it. No other tool has cause to
/// give that name to a role for just that service account.
pub fn made_for(kind: AwsKind, it: &Attributes) -> Option<&str> {
    let (infra_id, purpose) = iam::split_role(&it.name).filter(|_| kind == AwsKind::IamRole)?;
    (of_component(purpose, it) == Form::AsCreated).then_some(infra_id)
}

pub fn form_of_iam(cluster: &Identity, kind: AwsKind, it: &Attributes) -> Form {
    const EC2: &str = "ec2.amazonaws.com";
    let (infra_id, site) = (cluster.infra_id.as_str(), cluster.location.aws.as_ref());
    let is_derived = |kind, name: &str| iam::infra_id_in(kind, name) == Some(infra_id);
    let is_own_role = |arn: &str| {
        let account = AwsSite::home_of(arn).map(|it| it.1);
        let name = arn.rsplit('/').next().unwrap_or_default();
        site.is_some_and(|it| account == Some(&it.account)) && is_derived(AwsKind::IamRole, name)
    };
    match kind {
        _ if !is_derived(kind, &it.name) => Form::Unrelated,
        _ if it.tag(&cluster_tag(cluster)) == Some("shared") => Form::Unrelated,
        AwsKind::Provider => {
            let is_operators = site.and_then(|site| site.documents(&it.name)).is_some();
            let has_thumbprint =
                matches!(&*it.values, [one] if one.eq_ignore_ascii_case(THUMBPRINT));
            Form::new(is_operators && has_thumbprint, is_operators)
        }
        AwsKind::Profile => {
            let is_its =
                |role: &String| is_derived(AwsKind::IamRole, role) && iam::is_workers(role);
            Form::new(it.values.iter().all(is_its), true)
        }
        _ if iam::is_workers(&it.name) => Form::new(
            trusts_only(it, "Service", |it| it == EC2),
            mentions(it, EC2),
        ),
        // IAM rewrites the ARN of a role that has gone as its id.
        _ if iam::is_lent(&it.name) => Form::new(
            trusts_only(it, "AWS", |it| is_own_role(it) || it.starts_with("AROA")),
            true,
        ),
        _ => of_component(it.purpose(cluster), it),
    }
}

/// Whether one run of `create iam` made both. That is all that ties the workers' profile and role to
/// HyperShift, since any tool would give them that form.
pub fn was_made_with(cluster: &Identity, component: &Attributes, it: &Attributes) -> bool {
    let apart = (it.made.zip(component.made)).map(|(it, other)| it.duration_since(other).abs());
    made_for(AwsKind::IamRole, component) == Some(&cluster.infra_id)
        && apart.is_some_and(|it| it <= ONE_RUN)
}

/// Whether it is private, nobody's, and has a time for its caller reference as `create infra` gives.
pub fn may_be_from_create(zone: &Attributes) -> bool {
    !zone.is_taken && zone.made.is_some() && zone.owners().next().is_none()
}

/// Whether `create infra` would give a zone this name, as far as the cluster's is known.
pub fn has_derived_name(cluster: &Identity, zone: &Attributes) -> bool {
    let mut names = dns::likely_names(cluster).into_iter();
    let is_of = |name: &str| {
        let rest = (zone.name.strip_prefix(name)).and_then(|it| it.strip_prefix('.'));
        let base = cluster.base_domain.trim_end_matches('.');
        let is_base = |it| cluster.base_domain_prefix.is_none() && (base.is_empty() || it == base);
        rest.is_some_and(|it| it == dns::LOCAL_DOMAIN || is_base(it))
    };
    cluster.apps_domain() == Some(format!("apps.{}", zone.name)) || names.any(is_of)
}

/// Without its HostedCluster, the name and the prefix that it was made with may be unknown.
pub fn may_be_zone_of(cluster: &Identity, zone: &Attributes) -> bool {
    let could_be_derived =
        || dns::cluster_of_zone(zone).is_some() || dns::is_under(&zone.name, &cluster.base_domain);
    may_be_from_create(zone)
        && (has_derived_name(cluster, zone) || (cluster.uid.is_none() && could_be_derived()))
}

/// Whether a zone has this record from the start, or from the cluster's ingress or private link.
pub fn belongs_in(cluster: &Identity, zone: &Attributes, kind: &str, name: &str) -> bool {
    match name.strip_suffix(&zone.name) {
        Some("") => matches!(kind, "SOA" | "NS"),
        Some("*.apps.") => true,
        Some("api.") => dns::cluster_of_zone(zone).is_some(),
        _ => dns::wildcard(cluster).as_deref() == Some(name),
    }
}
