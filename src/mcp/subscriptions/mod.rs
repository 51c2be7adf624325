//! Keeps a server reporting changes: to users' subscriptions, and to the lists that are remembered.
//!
//! Each topic has a request of its own: `subscriptions/listen` in the modern era, and
//! `resources/subscribe` in the legacy one. It is sent through a [`Mirror`], and its answer is
//! awaited only after the mirror's gate is released. This file has what calls and handshakes do,
//! [`inbound`] what the server's messages do, and [`reopen`] what happens between calls.
//!
//! Waits lock the state while they hold the connection's lock. To keep that order, the only method
//! of `Peer` that may be called with the state locked is `publish`.

mod handle;
mod inbound;
mod reopen;
mod state;

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Era;
use super::negotiated::{Negotiated, optional_timeout, request_if_possible};
use crate::error::Fault;
use crate::protocol::{Attempt, Mirror, RequestId};
use crate::wire::Request;
pub use handle::{Subscription, Topic};
use state::StreamStatus::{Down, Live, Opening};
use state::{Acceptance, ServerState, SubscriptionState};

#[derive(Clone, Default)]
pub(super) struct Subscriber {
    state: Arc<Mutex<SubscriptionState>>,
    mirror: Arc<Mirror<Topic, u64>>,
}

/// Whether the server says that it reports changes to `topic`.
fn require(server: &Negotiated, topic: &Topic) -> Result<(), Fault> {
    let flag = if matches!(topic, Topic::Resource(_)) { "subscribe" } else { "listChanged" };
    server.require(&format!("{}.{flag}", topic.capability()))
}

/// The member of a `subscriptions/listen` filter that asks for `topic`.
fn filter(topic: &Topic) -> (&'static str, Value) {
    match topic {
        Topic::Tools => ("toolsListChanged", true.into()),
        Topic::Prompts => ("promptsListChanged", true.into()),
        Topic::Resources => ("resourcesListChanged", true.into()),
        Topic::Resource(uri) => ("resourceSubscriptions", json!([uri])),
    }
}

/// The request that subscribes, or the outcome if there is none to send.
fn opening_request(server: &Negotiated, topic: &Topic) -> Result<Request, Acceptance> {
    require(server, topic).map_err(Acceptance::Refused)?;
    let (metadata, (member, value)) = (&server.metadata, filter(topic));
    match (server.info.era, topic) {
        (Era::Modern, _) => Ok(metadata
            .request("subscriptions/listen")
            .param("notifications", json!({ member: value }))),
        (Era::Legacy, Topic::Resource(uri)) => {
            Ok(metadata.request("resources/subscribe").param("uri", uri))
        }
        // It reports changes to its lists unasked.
        (Era::Legacy, _) => Err(Acceptance::Accepted),
    }
}

impl Subscriber {
    /// Counts one more guard.
    fn hold(&self, topic: &Topic) {
        self.want(&mut self.state.lock(), topic).guards += 1;
    }

    /// Counts one guard less.
    fn release(&self, topic: &Topic) {
        let mut state = self.state.lock();
        let Some(interest) = state.interests.get_mut(topic) else { return };
        interest.guards -= 1;
        interest.confirmed &= interest.guards > 0;
        if interest.guards == 0 && !interest.watched {
            state.interests.remove(topic);
            self.mirror.set(topic.clone(), None);
            self.request_upkeep(state);
        }
    }

    /// Waits until this server has accepted a topic that is held.
    fn establish(&self, attempt: &mut Attempt<'_>, topic: &Topic) -> Result<(), Fault> {
        let epoch = attempt.epoch();
        attempt.assume_effect();
        {
            let mut state = self.state.lock();
            if matches!(state.status(epoch, topic), Some(Down { .. })) {
                self.renew(&mut state, topic);
            }
        }
        loop {
            self.sync(attempt)?;
            attempt
                .pause_unless(attempt.deadline(), || !self.state.lock().is_opening(epoch, topic))?;
            let mut state = self.state.lock();
            match state.status(epoch, topic).cloned() {
                Some(Live) => {
                    self.want(&mut state, topic).confirmed = true;
                    return Ok(());
                }
                Some(Down { cause, answered, .. }) => {
                    if answered {
                        attempt.answered_through_mirror();
                    }
                    return Err(cause);
                }
                // The upkeep thread has begun another try, or the server is gone.
                Some(Opening) | None => {}
            }
        }
    }

    /// Has a modern server report changes to a list, without keeping it up for that. Returns the
    /// stream that does so. A server that refuses or is slow to accept is no error.
    pub(super) fn watch(
        &self,
        attempt: &mut Attempt<'_>,
        topic: Topic,
    ) -> Result<Option<RequestId>, Fault> {
        let epoch = attempt.epoch();
        let reports = |server: Arc<Negotiated>| {
            server.info.era == Era::Modern && require(&server, &topic).is_ok()
        };
        if !self.negotiated(epoch).is_some_and(reports) {
            return Ok(None);
        }
        self.watch_from_start(&topic);
        if self.state.lock().stream(epoch, &topic).is_none() {
            self.sync(attempt)?;
        }
        let opened = self.state.lock().stream(epoch, &topic).map(|stream| stream.opened);
        let until = opened.unwrap_or_else(Instant::now) + optional_timeout(attempt);
        attempt.pause_unless(until, || !self.state.lock().is_opening(epoch, &topic))?;
        Ok(self.live_stream(epoch, &topic))
    }

    /// Has each server that starts from now on report changes to a list, if it can.
    pub(super) fn watch_from_start(&self, topic: &Topic) {
        self.want(&mut self.state.lock(), topic).watched = true;
    }

    /// Sends all that is wanted to a new server. What it refuses fails no start.
    pub(super) fn restore(
        &self,
        attempt: &mut Attempt<'_>,
        server: Arc<Negotiated>,
    ) -> Result<(), Fault> {
        let (epoch, peer) = (attempt.epoch(), attempt.peer());
        self.state.lock().server = Some(ServerState::new(peer.clone(), server));
        self.sync(attempt)?;
        let until = Instant::now() + optional_timeout(attempt);
        attempt.pause_unless(until, || {
            let state = self.state.lock();
            !state.confirmed().any(|topic| state.is_opening(epoch, topic))
        })?;
        let state = self.state.lock();
        for topic in state.confirmed().filter(|topic| state.is_opening(epoch, topic)) {
            peer.publish(state::lost(topic, "the new server has not accepted it yet"));
        }
        Ok(())
    }

    pub(super) fn live_stream(&self, epoch: u64, topic: &Topic) -> Option<RequestId> {
        self.state.lock().stream(epoch, topic).filter(|it| matches!(it.status, Live))?.id
    }

    fn is_live(&self, topic: &Topic) -> bool {
        let peer = self.state.lock().server.as_ref().and_then(|server| {
            matches!(server.streams.get(topic)?.status, Live).then(|| server.peer.clone())
        });
        peer.is_some_and(|peer| !peer.is_gone())
    }

    fn want<'a>(&self, state: &'a mut SubscriptionState, topic: &Topic) -> &'a mut state::Interest {
        if !state.interests.contains_key(topic) {
            self.renew(state, topic);
        }
        state.interests.entry(topic.clone()).or_default()
    }

    /// Has the next `sync` send the topic afresh.
    fn renew(&self, state: &mut SubscriptionState, topic: &Topic) {
        state.serial += 1;
        self.mirror.set(topic.clone(), Some(state.serial));
    }

    fn sync(&self, attempt: &mut Attempt<'_>) -> Result<(), Fault> {
        self.mirror.sync(attempt, |attempt, topic, _, wanted| match wanted {
            Some(_) => self.begin(attempt, topic),
            None => self.end(attempt, topic),
        })
    }

    fn begin(&self, attempt: &mut Attempt<'_>, topic: &Topic) -> Result<(), Fault> {
        let Some(server) = self.negotiated(attempt.epoch()) else { return Ok(()) };
        let (peer, request) = (attempt.peer(), opening_request(&server, topic));
        let id = request.is_ok().then(|| attempt.next_id());
        // Before the write, since the answer may come before the write returns.
        let old = self.state.lock().server(peer.epoch()).and_then(|server| server.open(topic, id));
        old.inspect(|old| peer.close_stream(*old));
        let acceptance = match request.map(|request| attempt.open_stream(&request)) {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(fault)) => Acceptance::Broke(fault),
            Err(acceptance) => acceptance,
        };
        self.settle(self.state.lock(), &peer, topic, acceptance);
        // One topic's failure must not stop the others, unless the call or the connection has ended.
        attempt.check()
    }

    fn end(&self, attempt: &mut Attempt<'_>, topic: &Topic) -> Result<(), Fault> {
        let Some(server) = self.negotiated(attempt.epoch()) else { return Ok(()) };
        let peer = attempt.peer();
        let old =
            self.state.lock().server(peer.epoch()).and_then(|it| it.streams.remove(topic)?.id);
        old.inspect(|old| peer.close_stream(*old));
        match (server.info.era, topic) {
            // Waited for, so that the next subscription to this URI cannot overtake it.
            (Era::Legacy, Topic::Resource(uri)) if require(&server, topic).is_ok() => {
                let request = server.metadata.request("resources/unsubscribe").param("uri", uri);
                request_if_possible(attempt, &request)
            }
            _ => Ok(()),
        }
    }

    fn negotiated(&self, epoch: u64) -> Option<Arc<Negotiated>> {
        Some(self.state.lock().server(epoch)?.negotiated.clone())
    }
}
