//! What `doctor` shows of the administrator's floor.

use std::collections::BTreeSet;
use std::path::PathBuf;

use mcp_verify_sandbox::Layer;
use serde::Serialize;

use crate::base::terminal::Page;
use crate::config::Config;
use crate::config::floor::{PATH, Written};
use crate::tool::floor::check_layers;

#[derive(Serialize)]
pub struct Report {
    path: &'static str,
    present: bool,
    /// Why no tool can be launched under it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    #[serde(flatten)]
    rules: Option<Rules>,
}

#[derive(Serialize)]
struct Rules {
    #[serde(flatten)]
    written: Written,
    /// Those of `require`, and those that enforce the other rules.
    required_layers: Vec<Layer>,
    /// What `path_deny` means for this account.
    denied_paths: Vec<PathBuf>,
    revoked: BTreeSet<String>,
}

pub fn examine(config: &Config) -> Report {
    let floor = match config.floor() {
        Ok(floor) => floor,
        Err(cause) => {
            return Report { path: PATH, present: true, problem: Some(cause.to_string()), rules: None };
        }
    };
    let rules = floor.written.clone().map(|written| Rules {
        written,
        required_layers: floor.layers().into_iter().map(|(layer, _)| layer).collect(),
        denied_paths: floor.denied_paths().map(Into::into).collect(),
        revoked: floor.revoked.items(),
    });
    let problem = check_layers(floor).err().map(|refusal| refusal.findings()[0].message.clone());
    Report { path: PATH, present: rules.is_some(), problem, rules }
}

impl Report {
    pub fn write(&self, page: &mut Page) {
        page.line(format_args!(
            "The administrator's floor, {PATH}:{}",
            if self.present { "" } else { " none" }
        ));
        page.fields("PROBLEM", &self.problem);
        let Some(Rules { written, required_layers, denied_paths, revoked }) = &self.rules else { return };
        let allowed = match written.allow.as_deref() {
            None => "any source".into(),
            Some([]) => "no source".into(),
            Some(list) => list.join(", "),
        };
        let rows = [
            ("allow", vec![allowed]),
            ("deny", written.deny.clone()),
            ("require", required_layers.iter().map(ToString::to_string).collect()),
            ("network_deny", written.network_deny.clone()),
            ("path_deny", denied_paths.iter().map(|path| path.display().to_string()).collect()),
            ("min_age", written.min_age.iter().cloned().collect()),
            ("revoked", revoked.iter().cloned().collect()),
        ];
        let rows = rows.iter().filter(|(_, values)| !values.is_empty());
        page.lines(rows.map(|(key, values)| format!("  {key:<13} {}", values.join(", "))));
    }
}
