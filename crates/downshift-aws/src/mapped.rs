//! Logins that were chosen for one cluster, each for one account.

use std::sync::Arc;
use std::time::Instant;

use downshift_core::aws::AwsSite;
use tokio::sync::OnceCell;

use crate::locate::{global_region, partition_of};
use crate::place::Place;
use crate::port::Api;
use crate::{Aws, AwsError, ErrorKind, Login};

/// How many accounts have sessions. Under a wildcard the owners of clusters choose the accounts.
const MAX_ACCOUNTS: usize = 256;

/// Who acts in one account.
#[derive(Clone)]
pub struct Grant {
    pub account: String,
    /// The entry of the credentials map that says so.
    pub entry: String,
    pub login: Login,
}

/// All that one cluster may reach.
pub struct Grants {
    pub partition: String,
    pub home: Grant,
    /// For the owner of a shared VPC, or why there is none.
    pub network: Option<Result<Grant, String>>,
    /// The same for the management account, if one is named.
    pub management: Option<Result<Grant, String>>,
}

/// A session, with its quotas, for all who have the same login to the same account.
pub(crate) type Seat = (Login, Arc<OnceCell<Arc<dyn Api>>>);

fn refused<T>(why: String) -> Result<T, AwsError> {
    Err(AwsError::new(ErrorKind::WrongAccount, why))
}

/// A region becomes part of a host name, where `s3` or the like would name somebody's bucket.
fn is_region(text: &str) -> bool {
    let is_word = |it: &&str| !it.is_empty() && it.bytes().all(|it| it.is_ascii_lowercase());
    match Vec::from_iter(text.split('-')).as_slice() {
        [words @ .., number] if matches!(words.len(), 2 | 3) => {
            words.iter().all(is_word) && number.parse::<u8>().is_ok()
        }
        _ => false,
    }
}

impl Grants {
    pub(crate) fn check_region(&self, region: &str) -> Result<(), AwsError> {
        match is_region(region) && partition_of(region) == self.partition {
            true => Ok(()),
            false => refused(format!(
                "{region:?} is no region of the partition {}",
                self.partition
            )),
        }
    }

    /// A spec can be edited while its cluster is worked on, to make a home of a shared VPC's account.
    pub(crate) fn check_home(&self, site: &AwsSite) -> Result<(), AwsError> {
        match site.account == self.home.account {
            true => Ok(()),
            false => refused(
                "its HostedCluster names another account than when the run began".to_owned(),
            ),
        }
    }

    pub(crate) fn to(&self, account: &str) -> Result<&Grant, AwsError> {
        match &self.network {
            _ if self.home.account == account => Ok(&self.home),
            Some(Ok(grant)) if grant.account == account => Ok(grant),
            Some(Err(why)) => refused(why.clone()),
            _ => refused(format!("AWS account {account} is not one of the cluster's")),
        }
    }

    /// A broken entry must not send the search to the cluster's own account, which has nothing.
    pub(crate) fn to_management(&self) -> Result<&Grant, AwsError> {
        match &self.management {
            None => Ok(&self.home),
            Some(Ok(grant)) => Ok(grant),
            Some(Err(why)) => refused(why.clone()),
        }
    }

    /// Many clusters share a session, so none of them says where it signs in.
    fn sign_in_region(&self) -> String {
        let own = std::env::var("AWS_REGION").ok();
        let own = own.filter(|it| self.check_region(it).is_ok());
        own.unwrap_or_else(|| global_region(&self.partition).to_owned())
    }
}

impl Aws {
    /// An adapter that signs in only by `grants`, and shares its sessions with all that are made so.
    pub fn confined_to(&self, grants: Grants) -> Self {
        Self(self.0.clone(), Some(Arc::new(grants)))
    }

    /// Ends the sessions of the logins that `is_current` does not accept for their account.
    pub fn keep_sessions(&self, is_current: impl Fn(&str, &Login) -> bool) {
        self.0.seats.lock().retain(|account, (_, seats)| {
            seats.retain(|(login, _)| is_current(account, login));
            !seats.is_empty()
        });
    }

    pub(crate) fn seat(&self, grant: &Grant) -> Arc<OnceCell<Arc<dyn Api>>> {
        let mut all = self.0.seats.lock();
        if all.len() >= MAX_ACCOUNTS && !all.contains_key(&grant.account) {
            let idlest = all.iter().min_by_key(|(_, (used, _))| *used);
            if let Some(account) = idlest.map(|(account, _)| account.clone()) {
                all.remove(&account);
            }
        }
        let now = Instant::now();
        let (used, seats) = (all.entry(grant.account.clone())).or_insert((now, Vec::new()));
        *used = now;
        if let Some((_, seat)) = seats.iter().find(|(login, _)| *login == grant.login) {
            return seat.clone();
        }
        let seat = Arc::default();
        seats.push((grant.login.clone(), Arc::clone(&seat)));
        seat
    }

    pub(crate) async fn use_grant(
        &self,
        grants: &Grants,
        grant: &Grant,
        region: &str,
    ) -> Result<Place, AwsError> {
        grants.check_region(region)?;
        let (Grant { account, entry, .. }, seat) = (grant, self.seat(grant));
        let open = || async { self.open(&grant.login, &grants.sign_in_region()).await };
        let api = seat.get_or_init(open).await.clone();
        let reached = api
            .account()
            .await
            .map_err(|it| it.of_entry(entry, account))?;
        if reached != *account {
            return refused(format!(
                "wrong account: entry {entry} of the credentials map signs in to {reached}, not {account}"
            ));
        }
        Ok(Place {
            api,
            account: reached,
            region: region.to_owned(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOME: &str = "111111111111";
    const NETWORK: &str = "444444444444";

    fn grant(account: &str, key: &str) -> Grant {
        Grant {
            account: account.to_owned(),
            entry: "e".to_owned(),
            login: Login::with_keys(key, "secret", None),
        }
    }

    fn grants() -> Grants {
        Grants {
            partition: "aws".to_owned(),
            home: grant(HOME, "a"),
            network: Some(Ok(grant(NETWORK, "b"))),
            management: Some(Ok(grant("222222222222", "c"))),
        }
    }

    #[test]
    fn a_spec_names_no_host_and_no_other_partition() {
        assert!(
            ["us-east-1", "ap-southeast-7"]
                .iter()
                .all(|it| grants().check_region(it).is_ok())
        );
        for region in [
            "",
            "s3",
            "s3-website-us-east-1",
            "s3-us-west-2",
            "compute-1",
            "cn-north-1",
        ] {
            assert!(grants().check_region(region).is_err(), "{region}");
        }
    }

    #[test]
    fn an_id_or_an_edited_spec_reaches_no_further_account() {
        let grants = grants();
        assert_eq!(grants.to(NETWORK).unwrap().account, NETWORK);
        assert!(grants.to("333333333333").is_err() && grants.to("222222222222").is_err());
        let site = |account| AwsSite::in_account("aws", "us-east-1", account).unwrap();
        assert!(grants.check_home(&site(HOME)).is_ok());
        assert!(grants.check_home(&site(NETWORK)).is_err());
    }

    #[test]
    fn idle_sessions_make_room_for_new_ones() {
        let (aws, busy) = (Aws::new(Default::default()), grant(HOME, "a"));
        let first = aws.seat(&busy);
        for account in 0..2 * MAX_ACCOUNTS {
            aws.seat(&grant(&format!("{account:012}"), "a"));
            assert!(Arc::ptr_eq(&first, &aws.seat(&busy)));
        }
        assert_eq!(aws.0.seats.lock().len(), MAX_ACCOUNTS);
    }

    #[test]
    fn a_session_lasts_as_long_as_its_login() {
        let aws = Aws::new(Default::default());
        let (kept, rotated) = (grant(HOME, "a"), grant(HOME, "b"));
        let before = [&kept, &rotated].map(|it| aws.seat(it));
        aws.keep_sessions(|_, login| *login == kept.login);
        assert!(Arc::ptr_eq(
            &before[0],
            &aws.confined_to(grants()).seat(&kept)
        ));
        assert!(!Arc::ptr_eq(&before[1], &aws.seat(&rotated)));
    }
}
