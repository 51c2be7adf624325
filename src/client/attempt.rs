//! What a protocol can do in one try at a call. `exchange.rs` carries it out.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::value::RawValue;

use super::late::IsFinal;
use super::{CallOptions, CallState, Core, Peer};
use crate::connection::{Connection, Purpose};
use crate::error::{Delivery, ErrorKind, Fault};
use crate::sync;
use crate::sync::after;
use crate::wire::{Request, RequestId};

/// Access to one running server, lent to a handshake, a goodbye or one attempt of a call.
///
/// Every method keeps to the call's deadline and cancellation. The attempt notes what became of
/// each request, and from that the client works out the [`Delivery`] and whether to try again.
/// Protocol code only has to pass a [`Fault`] on with `?`.
pub struct Attempt<'a> {
    pub(super) core: &'a Arc<Core>,
    pub(super) connection: &'a Arc<Connection>,
    pub(super) call: &'a mut CallState,
    pub(super) options: &'a CallOptions,
    pub(super) purpose: Purpose,
    pub(super) reserved_id: Option<RequestId>,
    /// Whether the last message failed in a way that leaves open if the server has it.
    pub(super) last_in_doubt: bool,
    /// See [`set_linger`](Self::set_linger). Zero for nearly every call.
    pub(super) linger: Duration,
    /// See [`expect_outcome`](Self::expect_outcome).
    pub(super) is_final: Option<IsFinal>,
}

impl<'a> Attempt<'a> {
    pub(super) fn new(
        core: &'a Arc<Core>,
        connection: &'a Arc<Connection>,
        call: &'a mut CallState,
        options: &'a CallOptions,
        purpose: Purpose,
    ) -> Self {
        let (reserved_id, last_in_doubt, linger) = (None, false, Duration::ZERO);
        Self {
            core,
            connection,
            call,
            options,
            purpose,
            reserved_id,
            last_in_doubt,
            linger,
            is_final: None,
        }
    }

    /// Sends a request and returns its result.
    pub fn request(&mut self, request: &Request) -> Result<Box<RawValue>, Fault> {
        let before = self.before(request);
        self.recorded(request, Delivery::Answered, |attempt| {
            let id = attempt.write_request(request, attempt.purpose)?;
            attempt.await_reply(id, before)
        })
    }

    /// Like [`request`](Self::request), for a harmless read that only prepares the call. It does
    /// not count towards the call's delivery, so it must change nothing on the server.
    pub fn lookup(&mut self, request: &Request) -> Result<Box<RawValue>, Fault> {
        self.preparing(|attempt| attempt.request(request))
    }

    /// Sends a notification. Success means that it was written, not that it was read.
    pub fn notify(&mut self, notification: &Request) -> Result<(), Fault> {
        self.recorded(notification, Delivery::Unknown, |attempt| {
            attempt.write(notification, None, attempt.purpose)
        })
    }

    /// Sends a request that stays open, such as a subscription. Its reply comes to the protocol as
    /// [`Incoming::StreamEnded`](super::Incoming::StreamEnded). It does not keep the server up,
    /// count as a call in flight, or excuse a missed probe.
    pub fn open_stream(&mut self, request: &Request) -> Result<RequestId, Fault> {
        self.recorded(request, Delivery::Unknown, |attempt| {
            attempt.write_request(request, Purpose::Stream)
        })
    }

    /// Waits for `span`, but fails as soon as the call or the connection ends.
    pub fn pause(&mut self, span: Duration) -> Result<(), Fault> {
        let paused = self.connection.pause(after(sync::now(), span), &self.call.deadline);
        paused.map_err(|fault| self.interrupt(fault))
    }

    /// Declares that the last answer has been saved, and that another attempt would go on from
    /// it instead of repeating the request. Until the next answer, the delivery is `Unknown`.
    pub fn checkpoint(&mut self) {
        self.call.record = self.call.record.checkpoint();
    }

    /// Declares that the call may have an effect by other means than its requests, such as a
    /// change to a [`Mirror`](super::Mirror). It can then no longer fail as `NotSent`.
    pub fn assume_effect(&mut self) {
        self.call.record = self.call.record.after(Delivery::Unknown, true);
        self.call.may_take_effect = true;
    }

    /// The id that the next request will have, for protocols that name it in the request itself.
    pub fn next_id(&mut self) -> RequestId {
        *self.reserved_id.get_or_insert_with(|| self.core.next_id())
    }

    /// Whether the caller wants to hear of progress.
    pub fn wants_progress(&self) -> bool {
        self.purpose == Purpose::Call
            && (self.options.on_progress.is_some() || self.options.progress_cap.is_some())
    }

    /// Whether `request` would be replayed after a lost connection. The call's options decide first.
    pub fn may_replay(&self, request: &Request) -> bool {
        self.options.idempotent.unwrap_or(request.is_idempotent())
    }

    /// Whether the server has exited or its connection has broken, as opposed to one request failing.
    pub fn is_connection_lost(&self) -> bool {
        self.connection.fault().is_some_and(|fault| fault.kind() == ErrorKind::ConnectionLost)
    }

    /// Whether the transport sends what [`Request::set_headers`] is given.
    pub fn carries_headers(&self) -> bool {
        self.core.transport.carries_headers()
    }

    /// Whether a connection stays with one server, and brings all that it announces.
    #[cfg(feature = "mcp")]
    pub(crate) fn has_fixed_server(&self) -> bool {
        !self.carries_headers()
    }

    /// Which of the client's servers this is, counting from 1.
    pub fn epoch(&self) -> u64 {
        self.connection.epoch
    }

    /// When the call's time runs out.
    pub fn deadline(&self) -> Instant {
        self.call.deadline.at
    }

    /// A handle on this server that outlives the attempt.
    pub fn peer(&self) -> Peer {
        Peer::new(self.core, self.connection)
    }
}

impl fmt::Debug for Attempt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attempt").field("epoch", &self.epoch()).finish_non_exhaustive()
    }
}
