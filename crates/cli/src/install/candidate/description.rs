//! Describes a candidate to the person who is to approve it.

use anyhow::Result;
use mcp_verify_policy::inspect::{self, Severity};
use mcp_verify_sandbox::Layer;
use mcp_verify_verifier::Entry;

use super::Candidate;
use crate::base::terminal::{Page, count};
use crate::config::ToolName;
use crate::release::summary;
use crate::tool::grants::{Grant, Kind};
use crate::tool::surface::{Definitions, unusable_schemas};

const WITHOUT_NAMESPACES: &str = "this machine denies user namespaces, so it runs from a copy on disk and cannot \
    set extended attributes, or use abstract Unix sockets or UDP but for DNS; \
    if it must, `mcp-verify doctor` says how to allow them";

impl Candidate {
    /// Describes what the user is about to trust.
    pub fn describe(&self, page: &mut Page) -> Result<()> {
        let (manifest, config) = (&self.manifest, self.proposed_config()?);
        let tool = config.tool(self.name.as_str())?.1;
        page.line(format_args!("{}: {} {}", self.name, manifest.name(), manifest.version()));
        page.field("source", &self.recipe.source)
            .field("packages", count(manifest.packages().len(), "package"));
        let real = |entry: &Entry| self.root.join(entry.path.as_str()).canonicalize().ok();
        // A virtual environment's links to its Python say no more than this line does.
        let program = manifest.command().first().and_then(|program| manifest.entry(program));
        let linked = program.filter(|program| manifest.escaping_link(program).is_some()).and_then(real);
        let runtime = linked.or_else(|| self.runtime.clone());
        page.fields("runtime", runtime.iter().map(|runtime| runtime.display()));
        summary::describe(manifest, |link| runtime.is_some() && real(link) == runtime, page);
        let listed = |items: Vec<String>| if items.is_empty() { "none".into() } else { items.join(", ") };
        let set = tool.local().into_iter().flat_map(|local| local.env.keys());
        page.field("read", listed(tool.sandbox.read.clone()))
            .field("write", listed(tool.sandbox.write.clone()))
            .field("network", listed(tool.sandbox.network.iter().map(ToString::to_string).collect()))
            .field("variables", listed(tool.pass_env.iter().chain(set).cloned().collect()));
        if !tool.credentials.is_empty() {
            page.field("credentials", listed(Grant::values_of(Kind::Credential, &self.home, tool)));
        }
        if !tool.sandbox.sockets.is_empty() {
            page.field("sockets", listed(tool.sandbox.sockets.clone()));
        }
        if !tool.sandbox.waive.is_empty() {
            page.field("waived", listed(tool.sandbox.waive.iter().map(ToString::to_string).collect()));
        }
        if !tool.sandbox.private.is_empty() {
            page.field("private", listed(tool.sandbox.private.clone()));
        }
        page.fields("warning", Grant::all_of(&self.home, tool).iter().filter_map(Grant::warning));
        self.cautions(page);
        Ok(())
    }

    pub fn cautions(&self, page: &mut Page) {
        self.provenance.iter().for_each(|provenance| provenance.describe(page));
        concerns(&self.name, self.manifest.surface(), page);
        page.fields("note", &self.notes);
        page.fields("note", Layer::Namespaces.probe().is_err().then_some(WITHOUT_NAMESPACES));
    }
}

/// Warns of definitions that look poisoned, or whose schemas cannot be used.
pub fn concerns(name: &ToolName, surface: Option<&Definitions>, page: &mut Page) {
    page.fields("warning", surface.iter().flat_map(|surface| unusable_schemas(name.as_str(), surface)));
    let found = inspect::definitions(surface.map(|surface| (name.as_str(), surface)).as_slice());
    let serious = found.iter().filter(|concern| concern.severity > Severity::Low);
    page.fields("warning", serious.map(|it| format!("{} {} [{}]", it.item, it.message, it.code)));
}
