//! Reports what Route 53 or IAM said that it had deleted, and still has.

use downshift_aws::Unconfirmed;
use downshift_azure::sweep::Ending;
use downshift_core::resource::CloudId;

use crate::report::{Item, Phase, Status};
use crate::sweeping::Limits;

const SURVIVED: &str = "AWS accepted its deletion, and it is still there; delete it by hand";

/// After the sweep, which has made the same lists, and may have had another try at them.
pub async fn add_to(swept: &mut Phase, unconfirmed: Unconfirmed, limits: &Limits) {
    let check = limits.run(async |stop| stop.run_until_cancelled(unconfirmed.survivors()).await);
    let (checked, ending) = check.await;
    let ending = match checked {
        Some(Ok(survivors)) => {
            for id in survivors.into_iter().map(CloudId::from) {
                let resource = id.to_string();
                if swept.items.iter().all(|it| it.resource != resource) {
                    let name = format!("{} {}", id.noun(), id.name());
                    swept.items.push(Item {
                        reason: SURVIVED.to_owned(),
                        ..Item::new("Resource", resource, name, Status::Left)
                    });
                }
            }
            return;
        }
        Some(Err(why)) => Ending::FailedClosed {
            why: format!("cannot confirm the deletions in Route 53 and IAM: {why}"),
        },
        None => ending,
    };
    if swept.ending == Ending::Finished {
        swept.ending = ending;
    }
}
