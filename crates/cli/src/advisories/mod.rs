//! Known malware and vulnerabilities, from OSV records on this machine.
//!
//! [`Database::read`] reads a folder or a zip of records, and [`LocalCopy`] holds the ones that [`refresh()`]
//! fetched. A refresh downloads whole dumps, so no package's name leaves the machine.

mod cvss;
mod database;
mod files;
#[cfg(test)]
pub mod fuzz;
mod local_copy;
mod malware;
mod matching;
mod range;
mod record;
mod refresh;
mod releases;
mod version;

pub use database::{Coverage, Database};
pub use local_copy::LocalCopy;
pub use malware::{pip_constraints, refuse_malware, refuse_malware_in};
pub use matching::Match;
pub use refresh::{Origin, PUBLIC_DUMPS, refresh};
pub use releases::{Release, releases};

/// The code of the finding that the records lack an ecosystem. A waiver of it also applies to installs.
pub const INCOMPLETE: &str = "advisories-incomplete";
