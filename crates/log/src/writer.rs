//! Appends lines. A usual line takes five system calls: lock, stat, a look for deferred lines, write and unlock.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;

use crate::folder::{self, Folder, if_present};
use crate::line::{self, Body, MAX_LINE};
use crate::{Event, Head, deferred, rotation, tail};

/// The log is pruned a file at a time, so a full one holds at least three quarters of its limit.
const FILES: u64 = 8;

/// A writer tries again when the file was rotated under it, up to this many times.
const ATTEMPTS: usize = 100;

/// How long a writer waits for a lock before it defers its line. A lock is usually held for microseconds.
const DEFER_AFTER: Duration = Duration::from_millis(500);

pub struct Writer {
    folder: Folder,
    path: PathBuf,
    max_bytes: u64,
    open: Option<OpenFile>,
    /// The last line that this writer knows of.
    head: Head,
    /// The first line of the file that held `head`.
    first: Option<Head>,
    /// How many lines this writer has deferred since it last got the lock.
    deferred: u64,
    /// The lines that the caller has yet to forward, which is not done under the lock.
    pub to_forward: Vec<Vec<u8>>,
}

struct OpenFile {
    file: File,
    metadata: Metadata,
    /// The length at which this writer left the file. Any other means that somebody else has written.
    length: Option<u64>,
}

impl Writer {
    pub fn new(folder: Folder, max_bytes: u64) -> Self {
        let (path, head) = (folder.current(), Head::default());
        Self { folder, path, max_bytes, open: None, head, first: None, deferred: 0, to_forward: Vec::new() }
    }

    pub fn append(&mut self, body: &Body) -> io::Result<()> {
        // Only the first line waits for a process that is stuck, so that later calls are not slowed.
        let timeout = if self.deferred == 0 { DEFER_AFTER } else { Duration::ZERO };
        let appended = match self.append_to_chain(Some(body), timeout) {
            Err(cause) if cause.kind() == io::ErrorKind::TimedOut => self.defer(body),
            appended => appended,
        };
        // The line is forwarded anyway, so that breaking the log does not silence its alerts.
        self.to_forward.extend(appended.is_err().then(|| body.unchained("unlogged")));
        appended.map_err(folder::name_path(&self.path))
    }

    /// Makes a last attempt to chain the lines that this writer deferred. If it fails, they stay saved.
    pub fn finish(&mut self) {
        if self.deferred > 0 {
            let _ = self.append_to_chain(None, DEFER_AFTER);
        }
    }

    fn defer(&mut self, body: &Body) -> io::Result<()> {
        let line = body.unchained("deferred");
        deferred::save(&self.folder, &line, self.deferred, self.max_bytes)?;
        self.deferred += 1;
        self.to_forward.push(line);
        Ok(())
    }

    fn append_to_chain(&mut self, body: Option<&Body>, timeout: Duration) -> io::Result<()> {
        for _ in 0..ATTEMPTS {
            let mut open = match self.open.take() {
                Some(open) => open,
                None => {
                    let file = rotation::open_current(&self.folder, timeout)?;
                    OpenFile { metadata: file.metadata()?, file, length: None }
                }
            };
            folder::lock(&open.file, timeout)?;
            let written = self.append_locked(&mut open, body, timeout);
            let unlocked = open.file.unlock();
            if written? {
                // The file stays open only after a success, so that any fault is examined afresh.
                (self.open, self.deferred) = (unlocked.is_ok().then_some(open), 0);
                return Ok(());
            }
        }
        Err(io::Error::other("something keeps replacing it"))
    }

    /// Writes the deferred lines, then `body`. Returns false if the path leads to another file now.
    fn append_locked(
        &mut self,
        open: &mut OpenFile,
        body: Option<&Body>,
        timeout: Duration,
    ) -> io::Result<bool> {
        let found = if_present(self.path.symlink_metadata())?;
        let Some(found) = found.filter(|found| folder::is_same(found, &open.metadata)) else {
            return Ok(false);
        };
        if open.length != Some(found.len()) {
            self.catch_up(open, found.len())?;
        }
        let waiting = deferred::list(&self.folder)?;
        for path in &waiting {
            if self.rotate_if_full(open, timeout)? {
                return Ok(false);
            }
            let line = folder::read(path).and_then(|file| tail::first_line(&file));
            let line = line.map_err(folder::name_path(path))?;
            self.write(open, &Body::from_unchained(&line).unwrap_or_else(|| torn(&line)))?;
            // The process that deferred the line has forwarded it already.
            self.to_forward.pop();
            // A crash just before this step repeats the line, which is better than losing it.
            fs::remove_file(path)?;
        }
        if !waiting.is_empty() {
            let _ = fs::remove_dir(self.folder.deferred());
        }
        if self.rotate_if_full(open, timeout)? {
            return Ok(false);
        }
        body.map_or(Ok(()), |body| self.write(open, body)).map(|()| true)
    }

    fn rotate_if_full(&mut self, open: &OpenFile, timeout: Duration) -> io::Result<bool> {
        let share = self.max_bytes / FILES;
        let is_full = open.length > Some(share - MAX_LINE as u64);
        if is_full {
            let room = self.max_bytes - share;
            self.to_forward.push(rotation::rotate(&self.folder, &open.file, self.head, room, timeout)?);
        }
        Ok(is_full)
    }

    /// Finds the end of the chain, and records a gap or a torn line if there is one.
    fn catch_up(&mut self, open: &mut OpenFile, length: u64) -> io::Result<()> {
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
            notes.push(Body::new(Event::Gap, "", &json!({"last_seen": (seen.seq > 0).then_some(seen)})));
        }

        open.length = Some(length);
        if line::head(&tail.unended)?.is_some() {
            open.write(b"\n")?;
        } else if !tail.unended.is_empty() {
            // The piece moves into a line of its own, so that the file stays JSON.
            let whole = length - tail.unended.len() as u64;
            open.file.set_len(whole)?;
            open.length = Some(whole);
            notes.push(torn(&tail.unended));
        }

        (self.head, self.first) = (head, first);
        let noted = notes.iter().try_for_each(|note| self.write(open, note));
        // A gap that could not be recorded must be noticed again.
        noted.inspect_err(|_| self.head = seen)
    }

    fn write(&mut self, open: &mut OpenFile, body: &Body) -> io::Result<()> {
        let (line, head) = body.after(self.head);
        let is_first = open.length == Some(0);
        open.write(&line)?;
        self.head = head;
        if is_first {
            self.first = Some(head);
        }
        self.to_forward.push(line);
        Ok(())
    }
}

fn torn(piece: &[u8]) -> Body {
    Body::new(Event::Torn, "", &json!({"bytes": piece.len(), "text": String::from_utf8_lossy(piece)}))
}

impl OpenFile {
    /// Writes all of the bytes or, on a full disk, none of them.
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let before = self.length.unwrap_or_default();
        self.file.write_all(bytes).inspect_err(|_| _ = self.file.set_len(before))?;
        self.length = Some(before + bytes.len() as u64);
        Ok(())
    }
}
