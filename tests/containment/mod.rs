//! A hostile tool in every mode. Each case first succeeds unconfined, against what the test made.

mod autorun;
mod data_folder;
mod explain;
mod files;
mod grants;
mod home;
mod ipc;
mod modes;
mod ordinary;
mod processes;
mod programs;
mod replaced;
mod session;
mod sockets;
mod temporary;
mod trial;
mod working;
