//! Sends the person to a URL, and takes the answer from their browser, or from what they paste.

use std::collections::{HashMap, VecDeque};
use std::env;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use url::{Host, Url, form_urlencoded};

use crate::base::terminal::{self, Page};

/// Authorization codes live no longer than this.
const PATIENCE: Duration = Duration::from_secs(600);
const POLL: Duration = Duration::from_millis(20);
/// Browsers open connections that they never use, and so can any program. Past this many, the oldest is closed.
const MAX_CONNECTIONS: usize = 64;
/// A browser sends every cookie that any program has set for `localhost`.
const MAX_REQUEST_BYTES: u64 = 256 << 10;

/// The query of the URL to which the provider redirects.
pub type Parameters = HashMap<String, String>;

/// The loopback listener to which the provider sends the browser back.
pub struct Callback {
    pub uri: String,
    listeners: Vec<TcpListener>,
}

impl Callback {
    /// Listens at a configured redirect URI, or else on a free port.
    pub fn listen(configured: Option<&str>) -> Result<Self> {
        let url = configured.map(Url::parse).transpose()?;
        let port = url.as_ref().and_then(Url::port).unwrap_or_default();
        let listeners = match url.as_ref().and_then(Url::host) {
            // RFC 8252 asks for whichever version of IP the machine has.
            None => vec![
                TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
                    .or_else(|_| TcpListener::bind((Ipv6Addr::LOCALHOST, 0))),
            ],
            Some(Host::Ipv4(address)) => vec![TcpListener::bind((address, port))],
            Some(Host::Ipv6(address)) => vec![TcpListener::bind((address, port))],
            // A browser may take `localhost` for either address. A machine may lack the second, but a program
            // that holds the port there would get the answer.
            Some(Host::Domain(_)) => match (
                TcpListener::bind((Ipv4Addr::LOCALHOST, port)),
                TcpListener::bind((Ipv6Addr::LOCALHOST, port)),
            ) {
                (first, Err(cause)) if cause.kind() != io::ErrorKind::AddrInUse => vec![first],
                (first, second) => vec![first, second],
            },
        };
        let listeners: Vec<_> = (listeners.into_iter().collect::<Result<_, _>>())
            .with_context(|| format!("cannot listen on port {port} for the browser's answer"))?;
        listeners.iter().try_for_each(|listener| listener.set_nonblocking(true))?;
        let address = listeners[0].local_addr()?;
        Ok(Self { uri: configured.map_or(format!("http://{address}/callback"), String::from), listeners })
    }

    /// Shows `url`, which discovery has checked, and waits for an answer that carries `state`.
    pub fn visit(self, url: &Url, state: &str, opens_browser: bool) -> Result<Parameters> {
        let is_open = opens_browser && open(url);
        Page::default()
            .line(if is_open { "Go on in your browser. If none opened, visit:" } else { "Visit this in a browser:" })
            .line(format_args!("  {url}"))
            .line("If that browser is on another machine, it ends on a page that does not load. Paste its address here.")
            .print_to_stderr();
        let ((sender, answers), start, mut has_input) = (mpsc::channel(), Instant::now(), true);
        let mut connections = VecDeque::new();
        while start.elapsed() < PATIENCE {
            // Taking only a part of the limit at a time leaves each connection a few rounds to send its request.
            let waiting = self
                .listeners
                .iter()
                .flat_map(|it| it.incoming().map_while(Result::ok).take(MAX_CONNECTIONS / 8));
            for stream in waiting.map(Arc::new) {
                connections.push_front(Arc::downgrade(&stream));
                if let Some(oldest) = connections.remove(MAX_CONNECTIONS).and_then(|it| it.upgrade()) {
                    let _ = oldest.shutdown(Shutdown::Both);
                }
                let (sender, state) = (sender.clone(), state.to_owned());
                thread::spawn(move || {
                    serve(&stream, &state).ok().flatten().map(|answer| sender.send(answer))
                });
            }
            if let Ok(answer) = answers.recv_timeout(POLL) {
                return Ok(answer);
            }
            if has_input && is_input_ready() {
                let mut line = String::new();
                has_input = io::stdin().read_line(&mut line).is_ok_and(|length| length > 0);
                match answer_in(line.trim(), state) {
                    Some(answer) => return Ok(answer),
                    None if line.trim().is_empty() => {}
                    None => terminal::note(format_args!(
                        "That is not this sign-in's address, which starts with {}?",
                        self.uri
                    )),
                }
            }
        }
        bail!("nobody signed in within ten minutes")
    }
}

/// Reads the query of a URL. One without our `state` is not an answer to this sign-in.
fn answer_in(url: &str, state: &str) -> Option<Parameters> {
    let query = url.split('#').next()?.split_once('?')?.1;
    let answer: Parameters = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    (answer.get("state")? == state).then_some(answer)
}

/// Answers one request of a browser's.
fn serve(mut stream: &TcpStream, state: &str) -> io::Result<Option<Parameters>> {
    stream.set_nonblocking(false)?;
    let lines = BufReader::new(stream.take(MAX_REQUEST_BYTES)).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let answer = head.first().and_then(|line| answer_in(line.split(' ').nth(1)?, state));
    let (status, text) = match answer {
        Some(_) => ("200 OK", "You can close this page. mcp-verify shows the result in your terminal."),
        None => ("400 Bad Request", "This is not the sign-in that mcp-verify is waiting for."),
    };
    let head = format!("HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {}", text.len());
    let _ = stream.write_all(format!("{head}\r\nConnection: close\r\n\r\n{text}").as_bytes());
    Ok(answer)
}

/// Starts the person's browser, with the URL as one argument and no shell. Returns whether there is one.
fn open(url: &Url) -> bool {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let has_display = variable("DISPLAY").or(variable("WAYLAND_DISPLAY")).is_some();
    let usual = if cfg!(target_os = "macos") { Some("open") } else { has_display.then_some("xdg-open") };
    // By custom, `BROWSER` lists commands between colons, and `%s` stands for the URL.
    let words = variable("BROWSER")
        .or(usual.map(String::from))
        .and_then(|list| shlex::split(list.split(':').next()?));
    let Some((program, words)) = words.as_ref().and_then(|words| words.split_first()) else { return false };
    let mut command = Command::new(program);
    // With a relative entry in `PATH`, the working directory could supply the program.
    command.args(words.iter().filter(|word| *word != "%s")).arg(url.as_str()).current_dir("/");
    // A browser that we start must outlive a Ctrl-C that is meant for us.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().is_ok()
}

/// A thread that waited for a line instead would go on to take the answer to our next question.
fn is_input_ready() -> bool {
    #[cfg(unix)]
    {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};
        poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
    }
    #[cfg(not(unix))]
    false
}
