//! A paged list, and what is remembered of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::json::{Verbatim, decode, split, value};
use super::{Client, Era, Mcp, Topic};
use crate::client::CallOptions;
use crate::error::{Error, ErrorKind, Fault};
use crate::patience::after;
use crate::protocol::{Attempt, Protocol, RequestId};
use crate::wire::{Request, excerpt};

const MAX_PAGES: usize = 1000;
const MAX_BYTES: usize = 64 << 20;
/// Entries that are left out after these many are only counted.
const MAX_COMPLAINTS: usize = 20;

/// An entry of one of the server's lists.
pub(super) trait Listed: DeserializeOwned + Clone {
    const METHOD: &str;
    const MEMBER: &str;
    const TOPIC: Topic;

    fn keep(&mut self, raw: Verbatim);

    /// Says why it must not be offered where requests are mirrored into headers.
    fn check_for_headers(&self) -> Result<(), String> {
        Ok(())
    }
}

pub(super) struct Listing<T>(Mutex<Memory<T>>);

struct Memory<T> {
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
        Self(Mutex::new(Memory { changes: 0, last: None }))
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
        let watch = mcp.changes.watch(attempt, T::TOPIC)?;
        self.recall_or_fetch(mcp, attempt, |last| last.watch == watch && last.is_fresh())
    }

    /// The list for deciding on a replay. It outlasts its time only if a change would be heard of.
    pub(super) fn trustworthy(
        &self,
        mcp: &Mcp,
        attempt: &mut Attempt<'_>,
    ) -> Result<Arc<[T]>, Fault> {
        let watch = mcp.changes.watch(attempt, T::TOPIC)?;
        let heard = watch.is_some() || mcp.session()?.info.era == Era::Legacy;
        let usable = |last: &Snapshot<T>| last.watch == watch && (heard || last.is_fresh());
        attempt.preparing(|attempt| self.recall_or_fetch(mcp, attempt, usable))
    }

    /// The list for a use that the server checks anyway: any that this server gave will do,
    /// unless it is out of date and lacks the entry that is `wanted`.
    pub(super) fn holding(
        &self,
        mcp: &Mcp,
        attempt: &mut Attempt<'_>,
        wanted: impl Fn(&T) -> bool,
    ) -> Result<Arc<[T]>, Fault> {
        let usable = |last: &Snapshot<T>| last.is_fresh() || last.items.iter().any(&wanted);
        attempt.preparing(|attempt| self.recall_or_fetch(mcp, attempt, usable))
    }

    fn recall_or_fetch(
        &self,
        mcp: &Mcp,
        attempt: &mut Attempt<'_>,
        usable: impl Fn(&Snapshot<T>) -> bool,
    ) -> Result<Arc<[T]>, Fault> {
        let (changes, last) = {
            let memory = self.0.lock();
            (memory.changes, memory.last.clone())
        };
        let (epoch, began) = (attempt.epoch(), Instant::now());
        if let Some(last) =
            last.filter(|last| (last.epoch, last.changes) == (epoch, changes) && usable(last))
        {
            return Ok(last.items);
        }
        let watch = mcp.changes.live_stream(epoch, &T::TOPIC);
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
            mcp.session()?.require(T::TOPIC.capability())?;
            Ok(listing.current(mcp, attempt)?.to_vec())
        })
    }
}

/// A server that cannot list its tools has said nothing about them, but may still run them.
pub(super) fn if_listed<T>(listed: Result<Arc<[T]>, Fault>) -> Result<Arc<[T]>, Fault> {
    listed.or_else(|fault| match fault.kind() {
        ErrorKind::Server | ErrorKind::InvalidReply => Ok(Arc::default()),
        _ => Err(fault),
    })
}

/// All pages come from one server, since a cursor means nothing to the next.
fn fetch<T: Listed>(mcp: &Mcp, attempt: &mut Attempt<'_>) -> Result<(Vec<T>, Duration), Fault> {
    let flawed = |flaw: &str| {
        Fault::new(ErrorKind::InvalidReply, format!("the answer to {} {flaw}", T::METHOD))
    };
    let (mirrors, peer) = (mcp.session()?.envelope.mirrors_params(), attempt.peer());
    let mut request = Request::new(T::METHOD);
    let (mut items, mut cursors, mut ttl) = (Vec::new(), BTreeSet::new(), Duration::MAX);
    let (mut bytes, mut left_out) = (0, 0);
    loop {
        let result = mcp.exchange(attempt, &mut request)?;
        let page: BTreeMap<String, &RawValue> = split(&result)?;
        let listed =
            page.get(T::MEMBER).ok_or_else(|| flawed(&format!("has no `{}`", T::MEMBER)))?;
        for entry in split::<Vec<&RawValue>>(listed)? {
            match admit(entry, mirrors) {
                Ok(item) => items.push(item),
                Err(flaw) => {
                    left_out += 1;
                    if left_out <= MAX_COMPLAINTS {
                        let name = excerpt(value(entry)["name"].to_string().as_bytes());
                        peer.skipped(format!("the entry {name} of {}: {flaw}", T::METHOD));
                    }
                }
            }
        }
        let ttl_ms = page.get("ttlMs").and_then(|ttl| decode::<f64>(ttl).ok());
        ttl = ttl.min(Duration::from_millis(ttl_ms.unwrap_or(0.0) as u64));
        bytes += result.get().len();

        let Some(cursor) = page.get("nextCursor").filter(|cursor| cursor.get() != "null") else {
            break;
        };
        decode::<String>(cursor)?;
        request.set("cursor", cursor);
        if !cursors.insert(cursor.get().to_owned()) {
            return Err(flawed("never ends: the server repeated a cursor"));
        } else if cursors.len() >= MAX_PAGES || bytes > MAX_BYTES {
            let mib = MAX_BYTES >> 20;
            let message =
                format!("the listing is over the limit of {MAX_PAGES} pages or {mib} MiB");
            return Err(Fault::new(ErrorKind::TooLarge, message));
        }
    }
    if left_out > MAX_COMPLAINTS {
        peer.skipped(format!("{} more entries of {}", left_out - MAX_COMPLAINTS, T::METHOD));
    }
    Ok((items, ttl))
}

fn admit<T: Listed>(entry: &RawValue, mirrors: bool) -> Result<T, String> {
    let mut item: T = serde_json::from_value(value(entry)).map_err(|error| error.to_string())?;
    if mirrors {
        item.check_for_headers()?;
    }
    item.keep(Verbatim(Some(entry.to_owned().into())));
    Ok(item)
}
