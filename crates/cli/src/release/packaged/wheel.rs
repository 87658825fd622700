//! What is particular to a wheel, both when it is signed and when it is checked.

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mcp_verify_verifier::{Draft, Ecosystem, Manifest, Package, files};
use regex::bytes::Regex;
use sha2::{Digest as _, Sha256};

use super::{Contents, MANIFEST};
use crate::base::children;
use crate::base::python::normal_name;

/// Matches the lines that name a script's Python. Installers replace them, and so does `environment.py`,
/// by this same pattern.
pub static SCRIPT_START: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\A(?:#!/bin/sh\n'''exec' .*\n' '''\n|#!.*python.*\n)").expect("a valid pattern")
});

/// Gives a script as it is signed, with a first line that names no particular Python.
pub fn signed_form(script: &[u8]) -> Cow<'_, [u8]> {
    SCRIPT_START.replace(script, &b"#!python\n"[..])
}

/// Gives the place of a wheel's file below the folder of `pip install --target`. The place of a header also
/// depends on the installer, which puts folders of its own after `include`.
pub fn installed_path(path: &str) -> Cow<'_, str> {
    let data = path.split_once('/').filter(|(top, _)| top.ends_with(".data"));
    match data.and_then(|(_, rest)| rest.split_once('/')) {
        Some(("purelib" | "platlib" | "data", rest)) => rest.into(),
        Some(("scripts", rest)) => format!("bin/{rest}").into(),
        Some(("headers", rest)) => format!("include/{rest}").into(),
        _ => path.into(),
    }
}

/// Whether an installed path is that of a program.
pub fn is_script(path: &str) -> bool {
    path.strip_prefix("bin/").is_some_and(|name| !name.contains('/'))
}

/// Lists the distributions at the top of a wheel or a site folder, each with its `.dist-info` folder.
pub fn distributions(manifest: &Manifest) -> impl Iterator<Item = (&Package, &str)> {
    let python = manifest.packages().iter().filter(|package| package.ecosystem == Ecosystem::Pypi);
    let with_folder = python.filter_map(|package| Some((package, package.paths.first()?.as_str())));
    with_folder.filter(|(_, folder)| folder.ends_with(".dist-info") && !folder.contains('/'))
}

/// Lists a project's own wheels in its `dist` folder, which may also hold other projects' and earlier ones.
pub(super) fn built_in(project: &Path) -> Result<Vec<PathBuf>> {
    let settings: toml::Table = files::read_text(&project.join("pyproject.toml"), 1)?.parse()?;
    let declared = |key| settings.get("project")?.get(key)?.as_str();
    let name =
        declared("name").context("pyproject.toml has no [project] name; give the path of the wheel")?;
    let parse = |version: &str| version.parse::<pep440_rs::Version>().ok();
    let is_own = |file: &PathBuf| {
        let file = file.file_name().unwrap_or_default().to_string_lossy();
        let mut parts = file.split('-');
        file.ends_with(".whl")
            && parts.next().map(normal_name) == Some(normal_name(name))
            && declared("version").is_none_or(|version| parts.next().and_then(parse) == parse(version))
    };
    let mut wheels: Vec<_> = children(&project.join("dist")).filter(is_own).collect();
    wheels.sort();
    ensure!(
        !wheels.is_empty(),
        "dist holds no wheel of this version of {name}. Build it first, since the build writes the list of its \
         programs and dependencies, which the signature must cover"
    );
    Ok(wheels)
}

/// Brings the scripts of an unpacked wheel into the form that is signed.
pub(super) fn prepare(copy: &Path) -> Result<Contents> {
    let found = Draft::new("wheel", "0").scan(copy)?;
    let [(package, info)] = distributions(&found).collect::<Vec<_>>()[..] else {
        bail!("it is no wheel, which has one .dist-info folder with a METADATA file");
    };
    for entry in found.entries() {
        let path = copy.join(entry.path.as_str());
        ensure!(!path.is_symlink(), "the wheel holds the link {}, and installers make no links", entry.path);
        if is_script(&installed_path(entry.path.as_str())) {
            fs::write(&path, signed_form(&fs::read(&path)?))?;
        }
    }
    Ok(Contents {
        name: package.name.clone(),
        version: package.version.clone(),
        manifest: format!("{info}/{MANIFEST}"),
        unsigned: vec![format!("/{info}/RECORD")],
    })
}

/// Lists the manifest in the wheel's `RECORD`, as installers and indexes demand, and returns that file's path.
pub(super) fn add_to_record(copy: &Path, manifest: &str) -> Result<String> {
    let record = manifest.replace(MANIFEST, "RECORD");
    let rows = files::read_text(&copy.join(&record), 16).context("the wheel has no usable RECORD")?;
    let (bytes, start) = (fs::read(copy.join(manifest))?, format!("{manifest},"));
    let row = format!("{start}sha256={},{}", URL_SAFE_NO_PAD.encode(Sha256::digest(&bytes)), bytes.len());
    let kept = rows.lines().filter(|row| !row.is_empty() && !row.starts_with(&start));
    fs::write(copy.join(&record), kept.chain([row.as_str(), ""]).collect::<Vec<_>>().join("\n"))?;
    Ok(record)
}
