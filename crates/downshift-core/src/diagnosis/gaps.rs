//! Names what a diagnosis had to do without.

use std::collections::BTreeMap;

use crate::model::{Kind, Layer};
use crate::view::View;

/// The reason for a dump's partial coverage of a kind, where nothing in it is damaged.
pub const UNLISTED: &str = "the dump does not list them all";

/// The gaps among the objects that name cloud resources. While there is one, nobody can say what a
/// deletion would leave.
pub fn unseen_guards(view: &View) -> Vec<String> {
    use Layer::*;
    let guards = |kind: &Kind| {
        matches!(
            kind.layer,
            ProviderMachine | ControlPlane | PlatformService | PrivateLink
        )
    };
    let mut gaps = describe(view, |kind| {
        guards(kind) || matches!(kind.layer, HostedCluster | NodePool)
    });
    // Some of a kind serve a diagnosis, but do not show that there are no more.
    let partial = view.gaps().filter(|(kind, why)| {
        *why == UNLISTED && guards(kind) && kind.layer != ControlPlane && is_shown(view, kind)
    });
    let partial = Vec::from_iter(partial.map(|(kind, _)| &*kind.name));
    if !partial.is_empty() {
        gaps.push(format!("the dump may not have every {}", either(&partial)));
    }
    gaps
}

fn is_shown(view: &View, kind: &Kind) -> bool {
    view.objects().any(|object| object.kind == *kind)
}

pub(super) fn describe(view: &View, matters: impl Fn(&Kind) -> bool) -> Vec<String> {
    let (name, namespace) = (&view.cluster.name, &view.namespace_name);
    let is_public = view.cluster.location.is_public();
    let (mut gaps, mut missing) = (Vec::new(), Vec::new());
    let mut unreadable: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (kind, why) in view.gaps().filter(|(kind, _)| matters(kind)) {
        match kind.layer {
            _ if why != UNLISTED => unreadable.entry(why).or_default().push(&*kind.name),
            _ if is_shown(view, kind) => {}
            Layer::PrivateLink if is_public => {}
            Layer::HostedCluster => gaps.push(format!("the dump has no {kind} {name}")),
            Layer::NodePool => gaps.push(format!("the dump has no {kind} of {name}")),
            Layer::Namespace => gaps.push(format!("the dump has no {kind} {namespace}")),
            _ => missing.push(&*kind.name),
        }
    }
    if !missing.is_empty() {
        let kinds = either(&missing);
        gaps.push(format!("the dump has no {kinds} in {namespace}"));
    }
    for (why, kinds) in unreadable {
        gaps.push(format!("cannot see every {}: {why}", either(&kinds)));
    }
    gaps
}

fn either(words: &[&str]) -> String {
    match words {
        [others @ .., last] if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        _ => words.concat(),
    }
}
