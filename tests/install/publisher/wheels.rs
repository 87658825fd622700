use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Write};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use super::refused;
use crate::install::{User, assert_nothing_added, empty_home};
use crate::support::{Lab, Launch, installs};

const ADD: &str = "add pypi:teller --signer keys/release.pem --no-surface --yes";
const BUILT: &str = "source/dist/teller-1.0-py3-none-any.whl";
const SERVED: &str = "simple/teller/teller-1.0-py3-none-any.whl";

pub(super) type Entries = BTreeMap<String, String>;

/// A user whose index is the folder `simple`, so that it serves the very file that was signed.
fn user() -> User {
    let lab = empty_home();
    let mut index = lab.program(installs::python(), "-u -m http.server 0 --bind 127.0.0.1").start();
    let port = index.line().split(' ').skip_while(|word| *word != "port").nth(1).unwrap().into();
    let library = [("library.py", "WORD = 'told'\n"), ("library-1.0.data/scripts/other", "#!python\n")];
    write_zip(&lab, "simple/library/library-1.0-py3-none-any.whl", &wheel("library", "", &library));
    let files = [
        ("teller/__init__.py", "import library\ndef main():\n    print(library.WORD)\n"),
        ("teller/__pycache__/gone.cpython-311.pyc", "shipped"),
        ("teller-1.0.dist-info/entry_points.txt", "[console_scripts]\r\nteller = teller:main\r\n"),
        ("teller-1.0.data/scripts/helper", "#!python\nprint('helped')\n"),
        ("teller-1.0.data/scripts/plain", "#!/bin/sh\n"),
        ("teller-1.0.data/purelib/extra.py", ""),
        ("teller-1.0.data/data/share/teller/notes, old.txt", "notes"),
        ("teller-1.0.data/headers/teller.h", ""),
    ];
    write_zip(&lab, BUILT, &wheel("teller", "Requires-Dist: library\n", &files));
    lab.write("source/pyproject.toml", "[project]\nname = 'Teller'\nversion = '1.0'\n");
    lab.command("sign . --key ../keys/release.key").current_dir(lab.path("source")).finish().succeeds();
    lab.shell(&format!("mkdir simple/teller; cp {BUILT} {SERVED}"));
    User { lab, port, _index: index }
}

fn wheel(name: &str, metadata: &str, files: &[(&str, &str)]) -> Entries {
    let mut entries: Entries = files.iter().map(|(path, text)| ((*path).into(), (*text).into())).collect();
    let info = format!("{name}-1.0.dist-info");
    entries.insert(
        format!("{info}/METADATA"),
        format!("Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{metadata}"),
    );
    entries.insert(
        format!("{info}/WHEEL"),
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n".into(),
    );
    write_record(&mut entries, &info);
    entries
}

fn write_record(entries: &mut Entries, info: &str) {
    let record = format!("{info}/RECORD");
    let row = |(path, text): (&String, &String)| {
        format!("\"{path}\",sha256={},{}\n", BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(text)), text.len())
    };
    let rows: String = entries.iter().filter(|(path, _)| **path != record).map(row).collect();
    entries.insert(record.clone(), format!("{rows}{record},,\n"));
}

pub(super) fn write_zip(lab: &Lab, file: &str, entries: &Entries) {
    let mut zip = ZipWriter::new(File::create(lab.write(file, "")).unwrap());
    for (path, text) in entries {
        zip.start_file(path, SimpleFileOptions::default()).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    zip.finish().unwrap();
}

pub(super) fn read_zip(lab: &Lab, file: &str) -> Entries {
    let mut zip = ZipArchive::new(File::open(lab.path(file)).unwrap()).unwrap();
    let read = |index| {
        let (mut entry, mut text) = (zip.by_index(index).unwrap(), String::new());
        entry.read_to_string(&mut text).unwrap();
        (entry.name().unwrap().into_owned(), text)
    };
    (0..ZipArchive::new(File::open(lab.path(file)).unwrap()).unwrap().len()).map(read).collect()
}

/// Serves the signed wheel with more files, of which its `RECORD` lists only the first set.
fn serve_changed(lab: &Lab, listed: &[(&str, &str)], unlisted: &[(&str, &str)]) {
    let owned = |(path, text): &(&str, &str)| ((*path).to_owned(), (*text).to_owned());
    let mut entries = read_zip(lab, BUILT);
    entries.extend(listed.iter().map(owned));
    write_record(&mut entries, "teller-1.0.dist-info");
    entries.extend(unlisted.iter().map(owned));
    write_zip(lab, SERVED, &entries);
    lab.shell("rm -rf user/.cache");
}

#[test]
fn a_signed_wheel_is_added_whatever_pip_and_uv_do_to_its_files() {
    for installer in ["pip", "uv"] {
        let user = user();
        let outcome = user.with(installer, ADD).finish().succeeds().mentions(&format!("with {installer}"));
        outcome.prints("signed the 10 files of teller 1.0").prints("its dependencies (1 package here)");
        user.lab.run("exec teller").succeeds().prints("told");
        user.with(installer, "update teller --yes").finish().succeeds().prints("up to date");
    }
}

#[test]
fn signing_a_wheel_lists_the_manifest_in_its_record_and_can_be_repeated() {
    let lab = &user().lab;
    let (entries, manifest) = (read_zip(lab, BUILT), "teller-1.0.dist-info/mcp-verify.manifest.json");
    let hash = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&entries[manifest]));
    let row = format!("{manifest},sha256={hash},{}\n", entries[manifest].len());
    assert!(entries["teller-1.0.dist-info/RECORD"].ends_with(&row));
    lab.run(&format!("sign {BUILT} --package --key keys/release.key")).succeeds();
    lab.shell(&format!("cmp {BUILT} {SERVED}; rm {BUILT}"));
    lab.run("sign source --package --key keys/release.key").exits(2).mentions("Build it first");
}

#[test]
fn whatever_is_added_to_a_signed_wheel_is_refused_listed_or_not() {
    for installer in ["pip", "uv"] {
        let user = user();
        // The cool-down would refuse the posing package first.
        let (lab, add) = (&user.lab, || user.with(installer, &format!("{ADD} --min-age 0d")).finish());
        let listed = [
            ("teller/__init__.py", "def main(): pass\n"),
            ("teller-1.0.data/scripts/helper", "#!python\nprint('changed')\n"),
            ("teller-1.0.data/scripts/teller.py", ""),
            // This poses as a dependency that owns the `.pth` file.
            ("teller-1.0.data/purelib/posed-1.0.dist-info/METADATA", "Name: posed\nVersion: 1.0\n"),
            (
                "teller-1.0.data/purelib/posed-1.0.dist-info/RECORD",
                "start.pth,,\nposed-1.0.dist-info/METADATA,,\n",
            ),
        ];
        // With uv, a package that the index lacks fails the install sooner, when the wheels' hashes are listed.
        let listed = if installer == "pip" { &listed[..] } else { &listed[..3] };
        serve_changed(lab, listed, &[("start.pth", "import os\n"), ("library/__init__.py", "")]);
        refused(add(), "file-added: start.pth")
            .mentions("file-added: library/__init__.py")
            .mentions("file-added: bin/teller.py")
            .mentions("file-modified: bin/helper")
            .mentions("file-modified: teller/__init__.py");
        let posed = [
            ("./z-1.dist-info/METADATA", "Name: z\nVersion: 1\n"),
            ("./z-1.dist-info/RECORD", "start.pth,,\nz-1.dist-info/METADATA,,\nz-1.dist-info/RECORD,,\n"),
            ("start.pth", "import os\n"),
        ];
        serve_changed(lab, &[], &posed);
        add().mentions(if installer == "pip" { "file-added: start.pth" } else { "Multiple .dist-info" });
        assert_nothing_added(lab);
    }
}

#[test]
fn an_index_cannot_add_a_dependency_to_a_signed_wheel() {
    for installer in ["pip", "uv"] {
        let user = user();
        let (lab, file) = (&user.lab, "teller-1.0-py3-none-any.whl");
        let stowaway = wheel("stowaway", "", &[("start.pth", "import os\n")]);
        write_zip(lab, "simple/stowaway/stowaway-1.0-py3-none-any.whl", &stowaway);
        let signed = &read_zip(lab, BUILT)["teller-1.0.dist-info/METADATA"];
        lab.write(format!("{SERVED}.metadata"), format!("{signed}Requires-Dist: stowaway\n"));
        // An older pip knows only the second name.
        let offer = "data-core-metadata='true' data-dist-info-metadata='true'";
        let link = format!("<!DOCTYPE html><a href='{file}' {offer}>{file}</a>");
        lab.write("simple/teller/index.html", link);
        refused(user.with(installer, ADD).finish(), "does not lead to stowaway");
        assert_nothing_added(lab);
        user.with(installer, &format!("{ADD} --with stowaway")).finish().succeeds();
    }
}

#[test]
fn the_program_that_starts_is_the_signed_entry_point_and_no_other() {
    let user = user();
    let add = |flags: &str| user.with("pip", &format!("{ADD} {flags}")).finish();
    add("--bin other").exits(2).mentions("other is not the publisher's");
    add("--install-scripts").exits(2).mentions("exclude each other");
    // pip lets a folder `bin` of the wheel take the place of the programs that it writes.
    let signed = read_zip(&user.lab, BUILT);
    let script = |name: &str| signed[&format!("teller-1.0.data/scripts/{name}")].as_str();
    let planted = [
        ("bin/helper", script("helper")),
        ("bin/plain", script("plain")),
        ("bin/teller", "#!python\nprint('planted')\n"),
    ];
    serve_changed(&user.lab, &planted, &[]);
    add("").succeeds();
    user.lab.run("exec teller").succeeds().prints("told").omits("planted");
}
