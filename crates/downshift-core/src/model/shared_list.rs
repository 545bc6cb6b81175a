//! A list that objects share until one of them changes it.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

/// The machines of a pool have the same labels, annotations and finalizers, which would otherwise be
/// half of a fleet's memory.
#[derive(Debug, Clone)]
pub struct SharedList<T>(Option<Arc<Vec<T>>>);

impl<T: PartialEq> SharedList<T> {
    pub(super) fn share_with(&mut self, other: &Self) {
        if self == other {
            self.0.clone_from(&other.0);
        }
    }
}

impl<T> Default for SharedList<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: PartialEq> PartialEq for SharedList<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T> Deref for SharedList<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        self.0.as_deref().unwrap_or(const { &Vec::new() })
    }
}

impl<T: Clone> DerefMut for SharedList<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        Arc::make_mut(self.0.get_or_insert_default())
    }
}

impl<T> FromIterator<T> for SharedList<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut items = Vec::from_iter(items);
        items.shrink_to_fit();
        Self((!items.is_empty()).then(|| Arc::new(items)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_lists_are_stored_once_and_an_edit_reaches_only_one() {
        let [first, mut same, mut other] = [1, 1, 2].map(|it| SharedList::from_iter([it]));
        same.share_with(&first);
        other.share_with(&first);
        assert_eq!(same.as_ptr(), first.as_ptr());
        same.push(3);
        assert_eq!(
            (&*first, &*same, &*other),
            (&vec![1], &vec![1, 3], &vec![2])
        );
    }
}
