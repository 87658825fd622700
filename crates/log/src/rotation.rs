//! Starts new files and prunes old ones. A checkpoint opens each new file and names the last line
//! pruned so far, so that pruning can be told from removal.

use std::fs::{self, File};
use std::io::{self, Write};
use std::time::Duration;

use serde_json::{Value, json};

use crate::folder::{self, Folder, if_present};
use crate::line::Body;
use crate::{Event, Head, tail};

/// Opens the current file, which it makes if there is none.
pub fn open_current(folder: &Folder, timeout: Duration) -> io::Result<File> {
    let current = folder.current();
    if let Some(file) = if_present(folder::open(&current, &folder::appending()))? {
        return Ok(file);
    }
    let _names = folder.create_locked(&folder.names_lock(), timeout)?;
    if !current.try_exists()? {
        // A crash may have come between the two renames of a rotation.
        if_present(fs::rename(folder.next(), &current))?;
    }
    folder::open(&current, folder::appending().create(true))
}

/// Retires the current file, which the caller has locked and which ends at `head`. Old files are
/// deleted until the rest fit in `room` bytes. Returns the checkpoint.
pub fn rotate(
    folder: &Folder,
    current: &File,
    head: Head,
    room: u64,
    timeout: Duration,
) -> io::Result<Vec<u8>> {
    let _names = folder.create_locked(&folder.names_lock(), timeout)?;
    let numbers = folder.rotated()?;
    let mut files: Vec<_> = numbers.iter().map(|number| folder.numbered(*number)).collect();
    files.push(folder.current());
    let (mut kept, mut size) = (files.len(), 0);
    while kept > 0 {
        size += files[kept - 1].symlink_metadata()?.len();
        if size > room {
            break;
        }
        kept -= 1;
    }
    // The pruned head never comes from the files that remain, since that would hide a removed file.
    let pruned = match files[..kept].iter().rev().find_map(|path| last_head(&folder::read(path).ok()?)) {
        Some(last) => last,
        None => pruned_before(current)?,
    };

    if_present(fs::remove_file(folder.next()))?;
    let (line, _) = checkpoint(pruned).after(head);
    folder::appending().create_new(true).open(folder.next())?.write_all(&line)?;
    files.pop();
    files.push(folder.numbered(numbers.last().map_or(1, |last| last.saturating_add(1))));
    fs::rename(folder.current(), &files[files.len() - 1])?;
    fs::rename(folder.next(), folder.current())?;
    files[..kept].iter().try_for_each(fs::remove_file).map(|()| line)
}

/// Where the rotated files leave off, and the checkpoint that carries on from there.
pub fn resume(folder: &Folder) -> io::Result<Option<(Head, Body)>> {
    let Some(newest) = folder.rotated()?.pop() else { return Ok(None) };
    let file = folder::read(&folder.numbered(newest))?;
    let checkpoint = checkpoint(pruned_before(&file)?);
    Ok(last_head(&file).map(|head| (head, checkpoint)))
}

fn checkpoint(pruned: Head) -> Body {
    Body::new(Event::Checkpoint, "", &json!({"pruned": pruned}))
}

fn last_head(file: &File) -> Option<Head> {
    tail::last(file, file.metadata().ok()?.len()).ok()?.head
}

fn pruned_before(file: &File) -> io::Result<Head> {
    let first: Value = serde_json::from_slice(&tail::first_line(file)?).unwrap_or_default();
    Ok(first["pruned"].as_str().and_then(|head| head.parse().ok()).unwrap_or_default())
}
