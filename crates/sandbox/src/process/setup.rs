//! The socket on which forked processes hand over descriptors, or say why they failed. It closes
//! when the tool's program starts.

use std::fmt::Display;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags,
};
use serde::{Deserialize, Serialize};

use crate::Layer;

/// The kinds of descriptor that a forked process sends to the launcher.
#[derive(Clone, Copy)]
pub enum Item {
    Seal,
    SharedMemory,
    Relay,
    Resolver,
    Filter,
}

/// The descriptors that were received, indexed by [`Item`].
pub type Items = [Option<OwnedFd>; 5];

#[derive(Serialize, Deserialize)]
pub struct Failure {
    /// The layer that does not work here, if that is the cause.
    pub layer: Option<Layer>,
    pub message: String,
}

impl Failure {
    pub fn of<E: Display>(layer: Layer) -> impl Fn(E) -> Self {
        move |cause| Self { layer: Some(layer), message: cause.to_string() }
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(cause: E) -> Self {
        Self { layer: None, message: cause.to_string() }
    }
}

pub fn send(socket: &UnixStream, item: Item, fd: BorrowedFd<'_>) -> io::Result<()> {
    let (fds, mut space) = ([fd], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut rights = SendAncillaryBuffer::new(&mut space);
    rights.push(SendAncillaryMessage::ScmRights(&fds));
    Ok(net::sendmsg(socket, &[IoSlice::new(&[item as u8])], &mut rights, SendFlags::empty()).map(drop)?)
}

pub fn fail(mut socket: &UnixStream, failure: &Failure) {
    let _ = socket.write_all(&serde_json::to_vec(failure).unwrap_or_default());
}

/// Collects descriptors into `items` until `last` has come or the socket closes.
pub fn receive(mut socket: &UnixStream, items: &mut Items, last: Option<Item>) -> Result<(), Failure> {
    while last.is_none_or(|last| items[last as usize].is_none()) {
        let (mut tag, mut space) = ([0], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let mut rights = RecvAncillaryBuffer::new(&mut space);
        // Another thread may start a program at any moment, which must not inherit these.
        let flags = cfg_select! { target_os = "linux" => RecvFlags::CMSG_CLOEXEC, _ => RecvFlags::empty() };
        let receive = || net::recvmsg(socket, &mut [IoSliceMut::new(&mut tag)], &mut rights, flags);
        if retry_on_intr(receive)?.bytes == 0 {
            let too_early = io::Error::other("the sandbox ended while it was being set up");
            return if last.is_none() { Ok(()) } else { Err(too_early.into()) };
        }
        match (rights.drain().next(), items.get_mut(usize::from(tag[0]))) {
            (Some(RecvAncillaryMessage::ScmRights(mut fds)), Some(slot)) => *slot = fds.next(),
            _ => {
                let mut json = serde_json::Deserializer::from_reader(tag.chain(&mut socket));
                return Err(Failure::deserialize(&mut json)?);
            }
        }
    }
    Ok(())
}
