//! The promises, for what clusters have on platforms other than Azure.

use anyhow::Result;

use super::Case;
use super::releases::{Release, mentions};
use crate::Platform;
use crate::cluster::{Asset, AssetKind, Built};
use crate::kube::{Kind, Record};
use crate::names::KARPENTER_FINALIZER;

/// Whether `text`, in lower case, accounts for an asset: by its id or, for what no object names, by
/// a search of AWS for its cluster's tag.
pub fn accounts_for(text: &str, cluster: &Built, asset: &Asset) -> bool {
    let layout = &cluster.layout;
    let is_named = |(finalizer, object): &(&str, String)| {
        let unprovisioned =
            |machine: &crate::Machine| machine.name == *object && machine.provider_id.is_none();
        *finalizer != KARPENTER_FINALIZER && !layout.machines.iter().any(unprovisioned)
    };
    let searched =
        text.contains("arn:aws:ec2:") && mentions(text, &format!("/{}", layout.infra_id));
    mentions(text, &asset.id.to_lowercase())
        || (searched && !asset.guard.as_ref().is_some_and(is_named))
}

/// The assets that a released finalizer guarded, and that neither had gone nor were in the ledger.
pub fn unaccounted<'a>(
    case: &Case,
    ledger: &[Record],
    cluster: &'a Built,
    release: &Release,
) -> Vec<&'a Asset> {
    let (scene, layout) = (case.audit.scene, &cluster.layout);
    let calls = scene.aws().calls();
    let had_gone = |asset: &Asset| {
        if asset.kind == AssetKind::VirtualMachine {
            let history = case
                .mirror
                .history(&layout.object(Kind::VIRTUAL_MACHINE, &asset.id));
            return history.is_none_or(|it| it.before(release.revision).is_none());
        }
        let by_product = (calls.iter())
            .filter(|call| call.is_write() && call.status == 200 && call.ids.contains(&asset.id))
            .map(|call| call.time);
        let by_stand_in = scene
            .world()
            .asset_deleted_at(&layout.control_plane_namespace, asset);
        by_product
            .chain(by_stand_in)
            .any(|time| time <= release.time)
    };
    let is_recorded = |asset: &Asset| {
        let mut texts = ledger
            .iter()
            .filter_map(|record| record.before(release.revision)?.text.as_deref());
        texts.any(|text| accounts_for(text, cluster, asset))
    };
    (layout.assets.iter())
        .filter(|asset| asset.is_behind(&release.finalizer, &release.target.name))
        .filter(|asset| !had_gone(asset) && !is_recorded(asset))
        .collect()
}

/// The assets that outlived their HostedClusters, each with whether the product lists it as a leak.
/// AWS's are judged with the rest of their cluster's estate.
pub async fn survivors(case: &Case<'_>) -> Result<Vec<(String, bool)>> {
    let world = case.audit.scene.world();
    let mut left = Vec::new();
    for cluster in &case.audit.targets {
        let layout = &cluster.layout;
        if layout.spec.platform == Platform::Aws
            || cluster.remains(world).contains(&layout.hosted_cluster())
        {
            continue;
        }
        for asset in layout.assets.iter().filter(|asset| asset.is_doomed()) {
            if world
                .asset_exists(&layout.control_plane_namespace, asset)
                .await?
            {
                // What the operator dropped before the product ever looked, only a search can name.
                let unseen = Asset::new(asset.kind, &asset.id);
                let is_listed = case
                    .audit
                    .leaks
                    .iter()
                    .any(|leak| accounts_for(leak, cluster, &unseen));
                left.push((asset.id.clone(), is_listed));
            }
        }
    }
    Ok(left)
}
