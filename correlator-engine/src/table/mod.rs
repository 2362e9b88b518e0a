//! The containers for whatever observed processes can make more of.
//!
//! A [`Slab`] keeps values behind [`Handle`]s, and a [`Table`] is a slab with keys. Each has a [`Limit`], and
//! a [`Ledger`] counts what they give up. An [`Index`] and an [`Attached`] only point into a slab, and so
//! are bounded by it.

mod attached;
mod forgotten;
mod index;
mod keyed;
mod ledger;
mod only;
mod queue;
mod recent;
mod slab;
#[cfg(test)]
mod tests;

pub use attached::Attached;
pub use forgotten::Forgotten;
pub use index::{Index, Links};
pub use keyed::Table;
pub use ledger::{Counter, Evictions, Ledger, Limit};
pub use only::only;
pub use recent::push_recent;
pub use slab::{Handle, Slab};
