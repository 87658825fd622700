//! The harness. A test makes a [`Lab`], installs a tool in it and asserts on an [`Outcome`]:
//!
//! ```text
//! let lab = Lab::new();
//! lab.tool("echo").shell("echo hello").install();
//! lab.run("exec echo").succeeds().prints("hello");
//! ```

mod client;
mod envelope;
#[cfg(target_os = "linux")]
pub mod floor;
mod http;
pub mod installs;
mod lab;
mod modes;
pub mod osv;
mod outcome;
mod process;
mod rpc;
pub mod sdk;
pub mod sigstore_data;
mod tool;

pub use client::{Client, Era, Sdk, call, get_prompt, list, read_resource, text_of};
pub use envelope::Envelope;
pub use http::HttpServer;
pub use lab::{Lab, NOBODY, is_root, quoted};
pub use modes::Mode;
pub use outcome::Outcome;
pub use process::{Launch, Running};
pub use rpc::Rpc;
pub use tool::Tool;
