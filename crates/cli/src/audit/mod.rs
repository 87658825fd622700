//! Reports what MCP code is on this machine, and what is wrong with it. Nothing here starts a server or
//! uses the network. [`audit`] is the entry point.

mod definitions;
mod finding;
mod flows;
mod grants;
mod hints;
mod hosts;
mod permissions;
mod report;
mod secrets;
mod targets;
mod text;
mod tool;
mod tool_list;
mod tree;
mod waivers;

use finding::Finding;
pub use report::Report;
use report::Subject;
pub use targets::{CONFIG_INVALID, Targets, audit};
