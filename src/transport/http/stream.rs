//! Event streams: reading one, and resuming the one that answers a call.

use std::io::{BufRead, BufReader, Read};
use std::num::NonZeroUsize;
use std::time::Duration;

use super::http::header::ACCEPT;
use super::http::{HeaderMap, HeaderValue, Method};
use serde::de::IgnoredAny;
use sse_core::{MessageEvent, SseDecoder, SseEvent};

use super::exchange::{Exchange, Fetched};
use super::fetch::without_body;
use super::refusal::Refusal;
use super::{Fault, LinkState, transient};
use crate::error::ErrorKind;
use crate::wire::json::Object;
use crate::wire::{excerpt, too_large};

/// The pause before reconnecting, until the server names one with `retry:`.
pub(super) const USUAL_RETRY: Duration = Duration::from_millis(250);
/// Keeps `retry: 0` from making a busy loop.
const SHORTEST_RETRY: Duration = Duration::from_millis(10);
const RESUMPTION_ATTEMPTS: u32 = 3;

type Source = BufReader<Box<dyn Read + Send>>;

/// One stream, which may span several connections.
pub(super) struct EventStream<'a> {
    link: &'a LinkState,
    exchange: &'a Exchange,
    decoder: SseDecoder,
    retry: Duration,
    /// Whether it answers a request of the handshake.
    is_greeting: bool,
    /// Whether the last byte that was read ended a line.
    is_at_line_end: bool,
}

impl<'a> EventStream<'a> {
    pub(super) fn new(link: &'a LinkState, exchange: &'a Exchange) -> Self {
        let limit = NonZeroUsize::new(link.inbox.max_message_size());
        let decoder = SseDecoder::with_limit(limit.unwrap_or(NonZeroUsize::MIN));
        Self {
            link,
            exchange,
            decoder,
            retry: USUAL_RETRY,
            is_greeting: false,
            is_at_line_end: true,
        }
    }

    /// Where the stream can be resumed.
    pub(super) fn cursor(&self) -> Option<HeaderValue> {
        let id = self.decoder.last_event_id().filter(|id| !id.is_empty())?;
        HeaderValue::from_str(id).ok()
    }

    pub(super) fn forget_cursor(&mut self) {
        self.decoder.clear();
    }

    /// How long to wait before connecting again.
    pub(super) fn retry(&self) -> Duration {
        self.retry
    }

    /// Opens or resumes the stream. The inner error is the server's, the outer one the network's.
    pub(super) fn get(&self) -> Result<Result<Fetched, Refusal>, Fault> {
        let mut headers = HeaderMap::new();
        headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        if let Some(cursor) = self.cursor() {
            headers.insert("last-event-id", cursor);
        }
        Ok(match without_body(self.link, self.exchange, Method::GET, headers)? {
            Ok(other) if !other.response.is_event_stream() => {
                Err(Refusal::read(self.link, self.exchange, other))
            }
            outcome => outcome,
        })
    }

    pub(super) fn attach(&mut self, fetched: Fetched) -> Source {
        self.decoder.reconnect();
        BufReader::new(fetched.response.body)
    }

    pub(super) fn next(&mut self, source: &mut Source) -> Result<MessageEvent, Fault> {
        loop {
            let mut bytes = match source.fill_buf() {
                Ok([]) => {
                    let ended = || transient("the server ended the event stream");
                    return self.unterminated().ok_or_else(ended);
                }
                Ok(bytes) => bytes,
                Err(error) => {
                    return Err(
                        transient(format!("the event stream broke: {error}")).with_source(error)
                    );
                }
            };
            let all = bytes;
            let event = self.decoder.next(&mut bytes);
            let used = all.len() - bytes.len();
            self.is_at_line_end = matches!(all[..used].last(), Some(b'\r' | b'\n'));
            source.consume(used);
            match event {
                Some(Ok(SseEvent::Message(event))) => return Ok(event),
                Some(Ok(SseEvent::Retry(millis))) => {
                    self.retry = Duration::from_millis(millis.into()).max(SHORTEST_RETRY);
                }
                Some(Err(_)) => {
                    return Err(too_large("an event", self.link.inbox.max_message_size()));
                }
                None => {}
            }
        }
    }

    /// The event that the stream ended in, if it lacks only its blank line.
    fn unterminated(&mut self) -> Option<MessageEvent> {
        // On a copy, since the id of an event that was cut short must not become the cursor.
        let (mut decoder, mut end) = (self.decoder.clone(), &b"\n\n\n"[..]);
        let event =
            std::iter::from_fn(|| decoder.next(&mut end)).find_map(|event| match event {
                Ok(SseEvent::Message(event)) => Some(event),
                _ => None,
            })?;
        if serde_json::from_str::<IgnoredAny>(&event.data).is_err() {
            self.skip("an unfinished event", &event);
            self.decoder.reconnect();
            return None;
        }
        if self.is_at_line_end {
            self.decoder = decoder;
            return Some(event);
        }
        self.decoder.reconnect();
        // The resumed stream brings it again. Only a reply does no harm twice, and ends the stream.
        let is_repeated =
            self.cursor().is_some() && decoder.last_event_id() != self.decoder.last_event_id();
        let message = serde_json::from_str(&event.data).ok().and_then(Object::parse);
        let is_reply = message.is_some_and(|it| it.get("method").is_none());
        Some(event).filter(|_| is_reply || !is_repeated)
    }

    fn skip(&self, what: &str, event: &MessageEvent) {
        let data = event.data.as_bytes();
        let clean = self.link.secrets().mask_noise(data);
        self.link
            .inbox
            .skipped(format_args!("{what}: {}", excerpt(clean.as_deref().unwrap_or(data))));
    }

    /// Delivers messages until the connection ends or one is too large, and says which.
    pub(super) fn relay(&mut self, source: &mut Source) -> Fault {
        loop {
            match self.next(source) {
                Ok(event) if event.event == "message" => self.link.deliver(event.data.as_bytes()),
                Ok(event) if event.event == "error" => self.skip("an error event", &event),
                Ok(event) if event.event == "endpoint" && self.is_greeting => {
                    let why = "the server answered with the stream of HTTP+SSE";
                    return Fault::new(ErrorKind::InvalidReply, why);
                }
                Ok(_) => {}
                Err(end) => return end,
            }
        }
    }

    /// A refusal here never makes the call `NotSent`: it refuses the GET, and the POST was accepted.
    fn resume(&self, mut fault: Fault) -> Result<Fetched, Fault> {
        for _ in 0..RESUMPTION_ATTEMPTS {
            if !self.exchange.outlasts(self.retry) {
                break;
            }
            match self.get() {
                Ok(Ok(fetched)) => return Ok(fetched),
                Ok(Err(refusal)) => {
                    fault = refusal.fault();
                    if refusal.is_lost_session(None) {
                        self.link.give_up(refusal.lost_session());
                    }
                    if !refusal.status.is_server_error() {
                        break;
                    }
                }
                Err(unreachable) => fault = unreachable,
            }
        }
        let why = format!("the event stream broke, and could not be resumed: {fault}");
        Err(transient(why).with_source(fault))
    }
}

/// Follows the stream that answers a POST, until the request has its reply.
pub(super) fn await_reply(
    link: &LinkState,
    exchange: &Exchange,
    mut fetched: Fetched,
    resumable: bool,
    is_greeting: bool,
) -> Result<(), Fault> {
    let mut stream = EventStream { is_greeting, ..EventStream::new(link, exchange) };
    loop {
        let mut source = stream.attach(fetched);
        let end = stream.relay(&mut source);
        if !exchange.is_open() {
            return Ok(());
        }
        if end.kind() != ErrorKind::ConnectionLost || !resumable || stream.cursor().is_none() {
            return Err(end);
        }
        // First, since it releases the socket that the exchange holds, which is about to be another.
        drop(source);
        fetched = stream.resume(end)?;
    }
}
