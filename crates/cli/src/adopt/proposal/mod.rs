//! Turns an entry into a request to add a tool, with the grants that its arguments and variables suggest.

mod variables;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

pub use self::variables::refuse_preloading;
use self::variables::require_same_source;
use super::access::{self, Access, GrantPolicy};
use super::data::DataHints;
use super::entry_context::EntryContext;
use super::foreign_trial::ForeignTrial;
use super::non_secret;
use super::program;
use super::start::Program;
use crate::base::path_text;
use crate::config::Config;
use crate::hosts::{Entry, Local, Location, has_placeholder, is_secret_name};
use crate::install::{Programs, Request, propose};
use crate::store::Source;
use crate::tool::grants::{Grant, Kind};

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
    /// The person's variables whose values its placeholders take.
    pub own_variables: BTreeSet<String>,
    /// What to ask the person before the server is first started, if anything.
    pub foreign: Option<ForeignTrial<'a>>,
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
            own_variables: BTreeSet::new(),
            foreign: None,
        };
        if let Source::Path { path, .. } = proposal.request.source.clone() {
            proposal.pin_in_place(&path, &config.path)?;
        }
        if let Some(cwd) = working_folder {
            proposal.start_in(cwd)?;
        }
        proposal.take_arguments(&local.words[replaced..], &context, &policy)?;
        proposal.take_variables(&context, &policy)?;
        proposal.own_variables = context.own_variables.take();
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
