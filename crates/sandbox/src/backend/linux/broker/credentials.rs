//! The broker acts with the tool's credentials, so that the kernel allows it no more than it would the tool.

use std::io;

use rustix::fs::{Gid, Uid};
use rustix::process::{getegid, geteuid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

/// Runs `action` on this thread with no capability, and as `account` if the tool has one.
pub fn as_tool<T>(account: Option<(u32, u32)>, action: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let own = thread::capabilities(None)?;
    if account.is_none() && own.effective.is_empty() {
        return action();
    }
    let ours = (geteuid(), getegid());
    let lower = || {
        if let Some((uid, gid)) = account {
            thread::set_thread_groups(&[])?;
            thread::set_thread_res_gid(None, Gid::from_raw(gid), None)?;
            thread::set_thread_res_uid(None, Uid::from_raw(uid), None)?;
        }
        thread::set_capabilities(None, CapabilitySets { effective: CapabilitySet::empty(), ..own })
    };
    let result = lower().map_err(io::Error::from).and_then(|()| action());
    if account.is_some() {
        thread::set_thread_res_uid(None, ours.0, None)?;
        thread::set_thread_res_gid(None, ours.1, None)?;
    }
    thread::set_capabilities(None, own)?;
    result
}
