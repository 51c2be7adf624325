//! What is wanted, and how each subscription stands on the current server. There is no I/O here.
//!
//! ```text
//! Opening ── accepted ──▶ Live ── its stream ends ──▶ Down, with a time for the next try
//!    └────── refused ───▶ Down, until the next server or the next `subscribe`
//! ```

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::client::Event;
use crate::error::Fault;
use crate::mcp::Topic;
use crate::mcp::session::Session;
use crate::protocol::{Peer, RequestId};

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// A stream that lasted this long was not part of a run of failures.
const STABLE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Book {
    pub(super) interests: HashMap<Topic, Interest>,
    /// The last value given to the mirror. A new one has a topic sent afresh.
    pub(super) serial: u64,
    pub(super) server: Option<Server>,
}

#[derive(Default)]
pub(super) struct Interest {
    pub(super) guards: usize,
    /// Whether a remembered list depends on it.
    pub(super) watched: bool,
    /// Whether a user has been told that it is live, and so must hear of gaps.
    pub(super) promised: bool,
}

pub(super) struct Server {
    pub(super) peer: Peer,
    pub(super) session: Arc<Session>,
    pub(super) streams: HashMap<Topic, Stream>,
    pub(super) has_keeper: bool,
    /// Whether the keeper should look again.
    pub(super) has_news: bool,
}

pub(super) struct Stream {
    /// `None` if there was nothing to send.
    pub(super) id: Option<RequestId>,
    pub(super) opened: Instant,
    pub(super) status: Status,
    failures: u32,
}

#[derive(Clone)]
pub(super) enum Status {
    Opening,
    Live,
    Down { cause: Fault, answered: bool, retry_at: Option<Instant> },
}

/// What a server made of a subscription.
pub(super) enum Verdict {
    Accepted,
    /// Another try may work.
    Broke(Fault),
    Refused(Fault),
}

impl Server {
    pub(super) fn new(peer: Peer, session: Arc<Session>) -> Self {
        Self { peer, session, streams: HashMap::new(), has_keeper: false, has_news: false }
    }

    /// Returns the id of the stream that this replaces.
    pub(super) fn open(&mut self, topic: &Topic, id: Option<RequestId>) -> Option<RequestId> {
        let failures = self.streams.get(topic).map_or(0, |stream| stream.failures);
        let stream = Stream { id, opened: Instant::now(), status: Status::Opening, failures };
        self.streams.insert(topic.clone(), stream)?.id
    }

    /// Each broken stream, with the time for its next try.
    pub(super) fn retries(&self) -> impl Iterator<Item = (&Topic, Instant)> {
        self.streams.iter().filter_map(|(topic, stream)| match stream.status {
            Status::Down { retry_at, .. } => Some((topic, retry_at?)),
            _ => None,
        })
    }
}

impl Book {
    pub(super) fn server(&mut self, epoch: u64) -> Option<&mut Server> {
        self.server.as_mut().filter(|server| server.peer.epoch() == epoch)
    }

    pub(super) fn stream(&mut self, epoch: u64, topic: &Topic) -> Option<&Stream> {
        self.server(epoch)?.streams.get(topic)
    }

    pub(super) fn is_opening(&mut self, epoch: u64, topic: &Topic) -> bool {
        self.stream(epoch, topic).is_some_and(|stream| matches!(stream.status, Status::Opening))
    }

    pub(super) fn is_promised(&self, topic: &Topic) -> bool {
        self.interests.get(topic).is_some_and(|interest| interest.promised)
    }

    pub(super) fn topic_of(&mut self, epoch: u64, id: RequestId) -> Option<Topic> {
        let mut streams = self.server(epoch)?.streams.iter();
        Some(streams.find(|(_, stream)| stream.id == Some(id))?.0.clone())
    }

    /// Returns what the user must hear of it.
    pub(super) fn judge(&mut self, epoch: u64, topic: &Topic, verdict: Verdict) -> Option<Event> {
        let promised = self.is_promised(topic);
        let stream = self.server(epoch)?.streams.get_mut(topic)?;
        let was_live = matches!(stream.status, Status::Live);
        let (cause, passing) = match (verdict, &stream.status) {
            (_, Status::Down { .. }) | (Verdict::Accepted, Status::Live) => return None,
            (Verdict::Accepted, Status::Opening) => {
                stream.status = Status::Live;
                return promised.then(|| missed(topic));
            }
            (Verdict::Broke(cause), _) => (cause, true),
            (Verdict::Refused(cause), _) => (cause, was_live),
        };
        let is_news = was_live || !passing || stream.failures == 0;
        if was_live && stream.opened.elapsed() >= STABLE {
            stream.failures = 0;
        }
        let backoff = FIRST_RETRY.saturating_mul(2_u32.saturating_pow(stream.failures));
        let pause = backoff.max(cause.retry().unwrap_or_default()).min(LONGEST_RETRY);
        stream.failures = stream.failures.saturating_add(1);
        let event = (promised && is_news).then(|| lost(topic, &cause.message()));
        stream.status = Status::Down {
            answered: !passing || cause.rpc().is_some(),
            retry_at: passing.then(|| Instant::now() + pause),
            cause,
        };
        event
    }
}

pub(super) fn lost(topic: &Topic, cause: &str) -> Event {
    Event::SubscriptionLost { topic: topic.to_string(), cause: cause.to_owned() }
}

pub(super) fn missed(topic: &Topic) -> Event {
    Event::UpdatesMissed { topic: topic.to_string() }
}
