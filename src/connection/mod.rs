//! One epoch of one server: the write gate, the pending calls, and the verdict on each.
//!
//! ```text
//! open ── fail ──▶ failed ── close ──▶ settled
//!          no more writes;     the server is gone, its last replies are in,
//!          replies still count and what is still pending gets its verdict
//! ```
//!
//! One mutex guards the [`Table`]. No link is called while it is held. The client takes it inside
//! the state lock, so nothing here may call the client while holding it.

mod abandoned;
mod gate;
mod link;
mod outbox;
mod pending;
mod skipped;
mod stderr;

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

pub(crate) use abandoned::OnLate;
use abandoned::Record;
pub(crate) use link::{CallFacts, OutboundMessage};
pub use link::{Link, Outgoing, SendError, Stop};
use outbox::Outbox;
use pending::Slot;
pub(crate) use pending::{Abandoned, Outcome, Purpose, Reply, Wakeup};
use skipped::Skipped;
use stderr::Stderr;

use crate::error::{Delivery, ErrorKind, Fault};
use crate::lifecycle::Epoch;
use crate::sync::{self, Condvar, Deadline, Mutex, MutexGuard, Spinner};
use crate::wire::RequestId;

/// How long a write may take to notice that its connection has ended.
const WRITER_EXIT: Duration = Duration::from_secs(2);

/// A message that failed, and whether the server may have it.
#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) delivery: Delivery,
    pub(crate) fault: Fault,
}

impl Failure {
    pub(crate) fn not_sent(fault: Fault) -> Self {
        Self { delivery: Delivery::NotSent, fault }
    }

    pub(crate) fn unknown(fault: Fault) -> Self {
        Self { delivery: Delivery::Unknown, fault }
    }
}

pub(crate) struct Connection {
    pub(crate) epoch: Epoch,
    pub(crate) stderr: Stderr,
    link: OnceLock<Box<dyn Link>>,
    table: Mutex<Table>,
    /// Signals the outbox and the connection's end. Each call has its own for its reply.
    changed: Condvar,
    /// Wakes one writer at a time, since only one can have the gate.
    turn: Condvar,
    spinner: Spinner,
    /// Tells the lifecycle of the first fault.
    report: Box<dyn Fn(Fault) + Send + Sync>,
    pub(crate) trace: Option<Trace>,
}

/// Is shown each message just before the link is.
pub(crate) type Trace = Box<dyn Fn(&[u8]) + Send + Sync>;

#[derive(Default)]
struct Table {
    /// The first fault. Once it is set, the gate never opens again.
    fault: Option<Fault>,
    /// An oversize message is the cause to name even if the server's exit was noticed first.
    oversize: Option<Fault>,
    /// The cause with exit status and stderr, once the connection is settled.
    final_fault: Option<Fault>,
    /// How many may write at once: none until there is a link.
    gate_width: usize,
    writers: usize,
    /// All bytes on the wire, or `None` once a write has left that in doubt.
    written: Option<u64>,
    /// Whether a thread is bringing the server's state up to date.
    syncing: bool,
    /// With a fixed hasher, since the ids are ours and loom needs the same order in each run.
    slots: HashMap<RequestId, Slot, BuildHasherDefault<DefaultHasher>>,
    abandoned: BTreeMap<RequestId, Record>,
    /// Whether a caller's message has entered the gate.
    called: bool,
    /// Whether the server has answered a call.
    served: bool,
    skipped: Skipped,
    outbox: Outbox,
}

impl Connection {
    pub(crate) fn new(epoch: Epoch, report: impl Fn(Fault) + Send + Sync + 'static) -> Self {
        Self {
            epoch,
            stderr: Stderr::default(),
            link: OnceLock::new(),
            table: Mutex::new(Table { written: Some(0), ..Table::default() }),
            changed: Condvar::default(),
            turn: Condvar::default(),
            spinner: Spinner::default(),
            report: Box::new(report),
            trace: None,
        }
    }

    pub(crate) fn attach(&self, link: Box<dyn Link>) {
        let link = self.link.get_or_init(|| link);
        let gate_width = if link.is_serial() { 1 } else { usize::MAX };
        self.table.lock().gate_width = gate_width;
        self.turn.notify_all();
    }

    pub(crate) fn pid(&self) -> Option<u32> {
        self.link.get()?.pid()
    }

    pub(crate) fn fault(&self) -> Option<Fault> {
        self.table.lock().fault.clone()
    }

    #[cfg_attr(windows, allow(dead_code))]
    pub(crate) fn was_called(&self) -> bool {
        self.table.lock().called
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.table.lock().final_fault.is_some()
    }

    /// Closes the gate for good, and tells the lifecycle.
    pub(crate) fn fail(&self, fault: Fault) {
        self.fail_locked(self.table.lock(), fault);
    }

    fn fail_locked(&self, mut table: MutexGuard<'_, Table>, fault: Fault) {
        if fault.kind() == ErrorKind::TooLarge {
            table.oversize = Some(fault.clone());
        }
        if table.fault.is_none() {
            table.fault = Some(fault.clone());
            self.wake_locked(&table);
            drop(table);
            (self.report)(fault);
        }
    }

    /// Ends the server and gives every pending call its verdict.
    ///
    /// Returns the full cause, and whether the server ever answered a call.
    pub(crate) fn close(&self, stop: Stop, cause: Fault) -> (Fault, bool) {
        self.fail(cause.clone());
        let link = self.link.get();
        let is_local = sync::contain(|| self.pid()).is_ok_and(|pid| pid.is_some());
        let status = link.and_then(|link| sync::contain(|| link.close(stop)).ok()?);

        // The byte count lags a write in progress, and a proof from that count would be false.
        let deadline = Deadline::at(sync::now() + WRITER_EXIT);
        let writers_left = self.wait_for(&deadline, |table| table.writers == 0).is_ok();
        let unread =
            link.filter(|_| writers_left).and_then(|link| sync::contain(|| link.unread()).ok()?);
        let stderr = self.stderr.tail();

        let mut table = self.table.lock();
        let cause = table.oversize.take().unwrap_or(cause);
        let final_fault = table.quote_skipped(cause).with_exit_info(status, stderr);
        // Without the proof, a process that has left the group may still read and run a request.
        let final_fault = final_fault.reaped(is_local && status.is_some() && unread.is_some());
        let first_unread =
            table.written.zip(unread).and_then(|(all, unread)| all.checked_sub(unread));
        let verdict = |offset| verdict(offset, first_unread, &final_fault);
        table.slots.values_mut().for_each(|slot| slot.judge(verdict));
        let abandoned = std::mem::take(&mut table.abandoned);
        table.final_fault = Some(final_fault.clone());
        self.wake_locked(&table);
        let (served, thread) = (table.served, table.outbox.thread.take());
        drop(table);

        abandoned.into_values().for_each(|it| (it.report)(Err(verdict(it.offset))));
        if let Some(thread) = thread.filter(|_| writers_left) {
            _ = thread.join();
        }
        (final_fault, served)
    }

    /// For a message that met a failed connection: waits until the server is reaped, so that the
    /// error is complete and a retry cannot meet the same connection.
    pub(crate) fn await_final_fault(&self, delivery: Delivery, deadline: &Deadline) -> Fault {
        match self.wait_for(deadline, |table| table.final_fault.is_some()) {
            Ok(table) => table
                .final_fault
                .as_ref()
                .map_or_else(Fault::shut_down, |cause| cause_for(delivery, cause)),
            Err(expired) => self.explain(expired),
        }
    }

    /// Adds to a timeout what the connection knows.
    pub(crate) fn explain(&self, expired: Fault) -> Fault {
        let fault = match self.fault() {
            _ if expired.kind() != ErrorKind::Timeout => return expired,
            None => expired,
            Some(fault) if fault.kind() == ErrorKind::ShutDown => fault,
            Some(fault) => (fault.with_kind(ErrorKind::RecoveryTimeout).permanent())
                .context("timed out while the server was recovering"),
        };
        self.quote_skipped(fault).with_exit_info(None, self.stderr.tail())
    }

    /// Waits until `until`, unless the connection fails or `deadline` ends first.
    pub(crate) fn pause(&self, until: Instant, deadline: &Deadline) -> Result<(), Fault> {
        self.pause_unless(until, deadline, || false)
    }

    /// Like `pause`, but also ends once `ready`, which runs under the lock.
    pub(crate) fn pause_unless(
        &self,
        until: Instant,
        deadline: &Deadline,
        ready: impl Fn() -> bool,
    ) -> Result<(), Fault> {
        let shorter = deadline.no_later_than(until);
        let fault = self
            .wait_for(&shorter, |table| table.fault.is_some() || ready())
            .map(|table| table.fault.clone());
        fault.ok().flatten().map_or_else(|| Ok(deadline.check()?), Err)
    }

    /// Makes every thread that waits here look again.
    pub(crate) fn wake(&self) {
        self.wake_locked(&self.table.lock());
    }

    fn wake_locked(&self, table: &Table) {
        table.slots.values().for_each(Slot::wake);
        self.turn.notify_all();
        self.changed.notify_all();
    }

    fn wait_for(
        &self,
        deadline: &Deadline,
        ready: impl Fn(&Table) -> bool,
    ) -> Result<MutexGuard<'_, Table>, Fault> {
        let mut table = self.table.lock();
        while !ready(&table) {
            deadline.check()?;
            self.changed.wait_until(&mut table, deadline.at);
        }
        Ok(table)
    }
}

impl Drop for Connection {
    /// A link's destructor is not our code, and this may be the supervisor's thread.
    fn drop(&mut self) {
        _ = sync::contain(|| self.link.take().map(drop));
    }
}

/// On a request that began at `offset` in the stream, and whose server is gone.
fn verdict(offset: Option<u64>, first_unread: Option<u64>, final_fault: &Fault) -> Failure {
    let never_read = offset.zip(first_unread).is_some_and(|(offset, unread)| offset >= unread);
    let delivery = if never_read { Delivery::NotSent } else { Delivery::Unknown };
    Failure { delivery, fault: cause_for(delivery, final_fault) }
}

/// An oversize message is to blame only on calls that the server had read. Others may try again.
fn cause_for(delivery: Delivery, final_fault: &Fault) -> Fault {
    match (delivery, final_fault.kind()) {
        (Delivery::NotSent, ErrorKind::TooLarge) => {
            final_fault.clone().with_kind(ErrorKind::ConnectionLost).retry_after(Duration::ZERO)
        }
        _ => final_fault.clone(),
    }
}
