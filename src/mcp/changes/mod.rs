//! Keeps a server reporting changes: to users' subscriptions, and to the lists that are remembered.
//!
//! Each topic has a request of its own, sent through a [`Mirror`] and never waited for under its
//! gate: `subscriptions/listen` in the modern era, `resources/subscribe` in the legacy one. This
//! file has what calls and handshakes do, and [`news`] what the server's messages do. What no call
//! is there to do falls to the [`keeper`]. The book's lock is taken inside the connection's, so a
//! `Peer` may only publish while it is held.

mod book;
mod keeper;
mod news;

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::session::{Session, grace, request_if_possible};
use super::{Era, Topic};
use crate::error::Fault;
use crate::protocol::{Attempt, Mirror, RequestId};
use crate::wire::Request;
use book::{Book, Server, Status, Verdict};

#[derive(Default)]
pub(super) struct Changes {
    book: Mutex<Book>,
    mirror: Mirror<Topic, u64>,
}

/// Whether the server says that it reports changes to `topic`.
pub(super) fn require(session: &Session, topic: &Topic) -> Result<(), Fault> {
    let flag = if matches!(topic, Topic::Resource(_)) { "subscribe" } else { "listChanged" };
    session.require(&format!("{}.{flag}", topic.capability()))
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

/// The request that subscribes, or the verdict if there is none to send.
fn opening_request(session: &Session, topic: &Topic) -> Result<Request, Verdict> {
    require(session, topic).map_err(Verdict::Refused)?;
    let (envelope, (member, value)) = (&session.envelope, filter(topic));
    match (session.info.era, topic) {
        (Era::Modern, _) => Ok(envelope
            .request("subscriptions/listen")
            .param("notifications", json!({ member: value }))),
        (Era::Legacy, Topic::Resource(uri)) => {
            Ok(envelope.request("resources/subscribe").param("uri", uri))
        }
        // It reports changes to its lists unasked.
        (Era::Legacy, _) => Err(Verdict::Accepted),
    }
}

impl Changes {
    /// Counts one more guard.
    pub(super) fn hold(&self, topic: &Topic) {
        let mut book = self.book.lock();
        self.want(&mut book, topic).guards += 1;
    }

    /// Counts one guard less.
    pub(super) fn release(self: &Arc<Self>, topic: &Topic) {
        let mut book = self.book.lock();
        let Some(interest) = book.interests.get_mut(topic) else { return };
        interest.guards -= 1;
        interest.promised &= interest.guards > 0;
        if interest.guards == 0 && !interest.watched {
            book.interests.remove(topic);
            self.mirror.set(topic.clone(), None);
            self.alert_keeper(book);
        }
    }

    /// Waits until this server has accepted a topic that is held.
    pub(super) fn establish(
        self: &Arc<Self>,
        attempt: &mut Attempt<'_>,
        topic: &Topic,
    ) -> Result<(), Fault> {
        let epoch = attempt.epoch();
        attempt.assume_effect();
        {
            let mut book = self.book.lock();
            if book.stream(epoch, topic).is_some_and(|it| matches!(it.status, Status::Down { .. }))
            {
                self.renew(&mut book, topic);
            }
        }
        loop {
            self.sync(attempt)?;
            attempt
                .pause_unless(attempt.deadline(), || !self.book.lock().is_opening(epoch, topic))?;
            let mut book = self.book.lock();
            match book.stream(epoch, topic).map(|stream| stream.status.clone()) {
                Some(Status::Live) => {
                    self.want(&mut book, topic).promised = true;
                    return Ok(());
                }
                Some(Status::Down { cause, answered, .. }) => {
                    if answered {
                        attempt.answered_through_mirror()
                    } else {
                        attempt.assume_effect()
                    }
                    return Err(cause);
                }
                // The keeper has begun another try, or the server is gone.
                Some(Status::Opening) | None => {}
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
            let mut book = self.book.lock();
            let reports = book.server(epoch).is_some_and(|Server { session, .. }| {
                session.info.era == Era::Modern && require(session, &topic).is_ok()
            });
            if !reports {
                return Ok(None);
            }
            self.want(&mut book, &topic).watched = true;
            book.stream(epoch, &topic).is_some()
        };
        if !is_open {
            self.sync(attempt)?;
        }
        let opened = self.book.lock().stream(epoch, &topic).map(|stream| stream.opened);
        let until = opened.unwrap_or_else(Instant::now) + grace(attempt);
        attempt.pause_unless(until, || !self.book.lock().is_opening(epoch, &topic))?;
        Ok(self.live_stream(epoch, &topic))
    }

    /// Has each server that starts from now on report changes to a list, if it can.
    pub(super) fn watch_from_start(&self, topic: &Topic) {
        self.want(&mut self.book.lock(), topic).watched = true;
    }

    /// Sends all that is wanted to a new server. What it refuses fails no start.
    pub(super) fn restore(
        self: &Arc<Self>,
        attempt: &mut Attempt<'_>,
        session: Arc<Session>,
    ) -> Result<(), Fault> {
        let (epoch, peer) = (attempt.epoch(), attempt.peer());
        self.book.lock().server = Some(Server::new(peer.clone(), session));
        self.sync(attempt)?;
        let unanswered = || {
            let mut book = self.book.lock();
            let promised = book.interests.iter().filter(|(_, interest)| interest.promised);
            let mut topics: Vec<Topic> = promised.map(|(topic, _)| topic.clone()).collect();
            topics.retain(|topic| book.is_opening(epoch, topic));
            (topics, book)
        };
        attempt.pause_unless(Instant::now() + grace(attempt), || unanswered().0.is_empty())?;
        let (topics, _book) = unanswered();
        for topic in topics {
            peer.publish(book::lost(&topic, "the new server has not accepted it yet"));
        }
        Ok(())
    }

    pub(super) fn live_stream(&self, epoch: u64, topic: &Topic) -> Option<RequestId> {
        let mut book = self.book.lock();
        book.stream(epoch, topic).filter(|it| matches!(it.status, Status::Live))?.id
    }

    pub(super) fn is_live(&self, topic: &Topic) -> bool {
        let peer = self.book.lock().server.as_ref().and_then(|server| {
            matches!(server.streams.get(topic)?.status, Status::Live).then(|| server.peer.clone())
        });
        peer.is_some_and(|peer| !peer.is_gone())
    }

    fn want<'a>(&self, book: &'a mut Book, topic: &Topic) -> &'a mut book::Interest {
        if !book.interests.contains_key(topic) {
            self.renew(book, topic);
        }
        book.interests.entry(topic.clone()).or_default()
    }

    /// Has the next `sync` send the topic afresh.
    fn renew(&self, book: &mut Book, topic: &Topic) {
        book.serial += 1;
        self.mirror.set(topic.clone(), Some(book.serial));
    }

    fn sync(self: &Arc<Self>, attempt: &mut Attempt<'_>) -> Result<(), Fault> {
        self.mirror.sync(attempt, |attempt, topic, _, wanted| {
            let Some(session) = self.session(attempt.epoch()) else { return Ok(()) };
            match wanted {
                Some(_) => self.begin(attempt, &session, topic),
                None => self.end(attempt, &session, topic),
            }
        })
    }

    fn begin(
        self: &Arc<Self>,
        attempt: &mut Attempt<'_>,
        session: &Session,
        topic: &Topic,
    ) -> Result<(), Fault> {
        let (peer, request) = (attempt.peer(), opening_request(session, topic));
        let id = request.is_ok().then(|| attempt.next_id());
        // Before the write, since the answer may come before the write returns.
        let old = self.book.lock().server(peer.epoch()).and_then(|server| server.open(topic, id));
        old.inspect(|old| peer.close_stream(*old));
        let verdict = match request.map(|request| attempt.open_stream(&request)) {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(fault)) => Verdict::Broke(fault),
            Err(verdict) => verdict,
        };
        self.judge(self.book.lock(), &peer, topic, verdict);
        // Only the end of the call or of the connection stops the other topics.
        attempt.check()
    }

    fn end(
        &self,
        attempt: &mut Attempt<'_>,
        session: &Session,
        topic: &Topic,
    ) -> Result<(), Fault> {
        let peer = attempt.peer();
        let old = self.book.lock().server(peer.epoch()).and_then(|it| it.streams.remove(topic)?.id);
        old.inspect(|old| peer.close_stream(*old));
        match (session.info.era, topic) {
            // Waited for, so that the next subscription to this URI cannot overtake it.
            (Era::Legacy, Topic::Resource(uri)) if require(session, topic).is_ok() => {
                let request = session.envelope.request("resources/unsubscribe").param("uri", uri);
                request_if_possible(attempt, &request)
            }
            _ => Ok(()),
        }
    }

    fn session(&self, epoch: u64) -> Option<Arc<Session>> {
        Some(self.book.lock().server(epoch)?.session.clone())
    }
}
