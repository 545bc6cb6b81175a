//! Gives a cluster a login for each of its AWS accounts.

use std::collections::HashMap;

use downshift_aws::{Aws, Grant, Grants, Login};
use downshift_core::aws::AwsSite;
use downshift_core::text::secret_file;
use parking_lot::Mutex;

use super::format::{self, ACCOUNT};
use super::keyring::{Key, Keyring, Ring, Secrets};
use super::map::{Asker, Entry, ExternalId, Map, Place, Source, Use, read_file};

/// Only a plan asks for the adapter that last served one, and says so if there is none.
pub(super) const MAX_ACCOUNTS: usize = 4096;

#[derive(Default)]
pub struct OwnAws {
    pub login: Login,
    /// `--aws-management-account`, and how to sign in to it.
    pub management: Option<(String, Login)>,
}

#[derive(PartialEq)]
pub struct AwsKey {
    login: Login,
    external_id: Option<String>,
}

impl AwsKey {
    /// `account` has been checked to be 12 digits, and is all that a spec adds to the role's ARN.
    fn login_to(&self, entry: &Entry, account: &str) -> Login {
        let Some(role) = &entry.role else {
            return self.login.clone();
        };
        let (partition, name) = (&entry.realm, role.replace(ACCOUNT, account));
        let arn = format!("arn:{partition}:iam::{account}:role/{name}");
        self.login.clone().onward_to(arn, self.external_id.clone())
    }
}

fn external_id(from: &ExternalId, secrets: &Secrets) -> Result<String, String> {
    let (name, bytes) = match from {
        ExternalId::Given(id) => return Ok(id.clone()),
        ExternalId::From(Source::File(path)) => {
            let name = format!("the file {}", secret_file(path));
            let bytes = read_file(path).map_err(|problem| format!("{name} {problem}"))?;
            (name, bytes)
        }
        ExternalId::From(Source::Secret(it)) => {
            let (name, data) = secrets.get(it)?;
            (name, data[&it.key].clone())
        }
        ExternalId::From(Source::Process) => return Err("a process has no external id".to_owned()),
    };
    format::external_id(&encoding_rs::UTF_8.decode(&bytes).0)
        .map_err(|why| format!("{name}: {why}"))
}

impl OwnAws {
    pub(super) fn check(&self, map: &Map) -> Result<(), String> {
        match map.entries.iter().find(|it| it.r#use == Use::Management) {
            Some(entry) if self.management.is_some() => Err(format!(
                "both --aws-management-account and entry {} of the credentials map name the management account; drop one",
                entry.name
            )),
            _ => Ok(()),
        }
    }

    pub(super) fn key(&self, entry: &Entry, secrets: &Secrets) -> Result<AwsKey, String> {
        let login = match &entry.source {
            Source::File(path) => Login::from_file(path).map_err(|why| why.to_string())?,
            Source::Secret(it) => {
                let (name, data) = secrets.get(it)?;
                Login::from_secret(&data[&it.key]).map_err(|problem| format!("{name} {problem}"))?
            }
            Source::Process => self.login.clone(),
        };
        let external_id = entry
            .external_id
            .as_ref()
            .map(|it| external_id(it, secrets));
        Ok(AwsKey {
            login,
            external_id: external_id.transpose()?,
        })
    }
}

/// The adapter that last served each account. The management account's resources name none.
#[derive(Default)]
pub struct Accounts(Mutex<HashMap<Option<String>, Aws>>);

impl Accounts {
    pub fn forget(&self) {
        self.0.lock().clear();
    }
}

impl Ring {
    fn grant(&self, at: usize, account: &str) -> Result<Grant, String> {
        let Key::Aws(key) = self.key(at)? else {
            return Err("its entry is not for AWS".to_owned());
        };
        let entry = &self.map.entries[at];
        Ok(Grant {
            account: account.to_owned(),
            entry: entry.name.clone(),
            login: key.login_to(entry, account),
        })
    }
}

impl Keyring {
    pub(super) fn grants(&self, namespace: &str, site: &AwsSite) -> Result<Grants, String> {
        let asker = &Asker {
            namespace: namespace.to_owned(),
            realm: site.partition.clone(),
            home: site.account.clone(),
        };
        let (ring, by_flag) = (self.ring(), self.own.aws.management.as_ref());
        let grant = |account: &str| {
            // A record of the ledger is read without this check.
            if AwsSite::in_account(&site.partition, &site.region, account).is_none() {
                return Err("its AWS account or region is not a valid one".to_owned());
            }
            let wanted = Place::Account(account.to_owned());
            let place = match ring.map.lists(&wanted) || by_flag.is_some_and(|it| it.0 == account) {
                true => wanted.clone(),
                false => Place::AnyAccount(asker.realm.clone()),
            };
            ring.grant(ring.map.choose(asker, &wanted, &place)?, account)
        };
        let mut entries = ring.map.entries.iter().enumerate();
        let manager = entries.find(|(_, it)| it.r#use == Use::Management);
        let management = match manager.map(|(at, it)| (at, it, &it.places[..])) {
            // The cluster's own account would answer that it has no endpoint service.
            Some((_, it, _)) if it.realm != asker.realm || it.fit(namespace).is_none() => {
                Some(Err(format!(
                    "the management entry of the credentials map does not serve namespace {namespace} in partition {}",
                    asker.realm
                )))
            }
            Some((at, _, [Place::Account(account)])) => Some(ring.grant(at, account)),
            _ => by_flag.map(|(account, login)| {
                Ok(Grant {
                    account: account.clone(),
                    entry: "--aws-management-account".to_owned(),
                    login: login.clone(),
                })
            }),
        };
        Ok(Grants {
            partition: site.partition.clone(),
            home: grant(&site.account)?,
            network: site.shares_a_vpc().then(|| grant(&site.network_account)),
            management,
        })
    }

    /// The adapter for a cluster of `namespace`, which shares the sessions of `all`.
    pub fn aws_of(&self, all: &Aws, namespace: &str, site: &AwsSite) -> Result<Aws, String> {
        let grants = self.grants(namespace, site)?;
        let network = grants.network.iter().flatten();
        let reached = network
            .chain([&grants.home])
            .map(|it| Some(it.account.clone()));
        let reached = Vec::from_iter(reached.chain([None]));
        let aws = all.confined_to(grants);
        let mut latest = self.aws.0.lock();
        // Under `"*"` the owners of clusters choose the accounts.
        if latest.len() >= MAX_ACCOUNTS {
            latest.clear();
        }
        latest.extend(reached.into_iter().map(|it| (it, aws.clone())));
        Ok(aws)
    }

    pub fn latest_aws(&self, account: Option<&str>) -> Option<Aws> {
        self.aws.0.lock().get(&account.map(str::to_owned)).cloned()
    }

    /// Ends the sessions of logins that no entry gives any more.
    pub(super) fn end_old_sessions(&self, all: &Aws) {
        let (ring, by_flag) = (self.ring(), self.own.aws.management.as_ref());
        all.keep_sessions(|account, login| {
            let is_it = |it: &Place| match it {
                Place::Account(listed) => listed == account,
                _ => true,
            };
            let gives = |(entry, key): (&Entry, &Key)| {
                matches!(key, Key::Aws(key) if entry.places.iter().any(is_it) && key.login_to(entry, account) == *login)
            };
            by_flag.is_some_and(|it| it.0 == account) || ring.usable().any(gives)
        });
    }
}
