//! Connections, and those that wait to be used again.

use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Address;
use super::dial::Dialed;

/// It must hold the head of a request or of a response.
const BUFFER: usize = 128 << 10;
/// Servers close idle connections after 2 s or more, and a POST that meets the close is `Unknown`.
const FRESH_FOR: Duration = Duration::from_secs(1);

pub(crate) struct Connection {
    pub(super) dialed: Dialed,
    to: Address,
    pub(super) buffer: Box<[u8]>,
    pub(super) unread: Range<usize>,
}

impl Connection {
    pub(super) fn new(dialed: Dialed, to: &Address) -> Self {
        Self { dialed, to: to.clone(), buffer: vec![0; BUFFER].into(), unread: 0..0 }
    }

    pub(super) fn input(&self) -> &[u8] {
        &self.buffer[self.unread.clone()]
    }

    /// Adds to the input. Returns false at its end.
    pub(super) fn fill(&mut self) -> io::Result<bool> {
        self.buffer.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        if self.unread.end == BUFFER {
            return Err(io::Error::other("the response's headers are too long"));
        }
        let more = self.dialed.stream.read(&mut self.buffer[self.unread.end..])?;
        self.unread.end += more;
        Ok(more > 0)
    }
}

/// It holds no more connections than were in use at once, the oldest first.
#[derive(Default)]
pub(crate) struct Pool(Mutex<Vec<(Instant, Connection)>>);

impl Pool {
    pub(crate) fn take(&self, to: &Address) -> Option<Connection> {
        self.close_stale();
        loop {
            let mut idle = self.0.lock();
            let newest = idle.iter().rposition(|(_, it)| it.to.origin() == to.origin())?;
            let (_, connection) = idle.remove(newest);
            drop(idle);
            if connection.dialed.tcp.is_quiet() {
                return Some(connection);
            }
        }
    }

    pub(super) fn put_back(&self, connection: Connection) {
        self.0.lock().push((Instant::now(), connection));
    }

    pub(crate) fn close_stale(&self) {
        let (mut idle, now) = (self.0.lock(), Instant::now());
        let stale = idle.partition_point(|(since, _)| now - *since >= FRESH_FOR);
        idle.drain(..stale);
    }

    pub(crate) fn close(&self) {
        self.0.lock().clear();
    }
}
