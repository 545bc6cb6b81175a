//! A restore brings a control plane back before its HostedCluster. That is not the record's to remove.
//!
//! A `View` leaves out what was made after downshift saw the HostedCluster gone. But if nobody was
//! looking, that time is unknown or comes after the restore, so work that nobody asked for by name
//! goes by when the deletion began.

use downshift_core::ledger::Record;
use downshift_core::model::Layer;
use downshift_core::view::View;

pub fn is_under_way(view: &View, record: Option<&Record>) -> bool {
    let Some(record) = record.filter(|_| view.hosted_cluster.is_none()) else {
        return false;
    };
    let tops = [Layer::NodePool, Layer::CapiCluster, Layer::ControlPlane];
    view.objects()
        .any(|object| tops.contains(&object.layer()) && record.predates(object))
}
