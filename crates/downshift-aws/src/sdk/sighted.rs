//! Each private zone's last list, as evidence only that a record is there.
//!
//! In a large fleet a record's turn comes after its list has expired. Asking again would lengthen the
//! queue, and so expire more lists. A deletion must repeat its record exactly, so an old sighting is safe.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_route53::types::ResourceRecordSet;
use parking_lot::Mutex;
use tokio::time::Instant;

const KEPT_FOR: Duration = Duration::from_mins(5);

type Records = Arc<[ResourceRecordSet]>;

#[derive(Default)]
pub struct Sighted(Mutex<HashMap<String, (Instant, Records)>>);

impl Sighted {
    pub fn note(&self, zone: &str, records: &Records) {
        let mut lists = self.0.lock();
        lists.retain(|_, (at, _)| at.elapsed() < KEPT_FOR);
        lists.insert(zone.to_owned(), (Instant::now(), Arc::clone(records)));
    }

    pub fn forget(&self, zone: &str) {
        self.0.lock().remove(zone);
    }

    pub fn list_with(
        &self,
        zone: &str,
        is_it: impl Fn(&ResourceRecordSet) -> bool,
    ) -> Option<Records> {
        let (at, records) = self.0.lock().get(zone).cloned()?;
        (at.elapsed() < KEPT_FOR && records.iter().any(is_it)).then_some(records)
    }
}

#[cfg(test)]
mod tests {
    use aws_sdk_route53::types::RrType;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_old_list_speaks_only_for_what_it_has_and_only_until_a_change() {
        let record = ResourceRecordSet::builder().name("a.").r#type(RrType::A);
        let (sighted, records) = (Sighted::default(), Arc::from([record.build().unwrap()]));
        let has = |zone, name| sighted.list_with(zone, |it| it.name == name).is_some();
        sighted.note("Z1", &records);
        sighted.note("Z2", &records);
        tokio::time::advance(KEPT_FOR / 2).await;
        assert!(has("Z1", "a.") && !has("Z1", "b.") && !has("Z3", "a."));

        sighted.forget("Z1");
        assert!(!has("Z1", "a.") && has("Z2", "a."));
        tokio::time::advance(KEPT_FOR / 2).await;
        assert!(!has("Z2", "a."));
    }
}
