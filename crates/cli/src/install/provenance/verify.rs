//! Verifies attestations against a trusted root, with no network.

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use serde_json::Value;
use sigstore_verify::trust_root::TrustedRoot;
use sigstore_verify::types::{ArtifactDigest, Bundle, SignatureContent, Statement, Subject};
use sigstore_verify::{
    CertificateError, Error as Failure, TimestampError, TransparencyLogError, VerificationPolicy,
};

use super::build::Build;
use super::{crypto, formats};
use crate::base::python::{is_wheel_of, wheel_tags};
use crate::hosts::Registry;

const ROOT_TOO_OLD: &str = "the trusted root does not hold the keys that vouch for it, so either the root is too \
    old or another service than Sigstore's signed it; upgrade mcp-verify, or name a newer root as \
    `trusted_root` under [install]";

/// npm's first provenance used the second of these.
const STATEMENT_TYPES: &[&str] = &[Statement::TYPE_V1, "https://in-toto.io/Statement/v0.1"];

/// The file that was installed, which an attestation must be about.
pub struct Artifact<'a> {
    pub registry: Registry,
    pub name: &'a str,
    pub version: &'a str,
    /// The name of its file, if it is a wheel.
    pub wheel: Option<&'a str>,
    pub digest: ArtifactDigest,
}

pub struct Verifier {
    root: TrustedRoot,
    sigstore: sigstore_verify::Verifier,
}

impl Verifier {
    /// Takes the text of a `trusted_root.json`.
    pub fn new(root: &str) -> Result<Self> {
        crypto::install();
        let root = TrustedRoot::from_json(root)?;
        Ok(Self { sigstore: sigstore_verify::Verifier::new(&root)?, root })
    }

    /// Returns the builds that a registry's answer proves. One attestation that fails refuses them all.
    pub fn builds(&self, artifact: &Artifact<'_>, answer: &Value) -> Result<Vec<Build>> {
        let mut builds = Vec::new();
        for bundle in formats::bundles(artifact.registry, answer)? {
            let (statement, build) = self.signed_statement(&bundle, &artifact.digest)?;
            if artifact.is_made_by_signer_of(&statement)? {
                builds.push(build);
            }
        }
        Ok(builds)
    }

    /// Checks the certificate's chain and its proof of logging, the log's entry, the time and the signature.
    /// Any signer passes here, and the caller compares it with the pinned one.
    pub(super) fn signed_statement(
        &self,
        bundle: &Bundle,
        digest: &ArtifactDigest,
    ) -> Result<(Statement, Build)> {
        let SignatureContent::DsseEnvelope(envelope) = &bundle.content else {
            bail!("it holds no statement")
        };
        let verified = (self.sigstore.verify(digest.clone(), bundle, &VerificationPolicy::any_identity()))
            .map_err(|failure| self.explain(bundle, &failure))?;
        let build = verified.certificate().and_then(Build::of).context("its certificate names no signer")?;
        Ok((serde_json::from_slice(envelope.payload.as_bytes())?, build))
    }

    pub(super) fn explain(&self, bundle: &Bundle, failure: &Failure) -> Error {
        let has_unknown_log = (bundle.verification_material.tlog_entries.iter())
            .any(|entry| self.root.tlogs.iter().all(|log| log.log_id != entry.log_id));
        // The crate names some of these causes only in its text. They choose the message, and all are refused.
        let has_unknown_key = match failure {
            Failure::Certificate(CertificateError::ChainInvalid(text)) => {
                // A new authority can have the name of an old one.
                ["UnknownIssuer", "InvalidSignatureForPublicKey"].iter().any(|cause| text.contains(cause))
            }
            Failure::Certificate(CertificateError::Sct(text)) => text.contains("key not found"),
            Failure::Certificate(CertificateError::NoValidAuthority { .. })
            | Failure::TransparencyLog(TransparencyLogError::LogKeyNotValidAt { .. })
            | Failure::Timestamp(TimestampError::OutsideAuthorityValidity { .. }) => true,
            _ => false,
        };
        match failure {
            _ if has_unknown_log || has_unknown_key => anyhow!("{ROOT_TOO_OLD} ({failure})"),
            Failure::ArtifactMismatch { .. } => {
                anyhow!("it is for another file than the one that was downloaded")
            }
            Failure::Timestamp(TimestampError::Invalid(_)) => {
                anyhow!("its timestamp was altered, or {ROOT_TOO_OLD} ({failure})")
            }
            _ => anyhow!("it does not verify ({failure})"),
        }
    }
}

impl Artifact<'_> {
    /// Refuses a statement that is not about this file. One that is may still be of another kind than provenance,
    /// such as a scanner's, which does not say that its signer made the file.
    pub(super) fn is_made_by_signer_of(&self, statement: &Statement) -> Result<bool> {
        ensure!(STATEMENT_TYPES.contains(&&*statement.type_), "it is not an in-toto statement");
        ensure!(
            self.registry == Registry::Npm
                || statement.type_ == Statement::TYPE_V1 && statement.subject.len() == 1,
            "it is not an in-toto v1 statement about one file, as PEP 740 demands"
        );
        ensure!(
            statement.subject.iter().any(|subject| self.is(subject)),
            "it is for another package or version, {}",
            statement.subject.first().map_or("", |subject| &subject.name)
        );
        Ok(formats::PREDICATE_TYPES.contains(&&*statement.predicate_type))
    }

    /// The digest and the name must be those of one subject, since a statement can have several.
    pub(super) fn is(&self, subject: &Subject) -> bool {
        let (sha256, sha512) = (&subject.digest.sha256, &subject.digest.sha512);
        let digests =
            [sha256.as_ref().map(|hash| hash.as_slice()), sha512.as_ref().map(|hash| hash.as_slice())];
        digests.contains(&Some(self.digest.as_bytes())) && self.is_named(&subject.name)
    }

    fn is_named(&self, subject: &str) -> bool {
        match self.registry {
            Registry::Npm => subject == format!("pkg:npm/{}@{}", self.name.replace('@', "%40"), self.version),
            Registry::Pypi => {
                is_wheel_of(subject, self.name, self.version)
                    && self.wheel.is_some_and(|wheel| wheel_tags(wheel) == wheel_tags(subject))
            }
        }
    }
}
