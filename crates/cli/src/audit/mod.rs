//! What MCP code is on this machine, and what is wrong with it. Nothing here starts a server,
//! uses the network or writes to the log.

mod commands;
mod definitions;
mod finding;
mod flows;
mod grants;
mod hints;
mod hosts;
mod machine;
mod report;
mod runners;
mod secrets;
mod text;
mod tool;
mod tool_list;
mod tree;
mod waivers;

use finding::Finding;
pub use machine::{CONFIG_INVALID, Targets, audit};
pub use report::Report;
use report::Subject;
