//! What the server's messages do to the subscriptions.

use std::sync::Arc;

use parking_lot::MutexGuard;
use serde_json::Value;

use super::book::{self, Book, Status, Verdict};
use super::{Changes, filter};
use crate::error::{ErrorKind, Fault, RpcError};
use crate::mcp::{Era, Topic};
use crate::protocol::{Peer, RequestId};

impl Changes {
    pub(in crate::mcp) fn acknowledged(
        self: &Arc<Self>,
        peer: &Peer,
        id: RequestId,
        honoured: &Value,
    ) {
        let Some(topic) = self.book.lock().topic_of(peer.epoch(), id) else { return };
        // A server may spell the URI in its own way.
        let honoured = &honoured[filter(&topic).0];
        if *honoured == true || honoured.get(0).is_some() {
            return self.judge_stream(peer, id, Verdict::Accepted);
        }
        let refusal = Fault::new(ErrorKind::Unsupported, "the server declined the subscription");
        self.judge_stream(peer, id, Verdict::Refused(refusal));
        peer.close_stream(id);
    }

    /// The request that [`begin`](Self::begin) sent has its reply, or has failed.
    pub(in crate::mcp) fn ended(
        self: &Arc<Self>,
        peer: &Peer,
        id: RequestId,
        fault: Option<Fault>,
    ) {
        // A server that is stopped ends its streams on the way out, which is no news.
        if peer.is_gone() {
            return;
        }
        let modern = self.is_modern(peer);
        let verdict = match fault {
            None if modern => Verdict::Broke(Fault::lost("the server ended the subscription")),
            None => Verdict::Accepted,
            Some(fault) => match fault.rpc().map(|error| error.code) {
                // Legacy servers also use this code for a resource that does not exist.
                Some(RpcError::INTERNAL_ERROR) if modern => Verdict::Broke(fault),
                // An error that comes with a 429 invites another try.
                Some(_) if fault.retry().is_none() => Verdict::Refused(fault),
                _ => Verdict::Broke(fault),
            },
        };
        self.judge_stream(peer, id, verdict);
    }

    pub(in crate::mcp) fn torn_down(self: &Arc<Self>, peer: &Peer, id: RequestId) {
        if self.is_modern(peer) {
            self.ended(peer, id, None);
        }
    }

    /// Tells of a gap. A subscription that is not live does so itself, when it is accepted.
    pub(in crate::mcp) fn missed(&self, peer: &Peer) {
        let book = self.book.lock();
        let server = book.server.iter().filter(|server| server.peer.epoch() == peer.epoch());
        for (topic, stream) in server.flat_map(|server| &server.streams) {
            if matches!(stream.status, Status::Live) && book.is_promised(topic) {
                peer.publish(book::missed(topic));
            }
        }
    }

    fn is_modern(&self, peer: &Peer) -> bool {
        self.session(peer.epoch()).is_some_and(|session| session.info.era == Era::Modern)
    }

    fn judge_stream(self: &Arc<Self>, peer: &Peer, id: RequestId, verdict: Verdict) {
        let mut book = self.book.lock();
        if let Some(topic) = book.topic_of(peer.epoch(), id) {
            self.judge(book, peer, &topic, verdict);
        }
    }

    pub(super) fn judge(
        self: &Arc<Self>,
        mut book: MutexGuard<'_, Book>,
        peer: &Peer,
        topic: &Topic,
        verdict: Verdict,
    ) {
        // Under the lock, so that events come in the order of the changes.
        if let Some(event) = book.judge(peer.epoch(), topic, verdict) {
            peer.publish(event);
        }
        if book.server(peer.epoch()).is_some_and(|server| server.retries().next().is_some()) {
            self.alert_keeper(book);
        } else {
            drop(book);
            peer.wake();
        }
    }
}
