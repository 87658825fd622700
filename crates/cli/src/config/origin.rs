//! The origin that the lock pins for a tool: the build that its provenance names.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The issuers that speak for the repositories of one site, each with that site.
const SITES: &[(&str, &str)] = &[
    ("https://token.actions.githubusercontent.com", "https://github.com/"),
    ("https://gitlab.com", "https://gitlab.com/"),
];

/// What a signing certificate says of a build, without the parts that change with each release.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Origin {
    /// The identity provider that vouched for the other fields.
    pub issuer: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    /// The address of the workflow that ran. For a signer that has none, it is the signer's identity.
    pub workflow: String,
    /// The site's number for the repository. Whoever takes over a free name gets another number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner_id: Option<String>,
}

impl Origin {
    /// The name with the numbers, which tells apart two repositories that have had the same name.
    pub fn full_name(&self) -> String {
        let [owner, repository] =
            [&self.owner_id, &self.repository_id].map(|id| id.as_deref().unwrap_or("-"));
        format!("{self}#{owner}/{repository}")
    }

    /// Whether the workflow's address implies the repository and the issuer.
    fn is_named_by_workflow(&self) -> bool {
        let Some(repository) = &self.repository else { return false };
        let path = self.workflow.strip_prefix(repository).unwrap_or_default();
        SITES.iter().any(|(issuer, site)| self.issuer == *issuer && repository.starts_with(site))
            && ["/.github/workflows/", "//"].iter().any(|start| path.starts_with(start))
    }
}

/// The name by which a person accepts the origin.
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.repository {
            _ if self.is_named_by_workflow() => f.write_str(&self.workflow),
            Some(repository) => write!(f, "{} in {repository} via {}", self.workflow, self.issuer),
            None => write!(f, "{} via {}", self.workflow, self.issuer),
        }
    }
}
