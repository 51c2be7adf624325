//! Tells a host that its server is another one now, and lets it hold on to one or ask for a new one.

use std::sync::atomic::Ordering::Relaxed;

use serde_json::json;
use serde_json::value::RawValue;

use super::Relay;
use crate::client::RelayOrder;
use crate::serve::Call;
use crate::wire::json::{Object, member, raw, split};
use crate::{Delivery, Error};

const REPLACED: &str = "steadfast/serverReplaced";
/// What depends on a server's memory. A host makes other requests by itself, and would not pass the
/// news on.
const STATEFUL: [&str; 3] = ["tools/call", "prompts/get", "resources/read"];

impl Relay<'_> {
    /// Marks the first answer from a server that has replaced a lost one.
    pub(super) fn tell_of_replacement(
        &self,
        call: &Call,
        outcome: &mut Result<Box<RawValue>, Error>,
    ) {
        let is_client = call.extras.is_some();
        let can_tell = match outcome {
            Ok(_) => is_client || !self.upstream.host_is_client(),
            Err(error) => is_client && error.delivery() == Delivery::Answered,
        };
        if !can_tell || !STATEFUL.contains(&call.method.as_str()) {
            return;
        }
        let replacements = self.client().counters().replacements;
        if self.replacements_told.fetch_max(replacements, Relaxed) >= replacements {
            return;
        }
        self.upstream.note_told(replacements);
        if is_client {
            self.output.queue(json!({ "replaced": call.id }));
        } else if let Ok(result) = outcome
            && let Some(mut members) = Object::parse(result)
        {
            members.edit_meta(|meta| meta.set(REPLACED, true));
            *result = raw(members);
        }
    }

    /// Obeys an order, if the call is one, and answers with the epoch of the running server. An order
    /// comes as a ping, which an earlier release answers by itself.
    pub(super) fn obey(&self, call: &Call) -> Option<Result<Box<RawValue>, Error>> {
        call.extras.filter(|_| call.method == "ping")?;
        let (order, client) =
            (split(member(call.params.as_deref()?, &["order"])?).ok()?, self.client());
        let restarted =
            if let RelayOrder::Restart = order { self.upstream.restart() } else { Ok(()) };
        let guard = restarted.and_then(|()| client.same_server_with(&self.options_of(call)));
        Some(guard.map(|guard| raw(json!({ "epoch": guard.epoch }))))
    }
}
