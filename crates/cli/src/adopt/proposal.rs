//! Turns an entry into a request to add a tool, with the grants that its arguments and variables suggest.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::access::{self, Access, GrantPolicy};
use super::data::DataHints;
use super::entry_context::EntryContext;
use super::non_secret;
use super::program;
use super::start::Program;
use crate::base::path_text;
use crate::config::{Config, is_locale_variable};
use crate::hosts::{Entry, Local, Location, has_placeholder, is_proxy_name, is_secret_name};
use crate::install::{Programs, Request, propose};
use crate::store::Source;
use crate::tool::grants::{Grant, Kind};
use crate::tool::personal::GIT_VARIABLES;

/// The sandbox sets these itself, or they would load code that is not pinned.
const NOT_PASSED: &[&str] =
    &["PATH", "HOME", "TMPDIR", "NODE_OPTIONS", "VIRTUAL_ENV", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"];

/// The server would import other code, or none, without these.
const SEARCH_PATHS: &[&str] = &["NODE_PATH", "PYTHONPATH", "PYTHONHOME"];

/// The prefixes of installers' variables, and the words in those that change what is installed.
const INSTALLERS: &[&str] = &["NPM_CONFIG_", "PNPM_CONFIG_", "BUN_CONFIG_", "YARN_", "UV_", "PIP_", "PIPX_"];
const SOURCE_SETTINGS: &[&str] = &[
    "REGISTRY",
    "INDEX",
    "FIND_LINKS",
    "CONFIG_FILE",
    "USERCONFIG",
    "GLOBALCONFIG",
    "NO_CONFIG",
    "CONSTRAINT",
    "OVERRIDE",
    "EXCLUDE",
    "PRERELEASE",
    "RESOLUTION",
    "BEFORE",
    "RELEASE_AGE",
    "_TAG",
    "_PACKAGE",
    "PIP_PRE_",
    "UV_PYTHON_",
];

/// The host would give these to mcp-verify itself, which runs outside the sandbox.
pub const PRELOADING: &[&str] = &["LD_PRELOAD", "LD_AUDIT", "DYLD_INSERT_LIBRARIES"];

/// The extensions of what a runner, such as `tsx` or `fastmcp`, is given to run.
const CODE: &[&str] = &["py", "js", "mjs", "cjs", "ts", "mts", "rb", "php", "lua", "sh", "jar"];

/// What the trial launch gets for a value that only the host knows. As a path, it is the tool's own folder.
const UNKNOWN_VALUE: &str = ".";

pub struct Proposal<'a> {
    pub request: Request,
    pub data: DataHints<'a>,
    /// The `site-packages` whose code the install must equal.
    pub installed_in: Option<PathBuf>,
    /// How many of the entry's words the tool replaces. The others stay in the host's config.
    pub replaced: usize,
    /// The grants that follow from its addresses and worktrees, beyond the paths that `request` has.
    pub more: Vec<Grant>,
    /// Those that follow too, and are the person's to give, since they amount to everything.
    pub withheld: Vec<Grant>,
    /// The flags and variables that give it a token.
    pub tokens: Vec<String>,
    /// Why it may need a path that cannot be named here.
    pub doubts: Vec<String>,
    pub notes: Vec<String>,
}

impl<'a> Proposal<'a> {
    /// An error says why the entry is left alone, and quotes no value that may be secret.
    pub fn new(
        entry: &'a Entry,
        local: &Local,
        config: &'a Location,
        programs: &mut Programs,
    ) -> Result<Self> {
        let policy = GrantPolicy::new(local, (!config.is_known()).then_some(&config.path));
        let mut context = EntryContext::new(entry, local)?;
        context.written.keys().try_for_each(|name| require_same_source(name))?;
        programs.projects = context.project_folders(config);
        let Program { request, args_from: replaced, cached, installed_in } =
            program::of(&local.words, &mut context, programs)?;
        // A host starts a project's servers in that project.
        let project = context.base().filter(|project| project.is_dir() && access::excludes_home(project));
        let working_folder = context.cwd.as_deref().or(project);
        let data = DataHints {
            entry: &entry.name,
            policy,
            cached,
            working_folder: working_folder.map(Into::into),
            follows_project: config.host() != "Claude Desktop",
            has_own_home: context.variable("HOME").map(PathBuf::from) != dirs::home_dir(),
        };
        let mut proposal = Self {
            request,
            data,
            installed_in,
            replaced,
            more: Vec::new(),
            withheld: Vec::new(),
            tokens: Vec::new(),
            doubts: Vec::new(),
            notes: Vec::new(),
        };
        if let Source::Path { path, .. } = proposal.request.source.clone() {
            proposal.pin_in_place(&path, &config.path)?;
        }
        if let Some(cwd) = working_folder {
            proposal.start_in(cwd)?;
        }
        proposal.take_arguments(&local.words[replaced..], &context, &policy)?;
        proposal.take_variables(&context, &policy)?;
        Ok(proposal)
    }

    /// Works out what `add` would propose for the arguments and variables that the host will give.
    pub fn follow_addresses(&mut self, config: &Config) -> Result<()> {
        let Request { source, grants, args, env, cwd, trial, .. } = &self.request;
        let whole = Request {
            grants: grants.clone(),
            args: [&args[..], &trial.args].concat(),
            env: env.clone().into_iter().chain(trial.env.clone()).collect(),
            cwd: cwd.clone(),
            ..Request::new(source.clone())
        };
        self.tokens = propose::tokens(&whole);
        for propose::Proposal { grant, origin, is_plain } in propose::proposals(config, &whole)? {
            // The paths of the entry itself were weighed above, with its placeholders and its working folder.
            if matches!(grant.kind, Kind::Read | Kind::Write) && !origin.starts_with("the worktree") {
                continue;
            }
            if is_plain { &mut self.more } else { &mut self.withheld }.push(grant);
        }
        Ok(())
    }

    /// Leaves out of a folder's pin what changes while its code does not: Git's files, and the host's config
    /// with the hidden folder that the host keeps it in.
    fn pin_in_place(&mut self, tree: &Path, config: &Path) -> Result<()> {
        let exclude = &mut self.request.options.exclude;
        exclude.extend(tree.join(".git").exists().then(|| "/.git".into()));
        let Ok(inside) = config.canonicalize()?.strip_prefix(tree).map(path_text) else { return Ok(()) };
        let inside = inside?;
        ensure!(
            !inside.contains(['*', '?', '[', '{', '\\']),
            "this config lies in the server's folder, under an odd name"
        );
        let hidden = inside.split('/').next().filter(|top| top.starts_with('.'));
        exclude.push(format!("/{}", hidden.unwrap_or(&inside)));
        self.notes.push(format!(
            "it is pinned with the folder around this config, so a change in {} stops it until you `update` it",
            tree.display()
        ));
        Ok(())
    }

    /// Arguments move to our config up to the first that may be a secret, or that the host fills in.
    fn take_arguments(
        &mut self,
        args: &[String],
        context: &EntryContext<'_>,
        policy: &GrantPolicy<'_>,
    ) -> Result<()> {
        let mut flag = "";
        for arg in args {
            let (name, value) =
                arg.split_once('=').filter(|(name, _)| non_secret::is_flag(name)).unwrap_or((flag, arg));
            let start = &arg[..arg.len() - value.len()];
            let is_flag = non_secret::is_flag(arg) && !is_secret_name(flag);
            let path = if is_flag { None } else { self.grant(name, value, context, policy)? };
            let is_plain =
                path.is_some() || is_flag && !is_secret_name(arg) || non_secret::is_setting(name, value);
            if is_plain && !has_placeholder(arg) && self.request.trial.args.is_empty() {
                // The tool starts in its own folder and has its own home, so a path must be a full one.
                let value = path.as_deref().and_then(Path::to_str).unwrap_or(value);
                self.request.args.push([start, value].concat());
                self.replaced += 1;
            } else {
                let filled = context.expand(value);
                let known = filled.as_deref().unwrap_or(UNKNOWN_VALUE);
                ensure!(
                    path.is_none() || !known.starts_with('~'),
                    "a `~` would mean the tool's own home; give the full path"
                );
                if let Some(base) = context.base().filter(|_| path.is_some() && !known.starts_with('/')) {
                    self.start_in(base)?;
                }
                if !is_plain && !is_flag {
                    self.request.trial.secrets.extend(filled.clone());
                }
                self.request.trial.args.push([start, known].concat());
            }
            flag = if non_secret::is_flag(arg) { arg } else { "" };
        }
        Ok(())
    }

    /// Every variable stays in the host's entry, and is passed on from there. A path or an address
    /// is set in our config instead, where `update` finds it and the guard does not take it for a secret.
    fn take_variables(&mut self, context: &EntryContext<'_>, policy: &GrantPolicy<'_>) -> Result<()> {
        for (name, value) in &context.written {
            ensure!(
                !PRELOADING.contains(&name.as_str()),
                "its {name} would load code into mcp-verify itself"
            );
            if is_proxy_name(name) {
                self.notes.push(format!("mcp-verify follows its {name}, for the hosts that it is granted"));
                continue;
            }
            if SEARCH_PATHS.contains(&name.as_str()) {
                self.take_search_path(name, value, context)?;
                continue;
            }
            let is_personal = is_locale_variable(name) || GIT_VARIABLES[..4].contains(&name.as_str());
            let is_node_setting =
                name == "NODE_OPTIONS" && value.split_whitespace().all(non_secret::is_node_setting);
            if (is_personal || is_node_setting) && !has_placeholder(value) {
                self.request.env.insert(name.clone(), value.clone());
                continue;
            }
            if NOT_PASSED.contains(&name.as_str()) {
                self.notes.push(format!("its {name} is not passed on"));
                continue;
            }
            let path = self.grant(name, value, context, policy)?;
            let filled = context.expand(value);
            let is_full = filled.as_ref().is_some_and(|value| value.starts_with('/'));
            let fixed = match &path {
                // The working folder is kept, and a server may take a relative path to start at its own code.
                Some(_) if !value.starts_with(['/', '~']) && !has_placeholder(value) => Some(value.clone()),
                Some(path) if !has_placeholder(value) || !is_full => path.to_str().map(String::from),
                _ => non_secret::host_of(name, value).map(|_| value.clone()),
            };
            if let Some(fixed) = fixed {
                self.request.env.insert(name.clone(), fixed);
                continue;
            }
            self.request.trial.secrets.extend(filled.clone().filter(|_| path.is_none()));
            self.request.trial.env.insert(name.clone(), filled.unwrap_or_else(|| UNKNOWN_VALUE.into()));
            self.request.grants.pass_env.push(name.clone());
        }
        Ok(())
    }

    /// Keeps a module search path if all of its folders are pinned, and fails otherwise.
    fn take_search_path(&mut self, name: &str, value: &str, context: &EntryContext<'_>) -> Result<()> {
        let tree = if let Source::Path { path, .. } = &self.request.source { Some(path) } else { None };
        let pinned = |part: &str| {
            let folder = context.path(part)?.canonicalize().ok()?;
            folder.starts_with(tree?).then(|| folder.to_str().map(String::from))?
        };
        let parts = context.expand(value).filter(|_| name != "PYTHONHOME" || value.is_empty());
        let folders: Option<Vec<_>> =
            parts.and_then(|it| it.split(':').filter(|it| !it.is_empty()).map(pinned).collect());
        let Some(folders) = folders else { bail!("its {name} loads code from outside what would be pinned") };
        self.request.env.extend((!folders.is_empty()).then(|| (name.into(), folders.join(":"))));
        Ok(())
    }

    /// Grants the path that a value names, if it names one, and returns that path in full.
    fn grant(
        &mut self,
        name: &str,
        value: &str,
        context: &EntryContext<'_>,
        policy: &GrantPolicy<'_>,
    ) -> Result<Option<PathBuf>> {
        let which = if name.is_empty() { "an argument" } else { name };
        let Some(filled) = context.expand(value) else {
            if value.starts_with("${workspace") {
                self.doubts.push(
                    "the host gives it the open project's folder; grant the folder that holds your projects"
                        .into(),
                );
            } else if !is_secret_name(name) && !is_secret_name(value) {
                self.doubts.push(format!(
                    "{which} has a placeholder that is not set here; if it is a path, grant that"
                ));
            }
            return Ok(None);
        };
        let is_relative = [".", ".."].contains(&filled.split('/').next().unwrap_or_default());
        // A bare word is a path only if there is such a folder, and it is not a choice or a verb.
        let is_path = |path: &PathBuf| {
            filled.contains(['/', '.', '~'])
                || !filled.is_empty()
                    && path.is_dir()
                    && access::names_folder(name)
                    && !non_secret::is_setting(name, value)
        };
        let Some(path) = context.path(value).filter(is_path) else {
            ensure!(!is_relative, "only the host knows where its relative path starts; give the full path");
            return Ok(None);
        };
        // `--base-path /` is part of an address, and `PWD` asks for nothing.
        if !name.is_empty() && !access::excludes_home(&path) {
            self.notes.push(format!("{name} would open your whole home, and is not granted"));
            return Ok(None);
        }
        let is_spelt_as_path = is_relative || filled.starts_with(['/', '~']);
        let Some(Access { path: granted, is_write, note }) = policy.propose(name, &path, is_spelt_as_path)
        else {
            if is_spelt_as_path && !is_secret_name(name) {
                self.notes.push(format!("{which} looks like a path, but nothing is there to grant"));
            }
            return Ok(None);
        };
        if path.is_file() && path.extension().is_some_and(|own| CODE.iter().any(|it| own == *it)) {
            self.notes.push(format!("{} looks like code, and is not pinned", path.display()));
        }
        let grants = &mut self.request.grants;
        let list = if is_write { &mut grants.write } else { &mut grants.read };
        if !list.contains(&granted) {
            list.push(granted);
            self.notes.extend(note);
        }
        Ok(Some(path))
    }

    fn start_in(&mut self, folder: &Path) -> Result<()> {
        ensure!(
            access::excludes_home(folder),
            "it starts in a folder that holds your whole home, and would read all of it; give it a narrower `cwd`"
        );
        let is_own = matches!(&self.request.source, Source::Path { path, .. } if folder.canonicalize().is_ok_and(|it| it == *path));
        if !is_own && self.request.cwd.replace(folder.into()).is_none() {
            self.request.grants.read.push(folder.into());
        }
        Ok(())
    }
}

fn require_same_source(variable: &str) -> Result<()> {
    let upper = format!("{}_", variable.to_ascii_uppercase().replace('-', "_"));
    // Of uv's variables about Python, only UV_PYTHON itself chooses one.
    let chooses = |part: &&str| if *part == "UV_PYTHON_" { upper == *part } else { upper.contains(part) };
    ensure!(
        !INSTALLERS.iter().any(|start| upper.starts_with(start)) || !SOURCE_SETTINGS.iter().any(chooses),
        "its {variable} chooses what is installed, or from where; set it yourself, and use `mcp-verify add`"
    );
    Ok(())
}
