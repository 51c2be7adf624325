//! The last probe before a verdict, against everything that can happen meanwhile.

use super::*;
use crate::client::Builder;
use crate::fake::Dialect;

/// A server that answered one probe, missed two, and has one tick left to answer the third.
/// It has read them all. Returns a way to deliver its answer to the last.
fn on_its_last_chance(
    configure: impl FnOnce(Builder<Dialect>) -> Builder<Dialect>,
) -> (Rig, impl Fn() + Send + 'static) {
    let rig = Rig::running(&[], |client| configure(client.health_interval(TICK)));
    pass(TICK);
    rig.server.ledger().processes[0].manner = Manner::Slow;
    (0..3).for_each(|_| pass(TICK));
    let last = std::iter::from_fn(|| rig.server.run_next()).last().unwrap();
    let probes = (rig.server.ledger().runs("ping"), rig.counters().probes);
    assert_eq!((probes, rig.state()), ((4, 4), State::Running));
    (rig, move || last.deliver())
}

/// How the first server ended, which the lifecycle and the transport must agree on.
fn verdict(rig: &Rig) -> &'static str {
    let (counters, stopped) = (rig.counters(), rig.server.ledger().processes[0].stopped);
    let verdict = match (stopped, counters.faults, counters.idle_stops) {
        (None, 0, 0) if rig.state() == State::Running => "spared",
        (Some(Stop::Abort), 1, 0) => "killed",
        (Some(Stop::Graceful), 0, 0 | 1) => "stopped",
        _ => "",
    };
    OneHealthVerdict.holds(!verdict.is_empty(), &format!("{stopped:?} with {counters:?}"));
    verdict
}

#[test]
fn reply_against_its_timeout() {
    explore(Preemptions(3), &["spared", "killed"], || {
        let (rig, reply) = on_its_last_chance(|client| client);
        let_time_race();
        let (in_time, ()) = race(
            || {
                let before = crate::sync::now();
                reply();
                crate::sync::now() == before && rig.state() == State::Running
            },
            || advance(TICK),
        );
        let verdict = verdict(&rig);
        OneHealthVerdict
            .holds(!in_time || verdict == "spared", "a server that answered in time was killed");
        rig.finish(verdict)
    });
}

/// A call written after the first miss excuses nothing, so a frozen server cannot hide behind it.
#[test]
fn timeout_against_a_call() {
    explore(Preemptions(2), &["ok", LOST], || {
        let (rig, _) = on_its_last_chance(|client| client);
        let outcome = alone(|| {
            advance(TICK);
            rig.call("write")
        });
        OneHealthVerdict.holds(verdict(&rig) == "killed", "a new call excused a frozen server");
        rig.finish(outcome)
    });
}

#[test]
fn reply_against_a_call() {
    explore(
        Preemptions(2),
        &["spared, ok", "killed, ok", "killed, ConnectionLost/Unknown"],
        || {
            let (rig, reply) = on_its_last_chance(|client| client);
            let call = rig.begin("write", CallOptions::new());
            let answer = rig.server.run_next().unwrap();
            race(
                || {
                    advance(TICK);
                    answer.deliver();
                },
                reply,
            );
            let outcome = format!("{}, {}", verdict(&rig), call());
            rig.finish(outcome)
        },
    );
}

#[test]
fn reply_and_timeout_against_a_crash() {
    explore(Preemptions(2), &["killed"], || {
        let (rig, reply) = on_its_last_chance(|client| client);
        race(
            || {
                advance(TICK);
                rig.server.crash();
            },
            reply,
        );
        let verdict = verdict(&rig);
        rig.finish(verdict)
    });
}

/// The reply is a sign of life but not of use, so it must not put off the stop.
#[test]
fn reply_and_timeout_against_the_idle_stop() {
    explore(Preemptions(3), &["killed", "stopped"], || {
        let (rig, reply) = on_its_last_chance(|client| client.idle_timeout(TICK * 5 + TICK / 2));
        let_time_race();
        race(|| [TICK, TICK / 2].map(advance), reply);
        let verdict = verdict(&rig);
        rig.finish(verdict)
    });
}

#[test]
fn reply_and_timeout_against_shutdown() {
    explore(Preemptions(2), &["killed", "stopped"], || {
        let (rig, reply) = on_its_last_chance(|client| client);
        race(
            || {
                advance(TICK);
                rig.close();
            },
            reply,
        );
        let verdict = verdict(&rig);
        rig.finish(verdict)
    });
}

/// The old server's reply must not teach the client that the new one is alive.
#[test]
fn reply_to_a_probe_of_an_old_epoch() {
    explore(Unbounded, &["replaced in its turn"], || {
        let (rig, reply) = on_its_last_chance(|client| client);
        let pin = rig.pin();
        // A call that is slow to end keeps the old connection reachable.
        let (old, crashed) = (rig.clone(), rig.task(|rig| rig.server.crash()));
        let mut late = Some((reply, crashed));
        old.run("linger", &CallOptions::new(), |_| {
            let (reply, crash) = late.take().unwrap();
            crash();
            pass(TICK);
            rig.server.ledger().processes[1].manner = Manner::Slow;
            (0..3).for_each(|_| pass(TICK));
            let_time_race();
            race(|| advance(TICK), reply);
            Ok(())
        })
        .unwrap();
        let second = rig.server.ledger().processes[1].stopped;
        StaleEventsAreInert
            .holds(second == Some(Stop::Abort), "an old reply vouched for a frozen server");
        drop((pin, old));
        rig.finish("replaced in its turn")
    });
}
