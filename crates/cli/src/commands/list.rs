use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use crate::base::home::Home;
use crate::base::package::unverified_manifest;
use crate::base::status::Status;
use crate::base::terminal::{self, Format, Page};
use crate::config::{Config, Origin, Remote, Tool, ToolName};
use crate::store::Install;
use crate::tool::grants::{Grant, Kind};
use crate::tool::remote;
use crate::tool::report::REMOTE_CAVEAT;

#[derive(clap::Args)]
pub struct Args {
    /// How to print the list
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a ToolName,
    /// The version in the lock, or else the one that the manifest claims.
    version: Option<String>,
    locked: bool,
    source: String,
    origin: Option<&'a Origin>,
    remote: bool,
    path: Option<PathBuf>,
    signers: &'a [String],
    read: &'a [String],
    write: &'a [String],
    sockets: &'a [String],
    network: Vec<String>,
    pass_env: &'a [String],
    /// Each is `VAR=HOST`.
    credentials: Vec<String>,
}

pub fn run(home: Home, args: &Args) -> Result<Status> {
    let config = Config::load_or_empty(home)?;
    let rows: Vec<_> = config.file.tools.iter().map(|configured| Row::new(&config, configured)).collect();
    if args.format == Format::Json {
        terminal::print_json(&json!({"tools": rows}))?;
        return Ok(Status::PASSED);
    }
    let mut page = Page::default();
    for row in &rows {
        let (version, lock) =
            (row.version.as_deref().unwrap_or("?"), if row.locked { "" } else { "  (not locked)" });
        page.line(format_args!("{} {version}  {}{lock}", row.name, row.source));
        page.fields("origin", row.origin);
        if row.remote {
            page.field("warning", REMOTE_CAVEAT);
        }
        for (label, items) in [
            ("read", row.read),
            ("write", row.write),
            ("sockets", row.sockets),
            ("network", &row.network),
            ("variables", row.pass_env),
            ("credentials", &row.credentials),
        ] {
            if !items.is_empty() {
                page.field(label, items.join(", "));
            }
        }
    }
    page.print()?;
    if rows.is_empty() {
        terminal::note("There are no tools yet. Start with `mcp-verify adopt` or `mcp-verify add`.");
    }
    Ok(Status::PASSED)
}

impl<'a> Row<'a> {
    fn new(config: &'a Config, (name, tool): (&'a ToolName, &'a Tool)) -> Self {
        let (home, path) = (&config.home, tool.local().map(|local| config.home.resolve(&local.path)));
        let pin = config.lock.as_ref().and_then(|lock| lock.tools.get(name));
        let claimed = || {
            let (_, manifest) = unverified_manifest(&home.resolve(&tool.local()?.manifest)).ok()?;
            Some(manifest.version().to_owned())
        };
        let record = Install::of(home, tool).and_then(|install| install.record().ok());
        let shared = || Some(tool.local()?.shared.as_ref()?.source.clone());
        let remote = tool.remote();
        let place = || path.as_ref().map(|path| path.display().to_string()).or(remote.map(Remote::origin));
        Self {
            name,
            version: pin
                .map(|pin| pin.version.clone())
                .or_else(claimed)
                .or(remote.map(|_| remote::VERSION.into())),
            remote: remote.is_some(),
            locked: pin.is_some(),
            source: record
                .map(|record| record.recipe.source.to_string())
                .or_else(shared)
                .or_else(place)
                .unwrap_or_default(),
            origin: config.origin(name),
            path,
            signers: tool.local().filter(|local| local.shared.is_none()).map_or(&[], |local| &local.signers),
            read: &tool.sandbox.read,
            write: &tool.sandbox.write,
            sockets: &tool.sandbox.sockets,
            network: tool.sandbox.network.iter().map(ToString::to_string).collect(),
            pass_env: &tool.pass_env,
            credentials: Grant::values_of(Kind::Credential, home, tool),
        }
    }
}
