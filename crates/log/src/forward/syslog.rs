use std::io;
use std::time::{Duration, Instant};

use super::transport::{Address, Connection};
use super::{Queue, warn};
use crate::{Entry, Event};

/// How long a receiver that failed is left alone.
const RETRY_AFTER: Duration = Duration::from_secs(1);

const FACILITIES: &str = "user, daemon, auth, authpriv or local0 to local7";

/// A syslog receiver. Each line reaches it as the text of an RFC 5424 message.
#[derive(Clone, Debug)]
pub struct Syslog {
    name: String,
    address: Address,
    facility: u8,
    events: Option<Vec<Event>>,
}

impl Syslog {
    /// The receiver at `unix:///dev/log`, `udp://HOST[:PORT]` or `tcp://HOST[:PORT]`. It gets every
    /// event, under the facility `user`.
    pub fn new(url: &str) -> Result<Self, String> {
        let address = Address::parse(url)
            .ok_or("a syslog `url` is unix:///PATH, udp://HOST[:PORT] or tcp://HOST[:PORT]")?;
        Ok(Self { name: format!("syslog at {url}"), address, facility: 1, events: None })
    }

    /// Sends under another facility, such as `authpriv` or `local0`.
    pub fn facility(self, name: &str) -> Result<Self, String> {
        // These are the numbers of RFC 5424. Those left out are reserved for the system.
        let facility = match name.as_bytes() {
            b"user" => 1,
            b"daemon" => 3,
            b"auth" => 4,
            b"authpriv" => 10,
            [b'l', b'o', b'c', b'a', b'l', digit @ b'0'..=b'7'] => 16 + (digit - b'0'),
            _ => return Err(format!("there is no facility {name:?}; use {FACILITIES}")),
        };
        Ok(Self { facility, ..self })
    }

    /// Sends only these events.
    pub fn events(self, events: Vec<String>) -> Result<Self, String> {
        if events.is_empty() {
            return Err("`events` is empty; leave it out to send every event".into());
        }
        let unknown = |name| format!("there is no event {name:?}; use {}", Event::NAMES.join(", "));
        let events = events.iter().map(|name| name.parse().map_err(|_| unknown(name)));
        Ok(Self { events: Some(events.collect::<Result<_, _>>()?), ..self })
    }

    pub(crate) fn into_queue(mut self) -> Queue {
        let (name, events) = (self.name.clone(), self.events.take());
        let (mut connection, mut failed_at, mut host) = (None, None::<Instant>, None);
        let deliver = move |entry: &Entry, _: &_| {
            if failed_at.is_some_and(|at| at.elapsed() < RETRY_AFTER) {
                return;
            }
            let message = self.message(entry, host.get_or_insert_with(host_name));
            let sent = self.send(&mut connection, &message);
            if let (Err(cause), None) = (&sent, failed_at) {
                warn(&self.name, format_args!("{cause}; it misses events until it answers"));
            }
            failed_at = sent.is_err().then(Instant::now);
        };
        Queue::new(name, events, deliver)
    }

    /// A receiver may have restarted since the last message, so an old connection gets a second try.
    fn send(&self, connection: &mut Option<Connection>, message: &str) -> io::Result<()> {
        *connection = connection.take().filter(|old| old(message).is_ok());
        if connection.is_none() {
            let new = self.address.connect()?;
            new(message)?;
            *connection = Some(new);
        }
        Ok(())
    }

    fn message(&self, entry: &Entry, host: &str) -> String {
        let (error, warning, informational) = (3, 4, 6);
        let severity = match entry.violation() {
            Some(_) if entry.is_hash_mismatch() || entry.kind() == Some(Event::Gap) => error,
            Some(_) => warning,
            None if entry.is_new_behaviour() => warning,
            None => informational,
        };
        let (priority, id) = (self.facility * 8 + severity, header_field(&entry.event, 32));
        format!("<{priority}>1 {:.6} {host} mcp-verify {} {id} - {}", entry.time, entry.pid, entry.to_json())
    }
}

/// The text if it can stand in a header, and otherwise RFC 5424's mark for no value.
fn header_field(text: &str, limit: usize) -> &str {
    let fits = (1..=limit).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic());
    if fits { text } else { "-" }
}

fn host_name() -> String {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    header_field(name.trim(), 255).into()
}
