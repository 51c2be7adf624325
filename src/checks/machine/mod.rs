//! The state machine, on a clock that the tests move.

mod boundaries;
mod health;
mod model;
mod sequences;

use std::time::{Duration, Instant};

use crate::error::Fault;
use crate::lifecycle::{Machine, Order, Policy, Reaped};

/// Milliseconds since a test began.
type Ms = u64;

/// An [`Order`] that can be compared.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Duty {
    Start { epoch: u64, deadline: Ms },
    Probe,
    Kill,
    Stop,
    Wait(Option<Ms>),
    Retire,
}

struct Bench {
    machine: Machine,
    origin: Instant,
}

fn ms(span: Ms) -> Duration {
    Duration::from_millis(span)
}

impl Bench {
    fn new(policy: Policy) -> Self {
        Self { machine: Machine::new(policy), origin: Instant::now() }
    }

    /// Pinned, and ready at time 0.
    fn running(policy: Policy) -> Self {
        let mut bench = Self::new(policy);
        bench.machine.pin(bench.origin);
        bench.machine.ready(1, bench.origin);
        bench
    }

    fn at(&self, time: Ms) -> Instant {
        self.origin + ms(time)
    }

    fn ask(&mut self, now: Ms, busy_since: Option<Ms>) -> Duty {
        let order = self.machine.next_order(self.at(now), busy_since.map(|time| self.at(time)));
        let time = |instant: Instant| (instant - self.origin).as_millis() as Ms;
        match order {
            Order::Start { epoch, deadline } => Duty::Start { epoch, deadline: time(deadline) },
            Order::Probe => Duty::Probe,
            Order::Kill(_) => Duty::Kill,
            Order::Stop => Duty::Stop,
            Order::Wait(until) => Duty::Wait(until.map(time)),
            Order::Retire => Duty::Retire,
        }
    }

    /// The current server fails and is reaped.
    fn crash(&mut self, now: Ms, served: bool) {
        let (epoch, now, cause) = (self.machine.epoch(), self.at(now), Fault::lost("crashed"));
        self.machine.fault(epoch, now, cause.clone());
        self.machine.reaped(epoch, now, Reaped { cause, served, jitter: 1.0 });
    }
}
