//! `[tools.NAME.guard]`, which sets the rules for a server's calls and results.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use mcp_verify_policy::arguments::Selector;
use mcp_verify_policy::sanitize::{HiddenText, Secrets};
use mcp_verify_sandbox::Preset;
use serde::Deserialize;

use super::sandbox::{LimitOverride, Sandbox};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Guard {
    pub allow: Option<Vec<String>>,
    pub deny: Vec<String>,
    pub paths: Vec<Selector>,
    pub urls: Vec<Selector>,
    pub contracts: BTreeMap<String, Contract>,
    pub hidden_text: HiddenText,
    pub secrets: Secrets,
    pub strip_images: bool,
    pub strict: bool,
    pub sampling: bool,
    pub untrusted: Vec<String>,
    pub methods: Vec<String>,
    file_operations: LimitOverride,
    path_depth: LimitOverride,
    result_tokens: LimitOverride,
    turn_limit: LimitOverride,
}

/// The schema files that replace the declared schemas of one of the server's tools.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Contract {
    pub input: Option<PathBuf>,
    pub output: Option<PathBuf>,
}

pub struct Limits {
    pub file_operations: Option<u64>,
    pub path_depth: Option<u64>,
    pub result_tokens: Option<u64>,
    pub turn_limit: Option<u64>,
}

impl Guard {
    /// Returns the preset's limits, with those that this table overrides.
    pub fn limits(&self, preset: Preset) -> Limits {
        let (operations, depth, tokens, turns) = match preset {
            Preset::Server => (None, None, None, None),
            Preset::Permissive => (Some(100), Some(10), Some(8192), Some(12)),
            _ => (Some(0), Some(10), Some(8192), Some(12)),
        };
        Limits {
            file_operations: self.file_operations.or(operations),
            path_depth: self.path_depth.or(depth),
            result_tokens: self.result_tokens.or(tokens),
            turn_limit: self.turn_limit.or(turns),
        }
    }

    pub fn contract_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.contracts.values().flat_map(|contract| contract.input.iter().chain(&contract.output))
    }

    pub(super) fn validate(&self, sandbox: &Sandbox) -> Result<()> {
        ensure!(
            self.paths.is_empty() || self.limits(sandbox.preset).file_operations != Some(0),
            "`paths` names arguments, but `file_operations` is 0 (as in the restrictive and standard presets); raise it"
        );
        Ok(())
    }
}
