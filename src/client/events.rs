//! Events, counters and the log. This only watches, so it is outside the checked core.

use crossbeam_channel::{Receiver, Sender, TrySendError, bounded};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::error::{Delivery, Fault};
use crate::lifecycle::{State, Transition};
use crate::sync;

const BACKLOG: usize = 1024;

/// Something that happened to a client. As JSON, its variant is in the member `event`.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// The state changed.
    Transition(Transition),
    /// A call is about to be tried again.
    #[non_exhaustive]
    Retry {
        /// Which call.
        operation: String,
        /// `NotSent` if it has not run, or `Unknown` if this is a replay.
        delivery: Delivery,
        /// What ended the last attempt.
        cause: String,
    },
    /// The server sent a notification.
    #[non_exhaustive]
    Notification {
        /// What it is about.
        method: String,
        /// Its parameters, as JSON text.
        params: Option<Box<RawValue>>,
    },
    /// The server wrote a line to stderr.
    #[non_exhaustive]
    Stderr {
        /// The line, without its ending.
        line: String,
    },
    /// Something was left out: noise, an unexpected reply, or a message with no room in a queue.
    #[non_exhaustive]
    Skipped {
        /// What it was.
        what: String,
    },
    /// A subscription ended while its guard is held, and not because the server went away.
    #[non_exhaustive]
    SubscriptionLost {
        /// What it is a subscription to.
        topic: String,
        /// Why it ended, or was not restored.
        cause: String,
    },
    /// A subscription is live again after a gap. Read what it covers afresh.
    #[non_exhaustive]
    UpdatesMissed {
        /// What it is a subscription to.
        topic: String,
    },
    /// This subscriber's queue was full, so events after this one may be missing.
    Lagged,
}

/// Totals over a client's life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Counters {
    /// Servers spawned or connected to, with or without success.
    pub starts: u64,
    /// Servers that failed, while starting or running.
    pub faults: u64,
    /// Starts that followed such a failure.
    pub restarts: u64,
    /// Servers stopped for being idle.
    pub idle_stops: u64,
    /// Health probes.
    pub probes: u64,
    /// Calls that have ended, with or without success.
    pub calls: u64,
    /// Further attempts of calls that had not run.
    pub resends: u64,
    /// Further attempts of calls that may have run.
    pub replays: u64,
    /// Calls that failed as [`Delivery::NotSent`].
    pub not_sent: u64,
    /// Calls that failed as [`Delivery::Unknown`].
    pub unknown: u64,
    /// Calls that failed as [`Delivery::Answered`].
    pub answered_errors: u64,
    /// How often [`Event::Skipped`] happened.
    pub skipped: u64,
    /// Events for which a subscriber had no room.
    pub events_dropped: u64,
}

pub(super) struct Events {
    name: String,
    observers: Mutex<Observers>,
}

#[derive(Default)]
struct Observers {
    subscribers: Vec<Subscriber>,
    counters: Counters,
    closed: bool,
}

struct Subscriber {
    queue: Sender<Event>,
    /// Whether the last thing queued is `Lagged`.
    warned: bool,
}

impl Events {
    pub(super) fn new(name: String) -> Self {
        Self { name, observers: Mutex::default() }
    }

    pub(super) fn subscribe(&self) -> Receiver<Event> {
        let (queue, receiver) = bounded(BACKLOG);
        let mut observers = self.observers.lock();
        if !observers.closed {
            observers.subscribers.push(Subscriber { queue, warned: false });
        }
        receiver
    }

    /// Ends every subscriber's iteration.
    pub(super) fn close(&self) {
        let mut observers = self.observers.lock();
        observers.closed = true;
        observers.subscribers.clear();
    }

    pub(super) fn counters(&self) -> Counters {
        self.observers.lock().counters
    }

    pub(super) fn count(&self, add: impl FnOnce(&mut Counters)) {
        add(&mut self.observers.lock().counters);
    }

    /// Runs under the state lock, so it only queues. `log_transition` follows after unlocking.
    pub(super) fn transition(&self, transition: &Transition) {
        self.count(|counters| match transition.to {
            State::Recovering => counters.faults += 1,
            State::Starting => counters.restarts = counters.faults,
            State::ShuttingDown if transition.is_idle_stop => counters.idle_stops += 1,
            _ => {}
        });
        self.publish(|| Event::Transition(transition.clone()));
    }

    pub(super) fn log_transition(&self, Transition { from, to, epoch, cause, .. }: &Transition) {
        let level = if *to == State::Recovering { log::Level::Warn } else { log::Level::Info };
        self.log(level, format_args!("{from} -> {to} (epoch {epoch}): {cause}"));
    }

    pub(super) fn call_ended(&self, failure: Option<Delivery>) {
        self.count(|counters| {
            counters.calls += 1;
            match failure {
                Some(Delivery::NotSent) => counters.not_sent += 1,
                Some(Delivery::Unknown) => counters.unknown += 1,
                Some(Delivery::Answered) => counters.answered_errors += 1,
                None => {}
            }
        });
    }

    pub(super) fn retry(&self, operation: &str, delivery: Delivery, fault: &Fault) {
        self.count(|counters| match delivery {
            Delivery::NotSent => counters.resends += 1,
            _ => counters.replays += 1,
        });
        let cause = fault.message();
        self.log(log::Level::Info, format_args!("trying {operation} again ({delivery}): {cause}"));
        self.publish(|| Event::Retry { operation: operation.to_owned(), delivery, cause });
    }

    pub(super) fn notification(&self, method: &str, params: Option<&RawValue>) {
        self.publish(|| Event::Notification {
            method: method.to_owned(),
            params: params.map(ToOwned::to_owned),
        });
    }

    pub(super) fn stderr(&self, line: String) {
        self.log(log::Level::Debug, format_args!("stderr: {line}"));
        self.publish(|| Event::Stderr { line });
    }

    pub(super) fn skipped(&self, what: String) {
        self.count(|counters| counters.skipped += 1);
        self.log(log::Level::Warn, format_args!("skipped {what}"));
        self.publish(|| Event::Skipped { what });
    }

    pub(super) fn publish(&self, event: impl FnOnce() -> Event) {
        let Observers { subscribers, counters, .. } = &mut *self.observers.lock();
        if subscribers.is_empty() {
            return;
        }
        let event = event();
        subscribers.retain_mut(|Subscriber { queue, warned }| {
            // The last place is kept for the warning, so that a gap is never silent.
            let full = queue.len() >= BACKLOG - 1;
            counters.events_dropped += u64::from(full);
            if std::mem::replace(warned, full) && full {
                return true;
            }
            let sent = queue.try_send(if full { Event::Lagged } else { event.clone() });
            !matches!(sent, Err(TrySendError::Disconnected(_)))
        });
    }

    /// A logger is user code, and its panic must not end the supervisor or a reader.
    fn log(&self, level: log::Level, message: std::fmt::Arguments<'_>) {
        _ = sync::contain(|| log::log!(target: "steadfast", level, "{}: {message}", self.name));
    }
}
