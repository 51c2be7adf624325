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
use crate::mcp::negotiated::Negotiated;
use crate::protocol::{Peer, RequestId};
use StreamStatus::{Down, Live, Opening};

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// A stream that lasted this long was not part of a run of failures.
const STABLE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct SubscriptionState {
    pub(super) interests: HashMap<Topic, Interest>,
    /// The last value given to the mirror. Giving a topic a new value makes the mirror resend it.
    pub(super) serial: u64,
    pub(super) server: Option<ServerState>,
}

#[derive(Default)]
pub(super) struct Interest {
    pub(super) guards: usize,
    /// Whether a remembered list depends on it.
    pub(super) watched: bool,
    /// Whether a user has been told that it is live, and so must hear of gaps.
    pub(super) confirmed: bool,
}

pub(super) struct ServerState {
    pub(super) peer: Peer,
    pub(super) negotiated: Arc<Negotiated>,
    pub(super) streams: HashMap<Topic, TopicStream>,
    /// Whether the upkeep thread is running.
    pub(super) has_thread: bool,
    /// Whether something has changed since the upkeep thread last looked.
    pub(super) has_changed: bool,
}

pub(super) struct TopicStream {
    /// `None` if there was nothing to send.
    pub(super) id: Option<RequestId>,
    pub(super) opened: Instant,
    pub(super) status: StreamStatus,
    failures: u32,
}

#[derive(Clone)]
pub(super) enum StreamStatus {
    Opening,
    Live,
    Down { cause: Fault, answered: bool, retry_at: Option<Instant> },
}

/// What a server made of a subscription.
pub(super) enum Acceptance {
    Accepted,
    /// Another try may work.
    Broke(Fault),
    Refused(Fault),
}

impl ServerState {
    pub(super) fn new(peer: Peer, negotiated: Arc<Negotiated>) -> Self {
        Self { peer, negotiated, streams: HashMap::new(), has_thread: false, has_changed: false }
    }

    /// Returns the id of the stream that this replaces.
    pub(super) fn open(&mut self, topic: &Topic, id: Option<RequestId>) -> Option<RequestId> {
        let failures = self.streams.get(topic).map_or(0, |stream| stream.failures);
        let stream = TopicStream { id, opened: Instant::now(), status: Opening, failures };
        self.streams.insert(topic.clone(), stream)?.id
    }

    /// Each broken stream, with the time for its next try.
    pub(super) fn retries(&self) -> impl Iterator<Item = (&Topic, Instant)> {
        self.streams.iter().filter_map(|(topic, stream)| match stream.status {
            Down { retry_at, .. } => Some((topic, retry_at?)),
            _ => None,
        })
    }
}

impl SubscriptionState {
    pub(super) fn server(&mut self, epoch: u64) -> Option<&mut ServerState> {
        self.server.as_mut().filter(|server| server.peer.epoch() == epoch)
    }

    pub(super) fn stream(&self, epoch: u64, topic: &Topic) -> Option<&TopicStream> {
        self.server.as_ref().filter(|server| server.peer.epoch() == epoch)?.streams.get(topic)
    }

    pub(super) fn status(&self, epoch: u64, topic: &Topic) -> Option<&StreamStatus> {
        Some(&self.stream(epoch, topic)?.status)
    }

    pub(super) fn is_opening(&self, epoch: u64, topic: &Topic) -> bool {
        matches!(self.status(epoch, topic), Some(Opening))
    }

    pub(super) fn confirmed(&self) -> impl Iterator<Item = &Topic> {
        self.interests.iter().filter(|(_, interest)| interest.confirmed).map(|(topic, _)| topic)
    }

    pub(super) fn topic_of(&mut self, epoch: u64, id: RequestId) -> Option<Topic> {
        let mut streams = self.server(epoch)?.streams.iter();
        Some(streams.find(|(_, stream)| stream.id == Some(id))?.0.clone())
    }

    /// Returns what the user must hear of it.
    pub(super) fn settle(
        &mut self,
        epoch: u64,
        topic: &Topic,
        acceptance: Acceptance,
    ) -> Option<Event> {
        let confirmed = self.interests.get(topic).is_some_and(|interest| interest.confirmed);
        let stream = self.server(epoch)?.streams.get_mut(topic)?;
        let was_live = matches!(stream.status, Live);
        let (cause, is_transient) = match (acceptance, &stream.status) {
            (_, Down { .. }) | (Acceptance::Accepted, Live) => {
                return None;
            }
            (Acceptance::Accepted, Opening) => {
                stream.status = Live;
                return confirmed.then(|| missed(topic));
            }
            (Acceptance::Broke(cause), _) => (cause, true),
            (Acceptance::Refused(cause), _) => (cause, was_live),
        };
        let is_reported = was_live || !is_transient || stream.failures == 0;
        if was_live && stream.opened.elapsed() >= STABLE {
            stream.failures = 0;
        }
        let backoff = FIRST_RETRY.saturating_mul(2_u32.saturating_pow(stream.failures));
        let pause = backoff.max(cause.retry().unwrap_or_default()).min(LONGEST_RETRY);
        stream.failures = stream.failures.saturating_add(1);
        let event = (confirmed && is_reported).then(|| lost(topic, &cause.message()));
        stream.status = Down {
            answered: !is_transient || cause.rpc().is_some(),
            retry_at: is_transient.then(|| Instant::now() + pause),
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
