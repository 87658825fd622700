//! What must have been signed: name, version, expiry, revocations and the lock.

use jiff::Timestamp;

use super::{Tool, codes, draft, key, lines};
use crate::Code::{Expired, LockMismatch, NameMismatch, Revoked, VersionRefused};
use crate::{Digest, Draft, Pin, Revocations, RevokedVersions};

fn revoking(item: &str) -> Revocations {
    let mut revoked = Revocations::default();
    revoked.add(item).unwrap();
    revoked
}

#[test]
fn every_demand_is_held_against_a_validly_signed_manifest() {
    let tool = Tool::of(&["a"]);
    let envelope = tool.signed(draft());
    let version = |requirement: &str| tool.trust().version(requirement.parse().unwrap());
    let pinned = |version, digest| tool.trust().locked(Some(Pin::new(version, digest)));
    let pin = Pin::of(&tool.trust().verify_envelope(&tool.root, &envelope, None).unwrap());
    for (trust, expected) in [
        (tool.trust().name("my-tool"), &[][..]),
        (tool.trust().name("my_tool"), &[NameMismatch]),
        (version("^1.4"), &[]),
        (version("^1.5"), &[VersionRefused]),
        (tool.trust().locked(Some(pin)), &[]),
        (pinned("1.4.2", envelope.digest()), &[]),
        (pinned("1.4.1", envelope.digest()), &[LockMismatch]),
        (pinned("1.4.2", Digest::of("another")), &[LockMismatch]),
        (tool.trust().locked(None), &[LockMismatch]),
        (version("2").name("other").locked(None), &[NameMismatch, VersionRefused, LockMismatch]),
    ] {
        assert_eq!(codes(trust.verify_manifest(&envelope)), expected, "{trust:?}");
        assert_eq!(codes(trust.verify_envelope(&tool.root, &envelope, None)), expected, "{trust:?}");
    }
}

#[test]
fn a_manifest_holds_until_it_expires() {
    let tool = Tool::of(&["a"]);
    for (expiry, expected) in [("2999-01-01T00:00:00Z", &[][..]), ("2001-01-01T00:00:00Z", &[Expired])] {
        let envelope = tool.signed(Draft { expires: Some(expiry.parse::<Timestamp>().unwrap()), ..draft() });
        assert_eq!(codes(tool.trust().verify_manifest(&envelope)), expected, "{expiry}");
    }
}

#[test]
fn a_revocation_refuses_what_it_names_and_nothing_else() {
    let tool = Tool::of(&["a", "b"]);
    let envelope = tool.signed(draft());
    for (item, is_revoked) in [
        (tool.key.public_key().fingerprint().to_string(), true),
        (key().public_key().fingerprint().to_string(), false),
        (envelope.digest().to_string(), true),
        (Digest::of("b").to_string(), true),
        (Digest::of("c").to_string(), false),
        ("my-tool@=1.4.2".into(), true),
        ("My_Tool @<2".into(), true),
        ("my.tool@*".into(), true),
        ("my-tool@=1.4.1".into(), false),
        ("mytool@*".into(), false),
    ] {
        // Later revocations add to it, and one for other versions does not hide it.
        let trust = tool.trust().revoke(&revoking(&item)).revoke(&revoking("my-tool@0.1.0"));
        assert_eq!(
            codes(trust.verify_manifest(&envelope)),
            Vec::from_iter(is_revoked.then_some(Revoked)),
            "{item}"
        );
    }
}

#[test]
fn a_revocation_reaches_a_dependency_the_subject_and_the_saved_file() {
    let tool = Tool::of(&["a"]);
    tool.write("node_modules/dep/package.json", r#"{"name": "dep", "version": "2.0.0"}"#);
    let (envelope, file) = (tool.signed(draft()), tool.folder.path().join("saved.json"));
    envelope.save(&file).unwrap();
    for (item, is_revoked) in [
        ("dep@2.0.0".into(), true),
        ("npm:dep@<3".into(), true),
        ("pypi:dep@<3".into(), false),
        ("dep@<2".into(), false),
        (envelope.unverified_manifest().unwrap().subject().to_string(), true),
        (Digest::of_file(&file).unwrap().to_string(), true),
    ] {
        let verdict = tool.trust().revoke(&revoking(&item)).verify_manifest(&envelope);
        assert_eq!(codes(verdict), Vec::from_iter(is_revoked.then_some(Revoked)), "{item}");
    }
}

#[test]
fn a_version_that_cannot_be_compared_counts_as_revoked() {
    let tool = Tool::of(&["a"]);
    let envelope = tool.signed(Draft::new("my-tool", "nightly"));
    let verdict = |item| tool.trust().revoke(&revoking(item)).verify_manifest(&envelope);
    assert!(lines(verdict("my-tool@<2"))[0].starts_with("revoked: version nightly counts as revoked"));
    assert_eq!(codes(verdict("my-tool@1.4.2")), []);
}

#[test]
fn revoked_versions_need_a_name_which_may_be_scoped() {
    let revoked: RevokedVersions = " @scope/tool@ <2 ".parse().unwrap();
    assert_eq!(revoked.name(), "@scope/tool");
    assert_eq!(revoked.renamed("tool").to_string(), "tool@<2");
    for item in ["", "tool", "@scope/tool", "@1.0.0", "tool@", "tool@>="] {
        assert!(Revocations::default().add(item).is_err(), "{item}");
    }
}
