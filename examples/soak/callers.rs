//! The threads that make calls, and what each call was told.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::{RwLock, RwLockWriteGuard};
use serde_json::{Value, json};
use steadfast::{CallOptions, Delivery, ErrorKind, mcp};

use crate::Outcome;
use crate::run::{HANG, wait_until};

pub type Verdict = Result<String, (Delivery, ErrorKind)>;

/// What the calls go to.
pub trait Target: Send + Sync + 'static {
    fn call(&self, tool: &str, arguments: Value, options: &CallOptions) -> Verdict;
}

impl Target for mcp::Client {
    fn call(&self, tool: &str, arguments: Value, options: &CallOptions) -> Verdict {
        let result = self.call_tool_with(tool, arguments, options);
        result.map(|reply| reply.text()).map_err(|error| (error.delivery(), error.kind()))
    }
}

#[derive(Debug)]
pub struct Call {
    /// `TOOL KEY`, which is both its line in the ledger and the text of its reply.
    pub name: String,
    pub idempotent: bool,
    pub verdict: Verdict,
    /// How long after its deadline it returned.
    pub overrun: Duration,
}

#[derive(Default)]
struct Shared {
    /// Held for reading during each call.
    traffic: RwLock<()>,
    successes: AtomicU64,
    finished: AtomicBool,
}

pub struct Callers {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<Vec<Call>>>,
}

impl Callers {
    pub fn start(client: Arc<impl Target>, threads: u64) -> Outcome<Self> {
        let shared = Arc::<Shared>::default();
        let spawn = |number| {
            let (client, shared) = (client.clone(), shared.clone());
            thread::Builder::new().name(format!("caller-{number}")).spawn(move || {
                let mut calls = Vec::new();
                while !shared.finished.load(SeqCst) {
                    let _turn = shared.traffic.read();
                    let call = call(&*client, &format!("{number}-{}", calls.len()));
                    shared.successes.fetch_add(call.verdict.is_ok().into(), SeqCst);
                    calls.push(call);
                }
                calls
            })
        };
        Ok(Self { threads: (0..threads).map(spawn).collect::<Result<_, _>>()?, shared })
    }

    /// Waits for this many more successful calls.
    pub fn await_successes(&self, more: u64) -> Outcome {
        let successes = || self.shared.successes.load(SeqCst);
        let goal = successes() + more;
        while let so_far = successes()
            && so_far < goal
        {
            wait_until("a call succeeds", || successes() > so_far)?;
        }
        Ok(())
    }

    /// No call is made while the guard lives.
    pub fn pause(&self) -> Outcome<RwLockWriteGuard<'_, ()>> {
        Ok(self.shared.traffic.try_write_for(HANG).ok_or("a call hangs")?)
    }

    pub fn finish(self) -> Outcome<Vec<Call>> {
        self.shared.finished.store(true, SeqCst);
        wait_until("every call has returned", || self.threads.iter().all(JoinHandle::is_finished))?;
        let calls: Result<Vec<_>, _> = self.threads.into_iter().map(JoinHandle::join).collect();
        Ok(calls.map_err(|_| "a caller panicked")?.into_iter().flatten().collect())
    }
}

fn call(client: &impl Target, key: &str) -> Call {
    let (tool, arguments) = match below(100) {
        0..35 => ("read", json!({ "key": key })),
        35..85 => ("charge", json!({ "key": key })),
        // These have run and are not yet answered for long enough that a kill finds some.
        85..95 => ("sleep", json!({ "key": key, "ms": below(4) })),
        95..99 => ("charge", json!({ "key": key, "fault": "rpc-error" })),
        // More than a pipe holds, so that a disruption can leave it half written.
        _ => ("charge", json!({ "key": key, "padding": "x".repeat(70_000) })),
    };
    // Some deadlines are short enough to fall inside a write, a start or a recovery.
    let timeout = Duration::from_micros(below(if below(10) == 0 { 10_000 } else { 300_000 }));
    let began = Instant::now();
    let verdict = client.call(tool, arguments, &CallOptions::new().timeout(timeout));
    Call {
        overrun: began.elapsed().saturating_sub(timeout),
        name: format!("{tool} {key}"),
        idempotent: tool == "read",
        verdict,
    }
}

/// A random number. A seed would repeat nothing, since the scheduler decides what happens.
pub fn below(limit: u64) -> u64 {
    RandomState::new().hash_one(()) % limit
}
