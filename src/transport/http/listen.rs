//! The GET stream that lasts as long as a legacy session.

use std::time::{Duration, Instant};

use super::http::StatusCode;
use crossbeam_channel::Sender;

use super::LinkState;
use super::exchange::Exchange;
use super::stream::{EventStream, USUAL_RETRY};
use crate::error::ErrorKind;

const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// Keeps the GET stream of a legacy session open. Dropping `trying` reports the first outcome.
pub(super) fn keep_open(link: &LinkState, exchange: &Exchange, trying: Sender<()>) {
    let mut stream = EventStream::new(link, exchange);
    let (mut trying, mut has_opened, mut backoff) = (Some(trying), false, Duration::ZERO);
    loop {
        let (outcome, resumed) = (stream.get(), stream.cursor());
        let is_first_try = trying.take().is_some();
        match outcome {
            Ok(Ok(fetched)) => {
                if !is_first_try && resumed.is_none() {
                    link.inbox.skipped("whatever the server sent while its GET stream was down");
                    link.inbox.gap();
                }
                has_opened = true;
                let (mut source, opened) = (stream.attach(fetched), Instant::now());
                while let end = stream.relay(&mut source)
                    && end.kind() == ErrorKind::TooLarge
                {
                    link.inbox.skipped(end);
                    link.inbox.gap();
                }
                if stream.cursor() != resumed || opened.elapsed() > backoff {
                    backoff = Duration::ZERO;
                }
            }
            // Servers with no such stream answer 404 too, so only one that had it is believed.
            Ok(Err(refusal)) if has_opened && refusal.is_lost_session(None) => {
                return link.give_up(refusal.lost_session());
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
        if !exchange.outlasts(pause(stream.retry(), backoff)) {
            return;
        }
        backoff = backoff.saturating_mul(2).clamp(USUAL_RETRY, LONGEST_BACKOFF);
    }
}

/// MCP demands that `retry:` is kept to. A `Retry-After` may come from any gateway on the way, and
/// must not silence the server for a day.
fn pause(retry: Duration, backoff: Duration) -> Duration {
    retry.max(backoff.min(LONGEST_BACKOFF))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_stream_itself_can_ask_for_a_long_pause() {
        let day = Duration::from_secs(86_400);
        assert_eq!((pause(USUAL_RETRY, day), pause(day, USUAL_RETRY)), (LONGEST_BACKOFF, day));
    }
}
