use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;

/// Gives a non-blocking socket. Here a full backlog refuses at once.
pub(crate) fn connect(path: &Path) -> io::Result<UnixStream> {
    let socket = crate::transport::fd::without_spawns(|| UnixStream::connect(path))?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

pub(super) fn peer_user(socket: &UnixStream) -> io::Result<u32> {
    Ok(nix::unistd::getpeereid(socket)?.0.as_raw())
}

/// `rustix` has no safe way to wait on a kqueue.
pub(crate) fn watch_directory(_: &Path) -> Option<std::os::fd::OwnedFd> {
    None
}
