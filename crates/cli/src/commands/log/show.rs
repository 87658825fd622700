use std::collections::VecDeque;
use std::io::{self, BufWriter, Write};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use mcp_verify_log::{Entry, Event, Reader};
use mcp_verify_policy::Escaped;

use super::{Filter, warn_of_skipped};
use crate::base::home::Home;
use crate::base::status::Status;
use crate::base::terminal::{self, Format};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    /// Only this event; may be repeated
    #[arg(long, value_parser = PossibleValuesParser::new(Event::NAMES))]
    event: Vec<String>,
    /// Only the last N of the lines that match
    #[arg(long, short = 'n', value_name = "N")]
    last: Option<usize>,
    /// Go on printing lines as they are written
    #[arg(long, short)]
    follow: bool,
    /// How to print the lines; json gives one object a line
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(home: &Home, args: &Args) -> Result<Status> {
    match show(home, args) {
        // A reader that has seen enough, such as `head`, is no error.
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(cause.into()),
        _ => Ok(Status::PASSED),
    }
}

fn show(home: &Home, args: &Args) -> io::Result<()> {
    let mut reader = Reader::open(home.logs())?;
    let mut out = BufWriter::new(io::stdout().lock());
    let (mut last_lines, mut seq) = (VecDeque::new(), None);
    for entry in &mut reader {
        let entry = entry?;
        seq = Some(entry.seq);
        last_lines.extend(args.admits(&entry).then_some(entry));
        let excess = last_lines.len().saturating_sub(args.last.unwrap_or(0));
        for entry in last_lines.drain(..excess).filter(|_| args.last.is_none()) {
            args.print(&entry, &mut out)?;
        }
    }
    last_lines.iter().try_for_each(|entry| args.print(entry, &mut out))?;
    out.flush()?;
    warn_of_skipped(&reader);
    if seq.is_none() {
        terminal::note(format_args!("nothing has been logged in {}", home.logs().display()));
    }
    if args.follow { follow(reader, seq, args, out) } else { Ok(()) }
}

fn follow(mut reader: Reader, mut seq: Option<u64>, args: &Args, mut out: impl Write) -> io::Result<()> {
    loop {
        thread::sleep(POLL_INTERVAL);
        reader.refresh()?;
        for entry in &mut reader {
            let entry = entry?;
            if let Some(last) = seq.replace(entry.seq).filter(|last| last.saturating_add(1) != entry.seq) {
                out.flush()?;
                terminal::warn(format_args!(
                    "entry {} follows entry {last}; the log was pruned or changed",
                    entry.seq
                ));
            }
            if args.admits(&entry) {
                args.print(&entry, &mut out)?;
            }
        }
        out.flush()?;
    }
}

impl Args {
    fn admits(&self, entry: &Entry) -> bool {
        self.filter.admits(entry) && (self.event.is_empty() || self.event.contains(&entry.event))
    }

    fn print(&self, entry: &Entry, out: &mut impl Write) -> io::Result<()> {
        if self.format == Format::Json {
            return writeln!(out, "{}", entry.to_json());
        }
        let tool = if entry.tool.is_empty() { "-" } else { &entry.tool };
        let mut text = format!("{:.3} {tool:<12} {:<12}", entry.time, entry.event);
        // Any other string is quoted, so that it cannot pass for more fields.
        let is_word = |text: &&str| {
            !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_-./:@".contains(c))
        };
        for (key, value) in entry.details() {
            text += &match value.as_str().filter(is_word) {
                Some(word) => format!(" {key}={word}"),
                None => format!(" {key}={value}"),
            };
        }
        writeln!(out, "{}", Escaped(text.trim_end()))
    }
}
