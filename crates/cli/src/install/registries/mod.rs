//! Knows the npm registries and Python indexes that the person has configured, and reads metadata from them.

mod client;
#[cfg(test)]
pub mod fuzz;
pub mod netrc;
mod npm;
pub mod npmrc;
mod project_page;
mod python;

pub use client::{Client, Incomplete, Refused};
pub use npm::Npm;
pub use project_page::File;
pub use python::{Python, PythonIndex, PythonInstaller};
