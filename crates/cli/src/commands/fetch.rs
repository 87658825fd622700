use anyhow::Result;

use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal::{self, Page};
use crate::config::Config;
use crate::release::fetch::{Outcome, fetch};
use crate::tool::report::Verdict;

#[derive(clap::Args)]
pub struct Args {
    /// The configured tool
    name: String,
}

pub fn run(home: Home, Args { name }: &Args) -> Result<Status> {
    let (config, mut page) = (Config::load(home)?, Page::default());
    let outcome = fetch(&config, name)?;
    let release = match &outcome {
        Outcome::RegistryRefused(failure) => {
            page.line(format_args!("refused: {failure}")).line("Nothing was stored.").print_to_stderr();
            return Ok(Status::REFUSED);
        }
        Outcome::ReleaseRefused(refusal) => {
            Verdict::refused(name, refusal).write(&mut page);
            page.line("The manifest is as it was. The registry's revocations were stored.").print_to_stderr();
            return Ok(Status::REFUSED);
        }
        Outcome::KeptLater { held, offered } => {
            let (held, offered) = (&held.version, &offered.version);
            terminal::print(format_args!(
                "kept {name} {held}, which is later than the registry's {offered}"
            ))?;
            return Ok(Status::PASSED);
        }
        Outcome::UpToDate(release) => {
            page.line(format_args!("{name} {} is up to date", release.version));
            release
        }
        Outcome::Saved(release, path) => {
            page.line(format_args!("fetched {name} {}", release.version));
            page.field("manifest", path.display()).field("digest", release.digest);
            release
        }
    };
    let pin = config.lock.as_ref().and_then(|lock| lock.tools.get(name.as_str()));
    if config.file.locked && pin.is_none_or(|pin| pin.digest != release.digest) {
        let pinned = pin.map_or("no release".into(), |pin| format!("{} ({:.12})", pin.version, pin.digest));
        let is_downgrade = pin.is_some_and(|pin| !pin.may_advance_to(&release.version));
        let flag = if is_downgrade { " --allow-downgrade" } else { "" };
        page.line(format_args!("The lock pins {pinned}, so {name} is refused for now."));
        page.line(format_args!("Install that release's files, then run `mcp-verify lock {name}{flag}`."));
    } else if matches!(outcome, Outcome::Saved(..)) {
        page.line(format_args!("Install that release's files, then run `mcp-verify check {name}`."));
    }
    page.print()?;
    Ok(Status::PASSED)
}
