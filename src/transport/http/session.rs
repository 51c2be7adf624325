//! What the exchanges of one connection share, and when their failures end it.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use ureq::http::HeaderValue;

use super::contents::Contents;
use super::crew::{Crew, MAX_THREADS};
use super::exchange::{Exchange, Role};
use super::fetch::text_of;
use super::{Address, Credentials, Fault, Inbox, Lines, cut_off, scrub, setback};
use crate::sync;
use crate::wire::RequestId;

const FAILURES_IN_A_ROW: u32 = 3;
/// How long calls in progress get to finish, or to be refused, when the session is given up.
const LAST_CHANCE: Duration = Duration::from_secs(2);
/// The longest that a `Retry-After` keeps the next handshake waiting.
const LONGEST_UNWELCOME: Duration = Duration::from_secs(30);

pub(super) struct Session {
    pub(super) inbox: Inbox,
    pub(super) home: Address,
    pub(super) credentials: Credentials,
    pub(super) lines: Lines,
    pub(super) crew: Arc<Crew>,
    /// The `Mcp-Session-Id` that came with the reply to `initialize`.
    pub(super) id: OnceLock<HeaderValue>,
    /// The last `MCP-Protocol-Version` that a message had.
    pub(super) version: Mutex<Option<HeaderValue>>,
    /// Where messages go, if the server speaks HTTP+SSE.
    pub(super) endpoint: OnceLock<Address>,
    /// Where messages go, if a redirect of the handshake only added or removed a slash. A call that
    /// took the redirect itself could never be `NotSent`.
    pub(super) landing: OnceLock<Address>,
    /// Read over each spawn, so that a close sees every exchange.
    pub(super) closed: RwLock<bool>,
    /// The last value of `Authorization` that came from the token provider.
    bearer: Mutex<Option<HeaderValue>>,
    streak: Mutex<Option<Streak>>,
    end: Mutex<Option<End>>,
    welcome_at: Arc<Mutex<Instant>>,
}

/// Exchanges that failed with no reply in between.
struct Streak {
    failures: u32,
    began: u64,
}

/// Why the transport itself ended the connection.
#[derive(Clone)]
pub(super) struct End {
    pub(super) cause: Fault,
    pub(super) last_chance: Duration,
}

impl Session {
    pub(super) fn new(
        inbox: Inbox,
        home: Address,
        credentials: Credentials,
        lines: Lines,
        welcome_at: Arc<Mutex<Instant>>,
    ) -> Self {
        Self {
            inbox,
            home,
            credentials,
            lines,
            crew: Arc::default(),
            id: OnceLock::new(),
            version: Mutex::default(),
            endpoint: OnceLock::new(),
            landing: OnceLock::new(),
            closed: RwLock::default(),
            bearer: Mutex::default(),
            streak: Mutex::default(),
            end: Mutex::default(),
            welcome_at,
        }
    }

    /// Runs `work` as a new exchange. `None` means that there is no room under `limit`.
    pub(super) fn start(
        self: &Arc<Self>,
        role: Role,
        limit: usize,
        work: impl FnOnce(&Arc<Self>, &Exchange) + Send + 'static,
    ) -> Result<Option<Arc<Exchange>>, Fault> {
        let exchange = Arc::new(Exchange::new(role, self.lines.take()));
        let (session, own) = (self.clone(), exchange.clone());
        let hired = self.crew.hire(&exchange, limit, move || {
            if let Err(panic) = sync::contain(|| work(&session, &own)) {
                own.cut();
                session.give_up(Fault::lost(format!("the transport panicked: {panic}")));
            }
            own.release().into_iter().for_each(|line| session.lines.put_back(line));
            own.settle();
        })?;
        Ok(hired.then_some(exchange))
    }

    /// Starts a GET stream, unless the link is closed.
    pub(super) fn start_stream(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>, &Exchange) + Send + 'static,
    ) -> Result<Arc<Exchange>, Fault> {
        let closed = self.closed.read();
        if *closed {
            return Err(cut_off());
        }
        self.start(Role::JobKind, MAX_THREADS, work)?.ok_or_else(|| setback("too many exchanges"))
    }

    /// Notes a token that is about to be sent. What another one was shown must not be reused.
    pub(super) fn present(&self, bearer: &HeaderValue) {
        let last = self.bearer.lock().replace(bearer.clone());
        if last.is_some_and(|last| last != bearer) {
            self.inbox.gap();
        }
    }

    /// Hands what the server sent to the client, and settles the exchanges that it replies to.
    pub(super) fn deliver(&self, json: &[u8]) {
        self.hand_over(json, Contents::of(json));
    }

    /// Like `deliver`, but only if `json` replies to the request `id`. Returns whether it does.
    pub(super) fn deliver_reply(&self, json: &[u8], id: Option<RequestId>) -> bool {
        let contents = Contents::of(json);
        let is_reply = contents.replies_to(id);
        is_reply.then(|| self.hand_over(json, contents)).is_some()
    }

    fn hand_over(&self, json: &[u8], Contents { replied, has_data }: Contents) {
        if !replied.is_empty() {
            *self.streak.lock() = None;
        }
        let clean = match (has_data, replied.is_empty()) {
            (true, _) => None,
            (false, true) => scrub::noise(self, json),
            (false, false) => scrub::error_response(self, json),
        };
        self.inbox.message(clean.as_deref().unwrap_or(json));
        replied.into_iter().filter_map(|id| self.crew.find(id)).for_each(|it| it.settle());
    }

    /// Counts a failed exchange, which must be settled, and asks for a new handshake after several.
    ///
    /// A call from before the failures puts that off, since it may well be getting served. Later
    /// calls do not, or steady traffic would keep a broken session for ever.
    pub(super) fn count_failure(&self, fault: &Fault) {
        let now = self.crew.mark();
        let mut guard = self.streak.lock();
        let streak = guard.get_or_insert(Streak { failures: 0, began: now });
        streak.failures = streak.failures.saturating_add(1);
        let Streak { failures, began } = *streak;
        drop(guard);
        if failures >= FAILURES_IN_A_ROW && !self.crew.has_call_from_before(began) {
            self.give_up(Fault::lost(format!("{failures} requests in a row failed: {fault}")));
        }
    }

    /// Asks for a new handshake. Calls in progress get a moment to learn their fate.
    pub(super) fn give_up(&self, cause: Fault) {
        self.end_with(End { cause, last_chance: LAST_CHANCE });
    }

    /// Like `give_up`, when no reply can arrive any more.
    pub(super) fn sever(&self, cause: Fault) {
        self.end_with(End { cause, last_chance: Duration::ZERO });
    }

    /// The lock is held until the client knows, so that no caller retries on this connection.
    fn end_with(&self, end: End) {
        let mut first = self.end.lock();
        if first.is_none() {
            self.inbox.fail_connection(first.insert(end).cause.clone());
        }
    }

    pub(super) fn end(&self) -> Option<End> {
        self.end.lock().clone()
    }

    pub(super) fn put_off_next_handshake(&self, pause: Duration) {
        *self.welcome_at.lock() = Instant::now() + pause.min(LONGEST_UNWELCOME);
    }

    pub(super) fn redact(&self, text: &str) -> String {
        let id = self.id.get().map(|id| text_of(id).into_owned());
        let in_endpoint = self.endpoint.get().into_iter().flat_map(Address::secrets);
        self.credentials.redact(text, in_endpoint.chain(id).collect())
    }
}
