//! What the gateway and process 1 of a sandbox say to each other, over a socket that is that process's stdin.
//!
//! The gateway sends the server's stdin, and then a [`Job`]. It gets back the proxy's listening socket, one for each forwarded
//! port, and then a message with none, which says that the sandbox stands. All that is over before the server starts.
//! After that, the socket's closing asks the server to end, and a byte ends it at once.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use serde::{Deserialize, Serialize};

use super::watch::Identity;

#[derive(Serialize, Deserialize)]
pub struct Job {
    /// What the gateway found at each path that it shows.
    pub mounted: Vec<(OsString, Identity)>,
    /// The allowed loopback ports, which work inside with no proxy.
    pub forwarded: Vec<SocketAddr>,
    /// `None` for a trial.
    pub program: Option<Program>,
}

#[derive(Serialize, Deserialize)]
pub struct Program {
    pub path: OsString,
    pub args: Vec<String>,
    pub env: Vec<(OsString, OsString)>,
    /// Each place in the private home, with the allowed path of the user's home that belongs there.
    pub home_links: Vec<(OsString, OsString)>,
}

/// The gateway's side. The first listener is the proxy's.
pub fn hand_over(mut channel: &UnixStream, job: &Job, stdin: OwnedFd) -> io::Result<Vec<TcpListener>> {
    send(channel, Some(stdin.as_fd()))?;
    channel.write_all((serde_json::to_string(job)? + "\n").as_bytes())?;
    let mut listeners = Vec::new();
    while let Some(listener) = receive(channel)? {
        listeners.push(listener.into());
    }
    Ok(listeners)
}

pub fn abort(channel: &UnixStream) {
    let _ = send(channel, None);
}

/// The sandbox's side: the job, and the server's stdin.
pub fn take_job(channel: &UnixStream) -> io::Result<(Job, OwnedFd)> {
    let stdin = receive(channel)?.ok_or(io::ErrorKind::InvalidData)?;
    let mut line = String::new();
    BufReader::new(channel).read_line(&mut line)?;
    Ok((serde_json::from_str(&line)?, stdin))
}

pub fn report_ready(channel: &UnixStream, listeners: Vec<TcpListener>) -> io::Result<()> {
    for listener in listeners {
        send(channel, Some(listener.as_fd()))?;
    }
    send(channel, None)
}

fn send(channel: &UnixStream, descriptor: Option<BorrowedFd<'_>>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    if descriptor.is_some() {
        attached.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
    }
    rustix::io::retry_on_intr(|| {
        rustix::net::sendmsg(channel, &[IoSlice::new(&[0])], &mut attached, SendFlags::NOSIGNAL)
    })?;
    Ok(())
}

fn receive(channel: &UnixStream) -> io::Result<Option<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    let mut byte = [0];
    let received = rustix::io::retry_on_intr(|| {
        rustix::net::recvmsg(
            channel,
            &mut [IoSliceMut::new(&mut byte)],
            &mut attached,
            RecvFlags::CMSG_CLOEXEC,
        )
    })?;
    if received.bytes == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(attached.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    }))
}
