//! Where a transport puts all that it learns from one server.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use serde::de::IgnoredAny;

use super::{Core, Event, Incoming, Peer};
use crate::connection::{Connection, Failure, Outcome, Reply};
use crate::error::secrets::Secrets;
use crate::error::{Delivery, ErrorKind, Fault, RpcError};
use crate::sync;
use crate::wire::{self, Framing, Noise, Parsed, Piece, RequestId, Splitter};

/// The most characters of a report that an error quotes.
const MAX_REPORT: usize = 400;
/// How much of some noise is searched for secrets. Far less of it is shown.
const MAX_MASKED: usize = 4096;

/// The receiving half of one connection. Any thread may use it, and it never waits for the server.
///
/// Once its connection has been closed, nothing given to an inbox reaches a call or the protocol.
#[derive(Clone)]
pub struct Inbox {
    peer: Peer,
    framing: Framing,
    max_message_size: usize,
    start_deadline: Instant,
    /// Masked in what is skipped.
    secrets: Arc<Secrets>,
}

impl Inbox {
    pub(super) fn new(peer: Peer, core: &Core, start_deadline: Instant) -> Self {
        Self {
            peer,
            framing: core.framing,
            max_message_size: core.settings.max_message_size,
            start_deadline,
            secrets: Arc::default(),
        }
    }

    pub(crate) fn with_secrets(self, secrets: Secrets) -> Self {
        let secrets = Arc::new(secrets);
        let own = secrets.clone();
        self.mask_traces(move |text| own.hide(text));
        Self { secrets, ..self }
    }

    pub(crate) fn mask_traces(&self, mask: impl Fn(&str) -> String + Send + Sync + 'static) {
        self.peer.with(|core, _| core.events.set_mask(Arc::new(mask)));
    }

    /// For a message that the transport takes in by itself.
    pub(crate) fn trace(&self, json: &[u8]) {
        self.peer.with(|core, _| core.events.received(json));
    }

    /// Whether the server may have been sent a call.
    #[cfg_attr(windows, allow(dead_code))]
    pub(crate) fn was_called(&self) -> bool {
        self.peer.with(|_, connection| connection.was_called()).unwrap_or(true)
    }

    /// Takes one whole message. What is not one is skipped and reported.
    pub fn message(&self, json: &[u8]) {
        self.message_with_mask(json, &|_| None);
    }

    /// For a transport whose secrets change. `mask` gives noise without them, if it has any.
    pub(crate) fn message_with_mask(&self, json: &[u8], mask: &dyn Fn(&[u8]) -> Option<Vec<u8>>) {
        self.peer.with(|core, connection| {
            core.events.received(json);
            wire::parse(json, &mut |parsed| self.route(core, connection, parsed, mask))
        });
    }

    /// Takes `json` only if it is one successful reply, whose id `is_wanted`. Returns whether it has.
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    pub(crate) fn result_if(
        &self,
        json: &[u8],
        is_wanted: &mut dyn FnMut(RequestId) -> bool,
    ) -> bool {
        let mut is_taken = false;
        wire::parse_message(json.trim_ascii(), &mut |parsed| {
            is_taken = matches!(parsed, Parsed::Reply { id, outcome: Ok(_) } if is_wanted(id));
            if is_taken {
                self.trace(json);
                self.peer.with(|core, connection| self.route(core, connection, parsed, &|_| None));
            }
        });
        is_taken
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

    /// Reports something from the server that was left out. It becomes an event, and is quoted in
    /// the errors of calls that then get no reply, so it must hold no secret.
    pub fn skipped(&self, what: impl fmt::Display) {
        let what = what.to_string();
        self.peer.with(|core, connection| {
            connection.note_skipped(what.chars().take(MAX_REPORT).collect());
            core.events.skipped(what);
        });
    }

    /// Reports that notifications may have been lost. Call it once they are arriving again.
    pub fn gap(&self) {
        self.peer.with(|core, _| self.hand_over(core, Incoming::Gap));
    }

    /// Reports that request `id` has reached the successor of a server behind a relay.
    #[allow(dead_code, reason = "only some builds have a relay")]
    pub(crate) fn replaced(&self, id: RequestId) {
        self.peer.with(|core, connection| {
            core.events.count_replacement();
            if let Some(call_id) = connection.call_of(Some(id)) {
                core.events.publish(|| Event::ServerReplaced { call_id });
            }
        });
    }

    /// Why the connection has ended, if it has.
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    pub(crate) fn fault(&self) -> Option<Fault> {
        self.peer.with(|_, connection| connection.fault())?
    }

    /// Fails one request and leaves the connection open. `NotSent` needs proof.
    ///
    /// A request that was answered, or refused as `RateLimited`, is a sign of life.
    pub fn fail_request(&self, id: RequestId, delivery: Delivery, fault: Fault) {
        self.peer.with(|core, connection| {
            if delivery == Delivery::Answered || fault.kind() == ErrorKind::RateLimited {
                core.report(|guarded, now| guarded.machine.handle_message(connection.epoch, now));
            }
            let unanswered = delivery == Delivery::Unknown;
            let fault = if unanswered { connection.quote_skipped(fault) } else { fault };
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

    fn route(
        &self,
        core: &Arc<Core>,
        connection: &Connection,
        parsed: Parsed<'_>,
        mask: &dyn Fn(&[u8]) -> Option<Vec<u8>>,
    ) {
        let epoch = connection.epoch;
        let heard = || core.report(|guarded, now| guarded.machine.handle_message(epoch, now));
        match parsed {
            Parsed::Noise(Noise { what, text }) => {
                self.skip_noise(&what, mask(text).as_deref().unwrap_or(text))
            }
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
                        self.skipped(format!("a reply to request {id}, which is not pending"));
                    }
                    _ => {}
                }
            }
            // A call that is slow to end can keep a connection reachable after its successor began.
            Parsed::Call { .. } if connection.is_settled() => {}
            Parsed::Call { id: Some(id), method, .. }
                if id.get().parse().is_ok_and(|id| connection.is_echo(id, &method)) =>
            {
                self.skipped(format!("an echo of our own request {id}"));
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
                self.skipped(&flaw);
                self.peer.respond(
                    id,
                    Err::<(), _>(RpcError::new(RpcError::INVALID_PARAMS, flaw.to_string())),
                );
            }
        }
    }

    fn skip_noise(&self, what: &str, text: &[u8]) {
        // Masked before it is cut and escaped, either of which would hide a secret from the search.
        match self.secrets.hide(&String::from_utf8_lossy(&text[..text.len().min(MAX_MASKED)])) {
            text if text.is_empty() => self.skipped(what),
            text => self.skipped(format_args!("{what}: {}", wire::excerpt(text.as_bytes()))),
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
/// A message over the size limit fails the connection. Dropping the decoder marks the stream's end,
/// at which a last message counts even without its line break, if it is complete JSON.
pub struct Decoder {
    inbox: Inbox,
    splitter: Splitter,
}

impl Decoder {
    /// Takes the next bytes of the stream, cut anywhere.
    pub fn feed(&mut self, bytes: &[u8]) {
        let fed = self.splitter.feed(bytes, &mut |piece| match piece {
            Piece::Message(json) => self.inbox.message(json),
            Piece::Noise(text) => self.inbox.skip_noise("text between messages", text),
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
        match self.splitter.partial().trim_ascii() {
            [] => {}
            // No noise is allowed in front: the end of a cut-off message could pass for a whole one.
            last if serde_json::from_slice::<IgnoredAny>(last).is_ok() => self.inbox.message(last),
            last => self.inbox.skip_noise("an unfinished message", last),
        }
    }
}
