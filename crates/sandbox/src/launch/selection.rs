//! Decides whether a launch may go ahead with the layers that this machine has.

use std::collections::BTreeMap;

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

    /// Drops a layer, and any that needs it. The first reason that was given for each is kept.
    pub fn remove(&mut self, layer: Layer, why: String) {
        self.0.entry(layer).or_insert(why);
        // Only a private root can show the seal at the tool's path.
        if layer == Layer::Namespaces {
            self.0.entry(Layer::Seal).or_insert_with(|| "it needs namespaces".into());
        }
        if !self.has(Layer::Namespaces) && !self.has(Layer::Landlock) {
            self.0.entry(Layer::Copy).or_insert_with(|| "it needs landlock or namespaces".into());
        }
    }

    pub fn has(&self, layer: Layer) -> bool {
        !self.0.contains_key(&layer)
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
        let is_used = |layer: &Layer| self.has(*layer) && !(*layer == Layer::Copy && self.has(Layer::Seal));
        let layers: Vec<_> = Layer::ALL.iter().copied().filter(is_used).collect();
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
