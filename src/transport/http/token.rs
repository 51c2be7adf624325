//! Credentials that change: one call of their provider at a time, shared by all who need its result.

use std::any::Any;
use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, bounded, select};
use parking_lot::Mutex;

use super::credentials::sensitive;
use super::exchange::Exchange;
use super::http::HeaderMap;
use super::http::header::AUTHORIZATION;
use super::{Fault, Site, cut_off};
use crate::error::ErrorKind;
use crate::sync;

/// How many calls of a provider may hang before it is called no more.
const MAX_RUNNING: usize = 4;

pub(crate) trait Provider: Any + Send + Sync {
    /// `rejection` is what the server said to the last credential, if it refused that.
    fn provide(&self, site: &Site, rejection: Option<&Rejection>) -> Result<Credential, Fault>;

    /// Whether it is told of a 403 for a scope at once, and is awaited when the link closes.
    fn keeps_state(&self) -> bool {
        false
    }

    /// What the user must do if the server refuses a credential that was got just now.
    fn advice_on_refusal(&self) -> Option<String> {
        None
    }
}

#[derive(Default)]
pub(crate) struct Credential {
    pub(crate) headers: HeaderMap,
    /// When the provider is to be asked again.
    pub(crate) until: Option<Instant>,
    /// Whether it was found in a store, and was not got just now.
    pub(crate) was_stored: bool,
    /// What the user must do, if the provider has nothing better than what was refused. It may be empty.
    pub(crate) advice: Option<String>,
}

#[derive(Clone)]
#[cfg_attr(not(feature = "oauth"), allow(dead_code))]
pub(crate) struct Rejection {
    pub(crate) refused: HeaderMap,
    /// The values of `WWW-Authenticate`.
    pub(crate) challenges: Vec<String>,
    /// Whether the credential is valid, and only lacks a scope.
    pub(crate) lacks_scope: bool,
}

impl Credential {
    pub(crate) fn bearer(token: &str) -> Result<Self, Fault> {
        let is_word = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        let value = sensitive(&format!("Bearer {token}")).filter(|_| is_word);
        let value = value
            .ok_or_else(|| failed("its token is empty, or is not one word of visible ASCII"))?;
        Ok(Self { headers: HeaderMap::from_iter([(AUTHORIZATION, value)]), ..Self::default() })
    }
}

/// A user's function.
pub(super) struct BearerToken<F>(pub(super) F);

impl<F, E> Provider for BearerToken<F>
where
    F: Fn() -> Result<String, E> + Send + Sync + 'static,
    E: Into<Box<dyn Error + Send + Sync>>,
{
    fn provide(&self, _: &Site, _: Option<&Rejection>) -> Result<Credential, Fault> {
        match self.0().map_err(Into::into) {
            Ok(token) => Credential::bearer(token.trim()),
            Err(error) => Err(failed(&error.to_string()).with_source(NoToken(error))),
        }
    }
}

/// Wraps a provider's error, since an [`RpcError`](crate::RpcError) as a fault's direct source
/// would be taken for the server's reply.
#[derive(Debug, thiserror::Error)]
#[error("there is no bearer token")]
struct NoToken(#[source] Box<dyn Error + Send + Sync>);

pub(super) struct TokenSource {
    pub(super) provider: Arc<dyn Provider>,
    /// The newest first. A server may yet quote the others, in its answer to a slow call.
    grants: Mutex<[Option<Arc<Grant>>; 16]>,
}

/// One call of the provider.
pub(super) struct Grant {
    token: OnceLock<Result<Credential, Fault>>,
    pending: Receiver<()>,
    rejection: OnceLock<Rejection>,
    /// Whether the provider was told of a rejection.
    follows_rejection: bool,
    since: Instant,
    /// Whether no token has been taken into use since this call began.
    awaited: AtomicBool,
}

impl TokenSource {
    pub(super) fn new(provider: Arc<dyn Provider>) -> Self {
        Self { provider, grants: Mutex::default() }
    }

    /// The grant to use now. `refused` is the one that has just earned this caller a 401.
    /// A provider that has run for longer than `timeout` is called again.
    pub(super) fn grant(
        &self,
        site: &Site,
        refused: Option<&Arc<Grant>>,
        timeout: Duration,
    ) -> Result<Arc<Grant>, Fault> {
        let mut grants = self.grants.lock();
        // A call that was given up may only have been slow. The first token to arrive wins.
        if let Some(first) = grants.iter().flatten().position(|it| it.is_awaited_token()) {
            grants[..=first].rotate_right(1);
            grants.iter().flatten().for_each(|it| it.awaited.store(false, Relaxed));
        }
        let running = grants.iter().flatten().filter(|it| it.token.get().is_none()).count();
        let is_stuck = |it: &Grant| it.token.get().is_none() && it.since.elapsed() >= timeout;
        let usable = grants[0].as_ref().filter(|newest| match refused {
            _ if is_stuck(newest) && running < MAX_RUNNING => false,
            // Even a failed refresh is shared, or each refused caller would ask for its own.
            Some(refused) => !Arc::ptr_eq(newest, refused),
            None => newest.is_current(),
        });
        if let Some(usable) = usable {
            return Ok(usable.clone());
        }
        let grant =
            self.ask(site, grants[0].as_ref().and_then(|it| it.rejection.get().cloned()))?;
        // The oldest makes room, unless its provider still runs and so must be counted.
        let oldest =
            grants.iter().rposition(|it| it.as_ref().is_none_or(|it| it.token.get().is_some()));
        grants[..=oldest.unwrap_or_default()].rotate_right(1);
        grants[0] = Some(grant.clone());
        Ok(grant)
    }

    /// The grant to use now, if its provider has answered.
    pub(super) fn ready(&self) -> Option<Arc<Grant>> {
        self.grants.lock()[0].clone().filter(|it| it.token.get().is_some() && it.is_current())
    }

    /// The provider's answer to the rejection of `refused`.
    pub(super) fn renew(
        &self,
        site: &Site,
        mut refused: Arc<Grant>,
        rejection: Rejection,
        (exchange, timeout): (&Exchange, Duration),
    ) -> Result<Arc<Grant>, Fault> {
        loop {
            refused.reject(rejection.clone());
            let next = self.grant(site, Some(&refused), timeout)?;
            // It may have been asked only because its time had come, and have given the same again.
            if next.credential(exchange)?.headers != rejection.refused || next.follows_rejection {
                return Ok(next);
            }
            refused = next;
        }
    }

    pub(super) fn recent(&self) -> Vec<String> {
        let grants = self.grants.lock();
        let given = grants.iter().flatten().filter_map(|grant| grant.token.get()?.as_ref().ok());
        given.flat_map(|it| super::credentials::secrets_in(&it.headers)).collect()
    }

    /// A refresh that is broken off by the end of the process would cost the user a login.
    pub(super) fn await_provider(&self, deadline: Instant) {
        let newest = self.grants.lock()[0].clone().filter(|_| self.provider.keeps_state());
        newest.inspect(|grant| _ = grant.pending.recv_deadline(deadline));
    }

    /// The thread is never joined, since the provider may block for ever.
    fn ask(&self, site: &Site, rejection: Option<Rejection>) -> Result<Arc<Grant>, Fault> {
        let (running, pending) = bounded(0);
        let grant = Arc::new(Grant {
            token: OnceLock::new(),
            pending,
            rejection: OnceLock::new(),
            follows_rejection: rejection.is_some(),
            since: Instant::now(),
            awaited: true.into(),
        });
        let (provider, shared, site) = (self.provider.clone(), grant.clone(), site.clone());
        sync::spawn("token", move || {
            let provided = sync::contain(|| provider.provide(&site, rejection.as_ref()));
            let panicked = |panic: String| Err(Fault::panicked("the token provider", &panic));
            shared.token.get_or_init(|| provided.unwrap_or_else(panicked));
            drop(running);
        })
        .map_err(|error| failed(&format!("cannot spawn a thread: {error}")).with_source(error))?;
        Ok(grant)
    }
}

impl Grant {
    fn is_awaited_token(&self) -> bool {
        self.awaited.load(Relaxed) && matches!(self.token.get(), Some(Ok(_)))
    }

    fn is_current(&self) -> bool {
        let is_fresh = |it: &Credential| it.until.is_none_or(|until| Instant::now() < until);
        self.rejection.get().is_none()
            && self.token.get().is_none_or(|it| it.as_ref().is_ok_and(is_fresh))
    }

    /// Makes the next request ask the provider again.
    pub(super) fn reject(&self, rejection: Rejection) {
        _ = self.rejection.set(rejection);
    }

    /// Waits for the provider, for as long as the exchange is wanted.
    pub(super) fn credential(&self, exchange: &Exchange) -> Result<&Credential, Fault> {
        if self.token.get().is_none() {
            select! {
                recv(self.pending) -> _ => {}
                recv(exchange.over()) -> _ => {}
            }
        }
        self.token.get().ok_or_else(cut_off)?.as_ref().map_err(Fault::clone)
    }
}

fn failed(why: &str) -> Fault {
    Fault::new(ErrorKind::Unauthorized, format!("the token provider failed: {why}"))
}
