use std::path::PathBuf;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::base::home::Home;
use crate::base::own_program;
use crate::base::status::Status;
use crate::base::terminal::{self, Format};
use crate::commands::*;
use crate::config::Config;
use crate::release::fetch::fetch;
use crate::tool::floor;

/// Sign and pin MCP tools, verify them before every launch, and confine what they reach.
#[derive(Parser)]
#[command(name = "mcp-verify", version)]
pub struct Cli {
    /// The config file [default: mcp-verify.toml in $MCP_VERIFY_HOME, else in your config folder]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,

    /// The folder for installs, keys, state and the log [default: $MCP_VERIFY_HOME, else in your data folder]
    #[arg(long, global = true, value_name = "DIR")]
    data: Option<PathBuf>,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Install a server at an exact version, review it, and pin, sign and configure it
    Add(Box<add::Args>),
    /// Give a tool a path, a host or a variable, take one away, or list what it was refused
    Grant(grant::Args),
    /// Install a tool's new version beside the old, review the difference, and switch
    Update(update::Args),
    /// Install exactly what a shared config and its lock say, after showing the grants that are new to you
    Sync(sync::Args),
    /// Print the configured tools and their grants, verifying nothing
    List(list::Args),
    /// Take a tool out of the config, the lock and the store
    Remove(remove::Args),
    /// Sign in to a remote server, in a browser
    Login(login::Login),
    /// Delete and revoke the tokens of a remote server
    Logout(login::Logout),
    /// Make a signing key, NAME.key, and its public key, NAME.pem
    Keygen(keygen::Args),
    /// Sign a folder or one file, with its launch command
    Sign(sign::Args),
    /// Check the files yourself, then add a signature to a manifest
    Countersign(countersign::Args),
    /// Verify configured tools, or a PATH against --manifest
    Check(check::Args),
    /// Print a manifest for review, verifying nothing
    Show(show::Args),
    /// Print what changes between two manifests, verifying nothing
    Diff(diff::Args),
    /// Add a manifest or a revocation to a registry's folder, or renew its index
    Publish(publish::Args),
    /// Get a tool's newest acceptable manifest, and revocations, from the registry
    Fetch {
        /// The configured tool
        name: String,
    },
    /// Pin each tool to the exact manifest that is installed now
    Lock(lock::Args),
    /// Move the servers that your hosts start behind mcp-verify
    Adopt(adopt::Args),
    /// Verify, confine and run a tool; standard streams pass through
    Exec(exec::Args),
    /// Verify, confine and run an MCP server, behind the guard
    Run(exec::Launch),
    /// Serve many servers as one, with routes enforced
    Serve(serve::Args),
    /// Review a server's new or changed definitions, and pin them in the lock
    Approve(approve::Args),
    /// Allow a call that was denied because your host cannot ask you
    Consent(consent::Args),
    /// End the conversations of running gateways: their sources, consents and budgets
    Reset {
        /// Do not ask first
        #[arg(long)]
        yes: bool,
    },
    /// Report what is at risk in tools, host configs and definitions, offline and starting nothing
    Audit(audit::Args),
    /// Keep the local records of known malware and vulnerabilities
    #[command(subcommand)]
    Advisories(advisories::Command),
    /// Print what a tool usually does and what is new, or accept that
    Baseline(baseline::Args),
    /// Try each sandbox layer on this machine, and see who can write what trust rests on
    Doctor {
        /// How to print the report
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Explain routes, or draft them from the log
    #[command(subcommand)]
    Policy(policy::Command),
    /// Check and clean one tool result on stdin, for hosts outside MCP
    Sanitize(sanitize::Args),
    /// Show, verify or sum up the security log
    #[command(subcommand)]
    Log(log::Command),
    /// Print a completion script for a shell
    Completions {
        /// The shell to complete for
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man {
        /// Write a page for every command into this folder
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
}

impl Cli {
    pub fn run(self) -> Result<Status> {
        let home = || Home::locate(self.config.as_deref(), self.data.as_deref());
        if let Ok(Err(cause)) = home().map(|home| own_program::upgrade_copy(&home)) {
            terminal::warn(format_args!("{cause:#}"));
        }
        let log_refusal = |tool: &str, action, cause: &anyhow::Error| {
            if let Ok(config) = home().and_then(Config::load_or_empty) {
                floor::log_refusal(&config, tool, action, cause);
            }
        };
        match self.command {
            Command::Add(args) => {
                let name = args.logged_name();
                add::run(&home()?, *args).inspect_err(|cause| log_refusal(&name, "install", cause))
            }
            Command::Grant(args) => {
                grant::run(&home()?, &args).inspect_err(|cause| log_refusal(&args.name, "grant", cause))
            }
            Command::Update(args) => {
                update::run(home()?, &args).inspect_err(|cause| log_refusal(&args.name, "install", cause))
            }
            Command::Sync(args) => sync::run(&home()?, &args),
            Command::List(args) => list::run(home()?, &args),
            Command::Remove(args) => remove::run(home()?, &args),
            Command::Login(args) => login::login(home()?, &args),
            Command::Logout(args) => login::logout(&home()?, &args),
            Command::Keygen(args) => keygen::run(&args),
            Command::Sign(args) => sign::run(args, home),
            Command::Check(args) => check::run(args, home),
            Command::Countersign(args) => countersign::run(&args),
            Command::Lock(args) => lock::run(home()?, &args),
            Command::Show(args) => show::run(&args, home),
            Command::Diff(args) => diff::run(&args, home),
            Command::Publish(args) => publish::run(&args),
            Command::Fetch { name } => fetch(&Config::load(home()?)?, &name),
            Command::Audit(args) => audit::run(home()?, self.config.is_some(), &args),
            Command::Baseline(args) => baseline::run(home()?, &args),
            Command::Advisories(command) => advisories::run(&home()?, &command),
            Command::Doctor { format } => audit::doctor(home()?, format),
            Command::Policy(command) => policy::run(home()?, &command),
            Command::Sanitize(args) => sanitize::run(args),
            Command::Log(command) => log::run(&home()?, &command),
            Command::Completions { shell } => manual::completions(shell, Self::command()),
            Command::Man { out } => manual::man(out, Self::command()),
            Command::Adopt(args) => adopt::run(home()?, &args),
            Command::Exec(args) => exec::run(home()?, &args),
            Command::Run(args) => serve::run_one(home()?, args),
            Command::Serve(args) => serve::run(home()?, &args),
            Command::Approve(args) => approve::run(home()?, args),
            Command::Consent(args) => consent::run(&home()?, &args),
            Command::Reset { yes } => reset::run(&home()?, yes),
        }
    }
}
