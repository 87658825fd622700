//! Signing a release, and showing what it holds.

pub mod diff;
pub mod keys;
pub mod review;
pub mod sbom;
pub mod signer;
pub mod signing;
pub mod summary;
