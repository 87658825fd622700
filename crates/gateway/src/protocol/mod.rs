//! JSON-RPC and MCP as they are on the wire. Nothing here applies a rule of the operator's.

pub(crate) mod mcp;
mod pager;
mod recording;
mod replay;
mod wire;

pub(crate) use pager::{Next, Pager};
pub(crate) use recording::Recorder;
pub use recording::Recording;
pub(crate) use replay::ReplayedRequests;
#[cfg(any(test, fuzzing))]
pub(crate) use wire::fuzz;
pub(crate) use wire::{Call, Id, Incoming, Message, Method, Noise, Reader, Reply, code, has_disguised_key};
