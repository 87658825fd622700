//! Finds the real values of a tool's credentials. No error quotes a value, or anything that a command printed.

#[cfg(all(test, unix))]
mod tests;

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read};
use std::num::NonZeroU64;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};
use mcp_verify_policy::credentials::{Credential, MAX_BYTES};
use mcp_verify_sandbox::SYSTEM_PATH;

use super::local::LocalTool;
use crate::base::home::Home;
use crate::config::credential;

/// This leaves time to type a passphrase, and ends before most hosts give up on a server.
const DEFAULT_TIMEOUT_MS: u64 = 30_000;

/// What a trial launch gets for a variable that only the host sets.
const UNKNOWN_VALUE: &str = "unknown0during0a0trial0launch0of0the0tool";

/// Returns the credentials for a launch. `trial` is given for a trial launch, and holds the variables that the
/// host will set.
pub fn resolve(local: &LocalTool<'_>, trial: Option<&BTreeMap<String, String>>) -> Result<Vec<Credential>> {
    let resolve = |variable: &String, settings: &credential::Credential| {
        refuse_planted(local, settings)?;
        let value = match &settings.command {
            Some(words) => run(&local.config.home, settings, words)?,
            None => from_variable(variable, env::var(variable).ok(), trial)?,
        };
        Credential::new(settings.scope(local.name, variable), &value).map_err(|why| {
            anyhow!("its value cannot be injected, since {why}; give it through `pass_env` instead")
        })
    };
    let credentials = local.tool.credentials.iter();
    credentials
        .map(|(name, it)| resolve(name, it).with_context(|| format!("the credential {name}")))
        .collect()
}

/// Whether a launch would get every credential, as far as that shows without running a command.
pub fn seem_available(local: &LocalTool<'_>) -> bool {
    local.tool.credentials.iter().all(|(variable, settings)| {
        let has_value = match settings.command {
            Some(_) => settings.program(&local.config.home).is_some_and(|program| program.is_file()),
            None => env::var(variable).is_ok_and(|value| Credential::accepts(&value)),
        };
        has_value && refuse_planted(local, settings).is_ok()
    })
}

/// Returns the value of a credential that has no command. `own` is the variable's value in this process.
fn from_variable(
    variable: &str,
    own: Option<String>,
    trial: Option<&BTreeMap<String, String>>,
) -> Result<String> {
    let own = own.filter(|value| !value.trim().is_empty());
    match trial {
        Some(known) => Ok(known.get(variable).cloned().or(own).unwrap_or(UNKNOWN_VALUE.into())),
        None => own.context(
            "it is unset or empty; set it under `env` in the host's entry, or give the credential a `command`",
        ),
    }
}

/// Refuses a command, or roots for verifying the hosts, that some tool could have written. The check of `write`
/// grants is not enough: it comes after the command has run, and covers only that launch's own grants.
fn refuse_planted(local: &LocalTool<'_>, settings: &credential::Credential) -> Result<()> {
    let (home, profile) = (&local.config.home, local.profile());
    let mut named = settings.program(home).into_iter().chain(settings.named_paths(home));
    if let Some(path) = named.find(|path| profile.tools_can_change(path)) {
        bail!(
            "its `command` names {}, which a tool can write; move that out of every `write` grant",
            path.display()
        );
    }
    #[cfg(unix)]
    if let Some(name) = profile.writable_certificate_variable() {
        bail!(
            "its hosts are verified against {name}, which a tool can write; move that out of every `write` grant"
        );
    }
    Ok(())
}

/// Returns the first line that a command prints, as password stores keep notes on the lines after it.
fn run(home: &Home, settings: &credential::Credential, words: &[String]) -> Result<String> {
    let (program, path) = (settings.program(home), SYSTEM_PATH.join(":"));
    let program = program.with_context(|| format!("its `command` is not in {path}; write the full path"))?;
    let mut command = Command::new(&program);
    command.args(&words[1..]).current_dir(home.resolve("")).env("PATH", path);
    // Our own input is the host's messages, and our errors go to the host's log.
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().with_context(|| format!("cannot run {}", program.display()))?;
    let (mut output, (send, printed)) =
        (BufReader::new(child.stdout.take().context("no pipe")?), mpsc::channel());
    // #[gamma::skip(stmt, reason = "Without it the tests hang.")]
    thread::spawn(move || {
        let mut line = String::new();
        // #[gamma::skip(arith, reason = "Any limit above the longest value will do.")]
        let _ = send.send(output.by_ref().take(2 * MAX_BYTES as u64).read_line(&mut line).map(|_| line));
        io::copy(&mut output, &mut io::sink())
    });
    let limit = settings.timeout_ms.map_or(DEFAULT_TIMEOUT_MS, NonZeroU64::get);
    let (started, timeout) = (Instant::now(), Duration::from_millis(limit));
    // #[gamma::skip(relational.lt_to_le, reason = "One instant makes no difference.")]
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if started.elapsed() < timeout => thread::sleep(Duration::from_millis(2)),
            None => {
                let _ = child.kill().and_then(|()| child.wait());
                bail!(
                    "{} was stopped at timeout_ms = {limit}; unlock its store, or raise that",
                    program.display()
                );
            }
        }
    };
    ensure!(
        status.success(),
        "{} failed with {status}; run the `command` yourself to see why",
        program.display()
    );
    // An agent that the command started may hold the pipe open.
    let left = timeout.saturating_sub(started.elapsed());
    let line = printed.recv_timeout(left).ok().and_then(Result::ok).filter(|line| !line.trim().is_empty());
    line.with_context(|| format!("{} printed no value on its first line", program.display()))
}
