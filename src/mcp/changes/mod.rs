//! Keeps a server reporting changes: to users' subscriptions, and to the lists that are remembered.
//!
//! Each topic has a request of its own, sent through a [`Mirror`] and never waited for under its
//! gate: `subscriptions/listen` in the modern era, `resources/subscribe` in the legacy one. What
//! no call is there to do falls to the [`keeper`]. The book's lock is taken inside the
//! connection's, so a [`Peer`] may only publish while it is held.

mod book;
mod keeper;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::session::{Session, grace, request_if_possible};
use super::{Era, Topic};
use crate::error::{Delivery, ErrorKind, Fault, RpcError};
use crate::protocol::{Attempt, Mirror, Peer, RequestId};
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

/// What calls and handshakes do.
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
        attempt.note(Delivery::Unknown);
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
                    attempt.note(if answered { Delivery::Answered } else { Delivery::Unknown });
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
        book.stream(epoch, topic).filter(|it| matches!(it.status, Status::Live)).map(|it| it.id)
    }

    pub(super) fn is_live(&self, topic: &Topic) -> bool {
        let peer = self.book.lock().server.as_ref().map(|server| server.peer.clone());
        peer.is_some_and(|peer| self.live_stream(peer.epoch(), topic).is_some() && !peer.is_gone())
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
        self.mirror
            .sync(attempt, |attempt, topic, _, wanted| self.tell(attempt, topic, wanted.is_some()))
    }

    fn tell(
        self: &Arc<Self>,
        attempt: &mut Attempt<'_>,
        topic: &Topic,
        wanted: bool,
    ) -> Result<(), Fault> {
        let (peer, id) = (attempt.peer(), attempt.next_id());
        let (session, old) = {
            let mut book = self.book.lock();
            let Some(server) = book.server(peer.epoch()) else { return Ok(()) };
            let old = server.streams.get(topic).map(|stream| stream.id);
            // Before the write, since the answer may come before the write returns.
            if wanted {
                server.open(topic, id)
            } else {
                _ = server.streams.remove(topic)
            }
            (server.session.clone(), old)
        };
        old.inspect(|old| peer.close_stream(*old));

        let envelope = &session.envelope;
        let request = match (require(&session, topic), session.info.era, topic) {
            (Ok(()), Era::Legacy, Topic::Resource(uri)) if !wanted => {
                // Waited for, so that it cannot overtake the next subscription to this URI.
                let request = envelope.request("resources/unsubscribe").param("uri", uri);
                return request_if_possible(attempt, &request);
            }
            _ if !wanted => return Ok(()),
            (Ok(()), Era::Legacy, Topic::Resource(uri)) => {
                Ok(envelope.request("resources/subscribe").param("uri", uri))
            }
            // It reports changes to its lists unasked.
            (Ok(()), Era::Legacy, _) => Err(Verdict::Accepted),
            (Ok(()), Era::Modern, _) => {
                let (member, value) = filter(topic);
                Ok(envelope
                    .request("subscriptions/listen")
                    .param("notifications", json!({ member: value })))
            }
            (Err(undeclared), ..) => Err(Verdict::Refused(undeclared)),
        };
        match request.map(|request| attempt.open_stream(&request)) {
            Ok(Ok(_)) => {}
            Ok(Err(fault)) => {
                self.judge(&peer, id, Verdict::Broke(fault));
                attempt.pause(Duration::ZERO)?;
            }
            Err(verdict) => self.judge(&peer, id, verdict),
        }
        Ok(())
    }
}

/// What the server's messages do.
impl Changes {
    pub(super) fn acknowledged(self: &Arc<Self>, peer: &Peer, id: RequestId, honoured: &Value) {
        let Some(topic) = self.book.lock().topic_of(peer.epoch(), id) else { return };
        // A server may spell the URI in its own way.
        let honoured = &honoured[filter(&topic).0];
        if *honoured == true || honoured.get(0).is_some() {
            return self.judge(peer, id, Verdict::Accepted);
        }
        let refusal = Fault::new(ErrorKind::Unsupported, "the server declined the subscription");
        self.judge(peer, id, Verdict::Refused(refusal));
        peer.close_stream(id);
    }

    /// The request that [`tell`](Self::tell) sent has its reply, or has failed.
    pub(super) fn ended(self: &Arc<Self>, peer: &Peer, id: RequestId, fault: Option<Fault>) {
        let modern = self.is_modern(peer);
        let verdict = match fault {
            None if modern => Verdict::Broke(Fault::lost("the server ended the subscription")),
            None => Verdict::Accepted,
            Some(fault) => match fault.rpc().map(|error| error.code) {
                // Legacy servers also use this code for a resource that does not exist.
                Some(RpcError::INTERNAL_ERROR) if modern => Verdict::Broke(fault),
                Some(_) => Verdict::Refused(fault),
                None => Verdict::Broke(fault),
            },
        };
        self.judge(peer, id, verdict);
    }

    pub(super) fn torn_down(self: &Arc<Self>, peer: &Peer, id: RequestId) {
        if self.is_modern(peer) {
            self.ended(peer, id, None);
        }
    }

    fn is_modern(&self, peer: &Peer) -> bool {
        self.book.lock().server(peer.epoch()).is_some_and(|it| it.session.info.era == Era::Modern)
    }

    fn judge(self: &Arc<Self>, peer: &Peer, id: RequestId, verdict: Verdict) {
        let mut book = self.book.lock();
        // Under the lock, so that events come in the order of the changes.
        if let Some(event) = book.judge(peer.epoch(), id, verdict) {
            peer.publish(event);
        }
        if book.server(peer.epoch()).is_some_and(|server| server.retries().next().is_some()) {
            self.alert_keeper(book);
        } else {
            drop(book);
            peer.rouse();
        }
    }
}
