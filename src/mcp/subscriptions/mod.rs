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
use state::{Acceptance, ServerState, StreamStatus, SubscriptionState};

#[derive(Default)]
pub(super) struct Subscriber {
    state: Mutex<SubscriptionState>,
    mirror: Mirror<Topic, u64>,
}

/// Whether the server says that it reports changes to `topic`.
fn require(negotiated: &Negotiated, topic: &Topic) -> Result<(), Fault> {
    let flag = if matches!(topic, Topic::Resource(_)) { "subscribe" } else { "listChanged" };
    negotiated.require(&format!("{}.{flag}", topic.capability()))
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
fn opening_request(negotiated: &Negotiated, topic: &Topic) -> Result<Request, Acceptance> {
    require(negotiated, topic).map_err(Acceptance::Refused)?;
    let (metadata, (member, value)) = (&negotiated.metadata, filter(topic));
    match (negotiated.info.era, topic) {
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
        let mut state = self.state.lock();
        self.want(&mut state, topic).guards += 1;
    }

    /// Counts one guard less.
    fn release(self: &Arc<Self>, topic: &Topic) {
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
    fn establish(self: &Arc<Self>, attempt: &mut Attempt<'_>, topic: &Topic) -> Result<(), Fault> {
        let epoch = attempt.epoch();
        attempt.assume_effect();
        {
            let mut state = self.state.lock();
            if state
                .stream(epoch, topic)
                .is_some_and(|it| matches!(it.status, StreamStatus::Down { .. }))
            {
                self.renew(&mut state, topic);
            }
        }
        loop {
            self.sync(attempt)?;
            attempt
                .pause_unless(attempt.deadline(), || !self.state.lock().is_opening(epoch, topic))?;
            let mut state = self.state.lock();
            match state.stream(epoch, topic).map(|stream| stream.status.clone()) {
                Some(StreamStatus::Live) => {
                    self.want(&mut state, topic).confirmed = true;
                    return Ok(());
                }
                Some(StreamStatus::Down { cause, answered, .. }) => {
                    if answered {
                        attempt.answered_through_mirror();
                    }
                    return Err(cause);
                }
                // The upkeep thread has begun another try, or the server is gone.
                Some(StreamStatus::Opening) | None => {}
            }
        }
    }

    /// Has a modern server report changes to a list, without keeping it up for that. Returns the
    /// stream that does so. A server that refuses or is slow to accept is no error.
    pub(super) fn watch(
        self: &Arc<Self>,
        attempt: &mut Attempt<'_>,
        topic: Topic,
    ) -> Result<Option<RequestId>, Fault> {
        let epoch = attempt.epoch();
        let is_open = {
            let mut state = self.state.lock();
            let reports = state.server(epoch).is_some_and(|ServerState { negotiated, .. }| {
                negotiated.info.era == Era::Modern && require(negotiated, &topic).is_ok()
            });
            if !reports {
                return Ok(None);
            }
            self.want(&mut state, &topic).watched = true;
            state.stream(epoch, &topic).is_some()
        };
        if !is_open {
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
        self: &Arc<Self>,
        attempt: &mut Attempt<'_>,
        negotiated: Arc<Negotiated>,
    ) -> Result<(), Fault> {
        let (epoch, peer) = (attempt.epoch(), attempt.peer());
        self.state.lock().server = Some(ServerState::new(peer.clone(), negotiated));
        self.sync(attempt)?;
        let unanswered = || {
            let mut state = self.state.lock();
            let confirmed = state.interests.iter().filter(|(_, interest)| interest.confirmed);
            let mut topics: Vec<Topic> = confirmed.map(|(topic, _)| topic.clone()).collect();
            topics.retain(|topic| state.is_opening(epoch, topic));
            (topics, state)
        };
        attempt.pause_unless(Instant::now() + optional_timeout(attempt), || {
            unanswered().0.is_empty()
        })?;
        let (topics, _state) = unanswered();
        for topic in topics {
            peer.publish(state::lost(&topic, "the new server has not accepted it yet"));
        }
        Ok(())
    }

    pub(super) fn live_stream(&self, epoch: u64, topic: &Topic) -> Option<RequestId> {
        let mut state = self.state.lock();
        state.stream(epoch, topic).filter(|it| matches!(it.status, StreamStatus::Live))?.id
    }

    fn is_live(&self, topic: &Topic) -> bool {
        let peer = self.state.lock().server.as_ref().and_then(|server| {
            matches!(server.streams.get(topic)?.status, StreamStatus::Live)
                .then(|| server.peer.clone())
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

    fn sync(self: &Arc<Self>, attempt: &mut Attempt<'_>) -> Result<(), Fault> {
        self.mirror.sync(attempt, |attempt, topic, _, wanted| {
            let Some(negotiated) = self.negotiated(attempt.epoch()) else { return Ok(()) };
            match wanted {
                Some(_) => self.begin(attempt, &negotiated, topic),
                None => self.end(attempt, &negotiated, topic),
            }
        })
    }

    fn begin(
        self: &Arc<Self>,
        attempt: &mut Attempt<'_>,
        negotiated: &Negotiated,
        topic: &Topic,
    ) -> Result<(), Fault> {
        let (peer, request) = (attempt.peer(), opening_request(negotiated, topic));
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

    fn end(
        &self,
        attempt: &mut Attempt<'_>,
        negotiated: &Negotiated,
        topic: &Topic,
    ) -> Result<(), Fault> {
        let peer = attempt.peer();
        let old =
            self.state.lock().server(peer.epoch()).and_then(|it| it.streams.remove(topic)?.id);
        old.inspect(|old| peer.close_stream(*old));
        match (negotiated.info.era, topic) {
            // Waited for, so that the next subscription to this URI cannot overtake it.
            (Era::Legacy, Topic::Resource(uri)) if require(negotiated, topic).is_ok() => {
                let request =
                    negotiated.metadata.request("resources/unsubscribe").param("uri", uri);
                request_if_possible(attempt, &request)
            }
            _ => Ok(()),
        }
    }

    fn negotiated(&self, epoch: u64) -> Option<Arc<Negotiated>> {
        Some(self.state.lock().server(epoch)?.negotiated.clone())
    }
}
