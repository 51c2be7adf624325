//! A paged list, and what is remembered of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{Mcp, decode};
use crate::error::{ErrorKind, Fault};
use crate::patience::after;
use crate::protocol::{Attempt, Protocol};
use crate::wire::Request;

const MAX_PAGES: usize = 1000;
const MAX_BYTES: usize = 64 << 20;

pub(super) struct Listing<T> {
    method: &'static str,
    member: &'static str,
    memory: Mutex<Memory<T>>,
}

struct Memory<T> {
    /// How often a server has said that the list changed.
    changes: u64,
    last: Option<Snapshot<T>>,
}

struct Snapshot<T> {
    items: Arc<[T]>,
    epoch: u64,
    /// The count from before the first page, so that a change between pages is not missed.
    changes: u64,
    fresh_until: Instant,
}

impl<T: DeserializeOwned> Listing<T> {
    pub(super) fn new(method: &'static str, member: &'static str) -> Self {
        Self { method, member, memory: Mutex::new(Memory { changes: 0, last: None }) }
    }

    pub(super) fn invalidate(&self) {
        self.memory.lock().changes += 1;
    }

    /// The last list, however old.
    pub(super) fn last(&self) -> Option<Arc<[T]>> {
        Some(self.memory.lock().last.as_ref()?.items.clone())
    }

    /// The list as it is now: from memory only within the time that the server allowed.
    pub(super) fn current(&self, mcp: &Mcp, attempt: &mut Attempt<'_>) -> Result<Arc<[T]>, Fault> {
        match self.recall(attempt.epoch()) {
            Some((items, fresh_until)) if Instant::now() < fresh_until => Ok(items),
            _ => self.fetch(mcp, attempt),
        }
    }

    /// The list for preparing a call: fetched once per server, and again after it has changed.
    pub(super) fn of_this_server(
        &self,
        mcp: &Mcp,
        attempt: &mut Attempt<'_>,
    ) -> Result<Arc<[T]>, Fault> {
        match self.recall(attempt.epoch()) {
            Some((items, _)) => Ok(items),
            None => attempt.preparing(|attempt| self.fetch(mcp, attempt)),
        }
    }

    fn recall(&self, epoch: u64) -> Option<(Arc<[T]>, Instant)> {
        let memory = self.memory.lock();
        let last = memory
            .last
            .as_ref()
            .filter(|last| (last.epoch, last.changes) == (epoch, memory.changes))?;
        Some((last.items.clone(), last.fresh_until))
    }

    /// All pages come from one server, since a cursor means nothing to the next.
    fn fetch(&self, mcp: &Mcp, attempt: &mut Attempt<'_>) -> Result<Arc<[T]>, Fault> {
        let (epoch, changes, began) = (attempt.epoch(), self.memory.lock().changes, Instant::now());
        let mut request = Request::new(self.method);
        let (mut items, mut cursors, mut bytes, mut ttl) =
            (Vec::new(), BTreeSet::new(), 0, Duration::MAX);
        loop {
            let result = mcp.exchange(attempt, &mut request)?;
            let page: BTreeMap<String, Box<RawValue>> = decode(&result)?;
            let listed = page
                .get(self.member)
                .ok_or_else(|| self.flawed(&format!("has no `{}`", self.member)))?;
            items.append(&mut decode(listed)?);
            let ttl_ms = page.get("ttlMs").and_then(|ttl| decode::<f64>(ttl).ok());
            ttl = ttl.min(Duration::from_millis(ttl_ms.unwrap_or(0.0) as u64));
            bytes += result.get().len();

            let cursor = page
                .get("nextCursor")
                .map(|cursor| decode::<Option<String>>(cursor))
                .transpose()?;
            let Some(cursor) = cursor.flatten() else { break };
            request.set("cursor", &cursor);
            if !cursors.insert(cursor) {
                return Err(self.flawed("never ends: the server repeated a cursor"));
            } else if cursors.len() >= MAX_PAGES || bytes > MAX_BYTES {
                let message = format!(
                    "the listing is over the limit of {MAX_PAGES} pages or {} MiB",
                    MAX_BYTES >> 20
                );
                return Err(Fault::new(ErrorKind::TooLarge, message));
            }
        }
        let items: Arc<[T]> = items.into();
        let last = &mut self.memory.lock().last;
        if last.as_ref().is_none_or(|last| (last.epoch, last.changes) <= (epoch, changes)) {
            *last = Some(Snapshot {
                items: items.clone(),
                epoch,
                changes,
                fresh_until: after(began, ttl),
            });
        }
        Ok(items)
    }

    fn flawed(&self, flaw: &str) -> Fault {
        Fault::new(ErrorKind::InvalidReply, format!("the answer to {} {flaw}", self.method))
    }
}
