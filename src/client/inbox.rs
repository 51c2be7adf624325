//! Where a transport puts all that it learns from one server.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use super::{Core, Incoming, Peer};
use crate::connection::{Connection, Failure, Outcome, Reply};
use crate::error::{Delivery, ErrorKind, Fault, RpcError};
use crate::sync;
use crate::wire::{self, Framing, Parsed, Piece, RequestId, Splitter};

/// The receiving half of one connection. Any thread may use it, and it never waits for the server.
///
/// Once its connection has been closed, nothing given to an inbox reaches a call or the protocol.
#[derive(Clone)]
pub struct Inbox {
    peer: Peer,
    framing: Framing,
    max_message_size: usize,
    start_deadline: Instant,
}

impl Inbox {
    pub(super) fn new(peer: Peer, core: &Core, start_deadline: Instant) -> Self {
        Self {
            peer,
            framing: core.framing,
            max_message_size: core.settings.max_message_size,
            start_deadline,
        }
    }

    /// Takes one whole message. What is not one is skipped and reported.
    pub fn message(&self, json: &[u8]) {
        self.peer.with(|core, connection| {
            wire::parse(json, &mut |parsed| self.route(core, connection, parsed))
        });
    }

    /// Makes a [`Decoder`], for a transport that has a stream of bytes instead of messages.
    pub fn decoder(&self) -> Decoder {
        Decoder {
            inbox: self.clone(),
            splitter: Splitter::new(self.framing, self.max_message_size),
        }
    }

    /// Takes some of the server's stderr, cut anywhere.
    pub fn stderr(&self, bytes: &[u8]) {
        self.peer.with(|core, connection| {
            connection.stderr.push(bytes).into_iter().for_each(|line| core.events.stderr(line));
        });
    }

    /// Reports something from the server that was left out, as an event.
    pub fn skipped(&self, what: impl fmt::Display) {
        self.peer.with(|core, _| core.events.skipped(what.to_string()));
    }

    /// Reports that notifications may have been lost. Call it once they are arriving again.
    pub fn gap(&self) {
        self.peer.with(|core, _| self.hand_over(core, Incoming::Gap));
    }

    /// Fails one request and leaves the connection open. `NotSent` needs proof.
    ///
    /// A request that was answered, or refused as `RateLimited`, is a sign of life.
    pub fn fail_request(&self, id: RequestId, delivery: Delivery, fault: Fault) {
        self.peer.with(|core, connection| {
            if delivery == Delivery::Answered || fault.kind() == ErrorKind::RateLimited {
                core.report(|guarded, now| guarded.machine.handle_message(connection.epoch, now));
            }
            self.settle(core, connection, id, Err(Failure { delivery, fault }))
        });
    }

    /// Reports that the connection is over. Replies are still taken until [`Link::close`] returns.
    ///
    /// [`Link::close`]: crate::transport::Link::close
    pub fn fail_connection(&self, fault: Fault) {
        self.peer.with(|_, connection| connection.fail(fault));
    }

    /// Whether the connection has failed or is being stopped.
    pub fn is_closed(&self) -> bool {
        self.peer.with(|_, connection| connection.fault().is_some()).unwrap_or(true)
    }

    /// The most bytes that a transport should buffer for one message.
    pub fn max_message_size(&self) -> usize {
        self.max_message_size
    }

    /// When connecting and the handshake must be done.
    pub fn start_deadline(&self) -> Instant {
        self.start_deadline
    }

    fn route(&self, core: &Arc<Core>, connection: &Connection, parsed: Parsed<'_>) {
        let epoch = connection.epoch;
        let heard = || core.report(|guarded, now| guarded.machine.handle_message(epoch, now));
        match parsed {
            Parsed::Noise(what) => core.events.skipped(what),
            Parsed::Reply { id, outcome } => {
                let outcome = outcome.map(ToOwned::to_owned);
                let outcome =
                    outcome.map_err(|fault| Failure { delivery: Delivery::Answered, fault });
                // Before the call ends: until then it excuses the server's missed probes.
                heard();
                match self.settle(core, connection, id, outcome) {
                    Some(Reply::Probe) => {
                        core.report(|guarded, now| guarded.machine.handle_probe_reply(epoch, now));
                    }
                    Some(Reply::Unexpected) => {
                        core.events
                            .skipped(format!("a reply to request {id}, which is not pending"));
                    }
                    _ => {}
                }
            }
            // A call that is slow to end can keep a connection reachable after its successor began.
            Parsed::Call { .. } if connection.is_settled() => {}
            Parsed::Call { id: Some(id), method, .. }
                if id.get().parse().is_ok_and(|id| connection.is_echo(id, &method)) =>
            {
                core.events.skipped(format!("an echo of our own request {id}"));
            }
            Parsed::Call { id: Some(id), method, params } => {
                heard();
                if !self.hand_over(core, Incoming::Request { id, method: &method, params }) {
                    self.peer.respond(
                        id,
                        Err::<(), _>(RpcError::new(RpcError::INTERNAL_ERROR, "the client failed")),
                    );
                }
            }
            Parsed::Call { id: None, method, params } => {
                heard();
                self.hand_over(core, Incoming::Notification { method: &method, params });
                core.events.notification(&method, params);
            }
            Parsed::BadRequest { id, flaw } => {
                core.events.skipped(flaw.to_string());
                self.peer.respond(
                    id,
                    Err::<(), _>(RpcError::new(RpcError::INVALID_PARAMS, flaw.to_string())),
                );
            }
        }
    }

    /// Returns where the outcome went, unless it ended a stream.
    fn settle(
        &self,
        core: &Core,
        connection: &Connection,
        id: RequestId,
        outcome: Outcome,
    ) -> Option<Reply> {
        match connection.settle(id, outcome) {
            Reply::StreamEnded(outcome) => {
                self.hand_over(
                    core,
                    Incoming::StreamEnded { id, outcome: outcome.map_err(|failure| failure.fault) },
                );
                None
            }
            reply => Some(reply),
        }
    }

    /// Returns whether the protocol came through without a panic.
    fn hand_over(&self, core: &Core, message: Incoming<'_>) -> bool {
        let received = sync::contain(|| core.protocol.receive(&self.peer, message));
        received
            .map_err(|panic| {
                core.events.skipped(format!("a message, as the protocol panicked: {panic}"))
            })
            .is_ok()
    }
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inbox").field("epoch", &self.peer.epoch()).finish_non_exhaustive()
    }
}

/// Cuts a stream of bytes into messages for an [`Inbox`], in the protocol's framing.
///
/// A message over the size limit fails the connection. Dropping the decoder marks the stream's end.
pub struct Decoder {
    inbox: Inbox,
    splitter: Splitter,
}

impl Decoder {
    /// Takes the next bytes of the stream, cut anywhere.
    pub fn feed(&mut self, bytes: &[u8]) {
        let fed = self.splitter.feed(bytes, &mut |piece| match piece {
            Piece::Message(json) => self.inbox.message(json),
            Piece::Noise(text) => report(&self.inbox, "text between messages", text),
        });
        if let Err(fault) = fed {
            self.inbox.fail_connection(fault);
        }
    }
}

/// What it holds of a message may be a secret.
impl fmt::Debug for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder").field("inbox", &self.inbox).finish_non_exhaustive()
    }
}

impl Drop for Decoder {
    fn drop(&mut self) {
        if !self.splitter.partial().is_empty() {
            report(&self.inbox, "an unfinished message", self.splitter.partial());
        }
    }
}

fn report(inbox: &Inbox, what: &str, text: &[u8]) {
    inbox.peer.with(|core, _| core.events.skipped(format!("{what}: {}", wire::excerpt(text))));
}
