//! A TCP connection as ureq uses it. Unlike ureq's own, it hears an answer that cuts an upload short.

use std::fmt;
use std::io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, Interrupted, WouldBlock};
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use ureq::Error;
use ureq::config::Config;
use ureq::unversioned::transport::{Buffers, LazyBuffers, NextTimeout, Transport};

pub(super) struct TcpTransport {
    stream: Arc<TcpStream>,
    buffers: LazyBuffers,
    /// Whether the server has answered and hung up, so that the rest of the request is dropped.
    answered_early: bool,
}

impl TcpTransport {
    pub(super) fn new(stream: Arc<TcpStream>, config: &Config) -> Self {
        let buffers = LazyBuffers::new(config.input_buffer_size(), config.output_buffer_size());
        Self { stream, buffers, answered_early: false }
    }

    /// Looks for input without waiting for it.
    fn peek(&self) -> io::Result<usize> {
        self.stream.set_nonblocking(true)?;
        let peeked = self.stream.peek(&mut [0]);
        self.stream.set_nonblocking(false).and(peeked)
    }
}

impl Transport for TcpTransport {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        if self.answered_early {
            return Ok(());
        }
        // Apple's systems refuse this on a connection that was reset, as the write will tell.
        _ = self.stream.set_write_timeout(timeout.not_zero().map(|it| *it));
        let Err(error) = (&*self.stream).write_all(&self.buffers.output()[..amount]) else {
            return Ok(());
        };
        self.answered_early =
            matches!(error.kind(), BrokenPipe | ConnectionReset | ConnectionAborted)
                && self.peek().is_ok_and(|waiting| waiting > 0);
        if self.answered_early { Ok(()) } else { Err(failure(error, timeout)) }
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        _ = self.stream.set_read_timeout(timeout.not_zero().map(|it| *it));
        let amount = loop {
            match (&*self.stream).read(self.buffers.input_append_buf()) {
                Err(error) if error.kind() == Interrupted => {}
                read => break read.map_err(|error| failure(error, timeout))?,
            }
        };
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    /// Whether it can take another request: it has not ended, and holds nothing unasked for.
    fn is_open(&mut self) -> bool {
        !self.answered_early && self.peek().is_err_and(|error| error.kind() == WouldBlock)
    }
}

/// The buffers hold credentials.
impl fmt::Debug for TcpTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TcpTransport").finish_non_exhaustive()
    }
}

/// Unix reports a socket's timeout as `WouldBlock`.
fn failure(error: io::Error, timeout: NextTimeout) -> Error {
    if error.kind() == WouldBlock { Error::Timeout(timeout.reason) } else { error.into() }
}
