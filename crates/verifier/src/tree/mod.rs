//! Lists a tree on disk and hashes its files.

mod exclusions;
mod listing;
mod reader;

pub(crate) use exclusions::Exclusions;
pub(crate) use listing::{Listing, Node};
pub use reader::Inspector;
pub(crate) use reader::{OpenFile, in_parallel, link_target};
