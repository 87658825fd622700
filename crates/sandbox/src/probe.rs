//! Finds out which layers work on this machine.

use crate::seal::{Seal, TmpfsMaker};
use crate::{Layer, Profile, backend};

impl Layer {
    /// Launches a shell under this layer alone, and describes the result.
    pub fn probe(self) -> Result<String, String> {
        let profile = Profile::new("probe", "/".into(), "/".into());
        if let Some((_, why)) = backend::known_absent(&profile).find(|(absent, _)| *absent == self) {
            return Err(why);
        }
        if self == Self::Copy {
            Self::Landlock.probe().or_else(|_| Self::Namespaces.probe()).map_err(|_| "it needs landlock")?;
            return Ok("in use where the seal is not".into());
        } else if self == Self::Seal {
            Self::Namespaces.probe().map_err(|_| "it needs namespaces")?;
            TmpfsMaker::start()
                .and_then(|maker| Seal::in_memory(maker, mcp_verify_verifier::Kind::Tree))
                .map_err(|cause| cause.to_string())?;
        } else {
            #[cfg(unix)]
            crate::launch::probe(self)?;
        }
        Ok(match (self, backend::landlock_abi(&profile)) {
            (Self::Landlock, Ok(abi)) => format!("in use at ABI {abi}"),
            _ => "in use".into(),
        })
    }
}
