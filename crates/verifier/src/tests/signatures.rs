//! Who must have signed.

use std::fs;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;

use super::{Tool, codes, draft, key, lines, trusting};
use crate::Code::{FileModified, NameMismatch, Revoked, SignatureInvalid, SignerUntrusted, ThresholdUnmet};
use crate::envelope::MAX_SIGNATURES;
use crate::{Digest, Envelope, Revocations};

const IN_TOTO: &str = "application/vnd.in-toto+json";

#[test]
fn a_quorum_is_of_distinct_trusted_unrevoked_keys() {
    let (tool, keys) = (Tool::of(&["a"]), [key(), key(), key()]);
    let named = |names: &str| names.bytes().map(|name| &keys[usize::from(name - b'a')]).collect::<Vec<_>>();
    for (signed, trusted, revoked, threshold, expected) in [
        ("a", "a", "", 1, &[][..]),
        ("cb", "ab", "", 1, &[]),
        ("ab", "ab", "", 1, &[]),
        ("", "a", "", 1, &[SignatureInvalid]),
        ("a", "", "", 1, &[SignerUntrusted]),
        ("c", "ab", "", 1, &[SignerUntrusted]),
        ("c", "ab", "", 2, &[SignerUntrusted]),
        ("ab", "abc", "", 2, &[]),
        ("ac", "ab", "", 2, &[ThresholdUnmet]),
        ("a", "aa", "", 2, &[ThresholdUnmet]),
        ("a", "ab", "b", 1, &[]),
        ("a", "ab", "a", 1, &[Revoked]),
        ("ab", "ab", "a", 1, &[]),
        ("ab", "ab", "a", 2, &[Revoked, ThresholdUnmet]),
        ("abc", "abc", "a", 2, &[]),
    ] {
        let mut envelope = tool.signed_by(draft(), &named(signed));
        // A signature that is repeated must count once.
        envelope.signatures.extend_from_within(..);
        let keys = named(revoked).iter().map(|key| key.public_key().fingerprint()).collect();
        let trust = trusting(&named(trusted))
            .threshold(threshold.try_into().unwrap())
            .revoke(&Revocations { keys, ..Revocations::default() });
        let row = (signed, trusted, revoked, threshold);
        assert_eq!(codes(trust.verify_manifest(&envelope)), expected, "{row:?}");
    }
}

#[test]
fn an_unmet_threshold_says_so_when_it_could_never_be_met() {
    let (tool, other) = (Tool::of(&["a"]), key());
    let envelope = tool.signed(draft());
    let refusal = |keys| lines(trusting(keys).threshold(2.try_into().unwrap()).verify_manifest(&envelope));
    let (two, one_twice) = ([&tool.key, &other], [&tool.key, &tool.key]);
    assert_eq!(refusal(&two), ["threshold-unmet: 1 of the 2 required keys signed"]);
    assert!(refusal(&one_twice)[0].contains("above the number of distinct trusted keys, 1;"));
}

#[test]
fn a_hint_words_a_refusal_and_decides_nothing() {
    let (tool, stranger) = (Tool::of(&["a"]), key());
    let [ours, theirs] = [&tool.key, &stranger].map(|key| key.public_key().fingerprint().to_string());
    for (signer, hint, expected) in [
        (&tool.key, "", &[][..]),
        (&tool.key, &theirs, &[]),
        (&stranger, "", &[SignatureInvalid]),
        (&stranger, &ours, &[SignatureInvalid]),
        (&stranger, &theirs, &[SignerUntrusted]),
    ] {
        let mut envelope = tool.signed_by(draft(), &[signer]);
        envelope.signatures[0].hint = hint.into();
        assert_eq!(codes(tool.trust().verify_manifest(&envelope)), expected, "{hint}");
    }
}

#[test]
fn a_verified_tool_names_only_the_trusted_keys_that_signed() {
    let (tool, idle, stranger) = (Tool::of(&["a"]), key(), key());
    let (envelope, file) = (tool.signed_by(draft(), &[&tool.key, &stranger]), tool.folder.path().join("m"));
    envelope.save(&file).unwrap();
    let verified = trusting(&[&idle, &tool.key]).verify(&tool.root.join("."), &file).unwrap();
    assert_eq!(verified.signers().collect::<Vec<_>>(), [tool.key.public_key().fingerprint()]);
    assert_eq!((verified.root(), verified.digest()), (&*tool.root, envelope.digest()));
}

#[test]
fn a_signature_covers_the_payload_and_its_type_as_dsse_lays_them_out() {
    let example = Envelope::wrap("http://example.com/HelloWorld", b"hello world");
    assert_eq!(example.message(), b"DSSEv1 29 http://example.com/HelloWorld 11 hello world");
    assert_eq!(example.digest(), Digest::of("hello world"));

    let tool = Tool::of(&["a"]);
    let signed = tool.signed(draft());
    let verdict = |payload_type: &str, payload: &[u8]| {
        let signatures = [json!({"sig": BASE64_URL_SAFE_NO_PAD.encode(&signed.signatures[0].bytes)})];
        let payload = BASE64_STANDARD.encode(payload);
        let json = json!({"payloadType": payload_type, "payload": payload, "signatures": signatures});
        let envelope = Envelope::parse(json.to_string().as_bytes()).map_err(|error| error.to_string());
        envelope.map(|envelope| codes(tool.trust().verify_manifest(&envelope)))
    };
    assert_eq!(verdict(IN_TOTO, signed.payload()), Ok(vec![]));
    assert_eq!(verdict(IN_TOTO, b"never parsed"), Ok(vec![SignatureInvalid]));
    assert!(verdict("text/plain", signed.payload()).unwrap_err().contains("the payload type is"));
}

#[test]
fn a_file_that_is_no_envelope_is_told_why() {
    for (json, why) in [
        (r#"{"payloadType": "#, "is truncated"),
        (r#"{"signature": ""}"#, "looks like a flat manifest"),
        ("{}", "is not a DSSE envelope"),
    ] {
        assert!(Envelope::parse(json.as_bytes()).unwrap_err().to_string().contains(why), "{json}");
    }
}

#[test]
fn only_a_signature_that_holds_is_attached_once_per_key_and_up_to_the_limit() {
    let (tool, other) = (Tool::of(&["a"]), key());
    let mut envelope = tool.signed_by(draft(), &[&tool.key, &other, &tool.key]);
    let expected = [&other, &tool.key].map(|key| key.public_key().fingerprint().to_string());
    assert_eq!(envelope.claimed_signers().collect::<Vec<_>>(), expected);

    let (last, filler) = (key(), envelope.signatures[0].clone());
    assert!(envelope.attach(last.public_key(), filler.bytes.clone()).is_err());
    envelope.signatures.resize(MAX_SIGNATURES - 1, filler);
    envelope.sign(&last).unwrap();
    assert!(envelope.sign(&key()).unwrap_err().to_string().contains("limit of 32 signatures"));
}

#[test]
fn a_flat_manifest_passes_only_where_it_is_asked_for() {
    let tool = Tool::of(&["a"]);
    let (file, manifest) = (tool.root.join("a"), tool.folder.path().join("m"));
    let signature = BASE64_STANDARD.encode(tool.key.sign(b"a").unwrap());
    let record = json!({"tool": "t", "version": "1", "sha256": Digest::of("a"), "signature": signature});
    fs::write(&manifest, record.to_string()).unwrap();
    let flat = tool.trust().flat();
    assert_eq!(codes(flat.verify(&file, &manifest)), []);
    assert_eq!(codes(tool.trust().verify(&file, &manifest)), [crate::Code::ManifestInvalid]);
    assert_eq!(codes(trusting(&[&key()]).flat().verify(&file, &manifest)), [SignatureInvalid]);
    assert_eq!(codes(flat.clone().name("other").verify(&file, &manifest)), [NameMismatch]);
    tool.write("a", "b");
    assert_eq!(codes(flat.verify(&file, &manifest)), [FileModified]);
}

#[test]
fn a_broken_signature_of_a_trusted_key_is_named_before_a_strangers() {
    let tool = Tool::of(&["a"]);
    let mut envelope = tool.signed_by(draft(), &[&tool.key, &key()]);
    envelope.signatures[0].bytes[0] ^= 1;
    assert_eq!(codes(tool.trust().verify_manifest(&envelope)), [SignatureInvalid]);
}
