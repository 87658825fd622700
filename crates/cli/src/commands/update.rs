use anyhow::{Context, Result, ensure};

use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal::{self, Page};
use crate::config::{Age, Config, Kind, ToolName};
use crate::install::remote::RemoteCandidate;
use crate::install::{self, Candidate, Current, Target, Trial};
use crate::release::diff::{Diff, definition};
use crate::store::Publisher;
use crate::tool::pinning;
use crate::tool::remote::RemoteTool;
use crate::tool::surface::Reviewed;

#[derive(clap::Args)]
pub struct Args {
    /// The configured tool
    pub name: String,
    /// The version to move to, a repository's branch, tag or commit, a bundle's new file, or a remote server's new URL [default: the latest]
    #[arg(long, value_name = "V")]
    to: Option<String>,
    /// Go back to the install before this one, with no download
    #[arg(long, conflicts_with = "to")]
    rollback: bool,
    /// Accept a version below the pinned one
    #[arg(long)]
    allow_downgrade: bool,
    /// From now on, run npm's install scripts, or build Python packages that have no wheel, in the sandbox
    #[arg(long, conflicts_with = "rollback")]
    install_scripts: bool,
    /// A host beside your registries that the installer, and those scripts or builds, may reach
    #[arg(long, value_name = "H", conflicts_with = "rollback")]
    install_network: Vec<String>,
    /// The publisher's public key, which must have signed this release and every later one, in place of any other
    #[arg(long, value_name = "PUB", value_parser = Publisher::from_argument)]
    signer: Option<Publisher>,
    /// Choose no release that is younger than this, such as 12h or 0d [default: the config's, or 3d]
    #[arg(long, value_name = "AGE", conflicts_with = "rollback")]
    min_age: Option<Age>,
    /// Accept this origin in place of the pinned one, or with `none`, a release without provenance
    #[arg(long, value_name = "ORIGIN")]
    origin: Option<String>,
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
            return update_remote(&config, name, &RemoteTool::new(&config, name, settings), args);
        }
    };
    let Some(mut current) = Current::load(&config, configured)? else {
        terminal::note(format_args!(
            "refused: {name} is signed by {}, and `update` signs only what the local key alone signs. Install \
             the publisher's release and manifest, review them with `diff`, and run `mcp-verify lock {name}`",
            settings.signers.join(", ")
        ));
        return Ok(Status::REFUSED);
    };
    current.recipe.options.install_scripts |= args.install_scripts;
    current.recipe.options.install_network.extend(args.install_network.iter().cloned());
    let held = &mut current.recipe.options.signer;
    let new_key = args.signer.as_ref().filter(|key| held.as_ref() != Some(key)).map(|key| {
        let old = held.replace(key.clone()).map_or("(none)".into(), |old| old.to_string());
        format!("publisher's key: {old} -> {key}")
    });
    current.recipe.options.min_age = args.min_age;
    current.recipe.options.origin.clone_from(&args.origin);
    let show = |candidate: &Candidate| -> Result<()> {
        if args.full {
            current.changed_lines(candidate).print()?;
        }
        let mut page = Diff::new(&current.manifest, &candidate.manifest).page(args.full);
        page.lines(&new_key);
        candidate.cautions(&mut page);
        if !args.full {
            page.line("--full shows the changed lines of source.");
        }
        Ok(page.print()?)
    };
    let confirm_trial = |candidate: &Candidate| {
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
        confirm_trial,
    )?
    else {
        return Ok(Status::REFUSED);
    };

    let (old, new) = (current.manifest.version().to_owned(), candidate.manifest.version().to_owned());
    let is_same = candidate.digest()? == current.digest
        && candidate.origin() == config.origin(name)
        && new_key.is_none();
    match (is_same, current.is_intact) {
        (true, true) => {
            let mut page = Page::default();
            page.line(format_args!("{name} {old} is up to date")).fields("note", &candidate.notes).print()?;
            return Ok(Status::PASSED);
        }
        (true, false) => terminal::print(format_args!(
            "{name} {old} does not pass `check`; this is a fresh copy of what was pinned"
        ))?,
        (false, _) => show(&candidate)?,
    }
    if !terminal::confirm(&format!("Switch {name} to {new} as shown?"), args.yes)? {
        return Ok(Status::REFUSED);
    }
    drop(current);
    candidate.commit()?;
    terminal::print(format_args!(
        "updated {name} from {old} to {new}; a running server changes over when it restarts"
    ))?;
    Ok(Status::PASSED)
}

/// Pins what a remote server shows now, in place of what it showed before.
fn update_remote(config: &Config, name: &ToolName, remote: &RemoteTool<'_>, args: &Args) -> Result<Status> {
    ensure!(
        !args.rollback && args.args.is_empty(),
        "{name} is remote, so it has no earlier install and takes no arguments"
    );
    ensure!(
        args.signer.is_none(),
        "--signer means nothing for a remote server, whose code cannot be checked"
    );
    ensure!(args.origin.is_none(), "{name} is remote, so it has no provenance for --origin to name");
    let admitted = remote.admit();
    if admitted.is_err() && !pinning::may_move_remote(remote, args.to.is_some(), args.allow_downgrade) {
        let mut page = Page::default();
        remote.verdict(&admitted).write(&mut page);
        page.print_to_stderr();
        return Ok(Status::REFUSED);
    }
    let to =
        args.to.as_deref().map(str::parse).transpose().context("for a remote server, --to takes a URL")?;
    let url = &remote.settings.url;
    let mut candidate = RemoteCandidate::moved(&config.home, name, url.clone(), to.unwrap_or(url.clone()))?;
    candidate.try_out()?;

    let (mut page, moves) = (Page::default(), candidate.pin().digest != remote.digest() || admitted.is_err());
    let before = Reviewed::new(None, remote.pin())?.latest();
    let after = Reviewed::new(None, Some(candidate.pin()))?.latest();
    let changes = definition::changes(&before, &after);
    if !moves && remote.pin().is_some() && changes.is_empty() {
        page.line(format_args!("{name} shows what is pinned; its code is unverified")).print()?;
        return Ok(Status::PASSED);
    }
    if moves {
        page.line(format_args!("{name} moves to another URL"));
    }
    page.lines(definition::lines(&changes));
    candidate.cautions(&mut page);
    page.print()?;
    if !terminal::confirm(&format!("Pin {name} as shown?"), args.yes)? {
        return Ok(Status::REFUSED);
    }
    candidate.commit()?;
    terminal::print(format_args!("updated {name}; a running server changes over when it restarts"))?;
    Ok(Status::PASSED)
}
