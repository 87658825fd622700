//! Turns a signed launch command into the exact program, arguments and environment.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use mcp_verify_verifier::{Code, Content, Digest, Entry, Finding, Kind, Refusal, VerifiedTool, files};

use crate::error::Context;
use crate::paths::{self, Resolved};
use crate::shebang::{Interpreter, Shebang};
use crate::{Error, Profile, runtime};

/// The folder at the top of a sealed tree that holds Node's compile cache.
pub(crate) const NODE_CACHE: &str = ".node-compile-cache";

pub(crate) struct Command {
    /// The program's absolute path, followed by its arguments.
    pub argv: Vec<OsString>,
    /// Programs outside the tree: the one that is started, then the operator's if that is another.
    pub runtimes: Vec<Resolved>,
    /// Where Python should look first for modules, if it would otherwise look in a working directory.
    module_path: Option<PathBuf>,
}

impl Command {
    pub fn new(profile: &Profile, tool: &VerifiedTool, args: &[OsString]) -> Result<Self, Error> {
        let tree = Tree(tool);
        let (mut command, signed_args) = match (tool.manifest().command(), tool.manifest().kind()) {
            ([program, rest @ ..], _) => match tree.locate(program) {
                Some(file) => (Self::of_file(profile, &tree, file)?, rest),
                None if program.contains('/') => {
                    return Err(Error::Unsafe(format!(
                        "the launch program {program} is neither a signed file nor a bare runtime name"
                    )));
                }
                None => (Self::of_runtime(profile, program)?, rest),
            },
            ([], Kind::File) => (Self::of_file(profile, &tree, tool.root().to_owned())?, &[][..]),
            ([], Kind::Tree) => {
                let fix = "sign it again with the command after `--`, such as `-- node index.js`";
                return Err(Error::Failed(format!("the manifest has no launch command; {fix}")));
            }
        };
        for word in signed_args {
            command.argv.push(tree.argument(word)?);
        }
        command.argv.extend_from_slice(args);
        let configured = profile.runtime.as_ref().map(|path| runtime::configured(profile, path));
        command.runtimes.extend(configured.transpose()?);
        if tool.manifest().kind() == Kind::Tree {
            // Python looks beside a script that it runs, and otherwise in the working directory.
            let runs_module =
                command.runtimes.iter().any(|it| runtime::base_name(&it.path).starts_with("py"))
                    && command.argv.iter().any(|word| word == "-m" || word == "-c");
            let script =
                command.argv.iter().map(Path::new).find(|word| word.extension() == Some("py".as_ref()));
            let beside =
                script.and_then(Path::parent).filter(|it| !runs_module && it.starts_with(tool.root()));
            command.module_path =
                (profile.cwd.is_some() || runs_module).then(|| beside.unwrap_or(tool.root()).into());
        }
        Ok(command)
    }

    pub fn plain(argv: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self { argv: argv.into_iter().map(Into::into).collect(), runtimes: Vec::new(), module_path: None }
    }

    pub fn environment(
        &self,
        profile: &Profile,
        home: &Path,
        scratch: &Path,
        more: Vec<(&str, OsString)>,
    ) -> BTreeMap<OsString, OsString> {
        let runtime = self.runtimes.last().map(|runtime| runtime.path.as_path());
        let mut path = OsString::new();
        if let Some(folder) = runtime.and_then(Path::parent)
            && !runtime::SYSTEM_PATH.iter().any(|system| folder == Path::new(system))
        {
            path.extend([folder.as_os_str(), ":".as_ref()]);
        }
        path.push(runtime::SYSTEM_PATH.join(":"));
        let mut variables: Vec<(&str, OsString)> = vec![
            ("HOME", home.into()),
            ("TMPDIR", scratch.into()),
            ("PATH", path),
            ("LANG", "C.UTF-8".into()),
            ("TZ", "UTC".into()),
            ("MCP_TOOL_ID", format!("{:.12}", Digest::of(&profile.name)).into()),
            // HOME is unverified, so no code may load from it; and a run must not change the tree.
            ("PYTHONNOUSERSITE", "1".into()),
            ("PYTHONDONTWRITEBYTECODE", "1".into()),
            // A definition that lists a set would otherwise differ from its pin at nearly every launch.
            ("PYTHONHASHSEED", "0".into()),
            // `git status` would try to refresh the index, and so seem to lack a `write` grant.
            ("GIT_OPTIONAL_LOCKS", "0".into()),
        ];
        if self.module_path.is_some() {
            // `python -m` looks in the working directory first, and that one is not signed.
            variables.push(("PYTHONSAFEPATH", "1".into()));
        }
        let variables = variables.into_iter().chain(more).map(|(name, value)| (name.into(), value));
        let mut variables: BTreeMap<OsString, OsString> = variables.chain(profile.env.clone()).collect();
        if let Some(tree) = &self.module_path {
            let modules = variables.entry("PYTHONPATH".into()).or_default();
            modules.push(if modules.is_empty() { "" } else { ":" });
            modules.push(tree);
        }
        let node_options = variables.entry("NODE_OPTIONS".into()).or_default();
        node_options.push(if node_options.is_empty() { "" } else { " " });
        node_options.push("--no-global-search-paths");
        variables
    }

    fn of_runtime(profile: &Profile, name: &str) -> Result<Self, Error> {
        let (program, resolved) = runtime::find(profile, name)?;
        Ok(Self { runtimes: vec![resolved], ..Self::plain([program]) })
    }

    fn of_file(profile: &Profile, tree: &Tree<'_>, file: PathBuf) -> Result<Self, Error> {
        let target = tree.resolve(&file)?;
        let Some(entry) = tree.entry(&target.path) else {
            return Self::of_interpreter(profile, tree, file);
        };
        let executable = matches!(entry.content, Content::File { executable: true, .. });
        let line = interpreter_line(entry, &target.path)?;
        let interpreter = line.as_ref().map(Shebang::interpreter);
        let mut command = match (&interpreter, &profile.runtime) {
            (Some(Interpreter { program, is_from_env: true, .. }), _) => match program.contains('/') {
                true => Self::of_interpreter(profile, tree, tree.0.root().join(program))?,
                false => Self::of_runtime(profile, program)?,
            },
            (Some(Interpreter { program, .. }), _) if program.starts_with('/') => {
                Self::of_interpreter(profile, tree, program.into())?
            }
            (None, _) if executable => Self::plain(None::<OsString>),
            (None, Some(_)) => Self::of_runtime(profile, "")?,
            _ => {
                return Err(Error::Failed(format!(
                    "{} is not executable and names no interpreter; sign it with a command such as \
                     `-- node FILE`, or set `runtime`",
                    entry.path
                )));
            }
        };
        command
            .argv
            .extend(interpreter.iter().flat_map(|it| it.args).map(OsString::from).chain([file.into()]));
        Ok(command)
    }

    /// A program that signed content names by path: a virtual environment's `bin/python`, say.
    /// It is started by that path, from which Python finds the environment.
    fn of_interpreter(profile: &Profile, tree: &Tree<'_>, program: PathBuf) -> Result<Self, Error> {
        let target = tree.resolve(&program)?;
        let runtime = match tree.entry(&target.path) {
            Some(_) => None,
            None if target.path.starts_with(tree.0.root()) => {
                return Err(Error::Unsafe(format!("{} is not a signed file", target.path.display())));
            }
            None => Some(runtime::named_by_tool(profile, target)?),
        };
        Ok(Self { runtimes: runtime.into_iter().collect(), ..Self::plain([program]) })
    }
}

impl Profile {
    /// The program outside the tree that would run this tool, if there is one.
    pub fn runtime_of(&self, tool: &VerifiedTool) -> Result<Option<PathBuf>, Error> {
        Ok(Command::new(self, tool, &[])?.runtimes.into_iter().next().map(|runtime| runtime.path))
    }

    /// Refuses the tool if its lock pins a runtime, and this profile would run it with another.
    pub fn check_runtime(&self, tool: &VerifiedTool) -> Result<(), Refusal> {
        let Some(pinned) = tool.pinned_runtime() else { return Ok(()) };
        let why = match self.runtime_of(tool) {
            Ok(Some(runtime)) => match Digest::of_file(&runtime) {
                Ok(digest) if digest == pinned => return Ok(()),
                Ok(_) => format!("{} is not the runtime that the lock pins", runtime.display()),
                Err(cause) => cause.to_string(),
            },
            Ok(None) => "the lock pins a runtime, and none would be used".into(),
            Err(cause) => cause.to_string(),
        };
        Err(Finding::new(Code::RuntimeMismatch, why).into())
    }
}

/// The tree as it was signed. The disk may have changed since, so it is never read.
struct Tree<'a>(&'a VerifiedTool);

impl Tree<'_> {
    /// The absolute path of a word that names a signed entry.
    fn locate(&self, word: &str) -> Option<PathBuf> {
        let entry = self.0.manifest().entry(word.strip_prefix("./").unwrap_or(word))?;
        Some(match self.0.manifest().kind() {
            Kind::Tree => self.0.root().join(entry.path.as_str()),
            Kind::File => self.0.root().to_owned(),
        })
    }

    /// A signed argument as the tool gets it. One that names a file or folder of the tree, bare or
    /// after `--option=`, becomes absolute, so that no working directory can give it another meaning.
    fn argument(&self, word: &str) -> Result<OsString, Error> {
        let (option, value) =
            word.split_at(word.find('=').filter(|_| word.starts_with('-')).map_or(0, |at| at + 1));
        let parts: Vec<_> = value.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let name = parts.join("/");
        // A bare word that is also a folder's name is more often a subcommand or a module.
        let is_folder = || {
            let below = |entry: &Entry| name.is_empty() || entry.path.folders().any(|folder| folder == name);
            (value == "." || value.contains('/'))
                && self.0.manifest().kind() == Kind::Tree
                && self.0.manifest().entries().iter().any(below)
        };
        let path = match self.locate(&name) {
            _ if value.starts_with('/') => return Ok(word.into()),
            Some(path) => path,
            None if is_folder() => parts.iter().fold(self.0.root().to_owned(), |path, part| path.join(part)),
            None => return Ok(word.into()),
        };
        if !self.resolve(&path)?.path.starts_with(self.0.root()) {
            return Err(Error::Unsafe(format!(
                "the launch command's {word} is a link out of the tree, to something unsigned"
            )));
        }
        Ok([option.into(), path.into_os_string()].join("".as_ref()))
    }

    fn entry(&self, path: &Path) -> Option<&Entry> {
        match self.0.manifest().kind() {
            Kind::Tree => self.0.manifest().entry(path.strip_prefix(self.0.root()).ok()?.to_str()?),
            Kind::File => self.0.manifest().entries().first().filter(|_| path == self.0.root()),
        }
    }

    fn resolve(&self, path: &Path) -> Result<Resolved, Error> {
        let read_link = |step: &Path| match self.entry(step) {
            Some(Entry { content: Content::Link(target), .. }) => Some(target.into()),
            _ if step.starts_with(self.0.root()) => None,
            _ => step.read_link().ok(),
        };
        let mut resolved =
            paths::resolve_with(path, read_link).context(format_args!("resolve {}", path.display()))?;
        resolved.links.retain(|(link, _)| !link.starts_with(self.0.root()));
        Ok(resolved)
    }
}

/// What follows `#!` in a script. It chooses what runs, so it is read from bytes that are hashed again.
fn interpreter_line(entry: &Entry, path: &Path) -> Result<Option<Shebang>, Error> {
    let mut start = Vec::new();
    let opened = files::open_regular(path).and_then(|file| file.take(2).read_to_end(&mut start));
    opened.context(format_args!("read {}", path.display()))?;
    let Content::File { size, sha256, .. } = &entry.content else { return Ok(None) };
    if start != b"#!" {
        return Ok(None);
    }
    match files::read(path, (size >> 20) + 1) {
        Ok(script) if Digest::of(&script) == *sha256 => Ok(Shebang::parse(&script)),
        _ => {
            let finding = Finding::new(Code::FileModified, "it changed during the launch");
            Err(Refusal::from(finding.at(entry.path.as_str())).into())
        }
    }
}
