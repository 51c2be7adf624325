//! The transport of 2024-11-05: one stream names where to post, and carries all replies.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{bounded, select};

use super::exchange::Exchange;
use super::stream::Stream;
use super::{Fault, Session};
use crate::error::ErrorKind;

const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(10);

/// Tries this transport, and returns whether the session now has an endpoint.
pub(super) fn open(session: &Arc<Session>, asker: &Exchange) -> Result<bool, Fault> {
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
