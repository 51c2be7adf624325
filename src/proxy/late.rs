//! Passes the late outcome of a cancelled call on to a host that has asked for it.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;

use super::Relay;
use crate::Error;
use crate::serve::Call;

/// As many as a connection keeps records of.
const MAX_DEFERRED: usize = 1024;

/// Each call, without its parameters, and the error that listens for its reply.
#[derive(Default)]
pub(super) struct Deferred(Mutex<VecDeque<(Call, Error)>>);

impl Relay<'_> {
    /// Keeps back the verdict on a call that the host has given up, if a reply may still come.
    pub(super) fn defer(&self, call: &Call, error: &Error) {
        if call.extras.is_some() && call.cancel.is_cancelled() && error.listener.is_some() {
            call.is_deferred.store(true, Relaxed);
            let call = Call { params: None, meta: Value::Null, ..call.clone() };
            self.deferred.0.lock().push_back((call, error.clone()));
            self.pass_late_outcomes();
        }
    }

    pub(super) fn pass_late_outcomes(&self) {
        let mut deferred = self.deferred.0.lock();
        let mut excess = deferred.len().saturating_sub(MAX_DEFERRED);
        deferred.retain(|(call, error)| {
            let given_up = (excess > 0).then(|| Err(error.clone()));
            excess = excess.saturating_sub(1);
            let Some(outcome) = error.late_reply(Duration::ZERO).or(given_up) else { return true };
            let answer = outcome.map_err(|error| self.upstream.encode_error(call, &error));
            self.output.queue_answer(&call.id, &answer);
            false
        });
    }
}
