//! The table with which `adopt` ends. It says of each entry only what was seen.

use std::path::PathBuf;

use mcp_verify_policy::Escaped;

use crate::base::home::Home;
use crate::base::terminal::{Page, count};
use crate::config::ToolName;
use crate::install::Candidate;
use crate::tool::grants::{self, Grant};

pub struct Row {
    pub config: PathBuf,
    pub entry: String,
    pub outcome: Outcome,
}

pub enum Outcome {
    Moved(ToolName, Evidence),
    AlreadyMoved,
    LeftAlone(String),
}

/// What is known of whether a tool will do its work.
#[derive(Clone, Default)]
pub struct Evidence {
    /// How many MCP tools it listed, if it was started in this run.
    pub listed: Option<usize>,
    /// What its trial launch was refused, or its entry names, and it was not granted.
    pub lacks: Vec<Grant>,
    /// The grants that only its package suggests.
    pub suggested: Vec<Grant>,
    /// The grants that it was given.
    pub held: Vec<Grant>,
    /// Why it may need a grant that cannot be named yet.
    pub doubts: Vec<String>,
}

impl Evidence {
    /// `tokens` names the flags and variables that give the tool a token.
    pub fn of(candidate: &Candidate, held: &[Grant], tokens: &[String]) -> Self {
        let surface = candidate.manifest.surface().into_iter().flatten();
        let tools: Vec<_> =
            surface.filter(|(key, _)| key.starts_with("tool:")).map(|(_, tool)| tool).collect();
        let mut evidence = Self {
            listed: Some(tools.len()),
            lacks: candidate.refused.clone(),
            held: held.into(),
            ..Self::default()
        };
        // A server that was told where to connect has no use for its default hosts.
        if held.iter().any(|grant| grant.host().is_some()) {
            return evidence;
        }
        evidence.suggested.clone_from(&candidate.named_hosts);
        match tokens.first() {
            Some(token) if evidence.suggested.is_empty() => {
                evidence.doubts.push(format!("it has a token ({token}) and no host to send it to"));
            }
            None if tools.iter().any(|tool| tool["inputSchema"]["properties"].get("url").is_some()) => {
                evidence.doubts.push("it takes URLs, and is granted no host".into());
            }
            _ => {}
        }
        evidence
    }

    /// Gives the verdict and its lines. A grant that amounts to everything gets a command of its own, so that a
    /// package cannot hide one among the others.
    fn verdict(&self, home: &Home, tool: &str) -> (&'static str, Vec<String>) {
        let wanted = grants::without_covered(self.lacks.iter().chain(&self.suggested).cloned());
        let (wide, plain): (Vec<_>, Vec<_>) = wanted.into_iter().partition(|grant| grant.warning().is_some());
        let mut lines = Vec::from_iter((!plain.is_empty()).then(|| grants::command(home, tool, &plain)));
        for grant in wide {
            lines.extend(grant.warning().map(|warning| format!("warning: {warning}")));
            lines.push(grants::command(home, tool, &[grant]));
        }
        lines.extend(self.doubts.iter().cloned());
        if !self.doubts.is_empty() {
            lines.push(format!("once a call has failed, run: {}", grants::command(home, tool, &[])));
        }
        match self.listed {
            _ if !self.lacks.is_empty() => ("needs", lines),
            _ if !lines.is_empty() => ("may need", lines),
            Some(listed) => {
                ("works", vec![format!("it listed {}, and was refused nothing", count(listed, "tool"))])
            }
            None => ("moved", vec![format!("it uses {tool}, which was added before and not tried again")]),
        }
    }
}

pub fn write(home: &Home, rows: &[Row], page: &mut Page) {
    let names: Vec<_> = rows.iter().map(|row| format!("{:.32}", Escaped(&row.entry).to_string())).collect();
    let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
    let mut config = None;
    for (row, name) in rows.iter().zip(&names) {
        if config.replace(&row.config) != Some(&row.config) {
            page.line("").line(row.config.display());
        }
        let (verdict, lines) = match &row.outcome {
            Outcome::Moved(tool, evidence) => {
                let (verdict, mut lines) = evidence.verdict(home, tool.as_str());
                let grants = [&evidence.held[..], &evidence.suggested].concat();
                lines.extend(grants::injection_advice(home, tool.as_str(), &grants));
                (verdict, lines)
            }
            Outcome::AlreadyMoved => ("unchanged", vec!["it is behind mcp-verify already".into()]),
            Outcome::LeftAlone(why) => ("left alone", vec![why.clone()]),
        };
        for (at, line) in lines.iter().enumerate() {
            let (name, verdict) = if at == 0 { (name.as_str(), verdict) } else { ("", "") };
            page.line(format_args!("  {name:<width$}  {verdict:<10}  {line}"));
        }
    }
    page.line("");
}
