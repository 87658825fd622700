//! JSON-RPC over lines.
//!
//! No byte is passed through: every message is parsed, judged, and written again from what was
//! parsed. So a duplicate key, a stray carriage return or a batch cannot show the other side
//! anything that was not inspected.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod json;
mod message;
mod method;
mod noise;
mod reader;
mod skim;

pub(crate) use message::{Call, Id, Message, Reply, code, has_disguised_key};
pub(crate) use method::Method;
pub(crate) use noise::Noise;
pub(crate) use reader::{Incoming, Reader};
