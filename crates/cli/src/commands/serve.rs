//! `run` and `serve`: one server, or many, behind the guard.

use std::io::{self, IsTerminal};
use std::sync::Arc;

use anyhow::Result;
use mcp_verify_gateway::{Gateway, Server, Stamp};
use mcp_verify_policy::routes::Unlisted;

use super::exec::Launch;
use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal;
use crate::config::Config;
use crate::launch::explain;
use crate::launch::server::ConfiguredServer;
use crate::launch::signals::{End, Signals};
use crate::tool::rules;

#[derive(clap::Args)]
pub struct Args {
    /// The configured tools [default: all]
    names: Vec<String>,
    /// Print the layers in force, and also the refused paths that look like a runtime's probes
    #[arg(long)]
    explain: bool,
}

pub fn run_one(home: Home, launch: Launch) -> Result<Status> {
    serve_one(&load(home).inspect_err(fail)?, launch).inspect_err(fail)
}

pub fn run(home: Home, args: &Args) -> Result<Status> {
    serve_all(&load(home).inspect_err(fail)?, args).inspect_err(fail)
}

fn load(home: Home) -> Result<(Arc<Config>, Stamp)> {
    let stamp = Stamp::of(&rules::config_files(&home));
    Ok((Config::load(home)?.into(), stamp))
}

fn serve_one(loaded @ (config, _): &(Arc<Config>, Stamp), launch: Launch) -> Result<Status> {
    let (name, _) = config.tool(&launch.name)?;
    let routing = rules::routing(config);
    if routing.routes.names(name.as_str()) {
        terminal::warn(format_args!(
            "routes between {name} and other servers are not in force, since `run` sees one server; use `serve`"
        ));
    }
    let mut server = ConfiguredServer::new(loaded, name.as_str(), &Signals::catch(End::WithTool)?);
    (server.args, server.explain) = (launch.args, launch.explain);
    let server = Arc::new(server);
    terminal::redirect_stderr(mcp_verify_gateway::write_stderr);
    if !Gateway::single(server.clone(), routing, config.log()).serve(io::stdin(), io::stdout()) {
        tell_host(server.failure());
    }
    config.log().flush();
    Ok(server.status())
}

fn serve_all(loaded @ (config, _): &(Arc<Config>, Stamp), args: &Args) -> Result<Status> {
    raise_descriptor_limit();
    let signals = Signals::catch(End::BySignal)?;
    let mut names: Vec<_> = config.select(&args.names)?.into_iter().map(|(name, _)| name.as_str()).collect();
    names.sort_unstable();
    names.dedup();
    let routing = rules::routing(config);
    config.file.dead_routes().iter().for_each(terminal::warn);
    if routing.routes.unlisted() == Unlisted::Observe {
        terminal::warn("calls that lack a route are logged and not stopped, since unlisted = \"observe\"");
    }
    let configure = |name| {
        let mut server = ConfiguredServer::new(loaded, name, &signals);
        (server.explain, server.is_lazy) = (args.explain, true);
        Arc::new(server)
    };
    let servers: Vec<_> = names.into_iter().map(configure).collect();
    let started = servers.iter().map(|server| server.clone() as Arc<dyn Server>).collect();
    terminal::redirect_stderr(mcp_verify_gateway::write_stderr);
    let has_served = Gateway::merged(started, routing, config.log()).serve(io::stdin(), io::stdout());
    if !has_served {
        tell_host(servers.iter().filter_map(|server| server.failure()));
    }
    config.log().flush();
    Ok(servers.first().filter(|_| !has_served).map_or(Status::PASSED, |server| server.status()))
}

fn fail(cause: &anyhow::Error) {
    tell_host([explain::for_host(cause)]);
}

/// Answers the host with the reasons that nothing serves it. Few hosts show standard error.
fn tell_host(reasons: impl IntoIterator<Item = String>) {
    let reasons: Vec<_> = reasons.into_iter().collect();
    if !reasons.is_empty() && !io::stdin().is_terminal() {
        mcp_verify_gateway::refuse(io::stdin(), io::stdout(), &reasons.join("\n"));
    }
}

/// Each tool can make the launcher hold some hundreds of descriptors, so under the usual soft limit of 1,024 one
/// could leave none for the others. A tool's own limit is set at its launch.
fn raise_descriptor_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let maximum = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    }
}
