//! What is remembered of a server's list, and for how long.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::paging::{Listed, fetch};
use super::{Client, Era, Mcp};
use crate::client::CallOptions;
use crate::error::{Error, ErrorKind, Fault};
use crate::protocol::{Attempt, RequestId};
use crate::sync::after;

pub(super) struct Listing<T>(Mutex<Cache<T>>);

struct Cache<T> {
    /// How often a server has said that the list changed.
    changes: u64,
    last: Option<Snapshot<T>>,
}

#[derive(Clone)]
struct Snapshot<T> {
    items: Arc<[T]>,
    epoch: u64,
    /// The count from before the first page, so that a change between pages is not missed.
    changes: u64,
    /// The stream that has reported changes since before the first page.
    watch: Option<RequestId>,
    fresh_until: Instant,
}

impl<T> Default for Listing<T> {
    fn default() -> Self {
        Self(Mutex::new(Cache { changes: 0, last: None }))
    }
}

impl<T: Listed> Listing<T> {
    pub(super) fn invalidate(&self) {
        self.0.lock().changes += 1;
    }

    /// The last list, however old.
    pub(super) fn last(&self) -> Option<Arc<[T]>> {
        Some(self.0.lock().last.as_ref()?.items.clone())
    }

    /// The list as it is now: from memory only within the time that the server allowed.
    pub(super) fn current(&self, mcp: &Mcp, attempt: &mut Attempt<'_>) -> Result<Arc<[T]>, Fault> {
        let watch = mcp.subscriber.watch(attempt, T::TOPIC)?;
        self.cached_or_fetched(mcp, attempt, |last| last.watch == watch && last.is_fresh())
    }

    /// The list for deciding on a replay. Once its `ttlMs` has passed, the cached list is used only
    /// if the server is sure to announce a change.
    pub(super) fn for_replay(
        &self,
        mcp: &Mcp,
        attempt: &mut Attempt<'_>,
    ) -> Result<Arc<[T]>, Fault> {
        let watch = mcp.subscriber.watch(attempt, T::TOPIC)?;
        // A legacy server announces changes unasked, but one that was replaced announces nothing.
        let says_so_unasked = mcp.server()?.info.era == Era::Legacy && attempt.has_fixed_server();
        let is_announced = (watch.is_some() || says_so_unasked) && !mcp.is_behind_relay;
        let usable = |last: &Snapshot<T>| last.watch == watch && (is_announced || last.is_fresh());
        attempt.preparing(|attempt| self.cached_or_fetched(mcp, attempt, usable))
    }

    /// The list for a use that the server checks anyway: any that this server gave will do,
    /// unless it is out of date and lacks the entry that is `wanted`.
    pub(super) fn containing(
        &self,
        mcp: &Mcp,
        attempt: &mut Attempt<'_>,
        wanted: impl Fn(&T) -> bool,
    ) -> Result<Arc<[T]>, Fault> {
        let usable = |last: &Snapshot<T>| last.is_fresh() || last.items.iter().any(&wanted);
        attempt.preparing(|attempt| self.cached_or_fetched(mcp, attempt, usable))
    }

    fn cached_or_fetched(
        &self,
        mcp: &Mcp,
        attempt: &mut Attempt<'_>,
        usable: impl Fn(&Snapshot<T>) -> bool,
    ) -> Result<Arc<[T]>, Fault> {
        let (changes, last) = {
            let cache = self.0.lock();
            (cache.changes, cache.last.clone())
        };
        let (epoch, began) = (attempt.epoch(), Instant::now());
        if let Some(last) =
            last.filter(|last| (last.epoch, last.changes) == (epoch, changes) && usable(last))
        {
            return Ok(last.items);
        }
        let watch = mcp.subscriber.live_stream(epoch, &T::TOPIC);
        let (items, ttl) = fetch(mcp, attempt)?;
        let items: Arc<[T]> = items.into();
        let last = &mut self.0.lock().last;
        if last.as_ref().is_none_or(|last| (last.epoch, last.changes) <= (epoch, changes)) {
            let fresh_until = after(began, ttl);
            *last = Some(Snapshot { items: items.clone(), epoch, changes, watch, fresh_until });
        }
        Ok(items)
    }
}

impl<T> Snapshot<T> {
    fn is_fresh(&self) -> bool {
        Instant::now() < self.fresh_until
    }
}

impl Client {
    /// Lists what a server has only if it declares the capability.
    pub(super) fn list<T: Listed>(
        &self,
        listing: &Listing<T>,
        options: &CallOptions,
    ) -> Result<Vec<T>, Error> {
        let mcp = self.protocol();
        self.run(T::METHOD, options, |attempt| {
            mcp.server()?.require(T::TOPIC.capability())?;
            Ok(listing.current(mcp, attempt)?.to_vec())
        })
    }
}

/// A server that cannot list its tools has said nothing about them, but may still run them.
pub(super) fn if_listed<T>(listed: Result<Arc<[T]>, Fault>) -> Result<Arc<[T]>, Fault> {
    listed.or_else(|fault| match fault.kind() {
        ErrorKind::Server | ErrorKind::InvalidReply => Ok(Arc::default()),
        ErrorKind::Unauthorized if fault.rpc().is_some() && fault.retry().is_none() => {
            Ok(Arc::default())
        }
        _ => Err(fault),
    })
}
