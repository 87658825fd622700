//! The fuzz targets for a tool's grants, and for the files that are stored about it.

use jiff::Timestamp;
use mcp_verify_verifier::Digest;
use serde_json::json;

use super::baseline::{Baseline, Behaviour, Release};
use super::compile_cache::CompileCache;
use super::grants::{Grant, Grants, Kind, Refusal};

pub fn grant_seeds() -> Vec<Vec<u8>> {
    ["TCP://*.A.test:5432", "TOKEN=api.a.test:8443", "/srv/a b/./it's", "-A"].map(Vec::from).into()
}

/// A grant has one spelling, and a shell reads the flag that is printed for it as that flag.
pub fn grant(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let kinds = [Kind::Write, Kind::Network, Kind::Private, Kind::PassEnv, Kind::Credential];
    let grants: Vec<_> = kinds.into_iter().filter_map(|kind| Grant::new(kind, text).ok()).collect();
    for grant in &grants {
        let mut flags = Grants::default();
        flags.push(grant.clone()).unwrap();
        assert_eq!(flags.list().unwrap(), std::slice::from_ref(grant));
        let printed = grant.to_string();
        assert!(!printed.contains(char::is_control));
        if grant.value.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            assert_eq!(
                shlex::split(&printed).unwrap().join("="),
                format!("{}={}", grant.kind.flag(), grant.value)
            );
        }
    }
    grants.first().map(drop)
}

pub fn stored_seeds() -> Vec<Vec<u8>> {
    let time = "2026-01-01T00:00:00Z";
    let seen = |kind, value, standing| json!({"kind": kind, "value": value, "standing": standing, "version": "1", "first": time});
    let baseline = json!({
        "format": 1, "reviewed": Digest::of("a"), "learning": [time, u32::MAX],
        "seen": [seen("host", json!("a.test"), "requested"), seen("sent", json!(4096), "new-after-update")],
    });
    let refusals =
        json!([{"grant": {"kind": "read", "value": "/a"}, "count": 2, "last": time, "in_trial": true}]);
    let cache = json!({"node": {"folder": "v22-x64", "files": [["a", 2], ["imports.cjs", 1]]}});
    vec![baseline.to_string().into(), refusals.to_string().into(), format!("{cache}\nabc").into()]
}

/// Reads the input as each of the files.
pub fn stored(input: &[u8]) -> Option<()> {
    [baseline(input), refusals(input), compile_cache(input)].into_iter().flatten().next()
}

/// Whatever was stored, a behaviour is recorded only once.
fn baseline(input: &[u8]) -> Option<()> {
    let mut baseline: Baseline = serde_json::from_slice(input).ok()?;
    let release = Release { version: "1".into(), digest: Digest::of("a") };
    let now: Timestamp = "2026-01-02T00:00:00Z".parse().unwrap();
    baseline.count_launch(&release, now);
    for behaviour in [Behaviour::Host("a.test".into()), Behaviour::Sent(5 << 20)] {
        baseline.observe(&behaviour, false, &release, now);
        assert_eq!(baseline.observe(&behaviour, false, &release, now), None);
    }
    assert!(serde_json::from_slice::<Baseline>(&serde_json::to_vec(&baseline).unwrap()).unwrap() == baseline);
    Some(())
}

fn refusals(input: &[u8]) -> Option<()> {
    for Refusal { grant, .. } in serde_json::from_slice::<Vec<Refusal>>(input).ok()? {
        assert!(!grant.to_string().contains(char::is_control));
    }
    Some(())
}

/// The header accounts for every byte.
fn compile_cache(input: &[u8]) -> Option<()> {
    CompileCache::parse(input.into())?;
    for other in [[input, b"\n"].concat(), input[..input.len() - 1].into()] {
        assert!(CompileCache::parse(other).is_none());
    }
    Some(())
}
