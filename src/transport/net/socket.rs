//! A TCP connection that keeps to a deadline, and hears an answer that cuts an upload short.

use std::io::ErrorKind::{
    BrokenPipe, ConnectionAborted, ConnectionReset, Interrupted, TimedOut, WouldBlock,
};
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// On Windows a cut wakes no `poll`, so there it must end by itself.
const LONGEST_POLL: Option<Duration> =
    if cfg!(windows) { Some(Duration::from_secs(1)) } else { None };

pub(crate) trait Duplex: Read + Write + Send {}
impl<T: Read + Write + Send> Duplex for T {}
pub(crate) type Stream = Box<dyn Duplex>;

/// Once connected it does not block, and its users wait in `poll`.
pub(crate) struct Tcp {
    pub(crate) stream: TcpStream,
    deadline: Mutex<Option<Instant>>,
    never_waits: AtomicBool,
}

impl Tcp {
    pub(super) fn new(stream: TcpStream, deadline: Instant) -> Arc<Self> {
        Arc::new(Self { stream, deadline: Mutex::new(Some(deadline)), never_waits: false.into() })
    }

    /// Without one, only a cut or TCP's keepalive ends a wait.
    pub(crate) fn set_deadline(&self, deadline: Option<Instant>) {
        *self.deadline.lock() = deadline;
    }

    /// From now on a read or a write that would wait fails with `WouldBlock`.
    #[cfg(feature = "websocket")]
    pub(crate) fn stop_waiting(&self) {
        self.never_waits.store(true, Relaxed);
    }

    /// A peer with Nagle's algorithm holds back its next message until we have acknowledged the last.
    #[cfg(feature = "websocket")]
    pub(crate) fn acknowledge_now(&self) {
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&self.stream).set_tcp_quickack(true);
    }

    /// Whether it has become ready, or has ended, within `span`.
    pub(crate) fn poll(&self, event: PollFlags, span: Duration) -> bool {
        poll(&mut [PollFd::new(&self.stream, event)], Timespec::try_from(span).ok().as_ref())
            != Ok(0)
    }

    /// Ends any read or write, and on Linux the wait to connect.
    pub(crate) fn cut(&self) {
        _ = self.stream.shutdown(Shutdown::Both);
    }

    /// Whether it has not ended, and holds nothing unasked for.
    pub(super) fn is_quiet(&self) -> bool {
        !self.poll(PollFlags::IN, Duration::ZERO)
    }

    /// It may return before the socket is ready.
    fn wait(&self, event: PollFlags) -> io::Result<()> {
        if self.never_waits.load(Relaxed) {
            return if self.poll(event, Duration::ZERO) { Ok(()) } else { Err(WouldBlock.into()) };
        }
        let left = self.deadline.lock().map(|at| at.saturating_duration_since(Instant::now()));
        if left == Some(Duration::ZERO) {
            return Err(TimedOut.into());
        }
        let timeout = left.into_iter().chain(LONGEST_POLL).min().and_then(|it| it.try_into().ok());
        _ = poll(&mut [PollFd::new(&self.stream, event)], timeout.as_ref());
        Ok(())
    }
}

fn is_not_ready(outcome: &io::Result<usize>) -> bool {
    outcome.as_ref().is_err_and(|error| matches!(error.kind(), WouldBlock | Interrupted))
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
        loop {
            self.tcp.wait(PollFlags::IN)?;
            let read = (&self.tcp.stream).read(buffer);
            if !is_not_ready(&read) {
                return read;
            }
        }
    }
}

impl Write for TcpIo {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.answered_early {
            return Ok(bytes.len());
        }
        let mut written = (&self.tcp.stream).write(bytes);
        while is_not_ready(&written) {
            self.tcp.wait(PollFlags::OUT)?;
            written = (&self.tcp.stream).write(bytes);
        }
        written.or_else(|error| {
            self.answered_early =
                matches!(error.kind(), BrokenPipe | ConnectionReset | ConnectionAborted)
                    && self.tcp.stream.peek(&mut [0]).is_ok_and(|waiting| waiting > 0);
            if self.answered_early { Ok(bytes.len()) } else { Err(error) }
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
