//! The tags that keep a cloud resource, or a whole group, from every deletion.

const ANY_VALUE: &str = "DO-NOT-DELETE";
/// Upstream's. Where a tag's name may hold no `/`, it is written with `_`.
const WHEN_TRUE: [&str; 2] = [
    "hypershift.openshift.io/do-not-delete",
    "hypershift.openshift.io_do-not-delete",
];

/// The name of the protecting tag that a resource has. `tag` looks up its tags' values.
pub fn tag_on<'t>(tag: impl Fn(&str) -> Option<&'t str>) -> Option<&'static str> {
    let is_true = |key: &&str| tag(key).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    (tag(ANY_VALUE).map(|_| ANY_VALUE)).or_else(|| WHEN_TRUE.into_iter().find(is_true))
}
