//! What a revocation refuses, at a launch and afterwards.

use std::fs;
use std::num::NonZeroUsize;

use super::{Tool, codes, draft, key, lines, trusting};
use crate::Code::{Revoked, SignerUntrusted};
use crate::{
    Digest, Draft, Envelope, Fingerprint, PublicKey, Revocations, RevokedVersions, SigningKey, Trust,
};

fn revoking(item: &str) -> Revocations {
    let mut revoked = Revocations::default();
    revoked.add(item).unwrap();
    revoked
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

#[test]
fn each_kind_of_item_is_listed_as_it_can_be_added() {
    let (signer, digest) = (key().public_key().fingerprint().to_string(), Digest::of("a").to_string());
    let mut revoked = revoking("a ==1.0");
    [&signer, &digest].into_iter().for_each(|item| revoked.add(item).unwrap());
    assert_eq!(revoked.items(), [signer, digest, "a@1.0".into()].into());
    assert_eq!(["1.0", "2.0"].map(|version| revoked.of_version("a", version).is_some()), [true, false]);
}

#[test]
fn a_key_is_revoked_by_the_digest_of_its_file_however_that_is_written() {
    let (folder, public) = (tempfile::tempdir().unwrap(), SigningKey::generate_pem().unwrap().1);
    let (file, signer) =
        (folder.path().join("a.pem"), PublicKey::from_pem(public.as_bytes()).unwrap().fingerprint());
    fs::write(&file, &public).unwrap();
    for (item, is_revoked) in [
        (Digest::of(&public).to_string(), true),
        (Fingerprint(Digest::of(&public)).to_string(), true),
        (Digest::of("another").to_string(), false),
    ] {
        let mut revoked = revoking(&item);
        revoked.recognise_key(&file).unwrap();
        assert_eq!(revoked.keys.contains(&signer), is_revoked, "{item}");
    }
}

#[test]
fn each_revoked_package_or_file_is_reported_once_with_its_path() {
    let tool = Tool::of(&["a"]);
    for name in ["my-tool", "dep"] {
        tool.write(
            &format!("node_modules/{name}/package.json"),
            &format!(r#"{{"name": "{name}", "version": "1.4.2"}}"#),
        );
    }
    let envelope = tool.signed(draft());
    let manifest = envelope.unverified_manifest().unwrap();
    let file = Digest::of("a").to_string();
    for (items, expected) in [
        (&["my-tool@*", "my-tool@<2"][..], &[None][..]),
        (&["d*@*", &file], &[Some("node_modules/dep"), Some("a")]),
        (&["x*@*"], &[]),
    ] {
        let mut revoked = Revocations::default();
        items.iter().for_each(|item| revoked.add(item).unwrap());
        let findings = revoked.findings(&manifest, envelope.digest());
        assert_eq!(Vec::from_iter(findings.iter().map(|found| found.path.as_deref())), expected, "{items:?}");
    }
    assert_eq!(revoking(&file).in_tree(&manifest).len(), 1);

    let single = draft().scan(&tool.root.join("a")).unwrap();
    assert_eq!(revoking(&file).findings(&single, envelope.digest()).len(), 1);
}

#[test]
fn a_vague_revocation_cannot_be_published_and_is_read_as_all_that_it_can_mean() {
    for (item, is_matchable, is_total, widened) in [
        ("a@<2", true, false, ""),
        ("a@*", true, true, ""),
        ("a*@<2", false, false, ""),
        ("a@Latest", false, false, "a@*"),
        ("a@<1, >2", false, false, "a@<1 a@>2"),
    ] {
        let revoked: RevokedVersions = item.parse().unwrap();
        let shown = Vec::from_iter(revoked.widened().unwrap().iter().map(ToString::to_string)).join(" ");
        assert_eq!(
            (revoked.require_matchable().is_ok(), revoked.is_total(), &*shown),
            (is_matchable, is_total, widened),
            "{item}"
        );
    }
}

#[test]
fn a_running_tool_needs_enough_signers_that_are_still_trusted() {
    let (tool, second, other) = (Tool::of(&["a"]), key(), key());
    let (envelope, both) = (tool.signed_by(draft(), &[&tool.key, &second]), trusting(&[&tool.key, &second]));
    let verified = both.verify_envelope(&tool.root, &envelope, None).unwrap();
    let two = NonZeroUsize::new(2).unwrap();
    let revoked = revoking(&second.public_key().fingerprint().to_string());
    for (trust, expected) in [
        (both.clone(), &[][..]),
        (both.clone().threshold(two), &[]),
        (both.clone().revoke(&revoked), &[]),
        (both.clone().threshold(two).revoke(&revoked), &[Revoked]),
        (trusting(&[&other, &second]), &[]),
        (trusting(&[&other]), &[SignerUntrusted]),
    ] {
        let findings = trust.recheck(&verified, &tool.root.join("gone"));
        assert_eq!(Vec::from_iter(findings.iter().map(|found| found.code)), expected, "{trust:?}");
    }
}

#[test]
fn a_manifests_file_is_revoked_as_it_is_saved_and_only_for_the_tool_that_it_holds() {
    let tool = Tool::of(&["a"]);
    let (envelope, file) = (tool.signed(draft()), tool.folder.path().join("saved.json"));
    let verified = tool.trust().verify_envelope(&tool.root, &envelope, None).unwrap();
    // No file that `save` writes has this space, so only the digest of the file itself can match.
    let revoking_saved = |envelope: &Envelope| -> Trust {
        envelope.save(&file).unwrap();
        let saved = fs::read_to_string(&file).unwrap();
        assert!(saved.ends_with("}\n"));
        fs::write(&file, saved + " ").unwrap();
        tool.trust().revoke(&revoking(&Digest::of_file(&file).unwrap().to_string()))
    };
    let trust = revoking_saved(&envelope);
    assert_eq!(codes(trust.verify(&tool.root, &file)), [Revoked]);
    assert_eq!(trust.recheck(&verified, &file).len(), 1);
    assert!(revoking_saved(&tool.signed(Draft::new("my-tool", "2"))).recheck(&verified, &file).is_empty());
}
