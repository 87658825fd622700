//! The fuzz targets for unpacking a bundle, and for the command and variables in its manifest.

use std::fs;
use std::io::{Cursor, Write};
use std::path::Path;

use mcp_verify_sandbox::SYSTEM_PATH;
use walkdir::WalkDir;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::variables::{TREE, expand};
use super::{arguments, environment};
use crate::base::unzip::extract;
use crate::install::sources::InstalledTree;

/// The root lies this deep in a scratch folder, which even a faulty unpacker then cannot leave.
const DEPTH: usize = 3;

pub fn seeds() -> Vec<Vec<u8>> {
    let listings = [
        "d ./\nd a/\nf a/b text\nf ./c\\d text\nl e a/b",
        "l a ..\nf b/new text\nl c ../kept\nf d text",
        "l a /\nf b/kept text\nl c b\nf d/e/f",
    ];
    listings.map(Vec::from).into()
}

/// Packs lines of `f NAME TEXT`, `l NAME TARGET` and `d NAME`. A full path starts at `beside`.
fn pack(listing: &str, beside: &Path) -> Option<Vec<u8>> {
    let confined = |path: &str| match path.replace('\\', "/").trim_start_matches("./").starts_with('/') {
        true => format!("{}/{path}", beside.display()),
        false => path.to_owned(),
    };
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for line in listing.lines() {
        let mut words = line.splitn(3, ' ');
        let (kind, name, text) = (words.next()?, confined(words.next()?), words.next().unwrap_or_default());
        match kind {
            "d" => zip.add_directory(name, options).ok()?,
            "l" => zip.add_symlink(name, confined(text), options).ok()?,
            _ => zip.start_file(name, options).ok().and_then(|()| zip.write_all(text.as_bytes()).ok())?,
        }
    }
    Some(zip.finish().ok()?.into_inner())
}

/// Whether it is refused or not, a bundle changes nothing outside its folder.
pub fn bundle(input: &[u8]) -> Option<()> {
    let listing = str::from_utf8(input).ok().filter(|listing| listing.matches("..").count() <= DEPTH)?;
    let scratch = tempfile::tempdir().unwrap();
    let beside = scratch.path().join("a/".repeat(DEPTH));
    let (archive, root, kept) = (pack(listing, &beside)?, beside.join("root"), beside.join("kept"));
    fs::create_dir_all(&beside).unwrap();
    fs::write(&kept, "as it was").unwrap();

    let unpacked = extract(Cursor::new(archive), &root, 1);
    let outside = WalkDir::new(scratch.path()).min_depth(1).into_iter().filter_entry(|it| it.path() != root);
    assert_eq!(outside.count(), DEPTH + 1);
    assert_eq!(fs::read_to_string(&kept).unwrap(), "as it was");
    unpacked.ok()
}

pub fn command_seeds() -> Vec<Vec<u8>> {
    let seed = r#"[["node", "${__dirname}${/}a.js", "--b=${user_config.b}", "--read-only", "${user_config.c}", "--d",
        "${user_config.d}"], {"b": {"default": 1}, "d": {"multiple": true, "default": ["${HOME}/e"]}}, ["f", "--d", "g"]]"#;
    vec![seed.into()]
}

/// Takes a manifest's words and `user_config`, and a person's arguments. The signed command holds no place of the
/// tree's, and none of the person's arguments is lost.
pub fn command(input: &[u8]) -> Option<()> {
    let (words, settings, given): (Vec<String>, serde_json::Value, Vec<String>) =
        serde_json::from_slice(input).ok()?;
    words.first()?;
    let (signed, rest) = arguments::split(&words, &settings).ok()?;
    assert!(!signed.is_empty() && signed.iter().all(|word| !word.contains(TREE)));
    let filled = rest.fill(given.clone(), &mut Vec::new());
    assert!(given.iter().all(|own| filled.iter().any(|word| word.ends_with(own))));
    Some(())
}

pub fn variable_seeds() -> Vec<Vec<u8>> {
    let seeds = [
        "PATH\n${__dirname}${/}bin:$PATH:/usr/bin",
        "PYTHONPATH\nlib:${PYTHONPATH}:${user_config.a}",
        "LD_PRELOAD\nliba.so ${__dirname}/b.so",
        "NODE_OPTIONS\n--no-warnings -r ${__dirname}/a.js --import=${__dirname}/b.mjs",
    ];
    seeds.map(Vec::from).into()
}

/// Takes a variable's name, and its value on the next line. It is set or named in a note, a value that is set
/// would be set again as it is, and none has a runtime look for code outside the bundle.
pub fn variable(input: &[u8]) -> Option<()> {
    let (name, written) = str::from_utf8(input).ok()?.split_once('\n')?;
    let settings = serde_json::json!({"a": {"default": "${__dirname}/a"}, "b": {"default": ["..", "/"]}});
    let mut tree = InstalledTree::default();
    environment::set(&mut tree, name, Some(expand(written, &settings)));
    assert!(tree.env.contains_key(name) || tree.notes.iter().any(|note| note.contains(name)));
    let value = tree.env.get(name)?;
    assert!(!name.contains('='));
    assert_eq!(environment::safe_value(name, value).as_ref(), Some(value));
    let is_inside =
        |path: &str| Path::new(path).starts_with(TREE) && path.split('/').all(|part| part != "..");
    match name {
        "PATH" => assert!(value.split(':').all(|place| is_inside(place) || SYSTEM_PATH.contains(&place))),
        "NODE_PATH" | "PYTHONPATH" | "LD_LIBRARY_PATH" => {
            assert!(value.is_empty() || value.split(':').all(is_inside))
        }
        "NODE_OPTIONS" => {
            let mut words = value.split(' ').filter(|word| !word.is_empty());
            while words.any(|word| ["-r", "--require", "--import"].contains(&word)) {
                assert!(words.next().is_some_and(|path| path.starts_with(TREE)));
            }
        }
        _ => {}
    }
    Some(())
}
