//! Reports what Route 53 or IAM said that it had deleted, unless a read confirms it.

use downshift_aws::Unconfirmed;
use downshift_core::resource::CloudId;
use downshift_core::text::count;
use jiff::Timestamp;

use crate::report::{Item, Phase, Status};
use crate::sweeping::Limits;

const SURVIVED: &str = "AWS accepted its deletion, and it is still there; check that no new cluster uses it, and delete it by hand";

/// After the sweep, which has made the same lists, and may have had another try at them.
pub async fn add_to(swept: &mut Phase, mut unconfirmed: Unconfirmed, limits: &Limits) {
    let check = limits.run(async |stop| stop.run_until_cancelled(unconfirmed.confirm()).await);
    let failure = match check.await.0 {
        Some(read) => read.err().map(|why| why.to_string()),
        None => Some("the run stopped first".to_owned()),
    };
    swept.ended = Timestamp::now();
    match (failure, unconfirmed.ids().len()) {
        (_, 0) => {}
        (None, _) => (unconfirmed.ids()).for_each(|id| add_survivor(swept, id.clone().into())),
        // They can be thousands, and each is among its cluster's deletions in the report.
        (Some(why), open) => {
            let name = format!("{} in Route 53 and IAM", count(open, "deletion"));
            swept.items.push(Item {
                reason: format!("accepted by AWS, and not confirmed: {why}"),
                is_unverified: true,
                ..Item::new("Resource", name.clone(), name, Status::Left)
            });
        }
    }
}

fn add_survivor(swept: &mut Phase, id: CloudId) {
    let resource = id.to_string();
    (swept.items).retain(|it| it.resource != resource || it.outcome == Status::Left);
    if swept.items.iter().all(|it| it.resource != resource) {
        let name = format!("{} {}", id.noun(), id.name());
        swept.items.push(Item {
            reason: SURVIVED.to_owned(),
            ..Item::new("Resource", resource, name, Status::Left)
        });
    }
}
