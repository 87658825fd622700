//! Whatever the manual names exists: pages, headings, tests and messages.

use std::fs;
use std::path::PathBuf;

use super::{read, test_listing};
use crate::support::installs::repository;
use crate::support::{Lab, Launch};

#[test]
fn every_test_in_the_ledger_exists() {
    let page = fs::read_to_string(repository("docs/threat-model.md")).unwrap();
    let rows = page.split_once("| Where | Fault | Test |").unwrap().1.lines().skip(2);
    let names: Vec<_> = rows.flat_map(|row| row.rsplit('|').nth(1).unwrap().split(',')).collect();
    assert!(names.len() > 30);
    let listing = test_listing();
    for name in names.iter().map(|name| name.trim().trim_matches('`')).filter(|_| cfg!(target_os = "linux")) {
        assert!(listing.contains(&format!("::{name}: test")), "there is no test {name}");
    }
}

#[test]
fn every_link_leads_to_a_file_and_heading() {
    let pages = fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages: Vec<PathBuf> = pages
        .chain(["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md"].map(repository))
        .collect();
    let anchor = |heading: &str| {
        heading
            .to_lowercase()
            .replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "")
            .trim()
            .replace(' ', "-")
    };
    for page in &pages {
        let text = fs::read_to_string(page).unwrap();
        let prose: String = text.split('`').step_by(2).collect();
        for link in prose
            .split("](")
            .skip(1)
            .map(|rest| rest.split_once(')').unwrap().0)
            .filter(|link| !link.contains("://"))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{} links to {link}", page.display());
            let has_heading = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            assert!(heading.is_empty() || has_heading(), "{} links to {link}", page.display());
        }
        let name = page.strip_prefix(repository("")).unwrap().to_str().unwrap();
        assert!(
            name == "README.md" || fs::read_to_string(repository("README.md")).unwrap().contains(name),
            "{name} is not in the README"
        );
    }
}

/// The binary is searched and not the source, where a comment or a test could still hold an old message.
#[test]
#[cfg(target_os = "linux")]
fn every_message_on_the_troubleshooting_page_is_in_the_binary() {
    let (lab, page) = (Lab::new(), read("docs/troubleshooting.md"));
    let mut pieces = Vec::new();
    for heading in page.lines().filter_map(|line| line.strip_prefix("### ")) {
        assert!(heading.starts_with('`'), "the heading {heading} quotes no message");
        let messages = heading.split('`').skip(1).step_by(2);
        pieces.extend(messages.flat_map(|message| message.split("...")).map(str::trim));
    }
    assert!(pieces.len() > 30);
    pieces.retain(|piece| {
        let mut search = lab.program("grep", "--quiet --text --fixed-strings --");
        !search.args([piece, env!("CARGO_BIN_EXE_mcp-verify")]).finish().status.success()
    });
    assert!(pieces.is_empty(), "no message holds {pieces:#?}");
}
