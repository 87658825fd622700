//! Checks a manifest for mistakes before it is signed.

use std::path::{Component, Path};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use mcp_verify_verifier::{Kind, Manifest};

use crate::base::terminal;

const SCRIPTS: &[&str] =
    &["js", "mjs", "cjs", "ts", "mts", "cts", "py", "pyc", "pyz", "sh", "rb", "php", "jar", "wasm"];

/// Refuses what could never launch, and warns of what the signature does not cover.
pub fn review(manifest: &Manifest) -> Result<()> {
    command(manifest)?;
    scope(manifest);
    Ok(())
}

/// Warns of links that leave the tree, and of an expiry that has passed.
pub fn scope(manifest: &Manifest) {
    for entry in manifest.entries() {
        if let Some(target) = manifest.escaping_link(entry) {
            let path = &entry.path;
            terminal::warn(format_args!("the link {path} leaves the tree, for {target}, which is unsigned"));
        }
    }
    if manifest.expires().is_some_and(|expiry| expiry <= Timestamp::now()) {
        terminal::warn("the expiry has already passed");
    }
}

pub fn command(manifest: &Manifest) -> Result<()> {
    let Some((program, arguments)) = manifest.command().split_first() else {
        if manifest.kind() == Kind::Tree {
            terminal::warn(
                "no launch command is signed (it follows `--`), so this tool can be checked but not run",
            );
        }
        return Ok(());
    };
    ensure!(
        !program.contains('/') || manifest.entry(program.strip_prefix("./").unwrap_or(program)).is_some(),
        "the launch program {program} is not a file of the tree; give a path relative to the tree, \
         or a bare runtime name such as `node` (a host chooses which with `runtime`)"
    );
    arguments.iter().try_for_each(|argument| review_argument(manifest, argument))
}

fn review_argument(manifest: &Manifest, argument: &str) -> Result<()> {
    let value = argument.split_once('=').filter(|_| argument.starts_with('-')).map_or(argument, |(_, v)| v);
    let path = Path::new(value.strip_prefix("./").unwrap_or(value));
    // A path below a signed link, as pnpm lays packages out, has no entry of its own.
    let signed = path.ancestors().filter_map(Path::to_str).any(|part| manifest.entry(part).is_some());
    let is_script =
        path.extension().is_some_and(|found| SCRIPTS.iter().any(|s| found.eq_ignore_ascii_case(s)));
    if path.components().any(|part| part == Component::ParentDir) {
        ensure!(
            !is_script,
            "the script {value} is reached through `..`, so the signature may not cover it; sign a folder \
             that holds it, and give its path from there"
        );
        terminal::warn(format_args!("the argument {value} holds `..`; nothing outside the tree is signed"));
    } else if is_script && !signed {
        terminal::warn(format_args!(
            "the argument {value} looks like a script, and is no signed file; give its path from the tree's root"
        ));
    }
    Ok(())
}
