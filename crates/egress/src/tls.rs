//! Reads the server name from a TLS hello. Nothing is decrypted.

use std::io::{self, BufRead, ErrorKind};

use rustls::server::Acceptor;

/// The first byte of a handshake record.
pub const HANDSHAKE_RECORD: u8 = 22;

pub struct Hello {
    /// Everything that was read, to be sent on as it is.
    pub bytes: Vec<u8>,
    pub server_name: Option<String>,
}

/// Reads the client's hello. Its size is bounded, because rustls refuses one above 64 KiB.
pub fn read_hello(client: &mut impl BufRead) -> io::Result<Hello> {
    let (mut acceptor, mut bytes) = (Acceptor::default(), Vec::new());
    loop {
        let arrived = client.fill_buf()?;
        let taken = acceptor.read_tls(&mut &*arrived)?;
        if taken == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        bytes.extend(&arrived[..taken]);
        client.consume(taken);
        let accepted =
            acceptor.accept().map_err(|(cause, _)| io::Error::other(format!("bad TLS: {cause}")))?;
        if let Some(accepted) = accepted {
            return Ok(Hello { bytes, server_name: accepted.client_hello().server_name().map(String::from) });
        }
    }
}
