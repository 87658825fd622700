use std::ffi::OsString;
use std::io::{self, PipeReader, Write};
use std::thread;

use anyhow::Result;
use mcp_verify_gateway::filter;
use mcp_verify_log::Event;
use mcp_verify_policy::sanitize::{Report, Sanitizer};
use mcp_verify_sandbox::{Running, Streams};
use serde_json::json;

use crate::base::home::Home;
use crate::base::log::record_or_warn;
use crate::base::status::Status;
use crate::base::terminal;
use crate::config::Config;
use crate::launch::signals::{End, Signals};
use crate::launch::{self, Purpose, Request, explain};
use crate::tool::local::LocalTool;
use crate::tool::rules;

/// Which tool to start, and how.
#[derive(clap::Args)]
pub struct Launch {
    /// The configured tool
    pub name: String,
    /// Print the layers in force, and also the refused paths that look like a runtime's probes
    #[arg(long)]
    pub explain: bool,
    /// Arguments to follow the configured `args`
    #[arg(last = true)]
    pub args: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    launch: Launch,
    /// Take hidden text and secrets out of the tool's output, which is then read as lines of text
    #[arg(long)]
    sanitize: bool,
}

pub fn run(home: Home, Args { launch, sanitize }: &Args) -> Result<Status> {
    let config = Config::load(home)?;
    let configured = config.tool(&launch.name)?;
    let local = match LocalTool::new(&config, configured) {
        Ok(local) => local,
        Err(failure) => return launch::report_refusal(&launch.name, failure),
    };
    let sanitizer = sanitize.then(|| rules::sanitizer(local.tool)).transpose()?;
    let mut request = Request::configured(&local, Purpose::Exec, &launch.args)?;
    request.profile.explain = launch.explain;
    request.streams = if *sanitize { Streams::PipeOutput } else { Streams::Inherit };
    let signals = Signals::catch(End::WithTool)?;
    let mut running = match launch::start(request) {
        Ok(launched) => launched.running,
        Err(failure) => return launch::report_refusal(&launch.name, failure),
    };
    signals.forward_to(&launch.name, running.handle());
    let report = sanitizer.map(|sanitizer| clean_output(&mut running, &sanitizer)).unwrap_or_default();
    if !report.is_clean() {
        terminal::note(format_args!("mcp-verify: {}: {report}", launch.name));
        let fields = json!({"action": "exec", "found": report});
        record_or_warn(&config.log(), Event::Redaction, &launch.name, fields);
    }
    Ok(explain::exit(&launch.name, local.tool, &running.wait(), launch.explain))
}

fn clean_output(running: &mut Running, sanitizer: &Sanitizer) -> Report {
    // If our reader goes away, dropping the pipe tells the tool so.
    let clean = |from: Option<PipeReader>, to: &mut dyn Write| {
        from.and_then(|from| filter(from, to, sanitizer).ok()).unwrap_or_default()
    };
    let (output, errors) = (running.stdout.take(), running.stderr.take());
    thread::scope(|scope| {
        let errors = scope.spawn(|| clean(errors, &mut io::stderr()));
        let mut report = clean(output, &mut io::stdout());
        report.merge(errors.join().unwrap_or_default());
        report
    })
}
