//! Notifications, both ways.
//!
//! Each direction has a queue and a thread, so that neither side's reader waits for the other
//! side. A call empties the queues too, so that it overtakes nothing that was sent before it.

use std::time::Duration;

use crossbeam_channel::{Receiver, Select, Sender, TryRecvError, bounded, select};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::relay::Relay;
use crate::mcp::{self, Asked, Era, Topic};
use crate::wire::json::Object;
use crate::{Event, Request, State};

pub(super) const BACKLOG: usize = 1024;
/// How often deadlines are looked at, while something has one.
const TIDY_INTERVAL: Duration = Duration::from_secs(1);
const ROOTS_CHANGED: &str = "notifications/roots/list_changed";

pub(super) struct Notices {
    /// Dropped once the host has finished its greeting. Until then all stays queued.
    greeting: Mutex<Option<Sender<()>>>,
    greeted: Receiver<()>,
    events: Receiver<Event>,
    pub(super) asked: Sender<Asked>,
    questions: Receiver<Asked>,
    /// Makes the thread look at the deadlines, when a call has filed a question in its place.
    nudge: (Sender<()>, Receiver<()>),
    /// Held from taking an event to writing it. It says whether a server has run before.
    pub(super) to_host: Mutex<bool>,
    notified: Sender<Request>,
    notifications: Receiver<Request>,
    to_server: Mutex<()>,
}

impl Notices {
    pub(super) fn new(
        client: &mcp::Client,
        events: Receiver<Event>,
        (asked, questions): (Sender<Asked>, Receiver<Asked>),
    ) -> Self {
        let (greeting, greeted) = bounded(0);
        let (notified, notifications) = bounded(BACKLOG);
        Self {
            greeting: Mutex::new(Some(greeting)),
            greeted,
            events,
            asked,
            questions,
            nudge: bounded(1),
            to_host: Mutex::new(client.server_info().is_some()),
            notified,
            notifications,
            to_server: Mutex::default(),
        }
    }

    pub(super) fn begin(&self) {
        *self.greeting.lock() = None;
    }
}

/// From the server to the host.
impl Relay<'_> {
    pub(super) fn keep_telling_host(&self, ended: &Receiver<()>) {
        select! {
            recv(self.notices.greeted) -> _ => {}
            recv(ended) -> _ => return,
        }
        let mut any = Select::new();
        any.recv(ended);
        any.recv(&self.notices.events);
        any.recv(&self.notices.questions);
        any.recv(&self.notices.nudge.1);
        while self.tell_host() && ended.try_recv() == Err(TryRecvError::Empty) {
            _ = self.notices.nudge.1.try_recv();
            self.tidy_questions();
            self.suspended.tidy();
            if self.desk.lock().questions.is_empty() && self.suspended.is_empty() {
                any.ready();
            } else {
                _ = any.ready_timeout(TIDY_INTERVAL);
            }
        }
    }

    /// Passes on all that has come so far. Returns false once the client is shut down.
    pub(super) fn tell_host(&self) -> bool {
        let Notices { events, questions, to_host, .. } = &self.notices;
        let mut has_run = to_host.lock();
        // Counted first, so that a request follows the notifications that came before it.
        let asked = questions.len();
        for _ in 0..events.len().max(1) {
            match events.try_recv() {
                Ok(event) => self.pass_event(event, &mut has_run),
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => return false,
            }
        }
        for asked in questions.try_iter().take(asked) {
            self.server_asked(asked);
            _ = self.notices.nudge.0.try_send(());
        }
        true
    }

    fn pass_event(&self, event: Event, has_run: &mut bool) {
        match event {
            Event::Notification { method, params } => self.pass_on(&method, params.as_deref()),
            Event::Transition(change) if change.to == State::Running => {
                let is_restart = std::mem::replace(has_run, true);
                if is_restart {
                    self.tell_seated(json!({ "restarted": true }));
                    self.lists_may_have_changed();
                }
            }
            Event::Stderr { line } => self.tell_seated(json!({ "stderr": line })),
            Event::UpdatesMissed { topic } => self.resource_may_have_changed(Some(&topic)),
            Event::Lagged => {
                // The first start may be among what was dropped.
                *has_run = true;
                self.lists_may_have_changed();
                self.resource_may_have_changed(None);
            }
            _ => {}
        }
    }

    /// What a client of the daemon would see for itself, if the server were its own.
    fn tell_seated(&self, frame: Value) {
        if self.seat.is_some() {
            self.output.send(frame);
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
            self.notices.begin();
        } else if let Err(dropped) =
            self.notices.notified.try_send(Request::new(method).params(params))
        {
            self.client.skipped(format!(
                "the host's {}, as {BACKLOG} others wait for the server",
                dropped.into_inner().method()
            ));
        }
    }

    pub(super) fn keep_telling_server(&self, ended: &Receiver<()>) {
        let mut any = Select::new();
        any.recv(ended);
        any.recv(&self.notices.notifications);
        while ended.try_recv() == Err(TryRecvError::Empty) {
            any.ready();
            self.tell_server();
        }
        self.tell_server();
    }

    pub(super) fn tell_server(&self) {
        let (client, queue) = (self.client, &self.notices.notifications);
        let _in_order = self.notices.to_server.lock();
        let mut waiting = queue.try_iter().take(queue.len());
        while let Some(notification) = waiting.next() {
            if self.concerns_server(notification.method())
                && let Err(error) = client.notify(notification)
            {
                // Or each of the others would hold up the calls for as long again.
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
        let client = self.client;
        ![ROOTS_CHANGED, "notifications/progress"].contains(&method)
            || (matches!(client.state(), State::Starting | State::Running)
                && client.server_info().is_some_and(|server| server.era == Era::Legacy))
    }
}
