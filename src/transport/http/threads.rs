//! The threads of one connection. Each runs one exchange at a time, and ends when it finds none.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::exchange::{Exchange, Role};
use super::{Fault, Pool, transient};
use crate::sync::threads::Thread;
use crate::wire::RequestId;

/// Calls beyond this wait for their turn.
pub(super) const MAX_CALLS: usize = 256;
/// The threads beyond `MAX_CALLS` are kept for probes, notices and answers, which the calls may be
/// waiting for.
pub(super) const MAX_THREADS: usize = MAX_CALLS + 64;
/// Subscriptions do not end by themselves, so they do not count towards the other limits.
pub(super) const MAX_SUBSCRIPTIONS: usize = 256;
/// How many threads may be busy with an exchange that is settled. Such a one is about to end, or
/// waits in the hope that the server ends its stream.
const MAX_SETTLED: usize = 8;
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);

type Work = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(super) struct ExchangeThreads {
    pub(super) pool: Arc<Pool>,
    table: Mutex<ThreadTable>,
    work_came: Condvar,
    exchange_ended: Condvar,
}

#[derive(Default)]
struct ThreadTable {
    started: u64,
    /// The oldest first, each with whether it runs on one of these threads.
    exchanges: BTreeMap<u64, (Arc<Exchange>, bool)>,
    subscriptions: usize,
    /// There is a thread for each: a new one, an idle one, or one whose exchange is settled.
    queue: VecDeque<(u64, Work)>,
    /// The threads that run no exchange.
    idle: usize,
    threads: Vec<Thread>,
    is_closed: bool,
}

impl ThreadTable {
    /// How many exchanges count towards the limit of one in this role.
    fn in_use(&self, role: Role) -> usize {
        match role.is_subscription() {
            true => self.subscriptions,
            false => self.exchanges.len() - self.subscriptions,
        }
    }

    /// Whether a thread is about to be free for one more exchange, if need be by cutting its own.
    fn frees_thread(&self) -> bool {
        let Some(promised) = self.queue.len().checked_sub(self.idle) else { return true };
        let settled = self.exchanges.values().filter(|it| it.1 && it.0.is_settled());
        let settled: Vec<_> = settled.map(|it| &it.0).collect();
        if settled.len() < promised + MAX_SETTLED {
            return false;
        }
        let lingering = settled.iter().filter(|it| it.control.has_connection());
        let ending = settled.len().saturating_sub(lingering.clone().count());
        lingering.take((promised + 1).saturating_sub(ending)).for_each(|it| _ = it.cut());
        true
    }
}

impl ExchangeThreads {
    /// Counts an exchange, unless there are `limit` of its kind. It must then be [run](Self::run) or
    /// [ended](Self::end), under the number that this returns.
    pub(super) fn admit(&self, exchange: &Arc<Exchange>, limit: usize) -> Option<u64> {
        let mut table = self.table.lock();
        if table.in_use(exchange.role) >= limit {
            // Streams that a server leaves open after their replies must not keep out new calls.
            table
                .exchanges
                .values()
                .filter(|it| it.1 && it.0.is_settled())
                .for_each(|it| _ = it.0.cut());
        }
        let number = Some(table.started).filter(|_| table.in_use(exchange.role) < limit)?;
        table.started += 1;
        table.subscriptions += usize::from(exchange.role.is_subscription());
        table.exchanges.insert(number, (exchange.clone(), false));
        Some(number)
    }

    pub(super) fn run(self: &Arc<Self>, number: u64, work: Work) -> Result<(), Fault> {
        let mut table = self.table.lock();
        // The exchange has then been cut, and nobody would join a new thread.
        if table.is_closed {
            self.remove(&mut table, number);
            return Ok(());
        } else if !table.frees_thread() {
            let threads = self.clone();
            let thread = Thread::spawn("http", move || threads.serve()).map_err(|error| {
                self.remove(&mut table, number);
                transient(format!("cannot spawn a thread: {error}"))
            })?;
            table.threads.retain(|thread| !thread.try_join());
            table.threads.push(thread);
            table.idle += 1;
        }
        table.queue.push_back((number, work));
        drop(table);
        self.work_came.notify_one();
        Ok(())
    }

    /// For an exchange that has needed no thread.
    pub(super) fn end(&self, number: u64) {
        self.remove(&mut self.table.lock(), number);
    }

    fn remove(&self, table: &mut ThreadTable, number: u64) {
        let ended = table.exchanges.remove(&number);
        table.subscriptions -= usize::from(ended.is_some_and(|it| it.0.role.is_subscription()));
        self.exchange_ended.notify_all();
    }

    fn serve(&self) {
        let mut table = self.table.lock();
        loop {
            let wait = |it: &mut ThreadTable| it.queue.is_empty() && !it.is_closed;
            self.work_came.wait_while_for(&mut table, wait, IDLE_TIMEOUT);
            table.idle -= 1;
            let Some((number, work)) = table.queue.pop_front() else { break };
            table.exchanges.entry(number).and_modify(|it| it.1 = true);
            MutexGuard::unlocked(&mut table, work);
            self.remove(&mut table, number);
            table.idle += 1;
        }
        drop(table);
        self.pool.close_stale();
    }

    /// Waits up to `span` until fewer than `limit` exchanges count against this role.
    pub(super) fn await_room(&self, role: Role, limit: usize, span: Duration) {
        let mut table = self.table.lock();
        self.exchange_ended.wait_while_for(&mut table, |it| it.in_use(role) >= limit, span);
    }

    /// Waits up to `span` for all threads to end, and closes the idle connections.
    pub(super) fn close(&self, span: Duration) {
        let (mut table, deadline) = (self.table.lock(), Instant::now() + span);
        table.is_closed = true;
        let threads = std::mem::take(&mut table.threads);
        drop(table);
        self.work_came.notify_all();
        threads.iter().for_each(|thread| _ = thread.join_until(deadline));
        self.pool.close();
    }

    pub(super) fn exchanges(&self) -> Vec<Arc<Exchange>> {
        self.table.lock().exchanges.values().map(|it| it.0.clone()).collect()
    }

    pub(super) fn find(&self, id: RequestId) -> Option<Arc<Exchange>> {
        self.table.lock().exchanges.values().find(|it| it.0.id() == Some(id)).map(|it| it.0.clone())
    }

    /// Marks this moment, for [`has_call_from_before`](Self::has_call_from_before).
    pub(super) fn mark(&self) -> u64 {
        self.table.lock().started
    }

    pub(super) fn has_call_from_before(&self, mark: u64) -> bool {
        self.table.lock().exchanges.range(..mark).any(|(_, it)| it.0.is_awaited())
    }
}
