use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use mcp_verify_policy::credentials::Credential;
use mcp_verify_policy::network::Network;

use crate::paths::Resolved;
use crate::{Layer, Limits, Preset};

/// Everything that the operator grants to one tool. Nothing in a manifest widens it.
/// Paths are absolute.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The operator's name for the tool, from which `MCP_TOOL_ID` is made.
    pub name: String,
    /// The tool's `HOME`, kept between launches.
    pub state: PathBuf,
    /// Where scratch folders are made.
    pub scratch: PathBuf,
    /// Where a copy of the tool is made if it cannot be sealed. It stays put when `scratch` is changed.
    pub copies: PathBuf,
    /// The person's home folder. What is granted in it is also found below the tool's `HOME`.
    pub home: Option<PathBuf>,
    /// The resources that it may use.
    pub limits: Limits,
    /// Paths that it may read.
    pub read: Vec<PathBuf>,
    /// Paths that it may read and write.
    pub write: Vec<PathBuf>,
    /// Folders that the caller has made for it to fill. As in its state, it can put anything there, so the
    /// caller must not trust what they then hold.
    pub outputs: Vec<PathBuf>,
    /// Unix sockets outside the sandbox that it may connect to.
    pub sockets: Vec<PathBuf>,
    /// Paths that other tools can write. No runtime is taken from them, and no link in them is followed.
    pub writable_by_tools: Vec<PathBuf>,
    /// Paths that trust rests on. A `write` grant that overlaps one is refused.
    pub protected: Vec<PathBuf>,
    /// Protected paths that no `read` grant shows either.
    pub secrets: Vec<PathBuf>,
    /// Folders that a `read` grant on a folder above them leaves out. A grant on one, or inside it, still counts.
    pub excluded: Vec<PathBuf>,
    /// Paths that are kept from it as `secrets` are, sockets included. An attempt to reach one is reported.
    pub denied: Vec<PathBuf>,
    /// Relative paths, such as `.mcp.json`, that the tool may not write at any depth of a `write` grant.
    /// They add to a built-in list of the files that Git, shells, editors and hosts run.
    pub project_configs: Vec<PathBuf>,
    /// Hosts that it may connect to.
    pub network: Network,
    /// `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` for its connections, in place of the launcher's own variables.
    pub proxies: Option<BTreeMap<String, String>>,
    /// Secrets that it may use without holding them. `network` must grant their hosts.
    pub credentials: Vec<Credential>,
    /// Also reports, as [`Event`](crate::Event)s, the refused paths that look like a runtime's probes.
    pub explain: bool,
    /// Whether the launcher looks at each path that it uses, to name those that are refused and to keep grants
    /// on files that are replaced. The kernel refuses the same either way. A `write` grant turns this on.
    pub watches_paths: bool,
    /// Uses no Landlock feature newer than this, to behave as on an older kernel.
    pub landlock_abi: Option<u8>,
    /// Layers without which the launch is refused.
    pub require: Vec<Layer>,
    /// Layers to launch without.
    pub waive: Vec<Layer>,
    /// The user and group to drop to.
    pub account: Option<(u32, u32)>,
    /// Environment variables, in addition to the few that every tool gets.
    pub env: BTreeMap<OsString, OsString>,
    /// The working directory, if not the writable one in `state`. A relative path starts at the tree.
    pub cwd: Option<PathBuf>,
    /// The program that a bare runtime name stands for, in place of a search of `PATH`.
    pub runtime: Option<PathBuf>,
    /// The compile cache for Node that the seal holds, if any.
    pub(crate) node_cache: Option<NodeCache>,
}

#[derive(Clone, Debug)]
pub(crate) struct NodeCache {
    /// A module in the cache for Node to load first.
    pub preload: Option<PathBuf>,
}

impl Profile {
    /// Returns a profile with no grants and the limits of the `server` preset.
    pub fn new(name: impl Into<String>, state: PathBuf, scratch: PathBuf) -> Self {
        Self {
            name: name.into(),
            state,
            copies: scratch.clone(),
            home: None,
            scratch,
            limits: Preset::Server.into(),
            read: Vec::new(),
            write: Vec::new(),
            outputs: Vec::new(),
            sockets: Vec::new(),
            writable_by_tools: Vec::new(),
            protected: Vec::new(),
            secrets: Vec::new(),
            excluded: Vec::new(),
            denied: Vec::new(),
            project_configs: Vec::new(),
            network: Network::default(),
            proxies: None,
            credentials: Vec::new(),
            explain: false,
            watches_paths: true,
            landlock_abi: None,
            require: Vec::new(),
            waive: Vec::new(),
            account: None,
            env: BTreeMap::new(),
            cwd: None,
            runtime: None,
            node_cache: None,
        }
    }

    /// Whether this tool or another can make or change the file at a path, or a link that leads there.
    pub fn tools_can_change(&self, path: &Path) -> bool {
        crate::paths::resolve(path).map_or(true, |found| self.writable().first_of(found.places()).is_some())
    }

    /// One of the launcher's certificate variables through which a tool could add a root of its own.
    #[cfg(unix)]
    pub fn writable_certificate_variable(&self) -> Option<&'static str> {
        let mut variables = mcp_verify_egress::certificate_variables().into_iter();
        variables.find(|(_, path)| self.tools_can_change(path)).map(|(name, _)| name)
    }

    /// Where this tool or another can write now. It resolves every tool's grants, so a loop asks for it once.
    pub(crate) fn writable(&self) -> Writable {
        let roots = self.write.iter().chain(&self.outputs).chain(&self.writable_by_tools);
        let roots = roots.chain([&self.state, &self.scratch]);
        Writable(
            roots.map(|root| crate::paths::resolve(root).map_or(root.clone(), |found| found.path)).collect(),
        )
    }
}

/// The canonical paths below which tools can write.
pub(crate) struct Writable(pub Vec<PathBuf>);

impl Writable {
    /// The first of these canonical paths at which a tool can write.
    pub fn first_of<'a>(&self, mut places: impl Iterator<Item = &'a Path>) -> Option<&'a Path> {
        places.find(|place| self.0.iter().any(|root| place.starts_with(root)))
    }

    /// The first link on the way to a path that a tool can rewrite.
    pub fn link_to<'a>(&self, found: &'a Resolved) -> Option<&'a Path> {
        self.first_of(found.links.iter().map(|(link, _)| link.as_path()))
    }
}
