//! Bearer tokens: one call of the provider at a time, shared by all who need its result.

use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, bounded, select};
use parking_lot::Mutex;
use ureq::http::HeaderValue;

use super::exchange::Exchange;
use super::{Fault, cut_off};
use crate::error::ErrorKind;
use crate::sync;

/// How many calls of a provider may hang before it is called no more.
const MAX_RUNNING: usize = 4;

type Provider = dyn Fn() -> Result<String, Box<dyn Error + Send + Sync>> + Send + Sync;

/// Wraps a provider's error, since an [`RpcError`](crate::RpcError) as a fault's direct source
/// would be taken for the server's reply.
#[derive(Debug, thiserror::Error)]
#[error("there is no bearer token")]
struct NoToken(#[source] Box<dyn Error + Send + Sync>);

pub(super) struct TokenSource {
    provider: Arc<Provider>,
    /// The newest first. A server may yet quote the others, in its answer to a slow call.
    grants: Mutex<[Option<Arc<Grant>>; 16]>,
}

/// One call of the provider.
pub(super) struct Grant {
    token: OnceLock<Result<String, Fault>>,
    pending: Receiver<()>,
    retired: AtomicBool,
    since: Instant,
    /// Whether no token has been taken into use since this call began.
    awaited: AtomicBool,
}

impl TokenSource {
    pub(super) fn new(provider: Arc<Provider>) -> Self {
        Self { provider, grants: Mutex::default() }
    }

    /// The grant to use now. `refused` is the one that has just earned this caller a 401.
    /// A provider that has run for longer than `timeout` is called again.
    pub(super) fn grant(
        &self,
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
            None => !newest.retired.load(Relaxed) && !matches!(newest.token.get(), Some(Err(_))),
        });
        if let Some(usable) = usable {
            return Ok(usable.clone());
        }
        let grant = self.ask()?;
        // The oldest makes room, unless its provider still runs and so must be counted.
        let oldest =
            grants.iter().rposition(|it| it.as_ref().is_none_or(|it| it.token.get().is_some()));
        grants[..=oldest.unwrap_or_default()].rotate_right(1);
        grants[0] = Some(grant.clone());
        Ok(grant)
    }

    pub(super) fn recent(&self) -> Vec<String> {
        let grants = self.grants.lock();
        grants.iter().flatten().filter_map(|grant| grant.token.get()?.clone().ok()).collect()
    }

    /// The thread is never joined, since the provider may block for ever.
    fn ask(&self) -> Result<Arc<Grant>, Fault> {
        let (running, pending) = bounded(0);
        let grant = Arc::new(Grant {
            token: OnceLock::new(),
            pending,
            retired: false.into(),
            since: Instant::now(),
            awaited: true.into(),
        });
        let (provider, shared) = (self.provider.clone(), grant.clone());
        sync::spawn("token", move || {
            shared.token.get_or_init(|| match sync::contain(|| provider()) {
                Ok(Ok(token)) => usable(token.trim()),
                Ok(Err(error)) => Err(failed(&error.to_string()).with_source(NoToken(error))),
                Err(panic) => Err(Fault::panicked("the token provider", &panic)),
            });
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

    /// Makes the next request ask the provider again.
    pub(super) fn retire(&self) {
        self.retired.store(true, Relaxed);
    }

    /// Waits for the value of `Authorization`, for as long as the exchange is wanted.
    pub(super) fn header(&self, exchange: &Exchange) -> Result<HeaderValue, Fault> {
        select! {
            recv(self.pending) -> _ => {}
            recv(exchange.over()) -> _ => {}
        }
        let token = self.token.get().ok_or_else(cut_off)?.as_ref().map_err(Fault::clone)?;
        sensitive(&format!("Bearer {token}")).ok_or_else(cut_off)
    }
}

fn usable(token: &str) -> Result<String, Fault> {
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(failed("its token is empty, or is not one word of visible ASCII"));
    }
    Ok(token.to_owned())
}

fn failed(why: &str) -> Fault {
    Fault::new(ErrorKind::Unauthorized, format!("the token provider failed: {why}"))
}

/// A header's value that `Debug` hides, or `None` if `text` cannot be one.
pub(super) fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_bytes(text.trim().as_bytes()).ok()?;
    value.set_sensitive(true);
    Some(value)
}
