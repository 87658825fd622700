//! Asks a server what it would show a model.
//!
//! What a server shows can depend on the host's era and capabilities, so it is asked as several hosts.

mod client;

use std::collections::BTreeMap;
use std::time::Duration;

use client::{Client, Host};
use mcp_verify_policy::sanitize::Sanitizer;
use mcp_verify_policy::surface::{Surface, variant_key};
use serde_json::Value;

use crate::protocol::mcp;
use crate::{Connection, Error, Recording};

type Definitions = BTreeMap<String, Value>;

/// Some legacy servers ignore `server/discover`. They get this long to answer it, on top of three
/// times what their first start took.
const DISCOVERY_GRACE: Duration = Duration::from_secs(2);

/// Returns a server's instructions, tools, prompts and resource templates, by their keys in a manifest.
/// What it shows only in the other era, or to a host with no capabilities, has a [variant's key](variant_key).
/// The recording holds its answers as it gave them.
/// The server is stopped afterwards. Its standard error is passed on, cleaned by `sanitizer`.
///
/// A connection has one era and one handshake, so `reconnect` starts the server up to twice more. A
/// server need not serve those hosts, so a failure there only leaves their definitions unpinned.
pub fn capture_all(
    connection: Connection,
    mut reconnect: impl FnMut() -> Option<Connection>,
    sanitizer: &Sanitizer,
) -> Result<(BTreeMap<String, Value>, Recording), Error> {
    let mut recording = Recording::default();
    let (mut all, mut wants_legacy, start_up) =
        Client::session(connection, Some(sanitizer), &mut recording, |client| {
            let (offer, is_legacy) = client.open(Host::Capable)?;
            let start_up = client.age();
            Ok((client.definitions(offer)?, is_legacy, start_up))
        })?;
    let ask_as_plain_legacy_host = |client: &mut Client, all: &mut Definitions| {
        let (offer, _) = client.open(Host::Plain)?;
        client.definitions(offer).map(|shown| add(all, "plain", shown))
    };
    if let Some(connection) = reconnect() {
        let _ = Client::session(connection, None, &mut recording, |client| {
            for (label, host) in [("modern", Host::Capable), ("modern-plain", Host::Plain)] {
                let Some(offer) = client.discover(host, start_up * 3 + DISCOVERY_GRACE)? else {
                    // The official clients fall back on the same connection too.
                    ask_as_plain_legacy_host(client, &mut all)?;
                    wants_legacy = false;
                    break;
                };
                add(&mut all, label, client.definitions(offer)?);
            }
            Ok(())
        });
    }
    if let Some(connection) = wants_legacy.then(reconnect).flatten() {
        let _ = Client::session(connection, None, &mut recording, |client| {
            ask_as_plain_legacy_host(client, &mut all)
        });
    }
    Ok((all, recording))
}

/// Adds what one more host was shown and the others were not, as far as a manifest has room.
fn add(all: &mut Definitions, label: &str, shown: Definitions) {
    let known = Surface::pinned(&*all);
    let mut bytes: usize = all.values().map(|definition| definition.to_string().len()).sum();
    for (key, definition) in shown.into_iter().filter(|(key, definition)| !known.holds(key, definition)) {
        bytes += definition.to_string().len();
        if bytes <= mcp::MAX_SURFACE_BYTES {
            all.insert(if all.contains_key(&key) { variant_key(label, &key) } else { key }, definition);
        }
    }
}
