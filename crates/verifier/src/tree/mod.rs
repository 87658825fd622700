//! Lists a tree on disk and hashes its files.

mod exclusions;
mod inspector;
mod listing;
mod reader;

pub(crate) use exclusions::Exclusions;
pub use inspector::Inspector;
pub(crate) use listing::{Listing, Node};
pub(crate) use reader::{OpenFile, in_parallel, link_target};
