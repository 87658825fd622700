//! Threads, pipes and processes. This module turns what happens into the session's inputs, and performs
//! the session's effects. It makes no decision about a message.

mod capture;
mod connection;
mod effects;
mod filter;
mod gateway;
mod host_output;
mod outbox;
mod questions;
mod refuse;
mod stamp;

pub use capture::capture_all;
pub use connection::{Connection, Pipes, Process, SandboxEvents, Server};
pub use filter::filter;
pub use gateway::Gateway;
pub use questions::Questions;
pub use refuse::refuse;
pub use stamp::Stamp;
