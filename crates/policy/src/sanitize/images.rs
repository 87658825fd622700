//! Markdown images, which a host may fetch unasked, sending whatever the URL holds.

use memchr::memmem;
use pulldown_cmark::{Event, Parser, Tag};

use super::Span;
use crate::network::Network;

/// The placeholder has no square brackets, so it cannot become part of another image.
pub(super) const PLACEHOLDER: &str = "(image removed by mcp-verify)";

pub(super) fn find(text: &str, network: &Network) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    if memmem::find(text.as_bytes(), b"![").is_none() {
        return spans;
    }
    for (event, range) in Parser::new(text).into_offset_iter() {
        if let Event::Start(Tag::Image { dest_url, .. }) = event
            && spans.last().is_none_or(|outer| outer.range.end <= range.start)
            && is_remote(&dest_url)
            && network.allows_url(&dest_url).is_err()
        {
            spans.push(Span { range, kind: "remote image" });
        }
    }
    spans
}

/// Whether a URL would load from another machine. Browsers skip blanks and read a backslash as a slash.
fn is_remote(url: &str) -> bool {
    let url: String = url.chars().filter(|&c| c > ' ').map(|c| if c == '\\' { '/' } else { c }).collect();
    let scheme =
        url.split_once(':').map(|(scheme, _)| scheme).filter(|scheme| !scheme.contains(['/', '?', '#']));
    url.starts_with("//") || scheme.is_some_and(|scheme| !scheme.eq_ignore_ascii_case("data"))
}
