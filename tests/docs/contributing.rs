//! The guide for contributors, in a copy of the parts of the repository that it changes.

use super::transcript::Transcript;
use super::{blocks, commands, read, test_listing};
use crate::support::installs::repository;
use crate::support::{Lab, Launch};

const PAGE: &str = "CONTRIBUTING.md";

/// Takes the place of Cargo, and starts the programs that Cargo has already built for this test.
const CARGO: &str = r#"#!/bin/sh
case "$*" in
"run --quiet -- "*) shift 3; exec mcp-verify "$@" ;;
"test --workspace --test black-box -- "*) shift 5; exec "$BLACK_BOX" --color never "$@" ;;
*) echo "the test cannot run: cargo $*"; exit 1 ;;
esac
"#;

#[test]
fn the_guide_shows_what_happens() {
    let lab = Lab::outside_tmp();
    let folders = ["crates", "examples", "keys", "manifests", "scripts"].map(repository);
    lab.program("cp", "-R").args(folders).arg("user").finish().succeeds();
    lab.chmod(lab.write("user/.cargo/bin/cargo", CARGO), 0o755);
    Transcript::of(PAGE).run(&lab, lab.command("").env("BLACK_BOX", std::env::current_exe().unwrap()));
}

#[test]
fn every_path_and_test_filter_that_the_guide_names_exists() {
    let (page, listing) = (read(PAGE), test_listing());
    let prose: String = page.split("```").step_by(2).collect();
    let paths = prose.split('`').skip(1).step_by(2).filter(|code| code.contains('/') && *code != "target/");
    let paths: Vec<_> = paths.collect();
    assert!(paths.len() > 10);
    for path in paths {
        assert!(repository(path).exists(), "there is no {path}");
    }
    let commands = commands(PAGE);
    let filters: Vec<_> =
        commands.iter().filter_map(|line| line.split_once(" -- ")?.1.split(' ').next()).collect();
    assert!(!filters.is_empty() && filters.iter().all(|filter| listing.contains(filter)), "{filters:?}");
}

#[test]
fn the_test_that_the_guide_shows_is_the_one_below() {
    let [shown] = &blocks(PAGE, "rust")[..] else { panic!("the guide does not show exactly one test") };
    assert!(include_str!("contributing.rs").ends_with(shown));
}

#[test]
fn a_file_that_is_added_after_signing_stops_the_launch() {
    let lab = Lab::new();
    lab.tool("echo").shell("echo hello").install();
    lab.run("exec echo").succeeds().prints("hello");

    lab.write("tools/echo/extra.sh", "");
    lab.run("exec echo").exits(126).prints_nothing().mentions("extra.sh");
}
