//! Models the folder, variables and placeholders that a host would give an entry when starting it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use mcp_verify_verifier::files;

use super::access::excludes_home;
use super::env_file;
use crate::hosts::{self, Entry, Local, Location};

pub struct EntryContext<'a> {
    project: Option<&'a Path>,
    pub cwd: Option<PathBuf>,
    /// The entry's own `PATH`.
    search: Option<&'a str>,
    /// The entry's variables as it writes them, with those of its `envFile` and those that the host forwards.
    pub written: BTreeMap<String, String>,
    /// The person's variables whose values have been filled in so far.
    pub own_variables: RefCell<BTreeSet<String>>,
}

impl<'a> EntryContext<'a> {
    pub fn new(entry: &'a Entry, local: &'a Local) -> Result<Self> {
        let search = local.env.get("PATH").map(String::as_str);
        let mut context = Self {
            project: entry.project.as_deref(),
            cwd: None,
            search,
            written: BTreeMap::new(),
            own_variables: RefCell::default(),
        };
        if let Some(cwd) = &local.cwd {
            let folder = context.path(cwd).filter(|folder| folder.is_dir());
            context.cwd = Some(folder.context("its `cwd` is no folder, or one that only the host knows")?);
        }
        let from_file = local.env_file.as_ref().map(|file| context.variables_in(file)).transpose()?;
        let forwarded = local.forwarded.iter().map(|name| (name.clone(), format!("${{{name}}}")));
        context.written = forwarded.chain(from_file.unwrap_or_default()).chain(local.env.clone()).collect();
        Ok(context)
    }

    /// The entry's variables whose values are known here.
    pub fn variables(&self) -> impl Iterator<Item = (&str, String)> {
        self.written.iter().filter_map(|(name, value)| Some((name.as_str(), self.expand(value)?)))
    }

    /// The value that the entry gives a variable, or else ours.
    pub fn variable(&self, name: &str) -> Option<String> {
        self.written.get(name).map_or_else(|| std::env::var(name).ok(), |value| self.expand(value))
    }

    /// The folder that relative paths start from, if that is known.
    pub fn base(&self) -> Option<&Path> {
        self.cwd.as_deref().or(self.project)
    }

    /// The folders whose files came with the entry: where it starts, its project with the repository
    /// around that, and the folder of a config that lies where no host keeps one.
    pub fn project_folders(&self, config: &Location) -> Vec<PathBuf> {
        let repository = self.project.and_then(|it| it.ancestors().find(|it| it.join(".git").exists()));
        let beside_config = config.path.parent().filter(|_| !config.is_known());
        let folders = [self.cwd.as_deref(), self.project, repository, beside_config].into_iter().flatten();
        folders.filter(|folder| excludes_home(folder)).map(Into::into).collect()
    }

    /// Fills in the placeholders of a text. Returns `None` if only the host knows a value.
    pub fn expand(&self, text: &str) -> Option<String> {
        let text_of = |path: &Path| path.to_str().map(String::from);
        hosts::expand(text, |name| match name {
            "userHome" => text_of(&dirs::home_dir()?),
            "workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR" => text_of(self.project?),
            "workspaceFolderBasename" => text_of(self.project?.file_name()?.as_ref()),
            "pathSeparator" | "/" => Some("/".into()),
            variable => std::env::var(variable)
                .ok()
                .inspect(|_| _ = self.own_variables.borrow_mut().insert(variable.into())),
        })
    }

    /// Turns a text into a full path, which need not exist.
    pub fn path(&self, text: &str) -> Option<PathBuf> {
        let path = PathBuf::from(self.expand(text)?);
        let full = match path.strip_prefix("~") {
            Ok(rest) => dirs::home_dir()?.join(rest),
            Err(_) if path.is_absolute() => path,
            Err(_) => self.base()?.join(path),
        };
        Some(full.components().collect())
    }

    /// A program on the `PATH` that the entry sets, which is how people choose one Node among several.
    pub fn on_own_path(&self, program: &str) -> Option<PathBuf> {
        hosts::find_program(self.expand(self.search?), program)
    }

    /// Finds a program as the host would: by its path, on the entry's own `PATH`, or on ours.
    pub fn find_program(&self, program: &str) -> Option<PathBuf> {
        let program = self.expand(program)?;
        if program.contains('/') {
            self.path(&program).filter(|file| file.is_file())
        } else {
            self.on_own_path(&program).or_else(|| hosts::find_program(std::env::var_os("PATH"), &program))
        }
    }

    fn variables_in(&self, file: &str) -> Result<BTreeMap<String, String>> {
        let path = self.path(file).context("only the host knows where its `envFile` is")?;
        let text = files::read_text(&path, 1).context("its `envFile` cannot be read")?;
        Ok(env_file::parse(&text))
    }
}
