//! Turns the config into the gateway's rules and routes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use mcp_verify_gateway::{Contract, Routing, Rules};
use mcp_verify_policy::context::Quota;
use mcp_verify_policy::contract::Schema;
use mcp_verify_policy::sanitize::{Reach, Sanitizer};
use mcp_verify_policy::secrets::KnownSecrets;
use mcp_verify_verifier::files;
use mcp_verify_verifier::registry::Store;

use crate::base::home::Home;
use crate::config::{Config, Tool, floor};

/// Returns the rules for one server. Its pinned definitions are added later, once it has been verified.
pub fn for_server(config: &Config, name: &str, tool: &Tool) -> Result<Rules> {
    let (guard, sandbox) = (&tool.guard, &tool.sandbox);
    let limits = guard.limits(sandbox.preset);
    let mut rules = Rules::default();
    (rules.grant_command, rules.command_end) = (format!("mcp-verify grant {name}"), config.home.flags());
    for (name, named) in &guard.contracts {
        let load = |file: &PathBuf| {
            let path = config.home.resolve(file);
            schema(&path).with_context(|| format!("the contract {}", path.display()))
        };
        let mut contract = Contract::default();
        contract.input = named.input.as_ref().map(load).transpose()?;
        contract.output = named.output.as_ref().map(load).transpose()?;
        rules.contracts.insert(name.clone(), contract);
    }
    let grants = sandbox.read.iter().chain(&sandbox.write);
    rules.folders =
        grants.flat_map(|path| mcp_verify_sandbox::real_path(&config.home.resolve(path))).collect();
    rules.network = config.floor()?.narrow(sandbox.network()?);
    rules.sanitizer = sanitizer(tool)?;
    rules.reach = match (tool.remote(), sandbox.can_connect()) {
        (Some(_), _) => Reach::Remote,
        (None, false) => Reach::Offline,
        (None, true) => Reach::Network,
    };
    rules.timeout = sandbox.limits().timeout_ms.map(Duration::from_millis);
    (rules.allow, rules.deny) = (guard.allow.clone(), guard.deny.clone());
    (rules.paths, rules.urls) = (guard.paths.clone(), guard.urls.clone());
    (rules.untrusted, rules.methods) = (guard.untrusted.clone(), guard.methods.clone());
    (rules.strict, rules.sampling) = (guard.strict, guard.sampling);
    (rules.file_operations, rules.path_depth) = (limits.file_operations, limits.path_depth);
    (rules.result_tokens, rules.turn_limit) = (limits.result_tokens, limits.turn_limit);
    Ok(rules)
}

fn schema(path: &Path) -> Result<Schema> {
    Ok(Schema::compile(&serde_json::from_str(&files::read_text(path, 1)?)?, false)?)
}

/// Returns the names and current values of the variables in the tool's `pass_env`.
pub fn passed_variables(tool: &Tool) -> impl Iterator<Item = (String, String)> {
    tool.pass_env.iter().filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)))
}

pub fn sanitizer(tool: &Tool) -> Result<Sanitizer> {
    let sanitizer = Sanitizer::new(tool.guard.hidden_text, tool.guard.secrets)
        .known_secrets(known_secrets(passed_variables(tool)));
    Ok(if tool.guard.strip_images { sanitizer.images_only_from(tool.sandbox.network()?) } else { sanitizer })
}

/// Finds the secrets among the variables that a tool is given, by name and value.
pub fn known_secrets(passed: impl IntoIterator<Item = (String, String)>) -> KnownSecrets {
    KnownSecrets::new(passed.into_iter().filter(|(_, value)| !is_path(value)))
}

/// Whether a value is the full path of something here, or of a new file in a folder that is here.
/// A key that happens to start with `/` is neither.
fn is_path(value: &str) -> bool {
    let path = Path::new(value);
    let is_in_folder = path.parent().is_some_and(|folder| folder.parent().is_some() && folder.is_dir());
    path.is_absolute() && (path.exists() || is_in_folder && !value.contains([':', '=', '?', ';', ',']))
}

/// The paths of which one changes whenever the config, its lock, what was accepted of it, the fetched revocations
/// or the floor does. Each costs a system call before every message of the host's.
pub fn config_files(home: &Home) -> Vec<PathBuf> {
    let fetched = Store::new(home.registry()).revocations_file();
    // A record of what was accepted is replaced by renaming, which changes its folder.
    vec![home.config.clone(), home.lock(), home.synced(), fetched, floor::PATH.into()]
}

pub fn routing(config: &Config) -> Routing {
    let routes = &config.file.routes;
    let mut routing = Routing::default();
    routing.routes = config.file.routes_in_force();
    routing.quota = Quota::new(routes.conversation_tokens, routes.source_tokens);
    routing.idle = routes.idle_minutes.map(|minutes| minutes.0);
    routing.reset_file = Some(config.home.reset());
    routing.config_files = config_files(&config.home);
    routing.questions = Some(config.home.questions());
    routing.consent_command = ("mcp-verify consent".into(), config.home.flags());
    routing
}
