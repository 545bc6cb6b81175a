//! In words, what proves a resource to be its cluster's.

use crate::resource::Resource;

impl Resource {
    /// The proof that an adapter makes before it deletes one of this type.
    pub fn grounds(&self) -> &'static str {
        "it was proved to be the cluster's"
    }
}
