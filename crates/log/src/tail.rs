//! Finds where a file's stretch of the chain starts and ends.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use crate::Head;
use crate::line::{self, MAX_LINE};

/// How much of a file's end is searched, in turn: enough for a usual line, for the longest line, and
/// for the stretch of zeros that a power cut may leave.
const WINDOWS: [u64; 3] = [1 << 10, 1 << 14, 1 << 24];

pub struct Tail {
    /// The head of the last line that has one.
    pub head: Option<Head>,
    /// What follows the last line end.
    pub unended: Vec<u8>,
}

pub fn last(mut file: &File, length: u64) -> io::Result<Tail> {
    for window in WINDOWS {
        let start = length.saturating_sub(window);
        let mut bytes = vec![0; (length - start) as usize];
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut bytes)?;
        let mut lines = bytes.split(|byte| *byte == b'\n');
        if start > 0 {
            lines.next();
        }
        let unended = lines.clone().next_back().unwrap_or_default().to_vec();
        let head = lines.rev().find_map(|text| line::head(text).transpose()).transpose()?;
        if head.is_some() || start == 0 {
            return Ok(Tail { head, unended });
        }
    }
    Err(io::Error::other("its last 16 MiB are not a security log; move it away"))
}

pub fn first_line(mut file: &File) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    file.seek(SeekFrom::Start(0))?;
    BufReader::new(file.take(MAX_LINE as u64)).read_until(b'\n', &mut text)?;
    Ok(text)
}
