//! What the exchanges of one connection share, and when their failures end it.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::http::{HeaderMap, HeaderValue};
use parking_lot::{Mutex, RwLock};

use super::contents::Contents;
use super::cookies::Cookies;
use super::exchange::{Exchange, Role};
use super::secrets::KnownSecrets;
use super::threads::{ExchangeThreads, MAX_THREADS};
use super::token::TokenSource;
use super::{Address, Fault, Http, Inbox, Site, cut_off, text_of, transient};
use crate::sync;
use crate::wire::RequestId;

const FAILURES_IN_A_ROW: u32 = 3;
/// How long calls in progress get to finish, or to be refused, when the session is given up.
const GRACE_PERIOD: Duration = Duration::from_secs(2);
/// The longest that a `Retry-After` keeps the next handshake waiting.
const LONGEST_HANDSHAKE_DELAY: Duration = Duration::from_secs(30);

pub(super) struct LinkState {
    pub(super) inbox: Inbox,
    pub(super) start_timeout: Duration,
    pub(super) site: Site,
    pub(super) tokens: Option<Arc<TokenSource>>,
    pub(super) cookies: Cookies,
    pub(super) threads: Arc<ExchangeThreads>,
    /// The `Mcp-Session-Id` that came with the reply to `initialize`.
    pub(super) id: OnceLock<HeaderValue>,
    /// The last `MCP-Protocol-Version` that a message had.
    pub(super) version: Mutex<Option<HeaderValue>>,
    /// Where messages go, if the server speaks HTTP+SSE.
    pub(super) endpoint: OnceLock<Address>,
    /// Where messages go, if a redirect of the handshake only added or removed a slash. A call that
    /// took the redirect itself could never be `NotSent`.
    pub(super) redirected_url: OnceLock<Address>,
    /// Read-locked while an exchange is admitted, so that `close` cannot miss one.
    pub(super) closed: RwLock<bool>,
    /// The last headers that came from the provider.
    credential: Mutex<Option<HeaderMap>>,
    failure_run: Mutex<Option<FailureRun>>,
    /// Why the transport itself ended the connection, and how long calls get to finish.
    pub(super) end: Mutex<Option<(Fault, Duration)>>,
    retry_handshake_at: Arc<Mutex<Instant>>,
}

/// Exchanges that failed with no reply in between.
struct FailureRun {
    failures: u32,
    began: u64,
}

impl LinkState {
    pub(super) fn new(http: &Http, inbox: Inbox) -> Result<Self, Fault> {
        Ok(Self {
            start_timeout: inbox.start_deadline().saturating_duration_since(Instant::now()),
            inbox,
            site: http.site()?,
            tokens: http.tokens.clone(),
            cookies: Cookies::default(),
            threads: Arc::default(),
            id: OnceLock::new(),
            version: Mutex::default(),
            endpoint: OnceLock::new(),
            redirected_url: OnceLock::new(),
            closed: RwLock::default(),
            credential: Mutex::default(),
            failure_run: Mutex::default(),
            end: Mutex::default(),
            retry_handshake_at: http.retry_handshake_at.clone(),
        })
    }

    /// A new exchange and its number, or `None` if there is no room under `limit`.
    pub(super) fn admit(&self, role: Role, limit: usize) -> Option<(Arc<Exchange>, u64)> {
        let exchange = Arc::new(Exchange::new(role));
        self.threads.admit(&exchange, limit).map(|number| (exchange, number))
    }

    /// Does an exchange's work, here if it `is_quick` and else on a thread.
    pub(super) fn run(
        self: &Arc<Self>,
        (exchange, number): (Arc<Exchange>, u64),
        is_quick: bool,
        work: impl FnOnce(&Arc<Self>, &Exchange) + Send + 'static,
    ) -> Result<Arc<Exchange>, Fault> {
        let (link, own) = (self.clone(), exchange.clone());
        let work = move || {
            if let Err(panic) = sync::contain(|| work(&link, &own)) {
                own.cut();
                link.give_up(Fault::lost(format!("the transport panicked: {panic}")));
            }
            own.settle();
        };
        if is_quick {
            work();
            self.threads.end(number);
        } else {
            self.threads.run(number, Box::new(work))?;
        }
        Ok(exchange)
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
        let admitted = self.admit(Role::Other, MAX_THREADS);
        self.run(admitted.ok_or_else(|| transient("too many exchanges"))?, false, work)
    }

    /// Notes a token that is about to be sent. A new one may have other rights, so it drops the
    /// lists that were cached under the last.
    pub(super) fn note_credential(&self, credential: &HeaderMap) {
        let mut last = self.credential.lock();
        if last.as_ref() != Some(credential) && last.replace(credential.clone()).is_some() {
            drop(last);
            self.inbox.gap();
        }
    }

    /// Hands what the server sent to the client, and settles the exchanges that it replies to.
    pub(super) fn deliver(&self, json: &[u8]) {
        if !self.deliver_result(json, |_| true) {
            self.deliver_parsed(json, Contents::of(json));
        }
    }

    /// Like `deliver`, but only if `json` replies to the request `id`. Returns whether it does.
    pub(super) fn deliver_reply(&self, json: &[u8], id: Option<RequestId>) -> bool {
        self.deliver_result(json, |replied| Some(replied) == id) || {
            let contents = Contents::of(json);
            contents.replies_to(id).then(|| self.deliver_parsed(json, contents)).is_some()
        }
    }

    /// The usual case, in one pass: a lone result, which needs no masking.
    fn deliver_result(&self, json: &[u8], is_wanted: impl Fn(RequestId) -> bool) -> bool {
        self.inbox.result_if(json, &mut |id| is_wanted(id).then(|| self.note_reply(id)).is_some())
    }

    fn deliver_parsed(&self, json: &[u8], Contents { replied, has_data }: Contents) {
        let clean = if has_data { None } else { self.secrets().mask_error(json) };
        let mask = |noise: &[u8]| self.secrets().mask_noise(noise);
        replied.into_iter().for_each(|id| self.note_reply(id));
        self.inbox.message_with_mask(clean.as_deref().unwrap_or(json), &mask);
    }

    /// Before the caller wakes, so that its next call does not spawn a thread in this one's place.
    fn note_reply(&self, id: RequestId) {
        *self.failure_run.lock() = None;
        self.threads.find(id).inspect(|exchange| exchange.settle());
    }

    /// Counts a failed exchange, which must be settled, and asks for a new handshake after several.
    ///
    /// A call from before the failures puts that off, since it may well be getting served. Later
    /// calls do not, or steady traffic would keep a broken session for ever.
    pub(super) fn count_failure(&self, fault: &Fault) {
        let now = self.threads.mark();
        let mut guard = self.failure_run.lock();
        let failure_run = guard.get_or_insert(FailureRun { failures: 0, began: now });
        failure_run.failures = failure_run.failures.saturating_add(1);
        let FailureRun { failures, began } = *failure_run;
        drop(guard);
        if failures >= FAILURES_IN_A_ROW && !self.threads.has_call_from_before(began) {
            self.give_up(Fault::lost(format!("{failures} requests in a row failed: {fault}")));
        }
    }

    /// Asks for a new handshake. Calls in progress get the grace period to be answered.
    pub(super) fn give_up(&self, cause: Fault) {
        self.end_with(cause, GRACE_PERIOD);
    }

    /// Like `give_up`, when no reply can arrive any more.
    pub(super) fn abort(&self, cause: Fault) {
        self.end_with(cause, Duration::ZERO);
    }

    /// The lock is held until the client knows, so that no caller retries on this connection.
    fn end_with(&self, cause: Fault, grace_period: Duration) {
        let mut first = self.end.lock();
        if first.is_none() {
            self.inbox.fail_connection(first.insert((cause, grace_period)).0.clone());
        }
    }

    pub(super) fn delay_next_handshake(&self, pause: Duration) {
        *self.retry_handshake_at.lock() = Instant::now() + pause.min(LONGEST_HANDSHAKE_DELAY);
    }

    pub(super) fn secrets(&self) -> KnownSecrets {
        let id = self.id.get().map(|id| text_of(id).into_owned());
        let in_endpoint = self.endpoint.get().into_iter().flat_map(Address::secrets);
        let tokens = self.tokens.iter().flat_map(|tokens| tokens.recent());
        let given = self.site.secrets().into_iter().chain(self.cookies.secrets());
        KnownSecrets::new(in_endpoint.chain(id).chain(tokens).chain(given))
    }
}
