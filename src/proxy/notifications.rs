//! Notifications, both ways.
//!
//! Each direction has a queue and a thread, so that neither side's reader waits for the other
//! side. A call empties the queues too, so that it overtakes nothing that was sent before it.

use std::time::Duration;

use crossbeam_channel::{Receiver, Select, Sender, TryRecvError, bounded, select};
use parking_lot::Mutex;
use serde_json::value::RawValue;

use super::Relay;
use super::upstream::BACKLOG;
use crate::mcp::{self, Era, Topic};
use crate::wire::json::Object;
use crate::{Event, Request, State};

/// How often deadlines are looked at, while something has one.
const EXPIRY_INTERVAL: Duration = Duration::from_secs(1);
const ROOTS_CHANGED: &str = "notifications/roots/list_changed";

pub(super) struct Notifications {
    /// Dropped once the host has finished its greeting. Until then all stays queued.
    greeting: Mutex<Option<Sender<()>>>,
    greeted: Receiver<()>,
    /// Wakes the thread to the host when a call has taken a request from the feed in its place,
    /// so that it begins to watch that request's deadline.
    wakeup: (Sender<()>, Receiver<()>),
    /// Held from taking an event to writing it. It says whether a server has run before.
    pub(super) to_host: Mutex<bool>,
    from_host: (Sender<Request>, Receiver<Request>),
    to_server: Mutex<()>,
}

impl Notifications {
    pub(super) fn new(client: &mcp::Client) -> Self {
        let (greeting, greeted) = bounded(0);
        Self {
            greeting: Mutex::new(Some(greeting)),
            greeted,
            wakeup: bounded(1),
            to_host: Mutex::new(client.server_info().is_some()),
            from_host: bounded(BACKLOG),
            to_server: Mutex::default(),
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
        while self.flush_to_host() && ended.try_recv() == Err(TryRecvError::Empty) {
            _ = self.notifications.wakeup.1.try_recv();
            self.expire_server_requests();
            self.suspended.expire();
            if self.host_requests.lock().server_requests.is_empty() && self.suspended.is_empty() {
                any.ready();
            } else {
                _ = any.ready_timeout(EXPIRY_INTERVAL);
            }
        }
    }

    /// Passes on all that has come so far. Returns false once the client is shut down.
    pub(super) fn flush_to_host(&self) -> bool {
        let mut has_run = self.notifications.to_host.lock();
        let pass_request = |asked| {
            self.server_asked(asked);
            _ = self.notifications.wakeup.0.try_send(());
        };
        self.upstream.feed().drain(|event| self.pass_event(&event, &mut has_run), pass_request)
    }

    fn pass_event(&self, event: &Event, has_run: &mut bool) {
        let report = || self.upstream.encode_event(event).inspect(|it| self.output.send(it));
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
                return report.iter().for_each(|it| self.output.call(None, method, Some(it)));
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
            self.output.call(None, method, params);
        }
    }
}

/// From the host to the server.
impl Relay<'_> {
    pub(super) fn host_notified(&self, method: String, params: Option<Box<RawValue>>) {
        if method == "notifications/initialized" {
            // Each server gets its own, in its handshake.
            self.notifications.end_greeting();
        } else if let Err(dropped) =
            self.notifications.from_host.0.try_send(Request::new(method).params(params))
        {
            self.client().skipped(format!(
                "the host's {}, as {BACKLOG} others wait for the server",
                dropped.into_inner().method()
            ));
        }
    }

    pub(super) fn run_to_server(&self, ended: &Receiver<()>) {
        let mut any = Select::new();
        any.recv(ended);
        any.recv(&self.notifications.from_host.1);
        while ended.try_recv() == Err(TryRecvError::Empty) {
            any.ready();
            self.flush_to_server();
        }
        self.flush_to_server();
    }

    pub(super) fn flush_to_server(&self) {
        let (client, queue) = (self.client(), &self.notifications.from_host.1);
        let _in_order = self.notifications.to_server.lock();
        let mut waiting = queue.try_iter().take(queue.len());
        while let Some(notification) = waiting.next() {
            if self.concerns_server(notification.method())
                && let Err(error) = client.notify(notification)
            {
                // The rest are dropped too, since each could hold up the calls for a whole timeout.
                client.skipped(format!(
                    "{} of the host's notifications: {error}",
                    1 + waiting.count()
                ));
                return;
            }
        }
    }

    /// Some are about what the running legacy server has asked, and mean nothing to any other.
    fn concerns_server(&self, method: &str) -> bool {
        let client = self.client();
        ![ROOTS_CHANGED, "notifications/progress"].contains(&method)
            || (matches!(client.state(), State::Starting | State::Running)
                && client.server_info().is_some_and(|server| server.era == Era::Legacy))
    }
}
