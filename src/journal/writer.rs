//! The one thread that uses the database. It runs all the jobs that wait in one transaction, so
//! callers share a sync, and none of them is held up past its deadline by the disk or a lock.

use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded, unbounded};

use super::TIMEOUT;
use super::file::unusable;
use super::store::Store;
use crate::error::{ErrorKind, Fault};
use crate::sync::threads::Thread;
use crate::sync::{self, Deadline};

/// How often a wait looks for a cancellation.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How often the posted jobs that have failed are tried again, and how many of them are.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
const MAX_FAILED: usize = 1024;

trait Job: Send {
    fn run(&mut self, store: &Store) -> Result<(), Fault>;
    /// Hears whether its transaction was committed. Returns the job if it is to be tried again.
    fn end(self: Box<Self>, committed: Result<(), Fault>) -> Option<Box<dyn Job>>;
}

struct Awaited<W, T> {
    work: W,
    value: Option<T>,
    reply: Sender<Result<T, Fault>>,
}

impl<W: Fn(&Store) -> Result<T, Fault> + Send, T: Send> Job for Awaited<W, T> {
    fn run(&mut self, store: &Store) -> Result<(), Fault> {
        (self.work)(store).map(|value| self.value = Some(value))
    }

    fn end(self: Box<Self>, committed: Result<(), Fault>) -> Option<Box<dyn Job>> {
        _ = self.reply.send(committed.and(self.value.ok_or_else(stopped)));
        None
    }
}

struct Posted<W>(W);

impl<W: Fn(&Store) -> Result<(), Fault> + Send + 'static> Job for Posted<W> {
    fn run(&mut self, store: &Store) -> Result<(), Fault> {
        self.0(store)
    }

    fn end(self: Box<Self>, committed: Result<(), Fault>) -> Option<Box<dyn Job>> {
        committed.is_err().then_some(self)
    }
}

pub(super) struct Writer {
    /// A call has only a few jobs, so the calls bound this queue.
    jobs: Option<Sender<Box<dyn Job>>>,
    thread: Thread,
}

impl Writer {
    pub(super) fn spawn(store: Store) -> Result<Self, Fault> {
        let (jobs, queue) = unbounded();
        let thread = Thread::spawn("journal", move || work(&store, &queue)).map_err(unusable)?;
        Ok(Self { jobs: Some(jobs), thread })
    }

    /// Returns once the job's changes are synced. After a timeout or a cancellation, they may yet be.
    pub(super) fn run<T: Send + 'static>(
        &self,
        deadline: &Deadline,
        work: impl Fn(&Store) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let (reply, replied) = bounded(1);
        self.send(Box::new(Awaited { work, value: None, reply }));
        loop {
            match replied.recv_deadline(deadline.at.min(Instant::now() + POLL_INTERVAL)) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Disconnected) => return Err(stopped()),
                Err(RecvTimeoutError::Timeout) => deadline.check().map_err(|expired| {
                    Fault::from(expired).context("waiting for the journal, which is locked or slow")
                })?,
            }
        }
    }

    /// Queues a job that nobody waits for, and that is repeated until it is committed.
    pub(super) fn post(&self, work: impl Fn(&Store) -> Result<(), Fault> + Send + 'static) {
        self.send(Box::new(Posted(work)));
    }

    fn send(&self, job: Box<dyn Job>) {
        if let Some(jobs) = &self.jobs {
            _ = jobs.send(job);
        }
    }
}

fn work(store: &Store, queue: &Receiver<Box<dyn Job>>) {
    let (mut failed, mut retry_at) = (Vec::new(), Instant::now());
    loop {
        let next = if failed.is_empty() {
            queue.recv().map_err(Into::into)
        } else {
            queue.recv_deadline(retry_at)
        };
        let is_last = next.as_ref().is_err_and(RecvTimeoutError::is_disconnected);
        if is_last || Instant::now() >= retry_at {
            // On their own, so that they cannot fail the calls that come meanwhile.
            failed = commit(store, failed);
            retry_at = Instant::now() + RETRY_INTERVAL;
        }
        if is_last {
            return;
        }
        failed.extend(commit(
            store,
            next.into_iter().chain(queue.try_iter().take(queue.len())).collect(),
        ));
        failed.truncate(MAX_FAILED);
    }
}

/// Returns the jobs that are to be tried again.
fn commit(store: &Store, mut batch: Vec<Box<dyn Job>>) -> Vec<Box<dyn Job>> {
    if batch.is_empty() {
        return batch;
    }
    let committed = store.transaction(|| batch.iter_mut().try_for_each(|job| job.run(store)));
    if let Err(fault) = &committed {
        _ = sync::contain(|| log::warn!(target: "steadfast", "{fault}"));
    }
    batch.into_iter().filter_map(|job| job.end(committed.clone())).collect()
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.jobs = None;
        self.thread.join_until(Instant::now() + TIMEOUT);
    }
}

fn stopped() -> Fault {
    Fault::new(ErrorKind::JournalFailed, "the journal's thread has ended")
}
