use std::fmt;
use std::str::FromStr;

use sha2::{Digest as _, Sha256};

use crate::Error;
use crate::error::{excerpt, invalid, serde_as_text};

/// A SHA-256 digest. It is written as lower-case hex, and read in either case, with or without
/// a `sha256:` prefix.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub(crate) [u8; 32]);

impl Digest {
    /// The digest of some bytes.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    pub(crate) fn finish(hasher: Sha256) -> Self {
        Self(hasher.finalize().into())
    }

    pub(crate) fn hex(&self) -> [u8; 64] {
        let mut text = [0; 64];
        base16ct::lower::encode(&self.0, &mut text).expect("64 digits hold 32 bytes");
        text
    }
}

impl FromStr for Digest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (digits, mut bytes) = (text.strip_prefix("sha256:").unwrap_or(text), [0; 32]);
        if digits.len() != 64 || base16ct::mixed::decode(digits, &mut bytes).is_err() {
            return Err(invalid!("{} is not a SHA-256 digest of 64 hex digits", excerpt(text)));
        }
        Ok(Self(bytes))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(str::from_utf8(&self.hex()).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

serde_as_text!(Digest);
