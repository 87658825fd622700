//! An HTTP transport behind a pair of pipes, so that a remote server meets the same guard as a local one.
//!
//! Requests are tasks on one thread's runtime, because only dropping a task can close a stream that
//! is being waited on, and that is how the modern era cancels.

mod authorizer;
mod body;
mod dispatch;
mod failure;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod mcp_headers;
mod peer;

use std::io::{self, PipeReader, PipeWriter, Write};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use mcp_verify_log::Log;
use mcp_verify_policy::secrets::KnownSecrets;
use reqwest::header::HeaderMap;
use reqwest::{Client, Url};
use tokio::sync::{Mutex, mpsc};

use crate::protocol::Reader;
pub use authorizer::{Authorizer, AuthorizerError, Token};
use dispatch::Event;
use peer::Peer;

/// Where a remote server is, and what every request to it carries.
#[non_exhaustive]
pub struct Remote {
    /// The operator's name for it.
    pub name: String,
    /// Its one URL.
    pub url: Url,
    /// The client for every request. It must follow no redirect, or the headers would reach other hosts.
    pub client: Client,
    /// The operator's headers.
    pub headers: HeaderMap,
    /// The source of access tokens, if the server may need a sign-in.
    authorizer: Option<Arc<Mutex<dyn Authorizer>>>,
    /// These are taken out of whatever the server sends back.
    pub secrets: KnownSecrets,
}

impl Remote {
    /// A server that is sent no headers of the operator's.
    pub fn new(name: impl Into<String>, url: Url, client: Client) -> Self {
        let (headers, secrets) = (HeaderMap::new(), KnownSecrets::default());
        Self { name: name.into(), url, client, headers, authorizer: None, secrets }
    }

    /// Sends the tokens of `authorizer` with every request.
    pub fn authorize(&mut self, authorizer: impl Authorizer + 'static) {
        self.authorizer = Some(Arc::new(Mutex::new(authorizer)));
    }
}

/// Carries messages until its input is closed, or the server proves to be out of reach.
pub(crate) struct Bridge(JoinHandle<Result<(), String>>);

impl Bridge {
    pub fn start(remote: Remote, log: Log, input: PipeReader, mut output: PipeWriter) -> io::Result<Self> {
        let (lines, mut to_write) = mpsc::channel::<Vec<u8>>(1);
        let (events, to_dispatch) = mpsc::channel(1);
        let peer = Peer::new(remote, log, lines);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        thread::spawn(move || {
            std::iter::from_fn(|| to_write.blocking_recv()).try_for_each(|line| output.write_all(&line))
        });
        let reader = events.clone();
        thread::spawn(move || {
            for incoming in Reader::new(input) {
                let _ = reader.blocking_send(Event::Incoming(incoming));
            }
            let _ = reader.blocking_send(Event::End(Ok(())));
        });
        Ok(Self(thread::spawn(move || {
            let outcome = runtime.block_on(dispatch::run(peer, events, to_dispatch));
            // A name that is still being resolved must not hold up the end.
            runtime.shutdown_background();
            outcome
        })))
    }

    /// Waits until the session has been ended. An error holds no text of the server's.
    pub fn wait(self) -> Result<(), String> {
        self.0.join().unwrap_or_else(|_| Err("the connection to it failed".into()))
    }
}
