//! Reads who built a file from the signing certificate. The statement is not used for this, since its signer
//! can write anything there.

use serde::{Deserialize, Serialize};
use sigstore_crypto::{CertificateInfo, FulcioCiClaims};

use crate::config::Origin;

/// One run of a workflow. Only its origin is pinned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Build {
    pub origin: Origin,
    /// The branch or tag.
    pub reference: Option<String>,
    pub commit: Option<String>,
}

/// Of a build that was verified earlier, only the origin is still known.
impl From<Origin> for Build {
    fn from(origin: Origin) -> Self {
        Self { origin, reference: None, commit: None }
    }
}

impl Build {
    pub(super) fn of(certificate: &CertificateInfo) -> Option<Self> {
        let signer = certificate.identity.as_ref()?.as_str();
        Some(Self::from_claims(certificate.issuer.as_ref()?, signer, &certificate.ci_claims))
    }

    pub(super) fn from_claims(issuer: &str, signer: &str, claims: &FulcioCiClaims) -> Self {
        // Certificates from before 2023 have only the claims that were GitHub's own.
        let old = &claims.deprecated_github;
        let reference = claims.source_repository_ref.clone().or(old.workflow_ref.clone());
        let commit = claims.source_repository_digest.clone().or(old.workflow_sha.clone());
        let old_repository =
            old.workflow_repository.as_ref().map(|name| format!("https://github.com/{name}"));

        // Both a file's name and a tag can hold `@`, so only this build's own ref or commit is cut off.
        let without_ref = |address: &str| {
            let mut endings = [&reference, &commit].into_iter().flatten();
            endings.find_map(|ending| Some(address.strip_suffix(ending)?.strip_suffix('@')?.to_owned()))
        };
        // With a reusable workflow the signer is that workflow, which any repository can call, and the build
        // config is the caller's. A config that is not at this ref, as on CircleCI, is named anew for each run.
        let workflow = (claims.build_config_uri.as_deref().and_then(without_ref))
            .or_else(|| without_ref(signer))
            .unwrap_or_else(|| signer.into());
        let origin = Origin {
            issuer: issuer.into(),
            repository: claims.source_repository_uri.clone().or(old_repository),
            workflow,
            repository_id: claims.source_repository_identifier.clone(),
            owner_id: claims.source_repository_owner_identifier.clone(),
        };
        Self { origin, reference, commit }
    }
}
