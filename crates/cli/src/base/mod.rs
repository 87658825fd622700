//! The home folder, the terminal and other plumbing that knows nothing of tools.

pub mod home;
pub mod package;
pub mod sarif;
pub mod status;
pub mod terminal;
pub mod text_file;
pub mod when;
pub mod writers;
