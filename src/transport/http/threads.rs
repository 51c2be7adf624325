//! The threads of one connection, one for each exchange.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::exchange::{Exchange, Role};
use super::{Fault, transient};
use crate::sync::{self, JoinHandle};
use crate::wire::RequestId;

/// Calls beyond this wait for their turn.
pub(super) const MAX_CALLS: usize = 256;
/// The threads beyond `MAX_CALLS` are kept for probes, notices and answers, which the calls may be
/// waiting for.
pub(super) const MAX_THREADS: usize = MAX_CALLS + 64;
/// Subscriptions do not end by themselves, so they do not count towards the other limits.
pub(super) const MAX_SUBSCRIPTIONS: usize = 256;
/// How many streams may stay open after their reply, in the hope that the server ends them.
const MAX_LINGERING: usize = 8;

#[derive(Default)]
pub(super) struct ExchangeThreads {
    table: Mutex<ThreadTable>,
    thread_ended: Condvar,
}

#[derive(Default)]
struct ThreadTable {
    spawned: u64,
    /// The oldest first.
    running: BTreeMap<u64, (Arc<Exchange>, JoinHandle<()>)>,
    /// The last thread to end. The next one to end joins it.
    last_ended: Option<JoinHandle<()>>,
}

impl ThreadTable {
    /// How many threads count towards the limit of an exchange in this role.
    fn in_use(&self, role: Role) -> usize {
        let roles = self.running.values().map(|(exchange, _)| exchange.role);
        roles.filter(|other| other.is_subscription() == role.is_subscription()).count()
    }
}

impl ExchangeThreads {
    /// Starts `work` on a thread, unless `limit` threads of its kind are running.
    pub(super) fn spawn(
        self: &Arc<Self>,
        exchange: &Arc<Exchange>,
        limit: usize,
        work: impl FnOnce() + Send + 'static,
    ) -> Result<bool, Fault> {
        let lingering = self.exchanges().into_iter().rev().filter(|other| other.is_lingering());
        lingering.skip(MAX_LINGERING).for_each(|other| _ = other.cut());

        // Held over the spawn, so that the thread finds its own entry when it ends.
        let mut table = self.table.lock();
        if table.in_use(exchange.role) >= limit {
            return Ok(false);
        }
        let (threads, number) = (self.clone(), table.spawned);
        let thread = sync::spawn("http", move || {
            work();
            threads.finish(number);
        });
        let thread =
            thread.map_err(|error| transient(format!("cannot spawn a thread: {error}")))?;
        table.spawned += 1;
        table.running.insert(number, (exchange.clone(), thread));
        Ok(true)
    }

    fn finish(&self, number: u64) {
        let mut table = self.table.lock();
        let thread = table.running.remove(&number).map(|(_, thread)| thread);
        let previous = std::mem::replace(&mut table.last_ended, thread);
        drop(table);
        self.thread_ended.notify_all();
        previous.map(JoinHandle::join);
    }

    /// Waits up to `span` until fewer than `limit` threads count against this role.
    pub(super) fn await_room(&self, role: Role, limit: usize, span: Duration) {
        let mut table = self.table.lock();
        self.thread_ended.wait_while_for(&mut table, |it| it.in_use(role) >= limit, span);
    }

    /// Waits up to `span` for all threads to end.
    pub(super) fn join(&self, span: Duration) {
        let mut table = self.table.lock();
        self.thread_ended.wait_while_for(&mut table, |it| !it.running.is_empty(), span);
        let last_ended = table.last_ended.take();
        drop(table);
        last_ended.map(JoinHandle::join);
    }

    pub(super) fn exchanges(&self) -> Vec<Arc<Exchange>> {
        self.table.lock().running.values().map(|(exchange, _)| exchange.clone()).collect()
    }

    pub(super) fn find(&self, id: RequestId) -> Option<Arc<Exchange>> {
        let table = self.table.lock();
        let mut exchanges = table.running.values().map(|(exchange, _)| exchange);
        exchanges.find(|exchange| exchange.id() == Some(id)).cloned()
    }

    /// Marks this moment, for [`has_call_from_before`](Self::has_call_from_before).
    pub(super) fn mark(&self) -> u64 {
        self.table.lock().spawned
    }

    pub(super) fn has_call_from_before(&self, mark: u64) -> bool {
        let table = self.table.lock();
        let mut older = table.running.range(..mark).map(|(_, (exchange, _))| exchange);
        older.any(|exchange| exchange.is_awaited())
    }
}
