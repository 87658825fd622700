use anyhow::{Context, Result, ensure};

use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal::{self, Page};
use crate::config::{Config, Kind, ToolName};
use crate::install::remote::RemoteCandidate;
use crate::install::{self, Candidate, Current, Target, Trial};
use crate::release::diff::{Diff, definition};
use crate::tool::remote::{self, RemoteTool};
use crate::tool::surface::Reviewed;

#[derive(clap::Args)]
pub struct Args {
    /// The configured tool
    name: String,
    /// The version to move to, a bundle's new file, or a remote server's new URL [default: the latest]
    #[arg(long, value_name = "V")]
    to: Option<String>,
    /// Go back to the install before this one, with no download
    #[arg(long, conflicts_with = "to")]
    rollback: bool,
    /// Accept a version below the pinned one
    #[arg(long)]
    allow_downgrade: bool,
    /// Show every change, and the changed lines of source
    #[arg(long)]
    full: bool,
    /// Print each path or host that the trial launch is refused
    #[arg(long)]
    explain: bool,
    /// Do not ask first
    #[arg(long)]
    yes: bool,
    /// Arguments to follow the configured `args`, as the host gives them to `run`
    #[arg(last = true)]
    args: Vec<String>,
}

pub fn run(home: Home, args: &Args) -> Result<Status> {
    let config = Config::load(home)?;
    let configured @ (name, tool) = config.tool(&args.name)?;
    let settings = match &tool.kind {
        Kind::Local(settings) => settings,
        Kind::Remote(settings) => {
            return repin(&config, name, &RemoteTool::new(&config, name, settings), args);
        }
    };
    let Some(current) = Current::load(&config, configured)? else {
        terminal::note(format_args!(
            "refused: {name} is signed by {}, and `update` signs only what the local key alone signs. Install \
             the publisher's release and manifest, review them with `diff`, and run `mcp-verify lock {name}`",
            settings.signers.join(", ")
        ));
        return Ok(Status::REFUSED);
    };
    let show = |candidate: &Candidate| -> Result<()> {
        if args.full {
            current.changed_lines(candidate).print()?;
        }
        let mut page = Diff::new(&current.manifest, &candidate.manifest).page(args.full);
        candidate.cautions(&mut page);
        if !args.full {
            page.line("--full shows the changed lines of source.");
        }
        Ok(page.print()?)
    };
    let may_reach = |candidate: &Candidate| {
        show(candidate)?;
        Ok(terminal::confirm("Start this version with its grants, to list its definitions?", args.yes)?)
    };
    let target = if args.rollback { Target::Previous } else { Target::Version(args.to.as_deref()) };
    let trial = Trial { args: args.args.clone(), explain: args.explain, ..Trial::default() };
    let Some(candidate) = install::prepare_update(
        &config,
        configured,
        &current,
        target,
        args.allow_downgrade,
        &trial,
        may_reach,
    )?
    else {
        return Ok(Status::REFUSED);
    };

    let (old, new) = (current.manifest.version().to_owned(), candidate.manifest.version().to_owned());
    let mut page = Page::default();
    match (candidate.digest()? == current.digest, current.is_intact) {
        (true, true) => {
            return Ok(page
                .line(format_args!("{name} {old} is up to date"))
                .print()
                .map(|()| Status::PASSED)?);
        }
        (true, false) => page
            .line(format_args!("{name} {old} does not pass `check`; this is a fresh copy of what was pinned"))
            .print()?,
        (false, _) => show(&candidate)?,
    }
    if !terminal::confirm(&format!("Switch {name} to {new} as shown?"), args.yes)? {
        return Ok(Status::REFUSED);
    }
    drop(current);
    candidate.commit()?;
    Page::default()
        .line(format_args!(
            "updated {name} from {old} to {new}; a running server changes over when it restarts"
        ))
        .print()?;
    Ok(Status::PASSED)
}

/// Pins what a remote server shows now, in place of what it showed before.
fn repin(config: &Config, name: &ToolName, remote: &RemoteTool<'_>, args: &Args) -> Result<Status> {
    ensure!(
        !args.rollback && args.args.is_empty(),
        "{name} is remote, so it has no earlier install and takes no arguments"
    );
    // Its token goes only to the URL that is locked, or to one that the person has just typed.
    let admitted = remote.admit();
    let was_verified = remote.pin().is_some_and(|pin| pin.version != remote::VERSION);
    if admitted.is_err() && (args.to.is_none() || was_verified && !args.allow_downgrade) {
        let mut page = Page::default();
        remote.verdict(&admitted).write(&mut page);
        page.print_to_stderr();
        return Ok(Status::REFUSED);
    }
    let to =
        args.to.as_deref().map(str::parse).transpose().context("for a remote server, --to takes a URL")?;
    let mut proposal = RemoteCandidate::moved(
        &config.home,
        name,
        remote.settings.url.clone(),
        to.unwrap_or(remote.settings.url.clone()),
    )?;
    proposal.try_out()?;

    let (mut page, moves) = (Page::default(), proposal.pin().digest != remote.digest() || admitted.is_err());
    let before = Reviewed::new(None, remote.pin())?.latest();
    let after = Reviewed::new(None, Some(proposal.pin()))?.latest();
    let changes = definition::changes(&before, &after);
    if !moves && remote.pin().is_some() && changes.is_empty() {
        page.line(format_args!("{name} shows what is pinned; its code is unverified")).print()?;
        return Ok(Status::PASSED);
    }
    if moves {
        page.line(format_args!("{name} moves to another URL"));
    }
    changes.iter().flat_map(|change| change.lines()).for_each(|line| _ = page.line(line));
    proposal.cautions(&mut page);
    page.print()?;
    if !terminal::confirm(&format!("Pin {name} as shown?"), args.yes)? {
        return Ok(Status::REFUSED);
    }
    proposal.commit()?;
    Page::default()
        .line(format_args!("updated {name}; a running server changes over when it restarts"))
        .print()?;
    Ok(Status::PASSED)
}
