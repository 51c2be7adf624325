use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

/// Gives a non-blocking socket. A blocking connect would wait for ever on a full backlog.
pub(crate) fn connect(path: &Path) -> io::Result<UnixStream> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    net::connect(&socket, &SocketAddrUnix::new(path)?)?;
    Ok(socket.into())
}

pub(super) fn peer_user(socket: &UnixStream) -> io::Result<u32> {
    Ok(net::sockopt::socket_peercred(socket)?.uid.as_raw())
}
