//! Whether the files match, and what a mirror and an inspector are shown.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Tool, codes, draft, lines};
use crate::Code::{FileMissing, FileModified, NameMismatch, PatternBlocked, Unreadable};
use crate::tree::{Listing, Node};
use crate::trust::compare::compare;
use crate::{Draft, Entry, Envelope, Finding, Inspector, Kind, Manifest, Mirror, VerifiedTool};

#[test]
fn every_difference_is_listed_in_path_order() {
    let tool = Tool::of(&["a-gone", "edited", "grown", "linked", "mode", "same", "socket", "z-gone"]);
    let at = |path: &str| tool.root.join(path);
    for link in ["link-kept", "link-moved", "link-replaced"] {
        symlink("same", at(link)).unwrap();
    }
    let envelope = tool.signed(draft());
    let verdict = || tool.trust().verify_envelope(&tool.root, &envelope, None);
    assert_eq!(codes(verdict()), []);

    for path in ["a-gone", "link-moved", "link-replaced", "linked", "socket", "z-gone"] {
        fs::remove_file(at(path)).unwrap();
    }
    for (path, text) in [("b/new", ""), ("edited", "EDITED"), ("grown", "grown!"), ("link-replaced", "same")]
    {
        tool.write(path, text);
    }
    symlink("mode", at("link-moved")).unwrap();
    symlink("same", at("linked")).unwrap();
    fs::set_permissions(at("mode"), Permissions::from_mode(0o755)).unwrap();
    UnixListener::bind(at("socket")).unwrap();
    let expected = [
        "file-missing: a-gone: it was signed and is gone",
        "file-added: b/new: it is not in the manifest",
        "file-modified: edited: its content differs from what was signed",
        "file-modified: grown: its content differs from what was signed",
        "link-changed: link-moved: it points to mode, not to same",
        "link-changed: link-replaced: a link to same became a file",
        "link-changed: linked: a file was signed, and this is a link",
        "mode-changed: mode: it became executable",
        "special-file: socket: it is a FIFO, socket or device",
        "file-missing: z-gone: it was signed and is gone",
    ];
    assert_eq!(lines(verdict()), expected);
}

#[test]
fn a_single_file_may_be_renamed_but_not_swapped_for_a_folder() {
    let tool = Tool::of(&["a", "b"]);
    let mut single = Envelope::new(&draft().scan(&tool.root.join("a")).unwrap()).unwrap();
    single.sign(&tool.key).unwrap();
    let tree = tool.signed(draft());
    tool.write("renamed", "a");
    let verdict = |path, envelope| tool.trust().verify_envelope(&tool.root.join(path), envelope, None);
    assert_eq!(codes(verdict("renamed", &single)), []);
    assert_eq!(codes(verdict("b", &single)), [FileModified]);
    assert_eq!(codes(verdict("absent", &single)), [Unreadable]);
    assert!(lines(verdict(".", &single))[0].starts_with("file-missing: a file was signed"));
    assert!(lines(verdict("a", &tree))[0].starts_with("file-missing: a folder was signed"));
}

#[test]
fn what_lies_in_an_unreadable_folder_is_not_called_missing() {
    let tool = Tool::of(&["closed/a", "open/a"]);
    // Root can list any folder, so the listing is written out.
    let nodes = vec![("closed".into(), Node::Unreadable("denied".into()))];
    let listing =
        Listing { folder: None, root: tool.root.clone(), kind: Kind::Tree, nodes, excluded: [].into() };
    let findings = compare(&draft().scan(&tool.root).unwrap(), &listing, None, None);
    let found: Vec<_> = findings.iter().map(|finding| (finding.code, finding.path.as_deref())).collect();
    assert_eq!(found, [(Unreadable, Some("closed")), (FileMissing, Some("open/a"))]);
}

#[test]
fn an_excluded_path_passes_but_stops_an_unsealed_launch() {
    let tool = Tool::of(&["a"]);
    let envelope = tool.signed(Draft { exclude: vec!["cache".into()], ..draft() });
    let unsealed =
        || tool.trust().verify_envelope(&tool.root, &envelope, None).unwrap().require_no_excluded();
    assert_eq!(codes(unsealed()), []);
    tool.write("cache/b", "");
    assert!(matches!(&lines(unsealed())[..], [line] if line.starts_with("excluded-present: cache:")));
}

struct Duplicate {
    folder: PathBuf,
    /// `None` fails.
    accepts: Option<bool>,
    finished: AtomicBool,
}

impl Mirror for Duplicate {
    fn begin(&self, _: &Manifest) -> io::Result<bool> {
        self.accepts.ok_or(io::ErrorKind::StorageFull.into())
    }

    fn create(&self, entry: &Entry) -> io::Result<File> {
        File::create(self.folder.join(entry.path.as_str()))
    }

    fn finish(&self, _: &VerifiedTool) {
        self.finished.store(true, Ordering::Relaxed);
    }
}

#[test]
fn a_copy_is_begun_only_for_a_trusted_manifest_and_finished_only_for_matching_files() {
    for (name, text, accepts, expected, copied, finished) in [
        ("my-tool", "a", Some(true), &[][..], Some("a"), true),
        ("my-tool", "b", Some(true), &[FileModified], Some("b"), false),
        ("other", "a", Some(true), &[NameMismatch], None, false),
        ("my-tool", "a", Some(false), &[], None, false),
        ("my-tool", "a", None, &[Unreadable], None, false),
    ] {
        let tool = Tool::of(&["a"]);
        let envelope = tool.signed(draft());
        tool.write("a", text);
        let copy = Duplicate { folder: tool.folder.path().into(), accepts, finished: false.into() };
        let verdict = tool.trust().name(name).verify_envelope(&tool.root, &envelope, Some(&copy));
        let written = fs::read_to_string(copy.folder.join("a")).ok();
        assert_eq!(
            (&codes(verdict)[..], written.as_deref(), copy.finished.into_inner()),
            (expected, copied, finished),
            "{name} {text} {accepts:?}"
        );
    }
}

#[derive(Debug)]
struct Blocks(&'static str);

impl Inspector for Blocks {
    fn wanted(&self, _: &str) -> usize {
        self.0.len()
    }

    fn inspect(&self, _: &str, _: Option<&Metadata>, bytes: &[u8]) -> Vec<Finding> {
        Vec::from_iter((bytes == self.0.as_bytes()).then(|| Finding::new(PatternBlocked, self.0)))
    }
}

#[test]
fn an_inspector_can_refuse_a_file_that_matches() {
    let tool = Tool::of(&["eval.js"]);
    let envelope = tool.signed(draft());
    let verdict = |start| {
        tool.trust().inspected_by(Arc::new(Blocks(start))).verify_envelope(&tool.root, &envelope, None)
    };
    assert_eq!(codes(verdict("exec")), []);
    assert_eq!(lines(verdict("eval")), ["pattern-blocked: eval.js: eval"]);
}

#[test]
fn a_manifest_compares_itself_with_a_tree_and_says_how_a_mode_changed() {
    let tool = Tool::of(&["a"]);
    let set_mode = |mode| fs::set_permissions(tool.root.join("a"), Permissions::from_mode(mode)).unwrap();
    set_mode(0o755);
    let manifest = draft().scan(&tool.root).unwrap();
    assert_eq!(codes(manifest.compare(&tool.root)), []);
    set_mode(0o644);
    assert_eq!(lines(manifest.compare(&tool.root)), ["mode-changed: a: it is no longer executable"]);
}
