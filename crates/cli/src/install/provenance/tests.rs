use serde_json::{Value, json};
use sigstore_crypto::FulcioCiClaims;
use sigstore_verify::trust_root::{SIGSTORE_PRODUCTION_TRUSTED_ROOT, SIGSTORE_STAGING_TRUSTED_ROOT};
use sigstore_verify::types::{ArtifactDigest, Bundle, HashAlgorithm, Sha256Hash, Sha512Hash, Subject};

use super::build::Build;
use super::decision::{Demand, Provenance};
use super::sigstore_data;
use super::verify::{Artifact, Verifier, require_form};
use crate::hosts::Registry;

pub const RELEASE: &str = "https://github.com/sigstore/sigstore-js/.github/workflows/release.yml";
const GITHUB: &str = "https://token.actions.githubusercontent.com";

pub fn npm_artifact() -> Artifact<'static> {
    let integrity =
        "RtTi90xIdzFmQAAKb9+Ki1nx4IR2Z5c+mFn3dN0xuPHgk3gTt3f7ZqKsZ9UFQP40ZAlm7un8LMyjhwgrTIXNPA==";
    let hash = Sha512Hash::from_base64(integrity).unwrap();
    let digest = ArtifactDigest::new(HashAlgorithm::Sha2512, hash.as_slice()).unwrap();
    Artifact { registry: Registry::Npm, name: "sigstore", version: "2.0.0", wheel: None, digest }
}

fn builds(root: &str, artifact: &Artifact<'_>, answer: &Value) -> Result<Vec<Build>, String> {
    Verifier::new(root).unwrap().builds(artifact, answer).map_err(|cause| format!("{cause:#}"))
}

/// Changes one letter of a Base64 text, or one digit of a number.
fn alter(value: &mut Value) {
    let mut text = value.as_str().unwrap().to_owned();
    let place = text.len() * 7 / 8;
    let other = if &text[place..=place] == "1" { "2" } else { "1" };
    text.replace_range(place..=place, other);
    *value = text.into();
}

#[test]
fn real_bundles_of_both_rekor_versions_verify_with_ring_until_any_part_is_altered() {
    let hash = "54303491a8418fbed24344b513546182c29b43bf282ceb433af65e2299f9271f";
    let digest = Sha256Hash::from_hex(hash).unwrap().into();
    for (file, root, time) in [
        ("conda-attestation", SIGSTORE_PRODUCTION_TRUSTED_ROOT, "tlogEntries/0/integratedTime"),
        (
            "conda-attestation-rekor2",
            SIGSTORE_STAGING_TRUSTED_ROOT,
            "timestampVerificationData/rfc3161Timestamps/0/signedTimestamp",
        ),
    ] {
        let verifier = Verifier::new(root).unwrap();
        let verify =
            |bundle: &Value| verifier.signed_statement(&Bundle::from_json(&bundle.to_string())?, &digest);
        let bundle = sigstore_data::json(&format!("bundles/{file}.sigstore.json"));
        assert_eq!(verify(&bundle).unwrap().0.subject[0].name, "signed-package-2.1.0-hb0f4dca_0.conda");
        for part in [
            "/dsseEnvelope/payload",
            "/dsseEnvelope/signatures/0/sig",
            "/verificationMaterial/certificate/rawBytes",
            "/verificationMaterial/tlogEntries/0/canonicalizedBody",
            "/verificationMaterial/tlogEntries/0/inclusionProof/hashes/0",
            &format!("/verificationMaterial/{time}"),
        ] {
            let mut altered = bundle.clone();
            alter(altered.pointer_mut(part).unwrap());
            assert!(verify(&altered).is_err(), "{file} {part}");
        }
        let mut unlogged = bundle;
        unlogged["verificationMaterial"]["tlogEntries"] = json!([]);
        assert!(verify(&unlogged).is_err(), "{file}");
    }
}

#[test]
fn provenance_holds_only_for_its_own_file_name_and_version() {
    let answer = sigstore_data::npm_attestations();
    let verify = |artifact| builds(SIGSTORE_PRODUCTION_TRUSTED_ROOT, &artifact, &answer);
    assert_eq!(verify(npm_artifact()).unwrap()[0].origin.to_string(), RELEASE);
    let digest = ArtifactDigest::new(HashAlgorithm::Sha2512, vec![0; 64]).unwrap();
    assert!(verify(Artifact { digest, ..npm_artifact() }).unwrap_err().contains("another file"));
    for other in
        [Artifact { name: "sigstor", ..npm_artifact() }, Artifact { version: "2.0.1", ..npm_artifact() }]
    {
        assert!(verify(other).unwrap_err().contains("another package or version, pkg:npm/sigstore@2.0.0"));
    }
}

#[test]
fn a_root_that_lacks_a_key_is_called_too_old() {
    for list in ["tlogs", "certificateAuthorities", "ctlogs"] {
        let [mut root, other] = [SIGSTORE_PRODUCTION_TRUSTED_ROOT, SIGSTORE_STAGING_TRUSTED_ROOT]
            .map(|root| root.parse::<Value>().unwrap());
        root[list] = other[list].clone();
        let refusal =
            builds(&root.to_string(), &npm_artifact(), &sigstore_data::npm_attestations()).unwrap_err();
        assert!(refusal.contains("the root is too old"), "{list}: {refusal}");
    }
}

#[test]
fn a_subject_is_named_as_its_registry_names_it() {
    let (digest, wheel) = (Sha256Hash::new([7; 32]), Some("My.Tool-1.0rc1-py3-none-any.whl"));
    for (registry, name, version, subject, is_it) in [
        (Registry::Npm, "@a/b", "1.0.0", "pkg:npm/%40a/b@1.0.0", true),
        (Registry::Npm, "b", "1.0.0", "pkg:npm/%40a/b@1.0.0", false),
        (Registry::Pypi, "My.Tool", "1.0-rc.1", "my_tool-1.0rc1-py3-none-any.whl", true),
        (Registry::Pypi, "My.Tool", "1.0-rc.1", "my_tool-1.0rc1-py3-none-win32.whl", false),
        (Registry::Pypi, "my-tool", "1.0", "my_tool-1.0.1-py3-none-any.whl", false),
        (Registry::Pypi, "my", "1.0", "my_tool-1.0-py3-none-any.whl", false),
        (Registry::Pypi, "tool", "x", "tool-y-py3-none-any.whl", false),
    ] {
        let artifact = Artifact { registry, name, version, wheel, digest: digest.into() };
        assert_eq!(artifact.is(&Subject::new(subject, digest.into())), is_it, "{name} {subject}");
        assert!(!artifact.is(&Subject::new(subject, Sha256Hash::new([8; 32]).into())));
    }
}

#[test]
fn a_pypi_statement_is_of_version_1_and_about_one_file() {
    let subject = Subject::new("a", Sha256Hash::new([7; 32]).into());
    for (version, subjects, verdicts) in [
        ("v1", 1, [true, true]),
        ("v1", 2, [true, false]),
        ("v0.1", 1, [true, false]),
        ("v2", 1, [false, false]),
    ] {
        let statement = serde_json::from_value(json!({
            "_type": format!("https://in-toto.io/Statement/{version}"),
            "subject": vec![&subject; subjects],
            "predicateType": "https://slsa.dev/provenance/v1",
            "predicate": {},
        }))
        .unwrap();
        assert_eq!([Registry::Npm, Registry::Pypi].map(|it| require_form(it, &statement).is_ok()), verdicts);
    }
}

/// A build whose `signer` may be a reusable workflow that its own `workflow` called.
fn build(issuer: &str, repository: &str, workflow: &str, signer: &str, reference: &str) -> Build {
    let mut claims = FulcioCiClaims::default();
    claims.source_repository_uri = Some(repository.into());
    claims.source_repository_identifier = Some("1".into());
    claims.source_repository_ref = Some(reference.into());
    claims.build_config_uri = Some(format!("{workflow}@{reference}"));
    Build::from_claims(issuer, signer, &claims)
}

fn on_github(name: &str, file: &str, reference: &str) -> Build {
    let repository = format!("https://github.com/{name}");
    let shared = "https://github.com/shared/ci/.github/workflows/publish.yml@refs/tags/v2";
    build(GITHUB, &repository, &format!("{repository}/.github/workflows/{file}"), shared, reference)
}

#[test]
fn an_origin_is_the_calling_workflow_at_any_ref() {
    let origin = |name, file, reference| on_github(name, file, reference).origin;
    let first = origin("a/b", "release.yml", "refs/tags/v1");
    assert_eq!(first.to_string(), "https://github.com/a/b/.github/workflows/release.yml");
    assert_eq!(first, origin("a/b", "release.yml", "refs/tags/@a/b@2.0.0"));
    assert_ne!(first, origin("a/b", "release.yml@x.yml", "refs/tags/v1"));
    assert_ne!(first, origin("a/c", "release.yml", "refs/tags/v1"));
}

#[test]
fn only_a_sites_own_issuer_is_left_out_of_an_origins_name() {
    let name =
        |issuer, workflow| build(issuer, "https://gitlab.com/a/b", workflow, "", "main").origin.to_string();
    let own = "https://gitlab.com/a/b//.gitlab-ci.yml";
    assert_eq!(name("https://gitlab.com", own), own);
    assert_eq!(
        name("https://ci.example", own),
        format!("{own} in https://gitlab.com/a/b via https://ci.example")
    );
    assert!(
        name("https://gitlab.com", "https://gitlab.com/a/b/c//ci.yml")
            .contains(" in https://gitlab.com/a/b ")
    );
}

#[test]
fn only_its_own_name_accepts_another_origin() {
    let [old, new] = ["a/b", "c/d"].map(|name| on_github(name, "release.yml", "refs/tags/v1"));
    let mut namesake = old.clone();
    namesake.origin.repository_id = Some("2".into());
    let (old_name, new_name, full_name) =
        (old.origin.to_string(), new.origin.to_string(), namesake.origin.full_name());
    let (pinned, refused, unknown) = (Some(&old.origin), None, Some(None));
    for (pinned, named, builds, expected) in [
        (None, None, vec![], unknown),
        (None, None, vec![&new, &new], Some(Some(&new))),
        (None, None, vec![&old, &new], refused),
        (None, Some(&*new_name), vec![&old, &new], Some(Some(&new))),
        (None, Some(&*new_name), vec![&old], refused),
        (None, Some(&*new_name), vec![], refused),
        (pinned, None, vec![&new, &old], Some(Some(&old))),
        (pinned, None, vec![&new], refused),
        (pinned, None, vec![], refused),
        (pinned, Some("none"), vec![], unknown),
        (pinned, Some("none"), vec![&old], Some(Some(&old))),
        (pinned, Some("none"), vec![&new], refused),
        (pinned, Some(&*old_name), vec![&new], refused),
        (pinned, Some(&*new_name), vec![&new], Some(Some(&new))),
        (pinned, None, vec![&namesake], refused),
        (pinned, Some(&*old_name), vec![&namesake], refused),
        (pinned, Some(&*full_name), vec![&namesake], Some(Some(&namesake))),
    ] {
        let builds: Vec<_> = builds.into_iter().cloned().collect();
        let outcome = Demand { pinned, named }.choose(&builds);
        let expected = expected.map(|build| build.map(|build| &build.origin));
        assert_eq!(
            outcome.as_ref().ok().map(Provenance::origin),
            expected,
            "{pinned:?} {named:?} {builds:?}"
        );
    }
}
