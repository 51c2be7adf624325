//! What differs about a socket on Unix.

use std::io;

use rustix::event::Timespec;
use rustix::fd::OwnedFd;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketType};

/// What `connect` says when it goes on in the background.
pub(super) const CONNECTING: Errno = Errno::INPROGRESS;
/// No polling is needed, since shutting a socket down wakes its reader.
pub(super) const READER_POLL_INTERVAL: Option<&Timespec> = None;

/// A socket that no child process inherits.
#[cfg(not(target_vendor = "apple"))]
pub(super) fn open(family: AddressFamily) -> io::Result<OwnedFd> {
    Ok(net::socket_with(family, SocketType::STREAM, net::SocketFlags::CLOEXEC, None)?)
}

/// A socket that no child process inherits, and that raises no `SIGPIPE`.
#[cfg(target_vendor = "apple")]
pub(super) fn open(family: AddressFamily) -> io::Result<OwnedFd> {
    crate::transport::fd::without_spawns(|| {
        let socket = net::socket(family, SocketType::STREAM, None)?;
        rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC)?;
        net::sockopt::set_socket_nosigpipe(&socket, true)?;
        Ok(socket)
    })
}
