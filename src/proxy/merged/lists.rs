//! One server's lists. A thread of its own fetches them, so that the host need not wait for a slow one.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use serde_json::value::RawValue;

use crate::error::Fault;
use crate::mcp::{self, Topic};
use crate::proxy::Relay;
use crate::proxy::subscriptions::reported_lists;
use crate::sync::Wake;
use crate::wire::json::Object;
use crate::{CallOptions, CancelToken, Delivery, Error, ErrorKind, RpcError, State};

/// The pauses between the tries of a server that cannot be reached.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(15);
/// For a running server's other lists, behind which that of its tools may wait.
const MINOR_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Tools,
    Prompts,
    Resources,
    Templates,
}

impl Kind {
    pub(super) const ALL: [Self; 4] =
        [Self::Tools, Self::Prompts, Self::Resources, Self::Templates];

    pub(super) const WITH_URIS: [Self; 2] = [Self::Resources, Self::Templates];

    /// The method, the member of its result, and the member that identifies an entry.
    pub(super) fn words(self) -> [&'static str; 3] {
        match self {
            Self::Tools => ["tools/list", "tools", "name"],
            Self::Prompts => ["prompts/list", "prompts", "name"],
            Self::Resources => ["resources/list", "resources", "uri"],
            Self::Templates => ["resources/templates/list", "resourceTemplates", "uriTemplate"],
        }
    }

    fn topic(self) -> Topic {
        match self {
            Self::Tools => Topic::Tools,
            Self::Prompts => Topic::Prompts,
            Self::Resources | Self::Templates => Topic::Resources,
        }
    }

    /// Also returns why there may be more.
    fn fetch(
        self,
        client: &mcp::Client,
        options: &CallOptions,
    ) -> Result<(Entries, Option<Fault>), Error> {
        macro_rules! entries {
            ($listing:expr, $key:ident) => {
                $listing.map(|(all, dead_end)| {
                    let entries =
                        all.iter().filter_map(|it| Some((it.$key.clone(), it.raw()?.to_owned())));
                    (Vec::from_iter(entries), dead_end)
                })
            };
        }
        let (mut entries, dead_end) = match self {
            Self::Tools => entries!(client.list_visible_tools(options), name),
            Self::Prompts => entries!(client.list::<mcp::Prompt>(options), name),
            Self::Resources => entries!(client.list::<mcp::Resource>(options), uri),
            Self::Templates => {
                entries!(client.list::<mcp::ResourceTemplate>(options), uri_template)
            }
        }
        .or_else(|error| {
            let is_unknown = error.rpc().is_some_and(|it| it.code == RpcError::METHOD_NOT_FOUND);
            let has_none = error.kind() == ErrorKind::Unsupported
                || (is_unknown && error.delivery() == Delivery::Answered);
            if has_none { Ok(Default::default()) } else { Err(error) }
        })?;
        let mut seen = HashSet::new();
        entries.retain(|(key, _)| seen.insert(key.clone()));
        Ok((entries.into(), dead_end))
    }
}

/// Each entry's name or URI, and its text.
pub(super) type Entries = Arc<[(String, Box<RawValue>)]>;

#[derive(Default)]
pub(super) struct Lists {
    state: Mutex<Fetching>,
    changed: Condvar,
    closed: CancelToken,
}

#[derive(Default)]
struct Fetching {
    lists: [List; 4],
    /// Since when the host has waited for the server's next answer.
    busy_since: Option<Instant>,
}

#[derive(Default)]
struct List {
    /// A fetch answers the requests that were made before it began.
    asked: u64,
    answered: u64,
    entries: Entries,
    /// The relay's count of changes from before they were fetched.
    version: Option<u64>,
    failure: Option<Error>,
    /// Why the entries may be only the first pages.
    dead_end: Option<Fault>,
    /// What the host was given in place of an answer. It is told once the answer is another.
    substitute: Option<Entries>,
}

impl List {
    fn failed_as(&self, delivery: Delivery) -> bool {
        self.failure.as_ref().is_some_and(|it| it.delivery() == delivery)
    }
}

impl Fetching {
    /// The lists to try again. A lesser one that reached the server may be what ended it.
    fn failed(&mut self) -> impl Iterator<Item = &mut List> {
        let is_due = |(list, kind): &(&mut List, Kind)| {
            list.failed_as(Delivery::NotSent) || (*kind == Kind::Tools && list.failure.is_some())
        };
        self.lists.iter_mut().zip(Kind::ALL).filter(is_due).map(|it| it.0)
    }

    fn list(&mut self, kind: Kind) -> &mut List {
        &mut self.lists[kind as usize]
    }
}

impl Lists {
    /// Returns a ticket for [`wait`](Self::wait). A server is not made to repeat itself if it is
    /// stopped, or is at work and would have announced a change.
    pub(super) fn ask(&self, kind: Kind, relay: &Relay<'_>) -> u64 {
        let client = relay.client();
        let announces =
            || client.server_info().is_some_and(|it| reported_lists(&it).contains(&kind.topic()));
        let is_spared = client.state() == State::Idle || (client.in_flight() > 0 && announces());
        let mut state = self.state.lock();
        let list = state.list(kind);
        let (is_failing, version) = (list.failure.is_some(), relay.list_changes.load(SeqCst));
        if is_spared && !is_failing && list.dead_end.is_none() && list.version == Some(version) {
            return 0;
        }
        list.asked += 1;
        let ticket = if is_failing && !list.failed_as(Delivery::Answered) { 0 } else { list.asked };
        state.busy_since.get_or_insert_with(Instant::now);
        self.changed.notify_all();
        ticket
    }

    /// Waits for a server that has not yet been silent for `grace`, but not beyond `deadline`.
    pub(super) fn wait(
        &self,
        kind: Kind,
        ticket: u64,
        grace: Duration,
        deadline: Instant,
        cancel: &CancelToken,
    ) {
        let mut state = self.state.lock();
        while state.list(kind).answered < ticket && !cancel.is_cancelled() {
            let patience = state.busy_since.and_then(|since| since.checked_add(grace));
            if self
                .changed
                .wait_until(&mut state, patience.unwrap_or(deadline).min(deadline))
                .timed_out()
            {
                return;
            }
        }
    }

    /// What the host is to be given, and why that is not the answer to `ticket`, if it is not.
    pub(super) fn take(&self, kind: Kind, ticket: u64) -> (Entries, Option<String>) {
        let mut state = self.state.lock();
        let list = state.list(kind);
        let (entries, flaw) = match &list.failure {
            Some(error) => (Entries::default(), error.to_string()),
            None if list.answered < ticket => {
                (list.entries.clone(), "it has not answered yet".into())
            }
            None => match &list.dead_end {
                Some(why) => (list.entries.clone(), format!("its later pages are missing: {why}")),
                None => return (list.entries.clone(), None),
            },
        };
        list.substitute = Some(entries.clone());
        (entries, Some(flaw))
    }

    pub(super) fn was_answered(&self, kind: Kind) -> bool {
        let mut state = self.state.lock();
        let list = state.list(kind);
        list.failed_as(Delivery::Answered) || (list.failure.is_none() && list.version.is_some())
    }

    /// The last list that the server gave, however old.
    pub(super) fn last(&self, kind: Kind) -> Option<Entries> {
        let mut state = self.state.lock();
        let list = state.list(kind);
        list.version.map(|_| list.entries.clone())
    }

    pub(super) fn close(&self) {
        self.closed.cancel();
        self.wake();
    }

    /// Fetches what is asked for, and keeps trying a server that cannot be reached, until the close.
    pub(super) fn run(&self, relay: &Relay<'_>) {
        let (mut state, mut pause, mut retry_at) = (self.state.lock(), FIRST_RETRY, None);
        while !self.closed.is_cancelled() {
            if let Some(kind) =
                Kind::ALL.into_iter().find(|it| state.list(*it).asked > state.list(*it).answered)
            {
                self.fetch(kind, relay, &mut state);
                continue;
            }
            state.busy_since = None;
            if state.failed().next().is_none() {
                (pause, retry_at) = (FIRST_RETRY, None);
                self.changed.wait(&mut state);
            } else if self
                .changed
                .wait_until(&mut state, *retry_at.get_or_insert(Instant::now() + pause))
                .timed_out()
            {
                (pause, retry_at) = (LONGEST_RETRY.min(pause * 2), None);
                state.failed().for_each(|it| it.asked += 1);
            }
        }
    }

    fn fetch(&self, kind: Kind, relay: &Relay<'_>, state: &mut MutexGuard<'_, Fetching>) {
        let (ticket, version) = (state.list(kind).asked, relay.list_changes.load(SeqCst));
        let outcome = MutexGuard::unlocked(state, || {
            let _open = relay.logging.open(None);
            let is_minor = kind != Kind::Tools && relay.client().state() == State::Running;
            let timeout = if is_minor { MINOR_TIMEOUT } else { relay.client().default_timeout() };
            kind.fetch(
                relay.client(),
                &CallOptions::new().timeout(timeout).cancel_token(&self.closed),
            )
        });
        state.busy_since = Some(Instant::now());
        let list = state.list(kind);
        (list.answered, list.failure) = (ticket, outcome.as_ref().err().cloned());
        self.changed.notify_all();
        let Ok((entries, dead_end)) = outcome else { return };
        (list.entries, list.version, list.dead_end) = (entries.clone(), Some(version), dead_end);
        let is_same =
            |old: &Entries| old.iter().map(|it| it.1.get()).eq(entries.iter().map(|it| it.1.get()));
        let is_news = list.substitute.as_ref().is_some_and(|old| !is_same(old));
        // Otherwise it may stand in for the answer of a later fetch.
        if is_news || list.answered == list.asked {
            list.substitute = None;
        }
        if is_news {
            MutexGuard::unlocked(state, || {
                let in_order = relay.notifications.to_host.lock();
                relay.changed(&kind.topic(), Object::default());
                drop(in_order);
                relay.output.flush();
            });
        }
    }
}

impl Wake for Lists {
    fn wake(&self) {
        let _waiters_are_asleep = self.state.lock();
        self.changed.notify_all();
    }
}
