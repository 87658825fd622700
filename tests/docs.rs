//! The manual says only what is so. Other pages' examples are run beside their topics.

use std::fs;
use std::path::PathBuf;

use crate::support::installs::{self, repository};
use crate::support::{Lab, Launch};

/// The lines of a page's `sh` blocks.
pub fn commands(page: &str) -> Vec<String> {
    let text = fs::read_to_string(repository(page)).unwrap();
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    blocks.flat_map(str::lines).map(Into::into).collect()
}

/// Types commands into a terminal, and answers each question with yes.
fn type_in(lab: &Lab, commands: &[String]) -> crate::support::Outcome {
    const TERMINAL: &str =
        "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
    let script = format!("alias mcp-verify='\"$0\"'\n{}", commands.join("\n"));
    let online = lab.online("");
    let mut shell = lab.program(installs::python(), "-c");
    shell
        .envs(online.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .env_remove("MCP_VERIFY_HOME");
    let terminal = shell.args([TERMINAL, "sh", "-ec", &script]).arg(online.get_program()).start();
    terminal.send("y\n".repeat(commands.len()));
    terminal.finish()
}

#[test]
#[cfg(target_os = "linux")]
fn the_getting_started_page_works_from_top_to_bottom() {
    let outcome = type_in(&Lab::new(), &commands("docs/getting-started.md"));
    outcome
        .succeeds()
        .prints("added files")
        .prints("ok: files")
        .prints("is up to date")
        .prints("verification");
}

#[test]
#[cfg(target_os = "linux")]
fn the_readmes_commands_for_your_own_servers_work() {
    let mut commands = commands("README.md");
    commands.retain(|line| !line.starts_with("cargo "));
    type_in(&Lab::new(), &commands).succeeds().prints("added memory").prints("passed");
}

#[test]
fn every_test_in_the_ledger_exists() {
    let page = fs::read_to_string(repository("docs/threat-model.md")).unwrap();
    let rows = page.split_once("| Where | Fault | Test |").unwrap().1.lines().skip(2);
    let names: Vec<_> = rows.flat_map(|row| row.rsplit('|').nth(1).unwrap().split(',')).collect();
    assert!(names.len() > 30);
    let listing =
        std::process::Command::new(std::env::current_exe().unwrap()).arg("--list").finish().succeeds();
    for name in names.iter().map(|name| name.trim().trim_matches('`')).filter(|_| cfg!(target_os = "linux")) {
        assert!(listing.stdout.contains(&format!("::{name}: test")), "there is no test {name}");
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
