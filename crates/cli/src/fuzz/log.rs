//! The fuzz target for a file of the log.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use mcp_verify_log::{self as log, Event, Head, Log, Reader};
use serde_json::json;

struct ValidLog {
    file: OsString,
    bytes: Vec<u8>,
    head: Option<Head>,
    entries: Vec<String>,
}

static VALID_LOG: LazyLock<ValidLog> = LazyLock::new(|| {
    let scratch = tempfile::tempdir().unwrap();
    let (folder, log) = (scratch.path(), Log::open(scratch.path(), 64));
    for event in [Event::Launch, Event::Denial, Event::Exit] {
        log.record(event, "a", json!({"rule": "paths"})).unwrap();
    }
    let mut files = fs::read_dir(folder).unwrap().flatten();
    let file = files.find(|file| file.file_name().to_string_lossy().ends_with(".jsonl")).unwrap();
    ValidLog {
        file: file.file_name(),
        bytes: fs::read(file.path()).unwrap(),
        head: log::verify(folder, None).unwrap().head,
        entries: entries(folder).unwrap(),
    }
});

fn entries(folder: &Path) -> Option<Vec<String>> {
    Some(Reader::open(folder).ok()?.flatten().map(|entry| entry.to_json()).collect())
}

pub fn seeds() -> Vec<Vec<u8>> {
    vec![VALID_LOG.bytes.clone()]
}

/// A file that passes against a known head shows the very entries that led to that head.
pub fn file(input: &[u8]) -> Option<()> {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    fs::write(folder.join(&VALID_LOG.file), input).unwrap();
    let shown = entries(folder);
    let is_sound = log::verify(folder, VALID_LOG.head).ok()?.ok;
    assert!(!is_sound || shown.unwrap().starts_with(&VALID_LOG.entries));
    // A writer finds the end of the chain by a parser of its own.
    Log::open(folder, 64).record(Event::Call, "a", json!({})).ok()?;
    assert!(!is_sound || log::verify(folder, VALID_LOG.head).unwrap().ok, "appending broke the chain");
    is_sound.then_some(())
}
