//! A server that listens on a Unix or TCP socket.

mod dial;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;

use std::io::ErrorKind::{InvalidFilename, InvalidInput};
use std::process::ExitStatus;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fd::{AsFd, OwnedFd};
use rustix::net::{self, Shutdown};

use super::worker::{READER_EXIT, Worker};
use super::{Fault, Inbox, Link, Outgoing, SendError, Stop, Transport, fd};
use crate::error::ErrorKind;

/// Connects to a server that somebody else runs, and connects again when that is lost.
///
/// A socket gives no proof that a request went unread, so a call in flight when it closes is
/// [`Unknown`](crate::Delivery::Unknown), and a replay may overlap the original.
///
/// ```
/// use steadfast::Socket;
///
/// # #[cfg(unix)]
/// let local = Socket::unix("/run/user/1000/notes.sock");
/// let forwarded = Socket::tcp("localhost:7000");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Socket(Address);

#[derive(Clone, Debug)]
enum Address {
    #[cfg(unix)]
    Unix(std::path::PathBuf),
    Tcp(String),
}

impl Socket {
    /// The Unix socket at `path`. Windows has only [`tcp`](Self::tcp).
    #[cfg(unix)]
    pub fn unix(path: impl Into<std::path::PathBuf>) -> Self {
        Self(Address::Unix(path.into()))
    }

    /// The TCP socket at `host:port`, which is resolved at each connect. There is no encryption.
    pub fn tcp(address: impl Into<String>) -> Self {
        Self(Address::Tcp(address.into()))
    }
}

impl Transport for Socket {
    fn name(&self) -> String {
        match &self.0 {
            #[cfg(unix)]
            Address::Unix(path) => path.display().to_string(),
            Address::Tcp(address) => address.clone(),
        }
    }

    fn connect(&self, inbox: Inbox) -> Result<Box<dyn Link>, Fault> {
        let dialled = match &self.0 {
            #[cfg(unix)]
            Address::Unix(path) => dial::unix(path, &inbox),
            Address::Tcp(address) => dial::tcp(address, &inbox),
        };
        let socket = Arc::new(dialled.map_err(|error| {
            let malformed = matches!(error.kind(), InvalidInput | InvalidFilename);
            let message = format!("cannot connect to {}: {error}", self.name());
            let fault = Fault::new(ErrorKind::StartFailed, message).with_source(error);
            if malformed { fault.permanent() } else { fault }
        })?);
        let reading = socket.clone();
        let reader = Worker::spawn("reader", &inbox, move |inbox| read(&reading, inbox))?;
        Ok(Box::new(SocketLink { socket, reader }))
    }
}

fn read(socket: &OwnedFd, inbox: &Inbox) {
    let (mut decoder, mut buffer) = (inbox.decoder(), vec![0; fd::READ_BUFFER]);
    let mut sink = |bytes: &[u8]| decoder.feed(bytes);
    while !inbox.is_closed() {
        _ = poll(&mut [PollFd::new(socket, PollFlags::IN)], platform::READER_POLL_INTERVAL);
        match fd::read_some(socket, &mut buffer, &mut sink) {
            Ok(Some(_)) => {}
            Ok(None) => inbox.fail_connection(Fault::lost("the server closed the connection")),
            Err(error) => inbox.fail_connection(fd::lost("cannot read from the server", error)),
        }
    }
    fd::drain(socket, &mut buffer, &mut sink);
}

struct SocketLink {
    socket: Arc<OwnedFd>,
    reader: Worker,
}

impl Link for SocketLink {
    fn send(&self, message: &Outgoing<'_>) -> Result<usize, SendError> {
        fd::write_frame(self.socket.as_fd(), message)
    }

    fn close(&self, _: Stop) -> Option<ExitStatus> {
        _ = net::shutdown(&self.socket, Shutdown::Both);
        self.reader.join(READER_EXIT);
        None
    }
}
