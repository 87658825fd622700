//! Appends lines. The usual one takes four system calls: lock, stat, write and unlock.

use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::path::PathBuf;

use serde_json::json;

use crate::folder::{self, Folder, if_present};
use crate::line::{self, Body, MAX_LINE};
use crate::{Head, rotation, tail};

/// The log is pruned a file at a time, so a full one holds at least three quarters of its limit.
const FILES: u64 = 8;

/// Each attempt but the last lost a race with a rotation.
const ATTEMPTS: usize = 100;

pub struct Writer {
    folder: Folder,
    path: PathBuf,
    max_bytes: u64,
    pid: u32,
    open: Option<Open>,
    /// The last line that this writer knows of, and the first line of the file that held it.
    head: Head,
    first: Option<Head>,
    /// Lines that are yet to be forwarded, which is not done under the lock.
    written: Vec<Vec<u8>>,
}

struct Open {
    file: File,
    metadata: Metadata,
    /// As this writer left it. Any other length means that somebody else has written.
    length: Option<u64>,
}

impl Writer {
    pub fn new(folder: Folder, max_bytes: u64) -> Self {
        let (path, pid) = (folder.current(), std::process::id());
        Self {
            folder,
            path,
            max_bytes,
            pid,
            open: None,
            head: Head::default(),
            first: None,
            written: Vec::new(),
        }
    }

    pub fn append(&mut self, body: &Body) -> io::Result<()> {
        let attempt = (0..ATTEMPTS).find_map(|_| self.attempt(body).transpose());
        attempt
            .unwrap_or_else(|| Err(io::Error::other("something keeps replacing it")))
            .map_err(folder::about(&self.path))
    }

    pub fn take_written(&mut self) -> impl Iterator<Item = Vec<u8>> {
        self.written.drain(..)
    }

    /// `None` if the path leads to another file now.
    /// The file stays open only after a success, so whatever went wrong is looked at afresh.
    fn attempt(&mut self, body: &Body) -> io::Result<Option<()>> {
        let mut open = match self.open.take() {
            Some(open) => open,
            None => {
                let file = rotation::open_current(&self.folder)?;
                Open { metadata: file.metadata()?, file, length: None }
            }
        };
        folder::lock(&open.file)?;
        let written = self.append_locked(&mut open, body);
        if open.file.unlock().is_ok() && matches!(written, Ok(Some(_))) {
            self.open = Some(open);
        }
        written
    }

    fn append_locked(&mut self, open: &mut Open, body: &Body) -> io::Result<Option<()>> {
        let found = if_present(self.path.symlink_metadata())?;
        let Some(found) = found.filter(|found| folder::is_same(found, &open.metadata)) else {
            return Ok(None);
        };
        if open.length != Some(found.len()) {
            self.catch_up(open, found.len())?;
        }
        let share = self.max_bytes / FILES;
        if open.length > Some(share - MAX_LINE as u64) {
            self.written.push(rotation::rotate(&self.folder, &open.file, self.head, self.max_bytes - share)?);
            return Ok(None);
        }
        self.write(open, body).map(Some)
    }

    /// Finds the end of the chain, and records whatever is amiss there.
    fn catch_up(&mut self, open: &mut Open, length: u64) -> io::Result<()> {
        let has_grown = open.length.is_some_and(|known| known < length);
        let tail = tail::last(&open.file, length)?;
        let first = if has_grown { self.first } else { line::head(&tail::first_line(&open.file)?)? };
        let resumed = if tail.head.is_none() { rotation::resume(&self.folder)? } else { None };
        let head = tail.head.or(resumed.as_ref().map(|(head, _)| *head)).unwrap_or_default();

        let seen = self.head;
        let went_back = head.seq <= seen.seq && head != seen;
        let began_again = first != self.first && first.is_some_and(|first| first.seq <= seen.seq);
        let mut notes = Vec::new();
        if went_back || began_again || resumed.is_some() {
            notes.extend(resumed.map(|(_, checkpoint)| checkpoint));
            notes.push(Body::new("gap", "", &json!({"last_seen": (seen.seq > 0).then_some(seen)})));
        }

        open.length = Some(length);
        if line::head(&tail.unended)?.is_some() {
            open.write(b"\n")?;
        } else if !tail.unended.is_empty() {
            // The piece moves into a line of its own, so that the file stays JSON.
            let whole = length - tail.unended.len() as u64;
            open.file.set_len(whole)?;
            open.length = Some(whole);
            let text = String::from_utf8_lossy(&tail.unended);
            notes.push(Body::new("torn", "", &json!({"bytes": tail.unended.len(), "text": text})));
        }

        (self.head, self.first) = (head, first);
        let noted = notes.iter().try_for_each(|note| self.write(open, note));
        // A gap that could not be recorded must be noticed again.
        noted.inspect_err(|_| self.head = seen)
    }

    fn write(&mut self, open: &mut Open, body: &Body) -> io::Result<()> {
        let (line, head) = body.after(self.head, self.pid);
        let is_first = open.length == Some(0);
        open.write(&line)?;
        self.head = head;
        if is_first {
            self.first = Some(head);
        }
        self.written.push(line);
        Ok(())
    }
}

impl Open {
    /// All of the bytes or, on a full disk, none.
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let before = self.length.unwrap_or_default();
        self.file.write_all(bytes).inspect_err(|_| _ = self.file.set_len(before))?;
        self.length = Some(before + bytes.len() as u64);
        Ok(())
    }
}
