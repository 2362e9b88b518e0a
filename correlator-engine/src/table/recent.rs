//! Short lists that keep only their latest items.

use smallvec::{Array, SmallVec};

/// Appends an item, and drops the oldest at `cap`.
pub fn push_recent<A: Array>(list: &mut SmallVec<A>, cap: usize, item: A::Item) {
    if list.len() >= cap {
        list.remove(0);
    }
    list.push(item);
}
