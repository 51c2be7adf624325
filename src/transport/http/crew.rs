//! The threads of one connection, one for each exchange.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::exchange::{Exchange, Role};
use super::{Fault, setback};
use crate::sync::{self, JoinHandle};
use crate::wire::RequestId;

/// Calls beyond this wait for their turn.
pub(super) const MAX_CALLS: usize = 256;
/// The rest is for probes, notices and answers, which the calls may be waiting for.
pub(super) const MAX_THREADS: usize = MAX_CALLS + 64;
/// These never end, so they are counted apart from all the rest.
pub(super) const MAX_SUBSCRIPTIONS: usize = 256;
/// How many streams may stay open after their reply, in the hope that the server ends them.
const MAX_LINGERING: usize = 8;

#[derive(Default)]
pub(super) struct Crew {
    roster: Mutex<Roster>,
    thread_ended: Condvar,
}

#[derive(Default)]
struct Roster {
    hired: u64,
    /// The oldest first.
    working: BTreeMap<u64, (Arc<Exchange>, JoinHandle<()>)>,
    /// The last thread to end. The next one to end joins it.
    retired: Option<JoinHandle<()>>,
}

impl Roster {
    /// How many threads count towards the limit of an exchange in this role.
    fn rivals(&self, role: Role) -> usize {
        let roles = self.working.values().map(|(exchange, _)| exchange.role);
        roles.filter(|other| other.is_subscription() == role.is_subscription()).count()
    }
}

impl Crew {
    /// Starts `work` on a thread, unless it has `limit` rivals already.
    pub(super) fn hire(
        self: &Arc<Self>,
        exchange: &Arc<Exchange>,
        limit: usize,
        work: impl FnOnce() + Send + 'static,
    ) -> Result<bool, Fault> {
        let lingering = self.exchanges().into_iter().rev().filter(|other| other.is_lingering());
        lingering.skip(MAX_LINGERING).for_each(|other| _ = other.cut());

        // Held over the spawn, so that the thread finds its own entry when it ends.
        let mut roster = self.roster.lock();
        if roster.rivals(exchange.role) >= limit {
            return Ok(false);
        }
        let (crew, number) = (self.clone(), roster.hired);
        let thread = sync::spawn("http", move || {
            work();
            crew.retire(number);
        });
        let thread = thread.map_err(|error| setback(format!("cannot spawn a thread: {error}")))?;
        roster.hired += 1;
        roster.working.insert(number, (exchange.clone(), thread));
        Ok(true)
    }

    fn retire(&self, number: u64) {
        let mut roster = self.roster.lock();
        let thread = roster.working.remove(&number).map(|(_, thread)| thread);
        let previous = std::mem::replace(&mut roster.retired, thread);
        drop(roster);
        self.thread_ended.notify_all();
        previous.map(JoinHandle::join);
    }

    /// Waits up to `span` until an exchange in this role has fewer than `limit` rivals.
    pub(super) fn await_room(&self, role: Role, limit: usize, span: Duration) {
        let mut roster = self.roster.lock();
        self.thread_ended.wait_while_for(&mut roster, |it| it.rivals(role) >= limit, span);
    }

    /// Waits up to `span` for all threads to end.
    pub(super) fn join(&self, span: Duration) {
        let mut roster = self.roster.lock();
        self.thread_ended.wait_while_for(&mut roster, |it| !it.working.is_empty(), span);
        let retired = roster.retired.take();
        drop(roster);
        retired.map(JoinHandle::join);
    }

    pub(super) fn exchanges(&self) -> Vec<Arc<Exchange>> {
        self.roster.lock().working.values().map(|(exchange, _)| exchange.clone()).collect()
    }

    pub(super) fn find(&self, id: RequestId) -> Option<Arc<Exchange>> {
        let roster = self.roster.lock();
        let mut exchanges = roster.working.values().map(|(exchange, _)| exchange);
        exchanges.find(|exchange| exchange.id() == Some(id)).cloned()
    }

    /// Marks this moment, for [`has_call_from_before`](Self::has_call_from_before).
    pub(super) fn mark(&self) -> u64 {
        self.roster.lock().hired
    }

    pub(super) fn has_call_from_before(&self, mark: u64) -> bool {
        let roster = self.roster.lock();
        let mut older = roster.working.range(..mark).map(|(_, (exchange, _))| exchange);
        older.any(|exchange| matches!(exchange.role, Role::Call(_)) && exchange.is_open())
    }
}
