//! What the lifecycle should do, as one flat table of stages. It shares no code with the machine.

use std::collections::BTreeSet;

use super::{Job, Ms};
use crate::ErrorKind::{self, *};
use crate::State;

pub(super) const START_TIMEOUT: Ms = 700;
pub(super) const DRAIN_TIMEOUT: Ms = 300;
/// The pause after the first failure in a row, the second, and so on.
pub(super) const BACKOFFS: [Ms; 4] = [0, 40, 80, 100];
/// The hold after the fifth, the sixth, and every later one.
pub(super) const HOLDS: [Ms; 3] = [500, 1000, 1500];

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Limits {
    pub(super) idle: Option<Ms>,
    pub(super) health: Option<Ms>,
    pub(super) in_flight: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    #[default]
    Idle,
    Held,
    Starting,
    Running,
    Reaping,
    Backoff,
    IdleStop,
    RestartDrain,
    RestartStop,
    Draining,
    Stopping,
    Closed,
}
use Stage::*;

impl Stage {
    pub(super) fn state(self) -> State {
        match self {
            Idle | Held => State::Idle,
            Starting => State::Starting,
            Running => State::Running,
            Reaping | Backoff => State::Recovering,
            IdleStop | RestartDrain | RestartStop | Draining | Stopping | Closed => {
                State::ShuttingDown
            }
        }
    }

    pub(super) fn is_final(self) -> bool {
        matches!(self, Draining | Stopping | Closed)
    }
}

pub(super) type Edge = (Stage, &'static str, Stage);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Answer {
    Granted,
    Wait,
    StartFailed { kind: ErrorKind, worth_repeating: bool },
    Refused(ErrorKind),
}

pub(super) struct Waiter {
    /// The only epoch that it may have.
    pub(super) bound_to: Option<u64>,
    /// The failed start that it has yet to hear of.
    pub(super) news: Option<Answer>,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Asked {
    pub(super) transitions: Vec<(State, State, u64)>,
    pub(super) wake: bool,
    pub(super) spawn_supervisor: bool,
    pub(super) abort_start: bool,
}

/// All that has happened since the server last spoke.
#[derive(Default)]
struct Silence {
    since: Ms,
    /// When the last probe was sent, and whether a call excused the server then.
    probe: Option<(Ms, bool)>,
    misses: usize,
    first_miss: Option<Ms>,
    timeouts: Vec<Ms>,
}

#[derive(Default)]
pub(super) struct Model {
    pub(super) limits: Limits,
    pub(super) now: Ms,
    pub(super) stage: Stage,
    pub(super) epoch: u64,
    pub(super) queue: Vec<Waiter>,
    pub(super) leases: usize,
    pub(super) pins: usize,
    pub(super) supervised: bool,
    /// Whether a supervisor was asked for and has yet to poll.
    pub(super) spawning: bool,
    pub(super) asked: Asked,
    pub(super) edges: BTreeSet<Edge>,
    /// When the stage's own timer expires.
    pub(super) until: Ms,
    hold_kind: Option<ErrorKind>,
    failures: usize,
    /// Whether anything has failed since the last good start.
    troubled: bool,
    /// Whether that trouble began with a running server.
    lost_a_server: bool,
    /// When the current epoch became ready, if it did.
    ready_at: Option<Ms>,
    failed_at: Ms,
    last_used: Ms,
    answers_probes: bool,
    silence: Silence,
}

impl Model {
    pub(super) fn new(limits: Limits) -> Self {
        Self { limits, ..Self::default() }
    }

    pub(super) fn poll(&mut self, place: usize) -> Answer {
        if self.stage.is_final() {
            self.withdraw(place);
            return Answer::Refused(ShutDown);
        }
        if self.queue[place].bound_to.is_some_and(|it| (self.stage, self.epoch) != (Running, it)) {
            self.withdraw(place);
            return Answer::Refused(ServerReplaced);
        }
        if let Some(news) = self.queue[place].news.take() {
            return news;
        }
        match self.stage {
            Held if self.now < self.until => {
                self.withdraw(place);
                return Answer::Refused(self.hold_kind.unwrap());
            }
            Idle | Held => self.start("call"),
            Running if self.leases + place < self.limits.in_flight => {
                self.queue.remove(place);
                self.leases += 1;
                return Answer::Granted;
            }
            _ => {}
        }
        Answer::Wait
    }

    pub(super) fn withdraw(&mut self, place: usize) {
        self.queue.remove(place);
        self.asked.wake = true;
    }

    pub(super) fn timeout_kind(&self) -> ErrorKind {
        match self.stage {
            _ if self.troubled => RecoveryTimeout,
            Starting => StillStarting,
            _ => Timeout,
        }
    }

    pub(super) fn release(&mut self) {
        self.leases -= 1;
        let unused_for = self.now - std::mem::replace(&mut self.last_used, self.now);
        let overdue = self.limits.idle.is_some_and(|idle| unused_for >= idle);
        self.asked.wake |= !self.queue.is_empty() || overdue || self.stage != Running;
    }

    pub(super) fn pin(&mut self) {
        self.pins += 1;
        match self.stage {
            Held if self.now < self.until => self.need_supervisor(),
            Idle | Held => self.start("pin"),
            _ => {}
        }
    }

    pub(super) fn unpin(&mut self) {
        self.pins -= 1;
        self.last_used = self.now;
        self.asked.wake = true;
    }

    pub(super) fn ready(&mut self) {
        (self.troubled, self.lost_a_server, self.answers_probes) = (false, false, false);
        (self.ready_at, self.last_used) = (Some(self.now), self.now);
        self.tell_waiters(None);
        self.heard(false);
        self.go("ready", Running);
    }

    pub(super) fn fault(&mut self, event: &'static str) {
        if matches!(self.stage, Draining | RestartDrain) {
            return self.end_drain(event);
        }
        self.lost_a_server |= self.stage == Running;
        (self.troubled, self.failed_at) = (true, self.now);
        self.go(event, Reaping);
    }

    pub(super) fn reaped(&mut self, cause: ErrorKind, served: bool, halve_backoff: bool) {
        match self.stage {
            Stopping => self.go("reaped", Closed),
            IdleStop | RestartStop => {
                self.failures = 0;
                self.start_if_wanted("reaped");
            }
            Reaping => {
                if served || self.ready_at.is_some_and(|ready| self.failed_at >= ready + 30_000) {
                    self.failures = 0;
                }
                let kind = match cause {
                    _ if self.ready_at.is_some() => RecoveryFailed,
                    Panicked => RecoveryPanicked,
                    Unsupported => Unsupported,
                    _ if self.lost_a_server => RecoveryFailed,
                    _ => StartFailed,
                };
                let worth_repeating = cause != Unsupported;
                if self.ready_at.is_none() {
                    self.tell_waiters(Some(Answer::StartFailed { kind, worth_repeating }));
                }
                if let Some(pause) = BACKOFFS.get(self.failures) {
                    let pause = if halve_backoff { pause / 2 } else { *pause };
                    let hopeless = self.ready_at.is_none() && !worth_repeating;
                    self.until = self.now + if hopeless { pause.max(BACKOFFS[1]) } else { pause };
                    self.go("reaped", Backoff);
                } else {
                    self.hold("reaped", HOLDS[(self.failures - BACKOFFS.len()).min(2)], kind);
                }
                self.failures += 1;
            }
            _ => {}
        }
    }

    pub(super) fn no_thread(&mut self) {
        (self.supervised, self.spawning) = (false, false);
        if self.stage.is_final() {
            self.go("no thread", Closed);
        } else {
            self.hold("no thread", HOLDS[0], StartFailed);
        }
    }

    pub(super) fn shutdown(&mut self) {
        self.asked.abort_start = matches!(self.stage, Starting | Reaping);
        if self.stage == Running {
            self.until = self.now + DRAIN_TIMEOUT;
        }
        let next = match self.stage {
            Running | RestartDrain => Draining,
            Starting | Reaping | IdleStop | RestartStop => Stopping,
            _ => Closed,
        };
        self.go("shutdown", next);
    }

    pub(super) fn restart(&mut self) {
        (self.failures, self.asked.wake) = (0, true);
        match self.stage {
            Running => {
                self.until = self.now + DRAIN_TIMEOUT;
                self.go("restart", RestartDrain);
            }
            Held | Backoff => self.until = self.now,
            _ => {}
        }
    }

    pub(super) fn heard(&mut self, probe_reply: bool) {
        self.answers_probes |= probe_reply;
        self.silence = Silence { since: self.now, ..Silence::default() };
    }

    pub(super) fn timed_out(&mut self, written: Ms, busy: bool) {
        if !self.answers_probes && written >= self.silence.since {
            self.silence.timeouts.push(self.now);
            if self.evidence().is_some() && self.silence.misses > 0 && !busy {
                self.fault("silent calls");
            }
        }
    }

    pub(super) fn job(&mut self, busy_since: Option<Ms>) -> Job {
        self.spawning = false;
        let expired = self.now >= self.until;
        match self.stage {
            Backoff if expired && (self.is_wanted() || self.leases == 0) => {
                self.start_if_wanted("timer");
            }
            Held if expired && self.pins > 0 => self.start("timer"),
            Draining | RestartDrain if expired => self.end_drain("timer"),
            Draining | RestartDrain if self.leases == 0 => self.end_drain("drained"),
            Running if self.idle_at().is_some_and(|at| at <= self.now) => {
                self.go("timer", IdleStop)
            }
            Running if self.probe_at().is_some_and(|at| at <= self.now) => {
                if !self.is_frozen(busy_since) {
                    return Job::Probe;
                }
                self.fault("missed probes");
            }
            _ => {}
        }
        match self.stage {
            Starting => Job::Start { epoch: self.epoch, deadline: self.until },
            Running => Job::Wait(self.idle_at().into_iter().chain(self.probe_at()).min()),
            Reaping => Job::Kill,
            IdleStop | RestartStop | Stopping => Job::Stop,
            Backoff if expired => Job::Wait(None),
            Backoff | Draining | RestartDrain => Job::Wait(Some(self.until)),
            Held if self.pins > 0 => Job::Wait(Some(self.until)),
            Idle | Held | Closed => {
                (self.supervised, self.asked.wake) = (false, true);
                Job::Exit
            }
        }
    }

    fn idle_at(&self) -> Option<Ms> {
        let due = self.last_used + self.limits.idle?;
        (due > self.now || (self.leases == 0 && !self.is_wanted())).then_some(due)
    }

    fn probe_at(&self) -> Option<Ms> {
        let interval = self.limits.health?;
        Some(match self.silence.probe {
            Some((sent, _)) => sent + interval.min(10_000),
            None => self.silence.since + interval,
        })
    }

    fn evidence(&self) -> Option<Ms> {
        if self.answers_probes {
            self.silence.first_miss
        } else {
            self.silence.timeouts.get(2).copied()
        }
    }

    /// Judges the last probe, and notes the next.
    fn is_frozen(&mut self, busy_since: Option<Ms>) -> bool {
        let last = self.silence.probe;
        if let (Some((sent, _)), Some(due)) = (last, self.probe_at()) {
            if self.now - due > due - sent {
                self.silence.misses = 0;
            } else {
                self.silence.misses += 1;
                self.silence.first_miss.get_or_insert(self.now);
            }
        }
        let evidence = self.evidence();
        let excused = busy_since.is_some_and(|written| written <= evidence.unwrap_or(Ms::MAX));
        self.silence.probe = Some((self.now, excused));
        let was_excused = last.is_some_and(|(_, excused)| excused);
        self.silence.misses >= 3 && evidence.is_some() && !excused && !was_excused
    }

    fn end_drain(&mut self, event: &'static str) {
        self.go(event, if self.stage == Draining { Stopping } else { RestartStop });
    }

    fn tell_waiters(&mut self, news: Option<Answer>) {
        self.queue.iter_mut().for_each(|waiter| waiter.news = news);
    }

    fn is_wanted(&self) -> bool {
        self.pins + self.queue.len() > 0
    }

    fn start_if_wanted(&mut self, event: &'static str) {
        if self.is_wanted() { self.start(event) } else { self.go(event, Idle) }
    }

    fn start(&mut self, event: &'static str) {
        self.epoch += 1;
        (self.until, self.ready_at) = (self.now + START_TIMEOUT, None);
        self.need_supervisor();
        self.go(event, Starting);
    }

    fn hold(&mut self, event: &'static str, span: Ms, kind: ErrorKind) {
        (self.until, self.hold_kind) = (self.now + span, Some(kind));
        self.go(event, Held);
    }

    fn need_supervisor(&mut self) {
        self.asked.spawn_supervisor = !std::mem::replace(&mut self.supervised, true);
        self.spawning |= self.asked.spawn_supervisor;
        self.asked.wake = true;
    }

    fn go(&mut self, event: &'static str, to: Stage) {
        let from = std::mem::replace(&mut self.stage, to);
        self.asked.wake = true;
        if from != to {
            self.edges.insert((from, event, to));
        }
        if from.state() != to.state() {
            self.asked.transitions.push((from.state(), to.state(), self.epoch));
        }
    }
}
