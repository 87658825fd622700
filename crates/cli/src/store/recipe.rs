//! How a tool is installed. It is kept, so that `update` does the same again.

use serde::{Deserialize, Serialize};

use super::publisher::Publisher;
use super::source::Source;
use crate::config::Age;

#[derive(Clone, Serialize, Deserialize)]
pub struct Recipe {
    pub source: Source,
    #[serde(default)]
    pub options: Options,
}

#[derive(clap::Args, Clone, Default, PartialEq, Serialize, Deserialize)]
#[command(next_help_heading = "Installing")]
#[serde(default)]
pub struct Options {
    /// Which of the package's programs to run
    #[arg(long, value_name = "PROGRAM")]
    pub bin: Option<String>,
    /// Another package from the same registry to install beside it
    #[arg(long, value_name = "PACKAGE")]
    pub with: Vec<String>,
    /// Run npm's install scripts, or build Python packages that have no wheel, in the sandbox
    #[arg(long)]
    pub install_scripts: bool,
    /// A host beside your registries that the installer, and those scripts or builds, may reach
    #[arg(long, value_name = "H")]
    pub install_network: Vec<String>,
    /// The publisher's public key, a PEM file or env:VAR, which must have signed this release and every update
    #[arg(long, value_name = "PUB", value_parser = Publisher::from_argument)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signer: Option<Publisher>,
    /// The origin that its provenance must show, or `none` to go without provenance
    #[arg(long, value_name = "ORIGIN")]
    #[serde(skip)]
    pub origin: Option<String>,
    /// Leave matching paths unsigned, and out of the sealed copy
    #[arg(long, value_name = "GLOB")]
    pub exclude: Vec<String>,
    /// Make no trial launch and pin no definitions, as for a tool that is not an MCP server
    #[arg(long)]
    pub no_surface: bool,
    /// Choose no release that is younger than this, such as 12h or 0d [default: the config's, or 3d]
    #[arg(long, value_name = "AGE")]
    #[serde(skip)]
    pub min_age: Option<Age>,
    /// The pinned version, in an update that names no other.
    #[arg(skip)]
    #[serde(skip)]
    pub updates: Option<String>,
    /// Whose settings choose the Python index, for a tool that was adopted from that installer's runner.
    #[arg(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index_of: Option<IndexOwner>,
    /// Whether uv trusts the system's certificates, for a tool that was adopted from `uvx --system-certs`.
    #[arg(skip)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub system_certificates: bool,
}

/// The installer whose settings choose the index.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum IndexOwner {
    Pip,
    Uv,
}
