//! Fuzz targets for what a publisher or a registry hands us. `scripts/fuzz` runs them.

use std::fs;
use std::sync::LazyLock;

use serde_json::json;

use crate::flat::FlatManifest;
use crate::manifest::Predicate;
use crate::registry::{Index, parse_versioned};
use crate::{Digest, Draft, Envelope, Manifest, PublicKey, Requirement, Revocations, SigningKey, Trust};

/// A target's name, seeds, and a check that panics on a broken invariant and gives `None` for refused input.
pub type Target = (&'static str, fn() -> Vec<Vec<u8>>, fn(&[u8]) -> Option<()>);

/// This crate's targets.
pub const TARGETS: &[Target] = &[
    ("manifest", || vec![predicate(), SIGNED.1.payload().into()], manifest),
    ("signatures", || vec![saved(&SIGNED.1)], envelope),
    ("signatures", || vec![record().into(), format!("[{0},{0}]", record()).into()], flat),
    ("signatures", key_seeds, keys),
    ("index", index_seeds, index),
    ("index", || vec!["a@>=1.2, <2.0.0-rc.1\n1.4.0+b".into(), "@a/b@=v1.04\n1.4RC1".into()], versions),
    ("packages", || vec!["Name: A_b\nVersion: 1\n\0a/b.py,,\n\"../bin/a\",,\n".into()], packages),
];

const TOOL: &str = "the tool";

static SIGNED: LazyLock<(PublicKey, Envelope)> = LazyLock::new(|| {
    let key = SigningKey::from_pem(SigningKey::generate_pem().unwrap().0.as_bytes()).unwrap();
    let manifest = Manifest::new(serde_json::from_slice(&predicate()).unwrap()).unwrap();
    let mut envelope = Envelope::new(&manifest).unwrap();
    envelope.sign(&key).unwrap();
    (key.public_key().clone(), envelope)
});

fn predicate() -> Vec<u8> {
    let predicate = json!({
        "name": "a", "version": "1.0.0", "kind": "tree", "expires": "2100-01-01T00:00:00.5+01:00",
        "exclude": ["c/**/*.{d,[e-f]}"], "command": ["a"], "surface": {"tool:a": {"n": 1.5}},
        "packages": [{"ecosystem": "npm", "name": "a", "version": "1", "paths": ["."]}],
        "entries": [
            {"path": "a", "link": "b/c"},
            {"path": "a-", "link": "../.."},
            {"path": "b/c", "size": 8, "sha256": Digest::of(TOOL), "executable": true},
        ],
    });
    predicate.to_string().into()
}

/// A bare predicate is taken too, since no mutation could keep a statement's subject right.
fn manifest(input: &[u8]) -> Option<()> {
    let bare = || Manifest::new(serde_json::from_slice::<Predicate>(input).ok()?).ok();
    let manifest = Manifest::from_payload(input).ok().or_else(bare)?;
    assert_eq!(Manifest::from_payload(&manifest.to_payload().unwrap()).unwrap(), manifest);
    for entry in manifest.entries() {
        let mut parts = std::path::Path::new(entry.path.as_str()).components();
        assert!(parts.all(|part| matches!(part, std::path::Component::Normal(_))));
        assert_eq!(manifest.entry(entry.path.as_str()), Some(entry));
        assert!(entry.path.folders().all(|folder| manifest.entry(folder).is_none()));
    }
    Some(())
}

fn saved(envelope: &Envelope) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    envelope.save(&folder.path().join("a")).unwrap();
    fs::read(folder.path().join("a")).unwrap()
}

fn envelope(input: &[u8]) -> Option<()> {
    let envelope = Envelope::parse(input).ok()?;
    let again = Envelope::parse(&saved(&envelope)).unwrap();
    assert_eq!(again.message(), envelope.message());
    assert!(again.claimed_signers().eq(envelope.claimed_signers()));
    Trust::new([SIGNED.0.clone()]).quorum(again.message(), &again.signatures).ok()?;
    assert_eq!(envelope.payload(), SIGNED.1.payload(), "a signature holds for another payload");
    Some(())
}

fn record() -> String {
    json!({"tool": "a", "version": "1", "sha256": Digest::of(TOOL), "signature": "AAAA\nAA=="}).to_string()
}

fn flat(input: &[u8]) -> Option<()> {
    let folder = tempfile::tempdir().unwrap();
    let (tool, manifest) = (folder.path().join("tool"), folder.path().join("manifest"));
    fs::write(&tool, TOOL).unwrap();
    fs::write(&manifest, input).unwrap();
    let claim = FlatManifest::load(&tool, &manifest, None).ok()?;
    assert_eq!(claim.manifest.subject(), Digest::of(TOOL));
    assert_eq!(
        FlatManifest::load(&tool, &manifest, Some(claim.manifest.name())).unwrap().digest,
        claim.digest
    );
    Some(())
}

/// DER, which the target wraps in PEM. The RSA and P-256 keys have only the shape of one.
fn key_seeds() -> Vec<Vec<u8>> {
    let (private, public) = SigningKey::generate_pem().unwrap();
    let der = |text: &str| pem::parse(text).unwrap().into_contents();
    let rsa = format!("3082010a0282010100{}0203010001", "c1".repeat(256));
    let p256 = format!("3059301306072a8648ce3d020106082a8648ce3d03010703420004{}", "01".repeat(64));
    vec![
        der(&private),
        der(&public),
        base16ct::mixed::decode_vec(rsa).unwrap(),
        base16ct::mixed::decode_vec(p256).unwrap(),
        public.into(),
    ]
}

fn keys(input: &[u8]) -> Option<()> {
    let tags = ["PUBLIC KEY", "RSA PUBLIC KEY", "PRIVATE KEY", "EC PRIVATE KEY", "RSA PRIVATE KEY"];
    let texts = tags.map(|tag| pem::encode(&pem::Pem::new(tag, input)).into_bytes());
    let key = texts.iter().map(Vec::as_slice).chain([input]).find_map(|text| {
        let Ok(private) = SigningKey::from_pem(text) else { return PublicKey::from_pem(text).ok() };
        assert!(private.public_key().verifies(input, &private.sign(input).ok()?));
        assert!(PublicKey::from_pem(text).is_err(), "a private key passes for a public one");
        Some(private.public_key().clone())
    })?;
    assert_eq!(key.fingerprint(), key.fingerprint().to_string().parse().unwrap());
    assert!(!key.verifies(TOOL.as_bytes(), &[0; 64]));
    Some(())
}

fn index_seeds() -> Vec<Vec<u8>> {
    let digest = Digest::of(TOOL);
    let releases =
        ["1.0.0", "2.0.0-rc.1", "1.1.0"].map(|version| json!({"version": version, "digest": digest}));
    let index = json!({
        "format": 1, "counter": 7, "expires": "2100-01-01T00:00:00Z", "packages": {"a": releases},
        "revoked": {"keys": [SIGNED.0.fingerprint()], "digests": [digest], "versions": ["a@<1.1", "b@*"]},
    });
    vec![index.to_string().into()]
}

fn index(input: &[u8]) -> Option<()> {
    let index: Index = parse_versioned(input).ok()?;
    let written = serde_json::to_vec(&index).unwrap();
    let again: Index = parse_versioned(&written).unwrap();
    assert_eq!(again.revoked, index.revoked);
    assert_eq!(serde_json::to_vec(&again).unwrap(), written);
    for name in index.packages.keys() {
        for release in index.candidates(name, None) {
            let why = |index: &Index| index.revoked.of_version(name, &release.version);
            assert_eq!(why(&again), why(&index));
        }
    }
    Some(())
}

/// A revocation, and a version on the next line.
fn versions(input: &[u8]) -> Option<()> {
    let (item, version) = str::from_utf8(input).ok()?.split_once('\n')?;
    let mut revoked = Revocations::default();
    revoked.add(item).ok()?;
    assert_eq!(serde_json::from_value::<Revocations>(json!(revoked)).unwrap(), revoked);
    let requirement: Requirement = item.rsplit_once('@')?.1.parse().unwrap();
    let covered = requirement.covers(version);
    assert!(!requirement.admits(version) || covered != Some(false), "a revocation misses what it names");
    Some(())
}

/// A Python package's `METADATA`, a NUL, and its `RECORD`. The first is a `package.json` too.
fn packages(input: &[u8]) -> Option<()> {
    let (metadata, record) = input.split_at(input.iter().position(|byte| *byte == 0)?);
    let folder = tempfile::tempdir().unwrap();
    for (path, bytes) in [
        ("site/a.dist-info/METADATA", metadata),
        ("site/a.dist-info/RECORD", &record[1..]),
        ("package.json", metadata),
        ("site/a/b.py", b""),
        ("bin/a", b""),
    ] {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    let manifest = Draft::new("a", "1").scan(folder.path()).expect("bad metadata is only no package");
    for path in &manifest.packages().first()?.paths {
        assert!(!path.contains("..") && folder.path().join(path).exists(), "{path} is not in the tree");
    }
    Some(())
}

#[test]
fn every_seed_is_accepted_and_keeps_the_invariants() {
    for (name, seeds, check) in TARGETS {
        assert!(seeds().iter().all(|seed| check(seed).is_some()), "{name}");
    }
}
