//! Reads and writes on non-blocking pipes and sockets. On Windows only sockets are such.

use std::io;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fd::{AsFd, BorrowedFd};
use rustix::io::Errno;
// Here a pipe relies on SIGPIPE being ignored, as it is when a Rust program starts.
#[cfg(not(target_os = "linux"))]
use rustix::io::write as write_without_sigpipe;

#[cfg(target_os = "linux")]
use super::sigpipe::write_without_sigpipe;
use super::{Fault, Outgoing, SendError};

/// How often a blocked write or connect looks whether it is still wanted.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(20);
pub(crate) const READ_BUFFER: usize = 64 * 1024;

/// Runs `open` while no server is being spawned, on macOS. There a new pipe or socket can be
/// inherited until a second call marks it, and a server that inherits one holds it open.
#[allow(dead_code, reason = "Windows needs it only with some features")]
pub(crate) fn without_spawns<T>(open: impl FnOnce() -> T) -> T {
    static SPAWNING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _alone = cfg!(target_vendor = "apple").then(|| SPAWNING.lock());
    open()
}

pub(super) fn write_frame(fd: BorrowedFd<'_>, message: &Outgoing<'_>) -> Result<usize, SendError> {
    write_all(fd, message.frame(), message.write_deadline(), &|written| message.stops_at(written))
}

/// `abandoned` is told how many bytes have been written.
pub(crate) fn write_all(
    fd: BorrowedFd<'_>,
    frame: &[u8],
    deadline: Instant,
    abandoned: &dyn Fn(usize) -> bool,
) -> Result<usize, SendError> {
    let mut written = 0;
    let broken = |written, fault| SendError::Broken { written: Some(written), fault };
    while written < frame.len() {
        match write_without_sigpipe(fd, &frame[written..]) {
            Ok(more) => written += more,
            Err(Errno::AGAIN | Errno::INTR) if !abandoned(written) => {
                _ = await_writable(fd, deadline)
            }
            Err(Errno::AGAIN | Errno::INTR) if written == 0 => return Err(SendError::Abandoned),
            Err(Errno::AGAIN | Errno::INTR) => {
                return Err(broken(
                    written,
                    Fault::lost("a message was left half written, as the server was not reading"),
                ));
            }
            Err(errno) => {
                return Err(broken(written, lost("cannot write to the server", errno.into())));
            }
        }
    }
    Ok(written)
}

/// Waits only for a moment, so that the caller can see a cancellation.
pub(super) fn await_writable(fd: BorrowedFd<'_>, deadline: Instant) -> bool {
    let timeout =
        Timespec::try_from(deadline.saturating_duration_since(Instant::now()).min(POLL_INTERVAL));
    poll(&mut [PollFd::new(&fd, PollFlags::OUT)], timeout.ok().as_ref())
        .is_ok_and(|ready| ready > 0)
}

/// Passes on what one read yields. Returns how much that was, or `None` at the end of the stream.
pub(crate) fn read_some(
    fd: impl AsFd,
    buffer: &mut [u8],
    sink: &mut dyn FnMut(&[u8]),
) -> io::Result<Option<usize>> {
    match rustix::io::read(fd, &mut *buffer) {
        Ok(0) => Ok(None),
        Ok(length) => {
            sink(&buffer[..length]);
            Ok(Some(length))
        }
        Err(Errno::AGAIN | Errno::INTR) => Ok(Some(0)),
        Err(errno) => Err(errno.into()),
    }
}

/// Passes on what is buffered now and no more, since a writer may have outlived the server.
pub(super) fn drain(fd: impl AsFd, buffer: &mut [u8], sink: &mut dyn FnMut(&[u8])) {
    let mut left = rustix::io::ioctl_fionread(fd.as_fd()).unwrap_or(0);
    while left > 0
        && let Ok(Some(length @ 1..)) = read_some(fd.as_fd(), buffer, sink)
    {
        left = left.saturating_sub(length as u64);
    }
}

pub(super) fn lost(what: &str, error: io::Error) -> Fault {
    Fault::lost(format!("{what}: {error}")).with_source(error)
}
