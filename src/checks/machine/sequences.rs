//! Random events go to the machine and to the model, which must agree after each.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use proptest::prelude::*;
use proptest::sample::select;

use super::model::Stage::*;
use super::model::{
    Answer, Asked, BACKOFFS, DRAIN_TIMEOUT, Edge, HOLDS, Limits, Model, START_TIMEOUT,
};
use super::{Bench, Duty, Ms, ms};
use crate::checks::check;
use crate::error::{ErrorKind, Fault};
use crate::lifecycle::{Admission, Policy, Reaped, Ticket};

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
    (Running, "timer", Parking),
    (Running, "shutdown", Draining),
    (Reaping, "reaped", Backoff),
    (Reaping, "reaped", Held),
    (Reaping, "shutdown", Stopping),
    (Backoff, "timer", Starting),
    (Backoff, "timer", Idle),
    (Backoff, "shutdown", Closed),
    (Parking, "reaped", Starting),
    (Parking, "reaped", Idle),
    (Parking, "shutdown", Stopping),
    (Draining, "timer", Stopping),
    (Draining, "drained", Stopping),
    (Draining, "fault", Stopping),
    (Stopping, "reaped", Closed),
    (Stopping, "no thread", Closed),
];

#[derive(Clone, Copy, Debug)]
enum Event {
    Call,
    Poll(usize),
    Withdraw(usize),
    Release,
    Requeue,
    Pin,
    Unpin,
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
            80..94 => Event::Call,
            94..122 => Event::Poll(small),
            122..134 => Event::Withdraw(small),
            134..148 => Event::Release,
            148..152 => Event::Requeue,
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
    /// A start fails if its luck is below this.
    flakiness: u8,
    /// Whether a supervisor was asked for and has yet to run.
    hiring: bool,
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
        Self { bench, model: Model::new(limits), tickets: Vec::new(), flakiness, hiring: false }
    }

    fn apply(&mut self, event: Event) {
        let now = self.bench.at(self.model.now);
        let (machine, model, waiting) =
            (&mut self.bench.machine, &mut self.model, self.tickets.len());
        match event {
            Event::Call => {
                self.tickets.push(machine.enqueue());
                model.queue.push(None);
                self.poll(waiting);
            }
            Event::Poll(place) if waiting > 0 => self.poll(place % waiting),
            Event::Withdraw(place) if waiting > 0 => {
                let explained = |kind| machine.explain_wait(Fault::new(kind, "")).kind();
                assert_eq!(explained(ErrorKind::Timeout), model.timeout_kind());
                assert_eq!(explained(ErrorKind::Cancelled), ErrorKind::Cancelled);
                machine.withdraw(&self.tickets.remove(place % waiting));
                model.withdraw(place % waiting);
            }
            Event::Release if model.leases > 0 => {
                machine.release(now);
                model.release();
            }
            Event::Requeue if model.leases > 0 => {
                self.tickets.insert(0, machine.requeue(now));
                model.queue.insert(0, None);
                model.release();
            }
            Event::Pin => {
                machine.pin(now);
                model.pin();
            }
            Event::Unpin if model.pins > 0 => {
                machine.unpin(now);
                model.unpin();
            }
            Event::Shutdown => {
                machine.shutdown(now);
                model.shutdown();
            }
            Event::NoThread if std::mem::take(&mut self.hiring) => {
                machine.unsupervised(now, Fault::new(ErrorKind::StartFailed, "no thread"));
                model.no_thread();
            }
            Event::Sleep(span) => model.now += span,
            Event::SleepToTimer(offset) => {
                model.now = model.now.max((model.until + offset).saturating_sub(1));
            }
            Event::Report { stale, report } if model.epoch > 0 => self.report(stale, report),
            Event::Ask(age) if model.supervised => _ = self.ask(age),
            Event::Obey { luck, cause } if model.supervised => match self.ask(None) {
                Duty::Start { .. } if luck < self.flakiness => self.report(false, Report::Fault),
                Duty::Start { .. } => self.report(false, Report::Ready),
                Duty::Kill | Duty::Stop => {
                    let halve_backoff = luck % 2 == 1;
                    self.report(false, Report::Reaped { cause, served: false, halve_backoff });
                }
                Duty::Wait(Some(until)) => self.model.now = until,
                _ => {}
            },
            _ => {}
        }
        self.compare();
    }

    fn poll(&mut self, place: usize) {
        let now = self.bench.at(self.model.now);
        let answer = match self.bench.machine.admit(&mut self.tickets[place], now) {
            Admission::Granted => {
                self.tickets.remove(place);
                Answer::Granted
            }
            Admission::Wait => Answer::Wait,
            Admission::StartFailed(fault) => {
                Answer::StartFailed { kind: fault.kind(), worth_repeating: fault.retry().is_some() }
            }
            Admission::Refused(fault) => Answer::Refused(fault.kind()),
        };
        assert_eq!(answer, self.model.poll(place));
    }

    fn ask(&mut self, age: Option<Ms>) -> Duty {
        self.hiring = false;
        let busy_since = age.map(|age| self.model.now.saturating_sub(age));
        let duty = self.bench.ask(self.model.now, busy_since);
        assert_eq!(duty, self.model.duty(busy_since));
        self.compare();
        duty
    }

    /// The model never hears of a stale report, so the machine must ignore it.
    fn report(&mut self, stale: bool, report: Report) {
        self.hiring = false;
        let (origin, now) = (self.bench.origin, self.bench.at(self.model.now));
        let (epoch, time) = (self.model.epoch - u64::from(stale), self.model.now);
        let mut nobody = Model::default();
        let (machine, model) =
            (&mut self.bench.machine, if stale { &mut nobody } else { &mut self.model });
        match report {
            Report::Ready => {
                machine.ready(epoch, now);
                model.ready();
            }
            Report::Respawn => assert_eq!(machine.respawn(epoch), model.respawn()),
            Report::Fault => {
                machine.fault(epoch, now, Fault::lost("crashed"));
                model.fault("fault");
            }
            Report::Reaped { cause, served, halve_backoff } => {
                let jitter = if halve_backoff { 0.5 } else { 1.0 };
                machine.reaped(epoch, now, Reaped { cause: Fault::new(cause, ""), served, jitter });
                model.reaped(cause, served, halve_backoff);
            }
            Report::Heard { probe_reply } => {
                machine.heard(epoch, now, probe_reply);
                model.heard(probe_reply);
            }
            Report::TimedOut { age, busy } => {
                let written = time.saturating_sub(age);
                machine.timed_out(epoch, now, origin + ms(written), busy);
                model.timed_out(written, busy);
            }
        }
    }

    fn compare(&mut self) {
        let (machine, model) = (&mut self.bench.machine, &mut self.model);
        assert_eq!(
            (machine.state(), machine.epoch(), machine.leases()),
            (model.stage.state(), model.epoch, model.leases)
        );
        assert_eq!(machine.is_closing(), model.stage.is_final());
        assert_eq!(machine.is_closed(), model.stage == Closed && !model.supervised);
        let effects = machine.take_effects();
        for transition in &effects.transitions {
            assert_eq!(transition.is_idle_stop(), model.stage == Parking);
        }
        self.hiring |= effects.hire;
        let asked = Asked {
            transitions: effects.transitions.iter().map(|t| (t.from, t.to, t.epoch)).collect(),
            wake: effects.wake,
            hire: effects.hire,
            abort_start: effects.abort_start,
        };
        assert_eq!(asked, std::mem::take(&mut model.asked));
    }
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
            let brief = [Starting, Reaping, Parking, Parking][life.len() % 4];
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
