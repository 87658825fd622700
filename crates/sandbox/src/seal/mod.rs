//! The copy of a tool that a launch runs: the bytes that were hashed, where the tool cannot change them.

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod linux;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod tmpfs;

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub use none::{Seal, TmpfsMaker};
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub use {linux::Seal, tmpfs::TmpfsMaker};

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod none {
    use std::io;

    use mcp_verify_verifier::{Entry, Kind, Manifest};

    /// No seal can be made on this system.
    pub enum Seal {}

    pub enum TmpfsMaker {}

    impl TmpfsMaker {
        pub fn start() -> io::Result<Self> {
            Err(io::Error::other(crate::backend::UNSUPPORTED))
        }
    }

    impl Seal {
        pub fn in_memory(maker: TmpfsMaker, _: Kind) -> io::Result<Self> {
            match maker {}
        }

        pub fn on_disk(_: &crate::Profile, _: Kind) -> io::Result<Self> {
            Err(io::Error::other(crate::backend::UNSUPPORTED))
        }

        pub fn lay_out(&self, _: &Manifest) -> io::Result<()> {
            match *self {}
        }

        pub fn create(&self, _: &Entry) -> io::Result<std::fs::File> {
            match *self {}
        }

        pub fn add_node_cache(&self, _: &str, _: &[(&str, &[u8])]) -> io::Result<()> {
            match *self {}
        }

        #[cfg(unix)]
        pub fn mount(&self) -> Option<std::os::fd::BorrowedFd<'_>> {
            match *self {}
        }

        #[cfg(unix)]
        pub fn into_disk(
            self,
            _: &crate::Profile,
            _: &mcp_verify_verifier::VerifiedTool,
        ) -> io::Result<crate::process::copy::DiskCopy> {
            match self {}
        }
    }
}
