//! A server that listens on a Unix or TCP socket.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, FdFlags};
use rustix::net::addr::SocketAddrArg;
use rustix::net::{self, AddressFamily, Shutdown, SocketAddrUnix, SocketType, sockopt};

use super::worker::Worker;
use super::{Fault, Inbox, Link, Outgoing, SendError, Stop, Transport, fd};
use crate::error::ErrorKind;

const READER_EXIT: Duration = Duration::from_secs(5);
const BACKLOG_RETRY: Duration = Duration::from_millis(20);

/// Connects to a server that somebody else runs, and connects again when that is lost.
///
/// A socket gives no proof that a request went unread, so a call in flight when it closes is
/// [`Unknown`](crate::Delivery::Unknown), and a replay may overlap the original.
///
/// ```
/// use steadfast::Socket;
///
/// let local = Socket::unix("/run/user/1000/notes.sock");
/// let forwarded = Socket::tcp("localhost:7000");
/// ```
#[derive(Clone, Debug)]
pub struct Socket(Address);

#[derive(Clone, Debug)]
enum Address {
    Unix(PathBuf),
    Tcp(String),
}

impl Socket {
    /// The Unix socket at `path`.
    pub fn unix(path: impl Into<PathBuf>) -> Self {
        Self(Address::Unix(path.into()))
    }

    /// The TCP socket at `host:port`, which is resolved at each connect. There is no encryption.
    pub fn tcp(address: impl Into<String>) -> Self {
        Self(Address::Tcp(address.into()))
    }

    fn open(&self, inbox: &Inbox) -> io::Result<OwnedFd> {
        match &self.0 {
            Address::Unix(path) => dial(AddressFamily::UNIX, &SocketAddrUnix::new(path)?, inbox),
            Address::Tcp(address) => {
                let mut socket = Err(io::Error::other("the name has no address"));
                for address in address.to_socket_addrs()? {
                    let v4 = matches!(address, SocketAddr::V4(_));
                    let family = if v4 { AddressFamily::INET } else { AddressFamily::INET6 };
                    socket = socket.or_else(|_| dial(family, &address, inbox));
                }
                let socket = socket?;
                sockopt::set_tcp_nodelay(&socket, true)?;
                Ok(socket)
            }
        }
    }
}

impl Transport for Socket {
    fn name(&self) -> String {
        match &self.0 {
            Address::Unix(path) => path.display().to_string(),
            Address::Tcp(address) => address.clone(),
        }
    }

    fn connect(&self, inbox: Inbox) -> Result<Box<dyn Link>, Fault> {
        let socket = Arc::new(self.open(&inbox).map_err(|error| {
            Fault::new(
                ErrorKind::StartFailed,
                format!("cannot connect to {}: {error}", self.name()),
            )
            .with_source(error)
        })?);
        let reading = socket.clone();
        let reader = Worker::spawn("reader", &inbox, move |inbox| read(&reading, inbox))?;
        Ok(Box::new(Stream { socket, reader }))
    }
}

/// Connects without blocking, so that the deadline and a shutdown are both heeded.
fn dial(family: AddressFamily, address: &impl SocketAddrArg, inbox: &Inbox) -> io::Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    let socket = net::socket_with(family, SocketType::STREAM, net::SocketFlags::CLOEXEC, None)?;
    #[cfg(not(target_os = "linux"))]
    let socket = net::socket(family, SocketType::STREAM, None)?;
    rustix::io::fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
    rustix::io::ioctl_fionbio(&socket, true)?;

    while !inbox.is_closed() && Instant::now() < inbox.start_deadline() {
        match net::connect(&socket, address) {
            Ok(()) | Err(Errno::ISCONN) => return Ok(socket),
            Err(Errno::INPROGRESS | Errno::ALREADY | Errno::INTR) => {
                if fd::await_writable(socket.as_fd(), inbox.start_deadline()) {
                    sockopt::socket_error(&socket)??;
                }
            }
            // A Unix listener's queue is full, and there is no event for its emptying.
            Err(Errno::AGAIN) => std::thread::sleep(BACKLOG_RETRY),
            Err(errno) => return Err(errno.into()),
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}

fn read(socket: &OwnedFd, inbox: &Inbox) {
    let (mut decoder, mut buffer) = (inbox.decoder(), vec![0; fd::READ_BUFFER]);
    let mut sink = |bytes: &[u8]| decoder.feed(bytes);
    while !inbox.is_closed() {
        _ = poll(&mut [PollFd::new(socket, PollFlags::IN)], None);
        match fd::read_some(socket, &mut buffer, &mut sink) {
            Ok(Some(_)) => {}
            Ok(None) => inbox.fail_connection(Fault::lost("the server closed the connection")),
            Err(error) => inbox.fail_connection(fd::lost("cannot read from the server", error)),
        }
    }
    fd::drain(socket, &mut buffer, &mut sink);
}

struct Stream {
    socket: Arc<OwnedFd>,
    reader: Worker,
}

impl Link for Stream {
    fn send(&self, message: &Outgoing<'_>) -> Result<usize, SendError> {
        fd::write_frame(self.socket.as_fd(), message)
    }

    fn close(&self, _: Stop) -> Option<ExitStatus> {
        _ = net::shutdown(&self.socket, Shutdown::Both);
        self.reader.join(READER_EXIT);
        None
    }
}
