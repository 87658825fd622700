//! What the launcher and the back ends share on any Unix: the raw process calls, the [`Plan`] of a launch,
//! the socket on which forked processes report, and the tool's own folders.

pub mod folders;
mod plan;
pub mod scratch;
pub mod setup;
mod sys;

pub use plan::*;
pub use sys::*;
