//! The state machine, on a clock that the tests move.

mod boundaries;
mod health;
mod model;
mod sequences;

use std::time::{Duration, Instant};

use crate::error::Fault;
use crate::lifecycle::{Effects, Machine, Order, Pin, Policy, Reaped};

/// Milliseconds since a test began.
type Ms = u64;

/// An [`Order`] that can be compared.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Job {
    Start { epoch: u64, deadline: Ms },
    Probe,
    Kill,
    Stop,
    Wait(Option<Ms>),
    Exit,
}

struct Bench {
    machine: Machine,
    origin: Instant,
    pins: Vec<Pin>,
}

fn ms(span: Ms) -> Duration {
    Duration::from_millis(span)
}

impl Bench {
    fn new(policy: Policy) -> Self {
        Self { machine: Machine::new(policy), origin: Instant::now(), pins: Vec::new() }
    }

    /// Pinned, and told to start at time 0.
    fn starting(policy: Policy) -> Self {
        let mut bench = Self::new(policy);
        bench.pins.push(bench.machine.pin(bench.origin).0);
        bench.ask(0, None);
        bench
    }

    fn running(policy: Policy) -> Self {
        let mut bench = Self::starting(policy);
        _ = bench.machine.handle_ready(1, bench.origin).unwrap();
        bench
    }

    fn at(&self, time: Ms) -> Instant {
        self.origin + ms(time)
    }

    fn ask(&mut self, now: Ms, busy_since: Option<Ms>) -> Job {
        self.poll(now, busy_since).0
    }

    fn poll(&mut self, now: Ms, busy_since: Option<Ms>) -> (Job, Effects) {
        let (order, effects) =
            self.machine.poll_order(self.at(now), busy_since.map(|time| self.at(time)));
        let time = |instant: Instant| (instant - self.origin).as_millis() as Ms;
        let job = match order {
            Order::Start { epoch, deadline } => Job::Start { epoch, deadline: time(deadline) },
            Order::Probe { .. } => Job::Probe,
            Order::Kill { .. } => Job::Kill,
            Order::Stop { .. } => Job::Stop,
            Order::Wait(until) => Job::Wait(until.map(time)),
            Order::Exit => Job::Exit,
        };
        (job, effects)
    }

    /// The current server fails and is reaped.
    fn crash(&mut self, now: Ms, served: bool) {
        let (epoch, now, cause) = (self.machine.epoch(), self.at(now), Fault::lost("crashed"));
        _ = self.machine.handle_fault(epoch, now, cause).unwrap();
        _ = self.machine.handle_reaped(epoch, now, Reaped { served, ..Reaped::default() }).unwrap();
    }
}
