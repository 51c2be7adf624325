//! Event streams: a call's own and its resumption, the legacy GET stream, and that of HTTP+SSE.

use std::io::{BufRead, BufReader};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded, select};
use sse_core::{MessageEvent, SseDecoder, SseEvent};
use ureq::http::header::ACCEPT;
use ureq::http::{HeaderMap, HeaderValue, Method, StatusCode};

use super::exchange::Exchange;
use super::fetch::{Fetch, Fetched, VERSION, too_large};
use super::refusal::Refusal;
use super::{Fault, Session, setback};
use crate::error::ErrorKind;

/// The pause before reconnecting, until the server names one with `retry:`.
const USUAL_RETRY: Duration = Duration::from_millis(250);
/// Keeps `retry: 0` from making a busy loop.
const SHORTEST_RETRY: Duration = Duration::from_millis(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
const RESUMPTION_ATTEMPTS: u32 = 3;
const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(10);

type Source = BufReader<ureq::BodyReader<'static>>;

/// One stream, which may span several connections.
struct Stream<'a> {
    session: &'a Session,
    exchange: &'a Exchange,
    decoder: SseDecoder,
    retry: Duration,
}

impl<'a> Stream<'a> {
    fn new(session: &'a Session, exchange: &'a Exchange) -> Self {
        let limit = NonZeroUsize::new(session.inbox.max_message_size());
        let decoder = SseDecoder::with_limit(limit.unwrap_or(NonZeroUsize::MIN));
        Self { session, exchange, decoder, retry: USUAL_RETRY }
    }

    /// Where the stream can be resumed.
    fn cursor(&self) -> Option<HeaderValue> {
        let id = self.decoder.last_event_id().filter(|id| !id.is_empty())?;
        HeaderValue::from_str(id).ok()
    }

    /// Opens or resumes the stream. The inner error is the server's, the outer one the network's.
    fn get(&self) -> Result<Result<Fetched, Refusal>, Fault> {
        let mut headers = HeaderMap::new();
        headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        headers.extend(self.session.version.lock().clone().map(|version| (VERSION, version)));
        if let Some(cursor) = self.cursor() {
            headers.insert("last-event-id", cursor);
        }
        let address = &self.session.home;
        let fetched = Fetch { method: Method::GET, address, headers: &headers, body: None }
            .run(self.session, self.exchange)?;
        let is_stream = fetched.status().is_success() && fetched.is_event_stream();
        Ok(if is_stream { Ok(fetched) } else { Err(Refusal::read(self.session, fetched)) })
    }

    fn attach(&mut self, fetched: Fetched) -> Source {
        self.decoder.reconnect();
        BufReader::new(fetched.response.into_body().into_reader())
    }

    fn next(&mut self, source: &mut Source) -> Result<MessageEvent, Fault> {
        loop {
            let mut bytes = match source.fill_buf() {
                Ok([]) => return Err(setback("the server ended the event stream")),
                Ok(bytes) => bytes,
                Err(error) => return Err(setback(format!("the event stream broke: {error}"))),
            };
            let before = bytes.len();
            let event = self.decoder.next(&mut bytes);
            let used = before - bytes.len();
            source.consume(used);
            match event {
                Some(Ok(SseEvent::Message(event))) => return Ok(event),
                Some(Ok(SseEvent::Retry(millis))) => {
                    self.retry = Duration::from_millis(millis.into()).max(SHORTEST_RETRY);
                }
                Some(Err(_)) => return Err(too_large(self.session.inbox.max_message_size())),
                None => {}
            }
        }
    }

    /// Delivers messages until the connection ends or one is too large, and says which.
    fn relay(&mut self, source: &mut Source) -> Fault {
        loop {
            match self.next(source) {
                Ok(event) if event.event == "message" => {
                    self.session.deliver(event.data.as_bytes())
                }
                Ok(_) => {}
                Err(end) => return end,
            }
        }
    }

    /// Never proves anything about the call: it is the GET that fails here, not the POST.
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
                        self.session.give_up(refusal.lost_session());
                    }
                    if !refusal.status.is_server_error() {
                        break;
                    }
                }
                Err(unreachable) => fault = unreachable,
            }
        }
        Err(setback(format!("the event stream broke, and could not be resumed: {fault}")))
    }
}

/// Follows the stream that answers a POST, until the request has its reply.
pub(super) fn await_reply(
    session: &Session,
    exchange: &Exchange,
    mut fetched: Fetched,
    resumable: bool,
) -> Result<(), Fault> {
    let mut stream = Stream::new(session, exchange);
    loop {
        let mut source = stream.attach(fetched);
        let end = stream.relay(&mut source);
        if !exchange.is_open() {
            return Ok(());
        }
        if end.kind() == ErrorKind::TooLarge || !resumable || stream.cursor().is_none() {
            return Err(end);
        }
        fetched = stream.resume(end)?;
    }
}

/// Keeps the GET stream of a legacy session open. Dropping `trying` reports the first outcome.
pub(super) fn listen(session: &Session, exchange: &Exchange, trying: Sender<()>) {
    let mut stream = Stream::new(session, exchange);
    let (mut trying, mut has_opened, mut backoff) = (Some(trying), false, Duration::ZERO);
    loop {
        let (outcome, resumed) = (stream.get(), stream.cursor());
        drop(trying.take());
        match outcome {
            Ok(Ok(fetched)) => {
                if has_opened && resumed.is_none() {
                    session.inbox.skipped("whatever the server sent while its GET stream was down");
                }
                has_opened = true;
                let (mut source, opened) = (stream.attach(fetched), std::time::Instant::now());
                loop {
                    match stream.relay(&mut source) {
                        end if end.kind() == ErrorKind::TooLarge => session.inbox.skipped(end),
                        _ => break,
                    }
                }
                if stream.cursor() != resumed || opened.elapsed() > backoff {
                    backoff = Duration::ZERO;
                }
            }
            // Servers with no such stream answer 404 too, so only one that had it is believed.
            Ok(Err(refusal)) if has_opened && refusal.is_lost_session(None) => {
                return session.give_up(refusal.lost_session());
            }
            Ok(Err(refusal)) if refusal.fault().retry().is_some() => {
                backoff = backoff.max(refusal.fault().retry().unwrap_or_default());
            }
            Ok(Err(refusal)) if !has_opened || refusal.status == StatusCode::METHOD_NOT_ALLOWED => {
                return log::debug!("no GET stream: {}", refusal.fault());
            }
            // It may be the cursor that the server objects to.
            Ok(Err(_)) => stream.decoder.clear(),
            Err(_) => {}
        }
        if !exchange.outlasts(stream.retry.max(backoff)) {
            return;
        }
        backoff = (backoff.saturating_mul(2)).clamp(USUAL_RETRY, LONGEST_BACKOFF);
    }
}

/// Tries the transport of 2024-11-05, and returns whether the session now has an endpoint.
pub(super) fn open_http_sse(session: &Arc<Session>, asker: &Exchange) -> Result<bool, Fault> {
    let (found, outcome): (_, Receiver<Result<(), Fault>>) = bounded(1);
    let reader = session.start_stream(move |session, exchange| {
        let mut stream = Stream::new(session, exchange);
        let Ok(Ok(fetched)) = stream.get() else { return };
        let base = fetched.address.clone();
        let mut source = stream.attach(fetched);
        let Some(first) = stream.next(&mut source).ok().filter(|it| it.event == "endpoint") else {
            return;
        };
        let endpoint = base.follow(&first.data).map_err(|why| {
            Fault::new(ErrorKind::InvalidReply, format!("the server's endpoint is refused: {why}"))
        });
        let usable = endpoint.is_ok();
        _ = found.send(endpoint.map(|endpoint| _ = session.endpoint.set(endpoint)));
        if usable {
            session.sever(stream.relay(&mut source));
        }
    })?;
    let outcome = select! {
        recv(outcome) -> outcome => outcome.ok(),
        recv(asker.over()) -> _ => None,
        default(ENDPOINT_TIMEOUT) => None,
    };
    if outcome.is_none() {
        reader.cut();
    }
    outcome.transpose().map(|found| found.is_some())
}
