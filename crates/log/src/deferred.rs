//! Lines that wait for their place in the chain.
//!
//! A process can be suspended while it holds the log's lock, and must not stop all the others. A
//! writer that cannot get the lock saves each line as a file of its own, which needs no lock. The
//! next writer that gets the lock moves those lines into the chain, ahead of its own.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use jiff::Timestamp;

use crate::folder::{self, Folder, if_present};

/// Each file takes a block of the disk, however short its line is.
const BLOCK_BYTES: u64 = 4096;

/// The files are counted once in this many lines, because counting reads the whole folder.
const COUNT_EVERY: u64 = 64;

/// Saves a writer's `number`th deferred line in a row, unless the waiting lines fill `max_bytes`.
pub fn save(folder: &Folder, line: &[u8], number: u64, max_bytes: u64) -> io::Result<()> {
    if number.is_multiple_of(COUNT_EVERY) && list(folder)?.len() as u64 * BLOCK_BYTES >= max_bytes {
        return Err(folder::locked());
    }
    let name = format!("{:020}-{}-{number:09}", Timestamp::now().as_nanosecond(), std::process::id());
    // The line is written outside the folder and renamed into it, so that nobody reads half of it.
    let (partial, path) = (folder.0.join(format!("{name}.partial")), folder.deferred().join(name));
    let saved = folder::appending().create_new(true).open(&partial)?.write_all(line).and_then(|()| {
        // Another writer removes the folder whenever it has emptied it.
        while if_present(fs::rename(&partial, &path))?.is_none() {
            partial.symlink_metadata()?;
            folder::create_private(&folder.deferred())?;
        }
        Ok(())
    });
    saved.inspect_err(|_| _ = fs::remove_file(&partial))
}

/// The files of the waiting lines, oldest first.
pub fn list(folder: &Folder) -> io::Result<Vec<PathBuf>> {
    let path = folder.deferred();
    let Some(found) = if_present(path.symlink_metadata())? else { return Ok(Vec::new()) };
    // A link is not followed, because the writer deletes every file that is listed here.
    if !found.is_dir() {
        return Err(io::Error::other(format!("{} is not a folder; move it away", path.display())));
    }
    let entries = if_present(fs::read_dir(&path)).map_err(folder::name_path(&path))?.into_iter().flatten();
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort_unstable();
    Ok(paths)
}
