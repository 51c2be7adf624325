#![doc = include_str!("overview.md")]

mod admission;
mod health;
mod orders;
mod policy;
mod reports;
mod state;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

pub use admission::{Admission, Lease, Pin, Ticket};
pub use orders::Order;
pub use policy::Policy;
pub use reports::Reaped;
pub(crate) use state::Epoch;
use state::{Hold, Phase, RecoveryStep, StopReason, StopStep};
pub use state::{State, Transition};

use crate::error::Fault;
use crate::sync::after;

/// The lifecycle of one server at a time. The [module's page](self) shows how to drive it.
#[derive(Debug)]
pub struct Machine {
    /// Marks this machine's tickets, leases and pins.
    id: u64,
    phase: Phase,
    epoch: Epoch,
    leases: usize,
    /// The numbers of the tickets, in the order in which they get a lease.
    waiters: VecDeque<u64>,
    tickets_issued: u64,
    pins: usize,
    failures_in_a_row: u32,
    /// Why there is no server, from a failure until the next successful start.
    outage: Option<Outage>,
    /// The latest start that failed. Each waiter is told once, unless a later start succeeds first.
    failed_start: Option<(Epoch, Fault)>,
    supervisor: Supervisor,
    policy: Policy,
    /// Gathered during one operation, and empty between two.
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

#[derive(Clone, Copy, Debug, PartialEq)]
enum Supervisor {
    Absent,
    /// Asked for through [`Effects::spawn_supervisor`], and yet to poll.
    Requested,
    Active,
}

/// What an operation leaves for its caller to do, after unlocking.
#[derive(Debug, Default, PartialEq, Eq)]
#[must_use = "other threads may be waiting for these effects"]
#[non_exhaustive]
pub struct Effects {
    /// The changes of state, in order, for whoever watches.
    pub transitions: Vec<Transition>,
    /// Wake all threads that wait, so that they poll again. It is set whenever another effect is.
    pub wake: bool,
    /// Spawn a thread that obeys [`Machine::poll_order`] until [`Order::Exit`].
    pub spawn_supervisor: bool,
    /// Interrupt the start in progress, since the supervisor cannot poll while it is blocked there.
    pub abort_start: bool,
}

/// The comparison that failed. The operation has changed nothing, and nothing is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Mismatch {
    /// The operation does not apply in this state, usually because another thread came first.
    #[error("the operation does not apply in this state")]
    State,
    /// The report is not about the current server.
    #[error("the report is about another epoch")]
    Epoch,
    /// The ticket, lease or pin is another machine's.
    #[error("the ticket, lease or pin belongs to another machine")]
    Machine,
}

impl Machine {
    /// A machine that is `Idle`, at epoch 0.
    pub fn new(policy: Policy) -> Self {
        // Only uniqueness matters, so this orders nothing and needs no model.
        static MACHINES: AtomicU64 = AtomicU64::new(0);
        Self {
            id: MACHINES.fetch_add(1, Ordering::Relaxed),
            phase: Phase::Idle { hold: None },
            epoch: 0,
            leases: 0,
            waiters: VecDeque::new(),
            tickets_issued: 0,
            pins: 0,
            failures_in_a_row: 0,
            outage: None,
            failed_start: None,
            supervisor: Supervisor::Absent,
            policy,
            effects: Effects::default(),
        }
    }

    /// The current state.
    pub fn state(&self) -> State {
        self.phase.public_state()
    }

    /// How many servers have been started, which is also the number of the latest.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// How many leases have not been given back.
    pub fn leases(&self) -> usize {
        self.leases
    }

    /// Whether [`shutdown`](Self::shutdown) was called. The [`State`] cannot tell, since an idle
    /// stop and a restart are `ShuttingDown` too.
    pub fn is_closing(&self) -> bool {
        matches!(self.phase, Phase::ShuttingDown { reason: StopReason::Shutdown, .. })
    }

    /// Whether a shutdown is complete: there is no server, and no supervisor.
    pub fn is_closed(&self) -> bool {
        matches!(self.phase, Phase::ShuttingDown { step: StopStep::Done, .. })
            && self.supervisor == Supervisor::Absent
    }

    /// Enters `ShuttingDown` for good. Leases get [`Policy::drain_timeout`] to end, and then the
    /// server is stopped. It applies in any state, but only once.
    pub fn shutdown(&mut self, now: Instant) -> Result<Effects, Mismatch> {
        let step = match self.phase {
            _ if self.is_closing() => return Err(Mismatch::State),
            Phase::ShuttingDown { step, .. } => step,
            Phase::Running { .. } => {
                StopStep::Draining { until: after(now, self.policy.drain_timeout) }
            }
            Phase::Starting { .. } | Phase::Recovering { step: RecoveryStep::Reaping, .. } => {
                self.effects.abort_start = true;
                StopStep::Stopping
            }
            Phase::Idle { .. } | Phase::Recovering { .. } => StopStep::Done,
        };
        self.enter(Phase::ShuttingDown { reason: StopReason::Shutdown, step }, "shutdown");
        Ok(self.finish())
    }

    /// Makes way for a fresh server, which the next call or a pin then starts. A running one is
    /// stopped once its leases have had [`Policy::drain_timeout`] to end. A hold or a pause ends,
    /// and earlier failures are forgotten. It applies until a shutdown.
    pub fn restart(&mut self, now: Instant) -> Result<Effects, Mismatch> {
        match &mut self.phase {
            Phase::ShuttingDown { reason: StopReason::Shutdown, .. } => {
                return Err(Mismatch::State);
            }
            Phase::Running { .. } => {
                let step = StopStep::Draining { until: after(now, self.policy.drain_timeout) };
                self.enter(Phase::ShuttingDown { reason: StopReason::Restart, step }, "restart");
            }
            Phase::Idle { hold: Some(Hold { until, .. }) }
            | Phase::Recovering { step: RecoveryStep::Backoff { until }, .. } => *until = now,
            _ => {}
        }
        (self.failures_in_a_row, self.effects.wake) = (0, true);
        Ok(self.finish())
    }

    /// Takes a stop to its next step.
    fn close(&mut self, next: StopStep) {
        if let Phase::ShuttingDown { step, .. } = &mut self.phase {
            (*step, self.effects.wake) = (next, true);
        }
    }

    fn start(&mut self, now: Instant, why: &str) {
        debug_assert!(self.has_demand(), "a start that nobody wants");
        debug_assert!(!matches!(self.state(), State::Starting | State::Running), "a second server");
        self.epoch += 1;
        self.require_supervisor();
        self.enter(Phase::Starting { deadline: after(now, self.policy.start_timeout) }, why);
    }

    /// With the old server gone, starts the next only if somebody wants it.
    fn start_on_demand(&mut self, now: Instant, why_idle: &str) {
        if self.has_demand() {
            self.start(now, "a call or a pin waits");
        } else {
            self.enter(Phase::Idle { hold: None }, why_idle);
        }
    }

    fn require_supervisor(&mut self) {
        if self.supervisor == Supervisor::Absent {
            self.supervisor = Supervisor::Requested;
            self.effects.spawn_supervisor = true;
        }
        self.effects.wake = true;
    }

    /// The only place where the state changes.
    fn enter(&mut self, phase: Phase, why: &str) {
        let (from, was_closing) = (self.state(), self.is_closing());
        self.phase = phase;
        let (to, epoch) = (self.state(), self.epoch);
        let is_idle_stop =
            matches!(self.phase, Phase::ShuttingDown { reason: StopReason::Idle, .. });
        debug_assert!(self.is_closing() || !was_closing, "a shutdown was undone");
        debug_assert!(!is_idle_stop || self.is_unused(), "an idle stop of a server in use");
        self.effects.wake = true;
        if from != to {
            let cause = why.to_owned();
            self.effects.transitions.push(Transition { from, to, epoch, cause, is_idle_stop });
        }
    }

    /// Ends an operation.
    fn finish(&mut self) -> Effects {
        let effects = std::mem::take(&mut self.effects);
        // A driver may look at `wake` alone to decide whether it can go to sleep.
        debug_assert!(effects.wake || effects == Effects::default(), "an effect that wakes nobody");
        effects
    }

    fn has_demand(&self) -> bool {
        !self.waiters.is_empty() || self.pins > 0
    }

    fn is_unused(&self) -> bool {
        self.leases == 0 && !self.has_demand()
    }

    /// When a running server is due to be stopped, if nobody uses it.
    fn idle_at(&self) -> Option<Instant> {
        let Phase::Running { last_used, .. } = self.phase else { return None };
        Some(after(last_used, self.policy.idle_timeout?))
    }
}
