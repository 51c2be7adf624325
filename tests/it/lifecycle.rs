//! No sequence of safe calls makes the public machine panic or lose count.
//!
//! Two machines get any operation at any time, with each other's tickets, leases and pins, made-up
//! epochs, a clock that jumps both ways, and extreme policies. Debug assertions are on.

use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::test_runner::{FileFailurePersistence, RngSeed, contextualize_config};
use steadfast::lifecycle::{
    Admission, Effects, Lease, Machine, Mismatch, Order, Pin, Policy, Reaped, State, Ticket,
};
use steadfast::{ErrorKind, protocol::Fault};

const SPANS: [Duration; 5] = [
    Duration::ZERO,
    Duration::from_nanos(1),
    Duration::from_secs(1),
    Duration::from_secs(40),
    Duration::MAX,
];

/// A machine, and what it has given out and not got back.
struct Subject {
    machine: Machine,
    tickets: Vec<Ticket>,
    leases: Vec<Lease>,
    pins: Vec<Pin>,
    /// Leases that went to the other machine, and so count for ever.
    lost_leases: usize,
}

impl Subject {
    fn new(choices: [u8; 8]) -> Self {
        let [start, idle, health, drain, first, longest, hold, most] = choices.map(usize::from);
        let (span, mut policy) = (|choice| SPANS[choice % SPANS.len()], Policy::default());
        (policy.start_timeout, policy.drain_timeout) = (span(start), span(drain));
        policy.idle_timeout = SPANS.get(idle % 6).copied();
        policy.health_interval = SPANS.get(health % 6).copied();
        (policy.backoff, policy.hold) = ((span(first), span(longest)), (span(hold), span(longest)));
        policy.max_in_flight = [0, 1, 2, usize::MAX][most % 4];
        let machine = Machine::new(policy);
        Self { machine, tickets: vec![], leases: vec![], pins: vec![], lost_leases: 0 }
    }

    fn keep(&mut self, (admission, effects): (Admission, Effects)) -> Result<Effects, Mismatch> {
        match admission {
            Admission::Granted(lease) => {
                assert_eq!(
                    (self.machine.state(), self.machine.epoch()),
                    (State::Running, lease.epoch())
                );
                self.leases.push(lease);
            }
            Admission::Wait(ticket) | Admission::StartFailed(ticket, _) => {
                self.tickets.push(ticket)
            }
            Admission::Refused(fault) if fault.kind() == ErrorKind::InvalidInput => {
                assert_eq!(effects, Effects::default());
                return Err(Mismatch::Machine);
            }
            _ => {}
        }
        Ok(effects)
    }

    /// Returns `None` if there is nothing to do the operation with.
    fn operate(
        &mut self,
        other: &mut Self,
        [operation, choice]: [u8; 2],
        now: Instant,
    ) -> Option<Result<Effects, Mismatch>> {
        let current = self.machine.epoch();
        let epoch = [0, current.wrapping_sub(1), current + 1, u64::MAX];
        let epoch = epoch.get(usize::from(choice % 32)).copied().unwrap_or(current);
        let fault = match choice % 3 {
            0 => Fault::new(ErrorKind::Unsupported, "for good"),
            _ => Fault::new(ErrorKind::ConnectionLost, "lost")
                .retry_after(SPANS[usize::from(choice % 5)]),
        };
        let foreign = operation % 32 < 5 && choice % 8 == 0;
        let owner = if foreign { other } else { &mut *self };
        let outcome = match operation % 32 {
            0 => {
                let ticket = owner.tickets.pop()?;
                let answer = self.machine.poll_admission(ticket, now);
                self.keep(answer)
            }
            1 => owner.tickets.pop().map(|ticket| self.machine.withdraw(ticket))?,
            kind @ (2 | 3) => {
                let lease = owner.leases.pop()?;
                owner.lost_leases += usize::from(foreign);
                if kind == 2 {
                    self.machine.release(lease, now)
                } else {
                    let answer = self.machine.readmit(lease, now);
                    self.keep(answer)
                }
            }
            4 => owner.pins.pop().map(|pin| self.machine.unpin(pin, now))?,
            5..8 => {
                let answer = self.machine.admit(now);
                self.keep(answer)
            }
            8 => {
                let (pin, effects) = self.machine.pin(now);
                self.pins.push(pin);
                Ok(effects)
            }
            9..17 => Ok(self.machine.poll_order(now, (choice % 4 == 0).then_some(now)).1),
            17..20 => self.machine.handle_ready(epoch, now),
            20 | 21 => self.machine.handle_fault(epoch, now, fault),
            22..26 => {
                let mut reaped = Reaped::default();
                (reaped.served, reaped.jitter_percent) = (choice % 7 == 0, choice);
                self.machine.handle_reaped(epoch, now, reaped)
            }
            26 => self.machine.handle_respawn(epoch).map(|_| Effects::default()),
            27 => self.machine.handle_message(epoch, now),
            28 => self.machine.handle_probe_reply(epoch, now),
            29 => self.machine.handle_timeout(epoch, now, now, choice % 2 == 0),
            30 => self.machine.handle_no_supervisor(now, fault),
            _ => (choice % 4 == 0).then(|| self.machine.shutdown(now))?,
        };
        assert_eq!(foreign, outcome == Err(Mismatch::Machine));
        Some(outcome)
    }

    fn operate_and_check(&mut self, other: &mut Self, operation: [u8; 2], now: Instant) {
        let before = format!("{:?}", self.machine);
        let (mut state, epoch) = (self.machine.state(), self.machine.epoch());
        let was_closing = self.machine.is_closing();
        match self.operate(other, operation, now) {
            Some(Ok(effects)) => {
                for change in effects.transitions {
                    assert_eq!(std::mem::replace(&mut state, change.to), change.from);
                }
            }
            _ => assert_eq!(format!("{:?}", self.machine), before, "a mismatch changed something"),
        }
        assert_eq!(self.machine.state(), state, "a change of state was not reported");
        assert!((epoch..=epoch + u64::from(!was_closing)).contains(&self.machine.epoch()));
        assert!(self.machine.is_closing() || !was_closing);
        assert_eq!(self.machine.leases(), self.leases.len() + self.lost_leases);
    }

    /// Whatever came before, a shutdown ends once the supervisor obeys.
    fn shut_down(mut self, mut now: Instant) {
        _ = self.machine.shutdown(now);
        for _ in 0..3 {
            match self.machine.poll_order(now, None).0 {
                Order::Wait(Some(until)) => now = until,
                Order::Stop { epoch, .. } => {
                    _ = self.machine.handle_reaped(epoch, now, Reaped::default()).unwrap();
                }
                Order::Exit => return assert!(self.machine.is_closed()),
                order => panic!("{order:?} after a shutdown"),
            }
        }
        panic!("the shutdown does not end");
    }
}

/// The latest time that the system's clock can hold.
fn end_of_time(from: Instant) -> Instant {
    let spans = (0..64).rev().map(|bit| Duration::from_secs(1 << bit));
    spans.fold(from, |time, span| time.checked_add(span).unwrap_or(time))
}

proptest! {
    #![proptest_config(contextualize_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: Some(Box::new(FileFailurePersistence::Direct("proptest-regressions/misuse.txt"))),
        ..ProptestConfig::default()
    }))]

    #[test]
    fn no_sequence_of_calls_panics_or_corrupts_the_machine(
        policies: [[u8; 8]; 2],
        steps in prop::collection::vec(any::<u32>(), 0..400),
    ) {
        let [mut first, mut second] = policies.map(Subject::new);
        let origin = Instant::now();
        let mut now = origin;
        for [which, clock, operation, choice] in steps.into_iter().map(u32::to_le_bytes) {
            now = match clock {
                0..4 => origin,
                4 => end_of_time(origin),
                _ => now.checked_add(SPANS[usize::from(clock % 4)]).unwrap_or(now),
            };
            let (subject, other) = match which % 4 {
                0 => (&mut second, &mut first),
                _ => (&mut first, &mut second),
            };
            subject.operate_and_check(other, [operation, choice], now);
        }
        first.shut_down(now);
        second.shut_down(now);
    }
}
