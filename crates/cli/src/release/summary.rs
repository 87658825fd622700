//! A manifest as text, for a person who must decide whether to trust it.

use mcp_verify_verifier::{Content, Entry, Envelope, Manifest};

use super::diff::definition;
use crate::base::terminal::{self, Page, count};
use crate::tool::surface::{self, Definitions};

pub const UNVERIFIED: &str =
    "This verified nothing: no signature and no file. Use `mcp-verify check` for that.";

/// The page that `show` prints. With `full`, it lists every definition and every file.
pub fn page(envelope: &Envelope, manifest: &Manifest, full: bool) -> Page {
    let mut page = Page::default();
    page.line(format_args!("{} {}", manifest.name(), manifest.version())).field("digest", envelope.digest());
    for signer in envelope.claimed_signers() {
        page.field("signer", format_args!("{signer} (claimed)"));
    }
    describe(manifest, |_| false, &mut page);
    if let Some(definitions) = manifest.surface().filter(|_| full) {
        full_definitions(definitions, &mut page);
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

/// Adds a manifest's command, size, definitions and whatever its signature leaves open.
/// It leaves out the links that the caller describes in its own words.
pub fn describe(manifest: &Manifest, is_left_out: impl Fn(&Entry) -> bool, page: &mut Page) {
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
    page.fields("expires", manifest.expires());
    page.fields("excludes", manifest.exclude());
    for entry in manifest.entries() {
        if let Some(target) = manifest.escaping_link(entry).filter(|_| !is_left_out(entry)) {
            page.field("link", format_args!("{} leaves the tree, for {target}", entry.path));
        }
    }
}

/// Adds the whole text of every definition.
pub fn full_definitions(definitions: &Definitions, page: &mut Page) {
    page.lines(definition::lines(&definition::changes(&Definitions::new(), definitions)));
}

/// Adds one line for each definition, with the start of its description.
pub fn describe_surface(definitions: Option<&Definitions>, page: &mut Page) {
    page.field("surface", definitions.map_or("not pinned".into(), surface::summary));
    for (key, definition) in definitions.into_iter().flatten() {
        let text = definition.as_str().or(definition["description"].as_str()).unwrap_or_default();
        let room = 96usize.saturating_sub(key.chars().count());
        let more = if text.chars().count() > room { "…" } else { "" };
        page.line(format_args!("    {key}  {text:.room$}{more}"));
    }
}
