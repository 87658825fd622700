//! A hostile tool in every mode. Each case first succeeds unconfined, against what the test made.

mod autorun;
mod explain;
mod files;
mod grants;
mod ipc;
mod modes;
mod ordinary;
mod processes;
mod replaced;
mod session;
mod sockets;
mod temporary;
mod trial;
