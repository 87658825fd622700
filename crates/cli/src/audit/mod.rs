//! Reports on this machine. [`audit()`] finds what is wrong with its MCP code, and the public modules report on
//! its sandbox and its log. Nothing here starts a server or uses the network.

mod advisories;
mod behaviour;
pub mod check;
mod definitions;
pub mod doctor;
mod floor;
mod flows;
mod grants;
mod hosts;
pub mod log_stats;
pub mod missing_routes;
mod permissions;
mod report;
pub mod sarif;
mod secrets;
mod targets;
mod text;
mod tool;
mod tool_list;
mod tree;
mod waivers;

#[cfg(test)]
pub use hosts::fuzz;
use report::Finding;
pub use report::{Report, Subject};
pub use targets::{CONFIG_INVALID, Targets, audit};
