//! The two things that a client is made of: a way to reach a server, and a language to speak.

use std::any::Any;

use serde_json::value::RawValue;

use super::{Attempt, Inbox, Peer};
use crate::connection::Link;
use crate::error::{Fault, RpcError};
use crate::wire::{Framing, Request, RequestId};

/// A way to reach a server, any number of times.
///
/// `docs/extending.md` has the rules, and `examples/in_memory` is a complete one.
pub trait Transport: Any + Send + Sync {
    /// Names the server in errors and logs. It must hold no secret.
    fn name(&self) -> String;

    /// Starts a server, or connects to one. From now on, all that it sends goes to `inbox`.
    ///
    /// The previous link has been closed by the time this is called. It should give up at
    /// [`Inbox::start_deadline`], and soon after [`Inbox::is_closed`] becomes true.
    fn connect(&self, inbox: Inbox) -> Result<Box<dyn Link>, Fault>;

    /// Whether [`Request::set_headers`] has any effect here. If not, a protocol can save the work.
    ///
    /// If so, the client also takes this for a way to a URL, where one connection may reach several
    /// servers and may not bring all that they announce.
    fn carries_headers(&self) -> bool {
        false
    }
}

impl Transport for Box<dyn Transport> {
    fn name(&self) -> String {
        self.as_ref().name()
    }

    fn connect(&self, inbox: Inbox) -> Result<Box<dyn Link>, Fault> {
        self.as_ref().connect(inbox)
    }

    fn carries_headers(&self) -> bool {
        self.as_ref().carries_headers()
    }
}

/// A dialect of JSON-RPC 2.0. One value serves all the servers of one client, in turn.
///
/// ```
/// use steadfast::protocol::{Attempt, Fault, Greeting, Protocol};
/// use steadfast::{Builder, Process, Request};
///
/// struct Calculator;
///
/// impl Protocol for Calculator {
///     fn handshake(&self, attempt: &mut Attempt<'_>) -> Result<Greeting, Fault> {
///         attempt.request(&Request::new("hello"))?;
///         Ok(Greeting::Ready)
///     }
///
///     fn probe(&self) -> Request {
///         Request::new("ping")
///     }
/// }
///
/// let client = Builder::new(Process::new("calculator"), Calculator).build();
/// ```
pub trait Protocol: Send + Sync + 'static {
    /// Greets a new server and replays state to it. No call reaches the server before this ends.
    fn handshake(&self, attempt: &mut Attempt<'_>) -> Result<Greeting, Fault>;

    /// A harmless request. Any reply to it, even an error, shows that the server is alive.
    fn probe(&self) -> Request;

    /// How messages are delimited on a stream of bytes.
    fn framing(&self) -> Framing {
        Framing::Lines
    }

    /// Carries out one attempt of a caller's request.
    ///
    /// This is the place to add metadata, to mark the protocol's own reads as idempotent, and to
    /// decide whether a reply is final or calls for another request. Changes to `request` last
    /// into the next attempt. A protocol that overrides this gets no
    /// [late replies](crate::Error::late_reply).
    fn exchange(
        &self,
        attempt: &mut Attempt<'_>,
        request: &mut Request,
    ) -> Result<Box<RawValue>, Fault> {
        attempt.expect_outcome(|_| Ok(()));
        attempt.request(request)
    }

    /// Sends a caller's notification. This is the place to add metadata to it.
    fn notify(&self, attempt: &mut Attempt<'_>, notification: &mut Request) -> Result<(), Fault> {
        attempt.notify(notification)
    }

    /// Takes in what the server sends unasked. By default, requests are refused.
    ///
    /// This runs on the transport's reading thread, in order, so it must neither block nor call
    /// the client. [`Peer::respond_later`] is for work that does.
    fn receive(&self, peer: &Peer, message: Incoming<'_>) {
        if let Incoming::Request { id, method, .. } = message {
            peer.respond(id, Err::<(), _>(RpcError::method_not_found(method)));
        }
    }

    /// The notification that tells the server to stop working on a request.
    fn cancel_notice(&self, id: RequestId) -> Option<Request> {
        let _ = id;
        None
    }

    /// Takes leave of a healthy server, which is then stopped whatever this returns.
    fn goodbye(&self, attempt: &mut Attempt<'_>) -> Result<(), Fault> {
        let _ = attempt;
        Ok(())
    }
}

/// How a handshake that did not fail has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Greeting {
    /// The server can take calls.
    Ready,
    /// This server is spent, and the handshake will go differently on a fresh one. That is granted
    /// once per start, and does not count as a failure.
    Respawn,
}

/// Something from the server that no call is waiting for.
#[derive(Debug)]
#[non_exhaustive]
pub enum Incoming<'a> {
    /// The server waits for an answer, through [`Peer::respond`].
    #[non_exhaustive]
    Request {
        /// The server's own id for it.
        id: &'a RawValue,
        /// What it asks for.
        method: &'a str,
        /// Its parameters.
        params: Option<&'a RawValue>,
    },
    /// The server expects no answer.
    #[non_exhaustive]
    Notification {
        /// What it is about.
        method: &'a str,
        /// Its parameters.
        params: Option<&'a RawValue>,
    },
    /// A stream from [`Attempt::open_stream`] ended, and the connection did not.
    #[non_exhaustive]
    StreamEnded {
        /// The id that `open_stream` returned.
        id: RequestId,
        /// The reply that ended it, or how it broke.
        outcome: Result<Box<RawValue>, Fault>,
    },
    /// Some of what the server sent unasked may have been lost, and the connection goes on.
    Gap,
}
