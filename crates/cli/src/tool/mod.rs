//! A configured tool: the trust that it must meet, its grants, its rules and its pinned definitions.

pub mod baseline;
pub mod compile_cache;
pub mod credentials;
pub mod floor;
#[cfg(test)]
pub mod fuzz;
pub mod grants;
pub mod local;
pub mod personal;
pub mod pinning;
pub mod profile;
pub mod protected;
pub mod remote;
pub mod report;
pub mod revocations;
pub mod rules;
pub mod saved_files;
pub mod surface;
