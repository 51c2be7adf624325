//! Notices a legacy session that a remote server has forgotten, whatever words it has for that.
//!
//! A run of errors may well be the tools' own, and a new handshake would cost the session its
//! state. So a `ping` decides: a server that knows the session has no cause to refuse it.

use std::error::Error;
use std::time::Instant;

use parking_lot::Mutex;

use super::metadata::Metadata;
use super::negotiated::optional_timeout;
use crate::error::{ErrorKind, Fault, RpcError};
use crate::protocol::Attempt;

const IN_A_ROW: u32 = 3;

/// How many requests have been refused since the last that got a result, and when the first was.
#[derive(Default)]
pub(super) struct Refusals(Mutex<Option<(u32, Instant)>>);

impl Refusals {
    pub(super) fn reset(&self) {
        *self.0.lock() = None;
    }

    /// Ends the connection if the session is gone. The failed request stays as it is.
    pub(super) fn count(&self, attempt: &Attempt<'_>, metadata: &Metadata, refusal: &Fault) {
        // A fault with another source is our own, such as a token provider's.
        let is_the_servers = refusal.rpc().is_some() || refusal.source().is_none();
        if !matches!(refusal.kind(), ErrorKind::Server | ErrorKind::Unauthorized) || !is_the_servers
        {
            return;
        }
        let (count, began) = {
            let mut run = self.0.lock();
            let run = run.get_or_insert((0, Instant::now()));
            run.0 = run.0.saturating_add(1);
            *run
        };
        let (peer, ping) = (attempt.peer(), metadata.request("ping"));
        // A call from before the refusals may well be getting served, and would be cut off.
        if count < IN_A_ROW || peer.busy_since().is_some_and(|written| written < began) {
            return;
        }
        self.reset();
        let pinged = peer.without_lease(optional_timeout(attempt), |it| it.request(&ping));
        if pinged.and_then(Result::err).is_some_and(|it| is_about_the_session(&it, refusal)) {
            peer.fail(Fault::lost(format!("the session is refused: {}", refusal.message())));
        }
    }
}

/// Some servers refuse every `ping`, but not in the words with which they refuse a call.
fn is_about_the_session(ping: &Fault, call: &Fault) -> bool {
    let words = ping.message();
    ping.kind() == call.kind()
        && ping.rpc().is_none_or(|error| error.code != RpcError::METHOD_NOT_FOUND)
        && (words == call.message() || words.to_lowercase().contains("session"))
}
