//! One crash, seen by several threads at once.

use std::time::Duration;

use super::*;

#[test]
fn two_callers_see_one_crash() {
    explore(Preemptions(2), &["ok, ok"], || {
        let rig = Rig::running(&[], |client| client.attempts(2));
        rig.server.crash_silently();
        let (one, other) = race(|| rig.call("write"), rig.task(|rig| rig.call("other")));
        let faults = rig.counters().faults;
        StaleEventsAreInert
            .holds((rig.spawns(), faults) == (2, 1), "one crash caused two restarts");
        rig.finish(format!("{one}, {other}"))
    });
}

#[test]
fn a_crash_replays_the_read_and_not_the_write() {
    explore(Preemptions(2), &["ok, ConnectionLost/Unknown"], || {
        let rig = Rig::running(&[Manner::Slow], |client| client);
        let (read, write) =
            (rig.begin("read", CallOptions::new()), rig.begin("write", CallOptions::new()));
        while rig.server.run_next().is_some() {}
        alone(|| rig.server.crash());
        AtMostOnce.holds(rig.server.ledger().runs("write") == 1, "a mutating call ran twice");
        assert_eq!(rig.server.ledger().runs("read"), 2);
        rig.finish(format!("{}, {}", read(), write()))
    });
}

/// The thread that saw the crash first is the last to report it.
#[test]
fn a_late_fault_from_the_old_epoch() {
    explore(Unbounded, &["2 server"], || {
        let rig = Rig::running(&[], |client| client.health_interval(TICK));
        let pin = rig.pin();
        pass(TICK);
        rig.server.ledger().processes[0].manner = Manner::Slow;
        (0..3).for_each(|_| pass(TICK));
        alone(|| {
            advance(TICK);
            rig.server.crash();
        });
        let outcome = format!("{} server", rig.spawns());
        StaleEventsAreInert.holds(outcome == "2 server", "a stale fault ended the next server");
        drop(pin);
        rig.finish(outcome)
    });
}

#[test]
fn a_late_reply_from_the_old_epoch() {
    explore(Preemptions(2), &["answered by the old server", "replayed"], || {
        let rig = Rig::running(&[Manner::Slow], |client| client);
        let call = rig.begin("read", CallOptions::new());
        let reply = rig.server.run_next().unwrap();
        race(|| rig.server.crash(), move || reply.deliver());
        SettledOnce.holds(call() == "ok" && rig.counters().calls == 2, "the call did not end once");
        let runs = rig.server.ledger().runs("read");
        assert_eq!(rig.counters().replays + 1, runs as u64);
        rig.finish(if runs == 1 { "answered by the old server" } else { "replayed" })
    });
}

/// Whichever writes first breaks the pipe. The other has written nothing, and is sent again.
#[test]
fn a_queued_writer_behind_a_failed_write() {
    explore(Preemptions(2), &["ConnectionLost/Unknown, ok", "ok, ConnectionLost/Unknown"], || {
        let rig = Rig::running(&[Manner::BreaksMidWrite], |client| client.attempts(2));
        let (one, other) = race(|| rig.call("write"), rig.task(|rig| rig.call("other")));
        rig.finish(format!("{one}, {other}"))
    });
}

#[test]
fn a_recovery_that_panics() {
    const PANICKED: &str = "RecoveryPanicked/NotSent";
    explore(Preemptions(2), &["both told", "one told, one served", "both served"], || {
        let rig = Rig::running(&[Manner::Prompt, Manner::PanicsOnSpawn], |client| {
            client.attempts(1).backoff(Duration::ZERO, Duration::ZERO)
        });
        let pin = rig.pin();
        let verdicts = alone(|| {
            rig.server.crash();
            let other = actor(rig.task(|rig| rig.call("other")));
            [rig.call("write"), other.join().unwrap()]
        });
        let told = verdicts.iter().filter(|verdict| *verdict == PANICKED).count();
        let served = verdicts.iter().filter(|verdict| *verdict == "ok").count();
        EveryWaiterWakes.holds(told + served == 2, &format!("{verdicts:?}"));
        EveryWaiterWakes.holds(rig.call("later") == "ok", "the panic left the client unusable");
        drop(pin);
        rig.finish(["both served", "one told, one served", "both told"][told])
    });
}

#[test]
fn a_deadline_that_passes_during_recovery() {
    explore(Preemptions(3), &["ok", "RecoveryTimeout/NotSent", "Timeout/NotSent"], || {
        let rig = Rig::cold(&[Manner::FailsToSpawn; 2], |client| client.backoff(TICK, TICK));
        let call = rig.begin("write", CallOptions::new().timeout(TICK * 2));
        let_time_race();
        alone(|| [TICK, TICK].map(advance));
        let verdict = call();
        EveryWaiterWakes.holds(rig.call("later") == "ok", "the recovery ended with its caller");
        rig.finish(verdict)
    });
}
