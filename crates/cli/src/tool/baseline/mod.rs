//! A tool's baseline: the hosts that it reaches, the programs that it starts, what it is refused and how much it
//! sends. It is kept in a file of its own, because the log is pruned and is too long to read at each launch.

mod model;

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Context, Result};
use mcp_verify_verifier::files;

pub use self::model::{Baseline, Behaviour, Release, Seen, Standing};
use crate::base::home::Home;
use crate::store::read_record;

/// Loads the baseline of a tool that has run.
pub fn load(home: &Home, name: &str) -> Result<Option<Baseline>> {
    let file = file(home, name);
    let read = || Ok::<_, anyhow::Error>(serde_json::from_value(read_record(&file, 4)?)?);
    let advice =
        || format!("its baseline cannot be read; `mcp-verify baseline {name} --reset` starts another");
    file.exists().then(read).transpose().with_context(advice)
}

/// Changes a baseline, and saves it if it then differs. Several copies of a tool may do so at once.
pub fn edit<T>(home: &Home, name: &str, change: impl Fn(&mut Baseline) -> T) -> Result<T> {
    let changed = || {
        let before = load(home, name)?;
        let mut baseline = before.clone().unwrap_or_default();
        let outcome = change(&mut baseline);
        anyhow::Ok((outcome, Some(baseline).filter(|after| before.as_ref() != Some(after))))
    };
    // Nearly everything is known already. That takes no lock, so a busy tool cannot keep others from theirs.
    if let (outcome, None) = changed()? {
        return Ok(outcome);
    }
    locked(home, || {
        let (outcome, after) = changed()?;
        if let Some(baseline) = after {
            files::write_private(&file(home, name), &serde_json::to_vec(&baseline)?)?;
        }
        Ok(outcome)
    })
}

pub fn forget(home: &Home, name: &str) -> Result<()> {
    let file = file(home, name);
    if file.exists() {
        locked(home, || fs::remove_file(&file).with_context(|| format!("cannot delete {}", file.display())))?;
    }
    Ok(())
}

fn locked<T>(home: &Home, work: impl FnOnce() -> Result<T>) -> Result<T> {
    fs::create_dir_all(home.baselines())?;
    let folder = File::open(home.baselines())?;
    wait_for_lock(&folder)?;
    let outcome = work();
    // A process that was forked meanwhile would hold the lock past our close.
    folder.unlock()?;
    outcome
}

/// A tool waits for this lock, so a holder that is suspended must not keep it waiting for long.
fn wait_for_lock(folder: &File) -> Result<()> {
    for _ in 0..1000 {
        if folder.try_lock().is_ok() {
            return Ok(());
        }
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    folder.try_lock().context("another process keeps the baselines locked")
}

fn file(home: &Home, name: &str) -> PathBuf {
    home.baselines().join(format!("{name}.json"))
}
