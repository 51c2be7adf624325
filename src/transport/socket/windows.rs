//! What differs about a socket on Windows.

use std::io;

use rustix::event::Timespec;
use rustix::fd::OwnedFd;
use rustix::io::Errno;
use rustix::net::AddressFamily;
use socket2::{Socket, Type};

/// What `connect` says when it goes on in the background.
pub(super) const CONNECTING: Errno = Errno::WOULDBLOCK;
/// Shutting a socket down does not wake its reader, which must look for itself.
pub(super) const READER_POLL_INTERVAL: Option<&Timespec> =
    Some(&Timespec { tv_sec: 1, tv_nsec: 0 });

/// A socket that no child process inherits, which rustix cannot make here.
pub(super) fn open(family: AddressFamily) -> io::Result<OwnedFd> {
    Ok(Socket::new(i32::from(family.as_raw()).into(), Type::STREAM, None)?.into())
}
