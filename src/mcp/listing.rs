//! What is cached of a server's lists, and for how long.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::{Client, Era, Mcp, Topic, headers, paging, salvage};
use crate::client::CallOptions;
use crate::error::{Error, ErrorKind, Fault};
use crate::protocol::{Attempt, RequestId};
use crate::sync::after;
use crate::wire::json::{Verbatim, value};

/// An entry of one of the server's lists.
pub(crate) trait Listed: DeserializeOwned + Clone {
    const METHOD: &str;
    const MEMBER: &str;
    const TOPIC: Topic;

    fn cache(mcp: &Mcp) -> &ListCache<Self>;
    fn with_raw(self, raw: Verbatim) -> Self;
}

/// Implements [`Listed`] for a struct with a field `raw`, and gives it that field's accessor.
macro_rules! listed {
    ($entry:ty, $cache:ident, $method:literal, $member:literal, $topic:ident) => {
        impl $entry {
            /// The entry exactly as the server wrote it, if it came from a listing.
            pub fn raw(&self) -> Option<&RawValue> {
                self.raw.0.as_deref()
            }
        }

        impl super::listing::Listed for $entry {
            const METHOD: &str = $method;
            const MEMBER: &str = $member;
            const TOPIC: super::Topic = super::Topic::$topic;

            fn cache(mcp: &super::Mcp) -> &super::listing::ListCache<Self> {
                &mcp.$cache
            }

            fn with_raw(self, raw: Verbatim) -> Self {
                Self { raw, ..self }
            }
        }
    };
}
pub(super) use listed;

pub(crate) struct ListCache<T> {
    /// How often a server has said that the list changed.
    changes: Mutex<u64>,
    last: Mutex<Option<Snapshot<T>>>,
}

#[derive(Clone)]
struct Snapshot<T> {
    items: Arc<[T]>,
    /// The epoch, and the count of changes from before the first page, so that a change between
    /// pages is not missed.
    version: (u64, u64),
    /// The stream that has reported changes since before the first page.
    watch: Option<RequestId>,
    fresh_until: Instant,
}

impl<T> Default for ListCache<T> {
    fn default() -> Self {
        Self { changes: Mutex::new(0), last: Mutex::new(None) }
    }
}

impl<T> ListCache<T> {
    pub(super) fn invalidate(&self) {
        *self.changes.lock() += 1;
    }

    /// The last list, however old.
    pub(super) fn last(&self) -> Option<Arc<[T]>> {
        Some(self.last.lock().as_ref()?.items.clone())
    }
}

type List<T> = Result<Arc<[T]>, Fault>;
/// A list as far as its cursors led, and why they led no further, if there may be more.
pub(crate) type Listing<L> = (L, Option<Fault>);

impl Mcp {
    /// The list as it is now: from the cache only within the time that the server allowed.
    pub(super) fn current_list<T: Listed>(
        &self,
        attempt: &mut Attempt<'_>,
    ) -> Result<Listing<Arc<[T]>>, Fault> {
        let watch = self.subscriber.watch(attempt, T::TOPIC)?;
        self.cached_or_fetched(attempt, |last, is_fresh| last.watch == watch && is_fresh)
    }

    /// The list for deciding on a replay. Once its `ttlMs` has passed, the cached list is used only
    /// if the server is sure to announce a change.
    pub(super) fn list_for_replay<T: Listed>(&self, attempt: &mut Attempt<'_>) -> List<T> {
        let watch = self.subscriber.watch(attempt, T::TOPIC)?;
        // A legacy server announces changes unasked, but one that was replaced announces nothing.
        let unasked = self.server()?.info.era == Era::Legacy && attempt.has_fixed_server();
        let announces = (watch.is_some() || unasked) && !self.is_behind_relay;
        let usable = |last: &Snapshot<T>, is_fresh| last.watch == watch && (announces || is_fresh);
        Ok(attempt.preparing(|attempt| self.cached_or_fetched(attempt, usable))?.0)
    }

    /// The list for a use that the server checks anyway: any that this server gave will do,
    /// unless it is out of date and lacks the entry that is `wanted`.
    pub(super) fn list_with<T: Listed>(
        &self,
        attempt: &mut Attempt<'_>,
        wanted: impl Fn(&T) -> bool,
    ) -> List<T> {
        let usable = |last: &Snapshot<T>, is_fresh| is_fresh || last.items.iter().any(&wanted);
        Ok(attempt.preparing(|attempt| self.cached_or_fetched(attempt, usable))?.0)
    }

    /// `usable` is also told whether the cached list is within its `ttlMs`.
    fn cached_or_fetched<T: Listed>(
        &self,
        attempt: &mut Attempt<'_>,
        usable: impl Fn(&Snapshot<T>, bool) -> bool,
    ) -> Result<Listing<Arc<[T]>>, Fault> {
        let (cache, began) = (T::cache(self), Instant::now());
        let version = (attempt.epoch(), *cache.changes.lock());
        let cached = cache.last.lock().clone().filter(|last| last.version == version);
        if let Some(last) = cached.filter(|last| usable(last, began < last.fresh_until)) {
            return Ok((last.items, None));
        }
        let watch = self.subscriber.live_stream(attempt.epoch(), &T::TOPIC);
        let checks_headers = T::TOPIC == Topic::Tools && self.server()?.metadata.mirrors_params();
        let mut items = Vec::new();
        let ttl = paging::entries(self, attempt, [T::METHOD, T::MEMBER], &mut |raw| {
            if checks_headers {
                headers::mirrored(&value(raw)["inputSchema"])?;
            }
            let (item, left_out) =
                salvage::decode_rest::<T>(|| value(raw)).map_err(|error| error.to_string())?;
            items.push(item.with_raw(Verbatim(Some(raw.to_owned().into()))));
            Ok(left_out)
        })?;
        let (items, mut last): (Arc<[T]>, _) = (items.into(), cache.last.lock());
        if let Ok(ttl) = ttl
            && last.as_ref().is_none_or(|last| last.version <= version)
        {
            let fresh_until = after(began, ttl);
            *last = Some(Snapshot { items: items.clone(), version, watch, fresh_until });
        }
        Ok((items, ttl.err()))
    }
}

impl Client {
    /// Lists what a server has only if it declares the capability.
    pub(crate) fn list<T: Listed>(&self, options: &CallOptions) -> Result<Listing<Vec<T>>, Error> {
        let mcp = self.protocol();
        self.run(T::METHOD, options, |attempt| {
            mcp.server()?.require(T::TOPIC.capability())?;
            mcp.current_list(attempt).map(|(all, dead_end)| (all.to_vec(), dead_end))
        })
    }
}

/// A server that cannot list its tools has said nothing about them, but may still run them.
pub(super) fn if_listed<T>(listed: List<T>) -> List<T> {
    listed.or_else(|fault| match fault.kind() {
        ErrorKind::Server | ErrorKind::InvalidReply => Ok(Arc::default()),
        ErrorKind::Unauthorized if fault.rpc().is_some() && fault.retry().is_none() => {
            Ok(Arc::default())
        }
        _ => Err(fault),
    })
}
