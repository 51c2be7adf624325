//! The default numbers, to the millisecond.

use std::time::Duration;

use super::{Bench, Job, ms};
use crate::checks::promptly;
use crate::error::Fault;
use crate::lifecycle::{Admission, Mismatch, Policy, Reaped, State};

fn unprobed() -> Policy {
    Policy { health_interval: None, ..Policy::default() }
}

#[test]
fn failed_starts_back_off_and_then_hold() {
    promptly(|| {
        let (mut bench, mut now) = (Bench::starting(unprobed()), 0);
        let pauses = [0, 50, 100, 200, 5000, 10_000, 20_000].into_iter().chain([30_000; 40]);
        for (epoch, pause) in (1..).zip(pauses) {
            assert_eq!(bench.ask(now, None), Job::Start { epoch, deadline: now + 60_000 });
            bench.crash(now, false);
            let state = if epoch < 5 { State::Recovering } else { State::Idle };
            assert_eq!(bench.machine.state(), state);
            now += pause;
            if pause > 0 {
                assert_eq!(bench.ask(now - 1, None), Job::Wait(Some(now)));
            }
        }
    });
}

#[test]
fn a_hold_refuses_calls_until_it_expires() {
    promptly(|| {
        let mut bench = Bench::running(Policy { backoff: (ms(0), ms(0)), ..unprobed() });
        for _ in 0..5 {
            bench.ask(0, None);
            bench.crash(0, false);
        }
        let (Admission::Refused(fault), _) = bench.machine.admit(bench.at(4999)) else { panic!() };
        for part in ["another 1.0ms", "5 failures in a row", "crashed"] {
            assert!(fault.message().contains(part), "{fault}");
        }
        assert!(matches!(bench.machine.admit(bench.at(5000)).0, Admission::Wait(_)));
        assert_eq!(bench.machine.state(), State::Starting);
    });
}

#[test]
fn an_answer_or_stable_uptime_forgives_but_a_handshake_does_not() {
    promptly(|| {
        for (uptime, served, forgiven) in
            [(29_999, false, false), (30_000, false, true), (0, true, true)]
        {
            let mut bench = Bench::running(unprobed());
            bench.crash(0, false);
            bench.ask(0, None);
            _ = bench.machine.handle_ready(2, bench.origin).unwrap();
            bench.crash(uptime, served);
            let restart = Job::Start { epoch: 3, deadline: uptime + 60_000 };
            let expected = if forgiven { restart } else { Job::Wait(Some(uptime + 50)) };
            assert_eq!(bench.ask(uptime, None), expected);
        }
    });
}

#[test]
fn the_idle_clock_runs_from_the_last_use_whatever_the_server_says() {
    promptly(|| {
        let mut bench = Bench::running(Policy { idle_timeout: Some(ms(100)), ..unprobed() });
        assert_eq!(bench.ask(500, None), Job::Wait(None));
        _ = bench.machine.unpin(bench.pins.remove(0), bench.at(500)).unwrap();
        _ = bench.machine.handle_probe_reply(1, bench.at(550)).unwrap();
        assert_eq!(bench.ask(599, None), Job::Wait(Some(600)));
        assert_eq!(bench.ask(600, None), Job::Stop);
    });
}

#[test]
fn a_second_shutdown_does_not_prolong_the_drain() {
    promptly(|| {
        let mut bench = Bench::running(unprobed());
        assert!(matches!(bench.machine.admit(bench.origin).0, Admission::Granted(_)));
        _ = bench.machine.shutdown(bench.at(0)).unwrap();
        assert_eq!(bench.machine.shutdown(bench.at(4000)), Err(Mismatch::State));
        assert_eq!(bench.ask(4999, None), Job::Wait(Some(5000)));
        assert_eq!(bench.ask(5000, None), Job::Stop);
    });
}

#[test]
fn spans_too_long_for_the_clock_mean_decades() {
    promptly(|| {
        let (never, decade) = (Duration::MAX, 10 * 365 * 86_400_000);
        let mut bench = Bench::running(Policy {
            start_timeout: never,
            idle_timeout: Some(never),
            health_interval: Some(never),
            backoff: (never, never),
            ..Policy::default()
        });
        assert!(matches!(bench.ask(0, None), Job::Wait(Some(until)) if until > decade));
        bench.crash(0, false);
        assert!(matches!(bench.ask(0, None), Job::Start { deadline, .. } if deadline > decade));
        bench.crash(0, false);
        assert!(matches!(bench.ask(0, None), Job::Wait(Some(until)) if until > decade));
    });
}

#[test]
fn a_server_may_ask_for_a_longer_pause_up_to_the_longest_hold() {
    promptly(|| {
        for (asked, granted) in [(70, 70), (30_001, 30_000)] {
            let mut bench = Bench::starting(unprobed());
            let cause = Fault::lost("busy").retry_after(ms(asked));
            let reaped = Reaped { jitter_percent: 25, ..Reaped::default() };
            _ = bench.machine.handle_fault(1, bench.origin, cause).unwrap();
            _ = bench.machine.handle_reaped(1, bench.origin, reaped).unwrap();
            assert_eq!(bench.ask(0, None), Job::Wait(Some(granted)));
        }
    });
}
