use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use mcp_verify_policy::secrets::KnownSecrets;

use super::add_review::{Review, add_definitions, confirm_and_commit};
use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal::{self, Page};
use crate::config::{Config, ToolName};
use crate::install::remote::{Access, NeedsSignIn, RemoteCandidate};
use crate::install::{self, Programs, Request, Trial, propose};
use crate::store::{Options, Source};
use crate::tool::grants::Grants;

#[derive(clap::Args)]
pub struct Args {
    /// npm:NAME[@V], pypi:NAME[==V], a folder, a file, FILE.mcpb or an https:// URL
    source: String,
    /// Your name for the tool [default: from the source's]
    #[arg(long, value_name = "N", value_parser = |name: &str| ToolName::try_from(name.to_owned()))]
    name: Option<ToolName>,
    /// A variable to set, written to the config; for a secret, use --pass-env
    #[arg(long, value_name = "VAR=VALUE")]
    env: Vec<String>,
    /// How to start a folder or file, such as 'node dist/index.js'
    #[arg(long, value_name = "COMMAND")]
    command: Option<String>,
    /// The Node or Python to use [default: the one on PATH]
    #[arg(long, value_name = "PROGRAM")]
    runtime: Option<PathBuf>,
    /// The folder to start it in, which it may then read [default: its own]
    #[arg(long, value_name = "P")]
    cwd: Option<PathBuf>,
    /// Print each path or host that the trial launch is refused
    #[arg(long)]
    explain: bool,
    /// Show the whole of every definition
    #[arg(long)]
    full: bool,
    /// Propose no grants from the tool's arguments and variables
    #[arg(long)]
    no_propose: bool,
    /// Do not ask first, and accept the grants that follow from the tool's arguments and variables
    #[arg(long)]
    yes: bool,
    /// The tool's arguments
    #[arg(last = true)]
    args: Vec<String>,
    #[command(flatten)]
    grants: Grants,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    access: Access,
}

impl Args {
    /// The tool's name in the log, for a refusal that comes before the tool has one.
    pub fn logged_name(&self) -> String {
        let of_url = || install::remote::default_name(&self.source.parse().ok()?);
        let name = self
            .name
            .clone()
            .or_else(of_url)
            .or_else(|| Source::parse(&self.source).ok()?.default_name().ok());
        name.map_or("unnamed".into(), |name| name.to_string())
    }
}

pub fn run(home: &Home, args: Args) -> Result<Status> {
    if args.source.split_once("://").is_some_and(|(scheme, _)| !scheme.contains([':', '/'])) {
        return add_remote(home, args);
    }
    ensure!(
        args.access == Access::default(),
        "--header, --ca and the flags for signing in are only for a URL"
    );
    let mut source = Source::parse(&args.source)?;
    match (&mut source, &args.command) {
        (Source::Path { command, .. }, Some(text)) => {
            *command = shlex::split(text).context("--command has unbalanced quotes")?;
        }
        (_, Some(_)) => bail!("--command is for a folder or file; choose a package's program with --bin"),
        _ => {}
    }
    let env =
        args.env.iter().map(|pair| pair.split_once('=').map(|(name, value)| (name.into(), value.into())));
    if let Some(missing) = args.grants.read.iter().chain(&args.grants.write).find(|path| !path.exists()) {
        bail!("the granted path {} does not exist; make it first", missing.display());
    }
    let mut request = Request {
        env: env
            .collect::<Option<_>>()
            .context("--env takes VAR=VALUE; to pass on one of yours, use --pass-env")?,
        options: args.options,
        name: args.name,
        grants: args.grants,
        args: args.args,
        cwd: args.cwd,
        runtime: args.runtime,
        trial: Trial { explain: args.explain, ..Trial::default() },
        ..Request::new(source)
    };
    let config = Config::load_or_empty(home.clone())?;
    let mut review = Review::new(&request, args.yes, args.full);
    if !args.no_propose {
        review.propose(&config, &mut request)?;
    }
    request.cwd.iter().try_for_each(|cwd| request.grants.cover_cwd(cwd))?;
    propose::spell_out_paths(&mut request)?;
    let candidate =
        install::prepare(&config, &mut Programs::new(&config), &mut request, |_, _, _, _| Ok(()))?;
    review.finish(home, candidate, &request.trial)
}

fn add_remote(home: &Home, args: Args) -> Result<Status> {
    let no_surface = args.options.no_surface;
    let local = [
        ("--env", !args.env.is_empty()),
        ("--command", args.command.is_some()),
        ("--runtime", args.runtime.is_some()),
        ("--cwd", args.cwd.is_some()),
        ("--credential", !args.grants.credentials.is_empty()),
        ("--waive", !args.grants.waive.is_empty()),
        ("--signer", args.options.signer.is_some()),
        ("an argument after `--`", !args.args.is_empty()),
        ("a flag for installing", args.options != Options { no_surface, ..Options::default() }),
    ];
    if let Some((flag, _)) = local.iter().find(|(_, is_given)| *is_given) {
        bail!("{flag} means nothing for a remote server, since nothing is installed or launched");
    }
    let mut candidate =
        RemoteCandidate::new_tool(home, &args.source.parse()?, args.name, &args.access, &args.grants)?;
    if args.access.login {
        candidate.sign_in()?;
    }
    let consent = || io::stdin().is_terminal().then_some(()).context(NeedsSignIn);
    if !no_surface && let Err(cause) = candidate.try_out_signing_in(consent) {
        if !cause.is::<NeedsSignIn>() {
            return Err(cause);
        }
        terminal::error(format_args!("{} needs a sign-in, so nothing was changed", candidate.name));
        terminal::note(format_args!(
            "To sign in and finish adding it: {}",
            again_with_login(home, &args.source, &args.access)
        ));
        return Ok(Status::ERROR);
    }
    let (name, mut page) = (candidate.name.clone(), Page::default());
    add_definitions(Some(candidate.shown()), args.full, &mut page);
    candidate.describe(&mut page)?;
    confirm_and_commit(home, &name, &page, args.yes, || candidate.commit())
}

/// Gives this command with `--login`, or describes it if it may hold a secret.
fn again_with_login(home: &Home, url: &str, access: &Access) -> String {
    let has_values = access.header.iter().any(|header| !header.contains("${"));
    if has_values || KnownSecrets::new([("url", url)]).is_in(url) {
        return "run the same command with --login".into();
    }
    let words: Vec<_> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let names_home = words.iter().any(|word| word.starts_with("--config") || word.starts_with("--data"));
    let flags = if names_home { String::new() } else { home.flags() };
    format!("mcp-verify {} --login{flags}", terminal::command_line(&words))
}
