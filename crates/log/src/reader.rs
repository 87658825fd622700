use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;

use crate::folder::{self, Folder, if_present, name_path};
use crate::line::{self, MAX_LINE};
use crate::{Entry, deferred, tail};

/// The log's entries, oldest first, across rotated files and in constant memory. It verifies nothing.
pub struct Reader {
    folder: Folder,
    /// The files left to read. The last one is kept when it ends, since it may grow.
    segments: VecDeque<Segment>,
    skipped: u64,
}

struct Segment {
    path: PathBuf,
    /// The number that the file has, or will have when it is rotated.
    number: u64,
    file: BufReader<File>,
    offset: u64,
    lines: u64,
    /// The first line identifies the file, so that one that takes its place is noticed.
    first_line: Vec<u8>,
}

pub(crate) struct RawLine {
    pub text: Vec<u8>,
    pub number: u64,
    /// The end of the log is in the middle of this line: it is being written, or its writer crashed.
    pub is_torn: bool,
}

impl Reader {
    /// Opens the log in `folder`. Where there is none, there are no entries.
    pub fn open(folder: impl Into<PathBuf>) -> io::Result<Self> {
        let folder = Folder(folder.into());
        Ok(Self { segments: open_segments(&folder).map_err(name_path(&folder.0))?, folder, skipped: 0 })
    }

    /// Looks for files that began since, so that iterating again follows the log across rotation.
    pub fn refresh(&mut self) -> io::Result<()> {
        let mut segments = open_segments(&self.folder).map_err(name_path(&self.folder.0))?;
        if let Some(last) = self.segments.back_mut() {
            if let Some(same) = segments.iter().position(|segment| segment.first_line == last.first_line) {
                // The file at this path may be a copy of the open one, and then only the copy will grow.
                let same = segments.drain(..=same).next_back().expect("the range is not empty");
                last.move_to(same)?;
            } else {
                let newest = segments.back().map(|segment| segment.number);
                segments.retain(|segment| segment.number > last.number || Some(segment.number) == newest);
            }
        }
        self.segments.extend(segments);
        Ok(())
    }

    /// How many lines so far were not entries. [`verify`](crate::verify) says where they are.
    pub fn skipped(&self) -> u64 {
        self.skipped
    }

    /// How many lines are not in the chain yet, because their writers could not get the lock.
    pub fn deferred(&self) -> usize {
        deferred::list(&self.folder).map_or(0, |paths| paths.len())
    }

    /// The file of the last line read.
    pub(crate) fn path(&self) -> PathBuf {
        self.segments.front().map_or_else(|| self.folder.current(), |segment| segment.path.clone())
    }

    pub(crate) fn has_current(&self) -> bool {
        self.segments.back().is_some_and(|segment| segment.path == self.folder.current())
    }

    pub(crate) fn next_line(&mut self) -> io::Result<Option<RawLine>> {
        loop {
            let is_last = self.segments.len() == 1;
            let Some(segment) = self.segments.front_mut() else { return Ok(None) };
            match segment.next_line(is_last).map_err(name_path(&segment.path))? {
                None if !is_last => self.segments.pop_front(),
                line => return Ok(line),
            };
        }
    }
}

impl Iterator for Reader {
    type Item = io::Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.next_line().transpose()? {
                Err(cause) => return Some(Err(cause)),
                Ok(line) if line.is_torn => return None,
                Ok(line) => match Entry::parse(&line.text) {
                    Some(entry) => return Some(Ok(entry)),
                    None => self.skipped += 1,
                },
            }
        }
    }
}

impl Segment {
    fn next_line(&mut self, is_last: bool) -> io::Result<Option<RawLine>> {
        loop {
            let mut text = Vec::with_capacity(512);
            let mut length = (&mut self.file).take(MAX_LINE as u64).read_until(b'\n', &mut text)?;
            if length == 0 {
                return Ok(None);
            }
            let (is_ended, number) = (text.ends_with(b"\n"), self.lines + 1);
            let has_head = line::head(&text)?.is_some();
            if !is_ended && length == MAX_LINE {
                length += self.file.skip_until(b'\n')?;
            } else if !is_ended && !has_head && is_last {
                self.file.seek(SeekFrom::Start(self.offset))?;
                return Ok(Some(RawLine { text, number, is_torn: true }));
            }
            (self.offset, self.lines) = (self.offset + length as u64, number);
            if !line::trim(&text).is_empty() {
                return Ok(Some(RawLine { text, number, is_torn: false }));
            }
        }
    }

    /// Carries on from the same place in `other`, or from its start if it has been cut short.
    fn move_to(&mut self, mut other: Self) -> io::Result<()> {
        if other.file.get_ref().metadata()?.len() >= self.offset {
            (other.offset, other.lines) = (self.offset, self.lines);
            other.file.seek(SeekFrom::Start(self.offset))?;
        }
        *self = other;
        Ok(())
    }
}

/// Opens every file that has any content. Once open, rotation and pruning cannot take them away.
fn open_segments(folder: &Folder) -> io::Result<VecDeque<Segment>> {
    let names = if_present(folder::read(&folder.names_lock()))?;
    names.iter().try_for_each(|file| folder::lock(file, folder::LOCK_TIMEOUT))?;
    let rotated = if_present(folder.rotated())?.unwrap_or_default();
    let current = (rotated.last().map_or(1, |last| last.saturating_add(1)), folder.current());
    let mut segments = VecDeque::new();
    for (number, path) in rotated.iter().map(|number| (*number, folder.numbered(*number))).chain([current]) {
        let Some(mut file) = if_present(folder::read(&path))? else { continue };
        let first_line = tail::first_line(&file)?;
        file.rewind()?;
        if !first_line.is_empty() {
            segments.push_back(Segment {
                path,
                number,
                file: BufReader::new(file),
                offset: 0,
                lines: 0,
                first_line,
            });
        }
    }
    Ok(segments)
}
