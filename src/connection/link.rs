//! What a connection needs from a transport.

use std::borrow::Cow;
use std::fmt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Connection;
use crate::error::Fault;
use crate::sync::{self, Deadline};
use crate::wire::{Frame, RequestId};

/// The sending half of one connection, as [`Transport::connect`] returns it.
///
/// The client believes what a link says about how far a write got. A link that is in doubt must
/// say so, since a false "nothing was written" makes a call run twice.
///
/// [`Transport::connect`]: crate::transport::Transport::connect
pub trait Link: Send + Sync + 'static {
    /// Writes one message, and returns how many bytes that put on the wire.
    ///
    /// While it blocks, it must return soon after [`Outgoing::is_abandoned`] becomes true.
    fn send(&self, message: &Outgoing<'_>) -> Result<usize, SendError>;

    /// Ends the server or the connection, within a bounded time.
    ///
    /// Before it returns, all that had arrived must be in the inbox and the link's threads must
    /// have ended. It is called once, and returns how the server's process ended, if it knows.
    fn close(&self, stop: Stop) -> Option<ExitStatus>;

    /// Whether messages share one stream, so that only one `send` may run at a time.
    fn is_serial(&self) -> bool {
        true
    }

    /// How many of the last bytes written were never read and never can be, if there is proof.
    ///
    /// It is asked after `close`, once every `send` has returned. Calls that lie wholly in those
    /// bytes are `NotSent`.
    fn unread(&self) -> Option<u64> {
        None
    }

    /// Says that nobody waits for this request any more, so that its resources can go. It must not
    /// block. Returns `true` only if the request has not reached the server and now never will.
    fn abandon(&self, id: RequestId) -> bool {
        let _ = id;
        false
    }

    /// Asked of a link that is not serial, in place of [`abandon`](Self::abandon), when the caller
    /// has given up but would take a late reply. It must not block. Return `true` if the request has
    /// been sent whole and its reply can still arrive. `abandon` then follows once nobody listens.
    fn keep_open(&self, id: RequestId) -> bool {
        let _ = id;
        false
    }

    /// The server's process id, if it runs on this machine.
    fn pid(&self) -> Option<u32> {
        None
    }
}

/// How [`Link::close`] should treat the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// It is well, so let it clean up.
    Graceful,
    /// It failed, so end it now.
    Abort,
}

/// Why [`Link::send`] did not write a whole message, and how far it got.
#[derive(Debug)]
#[non_exhaustive]
pub enum SendError {
    /// Nothing was written, since the server is not ready yet. The client tries again shortly.
    WouldBlock,
    /// Nothing was written, since the message was abandoned first. The connection goes on.
    Abandoned,
    /// Nothing was written, for a reason that concerns this message alone.
    Refused(Fault),
    /// The server may have this message, or part of it. The connection is not serial, and goes on.
    InDoubt(Fault),
    /// The connection is over.
    Broken {
        /// How many bytes of this message were written, or `None` if that is not known.
        written: Option<usize>,
        /// Why it is over.
        fault: Fault,
    },
}

/// A message with all that travels beside it.
#[derive(Debug)]
pub(crate) struct OutboundMessage {
    pub(crate) frame: Arc<Frame>,
    pub(crate) id: Option<RequestId>,
    pub(crate) method: Option<Cow<'static, str>>,
    pub(crate) headers: Vec<(String, String)>,
    /// Until then, a frame that is half written is finished even though its sender has given up.
    /// Breaking it off costs the server, which other callers may depend on.
    pub(crate) finish_by: Option<Instant>,
    pub(crate) call: CallFacts,
}

/// What is known of the call that a message belongs to.
#[derive(Clone, Copy, Debug, Default)]
#[allow(dead_code, reason = "only a link to a relay passes all of it on")]
pub(crate) struct CallFacts {
    pub(crate) id: Option<u64>,
    /// The relay's epoch for the server that the call is bound to.
    pub(crate) relayed_epoch: Option<u64>,
    /// By how much the server's questions may still put the deadline off.
    pub(crate) input_time: Duration,
}

/// One message on its way to the server.
pub struct Outgoing<'a> {
    pub(super) message: &'a OutboundMessage,
    pub(super) deadline: &'a Deadline,
    pub(super) connection: &'a Connection,
}

impl Outgoing<'_> {
    /// The JSON text.
    pub fn body(&self) -> &[u8] {
        self.message.frame.body()
    }

    /// The JSON text in the protocol's framing, for a stream of bytes.
    pub fn frame(&self) -> &[u8] {
        self.message.frame.bytes()
    }

    /// The id of a request. A notification or an answer to the server has none.
    pub fn id(&self) -> Option<RequestId> {
        self.message.id
    }

    /// The method of a request or a notification.
    pub fn method(&self) -> Option<&str> {
        self.message.method.as_deref()
    }

    /// Names and values for a transport that has headers. Others ignore them.
    pub fn headers(&self) -> &[(String, String)] {
        &self.message.headers
    }

    /// When the sender stops waiting for this write.
    pub fn deadline(&self) -> Instant {
        self.deadline.at
    }

    /// Whether the deadline has passed, the call was cancelled, or the connection has ended.
    pub fn is_abandoned(&self) -> bool {
        self.deadline.check().is_err() || self.connection.fault().is_some()
    }

    /// Like [`is_abandoned`](Self::is_abandoned), for a write that has got this many bytes out.
    pub(crate) fn stops_at(&self, written: usize) -> bool {
        let finishes = written > 0 && self.message.finish_by.is_some_and(|at| sync::now() < at);
        if finishes { self.connection.fault().is_some() } else { self.is_abandoned() }
    }

    #[allow(dead_code, reason = "only a link to a relay passes it on")]
    pub(crate) fn call(&self) -> CallFacts {
        self.message.call
    }

    #[allow(dead_code, reason = "only a link that writes on another thread needs it")]
    pub(crate) fn shared_frame(&self) -> Arc<Frame> {
        self.message.frame.clone()
    }

    pub(crate) fn write_deadline(&self) -> Instant {
        self.message.finish_by.map_or(self.deadline.at, |at| at.max(self.deadline.at))
    }
}

/// The body and the headers may hold secrets.
impl fmt::Debug for Outgoing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut outgoing = f.debug_struct("Outgoing");
        outgoing.field("id", &self.id()).field("method", &self.method()).finish_non_exhaustive()
    }
}
