//! A TCP connection that keeps to a deadline, and hears an answer that cuts an upload short.

use std::io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, TimedOut, WouldBlock};
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub(crate) struct Tcp {
    pub(crate) stream: TcpStream,
    deadline: Mutex<Option<Instant>>,
}

impl Tcp {
    pub(super) fn new(stream: TcpStream, deadline: Instant) -> Arc<Self> {
        Arc::new(Self { stream, deadline: Mutex::new(Some(deadline)) })
    }

    /// Without one, only a cut or TCP's keepalive ends a wait.
    pub(crate) fn set_deadline(&self, deadline: Option<Instant>) {
        if std::mem::replace(&mut *self.deadline.lock(), deadline).is_some() {
            self.set_timeout(None);
        }
    }

    /// Ends any read or write, and on Linux the wait to connect.
    pub(crate) fn cut(&self) {
        _ = self.stream.shutdown(Shutdown::Both);
    }

    /// Whether it has not ended, and holds nothing unasked for.
    pub(super) fn is_quiet(&self) -> bool {
        poll(&mut [PollFd::new(&self.stream, PollFlags::IN)], Some(&Timespec::default())) == Ok(0)
    }

    fn set_timeout(&self, timeout: Option<Duration>) {
        // Apple's systems refuse this on a connection that was reset, as the next use will tell.
        _ = (self.stream.set_read_timeout(timeout), self.stream.set_write_timeout(timeout));
    }

    fn in_time(&self, mut work: impl FnMut(&TcpStream) -> io::Result<usize>) -> io::Result<usize> {
        loop {
            let deadline = *self.deadline.lock();
            match deadline.map(|at| at.saturating_duration_since(Instant::now())) {
                Some(Duration::ZERO) => return Err(TimedOut.into()),
                left @ Some(_) => self.set_timeout(left),
                None => {}
            }
            match work(&self.stream) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                // Unix reports a socket's timeout so.
                Err(error) if error.kind() == WouldBlock && deadline.is_some() => {}
                done => return done,
            }
        }
    }
}

pub(super) struct TcpIo {
    tcp: Arc<Tcp>,
    /// Whether the server has answered and hung up, so that the rest of the request is dropped.
    answered_early: bool,
}

impl TcpIo {
    pub(super) fn new(tcp: Arc<Tcp>) -> Self {
        Self { tcp, answered_early: false }
    }
}

impl Read for TcpIo {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.tcp.in_time(|mut stream| stream.read(buffer))
    }
}

impl Write for TcpIo {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.answered_early {
            return Ok(bytes.len());
        }
        self.tcp.in_time(|mut stream| stream.write(bytes)).or_else(|error| {
            self.answered_early =
                matches!(error.kind(), BrokenPipe | ConnectionReset | ConnectionAborted)
                    && !self.tcp.is_quiet()
                    && self.tcp.stream.peek(&mut [0]).is_ok_and(|waiting| waiting > 0);
            if self.answered_early { Ok(bytes.len()) } else { Err(error) }
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
