//! The sealed copy of a tool: the bytes that were hashed, in a place where nothing can change them.
//! Each kind of seal states the layers that it `NEEDS`.

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod tmpfs;

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub use none::Seal;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub use tmpfs::Seal;

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod none {
    use std::io;

    use mcp_verify_verifier::{Entry, Kind, Manifest};

    /// No seal can be made on this system.
    pub enum Seal {}

    impl Seal {
        pub const NEEDS: &[crate::Layer] = &[];

        pub fn new(_: Kind) -> io::Result<Self> {
            Err(io::Error::other(crate::backend::UNSUPPORTED))
        }

        pub fn lay_out(&self, _: &Manifest) -> io::Result<()> {
            match *self {}
        }

        pub fn create(&self, _: &Entry) -> io::Result<std::fs::File> {
            match *self {}
        }

        #[cfg(unix)]
        pub fn mount(&self) -> std::os::fd::BorrowedFd<'_> {
            match *self {}
        }
    }
}
