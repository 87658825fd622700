//! The definitions that a server may show: signed, approved, or waiting for approval.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use mcp_verify_policy::contract::Schema;
use mcp_verify_policy::secrets::KnownSecrets;
use mcp_verify_policy::surface::{Surface, item_key, variant_key};
use mcp_verify_verifier::{Digest, Pin, files};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::home::Home;
use crate::base::terminal::count;
use crate::tool::rules::known_secrets;

/// Definitions by their key, such as `tool:read_file`.
pub type Definitions = BTreeMap<String, Value>;

/// A server can make us store at most this much for review.
const WITHHELD_MIB: u64 = 1;

/// Counts definitions by kind, as in `instructions, 14 tools, 1 prompt`.
pub fn summary(definitions: &Definitions) -> String {
    let of_kind = |kind: &str| {
        let total = definitions.keys().filter(|key| key.starts_with(&format!("{kind}:"))).count();
        (total > 0 || kind == "tool").then(|| count(total, kind))
    };
    let instructions = definitions.contains_key("instructions").then(|| "instructions".to_owned());
    let kinds = ["tool", "prompt", "template"].into_iter().filter_map(of_kind);
    Vec::from_iter(instructions.into_iter().chain(kinds)).join(", ")
}

/// Gives a warning for each schema that the guard cannot use, and for which it will block the tool.
pub fn unusable_schemas(server: &str, definitions: &Definitions) -> Vec<String> {
    let mut warnings = Vec::new();
    for (key, definition) in definitions {
        let Some(tool) = item_key(key).strip_prefix("tool:") else { continue };
        for side in ["input", "output"] {
            let schema = &definition[format!("{side}Schema")];
            if let Some(Err(why)) = (!schema.is_null()).then(|| Schema::compile(schema, false)) {
                let tool = toml_edit::Key::new(tool);
                warnings.push(format!(
                    "the {side}Schema of {key} cannot be used, so the tool is blocked: {why}. To replace it with \
                     your own, set contracts.{tool}.{side} = \"FILE\" under [tools.{server}.guard]"
                ));
            }
        }
    }
    warnings
}

/// Fails if a definition repeats a passed variable's value, since manifests and locks are shared.
pub fn ensure_no_secret(
    shown: &Definitions,
    passed: impl IntoIterator<Item = (String, String)>,
) -> Result<()> {
    let json = serde_json::to_string(shown)?;
    for (name, value) in passed {
        ensure!(
            !known_secrets([(name.clone(), value)]).is_in(&json),
            "the server shows the value of {name} in its definitions, which would be written to the manifest or \
             the lock; if it is no secret, set it in `env`"
        );
    }
    Ok(())
}

/// The definitions that were reviewed for one manifest: those signed in it, and those approved in the lock.
#[derive(Default)]
pub struct Reviewed {
    signed: Option<Definitions>,
    approved: Definitions,
}

impl Reviewed {
    pub fn new(signed: Option<&Definitions>, pin: Option<&Pin>) -> Result<Self> {
        let parse = |(key, json): (&String, &String)| {
            let definition = serde_json::from_str(json)
                .with_context(|| format!("the lock's approval of {key} is not JSON"))?;
            Ok((key.clone(), definition))
        };
        Ok(Self {
            signed: signed.cloned(),
            approved: pin.iter().flat_map(|pin| &pin.approved).map(parse).collect::<Result<_>>()?,
        })
    }

    pub fn is_pinned(&self) -> bool {
        self.signed.is_some() || !self.approved.is_empty()
    }

    pub fn surface(&self) -> Surface {
        if self.is_pinned() { Surface::pinned(self.all()) } else { Surface::unpinned() }
    }

    /// Returns each item as it was last reviewed.
    pub fn latest(&self) -> Definitions {
        self.all().map(|(key, definition)| (key.clone(), definition.clone())).collect()
    }

    /// Keeps those of `shown` that nobody has reviewed.
    pub fn unreviewed(&self, mut shown: Definitions) -> Definitions {
        let pins = Surface::pinned(self.all());
        shown.retain(|key, definition| !pins.holds(key, definition));
        shown
    }

    /// Returns what needs review, out of what a server shows now and what a guard has withheld from a host.
    pub fn needing_review(&self, shown: &Definitions, withheld: Definitions) -> Definitions {
        let mut fresh = self.unreviewed(shown.clone());
        for (key, definition) in self.unreviewed(withheld) {
            if !shown.contains_key(&key) {
                fresh.insert(key, definition);
            } else if !fresh.contains_key(&key) {
                // The server still shows the pinned one, so this is a variant for some other host.
                let mut keys = (1..).map(|number| variant_key(&format!("seen-{number}"), &key));
                fresh.extend(keys.find(|key| !self.approved.contains_key(key)).map(|key| (key, definition)));
            }
        }
        fresh
    }

    /// Returns the last reviewed form of each of these items, so that the difference can be shown.
    pub fn last_reviewed(&self, fresh: &Definitions) -> Definitions {
        let latest = self.latest();
        let counterpart = |key: &String| latest.get(key).or_else(|| latest.get(item_key(key))).cloned();
        fresh.keys().filter_map(|key| Some((key.clone(), counterpart(key)?))).collect()
    }

    /// Returns what the lock must record to approve `fresh`. An approval replaces the last one under its
    /// key, so whatever else is still `shown` and had only that pin is recorded again.
    pub fn approvals_for(&self, fresh: &Definitions, mut shown: Definitions) -> Definitions {
        let mut recorded = fresh.clone();
        loop {
            let kept = self.approved.iter().filter(|(key, _)| !recorded.contains_key(*key));
            let pins = Surface::pinned(self.signed.iter().flatten().chain(kept).chain(&recorded));
            let lost: Vec<_> = shown.extract_if(.., |key, definition| !pins.holds(key, definition)).collect();
            if lost.is_empty() {
                return recorded;
            }
            recorded.extend(lost);
        }
    }

    fn all(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.signed.iter().flatten().chain(&self.approved)
    }
}

/// Definitions that a guard withheld. A server may show one only after some call, or to some
/// client, so `approve` could not otherwise see it.
#[derive(Serialize, Deserialize)]
pub struct Withheld {
    #[serde(skip)]
    file: PathBuf,
    digest: Digest,
    pub definitions: Definitions,
    /// Whether a definition was left out because it holds a secret, and so could never be approved.
    #[serde(default)]
    pub has_left_out: bool,
}

impl Withheld {
    pub fn new(home: &Home, name: &str, digest: Digest) -> Self {
        let file = home.withheld().join(format!("{name}.json"));
        Self { file, digest, definitions: Definitions::new(), has_left_out: false }
    }

    /// Reads the stored definitions. They are only a reminder, so a file that is unreadable or that belongs
    /// to another manifest counts as empty.
    pub fn load(mut self) -> Self {
        let json = files::read(&self.file, WITHHELD_MIB).unwrap_or_default();
        let stored = serde_json::from_slice::<Self>(&json).ok().filter(|stored| stored.digest == self.digest);
        (self.definitions, self.has_left_out) =
            stored.map(|it| (it.definitions, it.has_left_out)).unwrap_or_default();
        self
    }

    /// Stores a definition, unless it holds one of the server's `secrets`. `approve` could not be left to find
    /// that, since the person's terminal may lack the variables that the host gives to the server.
    pub fn add(&mut self, key: &str, definition: &Value, secrets: &KnownSecrets) {
        if secrets.is_in(key) || secrets.is_in(&definition.to_string()) {
            self.has_left_out = true;
        } else {
            self.definitions.insert(key.into(), definition.clone());
        }
        match serde_json::to_vec(self).ok().filter(|json| json.len() as u64 <= WITHHELD_MIB << 20) {
            Some(json) => _ = files::write_private(&self.file, &json),
            None => _ = self.definitions.remove(key),
        }
    }

    pub fn clear(&self) {
        let _ = fs::remove_file(&self.file);
    }
}
