//! Works out the grants that follow from the arguments and variables that a person gives to `add`.

mod addresses;
#[cfg(test)]
pub mod fuzz;

use std::path::{Path, PathBuf};

use mcp_verify_policy::secrets::holds_secret;
use mcp_verify_verifier::files;

use super::access::{self, GrantPolicy};
use super::{Request, non_secret};
use crate::base::canonical;
use crate::config::Config;
use crate::store::Source;
use crate::tool::grants::{Grant, Kind, without_covered, write_risk};

/// A flag or variable with one of these in its name says what the tool should stay away from, or where others
/// reach the tool.
const NOT_WANTED: &[&str] = &[
    "block", "deny", "denied", "disallow", "exclude", "ignore", "proxy", "cors", "listen", "bind",
    "redirect", "callback",
];

/// A value, with the name of its flag or variable. The name is empty for a bare argument.
struct Setting {
    name: String,
    value: String,
}

pub struct Proposal {
    pub grant: Grant,
    /// The flag or variable that it follows from. It holds no value, which may be secret.
    pub origin: String,
    /// Whether `--yes` accepts it.
    pub is_plain: bool,
}

/// Proposes what the request's own grants leave out. Nothing that a launch would refuse is proposed.
pub fn proposals(config: &Config, request: &Request) -> anyhow::Result<Vec<Proposal>> {
    let (given, settings) = (request.grants.list()?, settings(request));
    let variables = settings.iter().filter(|it| !it.name.starts_with('-')).map(|it| (&it.name, &it.value));
    let policy = GrantPolicy::of(&request.args, variables);
    let (tree, package) = match &request.source {
        Source::Path { path, .. } => (path.clone(), String::new()),
        package => (config.home.store(), package.to_string()),
    };
    let is_file = |grant: &Grant| matches!(grant.kind, Kind::Read | Kind::Write);
    let launchable = |grant: Grant| {
        let reading = is_file(&grant).then(|| Grant { kind: Kind::Read, ..grant.clone() });
        std::iter::once(grant).chain(reading).find(|grant| grant.check(config, &tree).is_ok())
    };
    let mut found = Vec::new();
    for setting in &settings {
        let origin = if setting.name.is_empty() { "an argument" } else { &setting.name };
        let mut grants = addresses::grants(setting, &settings, &package);
        grants.extend(setting.paths(request).iter().filter_map(|path| setting.path_grant(path, &policy)));
        for grant in grants.into_iter().filter_map(launchable) {
            // What the person's flags say about a path is final, and any other path takes a word from them.
            let overlaps = |own: &Grant| {
                let [own, new] = [own, &grant].map(|it| Grant { kind: Kind::Read, ..it.clone() });
                own.covers(&new) || new.covers(&own)
            };
            let mut paths = given.iter().filter(|own| is_file(own) && is_file(&grant));
            let is_own_code = is_file(&grant) && canonical(&grant.value).starts_with(&tree);
            // Every tool may run the system's programs.
            let is_shared = grant.kind == Kind::Read && canonical(&grant.value).starts_with("/usr");
            if !is_own_code && !is_shared && !paths.clone().any(overlaps) {
                let is_plain = paths.next().is_none() && grant.warning().is_none();
                found.push(Proposal { grant, origin: origin.into(), is_plain });
            }
        }
    }
    let folders = given.iter().map(|it| (it, true)).chain(found.iter().map(|it| (&it.grant, it.is_plain)));
    let repositories: Vec<_> = (folders.filter(|(grant, _)| is_file(grant)))
        .filter_map(|(folder, is_plain)| {
            let grant = launchable(Grant::path(folder.kind, &main_repository(folder.value.as_ref())?).ok()?)?;
            let (origin, is_plain) =
                (format!("the worktree {}", folder.value), is_plain && grant.warning().is_none());
            Some(Proposal { grant, origin, is_plain })
        })
        .collect();
    found.extend(repositories);

    let mut new = without_covered(
        given.iter().chain(found.iter().filter(|it| it.is_plain).map(|it| &it.grant)).cloned(),
    );
    let others: Vec<_> = found
        .iter()
        .map(|it| &it.grant)
        .filter(|it| !new.iter().any(|own| own.covers(it)))
        .cloned()
        .collect();
    new.extend(without_covered(others));
    new.retain(|grant| !given.contains(grant));
    found.retain(|it| new.iter().position(|grant| *grant == it.grant).map(|at| new.remove(at)).is_some());
    Ok(found)
}

/// Writes out in full each relative path that a grant covers, since the tool starts in another folder and has
/// another home.
pub fn spell_out_paths(request: &mut Request) -> anyhow::Result<()> {
    let granted = request.grants.list()?;
    let in_full = |name: &str, value: &str| {
        let is_kept = value.starts_with('/') || request.cwd.is_some() && !value.starts_with('~');
        let setting = Setting { name: name.into(), value: value.into() };
        let path = Grant::path(Kind::Read, &setting.path(value, request).filter(|_| !is_kept)?).ok()?;
        granted.iter().any(|grant| grant.covers(&path)).then_some(path.value)
    };
    let args: Vec<_> = (request.args.iter().zip(named_arguments(&request.args)))
        .map(|(arg, named)| {
            let full = named.and_then(|(name, value)| {
                Some(format!("{}{}", arg.strip_suffix(value)?, in_full(name, value)?))
            });
            full.unwrap_or_else(|| arg.clone())
        })
        .collect();
    let env: Vec<_> =
        request.env.iter().filter_map(|(name, value)| Some((name.clone(), in_full(name, value)?))).collect();
    request.args = args;
    request.env.extend(env);
    Ok(())
}

/// Names the flags and variables that give the tool a token.
pub fn tokens(request: &Request) -> Vec<String> {
    let flags = named_arguments(&request.args).flatten().map(|(name, _)| name);
    let variables = request.grants.pass_env.iter().chain(request.env.keys()).map(String::as_str);
    flags.chain(variables).filter(|name| holds_secret(name)).map(Into::into).collect()
}

fn settings(request: &Request) -> Vec<Setting> {
    let args =
        named_arguments(&request.args).flatten().map(|(name, value)| (name.to_owned(), value.to_owned()));
    let passed =
        request.grants.pass_env.iter().filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)));
    let is_wanted = |name: &str| {
        let name = name.to_ascii_lowercase();
        name.split(['-', '_']).all(|word| !NOT_WANTED.iter().any(|unwanted| word.starts_with(unwanted)))
    };
    (args.chain(request.env.clone()).chain(passed))
        .filter(|(name, _)| is_wanted(name))
        .map(|(name, value)| Setting { name, value })
        .collect()
}

/// Gives each argument's flag and value, or `None` for an argument that is only a flag.
fn named_arguments(args: &[String]) -> impl Iterator<Item = Option<(&str, &str)>> {
    let is_flag = |word: &str| word.starts_with('-') && !word.contains('=');
    args.iter().enumerate().map(move |(at, arg)| match arg.split_once('=') {
        Some(named) if arg.starts_with('-') => Some(named),
        _ if is_flag(arg) => None,
        _ => Some((args[..at].last().filter(|it| is_flag(it)).map_or("", String::as_str), arg.as_str())),
    })
}

impl Setting {
    /// The paths that the value may name: itself, those of a list, or that of a file's URL.
    fn paths(&self, request: &Request) -> Vec<PathBuf> {
        let value = self.value.as_str();
        // `sqlite:///notes.db` is relative and `sqlite:////srv/notes.db` is not.
        let in_url =
            ["sqlite:///", "duckdb:///", "file://", "file:"].iter().find_map(|it| value.strip_prefix(it));
        let value = in_url.map_or(value, |rest| rest.split('?').next().unwrap_or(rest));
        let is_list =
            value.contains(',') && value.split(',').all(|it| it.trim().starts_with(['/', '~', '.']));
        match self.path(value, request) {
            Some(path) if path.exists() || !is_list => vec![path],
            _ if is_list => value.split(',').filter_map(|part| self.path(part.trim(), request)).collect(),
            _ => Vec::new(),
        }
    }

    fn path(&self, text: &str, request: &Request) -> Option<PathBuf> {
        if text.is_empty() || text.contains("://") || text.contains("${") || text.starts_with(':') {
            return None;
        }
        let base = request.cwd.as_deref().filter(|_| !text.starts_with('~')).unwrap_or("".as_ref());
        let path = PathBuf::from(Grant::path(Kind::Read, &base.join(text)).ok()?.value);
        // A bare word is a path only if there is such a folder, and it is not a choice or a verb.
        let is_folder =
            path.is_dir() && access::names_folder(&self.name) && !non_secret::is_setting(&self.name, text);
        let is_spelt_so = text.starts_with(['/', '~']) || text.starts_with("./") || text.starts_with("../");
        let is_new = !holds_secret(&self.name)
            && path.parent().is_some_and(|folder| folder.is_dir() && folder.parent().is_some())
            && (is_spelt_so && !self.name.is_empty()
                || access::is_database(&path)
                || is_data_file(&self.name, &path));
        (if path.exists() { is_folder || text.contains(['/', '.', '~']) } else { is_new }).then_some(path)
    }

    fn path_grant(&self, path: &Path, policy: &GrantPolicy<'_>) -> Option<Grant> {
        // `--base-path /` is part of an address, and `PWD` asks for nothing.
        if path.parent().is_none() && !self.name.is_empty() || self.name == "PWD" {
            return None;
        }
        let kind = match path.metadata() {
            #[cfg(unix)]
            Ok(found) if std::os::unix::fs::FileTypeExt::is_socket(&found.file_type()) => Kind::Socket,
            Ok(_) if policy.writes(&self.name, path) && write_risk(path).is_none() => Kind::Write,
            Ok(_) => Kind::Read,
            Err(_) if access::is_only_read(&self.name) => return None,
            Err(_) => Kind::Write,
        };
        Grant::path(kind, path).ok()
    }
}

/// Whether a relative name such as `memory.jsonl` is that of a file which the tool is to make.
fn is_data_file(name: &str, path: &Path) -> bool {
    path.extension().is_some() && ["file", "path"].iter().any(|end| name.to_ascii_lowercase().ends_with(end))
}

/// The Git folder that holds the history of a linked worktree. Whoever wrote the worktree chose what its `.git`
/// file says, so that is believed only if a file outside the worktree names the worktree in return.
fn main_repository(worktree: &Path) -> Option<PathBuf> {
    let follow = |file: PathBuf| {
        let text = files::read_text(&file, 1).ok()?;
        file.parent()?.join(text.trim_start_matches("gitdir:").trim()).canonicalize().ok()
    };
    let link = canonical(worktree).join(".git");
    let own = follow(link.clone()).filter(|own| !own.starts_with(canonical(worktree)))?;
    let main = own.parent().filter(|it| it.ends_with("worktrees"))?.parent()?;
    (follow(own.join("gitdir"))? == link).then(|| main.into())
}
