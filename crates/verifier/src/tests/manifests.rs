//! What must have been signed: name, version, expiry and the lock.

use jiff::Timestamp;

use super::{Tool, codes, draft};
use crate::Code::{Expired, LockMismatch, NameMismatch, VersionRefused};
use crate::{Digest, Draft, Pin};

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
fn a_verified_tool_carries_the_runtime_that_its_pin_demands() {
    let tool = Tool::of(&["a"]);
    let envelope = tool.signed(draft());
    let pin = Pin { runtime: Some(Digest::of("node")), ..Pin::new("1.4.2", envelope.digest()) };
    let verified = tool.trust().locked(Some(pin)).verify_envelope(&tool.root, &envelope, None).unwrap();
    assert_eq!(verified.pinned_runtime(), Some(Digest::of("node")));
}
