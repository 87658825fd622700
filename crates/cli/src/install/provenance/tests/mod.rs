mod check;
mod fetch;
mod formats;

use serde_json::{Value, json};
use sigstore_crypto::FulcioCiClaims;
use sigstore_verify::trust_root::{SIGSTORE_PRODUCTION_TRUSTED_ROOT, SIGSTORE_STAGING_TRUSTED_ROOT};
use sigstore_verify::types::{ArtifactDigest, Bundle, HashAlgorithm, Sha256Hash, Sha512Hash, Subject};
use sigstore_verify::{CertificateError, Error as Failure, TimestampError, TransparencyLogError};

use super::build::Build;
use super::decision::{Demand, Provenance};
use super::sigstore_data;
use super::verify::{Artifact, Verifier};
use crate::base::terminal::Page;
use crate::config::Origin;
use crate::hosts::Registry;

pub const RELEASE: &str = "https://github.com/sigstore/sigstore-js/.github/workflows/release.yml";
const GITHUB: &str = "https://token.actions.githubusercontent.com";

/// The SHA-512 hash of `sigstore@2.0.0`.
const INTEGRITY: &str =
    "RtTi90xIdzFmQAAKb9+Ki1nx4IR2Z5c+mFn3dN0xuPHgk3gTt3f7ZqKsZ9UFQP40ZAlm7un8LMyjhwgrTIXNPA==";
/// The SHA-256 hash of the file that the conda bundles are about.
const CONDA_HASH: &str = "54303491a8418fbed24344b513546182c29b43bf282ceb433af65e2299f9271f";

/// What the certificate of `sigstore@2.0.0` says.
fn real_build() -> Build {
    let origin = Origin {
        issuer: GITHUB.into(),
        repository: Some("https://github.com/sigstore/sigstore-js".into()),
        workflow: RELEASE.into(),
        repository_id: Some("495574555".into()),
        owner_id: Some("71096353".into()),
    };
    let commit = Some("f0b49a04e5a62250e0f60fb128004a73110fe311".into());
    Build { origin, reference: Some("refs/heads/main".into()), commit }
}

pub fn npm_artifact() -> Artifact<'static> {
    let hash = Sha512Hash::from_base64(INTEGRITY).unwrap();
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
    let digest = Sha256Hash::from_hex(CONDA_HASH).unwrap().into();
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
    assert_eq!(verify(npm_artifact()).unwrap(), [real_build()]);
    let digest = ArtifactDigest::new(HashAlgorithm::Sha2512, vec![0; 64]).unwrap();
    assert!(verify(Artifact { digest, ..npm_artifact() }).unwrap_err().contains("another file"));
    for other in
        [Artifact { name: "sigstor", ..npm_artifact() }, Artifact { version: "2.0.1", ..npm_artifact() }]
    {
        assert!(verify(other).unwrap_err().contains("another package or version, pkg:npm/sigstore@2.0.0"));
    }
}

#[test]
fn one_bad_attestation_refuses_the_good_ones_beside_it() {
    let good = &sigstore_data::npm_attestations()["attestations"][1];
    let (mut altered, mut bare) = (good.clone(), good.clone());
    alter(&mut altered["bundle"]["dsseEnvelope"]["signatures"][0]["sig"]);
    bare["bundle"] = sigstore_data::json("bundles/cosign-v3-blob.sigstore.json");
    let beside = |other: &Value| {
        builds(SIGSTORE_PRODUCTION_TRUSTED_ROOT, &npm_artifact(), &json!({"attestations": [good, other]}))
    };
    assert_eq!(beside(good).unwrap().len(), 2);
    assert!(beside(&altered).unwrap_err().contains("it does not verify"));
    assert!(beside(&bare).unwrap_err().contains("it holds no statement"));
}

#[test]
fn only_a_failure_that_a_newer_root_could_mend_is_blamed_on_the_root() {
    const TOO_OLD: &str = "the trusted root does not hold";
    const INVALID: &str = "it does not verify";
    let verifier = Verifier::new(SIGSTORE_PRODUCTION_TRUSTED_ROOT).unwrap();
    let [known, unknown] = ["conda-attestation", "conda-attestation-rekor2"].map(|file| {
        Bundle::from_json(&sigstore_data::json(&format!("bundles/{file}.sigstore.json")).to_string()).unwrap()
    });
    let mut both = known.clone();
    both.verification_material.tlog_entries.extend(unknown.verification_material.tlog_entries);
    let time = jiff::Timestamp::UNIX_EPOCH;
    let log_id = known.verification_material.tlog_entries[0].log_id.key_id.clone();
    let chain = |text: &str| Failure::from(CertificateError::ChainInvalid(text.into()));
    for (bundle, failure, start) in [
        (&known, chain("UnknownIssuer"), TOO_OLD),
        (&known, chain("InvalidSignatureForPublicKey"), TOO_OLD),
        (&known, chain("CertExpired"), INVALID),
        (&both, chain("CertExpired"), TOO_OLD),
        (&known, CertificateError::Sct("key not found".into()).into(), TOO_OLD),
        (&known, CertificateError::Sct("bad signature".into()).into(), INVALID),
        (&known, CertificateError::SctMissing.into(), INVALID),
        (&known, CertificateError::NoValidAuthority { time }.into(), TOO_OLD),
        (&known, TransparencyLogError::LogKeyNotValidAt { log_id, time }.into(), TOO_OLD),
        (&known, TimestampError::OutsideAuthorityValidity { time }.into(), TOO_OLD),
        (&known, TimestampError::Invalid(String::new()).into(), "its timestamp was altered, or"),
    ] {
        let message = verifier.explain(bundle, &failure).to_string();
        assert!(message.starts_with(start), "{message}");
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
        let without_wheel = Artifact { wheel: None, ..artifact };
        assert_eq!(
            without_wheel.is(&Subject::new(subject, digest.into())),
            is_it && registry == Registry::Npm
        );
    }
}

#[test]
fn a_statement_must_name_the_file_and_for_pypi_be_of_version_1_and_name_no_other() {
    const SLSA: &str = "https://slsa.dev/provenance/v1";
    let (digest, wheel) = (Sha256Hash::new([7; 32]), "a-1-py3-none-any.whl");
    let (made, not_made, refused) = (Some(true), Some(false), None);
    for (version, predicate, are_own, verdicts) in [
        ("v1", SLSA, &[true][..], [made, made]),
        ("v1", "https://slsa.dev/provenance/v0.2", &[true], [made, made]),
        ("v1", "https://docs.pypi.org/attestations/publish/v1", &[true], [made, made]),
        ("v1", "https://scanner.example/v1", &[true], [not_made, not_made]),
        ("v1", "https://scanner.example/v1", &[false], [refused, refused]),
        ("v1", SLSA, &[false, true], [made, refused]),
        ("v1", SLSA, &[false], [refused, refused]),
        ("v1", SLSA, &[], [refused, refused]),
        ("v0.1", SLSA, &[true], [made, refused]),
        ("v2", SLSA, &[true], [refused, refused]),
    ] {
        let found = [(Registry::Npm, "pkg:npm/a@1"), (Registry::Pypi, wheel)].map(|(registry, own)| {
            let subject = |is_own: &bool| Subject::new(if *is_own { own } else { "other" }, digest.into());
            let statement = json!({
                "_type": format!("https://in-toto.io/Statement/{version}"),
                "subject": Vec::from_iter(are_own.iter().map(subject)),
                "predicateType": predicate,
                "predicate": {},
            });
            let artifact =
                Artifact { registry, name: "a", version: "1", wheel: Some(wheel), digest: digest.into() };
            artifact.is_made_by_signer_of(&serde_json::from_value(statement).unwrap()).ok()
        });
        assert_eq!(found, verdicts, "{version} {predicate} {are_own:?}");
    }
}

#[test]
fn a_workflow_loses_only_its_own_ref_or_commit() {
    for (config, signer, workflow) in [
        (Some("caller@main"), "signer@main", "caller"),
        (Some("caller@abc"), "signer@main", "caller"),
        (Some("run/7"), "signer@abc", "signer"),
        (Some("domain"), "signer@main", "signer"),
        (None, "signer@main", "signer"),
        (None, "robot@cloud.example", "robot@cloud.example"),
    ] {
        let mut claims = FulcioCiClaims::default();
        claims.source_repository_ref = Some("main".into());
        claims.source_repository_digest = Some("abc".into());
        claims.build_config_uri = config.map(Into::into);
        assert_eq!(
            Build::from_claims(GITHUB, signer, &claims).origin.workflow,
            workflow,
            "{config:?} {signer}"
        );
    }
}

#[test]
fn the_claims_from_before_2023_count_only_where_the_newer_ones_are_missing() {
    let read = |claims: &FulcioCiClaims| {
        let build = Build::from_claims(GITHUB, "signer", claims);
        [build.origin.repository, build.reference, build.commit].map(Option::unwrap)
    };
    let mut claims = FulcioCiClaims::default();
    let old = &mut claims.deprecated_github;
    [old.workflow_repository, old.workflow_ref, old.workflow_sha] =
        ["a/b", "v1", "abc"].map(|it| Some(it.into()));
    assert_eq!(read(&claims), ["https://github.com/a/b", "v1", "abc"]);
    let new = ["https://github.com/c/d", "v2", "def"];
    [claims.source_repository_uri, claims.source_repository_ref, claims.source_repository_digest] =
        new.map(|it| Some(it.into()));
    assert_eq!(read(&claims), new);
}

#[test]
fn a_review_shows_what_is_known_of_the_build() {
    let origin = format!("  origin    verified: {RELEASE}");
    let commit = "  commit    f0b49a04e5a62250e0f60fb128004a73110fe311";
    for (provenance, lines) in [
        (Provenance::Verified(real_build()), &[&*origin, "  built at  refs/heads/main", commit][..]),
        (Provenance::Verified(real_build().origin.into()), &[&*origin]),
        (Provenance::Unknown("why".into()), &["  origin    unknown: why"]),
    ] {
        let mut page = Page::default();
        provenance.describe(&mut page);
        assert_eq!(&page, Page::default().lines(lines));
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
        (None, Some("none"), vec![&new], Some(Some(&new))),
        (pinned, Some(&*old_name), vec![&old], Some(Some(&old))),
        (pinned, Some(&*old_name), vec![], refused),
        (pinned, Some(&*old_name), vec![&new], refused),
        (pinned, Some(&*new_name), vec![&new], Some(Some(&new))),
        (None, Some(&*full_name), vec![&old, &namesake], Some(Some(&namesake))),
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

#[test]
fn a_refusal_names_its_cause_and_ends_with_each_flag_that_would_accept_the_release() {
    let [old, new] = ["a/b", "c/d"].map(|name| on_github(name, "release.yml", "refs/tags/v1"));
    let mut namesake = old.clone();
    namesake.origin.owner_id = Some("2".into());
    let (pinned, old_name, new_name) = (Some(&old.origin), old.origin.to_string(), new.origin.to_string());
    for (pinned, named, builds, cause, flags) in [
        (pinned, None, vec![], "stolen token", "none".into()),
        (pinned, None, vec![&new, &new], "and the pinned origin is", new_name.clone()),
        (pinned, Some("other"), vec![&old], "and not from other", old_name.clone()),
        (pinned, None, vec![&namesake], "taken over", format!("'{old_name}#2/1'")),
        (None, None, vec![&old, &new], "several origins", format!("{old_name} or --origin {new_name}")),
    ] {
        let refusal =
            Demand { pinned, named }.choose(&Vec::from_iter(builds.into_iter().cloned())).unwrap_err();
        assert!(refusal.contains(cause) && refusal.ends_with(&format!("pass --origin {flags}")), "{refusal}");
    }
}
