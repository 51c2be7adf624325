//! Events, counters and the log. This only watches, so it is outside the checked core.

use std::sync::Arc;

use crossbeam_channel::{Receiver, TrySendError};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::RawValue;

use super::queue::Queue;
use crate::error::secrets::Secrets;
use crate::error::{Delivery, Fault};
use crate::lifecycle::{State, Transition};
use crate::sync;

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
        /// The call's [number](crate::Error::call_id).
        call_id: u64,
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
    /// A call that has timed out or was cancelled now has its [reply](crate::Error::late_reply).
    #[non_exhaustive]
    LateReply {
        /// The call's [number](crate::Error::call_id).
        call_id: u64,
    },
    /// A call is the first to meet a shared server that has replaced a failed or restarted one, and
    /// so remembers nothing. With a server of your own, the transitions show that.
    #[non_exhaustive]
    ServerReplaced {
        /// The call's [number](crate::Error::call_id).
        call_id: u64,
    },
    /// With [`trace`](crate::Builder::trace), a message is about to be given to the transport.
    #[non_exhaustive]
    Sending {
        /// Its JSON text, with known secrets masked.
        message: String,
    },
    /// With [`trace`](crate::Builder::trace), a message has come.
    #[non_exhaustive]
    Received {
        /// Its text, with known secrets masked.
        message: String,
    },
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
    /// Servers that took over from one that had run, and had failed or was restarted. A shared one
    /// counts at its [`Event::ServerReplaced`].
    pub replacements: u64,
}

pub(super) struct Events {
    name: String,
    observers: Mutex<Observers>,
    /// Hides the latest transport's secrets. `None` unless messages are traced.
    trace: Option<Mutex<Mask>>,
}

pub(super) type Mask = Arc<dyn Fn(&str) -> String + Send + Sync>;
/// Gets each event until it returns false. It may run under the state lock, so it only queues.
pub(super) type Sink = Box<dyn FnMut(&Event) -> bool + Send>;

#[derive(Default)]
struct Observers {
    subscribers: Vec<Subscriber>,
    sinks: Vec<Sink>,
    counters: Counters,
    closed: bool,
    /// Whether the last server to run was lost, and not stopped for being idle.
    has_lost_server: bool,
}

/// One receiver's queue of events, in which a gap is never silent.
pub(crate) struct Subscriber<T = Event> {
    queue: Queue<T>,
    /// Whether the last thing queued is `Lagged`.
    warned: bool,
}

impl Subscriber {
    pub(crate) fn send(&mut self, event: &Event) -> Result<(), TrySendError<Event>> {
        self.send_as(event, |event| event)
    }
}

impl<T> Subscriber<T> {
    pub(crate) fn new() -> (Self, Receiver<T>) {
        let (queue, receiver) = Queue::new();
        (Self { queue, warned: false }, receiver)
    }

    /// If there is no room for the event, this queues `Lagged` in its place.
    pub(crate) fn send_as(
        &mut self,
        event: &Event,
        wrap: impl Fn(Event) -> T,
    ) -> Result<(), TrySendError<T>> {
        let size = match event {
            Event::Notification { method, params } => {
                method.len() + params.as_ref().map_or(0, |params| params.get().len())
            }
            Event::Retry { cause: text, .. }
            | Event::Stderr { line: text }
            | Event::Skipped { what: text }
            | Event::Sending { message: text }
            | Event::Received { message: text }
            | Event::SubscriptionLost { cause: text, .. } => text.len(),
            _ => 0,
        };
        let is_full = !self.queue.has_room(size);
        match (is_full, std::mem::replace(&mut self.warned, is_full)) {
            (false, _) => return self.queue.try_send(wrap(event.clone()), size),
            (true, false) => self.queue.try_send(wrap(Event::Lagged), 0)?,
            (true, true) => {}
        }
        Err(TrySendError::Full(wrap(Event::Lagged)))
    }
}

impl Events {
    pub(super) fn new(name: String, is_traced: bool) -> Self {
        let by_shape = || Arc::new(|text: &str| Secrets::default().hide(text)) as Mask;
        Self { name, observers: Mutex::default(), trace: is_traced.then(by_shape).map(Mutex::new) }
    }

    pub(super) fn add_sink(&self, sink: Sink) {
        self.observers.lock().sinks.push(sink);
    }

    pub(super) fn set_mask(&self, mask: Mask) {
        self.trace.iter().for_each(|own| *own.lock() = mask.clone());
    }

    pub(super) fn sending(&self, json: &[u8]) {
        self.trace(json, |message| Event::Sending { message });
    }

    pub(super) fn received(&self, json: &[u8]) {
        self.trace(json, |message| Event::Received { message });
    }

    fn trace(&self, json: &[u8], event: fn(String) -> Event) {
        if let Some(mask) = self.trace.as_ref().map(|mask| mask.lock().clone()) {
            let event = event(mask(&String::from_utf8_lossy(json.trim_ascii())));
            self.publish(|| event);
        }
    }

    pub(super) fn subscribe(&self) -> Receiver<Event> {
        let (subscriber, receiver) = Subscriber::new();
        let mut observers = self.observers.lock();
        if !observers.closed {
            observers.subscribers.push(subscriber);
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

    /// For a server that was replaced behind a relay, or along with its client.
    pub(super) fn count_replacement(&self) {
        self.count(|counters| counters.replacements += 1);
    }

    /// Runs under the state lock, so it only queues. `log_transition` follows after unlocking.
    pub(super) fn transition(&self, transition: &Transition) {
        let mut observers = self.observers.lock();
        let Observers { counters, has_lost_server, .. } = &mut *observers;
        *has_lost_server |= transition.from == State::Running && !transition.is_idle_stop;
        match transition.to {
            State::Recovering => counters.faults += 1,
            State::Starting => counters.restarts = counters.faults,
            State::Running => counters.replacements += u64::from(std::mem::take(has_lost_server)),
            State::ShuttingDown if transition.is_idle_stop => counters.idle_stops += 1,
            _ => {}
        }
        drop(observers);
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

    pub(super) fn retry(&self, call: u64, operation: &str, delivery: Delivery, fault: &Fault) {
        self.count(|counters| match delivery {
            Delivery::NotSent => counters.resends += 1,
            _ => counters.replays += 1,
        });
        let cause = fault.message();
        self.log(log::Level::Info, format_args!("trying {operation} again ({delivery}): {cause}"));
        self.publish(|| Event::Retry {
            operation: operation.to_owned(),
            delivery,
            cause,
            call_id: call,
        });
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
        let Observers { subscribers, sinks, counters, .. } = &mut *self.observers.lock();
        if subscribers.is_empty() && sinks.is_empty() {
            return;
        }
        let event = event();
        sinks.retain_mut(|sink| sink(&event));
        subscribers.retain_mut(|subscriber| {
            let sent = subscriber.send(&event);
            counters.events_dropped += u64::from(matches!(sent, Err(TrySendError::Full(_))));
            !matches!(sent, Err(TrySendError::Disconnected(_)))
        });
    }

    /// A logger is user code, and its panic must not end the supervisor or a reader.
    fn log(&self, level: log::Level, message: std::fmt::Arguments<'_>) {
        _ = sync::contain(|| log::log!(target: "steadfast", level, "{}: {message}", self.name));
    }
}
