//! Signs releases, and shows a reviewer what one holds and how two differ.

pub mod diff;
pub mod fetch;
pub mod keys;
pub mod named;
pub mod packaged;
pub mod review;
pub mod sbom;
pub mod signer;
pub mod signing;
pub mod summary;
