//! One example for each rule of the health check. By default, probes go out at 30 s, 40 s, 50 s...

use super::{Bench, Job, Ms, ms};
use crate::checks::promptly;
use crate::lifecycle::{Policy, State};

/// Runs `test` on a server that was last heard at time 0.
fn with_server(answers_probes: bool, test: fn(&mut Bench)) {
    promptly(move || {
        let mut bench = Bench::running(Policy::default());
        if answers_probes {
            _ = bench.machine.handle_probe_reply(1, bench.origin).unwrap();
        }
        test(&mut bench);
    });
}

impl Bench {
    /// Wakes on time from `now` to `end`, and returns when the server was condemned, if it was.
    fn killed_at(&mut self, mut now: Ms, end: Ms, busy: fn(Ms) -> Option<Ms>) -> Option<Ms> {
        while now <= end {
            match self.ask(now, busy(now)) {
                Job::Wait(Some(until)) => now = until,
                Job::Probe => {}
                Job::Kill => return Some(now),
                job => panic!("{job:?}"),
            }
        }
        None
    }

    fn time_out(&mut self, written: Ms, now: Ms, busy: bool) -> State {
        _ = self.machine.handle_timeout(1, self.at(now), self.at(written), busy).unwrap();
        self.machine.state()
    }
}

#[test]
fn three_missed_probes_replace_a_server() {
    with_server(true, |bench| {
        for due in [30_000, 40_000, 50_000, 60_000] {
            assert_eq!(bench.ask(due - 1, None), Job::Wait(Some(due)));
            assert_eq!(bench.ask(due, None), if due < 60_000 { Job::Probe } else { Job::Kill });
        }
    });
}

#[test]
fn a_short_interval_shortens_the_time_to_answer() {
    promptly(|| {
        let mut bench =
            Bench::running(Policy { health_interval: Some(ms(7)), ..Policy::default() });
        _ = bench.machine.handle_probe_reply(1, bench.origin).unwrap();
        assert_eq!(bench.killed_at(0, 100, |_| None), Some(28));
    });
}

#[test]
fn any_message_is_a_sign_of_life() {
    with_server(true, |bench| {
        assert_eq!(bench.killed_at(0, 59_999, |_| None), None);
        _ = bench.machine.handle_message(1, bench.at(59_999)).unwrap();
        assert_eq!(bench.killed_at(60_000, 200_000, |_| None), Some(119_999));
    });
}

#[test]
fn a_call_from_before_the_first_miss_excuses_while_it_lasts_and_for_one_probe_more() {
    with_server(true, |bench| {
        let busy = |now| (40_000..=200_000).contains(&now).then_some(40_000);
        assert_eq!(bench.killed_at(0, 300_000, busy), Some(220_000));
    });
}

#[test]
fn later_calls_do_not_keep_a_frozen_server() {
    with_server(true, |bench| {
        assert_eq!(
            bench.killed_at(0, 99_000, |now| (now > 40_000).then_some(40_001)),
            Some(60_000)
        );
    });
}

#[test]
fn a_server_that_ignores_probes_goes_only_after_three_silent_timeouts() {
    with_server(false, |bench| {
        assert_eq!(bench.killed_at(0, 900_000, |_| None), None);
        let states = [0; 3].map(|written| bench.time_out(written, 900_000, false));
        assert_eq!(states, [State::Running, State::Running, State::Recovering]);
    });
}

#[test]
fn a_message_breaks_a_row_of_timeouts_and_clears_calls_written_before_it() {
    with_server(false, |bench| {
        bench.time_out(0, 5, false);
        bench.time_out(0, 5, false);
        _ = bench.machine.handle_message(1, bench.at(10)).unwrap();
        assert_eq!(bench.killed_at(10, 90_000, |_| None), None);
        let states = [9, 9, 9, 10, 10].map(|written| bench.time_out(written, 90_000, false));
        assert_eq!(states, [State::Running; 5]);
        assert_eq!(bench.time_out(10, 90_000, false), State::Recovering);
    });
}

#[test]
fn hasty_callers_do_not_condemn_a_server_before_it_is_probed() {
    with_server(false, |bench| {
        assert_eq!([0; 5].map(|written| bench.time_out(written, 1, false)), [State::Running; 5]);
        assert_eq!(bench.killed_at(1, 99_000, |_| None), Some(60_000));
    });
}

#[test]
fn silent_timeouts_spare_a_server_that_has_another_call() {
    with_server(false, |bench| {
        assert_eq!(bench.killed_at(0, 90_000, |_| Some(0)), None);
        assert_eq!(
            [0; 3].map(|written| bench.time_out(written, 90_000, true)),
            [State::Running; 3]
        );
        assert_eq!(bench.killed_at(90_000, 200_000, |_| None), Some(110_000));
    });
}

#[test]
fn timeouts_are_no_evidence_against_a_server_that_answers_probes() {
    with_server(true, |bench| {
        assert_eq!(bench.killed_at(0, 40_000, |_| None), None);
        assert_eq!(
            [0; 5].map(|written| bench.time_out(written, 41_000, false)),
            [State::Running; 5]
        );
    });
}

#[test]
fn a_pause_of_the_host_is_no_evidence() {
    with_server(true, |bench| {
        assert_eq!(bench.killed_at(0, 50_000, |_| None), None);
        assert_eq!(bench.killed_at(70_001, 200_000, |_| None), Some(100_001));
    });
    with_server(true, |bench| {
        assert_eq!(bench.killed_at(0, 50_000, |_| None), None);
        assert_eq!(bench.ask(70_000, None), Job::Kill);
    });
}
