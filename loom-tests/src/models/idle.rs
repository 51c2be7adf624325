//! The idle stop, against everything that should prevent or survive it.

use std::time::Duration;

use super::*;

/// With a single attempt, a call that an idle stop disturbs cannot be saved by a retry.
fn idling(script: &[Manner]) -> Rig {
    Rig::running(script, |client| client.idle_timeout(TICK).attempts(1))
}

/// The timer has expired and the supervisor is awake, but has not yet taken the lock.
fn timer_expires_during<T>(work: impl FnOnce() -> T) -> T {
    alone(|| {
        advance(TICK);
        work()
    })
}

#[test]
fn stop_against_a_new_call() {
    explore(Preemptions(3), &["1 server", "2 server"], || {
        let rig = idling(&[]);
        let verdict = timer_expires_during(|| rig.call("write"));
        NoIdleStopInUse.holds(verdict == "ok", &verdict);
        let spawns = rig.spawns();
        rig.finish(format!("{spawns} server"))
    });
}

#[test]
fn stop_against_a_release() {
    explore(Unbounded, &["stopped at once", "stopped later"], || {
        let rig = idling(&[Manner::Slow]);
        let call = rig.begin("write", CallOptions::new());
        let reply = rig.server.run_next().unwrap();
        let_time_race();
        race(|| reply.deliver(), || advance(TICK));
        let verdict = call();
        NoIdleStopInUse.holds(verdict == "ok", &verdict);

        let outcome = if rig.state() == State::Idle { "stopped at once" } else { "stopped later" };
        pass(TICK);
        EveryWaiterWakes
            .holds(rig.state() == State::Idle, "the supervisor slept through the release");
        rig.finish(outcome)
    });
}

/// A release before the timer is due wakes nobody, so the supervisor must have kept its alarm.
#[test]
fn stop_after_a_release_that_races_the_alarm() {
    explore(Preemptions(3), &["stopped"], || {
        let rig = idling(&[Manner::Slow]);
        let call = rig.begin("write", CallOptions::new());
        let reply = rig.server.run_next().unwrap();
        pass(TICK / 2);
        // Makes the supervisor look again while the lease is held.
        drop(rig.pin());
        settle();
        let_time_race();
        race(|| reply.deliver(), || advance(TICK));
        NoIdleStopInUse.holds(call() == "ok", "the stop failed a call");
        pass(TICK);
        EveryWaiterWakes.holds(rig.state() == State::Idle, "the supervisor had no alarm set");
        rig.finish("stopped")
    });
}

#[test]
fn stop_against_a_pin() {
    explore(Unbounded, &["kept", "started again"], || {
        let rig = idling(&[]);
        let (pin, pinned_first) = timer_expires_during(|| {
            let pin = rig.pin();
            (pin, rig.state() == State::Running && rig.epoch() == 1)
        });
        pass(TICK);
        let spawns = rig.spawns();
        NoIdleStopInUse.holds(rig.state() == State::Running, "a pinned client has no server");
        NoIdleStopInUse.holds(spawns == 1 || !pinned_first, "a pinned server was stopped");

        drop(pin);
        pass(TICK);
        EveryWaiterWakes
            .holds(rig.state() == State::Idle, "the supervisor slept through the unpin");
        rig.finish(if spawns == 1 { "kept" } else { "started again" })
    });
}

/// With no idle time at all, the server is due to stop the moment that it is ready.
#[test]
fn stop_against_a_waiter_that_has_not_woken() {
    explore(Unbounded, &["ok"], || {
        let script = [Manner::Prompt, Manner::Needless];
        let rig = Rig::cold(&script, |client| client.idle_timeout(Duration::ZERO));
        let verdict = alone(|| rig.call("write"));
        assert_eq!(rig.state(), State::Idle);
        rig.finish(verdict)
    });
}

#[test]
fn calls_during_the_stop() {
    explore(Preemptions(2), &["before the stop", "during the stop", "after the stop"], || {
        let rig = idling(&[]);
        let events = rig.events();
        let verdicts = timer_expires_during(|| {
            let other = actor(rig.task(|rig| rig.call("other")));
            [rig.call("write"), other.join().unwrap()]
        });
        NoIdleStopInUse.holds(verdicts == ["ok", "ok"], "the stop failed a call");
        OneOpenEpoch.holds(rig.spawns() <= 2, "two calls started a server each");

        let mut entered = events.try_iter().filter_map(|event| match event {
            Event::Transition(transition) => Some(transition.to),
            _ => None,
        });
        rig.finish(match entered.nth(1) {
            None => "before the stop",
            Some(State::Starting) => "during the stop",
            Some(_) => "after the stop",
        })
    });
}
