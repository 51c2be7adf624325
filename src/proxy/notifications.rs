//! Notifications, both ways.
//!
//! Each direction has a queue and a thread, so that neither side's reader waits for the other
//! side. Neither a call nor its answer overtakes what was sent before it.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crossbeam_channel::{
    Receiver, Sender, TryRecvError, TrySendError, bounded, select, select_biased,
};
use parking_lot::Mutex;
use serde_json::value::RawValue;

use super::Relay;
use crate::client::Queue;
use crate::mcp::{self, Era, Topic};
use crate::serve::{Call, Service};
use crate::wire::json::Object;
use crate::{Error, Event, Request, State};

/// How often deadlines are looked at, while something has one.
const EXPIRY_INTERVAL: Duration = Duration::from_secs(1);
const ROOTS_CHANGED: &str = "notifications/roots/list_changed";

pub(super) struct Notifications {
    /// Dropped once the host has finished its greeting. Until then all stays queued.
    greeting: Mutex<Option<Sender<()>>>,
    greeted: Receiver<()>,
    /// Wakes the thread to the host when a call has taken something from the feed in its place,
    /// so that it flushes that, and begins to watch a request's deadline.
    wakeup: (Sender<()>, Receiver<()>),
    /// Held from taking an event to queueing it. It says whether a server has run before.
    pub(super) to_host: Mutex<bool>,
    from_host: (Mutex<Queue<Request>>, Receiver<Request>),
    /// How many of the host's have been queued, and how many of those are dealt with.
    queued: AtomicU64,
    passed: AtomicU64,
}

impl Notifications {
    pub(super) fn new(client: &mcp::Client) -> Self {
        let ((greeting, greeted), (queue, received)) = (bounded(0), Queue::new());
        Self {
            greeting: Mutex::new(Some(greeting)),
            greeted,
            wakeup: bounded(1),
            to_host: Mutex::new(client.server_info().is_some()),
            from_host: (Mutex::new(queue), received),
            queued: 0.into(),
            passed: 0.into(),
        }
    }

    pub(super) fn end_greeting(&self) {
        *self.greeting.lock() = None;
    }
}

/// From the server to the host.
impl Relay<'_> {
    pub(super) fn run_to_host(&self, ended: &Receiver<()>) {
        select! {
            recv(self.notifications.greeted) -> _ => {}
            recv(ended) -> _ => return,
        }
        let mut any = self.upstream.feed().select();
        any.recv(ended);
        any.recv(&self.notifications.wakeup.1);
        while self.queue_for_host() && ended.try_recv() == Err(TryRecvError::Empty) {
            _ = self.notifications.wakeup.1.try_recv();
            self.expire_server_requests();
            self.suspended.expire();
            self.output.flush();
            if self.host_requests.lock().server_requests.is_empty() && self.suspended.is_empty() {
                any.ready();
            } else {
                _ = any.ready_timeout(EXPIRY_INTERVAL);
            }
        }
        self.output.flush();
    }

    /// Queues all that has come so far, without waiting for the host. Returns false once the client is shut down.
    pub(super) fn queue_for_host(&self) -> bool {
        let mut has_run = self.notifications.to_host.lock();
        let wake = || _ = self.notifications.wakeup.0.try_send(());
        let pass_event = |event| {
            self.pass_event(&event, &mut has_run);
            wake();
        };
        self.upstream.feed().drain(pass_event, |asked| {
            self.server_asked(asked);
            wake();
        })
    }

    fn pass_event(&self, event: &Event, has_run: &mut bool) {
        let report = || self.upstream.encode_event(event).inspect(|it| self.output.queue(it));
        if matches!(event, Event::LateReply { .. } | Event::Transition(_) | Event::Lagged) {
            self.pass_late_outcomes();
        }
        match event {
            Event::Notification { method, params } => self.pass_on(method, params.as_deref()),
            Event::Transition(change) if change.to == State::Running => {
                let is_restart = std::mem::replace(has_run, true);
                if is_restart {
                    report();
                    self.lists_may_have_changed();
                }
            }
            Event::Stderr { .. } => _ = report(),
            Event::UpdatesMissed { topic } => self.resource_may_have_changed(Some(topic)),
            Event::Lagged => {
                // The first start may be among what was dropped.
                *has_run = true;
                self.lists_may_have_changed();
                self.resource_may_have_changed(None);
            }
            _ => {}
        }
    }

    fn pass_on(&self, method: &str, params: Option<&RawValue>) {
        let members = || Object::of(params);
        let is_wanted = match method.strip_prefix("notifications/").unwrap_or_default() {
            "progress" => {
                let report = self.tokens.translate(members());
                return report.iter().for_each(|it| self.output.queue_call(None, method, Some(it)));
            }
            "tools/list_changed" => return self.changed(&Topic::Tools, members()),
            "prompts/list_changed" => return self.changed(&Topic::Prompts, members()),
            "resources/list_changed" => return self.changed(&Topic::Resources, members()),
            "resources/updated" => {
                let uri = members().value("uri");
                return self.changed(&Topic::resource(uri.as_str().unwrap_or_default()), members());
            }
            "message" => self.wants_log(&members()),
            "elicitation/complete" => self.host_is_legacy(),
            // These name requests by ids that the host has never seen.
            "cancelled" | "subscriptions/acknowledged" => false,
            _ => true,
        };
        if is_wanted {
            self.output.queue_call(None, method, params);
        }
    }
}

/// From the host to the server.
impl Relay<'_> {
    pub(super) fn host_notified(&self, method: String, params: Option<Box<RawValue>>) {
        if method == "notifications/initialized" {
            // Each server gets its own, in its handshake.
            self.notifications.end_greeting();
            return;
        }
        let size = method.len() + params.as_ref().map_or(0, |params| params.get().len());
        let Notifications { from_host, queued, .. } = &self.notifications;
        let sent = from_host.0.lock().try_send(Request::new(method).params(params), size);
        match sent.map_err(TrySendError::into_inner) {
            Ok(()) => _ = queued.fetch_add(1, SeqCst),
            Err(dropped) => self.client().skipped(format!(
                "the host's {}, as too many others wait for the server",
                dropped.method()
            )),
        }
    }

    pub(super) fn run_to_server(&self, ended: &Receiver<()>) {
        let (client, queue) = (self.client(), &self.notifications.from_host.1);
        loop {
            let notification = select_biased! {
                recv(queue) -> notification => notification.ok(),
                recv(ended) -> _ => None,
            };
            let Some(notification) = notification else { return };
            let mut count = 1;
            if self.concerns_server(notification.method())
                && let Err(error) = client.notify(notification)
            {
                // The rest are dropped too, since each could hold up the calls for a whole timeout.
                count += queue.try_iter().take(queue.len()).count() as u64;
                client.skipped(format!("{count} of the host's notifications: {error}"));
            }
            self.host_requests.update(|_| self.notifications.passed.fetch_add(count, SeqCst));
        }
    }

    /// Waits for the notifications that have come so far to be passed on, so that the call
    /// overtakes none of them.
    pub(super) fn await_notifications(&self, call: &Call) -> Result<(), Error> {
        let Notifications { queued, passed, .. } = &self.notifications;
        let due = queued.load(SeqCst);
        let are_passed = || (passed.load(SeqCst) >= due).then_some(());
        if are_passed().is_some() {
            return Ok(());
        }
        let left = call.ends_at(self.timeout()).saturating_duration_since(Instant::now());
        let waited = self.host_requests.wait(&call.cancel, Some(left), |_| are_passed());
        waited.map_err(|fault| {
            let fault = fault.context("waiting for the server to take the host's notifications");
            self.forward(call, false).refuse(fault)
        })
    }

    /// Some are about what the running legacy server has asked, and mean nothing to any other.
    fn concerns_server(&self, method: &str) -> bool {
        let client = self.client();
        ![ROOTS_CHANGED, "notifications/progress"].contains(&method)
            || (matches!(client.state(), State::Starting | State::Running)
                && client.server_info().is_some_and(|server| server.era == Era::Legacy))
    }
}
