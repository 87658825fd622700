//! The fuzz target for OSV records.

use mcp_verify_verifier::Ecosystem;

use super::database::Database;
use super::files::Records;
use super::local_copy::LocalCopy;
use super::record::Record;
use super::releases::Release;
use super::version::Order;

pub fn seeds() -> Vec<Vec<u8>> {
    let json = r#"{"id": "MAL-1", "modified": "2026-01-01T00:00:00Z", "aliases": ["CVE-1"], "affected": [{
        "package": {"ecosystem": "npm", "name": "a"}, "versions": ["0.1.0"],
        "severity": [{"type": "CVSS_V3", "score": "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:C/C:H/I:H/A:H"}],
        "ranges": [{"type": "SEMVER", "events": [{"introduced": "0"}, {"fixed": "1.2.0"}, {"limit": "*"}]}]}]}"#;
    let yaml = "id: PYSEC-1\naffected:\n- package: {ecosystem: PyPI, name: A_b}\n  ranges:\n  \
        - {type: ECOSYSTEM, events: [{introduced: 1.0rc1}, {last_affected: 1!2.post1}]}\n";
    vec![json.into(), yaml.into()]
}

/// A record comes back from the local copy as it went in, and a version that is named as fixed is not affected.
pub fn record(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let record = Record::from_json(text).or_else(|_| Record::from_yaml(text)).ok()??;
    let mut records = Records::default();
    records.by_id.insert(record.id.clone(), record);
    let database = Database::new(records);
    let bytes = LocalCopy::encode(&database).unwrap();
    let load = |ecosystem| LocalCopy::parse(bytes.clone()).unwrap().all_of(ecosystem).unwrap().advisories;
    assert!(load(Ecosystem::Npm).into_iter().chain(load(Ecosystem::Pypi)).eq(database.advisories.clone()));
    for (name, known) in &database.advisories {
        let release = Release { name: name.clone(), version: "1.0.0".into(), paths: Vec::new() };
        for fixed in database.matches(&release).iter().flat_map(|found| &found.fixed) {
            assert!(!known.iter().any(|advisory| advisory.affects(Order::of(name.ecosystem), fixed)));
        }
    }
    Some(())
}
