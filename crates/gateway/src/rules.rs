use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use mcp_verify_policy::arguments::Selector;
use mcp_verify_policy::context::Quota;
use mcp_verify_policy::contract::Schema;
use mcp_verify_policy::network::Network;
use mcp_verify_policy::routes::Routes;
use mcp_verify_policy::sanitize::{Reach, Sanitizer};
use mcp_verify_policy::surface::Surface;
use serde_json::Value;

use crate::protocol::Recording;

pub(crate) type WithheldHook = Box<dyn FnMut(&str, &Value) + Send>;

/// What one server's traffic is held to. For each limit, `None` is no limit.
#[derive(Default)]
#[non_exhaustive]
pub struct Rules {
    /// The definitions that it may show. The default allows none.
    pub surface: Surface,
    /// Is told the key and text of each definition that the pins withhold, so that it can be reviewed.
    pub on_withheld: Option<WithheldHook>,
    /// It is set for a server that may stay idle until its first use, and whose answers are recorded for that.
    pub standby: Option<Standby>,
    /// If set, the only tools that are shown and callable.
    pub allow: Option<Vec<String>>,
    /// Tools that are hidden and blocked.
    pub deny: Vec<String>,
    /// The operator's schemas, by tool, on top of the server's own.
    pub contracts: BTreeMap<String, Contract>,
    /// Rejects arguments that a tool's schema does not declare.
    pub strict: bool,
    /// Arguments that must be paths within `folders`.
    pub paths: Vec<Selector>,
    /// The granted paths. Roots are cut down to them too.
    pub folders: Vec<PathBuf>,
    /// How far below a grant a path may lie.
    pub path_depth: Option<u64>,
    /// How many path arguments one connection may carry.
    pub file_operations: Option<u64>,
    /// Arguments that must be URLs within `network`.
    pub urls: Vec<Selector>,
    /// The granted hosts.
    pub network: Network,
    /// Cleans everything that the server writes.
    pub sanitizer: Sanitizer,
    /// Where the server can send what it is given, which decides where a secret is restored.
    pub reach: Reach,
    /// The size at which a result is cut.
    pub result_tokens: Option<u64>,
    /// How long a call may take.
    pub timeout: Option<Duration>,
    /// Lets the server ask the host's model.
    pub sampling: bool,
    /// Methods outside the specification that may pass, in either direction.
    pub methods: Vec<String>,
    /// How many calls in a row need no consent.
    pub turn_limit: Option<u64>,
    /// Tools whose results count as a source of their own.
    pub untrusted: Vec<String>,
    /// The command that gives this server a grant, up to its flags.
    pub grant_command: String,
    /// What ends every command that a message suggests, so that it finds the same config and data folder.
    pub command_end: String,
}

impl Rules {
    /// The tool names that rules mention, so that the guard can warn of misspelt ones.
    pub(crate) fn named_tools(&self) -> impl Iterator<Item = &str> {
        let lists =
            self.allow.iter().flatten().chain(&self.deny).chain(&self.untrusted).chain(self.contracts.keys());
        let selected = self.paths.iter().chain(&self.urls).map(Selector::tool).filter(|tool| *tool != "*");
        lists.map(String::as_str).chain(selected)
    }
}

/// What lets a merged session answer for a server that it has not started.
pub struct Standby {
    /// What it answered before.
    pub recording: Recording,
    /// The keys of its pinned items.
    pub pinned: BTreeSet<String>,
    /// A digest of its pinned definitions, which shows whether they have changed while it was idle.
    pub pins_digest: String,
    /// Whether it can read nothing but its own code, so that it cannot have gained resources.
    pub has_no_data: bool,
}

/// The operator's demands on one tool.
#[derive(Default)]
#[non_exhaustive]
pub struct Contract {
    /// A schema for its arguments.
    pub input: Option<Schema>,
    /// A schema for its `structuredContent`.
    pub output: Option<Schema>,
}

/// What holds across servers, for the length of a conversation.
#[derive(Default)]
#[non_exhaustive]
pub struct Routing {
    /// Which server's output may steer which call.
    pub routes: Routes,
    /// How many tokens of results the model may be given.
    pub quota: Quota,
    /// A pause this long, with no call open, ends the conversation.
    pub idle: Option<Duration>,
    /// Touching this file ends the conversation too. No tool may be able to write it.
    pub reset_file: Option<PathBuf>,
    /// The files that decide the servers' grants. [`Server::regrant`](crate::Server::regrant) gets their stamp.
    pub config_files: Vec<PathBuf>,
    /// The folder for [questions](crate::Questions) that the host cannot ask.
    pub questions: Option<PathBuf>,
    /// What comes before and after the code in the command that answers one.
    pub consent_command: (String, String),
}

/// Something that the sandbox did not let a server do.
pub struct Refusal {
    /// What it was, in a sentence with no secret in it.
    pub what: String,
    /// The flags of the grants that would allow it, each quoted for a shell.
    pub flags: Vec<String>,
    /// The `network` entry that it lacked, if that is what it was.
    pub host: Option<String>,
}

/// How a running server's grants have changed in the config.
pub enum Regrant {
    /// Only its hosts have, and the sandbox has followed. These rules hold the new ones.
    Network(Box<Rules>),
    /// It has gained something that takes a restart, which can wait until no call is open. Its hosts may have
    /// changed too, as for [`Self::Network`].
    Wider(Box<Rules>),
    /// It has lost something that takes a restart, which cannot wait.
    Narrower,
}

/// The person's leave for a server to reach a host that it has no grant for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    /// It holds until the server has no call open.
    Once,
    /// It is to be added to the config.
    Always,
}
