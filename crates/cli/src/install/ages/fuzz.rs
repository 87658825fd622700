//! The fuzz target for a registry's publish times.

use jiff::Timestamp;

use super::history::{Histories, History};
use super::{Package, Range, Rule, Verdict, Version, Want};
use crate::hosts::Registry;

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = r#"^1 || 2.0.0 - 3
        {"versions": {"1.0.0": {"dist": {"integrity": "sha512-a"}}, "1.1.0": {"deprecated": "no"}},
         "time": {"1.0.0": "2026-01-01T00:00:00Z", "1.1.0": "2026-06-01T00:00:00Z"}, "dist-tags": {"latest": "1.1.0"}}"#;
    vec![seed.into()]
}

/// The input is a range and a packument. Whatever they say, a version that nobody named passes only if it is not
/// known to be young.
pub fn packument(input: &[u8]) -> Option<()> {
    let (range, json) = str::from_utf8(input).ok()?.split_once('\n')?;
    let history = History::from_packument(json.as_bytes()).ok()?;
    let now: Timestamp = "2026-06-02T00:00:00Z".parse().unwrap();
    let rule = Rule { now, min_age: "3d".parse().unwrap(), floor: None };
    let package = |version: &Version| Package {
        wanted: vec![Want { by: Some(0), range: Range::parse(Registry::Npm, range) }],
        ..Package::new("a", Some(version.clone()), None)
    };
    let packages: Vec<_> = history.releases.keys().map(package).collect();
    let has_young = history.after(rule.cutoff()).next().is_some();
    let histories = Histories([("a".into(), Ok(history))].into());
    assert_eq!(Verdict::new(&rule, &histories, &packages).notes().is_err(), has_young);
    Some(())
}
