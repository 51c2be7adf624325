//! A call that is bound to one server, against each way in which that server ends.

use super::*;

const REPLACED: &str = "ServerReplaced/NotSent";

/// The pin brings a successor at once, which the call must not reach. It is a read, so only the
/// binding keeps it from being replayed.
fn read_during(rig: Rig, end: impl FnOnce(&Rig)) -> String {
    let bound = CallOptions::new().same_server(&rig.same_server().unwrap());
    let (verdict, _pin) = alone(|| {
        let caller = actor(rig.task(move |rig| rig.call_with("read", &bound)));
        end(&rig);
        (caller, rig.pin())
    });
    let verdict = verdict.join().unwrap();
    let has_read = |process: &Process| process.history.contains(&"read".to_owned());
    let has_strayed = rig.server.ledger().processes.iter().skip(1).any(has_read);
    StaleEventsAreInert.holds(!has_strayed, "a bound call reached its server's successor");
    rig.finish(verdict)
}

#[test]
fn call_against_a_crash() {
    explore(Preemptions(2), &[REPLACED, LOST], || {
        read_during(Rig::running(&[Manner::Slow], |client| client), |rig| rig.server.crash())
    });
}

#[test]
fn call_against_the_idle_stop() {
    explore(Preemptions(2), &["ok", REPLACED], || {
        read_during(Rig::running(&[], |client| client.idle_timeout(TICK)), |_| advance(TICK))
    });
}

#[test]
fn call_against_a_restart() {
    explore(Preemptions(2), &["ok", REPLACED], || {
        read_during(Rig::running(&[], |client| client), |rig| rig.restart().unwrap())
    });
}
