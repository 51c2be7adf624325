//! Random events go to the machine and to the model, which must agree after each.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use proptest::prelude::*;
use proptest::sample::select;

use super::model::Stage::*;
use super::model::{
    Answer, Asked, BACKOFFS, DRAIN_TIMEOUT, Edge, HOLDS, Limits, Model, START_TIMEOUT, Waiter,
};
use super::{Bench, Job, Ms, ms};
use crate::checks::check;
use crate::error::{ErrorKind, Fault};
use crate::lifecycle::{Admission, Effects, Lease, Machine, Mismatch, Policy, Reaped, Ticket};

const EDGES: &[Edge] = &[
    (Idle, "call", Starting),
    (Idle, "pin", Starting),
    (Idle, "shutdown", Closed),
    (Held, "call", Starting),
    (Held, "pin", Starting),
    (Held, "timer", Starting),
    (Held, "shutdown", Closed),
    (Starting, "ready", Running),
    (Starting, "fault", Reaping),
    (Starting, "no thread", Held),
    (Starting, "shutdown", Stopping),
    (Running, "fault", Reaping),
    (Running, "missed probes", Reaping),
    (Running, "silent calls", Reaping),
    (Running, "timer", IdleStop),
    (Running, "restart", RestartDrain),
    (Running, "shutdown", Draining),
    (Reaping, "reaped", Backoff),
    (Reaping, "reaped", Held),
    (Reaping, "shutdown", Stopping),
    (Backoff, "timer", Starting),
    (Backoff, "timer", Idle),
    (Backoff, "shutdown", Closed),
    (IdleStop, "reaped", Starting),
    (IdleStop, "reaped", Idle),
    (IdleStop, "shutdown", Stopping),
    (RestartDrain, "timer", RestartStop),
    (RestartDrain, "drained", RestartStop),
    (RestartDrain, "fault", RestartStop),
    (RestartDrain, "shutdown", Draining),
    (RestartStop, "reaped", Starting),
    (RestartStop, "reaped", Idle),
    (RestartStop, "shutdown", Stopping),
    (Draining, "timer", Stopping),
    (Draining, "drained", Stopping),
    (Draining, "fault", Stopping),
    (Stopping, "reaped", Closed),
    (Stopping, "no thread", Closed),
];

#[derive(Clone, Copy, Debug)]
enum Event {
    /// Bound, if at all, to the server of this many epochs ago.
    Call(Option<u64>),
    Poll(usize),
    Withdraw(usize),
    Release,
    Readmit,
    Pin,
    Unpin,
    Restart,
    Shutdown,
    NoThread,
    Sleep(Ms),
    /// To one millisecond before the stage's timer, to the timer, or to one after.
    SleepToTimer(Ms),
    Report {
        stale: bool,
        report: Report,
    },
    /// The supervisor asks for an order, with a call in flight of this age.
    Ask(Option<Ms>),
    /// It asks and obeys, which leads to depths that single events rarely reach.
    Obey {
        luck: u8,
        cause: ErrorKind,
    },
}

#[derive(Clone, Copy, Debug)]
enum Report {
    Ready,
    Respawn,
    Fault,
    Reaped { cause: ErrorKind, served: bool, halve_backoff: bool },
    Heard { probe_reply: bool },
    TimedOut { age: Ms, busy: bool },
}

fn event() -> impl Strategy<Value = Event> {
    use ErrorKind::*;
    let causes =
        [ConnectionLost, StartFailed, Timeout, Server, InvalidReply, Panicked, Unsupported];
    // One flat draw, since nested unions are slow to generate in a debug build.
    any::<u32>().prop_map(move |bits| {
        let [pick, luck, small, flags] = bits.to_le_bytes();
        let (small, flag) = (usize::from(small), |bit: u8| flags >> bit & 1 == 1);
        let (cause, age) = (causes[small % causes.len()], [0, 0, 1, 250, 40_000][small % 5]);
        let report = |report| Event::Report { stale: luck % 5 == 4, report };
        match pick {
            0..80 => Event::Obey { luck, cause },
            80..94 => Event::Call(None),
            94..98 => Event::Call(Some(u64::from(flag(0) && flag(1)))),
            98..100 => Event::Restart,
            100..122 => Event::Poll(small),
            122..134 => Event::Withdraw(small),
            134..148 => Event::Release,
            148..152 => Event::Readmit,
            152..159 => Event::Pin,
            159..171 => Event::Unpin,
            171..177 => Event::NoThread,
            177..185 => Event::Sleep([1, 39, 100, 200, 1500, 30_000][small % 6]),
            185..193 => Event::SleepToTimer(small as Ms % 3),
            193..211 => Event::Ask(flag(0).then_some(age)),
            211..215 => report(Report::Ready),
            215..218 => report(Report::Respawn),
            218..224 => report(Report::Fault),
            224..230 => report(Report::Reaped { cause, served: flag(0), halve_backoff: flag(1) }),
            230..237 => report(Report::Heard { probe_reply: flag(0) }),
            237..255 => report(Report::TimedOut { age, busy: flag(0) && flag(1) }),
            255 => Event::Shutdown,
        }
    })
}

struct Pair {
    bench: Bench,
    model: Model,
    tickets: Vec<Ticket>,
    /// Each with the epoch that it is bound to.
    leases: Vec<(Lease, Option<u64>)>,
    /// A start fails if its luck is below this.
    flakiness: u8,
}

impl Pair {
    fn new(limits: Limits, flakiness: u8) -> Self {
        let bench = Bench::new(Policy {
            start_timeout: ms(START_TIMEOUT),
            idle_timeout: limits.idle.map(ms),
            health_interval: limits.health.map(ms),
            drain_timeout: ms(DRAIN_TIMEOUT),
            max_in_flight: limits.in_flight,
            backoff: (ms(BACKOFFS[1]), ms(BACKOFFS[3])),
            hold: (ms(HOLDS[0]), ms(HOLDS[2])),
        });
        Self {
            bench,
            model: Model::new(limits),
            tickets: Vec::new(),
            leases: Vec::new(),
            flakiness,
        }
    }

    fn apply(&mut self, event: Event) {
        let now = self.bench.at(self.model.now);
        let (Bench { machine, pins, .. }, model) = (&mut self.bench, &mut self.model);
        let waiting = self.tickets.len();
        let effects = match event {
            Event::Call(age) => {
                let bound_to = age.map(|age| model.epoch.saturating_sub(age));
                model.queue.push(Waiter { bound_to, news: None });
                let answer = machine.admit_to(bound_to, now);
                self.admitted(waiting, answer)
            }
            Event::Poll(place) if waiting > 0 => {
                let answer = machine.poll_admission(self.tickets.remove(place % waiting), now);
                self.admitted(place % waiting, answer)
            }
            Event::Withdraw(place) if waiting > 0 => {
                let explained = |kind| machine.explain_wait(Fault::new(kind, "")).kind();
                assert_eq!(explained(ErrorKind::Timeout), model.timeout_kind());
                assert_eq!(explained(ErrorKind::Cancelled), ErrorKind::Cancelled);
                model.withdraw(place % waiting);
                machine.withdraw(self.tickets.remove(place % waiting)).unwrap()
            }
            Event::Release if model.leases > 0 => {
                model.release();
                machine.release(self.leases.remove(0).0, now).unwrap()
            }
            Event::Readmit if model.leases > 0 => {
                let (lease, bound_to) = self.leases.remove(0);
                model.queue.insert(0, Waiter { bound_to, news: None });
                model.release();
                let answer = machine.readmit(lease, now);
                self.admitted(0, answer)
            }
            Event::Pin => {
                model.pin();
                let (pin, effects) = machine.pin(now);
                pins.push(pin);
                effects
            }
            Event::Unpin if model.pins > 0 => {
                model.unpin();
                machine.unpin(pins.remove(0), now).unwrap()
            }
            Event::Restart => {
                let expected = (!model.stage.is_final()).then(|| model.restart());
                compared(machine.restart(now), expected.ok_or(Mismatch::State))
            }
            Event::Shutdown => {
                let expected = (!model.stage.is_final()).then(|| model.shutdown());
                compared(machine.shutdown(now), expected.ok_or(Mismatch::State))
            }
            Event::NoThread => {
                let expected = model.spawning.then(|| model.no_thread()).ok_or(Mismatch::State);
                let cause = Fault::new(ErrorKind::StartFailed, "no thread");
                compared(machine.handle_no_supervisor(now, cause), expected)
            }
            Event::Sleep(span) => return model.now += span,
            Event::SleepToTimer(offset) => {
                return model.now = model.now.max((model.until + offset).saturating_sub(1));
            }
            Event::Report { stale, report } if model.epoch > 0 => self.report(stale, report),
            Event::Ask(age) if model.supervised => {
                self.ask(age);
                return;
            }
            Event::Obey { luck, cause } if model.supervised => match self.ask(None) {
                Job::Start { .. } if luck < self.flakiness => self.report(false, Report::Fault),
                Job::Start { .. } => self.report(false, Report::Ready),
                Job::Kill | Job::Stop => {
                    let halve_backoff = luck % 2 == 1;
                    self.report(false, Report::Reaped { cause, served: false, halve_backoff })
                }
                Job::Wait(Some(until)) => return self.model.now = until,
                _ => return,
            },
            _ => return,
        };
        self.compare(effects);
    }

    fn admitted(&mut self, place: usize, (admission, effects): (Admission, Effects)) -> Effects {
        let answer = match admission {
            Admission::Granted(lease) => {
                assert_eq!(lease.epoch(), self.model.epoch);
                self.leases.push((lease, self.model.queue[place].bound_to));
                Answer::Granted
            }
            Admission::Wait(ticket) => {
                self.tickets.insert(place, ticket);
                Answer::Wait
            }
            Admission::StartFailed(ticket, fault) => {
                self.tickets.insert(place, ticket);
                Answer::StartFailed { kind: fault.kind(), worth_repeating: fault.retry().is_some() }
            }
            Admission::Refused(fault) => Answer::Refused(fault.kind()),
        };
        assert_eq!(answer, self.model.poll(place));
        effects
    }

    fn ask(&mut self, age: Option<Ms>) -> Job {
        let busy_since = age.map(|age| self.model.now.saturating_sub(age));
        let (job, effects) = self.bench.poll(self.model.now, busy_since);
        assert_eq!(job, self.model.job(busy_since));
        self.compare(effects);
        job
    }

    /// The model hears only of a report that applies, so the machine must refuse the others.
    fn report(&mut self, stale: bool, report: Report) -> Effects {
        let (origin, now) = (self.bench.origin, self.bench.at(self.model.now));
        let (machine, model) = (&mut self.bench.machine, &mut self.model);
        let epoch = model.epoch - u64::from(stale);
        let applies = match (report, model.stage) {
            _ if stale => Err(Mismatch::Epoch),
            (Report::Ready | Report::Respawn | Report::Fault, Starting) if !model.spawning => {
                Ok(())
            }
            (Report::Fault, Running | Draining | RestartDrain)
            | (Report::Reaped { .. }, Reaping | IdleStop | RestartStop | Stopping)
            | (Report::Heard { .. } | Report::TimedOut { .. }, Running) => Ok(()),
            _ => Err(Mismatch::State),
        };
        match report {
            Report::Ready => {
                compared(machine.handle_ready(epoch, now), applies.map(|()| model.ready()))
            }
            Report::Respawn => {
                model.epoch += u64::from(applies.is_ok());
                assert_eq!(machine.handle_respawn(epoch), applies.map(|()| model.epoch));
                Effects::default()
            }
            Report::Fault => compared(
                machine.handle_fault(epoch, now, Fault::lost("crashed")),
                applies.map(|()| model.fault("fault")),
            ),
            Report::Reaped { cause, served, halve_backoff } => {
                let expected = applies.map(|()| model.reaped(cause, served, halve_backoff));
                let (cause, jitter_percent) =
                    (Some(Fault::new(cause, "")), 50 * u8::from(halve_backoff));
                let reaped = Reaped { cause, served, jitter_percent };
                compared(machine.handle_reaped(epoch, now, reaped), expected)
            }
            Report::Heard { probe_reply } => {
                let handle =
                    if probe_reply { Machine::handle_probe_reply } else { Machine::handle_message };
                compared(handle(machine, epoch, now), applies.map(|()| model.heard(probe_reply)))
            }
            Report::TimedOut { age, busy } => {
                let sent = model.now.saturating_sub(age);
                let expected = applies.map(|()| model.timed_out(sent, busy));
                compared(machine.handle_timeout(epoch, now, origin + ms(sent), busy), expected)
            }
        }
    }

    fn compare(&mut self, effects: Effects) {
        let (machine, model) = (&self.bench.machine, &mut self.model);
        assert_eq!(
            (machine.state(), machine.epoch(), machine.leases()),
            (model.stage.state(), model.epoch, model.leases)
        );
        assert_eq!(machine.is_closing(), model.stage.is_final());
        assert_eq!(machine.is_closed(), model.stage == Closed && !model.supervised);
        for transition in &effects.transitions {
            assert_eq!(transition.is_idle_stop, model.stage == IdleStop);
        }
        let asked = Asked {
            transitions: effects.transitions.iter().map(|t| (t.from, t.to, t.epoch)).collect(),
            wake: effects.wake,
            spawn_supervisor: effects.spawn_supervisor,
            abort_start: effects.abort_start,
        };
        assert_eq!(asked, std::mem::take(&mut model.asked));
    }
}

/// Checks that the comparison came out as the model expects.
fn compared(outcome: Result<Effects, Mismatch>, expected: Result<(), Mismatch>) -> Effects {
    assert_eq!(outcome.as_ref().err(), expected.as_ref().err());
    outcome.unwrap_or_default()
}

#[test]
fn the_machine_agrees_with_the_model_on_every_transition() {
    let limits = (
        select(&[None, Some(150), Some(2000)][..]),
        select(&[None, Some(200), Some(15_000)][..]),
        select(&[1, 2, usize::MAX][..]),
    )
        .prop_map(|(idle, health, in_flight)| Limits { idle, health, in_flight });
    let events = |most| prop::collection::vec(event(), 0..most);
    let cases = (limits, select(&[0, 100, 240][..]), events(150), events(12));

    let reached = Arc::new(Mutex::new(BTreeSet::new()));
    let edges = reached.clone();
    check(
        "proptest-regressions/machine.txt",
        2000,
        cases,
        move |(limits, flakiness, life, end)| {
            // Once in full, and once cut short, so that shutdown also meets the brief stages.
            let brief = [Starting, Reaping, IdleStop, RestartDrain, RestartStop][life.len() % 5];
            for cut in [None, Some(brief)] {
                let mut pair = Pair::new(limits, flakiness);
                for event in &life {
                    if Some(pair.model.stage) != cut {
                        pair.apply(*event);
                    }
                }
                [Event::Shutdown].iter().chain(&end).for_each(|event| pair.apply(*event));
                edges.lock().append(&mut pair.model.edges);
            }
        },
    );
    let (reached, all) = (reached.lock(), EDGES.iter().copied().collect());
    let odd: Vec<_> = reached.symmetric_difference(&all).collect();
    assert!(odd.is_empty(), "never reached, or not in the table: {odd:?}");
}
