use std::path::PathBuf;

use anyhow::Result;
use mcp_verify_sandbox::Layer;
use serde::Serialize;

use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal::{Format, Page};
use crate::base::writers;
use crate::config::{Config, Tool};
use crate::tool::protected;
use crate::tool::remote::RemoteTool;
use crate::tool::report::REMOTE_CAVEAT;

#[derive(clap::Args)]
pub struct Args {
    /// How to print the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Serialize)]
struct Report {
    /// The floor works, and nobody else can write what trust rests on.
    ok: bool,
    layers: Vec<Trial>,
    files: Vec<Exposure>,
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
struct Trial {
    layer: Layer,
    works: bool,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<&'static str>,
}

#[derive(Serialize)]
struct Exposure {
    path: PathBuf,
    /// Other than root and the user.
    writers: Vec<String>,
}

pub fn run(home: Home, args: &Args) -> Result<Status> {
    let layers: Vec<_> = Layer::ALL.iter().copied().map(try_layer).collect();
    let config = if home.config.exists() { Config::load(home)? } else { Config::parse(home, "")? };
    let paths =
        protected::trust_files(&config).into_iter().chain([config.home.keys()]).filter(|path| path.exists());
    let files: Vec<_> = paths.map(|path| Exposure { writers: writers::others(&path), path }).collect();
    let ok = layers.iter().all(|trial| trial.works || !trial.layer.is_floor())
        && files.iter().all(|file| file.writers.is_empty());
    let unconfined = |(name, tool): (_, &Tool)| {
        let remote = RemoteTool::new(&config, name, tool.remote()?);
        let problem = remote.connection().err().map(|cause| format!("{cause:#}"));
        Some(Unconfined { name: name.to_string(), origin: remote.origin(), problem })
    };
    let report =
        Report { ok, layers, files, remote: config.file.tools.iter().filter_map(unconfined).collect() };
    args.format.print(&page(&report), &report)?;
    Ok(Status::passed_if(ok))
}

fn try_layer(layer: Layer) -> Trial {
    let fix = match layer {
        Layer::Landlock => "Use Linux 5.13 or later, with `landlock` in the kernel's `lsm=` boot parameter.",
        Layer::Seccomp => {
            "Use Linux 5.13 or later, outside any other sandbox that answers seccomp notifications."
        }
        Layer::Namespaces => {
            "Allow user namespaces: on Ubuntu, an AppArmor profile for this binary with `userns,`; in Docker, \
             seccomp and systempaths unconfined; elsewhere, sysctl user.max_user_namespaces above 0."
        }
        Layer::Seal => "Enable namespaces.",
        _ => "Use a Unix system.",
    };
    match layer.probe() {
        Ok(detail) => Trial { layer, works: true, detail, fix: None },
        Err(detail) => Trial { layer, works: false, detail, fix: Some(fix) },
    }
}

fn page(report: &Report) -> Page {
    let mut page = Page::default();
    page.line("Sandbox layers, each tried just now:");
    for Trial { layer, works, detail, fix } in &report.layers {
        page.line(format_args!(
            "  {:<11} {}: {detail}",
            layer.to_string(),
            if *works { "works" } else { "MISSING" }
        ));
        fix.iter().for_each(|fix| _ = page.line(format_args!("{:14}{fix}", "")));
    }
    page.line("Who can write what trust rests on:");
    for Exposure { path, writers } in &report.files {
        let who = if writers.is_empty() { "only you and root".into() } else { writers.join("; ") };
        page.line(format_args!("  {}: {who}", path.display()));
    }
    if report.files.iter().any(|file| !file.writers.is_empty()) {
        page.line(writers::FIX);
    }
    for Unconfined { name, origin, problem } in &report.remote {
        page.line(format_args!("{name} is remote, at {origin}: {REMOTE_CAVEAT}."));
        problem.iter().for_each(|problem| _ = page.line(format_args!("  {problem}")));
    }
    page
}
