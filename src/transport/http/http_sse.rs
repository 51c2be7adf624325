//! The transport of 2024-11-05: one stream names where to post, and carries all replies.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{bounded, select};

use super::exchange::Exchange;
use super::refusal::Refusal;
use super::stream::EventStream;
use super::{Fault, LinkState};
use crate::error::ErrorKind;

const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(10);

/// Tries this transport after the refusal of a POST. Returns whether the session has an endpoint.
pub(super) fn open(
    link: &Arc<LinkState>,
    initialize: &Exchange,
    post: &Refusal,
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
    let outcome = select! {
        recv(outcome) -> outcome => outcome.ok(),
        recv(initialize.over()) -> _ => None,
        default(ENDPOINT_TIMEOUT) => None,
    };
    if outcome.is_none() {
        reader.cut();
    }
    match outcome.transpose() {
        Ok(found) => Ok(found.is_some()),
        // The server's own error says more than the failure of a GET that it may not serve at all.
        Err(fault) if fault.kind() == ErrorKind::ConnectionLost && post.error.is_some() => {
            Ok(false)
        }
        Err(fault) => Err(fault.context(format_args!("{}, so HTTP+SSE was tried", post.fault()))),
    }
}
