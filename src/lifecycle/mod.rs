//! The state machine: events in, orders and the next deadline out.
//!
//! ```text
//!             call or pin              ready
//!    Idle ───────────────▶ Starting ─────────▶ Running
//!     ▲ ▲                  ▲  ▲   │             │   │
//!     │ │           demand │  │   │ fault       │   │ idle timer
//!     │ │                  │  │   ▼     fault   │   ▼
//!     │ └── no demand ─────│─ Recovering ◀──────┘  ShuttingDown ◀── shutdown, from any
//!     │     or a hold      └────── demand ───────────┤              state and for good
//!     └──────────────────────── no demand ───────────┘
//! ```
//!
//! Nothing here locks, blocks, reads a clock or knows a protocol. The client keeps one [`Machine`]
//! behind one mutex. Each operation compares the state and the epoch with what it expects, and
//! does nothing if they differ. What must happen next comes back as a value, to be done after
//! unlocking.
//!
//! This file has the events that callers and the connection cause. `duties.rs` has the
//! supervisor's side. `docs/lifecycle.md` has the full table and the invariants.

mod duties;
mod health;
mod policy;
mod state;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

pub(crate) use duties::{Order, Reaped};
pub(crate) use policy::Policy;
pub(crate) use state::Epoch;
use state::{Phase, Recover, Stop, Then};
pub use state::{State, Transition};

use crate::error::{ErrorKind, Fault};
use crate::sync::after;

#[derive(Debug)]
pub(crate) struct Machine {
    phase: Phase,
    epoch: Epoch,
    /// Calls that have been admitted and have not ended.
    leases: usize,
    /// The numbers of the tickets that wait for a lease, first come first.
    waiters: VecDeque<u64>,
    tickets_issued: u64,
    pins: usize,
    /// Failures in a row.
    strikes: u32,
    /// Why there is no server, from a failure until the next successful start.
    outage: Option<Outage>,
    /// The latest start that failed, which every waiter hears of once unless a later one succeeds.
    failed_start: Option<(Epoch, Fault)>,
    /// Whether a supervisor thread exists or has been asked for.
    supervised: bool,
    policy: Policy,
    effects: Effects,
}

#[derive(Debug)]
struct Outage {
    cause: Fault,
    /// How long the server had run, if the outage began with a running server.
    uptime: Option<Duration>,
    /// The epoch that failed first.
    epoch: Epoch,
}

/// A waiter's place in the queue.
#[derive(Debug)]
pub(crate) struct Ticket {
    number: u64,
    /// Failed starts up to this epoch are not this waiter's concern.
    seen: Epoch,
}

#[derive(Debug)]
#[must_use]
pub(crate) enum Admission {
    /// The ticket has become a lease on the current epoch.
    Granted,
    Wait,
    /// This costs the waiter one attempt. It keeps its place.
    StartFailed(Fault),
    Refused(Fault),
}

/// What the operations since the last [`Machine::take_effects`] ask of the thread that ran them.
#[derive(Debug, Default)]
#[must_use]
pub(crate) struct Effects {
    pub(crate) transitions: Vec<Transition>,
    /// Notify the condition variable.
    pub(crate) wake: bool,
    /// Spawn the supervisor thread.
    pub(crate) hire: bool,
    /// End the current connection now, since the supervisor may be stuck in its handshake.
    pub(crate) abort_start: bool,
}

impl Machine {
    pub(crate) fn new(policy: Policy) -> Self {
        Self {
            phase: Phase::Idle { hold: None },
            epoch: 0,
            leases: 0,
            waiters: VecDeque::new(),
            tickets_issued: 0,
            pins: 0,
            strikes: 0,
            outage: None,
            failed_start: None,
            supervised: false,
            policy,
            effects: Effects::default(),
        }
    }

    pub(crate) fn state(&self) -> State {
        self.phase.outline()
    }

    pub(crate) fn epoch(&self) -> Epoch {
        self.epoch
    }

    pub(crate) fn leases(&self) -> usize {
        self.leases
    }

    pub(crate) fn is_closing(&self) -> bool {
        matches!(self.phase, Phase::ShuttingDown { then: Then::Close, .. })
    }

    /// Whether a shutdown is complete: no server, and no supervisor.
    pub(crate) fn is_closed(&self) -> bool {
        matches!(self.phase, Phase::ShuttingDown { step: Stop::Done, .. }) && !self.supervised
    }

    pub(crate) fn take_effects(&mut self) -> Effects {
        std::mem::take(&mut self.effects)
    }

    /// A call arrives. It counts as a waiter until it is granted a lease or withdraws.
    pub(crate) fn enqueue(&mut self) -> Ticket {
        let ticket = self.issue_ticket();
        self.waiters.push_back(ticket.number);
        ticket
    }

    /// A call trades its lease for the head of the queue, in one step so that demand never lapses.
    pub(crate) fn requeue(&mut self, now: Instant) -> Ticket {
        let ticket = self.issue_ticket();
        self.waiters.push_front(ticket.number);
        self.release(now);
        ticket
    }

    pub(crate) fn admit(&mut self, ticket: &mut Ticket, now: Instant) -> Admission {
        if self.is_closing() {
            return Admission::Refused(Fault::shut_down());
        }
        if let Some((epoch, cause)) = &self.failed_start
            && *epoch > ticket.seen
        {
            ticket.seen = *epoch;
            return Admission::StartFailed(cause.clone());
        }
        match &self.phase {
            Phase::Idle { hold: Some(hold) } if now < hold.until => {
                let note = format!("no restart for another {:.1?}", hold.until - now);
                return Admission::Refused(hold.cause.clone().context(note));
            }
            Phase::Idle { .. } => self.start(now, "a call needs the server"),
            Phase::Running { .. } => {
                let free = self.policy.max_in_flight.saturating_sub(self.leases);
                let mut next_up = self.waiters.iter().take(free);
                if let Some(place) = next_up.position(|number| *number == ticket.number) {
                    self.waiters.remove(place);
                    self.leases += 1;
                    return Admission::Granted;
                }
            }
            _ => {}
        }
        Admission::Wait
    }

    /// A waiter gives up. A start that it caused goes on.
    pub(crate) fn withdraw(&mut self, ticket: &Ticket) {
        self.waiters.retain(|number| *number != ticket.number);
        self.effects.wake = true;
    }

    /// Puts what a waiter was waiting for into the fault of its timeout.
    pub(crate) fn explain_wait(&self, timeout: Fault) -> Fault {
        match (&self.phase, &self.outage) {
            _ if timeout.kind() != ErrorKind::Timeout => timeout,
            (_, Some(outage)) => (outage.cause.clone())
                .with_kind(ErrorKind::RecoveryTimeout)
                .context("timed out while the server was recovering"),
            (Phase::Starting { .. }, _) => Fault::new(
                ErrorKind::StillStarting,
                "timed out while the server was still starting",
            ),
            _ => Fault::new(ErrorKind::Timeout, "timed out while waiting for its turn"),
        }
    }

    /// A call ends.
    pub(crate) fn release(&mut self, now: Instant) {
        self.leases -= 1;
        // Until the idle timer is due the supervisor has an alarm set, and need not be woken.
        let overdue = self.idle_at().is_some_and(|idle_at| now >= idle_at);
        let running = self.used(now);
        self.effects.wake |= !running || overdue || !self.waiters.is_empty();
    }

    pub(crate) fn pin(&mut self, now: Instant) {
        self.pins += 1;
        match &self.phase {
            Phase::Idle { hold: Some(hold) } if now < hold.until => self.supervise(),
            Phase::Idle { .. } => self.start(now, "a pin needs the server"),
            _ => {}
        }
    }

    pub(crate) fn unpin(&mut self, now: Instant) {
        self.pins -= 1;
        self.used(now);
        self.effects.wake = true;
    }

    /// A message arrived. This is a sign of life, but not of use: the idle clock runs on.
    pub(crate) fn heard(&mut self, epoch: Epoch, now: Instant, probe_reply: bool) {
        if let Phase::Running { health, .. } = &mut self.phase
            && epoch == self.epoch
        {
            health.heard(now, probe_reply);
        }
    }

    /// A call written at `written_at` ran out of time. `busy` says whether others still wait.
    pub(crate) fn timed_out(
        &mut self,
        epoch: Epoch,
        now: Instant,
        written_at: Instant,
        busy: bool,
    ) {
        if let Phase::Running { health, .. } = &mut self.phase
            && epoch == self.epoch
            && health.timed_out(now, written_at, busy)
        {
            self.fault(epoch, now, Fault::lost("three calls in a row timed out in silence"));
        }
    }

    /// The server failed. Only the first report of an epoch counts.
    pub(crate) fn fault(&mut self, epoch: Epoch, now: Instant, cause: Fault) {
        if epoch != self.epoch {
            return;
        }
        let uptime = match self.phase {
            Phase::Starting { .. } => None,
            Phase::Running { since, .. } => Some(now - since),
            Phase::ShuttingDown { step: Stop::Draining { .. }, .. } => {
                return self.close(Stop::Stopping);
            }
            _ => return,
        };
        self.outage.get_or_insert(Outage { cause: cause.clone(), uptime, epoch });
        let why = cause.message();
        self.enter(Phase::Recovering { cause, step: Recover::Reaping }, &why);
    }

    /// Begins the end. Nothing leads out of `Then::Close`.
    pub(crate) fn shutdown(&mut self, now: Instant) {
        let step = match self.phase {
            Phase::ShuttingDown { step, .. } => step,
            Phase::Running { .. } => {
                Stop::Draining { until: after(now, self.policy.drain_timeout) }
            }
            Phase::Starting { .. } | Phase::Recovering { step: Recover::Reaping, .. } => {
                self.effects.abort_start = true;
                Stop::Stopping
            }
            Phase::Idle { .. } | Phase::Recovering { .. } => Stop::Done,
        };
        self.close(step);
    }

    fn close(&mut self, step: Stop) {
        self.enter(Phase::ShuttingDown { then: Then::Close, step }, "shutdown");
    }

    fn start(&mut self, now: Instant, why: &str) {
        self.epoch += 1;
        self.supervise();
        self.enter(Phase::Starting { deadline: after(now, self.policy.start_timeout) }, why);
    }

    fn supervise(&mut self) {
        self.effects.hire |= !self.supervised;
        self.effects.wake = true;
        self.supervised = true;
    }

    /// The only place where the state changes.
    fn enter(&mut self, phase: Phase, why: &str) {
        let (from, to) = (self.state(), phase.outline());
        self.phase = phase;
        self.effects.wake = true;
        if from != to {
            let transition = Transition { from, to, epoch: self.epoch, cause: why.to_owned() };
            self.effects.transitions.push(transition);
        }
    }

    /// Restarts the idle clock. Returns whether the server is running.
    fn used(&mut self, now: Instant) -> bool {
        let Phase::Running { quiet_since, .. } = &mut self.phase else { return false };
        *quiet_since = now;
        true
    }

    /// When a running server is due to be stopped, if nobody uses it.
    fn idle_at(&self) -> Option<Instant> {
        let Phase::Running { quiet_since, .. } = self.phase else { return None };
        Some(after(quiet_since, self.policy.idle_timeout?))
    }

    fn issue_ticket(&mut self) -> Ticket {
        self.tickets_issued += 1;
        let seen = self.failed_start.as_ref().map_or(0, |(epoch, _)| *epoch);
        Ticket { number: self.tickets_issued, seen }
    }
}
