//! The fuzz targets for unpacking a bundle, and for the command in its manifest.

use std::fs;
use std::io::{Cursor, Write};
use std::path::Path;

use walkdir::WalkDir;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::arguments;
use super::variables::TREE;
use crate::base::unzip::extract;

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
