//! The GET streams that last as long as a session: the legacy era's, and that of HTTP+SSE.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Sender, bounded, select};
use ureq::http::StatusCode;

use super::exchange::Exchange;
use super::stream::{Stream, USUAL_RETRY};
use super::{Fault, Session};
use crate::error::ErrorKind;

const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(10);

/// Keeps the GET stream of a legacy session open. Dropping `trying` reports the first outcome.
pub(super) fn keep_open(session: &Session, exchange: &Exchange, trying: Sender<()>) {
    let mut stream = Stream::new(session, exchange);
    let (mut trying, mut has_opened, mut backoff) = (Some(trying), false, Duration::ZERO);
    loop {
        let (outcome, resumed) = (stream.get(), stream.cursor());
        let is_first_try = trying.take().is_some();
        match outcome {
            Ok(Ok(fetched)) => {
                if !is_first_try && resumed.is_none() {
                    session.inbox.skipped("whatever the server sent while its GET stream was down");
                    session.inbox.gap();
                }
                has_opened = true;
                let (mut source, opened) = (stream.attach(fetched), Instant::now());
                while let end = stream.relay(&mut source)
                    && end.kind() == ErrorKind::TooLarge
                {
                    session.inbox.skipped(end);
                    session.inbox.gap();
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
            Ok(Err(_)) => stream.forget_cursor(),
            Err(_) => {}
        }
        if !exchange.outlasts(stream.retry().max(backoff)) {
            return;
        }
        backoff = backoff.saturating_mul(2).clamp(USUAL_RETRY, LONGEST_BACKOFF);
    }
}

/// Tries the transport of 2024-11-05, and returns whether the session now has an endpoint.
pub(super) fn open_http_sse(session: &Arc<Session>, asker: &Exchange) -> Result<bool, Fault> {
    let (found, outcome) = bounded(1);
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
