//! Decides whether a launch may go ahead with the layers that this machine has.

use std::collections::BTreeMap;

use crate::seal::Seal;
use crate::{Error, Layer, Profile, backend};

/// The layers that a launch will do without, each with the reason.
pub struct Selection(pub BTreeMap<Layer, String>);

impl Selection {
    pub fn new(profile: &Profile) -> Self {
        let waived = profile.waive.iter().map(|layer| (*layer, "it is waived".to_owned()));
        let mut selection = Self(waived.clone().collect());
        waived.chain(backend::known_absent(profile)).for_each(|(layer, why)| selection.remove(layer, why));
        selection
    }

    /// Drops a layer, and the seal if that needs it. The first reason that was given for each is kept.
    pub fn remove(&mut self, layer: Layer, why: String) {
        self.0.entry(layer).or_insert(why);
        if Seal::NEEDS.contains(&layer) {
            self.remove(Layer::Seal, format!("it needs {layer}"));
        }
    }

    /// Returns the layers that are left, if the profile allows a launch with only those.
    pub fn accept(&self, profile: &Profile) -> Result<Vec<Layer>, Error> {
        for (layer, why) in &self.0 {
            let fix = match profile.require.contains(layer) {
                true => "it is in `require`".into(),
                false if layer.is_required() && !profile.waive.contains(layer) => {
                    format!("to launch without it, set waive = [\"{layer}\"]")
                }
                false => continue,
            };
            return Err(Error::Unsafe(format!(
                "the {layer} layer is not available ({why}); {fix}; see `mcp-verify doctor`"
            )));
        }
        let layers: Vec<_> = Layer::ALL.iter().copied().filter(|layer| !self.0.contains_key(layer)).collect();
        if !profile.network.is_empty() && !layers.iter().any(|layer| layer.confines_network()) {
            return Err(Error::Unsafe(
                "without seccomp or namespaces the whole network is open, so `network` cannot be enforced; \
                 remove it to accept that"
                    .into(),
            ));
        }
        Ok(layers)
    }
}
