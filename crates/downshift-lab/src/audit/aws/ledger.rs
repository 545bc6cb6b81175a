//! Whether the ledger accounts for a resource. Its ids are ARNs, and all text here is in lower case.

use crate::audit::Case;
use crate::audit::releases::{Release, mentions};
use crate::aws::{AwsKind, AwsPurpose, AwsResource};
use crate::cluster::Built;
use crate::kube::{Kind, Record};
use crate::names::HYPERSHIFT_FINALIZER;

/// By its own id, by that of what holds it, or by a search for its cluster's resources.
pub fn lists(leaks: &[String], cluster: &Built, resource: &AwsResource) -> bool {
    let infra_id = cluster.layout.infra_id.to_lowercase();
    leaks.iter().any(|leak| {
        let leak = leak.replace(r"\052", "*");
        let leak = leak.trim_end_matches('.');
        let ends_in = |id: &str| {
            let rest = leak.strip_suffix(&id.to_lowercase());
            rest.is_some_and(|rest| rest.is_empty() || rest.ends_with(['/', ':']))
        };
        // A provider's ARN ends in the infraID too.
        let is_search = ends_in(&infra_id) && !leak.contains(":oidc-provider/");
        let finds_it = !leak.contains(":tagged-instances/") || resource.kind == AwsKind::Instance;
        // A rule goes with the balancer that it lets in, which is listed or else a finding itself.
        resource.kind == AwsKind::Rule
            || (resource.parent.iter().chain([&resource.id])).any(|id| ends_in(id))
            || is_search && finds_it
    })
}

/// What a released finalizer guarded besides the cluster's assets, and that neither had gone nor
/// was in the ledger.
pub fn unaccounted<'a>(
    case: &Case,
    ledger: &[Record],
    cluster: &'a Built,
    release: &Release,
) -> Vec<&'a AwsResource> {
    let layout = &cluster.layout;
    let ends_cleanup = release.finalizer == HYPERSHIFT_FINALIZER
        && release.target.kind == Kind::HOSTED_CONTROL_PLANE
        && case.opted_in(cluster);
    let is_guarded = |it: &&AwsResource| match it.purpose {
        AwsPurpose::Guest => ends_cleanup && !matches!(it.kind, AwsKind::Rule | AwsKind::Object),
        AwsPurpose::Data | AwsPurpose::Retained => ends_cleanup,
        _ => {
            it.is_behind(&release.finalizer, &release.target.name)
                && layout.assets.iter().all(|asset| asset.id != it.id)
        }
    };
    let is_recorded = |it: &AwsResource| {
        let ids = [it.id.to_lowercase(), format!("/{}", layout.infra_id)];
        let mut texts =
            (ledger.iter()).filter_map(|record| record.before(release.revision)?.text.as_deref());
        texts.any(|text| ids.iter().any(|id| mentions(text, id)))
    };
    let mut left: Vec<_> = layout.aws.resources.iter().filter(is_guarded).collect();
    left.retain(|it| !is_recorded(it));
    if left.is_empty() {
        return left;
    }
    let aims = case.aws.aims();
    left.retain(|it| {
        let by_product = aims.iter().filter_map(|aim| aim.hit(&it.id));
        let by_stand_in = case.aws.condition(&it.id).removed_by_lab();
        !(by_product.chain(by_stand_in)).any(|time| time <= release.time)
    });
    left
}
