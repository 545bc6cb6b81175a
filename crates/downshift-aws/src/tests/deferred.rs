use downshift_core::aws::AwsKind::{IamRole, Record, Zone};
use jiff::SignedDuration;

use super::*;
use crate::Unconfirmed;
use crate::place::Place;
use crate::port::Accepted;

const WILDCARD: &str = "Z2/A/*.apps.demo.test";

/// Which of a role and a record, both deleted just now, count as still there.
async fn survivors(things: Vec<Thing>) -> Vec<AwsKind> {
    let at = Place {
        api: Account::new(ACCOUNT, things),
        account: ACCOUNT.to_owned(),
        region: REGION.to_owned(),
    };
    let site = AwsSite::in_account("aws", REGION, ACCOUNT).unwrap();
    let accepted = |kind, name, etag: Option<&str>| Accepted {
        id: site.id(kind, name).unwrap(),
        etag: etag.map(str::to_owned),
        at: NOW,
    };
    let deleted = vec![
        accepted(IamRole, "demo-x7-node-pool", None),
        accepted(Record, WILDCARD, Some("old")),
    ];
    let mut unconfirmed = Unconfirmed(at, deleted);
    unconfirmed.confirm().await.unwrap();
    unconfirmed.ids().map(|it| it.kind()).collect()
}

#[tokio::test(start_paused = true)]
async fn what_a_new_cluster_has_made_under_the_same_name_is_no_survivor() {
    let account = |minutes, target| {
        let made = Some(NOW + SignedDuration::from_mins(minutes));
        let role = thing(IamRole, "demo-x7-node-pool").with(|it| it.made = made);
        vec![
            thing(Zone, "Z2"),
            role,
            thing(Record, WILDCARD).value(target),
        ]
    };
    assert_eq!(survivors(account(-300, "old")).await, [IamRole, Record]);
    assert_eq!(survivors(account(1, "new")).await, []);
    assert_eq!(survivors(vec![thing(Zone, "Z2")]).await, []);
}
