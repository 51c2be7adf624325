//! The transport of 2024-11-05: one stream names where to post, and carries all replies.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{RecvTimeoutError, bounded};

use super::exchange::Exchange;
use super::stream::EventStream;
use super::{Fault, LinkState, POLL_INTERVAL};
use crate::error::ErrorKind;

const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(10);
/// A Streamable HTTP server may answer the GET too, with a stream that never names an endpoint.
const FIRST_ENDPOINT_TIMEOUT: Duration = Duration::from_secs(2);

/// Tries this transport before any POST. If that fails, the POST finds out why.
pub(super) fn open_first(link: &Arc<LinkState>) {
    _ = open(link, FIRST_ENDPOINT_TIMEOUT, &|| !link.inbox.is_closed());
}

/// Tries this transport after a POST has failed. Returns whether the link has an endpoint.
pub(super) fn open_after(
    link: &Arc<LinkState>,
    initialize: &Exchange,
    post: &Fault,
    post_says_more: bool,
) -> Result<bool, Fault> {
    open(link, ENDPOINT_TIMEOUT, &|| initialize.is_open()).or_else(|fault| match fault.kind() {
        // The server may not serve a GET at all.
        ErrorKind::ConnectionLost if post_says_more => Ok(false),
        _ => Err(fault.context(format_args!("{post}, so HTTP+SSE was tried"))),
    })
}

fn open(
    link: &Arc<LinkState>,
    within: Duration,
    is_wanted: &dyn Fn() -> bool,
) -> Result<bool, Fault> {
    let (found, outcome) = bounded(1);
    let reader = link.start_stream(move |link, exchange| {
        let mut stream = EventStream::new(link, exchange);
        let opened = stream.get().and_then(|answer| {
            answer.map_err(|refusal| {
                refusal.retry_after.inspect(|pause| link.delay_next_handshake(*pause));
                refusal.fault()
            })
        });
        let fetched = match opened {
            Ok(fetched) => fetched,
            // There is no such stream.
            Err(fault) if fault.kind() == ErrorKind::InvalidReply => return,
            Err(fault) => {
                _ = found.send(Err(fault));
                return;
            }
        };
        let base = fetched.address.clone();
        let mut source = stream.attach(fetched);
        let Some(first) = stream.next(&mut source).ok().filter(|it| it.event == "endpoint") else {
            return;
        };
        let endpoint = base.follow(&first.data).map_err(|why| {
            Fault::new(ErrorKind::InvalidReply, format!("the server's endpoint is refused: {why}"))
        });
        let usable = endpoint.is_ok();
        _ = found.send(endpoint.map(|endpoint| _ = link.endpoint.set(endpoint)));
        if usable {
            link.abort(stream.relay(&mut source));
        }
    })?;
    let until = link.inbox.start_deadline().min(Instant::now() + within);
    while Instant::now() < until && is_wanted() {
        match outcome.recv_timeout(POLL_INTERVAL) {
            Ok(outcome) => return outcome.map(|()| true),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    reader.cut();
    Ok(false)
}
