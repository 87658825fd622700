//! `run` and the guard: against real servers, and against one that says whatever a test scripts.

mod answers;
mod arguments;
mod conformance;
mod contracts;
mod flow;
mod framing;
mod honest;
mod logging;
mod output;
mod pins;
mod server_requests;
mod smuggling;
mod stage;
mod tasks;
mod write_back;
