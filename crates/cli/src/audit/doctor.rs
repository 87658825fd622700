//! Tries each sandbox layer on this machine, and checks who can write the files that decide what runs.

mod commands;

use std::path::PathBuf;

use mcp_verify_sandbox::Layer;
use serde::Serialize;

use self::commands::BrokenCommand;
use super::floor;
use super::permissions::trusted_files;
use crate::base::terminal::Page;
use crate::base::writers;
use crate::config::Config;
use crate::tool::remote::RemoteTool;
use crate::tool::report::REMOTE_CAVEAT;

#[derive(Serialize)]
pub struct Report {
    /// Whether the required layers and the floor work, nobody else can write a file that decides what runs, and every
    /// configured command can start.
    pub ok: bool,
    layers: Vec<LayerTrial>,
    files: Vec<TrustedFile>,
    floor: floor::Report,
    broken_commands: Vec<BrokenCommand>,
    /// The tools that no layer confines.
    remote: Vec<Unconfined>,
}

#[derive(Serialize)]
struct Unconfined {
    name: String,
    origin: String,
    /// Why no request could be made from here. A host may set variables that this shell lacks.
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
}

#[derive(Serialize)]
struct LayerTrial {
    layer: Layer,
    works: bool,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<&'static str>,
}

#[derive(Serialize)]
struct TrustedFile {
    path: PathBuf,
    /// Who can write it, other than root and the user.
    writers: Vec<String>,
}

pub fn examine(config: &Config) -> Report {
    let layers: Vec<_> = Layer::ALL.iter().copied().map(try_layer).collect();
    let files: Vec<_> =
        trusted_files(config).map(|path| TrustedFile { writers: writers::others(&path), path }).collect();
    let broken_commands = commands::broken(config);
    let floor = floor::examine(config);
    let ok = layers.iter().all(|trial| trial.works || !trial.layer.is_required())
        && broken_commands.is_empty()
        && files.iter().all(|file| file.writers.is_empty())
        && floor.problem.is_none();
    let remote = config.file.tools.iter().filter_map(|(name, tool)| {
        let remote = RemoteTool::new(config, name, tool.remote()?);
        let problem = remote.connection().err().map(|cause| format!("{cause:#}"));
        Some(Unconfined { name: name.to_string(), origin: remote.origin(), problem })
    });
    Report { ok, layers, files, floor, broken_commands, remote: remote.collect() }
}

fn try_layer(layer: Layer) -> LayerTrial {
    let fix = match layer {
        Layer::Landlock => "Use Linux 5.13 or later, with `landlock` in the kernel's `lsm=` boot parameter.",
        Layer::Seccomp => {
            "Use Linux 5.13 or later, outside any other sandbox that answers seccomp notifications."
        }
        Layer::Namespaces => {
            "Without them, a tool has no abstract Unix sockets and no UDP but DNS. \
             Allow user namespaces: on Ubuntu, the .deb, or an AppArmor profile with `userns,`; in Docker, \
             seccomp and systempaths unconfined; elsewhere, sysctl user.max_user_namespaces above 0."
        }
        Layer::Seal => "Enable namespaces.",
        Layer::Copy => "Enable Landlock or namespaces.",
        _ => "Use a Unix system.",
    };
    match layer.probe() {
        Ok(detail) => LayerTrial { layer, works: true, detail, fix: None },
        Err(detail) => LayerTrial { layer, works: false, detail, fix: Some(fix) },
    }
}

pub fn page(report: &Report) -> Page {
    let mut page = Page::default();
    page.line("Sandbox layers, each tried just now:");
    for LayerTrial { layer, works, detail, fix } in &report.layers {
        let state = if *works { "works" } else { "MISSING" };
        page.line(format_args!("  {:<11} {state}: {detail}", layer.to_string()));
        page.lines(fix.map(|fix| format!("{:14}{fix}", "")));
    }
    page.line("Who can write what trust rests on:");
    for TrustedFile { path, writers } in &report.files {
        let who = if writers.is_empty() { "only you and root".into() } else { writers.join("; ") };
        page.line(format_args!("  {}: {who}", path.display()));
    }
    if report.files.iter().any(|file| !file.writers.is_empty()) {
        page.line(writers::FIX);
    }
    for BrokenCommand { setting, problem } in &report.broken_commands {
        page.line(format_args!("The `command` of {setting} cannot start: {problem}."));
    }
    report.floor.write(&mut page);
    for Unconfined { name, origin, problem } in &report.remote {
        page.line(format_args!("{name} is remote, at {origin}: {REMOTE_CAVEAT}."));
        page.lines(problem.iter().map(|problem| format!("  {problem}")));
    }
    page
}
