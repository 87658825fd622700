use std::path::PathBuf;

use anyhow::{Context, Result};
use mcp_verify_verifier::{Content, Entry, Envelope, Manifest};
use serde_json::json;

use crate::base::status::Status;
use crate::base::terminal::{self, Page, count};
use crate::release::diff::definition;
use crate::release::sbom;
use crate::tool::surface;

pub const UNVERIFIED: &str =
    "This verified nothing: no signature and no file. Use `mcp-verify check` for that.";

#[derive(clap::Args)]
pub struct Args {
    /// The manifest
    manifest: PathBuf,
    /// List every file and link, and the whole of every definition
    #[arg(long)]
    full: bool,
    /// How to print the manifest
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    /// A bill of materials of its npm and Python packages
    Cyclonedx,
}

pub fn run(args: &Args) -> Result<Status> {
    let envelope = Envelope::load(&args.manifest)?;
    let manifest = envelope.unverified_manifest().with_context(|| args.manifest.display().to_string())?;
    match args.format {
        Format::Text => page(&envelope, &manifest, args.full).print()?,
        Format::Json => {
            let mut view = json!(manifest);
            view["verified"] = json!(false);
            view["digest"] = json!(envelope.digest());
            view["claimed_signers"] = envelope.claimed_signers().collect();
            terminal::print_json(&view)?;
        }
        Format::Cyclonedx => {
            terminal::print_json(&sbom::cyclonedx(&manifest, envelope.digest()))?;
            terminal::note(UNVERIFIED);
        }
    }
    Ok(Status::PASSED)
}

fn page(envelope: &Envelope, manifest: &Manifest, full: bool) -> Page {
    let mut page = Page::default();
    page.line(format_args!("{} {}", manifest.name(), manifest.version())).field("digest", envelope.digest());
    for signer in envelope.claimed_signers() {
        page.field("signer", format_args!("{signer} (claimed)"));
    }
    describe(manifest, &mut page);
    if let Some(definitions) = manifest.surface().filter(|_| full) {
        spell_out(definitions, &mut page);
    }
    for entry in manifest.entries().iter().filter(|_| full) {
        match &entry.content {
            Content::File { size, sha256, executable } => {
                let mark = if *executable { 'x' } else { ' ' };
                page.line(format_args!("  {sha256} {size:>10} {mark} {}", entry.path))
            }
            Content::Link(target) => page.line(format_args!("  {:77} {} -> {target}", "link", entry.path)),
        };
    }
    page.line(UNVERIFIED);
    page
}

/// What a person should know before trusting a manifest.
pub fn describe(manifest: &Manifest, page: &mut Page) {
    describe_but(manifest, |_| false, page);
}

/// The same, less the links that the caller has told of.
pub fn describe_but(manifest: &Manifest, is_told: impl Fn(&Entry) -> bool, page: &mut Page) {
    match manifest.command() {
        [] => page.field("command", "(none)"),
        command => page.field("command", terminal::command_line(command)),
    };
    let size = match manifest.size() {
        bytes @ ..1_000_000 => format!("{} kB", bytes.div_ceil(1000)),
        bytes => format!("{:.1} MB", bytes as f64 / 1e6),
    };
    page.field("content", format_args!("{}, {size}", count(manifest.entries().len(), "file")));
    describe_surface(manifest.surface(), page);
    if let Some(expiry) = manifest.expires() {
        page.field("expires", expiry);
    }
    for glob in manifest.exclude() {
        page.field("excludes", glob);
    }
    for entry in manifest.entries() {
        if let Some(target) = manifest.escaping_link(entry).filter(|_| !is_told(entry)) {
            page.field("link", format_args!("{} leaves the tree, for {target}", entry.path));
        }
    }
}

/// The whole of every definition.
pub fn spell_out(definitions: &surface::Definitions, page: &mut Page) {
    definition::changes(&surface::Definitions::new(), definitions)
        .iter()
        .flat_map(|change| change.lines())
        .for_each(|line| _ = page.line(line));
}

pub fn describe_surface(definitions: Option<&surface::Definitions>, page: &mut Page) {
    page.field("surface", definitions.map_or("not pinned".into(), surface::summary));
    for (key, definition) in definitions.into_iter().flatten() {
        let text = definition.as_str().or(definition["description"].as_str()).unwrap_or_default();
        let room = 96usize.saturating_sub(key.chars().count());
        page.line(format_args!(
            "    {key}  {text:.room$}{}",
            if text.chars().count() > room { "…" } else { "" }
        ));
    }
}
