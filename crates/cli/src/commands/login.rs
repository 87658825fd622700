use anyhow::{Context, Result};

use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal;
use crate::config::{Config, ToolName};
use crate::launch;
use crate::oauth::{self, SignOut};
use crate::tool::remote::RemoteTool;

#[derive(clap::Args)]
pub struct Login {
    /// The configured remote server
    name: String,
    /// Only print the URL to visit
    #[arg(long)]
    no_browser: bool,
}

#[derive(clap::Args)]
pub struct Logout {
    /// The remote server, which need no longer be configured
    #[arg(value_parser = |name: &str| ToolName::try_from(name.to_owned()))]
    name: ToolName,
}

pub fn login(home: Home, args: &Login) -> Result<Status> {
    let config = Config::load(home)?;
    let (name, tool) = config.tool(&args.name)?;
    let settings =
        tool.remote().with_context(|| format!("{name} has no `url`; only a remote server has a sign-in"))?;
    let remote = RemoteTool::new(&config, name, settings);
    if let Err(refusal) = remote.admit() {
        launch::report_refusal(name.as_str(), mcp_verify_sandbox::Error::Refused(refusal).into())?;
        return Ok(Status::REFUSED);
    }
    remote.sign_in(!args.no_browser)?;
    terminal::print(format_args!("signed in to {name}"))?;
    Ok(Status::PASSED)
}

pub fn logout(home: &Home, Logout { name }: &Logout) -> Result<Status> {
    terminal::print(match oauth::forget(home, name)?.revoke() {
        SignOut::Revoked => format!("deleted the tokens of {name}, and their issuer revoked them"),
        SignOut::OnlyDeleted => format!(
            "deleted the tokens of {name}; they were not revoked, so withdraw your consent in your account's connected apps"
        ),
        SignOut::NotSignedIn => format!("{name} was not signed in"),
    })?;
    Ok(Status::PASSED)
}
