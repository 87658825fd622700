//! The ways to reach a syslog receiver.

use std::io::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs, UdpSocket};
#[cfg(unix)]
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use url::Url;

const PORT: u16 = 514;
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub enum Address {
    #[cfg(unix)]
    Local(std::path::PathBuf),
    Udp(String),
    Tcp(String),
}

/// Sends one message.
pub type Connection = Box<dyn Fn(&str) -> io::Result<()> + Send>;

impl Address {
    pub fn parse(text: &str) -> Option<Self> {
        #[cfg(unix)]
        if let Some(path) = text.strip_prefix("unix://").filter(|path| path.starts_with('/')) {
            return Some(Self::Local(path.into()));
        }
        let url = Url::parse(text).ok()?;
        let is_bare = matches!(url.path(), "" | "/") && !text.contains(['@', '?', '#']);
        let authority = format!("{}:{}", url.host_str().filter(|_| is_bare)?, url.port().unwrap_or(PORT));
        match url.scheme() {
            "udp" => Some(Self::Udp(authority)),
            "tcp" => Some(Self::Tcp(authority)),
            _ => None,
        }
    }

    pub fn connect(&self) -> io::Result<Connection> {
        match self {
            #[cfg(unix)]
            Self::Local(path) => {
                let socket = UnixDatagram::unbound()?;
                socket.connect(path)?;
                socket.set_write_timeout(Some(TIMEOUT))?;
                Ok(Box::new(move |message| socket.send(message.as_bytes()).map(drop)))
            }
            Self::Udp(authority) => first_to_answer(authority, |peer| {
                let socket = match peer {
                    SocketAddr::V4(_) => UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?,
                    SocketAddr::V6(_) => UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0))?,
                };
                socket.connect(peer)?;
                Ok(Box::new(move |message| socket.send(message.as_bytes()).map(drop)))
            }),
            Self::Tcp(authority) => first_to_answer(authority, |peer| {
                let stream = TcpStream::connect_timeout(&peer, TIMEOUT)?;
                stream.set_write_timeout(Some(TIMEOUT))?;
                Ok(Box::new(move |message| {
                    require_open(&stream)?;
                    // The length goes first, which RFC 6587 calls octet counting.
                    (&stream).write_all(format!("{} {message}", message.len()).as_bytes())
                }))
            }),
        }
    }
}

/// Fails if the receiver has closed, because the first write after that would succeed and be lost.
fn require_open(stream: &TcpStream) -> io::Result<()> {
    stream.set_nonblocking(true)?;
    let peeked = stream.peek(&mut [0]);
    stream.set_nonblocking(false)?;
    match peeked {
        Ok(0) => Err(io::ErrorKind::ConnectionReset.into()),
        Err(cause) if cause.kind() != io::ErrorKind::WouldBlock => Err(cause),
        _ => Ok(()),
    }
}

fn first_to_answer(
    authority: &str,
    connect: impl Fn(SocketAddr) -> io::Result<Connection>,
) -> io::Result<Connection> {
    let none = Err(io::Error::other("the name has no address"));
    authority.to_socket_addrs()?.fold(none, |found, peer| found.or_else(|_| connect(peer)))
}
