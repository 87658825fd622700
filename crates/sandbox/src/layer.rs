use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Error, Profile, backend};

/// One kind of confinement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Layer {
    /// Resource limits.
    Rlimits,
    /// Only granted paths can be read or written.
    Landlock,
    /// No dangerous system call, and no socket that was not granted.
    Seccomp,
    /// Private mounts, processes, network and IPC.
    Namespaces,
    /// The tool runs from a read-only copy of the bytes that were hashed.
    Seal,
}

impl Layer {
    /// Every layer.
    pub const ALL: &[Self] = &[Self::Rlimits, Self::Landlock, Self::Seccomp, Self::Namespaces, Self::Seal];

    /// Whether a launch without it is refused unless it is waived.
    pub fn is_floor(self) -> bool {
        self < Self::Namespaces
    }

    /// Finds out whether it works on this machine by launching a shell under it, and says what was found.
    pub fn probe(self) -> Result<String, String> {
        let profile = Profile::new("probe", "/".into(), "/".into());
        if let Some((_, why)) =
            backend::known_absent(&profile).into_iter().find(|(absent, _)| *absent == self)
        {
            return Err(why);
        }
        match self {
            Self::Seal => {
                Self::Namespaces.probe().map_err(|_| "it needs namespaces")?;
                crate::seal::Seal::new(mcp_verify_verifier::Kind::Tree).map_err(|cause| cause.to_string())?;
            }
            _ => crate::os::probe(self)?,
        }
        Ok(match (self, backend::landlock_abi(&profile)) {
            (Self::Landlock, Ok(abi)) => format!("in use at ABI {abi}"),
            _ => "in use".into(),
        })
    }
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The layers that a launch will do without, and why.
pub(crate) struct Selection(BTreeMap<Layer, String>);

impl Selection {
    pub fn new(profile: &Profile) -> Self {
        let mut selection = Self(profile.waive.iter().map(|layer| (*layer, "it is waived".into())).collect());
        if profile.waive.contains(&Layer::Namespaces) {
            selection.lose(Layer::Seal, "it needs namespaces".into());
        }
        selection
    }

    pub fn lose(&mut self, layer: Layer, why: String) {
        self.0.entry(layer).or_insert(why);
        if layer == Layer::Namespaces {
            self.lose(Layer::Seal, "it needs namespaces".into());
        }
    }

    /// The layers that are left, if the profile allows a launch with only those.
    pub fn accept(&self, profile: &Profile) -> Result<Vec<Layer>, Error> {
        for (layer, why) in &self.0 {
            let fix = match profile.require.contains(layer) {
                true => "it is in `require`".into(),
                false if layer.is_floor() && !profile.waive.contains(layer) => {
                    format!("to launch without it, set waive = [\"{layer}\"]")
                }
                false => continue,
            };
            return Err(Error::Unsafe(format!(
                "the {layer} layer is not available ({why}); {fix}; see `mcp-verify doctor`"
            )));
        }
        let layers: Vec<_> = Layer::ALL.iter().copied().filter(|layer| !self.0.contains_key(layer)).collect();
        if !profile.network.is_empty()
            && !layers.contains(&Layer::Seccomp)
            && !layers.contains(&Layer::Namespaces)
        {
            return Err(Error::Unsafe(
                "without seccomp or namespaces the whole network is open, so `network` cannot be enforced; \
                 remove it to accept that"
                    .into(),
            ));
        }
        Ok(layers)
    }

    pub fn absent(self) -> Vec<(Layer, String)> {
        self.0.into_iter().collect()
    }
}
