use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal::{self, Page};
use crate::config::{Config, ToolName};
use crate::install::remote::{Access, RemoteCandidate};
use crate::install::{self, Candidate, Pending, Programs, Reach, Request, Trial, TrialFailed, propose};
use crate::release::summary;
use crate::store::{Options, Source};
use crate::tool::grants::{self, Grant, Grants, Kind};
use crate::tool::surface::Definitions;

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

pub fn run(home: &Home, args: Args) -> Result<Status> {
    if args.source.split_once("://").is_some_and(|(scheme, _)| !scheme.contains([':', '/'])) {
        return add_remote(home, args);
    }
    ensure!(args.access == Access::default(), "--header and --ca are only for a URL");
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
    let mut review = Review { yes: args.yes, full: args.full, ..Review::default() };
    // This comes before a long install, so that a mistake in the flags is reported at once.
    review.propose(&config, &mut request, args.no_propose)?;
    request.cwd.iter().try_for_each(|cwd| request.grants.cover_cwd(cwd))?;
    propose::spell_out_paths(&mut request)?;
    review.tokens = propose::tokens(&request);
    let candidate =
        install::prepare(&config, &mut Programs::new(&config), &mut request, |_, _, _, _| Ok(()))?;
    review.finish(home, candidate, &request.trial)
}

/// The part of `add` in which the person decides: on grants, and then on the tool.
#[derive(Default)]
pub struct Review {
    yes: bool,
    full: bool,
    /// The grants that follow from the person's own words, and that nobody was there to accept.
    unanswered: Vec<Grant>,
    /// The flags and variables that give the tool a token.
    tokens: Vec<String>,
}

impl Review {
    /// Goes on with an `add` whose trial launch failed, with more grants.
    pub fn resume(home: &Home, pending: Pending, more: &[Grant], yes: bool) -> Result<Status> {
        let review = Self { yes: yes || pending.yes, ..Self::default() };
        let mut candidate = pending.resume(home)?;
        candidate.grant(more)?;
        review.finish(home, candidate, &Trial::default())
    }

    fn can_ask(&self) -> bool {
        !self.yes && io::stdin().is_terminal()
    }

    /// Adds to the request those of the grants that follow from it which the person accepts.
    fn propose(&mut self, config: &Config, request: &mut Request, is_off: bool) -> Result<()> {
        let (name, proposals) = (request.free_name(config)?, propose::proposals(config, request)?);
        for propose::Proposal { grant, origin, is_plain } in proposals.into_iter().filter(|_| !is_off) {
            let accepted = if self.can_ask() {
                terminal::note(format_args!("{origin} names {}", grant.value));
                let only_reading = (grant.kind == Kind::Write && Path::new(&grant.value).exists())
                    .then(|| Grant { kind: Kind::Read, ..grant.clone() });
                grants::offer(name.as_str(), [grant].into_iter().chain(only_reading))?
            } else if self.yes && is_plain {
                terminal::note(format_args!("granting {grant}, which follows from {origin}"));
                vec![grant]
            } else {
                self.unanswered.push(grant);
                continue;
            };
            accepted.into_iter().try_for_each(|grant| request.grants.push(grant))?;
        }
        Ok(())
    }

    fn finish(&self, home: &Home, mut candidate: Candidate, trial: &Trial) -> Result<Status> {
        let name = candidate.name.clone();
        while let Err(cause) = candidate.try_out(trial, Reach::Granted) {
            let Some(TrialFailed { refused }) = cause.downcast_ref() else { return Err(cause) };
            let suggestions = self.suggestions(home, &candidate, "To grant that and finish adding it")?;
            if candidate.is_download() || !suggestions.is_empty() {
                Pending::keep(&candidate, self.yes)?;
            }
            if self.can_ask() && !refused.is_empty() {
                terminal::warn(format_args!("the trial launch failed: {}", cause.root_cause()));
                let agreed = grants::offer(name.as_str(), refused.clone())?;
                if !agreed.is_empty() {
                    candidate.grant(&agreed)?;
                    continue;
                }
            }
            terminal::error(format_args!("{cause:#}"));
            if candidate.is_download() {
                terminal::note("The install is kept for a day, so `add` will not download it again.");
            }
            suggestions.print_to_stderr();
            return Ok(Status::ERROR);
        }
        let mut page = Page::default();
        add_definitions(candidate.manifest.surface(), self.full, &mut page);
        candidate.describe(&mut page)?;
        let suggestions = self.suggestions(home, &candidate, "To grant that")?;
        let status = confirm_and_commit(home, &name, &page, self.yes, || candidate.commit())?;
        if status == Status::PASSED {
            suggestions.print()?;
        }
        Ok(status)
    }

    /// Shows the grants that the tool may still need, and one command that gives them. Those that amount to
    /// everything are only in a second command, so that a package cannot hide one among the others.
    fn suggestions(&self, home: &Home, candidate: &Candidate, purpose: &str) -> Result<Page> {
        let (name, held, mut page) = (candidate.name.as_str(), candidate.grants()?, Page::default());
        let is_host = |grant: &Grant| grant.kind == Kind::Network;
        // A server that was told where to connect has no use for its default hosts.
        let has_host = held.iter().any(is_host);
        let named = if has_host { &[][..] } else { &candidate.named_hosts };
        let mut wanted = Vec::new();
        for (why, list) in [
            ("Your arguments and variables name", &self.unanswered[..]),
            ("Its trial launch was refused", &candidate.refused),
            ("Its code names", named),
        ] {
            let new: Vec<_> = list.iter().filter(|it| !wanted.contains(*it)).cloned().collect();
            if !new.is_empty() {
                let values: Vec<_> = new.iter().map(|grant| grant.value.as_str()).collect();
                page.line(format_args!("{why}: {}", values.join(", ")));
            }
            wanted.extend(new);
        }
        if let Some(token) = self.tokens.first().filter(|_| !has_host) {
            page.line(format_args!("{name} has a token ({token}) and no host to send it to."));
            if !wanted.iter().any(is_host) {
                page.line(format_args!(
                    "Once a call has failed, this names the host: {}",
                    grants::command(home, name, &[])
                ));
            }
        }
        let command = |list: Vec<Grant>| grants::command(home, name, &grants::without_covered(list));
        let plain: Vec<_> = wanted.iter().filter(|grant| grant.warning().is_none()).cloned().collect();
        let has_others = plain.len() < wanted.len();
        if !plain.is_empty() {
            let but = if has_others { ", but for what amounts to everything" } else { "" };
            page.line(format_args!("{purpose}{but}:")).line(format_args!("  {}", command(plain)));
        }
        if has_others {
            page.lines(wanted.iter().filter_map(Grant::warning).map(|warning| format!("warning: {warning}")));
            page.line(format_args!("{purpose}, only if you trust it that far:"))
                .line(format_args!("  {}", command(wanted)));
        }
        Ok(page)
    }
}

fn add_remote(home: &Home, args: Args) -> Result<Status> {
    let no_surface = args.options.no_surface;
    let local = [
        ("--env", !args.env.is_empty()),
        ("--command", args.command.is_some()),
        ("--runtime", args.runtime.is_some()),
        ("--cwd", args.cwd.is_some()),
        ("--waive", !args.grants.waive.is_empty()),
        ("an argument after `--`", !args.args.is_empty()),
        ("a flag for installing", args.options != Options { no_surface, ..Options::default() }),
    ];
    if let Some((flag, _)) = local.iter().find(|(_, is_given)| *is_given) {
        bail!("{flag} means nothing for a remote server, since nothing is installed or launched");
    }
    let mut candidate =
        RemoteCandidate::new_tool(home, &args.source.parse()?, args.name, &args.access, &args.grants)?;
    if !no_surface {
        candidate.try_out()?;
    }
    let (name, mut page) = (candidate.name.clone(), Page::default());
    add_definitions(Some(candidate.shown()), args.full, &mut page);
    candidate.describe(&mut page)?;
    confirm_and_commit(home, &name, &page, args.yes, || candidate.commit())
}

/// Adds the full definitions, or says how to see them. They come first, so that the summary and its warnings
/// stay next to the question.
fn add_definitions(shown: Option<&Definitions>, full: bool, page: &mut Page) {
    match shown.filter(|shown| !shown.is_empty()) {
        Some(shown) if full => summary::full_definitions(shown, page),
        Some(_) => _ = page.line("This is a summary; --full shows all that the model will read."),
        None => {}
    }
}

fn confirm_and_commit(
    home: &Home,
    name: &ToolName,
    page: &Page,
    yes: bool,
    commit: impl FnOnce() -> Result<()>,
) -> Result<Status> {
    page.print()?;
    if !terminal::confirm(&format!("Trust {name} as shown?"), yes)? {
        return Ok(Status::REFUSED);
    }
    commit()?;
    Page::default()
        .line(format_args!("added {name} to {}", home.config.display()))
        .line(format_args!("Have your host start it as: {} run {name}", std::env::current_exe()?.display()))
        .print()?;
    Ok(Status::PASSED)
}
