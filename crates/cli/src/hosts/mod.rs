//! Knows where each MCP host keeps its config, and reads the servers in it.
//!
//! [`discover`] or [`Location::named`] gives a file, [`Location::read`] its entries, and
//! [`CommandKind::of`] what an entry's command does. Entries hold secrets: print none of their values.

mod command;
mod document;
mod entry;
#[cfg(test)]
pub mod fuzz;
mod json;
mod location;
mod node;
mod package;
mod places;
mod repository;
mod runner;
mod search;
mod table;
mod values;
mod yaml;

pub use command::{CommandKind, find_program};
pub use document::{Document, Syntax};
pub use entry::{Entry, Local, Server, URL_KEYS};
pub use location::{
    Location, Scope, discover, discover_around, discover_below, project_configs, user_configs,
};
pub use mcp_verify_policy::secrets::is_secret_name;
pub use node::{Member, Node};
pub use package::Package;
pub use repository::Repository;
pub use runner::{Registry, Role, Runner, split_packages};
pub use values::{expand, has_placeholder, is_proxy_name, without_placeholders};
pub use yaml::parse as parse_yaml;
