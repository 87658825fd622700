//! The manual says only what is so. The reference pages' examples are run beside their topics.

#[cfg(target_os = "linux")]
mod contributing;
#[cfg(target_os = "linux")]
mod guides;
mod references;
#[cfg(target_os = "linux")]
mod transcript;

use std::fs;
use std::process::Command;

use crate::support::Launch;
use crate::support::installs::repository;

/// The lines of a page's `sh` blocks.
pub fn commands(page: &str) -> Vec<String> {
    blocks(page, "sh").iter().flat_map(|block| block.lines()).map(Into::into).collect()
}

/// The text of each code block of a page that is marked with this language.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let (text, start) = (read(page), format!("```{language}\n"));
    text.split(&start).skip(1).map(|rest| rest.split_once("```").unwrap().0.into()).collect()
}

fn read(page: &str) -> String {
    fs::read_to_string(repository(page)).unwrap()
}

/// Lists the black-box tests, each as `topic::name: test`.
fn test_listing() -> String {
    Command::new(std::env::current_exe().unwrap()).arg("--list").finish().succeeds().stdout
}
