//! What the server's messages do to the subscriptions.

use parking_lot::MutexGuard;
use serde_json::Value;

use super::state::StreamStatus::Live;
use super::state::{self, Acceptance, SubscriptionState};
use super::{Subscriber, filter};
use crate::error::{ErrorKind, Fault, RpcError};
use crate::mcp::{Era, Topic};
use crate::protocol::{Peer, RequestId};

impl Subscriber {
    pub(in crate::mcp) fn acknowledged(&self, peer: &Peer, id: RequestId, accepted: &Value) {
        let Some(topic) = self.state.lock().topic_of(peer.epoch(), id) else { return };
        // A server may spell the URI in its own way.
        let accepted = &accepted[filter(&topic).0];
        if *accepted == true || accepted.get(0).is_some() {
            return self.settle_stream(peer, id, Acceptance::Accepted);
        }
        let refusal = Fault::new(ErrorKind::Unsupported, "the server declined the subscription");
        self.settle_stream(peer, id, Acceptance::Refused(refusal));
        peer.close_stream(id);
    }

    /// The request that [`begin`](Self::begin) sent has its reply, or has failed.
    pub(in crate::mcp) fn ended(&self, peer: &Peer, id: RequestId, fault: Option<Fault>) {
        // A server that is stopped ends its streams on the way out, which is no failure of theirs.
        if peer.is_gone() {
            return;
        }
        let modern = self.is_modern(peer);
        let acceptance = match fault {
            None if modern => Acceptance::Broke(Fault::lost("the server ended the subscription")),
            None => Acceptance::Accepted,
            Some(fault) => match fault.rpc().map(|error| error.code) {
                // Only if modern: legacy servers also give this code for a resource that does not exist.
                Some(RpcError::INTERNAL_ERROR) if modern => Acceptance::Broke(fault),
                // An error that comes with a 429 invites another try.
                Some(_) if fault.retry().is_none() => Acceptance::Refused(fault),
                _ => Acceptance::Broke(fault),
            },
        };
        self.settle_stream(peer, id, acceptance);
    }

    pub(in crate::mcp) fn cancelled(&self, peer: &Peer, id: RequestId) {
        if self.is_modern(peer) {
            self.ended(peer, id, None);
        }
    }

    /// Tells of a gap. A subscription that is not live does so itself, when it is accepted.
    pub(in crate::mcp) fn missed(&self, peer: &Peer) {
        let state = self.state.lock();
        for topic in state.confirmed() {
            if matches!(state.status(peer.epoch(), topic), Some(Live)) {
                peer.publish(state::missed(topic));
            }
        }
    }

    fn is_modern(&self, peer: &Peer) -> bool {
        self.negotiated(peer.epoch()).is_some_and(|negotiated| negotiated.info.era == Era::Modern)
    }

    fn settle_stream(&self, peer: &Peer, id: RequestId, acceptance: Acceptance) {
        let mut state = self.state.lock();
        if let Some(topic) = state.topic_of(peer.epoch(), id) {
            self.settle(state, peer, &topic, acceptance);
        }
    }

    pub(super) fn settle(
        &self,
        mut state: MutexGuard<'_, SubscriptionState>,
        peer: &Peer,
        topic: &Topic,
        acceptance: Acceptance,
    ) {
        // Under the lock, so that events come in the order of the changes.
        if let Some(event) = state.settle(peer.epoch(), topic, acceptance) {
            peer.publish(event);
        }
        if state.server(peer.epoch()).is_some_and(|server| server.retries().next().is_some()) {
            self.request_upkeep(state);
        } else {
            drop(state);
            peer.wake();
        }
    }
}
