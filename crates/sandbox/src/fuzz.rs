//! The fuzz targets for the texts by which a confined tool could mislead its supervisor. They touch no file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::backend::linux::procfs;
use crate::process::{home, state};
use crate::relocation::Relocation;
use crate::{Shebang, autorun};

/// A target's name, seeds, and a check that panics on a broken invariant and gives `None` for refused input.
pub type Target = (&'static str, fn() -> Vec<Vec<u8>>, fn(&[u8]) -> Option<()>);

/// This crate's targets, which `scripts/fuzz` runs.
pub const TARGETS: &[Target] = &[
    ("sandbox", autorun::fuzz::config_seeds, autorun::fuzz::config),
    ("sandbox", autorun::fuzz::command_seeds, autorun::fuzz::command),
    ("sandbox", autorun::fuzz::path_seeds, autorun::fuzz::path),
    ("sandbox", || vec!["a) S 9 9 (\nVmRSS: 9".into()], process_name),
    ("sandbox", || vec!["a%2Fb%252F.c".into()], link_record),
    ("sandbox", || vec!["--a=/tree/b:/tree,/trees file:///tree".into()], relocated),
    ("scripts", || vec!["#! /usr/bin/env -S node --a\r\nb".into(), b"#!/bin/sh\t\xff".into()], shebang),
];

#[test]
fn every_seed_is_accepted_and_keeps_the_invariants() {
    for (name, seeds, check) in TARGETS {
        assert!(seeds().iter().all(|seed| check(seed).is_some()), "{name}");
    }
}

/// A process chooses its name, and no name changes what is read about it. Only `status` escapes line breaks.
fn process_name(name: &[u8]) -> Option<()> {
    let stat =
        procfs::stat_in(&[b"7 (", name, b") S 1 2 2 0 -1 64 0 0 0 0 3 4 5 6 20 0 1\n"].concat()).unwrap();
    assert_eq!((stat.parent, stat.group, stat.ticks, stat.reaped_ticks), (1, 2, 7, 11));
    let escaped = name.split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\\n"[..]);
    let status = [b"Name:\t", &*escaped, b"\nVmRSS:\t 8 kB\nVmPTE:\t 4 kB\n"].concat();
    assert_eq!(procfs::sum_in(&status, &["VmRSS", "VmPTE"]), Some(12));
    Some(())
}

/// A tool can forge the record of a link, and none leads out of its state folder.
fn link_record(name: &[u8]) -> Option<()> {
    let path = home::unflatten(&OsStr::from_bytes(name).into())?;
    let mut parts = path.as_os_str().as_bytes().split(|byte| *byte == b'/');
    assert!(path.is_relative() && parts.all(|part| part != b".."));
    assert_eq!(home::unflatten(&state::flatten(&path)).as_deref(), Some(&*path));
    Some(())
}

/// Relocating an argument only puts the prefix before the tree's path. The prefix is a byte that no argument holds.
fn relocated(input: &[u8]) -> Option<()> {
    let text = [Some(input).filter(|input| !input.contains(&0))?, b" /tree"].concat();
    let moved =
        Relocation { tree: "/tree".into(), prefix: Path::new("\0").into() }.text(OsStr::from_bytes(&text));
    let pieces: Vec<_> = moved.as_bytes().split(|byte| *byte == 0).collect();
    assert_eq!(pieces.concat(), text);
    assert!(pieces[1..].iter().all(|piece| piece.starts_with(b"/tree")));
    assert!(moved.as_bytes().ends_with(b" \0/tree"));
    Some(())
}

/// Only the first line counts, however it ends. It reads the same when written anew, and `env` starts no option.
fn shebang(script: &[u8]) -> Option<()> {
    let line = Shebang::parse(script)?;
    let first = script.split(|byte| *byte == b'\n').next()?;
    for same in [[first, b"\r\nother"].concat(), format!("#!{}", line.words().join(" ")).into()] {
        assert_eq!(Shebang::parse(&same).as_ref(), Some(&line));
    }
    let found = line.interpreter();
    assert!(!found.program.is_empty() && line.words().ends_with(found.args));
    assert!(if found.is_from_env {
        !found.program.starts_with('-')
    } else {
        found.program == line.words()[0]
    });
    Some(())
}
