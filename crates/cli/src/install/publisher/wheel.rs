//! Checks a wheel that pip or uv has installed among its dependencies, before any Python starts there.
//!
//! An installer may unpack files that no `RECORD` lists. So every file of the site folder must be either signed,
//! or a dependency's with the hash that its `RECORD` gives. A distribution is a dependency only if the signed
//! metadata leads to it, since both an index and a wheel can bring others.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mcp_verify_verifier::{Code, Content, Digest, Finding, Manifest, files};

use super::required::required;
use super::{Check, Files, differences, files_of, other_packages, other_version, scan};
use crate::base::python::name_in;
use crate::base::regex;
use crate::hosts::Registry;
use crate::release::packaged::MANIFEST;
use crate::release::packaged::wheel::{SCRIPT_START, distributions, installed_path, is_script, signed_form};
use crate::store::Source;

/// What installers write into a `.dist-info` folder. Python runs none of it.
const INSTALLERS_FILES: [&str; 6] =
    ["RECORD", "INSTALLER", "REQUESTED", "direct_url.json", "uv_cache.json", "uv_build.json"];

/// This is above the size of the `RECORD` and the `METADATA` of the largest wheels.
const MAX_RECORD_MIB: u64 = 16;

/// A wheel that passed.
pub struct SignedWheel {
    pub notes: Vec<String>,
    /// The places of its files and programs in the site folder.
    paths: BTreeSet<String>,
}

impl SignedWheel {
    /// Whether a program, given as `bin/NAME` or `-m MODULE`, is one of its own.
    pub fn has_program(&self, program: &str) -> bool {
        match program.strip_prefix("-m ").map(|module| module.replace('.', "/")) {
            Some(module) => {
                [".py", "/__main__.py"].iter().any(|end| self.paths.contains(&format!("{module}{end}")))
            }
            None => self.paths.contains(program),
        }
    }
}

impl Check<'_> {
    /// Checks the distribution that was installed into `site` for `requirement`.
    pub fn wheel(&self, site: &Path, requirement: &str) -> Result<SignedWheel> {
        let name = name_in(requirement);
        let scanned = scan(site, &[])?;
        let (own, others): (Vec<_>, Vec<_>) =
            distributions(&scanned).partition(|(package, _)| package.name == name);
        let (package, info) = own.first().with_context(|| format!("the installer left no {name}"))?;
        let signed = self.open(&site.join(info).join(MANIFEST), &name)?;
        let parse = |version: &str| version.parse::<pep440_rs::Version>().ok();
        let exact = requirement.split_once("==").map(|it| it.1).filter(|version| parse(version).is_some());
        let mut served = exact.into_iter().chain([package.version.as_str()]);
        // A request for `1.0` is met by `1.0+local` too.
        let public = |version: &str| parse(version).map(pep440_rs::Version::without_local);
        let other = served.find(|version| public(version) != public(signed.version()));
        let mut findings = Vec::from_iter(other.map(|version| other_version(&signed, version)));

        let (mut wanted, mut metadata) = (vec![requirement.to_owned()], BTreeMap::new());
        for other in &self.options.with {
            wanted.push(Source::package(Registry::Pypi, other)?.requirement()?);
        }
        for (package, info) in others.iter().chain(own.first()) {
            let text = files::read(&site.join(info).join("METADATA"), MAX_RECORD_MIB)?;
            metadata.insert(package.name.as_str(), String::from_utf8_lossy(&text).into_owned());
        }
        let required = required(&wanted, &name, &metadata);
        for (package, info) in others.iter().filter(|(package, _)| !required.contains(&package.name)) {
            let message = format!("the signed list of dependencies does not lead to {}", package.name);
            findings.push(Finding::new(Code::FileAdded, message).at(*info));
        }

        let recorded: BTreeSet<_> = record(site, info)?.into_iter().map(|(path, _)| path).collect();
        let mut of_others: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (_, info) in &others {
            record(site, info)?
                .into_iter()
                .for_each(|(path, hash)| of_others.entry(path).or_default().push(hash));
        }
        let (mut expected, mut found) = (as_installed(&signed, &recorded), files_of(&scanned));
        for (path, content) in &mut found {
            if is_script(path) && expected.contains_key(path) {
                let script = signed_form(&fs::read(site.join(path))?).into_owned();
                *content = Content::File {
                    size: script.len() as u64,
                    sha256: Digest::of(script),
                    executable: false,
                };
            }
        }
        let entry_points = format!("{info}/entry_points.txt");
        let programs =
            match found.get(&entry_points).is_some_and(|it| expected.get(&entry_points) == Some(it)) {
                true => programs(&files::read_text(&site.join(entry_points), 1)?),
                false => BTreeMap::new(),
            };
        let mut paths: BTreeSet<_> = expected.keys().cloned().collect();
        for (path, body) in programs.iter().filter(|(path, _)| found.contains_key(*path)).collect::<Vec<_>>()
        {
            // Each installer words these scripts differently, and a file of the wheel can take the place of one.
            // So each is written anew from the signed list.
            if let Some(start) = SCRIPT_START.find(&fs::read(site.join(path))?) {
                fs::write(site.join(path), [start.as_bytes(), body.as_bytes()].concat())?;
                paths.insert(path.clone());
                found.remove(path);
                expected.remove(path);
            }
        }

        let is_installers = |path: &str| {
            let in_info = path.strip_prefix(info).and_then(|rest| rest.strip_prefix('/'));
            path == ".lock"
                || in_info.is_some_and(|file| file == MANIFEST || INSTALLERS_FILES.contains(&file))
        };
        // Bytecode that a wheel brings is deleted before the environment is finished.
        let bytecode = regex(r"(^|/)__pycache__/[^/]*\.pyc$");
        let is_of_other = |path: &str, content: &Content| {
            let matches = |hash: &Option<Digest>| {
                hash.is_none_or(|hash| matches!(content, Content::File { sha256, .. } if *sha256 == hash))
            };
            !recorded.contains(path) && of_others.get(path).is_some_and(|hashes| hashes.iter().any(matches))
        };
        expected.retain(|path, _| !is_installers(path) && !bytecode.is_match(path));
        found.retain(|path, content| {
            expected.contains_key(path)
                || !is_installers(path) && !bytecode.is_match(path) && !is_of_other(path, content)
        });
        findings.extend(differences(&expected, &found));
        let notes =
            self.conclude(&signed, findings, &format!("{} or Python", other_packages(others.len())))?;
        Ok(SignedWheel { notes, paths })
    }
}

/// Gives the signed files by their places in the site folder.
fn as_installed(signed: &Manifest, recorded: &BTreeSet<String>) -> Files {
    let place = |path: &str| {
        let installed = installed_path(path);
        let header = installed.strip_prefix("include").filter(|_| path.contains(".data/headers/"));
        let found = header.and_then(|ending| {
            let headers = recorded.iter().filter(|it| it.starts_with("include/") && it.ends_with(ending));
            headers.min_by_key(|it| it.len())
        });
        found.cloned().unwrap_or_else(|| installed.into_owned())
    };
    files_of(signed).into_iter().map(|(path, content)| (place(&path), content)).collect()
}

/// Reads a distribution's `RECORD`: each file's place in the site folder, and its SHA-256 if that is given.
fn record(site: &Path, info: &str) -> Result<Vec<(String, Option<Digest>)>> {
    parse_record(&files::read(&site.join(info).join("RECORD"), MAX_RECORD_MIB)?)
}

pub(super) fn parse_record(text: &[u8]) -> Result<Vec<(String, Option<Digest>)>> {
    let rows = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(text);
    let read = |row: csv::StringRecord| {
        // pip lists programs and data as they lay before it moved them into the site folder.
        let parts = row.get(0)?.split('/').filter(|part| !["", ".", ".."].contains(part));
        let digits = row.get(1).and_then(|hash| hash.strip_prefix("sha256="));
        let bytes = digits.and_then(|digits| URL_SAFE_NO_PAD.decode(digits.trim_end_matches('=')).ok());
        let hex = bytes.map(|bytes| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>());
        Some((parts.collect::<Vec<_>>().join("/"), hex.and_then(|hex| hex.parse().ok())))
    };
    Ok(rows.into_records().collect::<Result<Vec<_>, _>>()?.into_iter().filter_map(read).collect())
}

/// Gives the place and the Python text of each program that a signed `entry_points.txt` names.
pub(super) fn programs(text: &str) -> BTreeMap<String, String> {
    let (entry, mut section) = (regex(r"^([^=/]+?)\s*=\s*([\w.]+)\s*:\s*(\w+)([\w.]*)"), "");
    let mut programs = BTreeMap::new();
    for line in text.lines().map(str::trim) {
        if let Some(name) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            section = name.trim();
        } else if let Some(found) = entry.captures(line)
            && ["console_scripts", "gui_scripts"].contains(&section)
        {
            let [name, module, object, rest] = found.extract().1;
            let body = format!(
                "import sys\nfrom {module} import {object}\nif __name__ == \"__main__\":\n    sys.exit({object}{rest}())\n"
            );
            programs.insert(format!("bin/{name}"), body);
        }
    }
    programs
}
