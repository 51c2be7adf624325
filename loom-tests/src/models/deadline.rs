//! Waits that a server never ends, so that a deadline must.

use super::*;

fn brief() -> CallOptions {
    CallOptions::new().timeout(TICK)
}

/// The fake server would object to a cancel notice before its handshake.
#[test]
fn of_a_handshake() {
    explore(Preemptions(3), &["StartFailed/NotSent", "ok"], || {
        let rig = Rig::cold(&[Manner::Mute], |client| client.start_timeout(TICK).attempts(1));
        let call = rig.begin("write", CallOptions::new());
        alone(|| advance(TICK));
        rig.finish(call())
    });
}

#[test]
fn of_a_call_against_a_slow_reaping() {
    explore(Preemptions(3), &["Timeout/Unknown", "RecoveryTimeout/Unknown"], || {
        let rig = Rig::running(&[Manner::SlowToDie], |client| client);
        let call = rig.begin("write", brief());
        alone(|| {
            advance(TICK);
            rig.server.crash();
        });
        pass(HOUR);
        rig.finish(call())
    });
}

#[test]
fn of_a_call_against_a_slow_stop() {
    explore(Preemptions(2), &["Timeout/Unknown", "ShutDown/Unknown"], || {
        let rig = Rig::running(&[Manner::SlowToDie], |client| client.drain_timeout(TICK));
        let call = rig.begin("read", brief());
        let closer = actor(rig.task(|rig| rig.shutdown()));
        alone(|| advance(TICK));
        // The shutdown gives up on a transport that does not return, and the supervisor stays.
        pass(TICK * 60);
        closer.join().unwrap();
        pass(HOUR);
        rig.finish(call())
    });
}

#[test]
fn of_the_grace_for_would_block_against_a_cancellation() {
    explore(Preemptions(3), &["StillStarting/NotSent", "Cancelled/NotSent"], || {
        let (rig, token) =
            (Rig::running(&[Manner::NeverWarm], |client| client), CancelToken::new());
        let call = rig.begin("write", CallOptions::new().cancel_token(&token));
        pass(TICK * 4);
        assert_eq!(rig.in_flight(), 1, "it gave up early");
        alone(|| {
            advance(TICK);
            token.cancel();
        });
        assert_eq!(rig.counters().faults, 0);
        rig.finish(call())
    });
}

/// The gate wakes one writer. If that one's time has just run out, the next must still get in.
#[test]
fn of_a_writer_against_its_turn_at_the_gate() {
    explore(Preemptions(2), &["ok", "Timeout/NotSent"], || {
        let rig = Rig::running(&[Manner::WarmsUp], |client| client);
        let holder = rig.begin("holder", CallOptions::new());
        let hasty = rig.begin("hasty", brief());
        let patient = rig.begin("patient", CallOptions::new());
        let_time_race();
        alone(|| [TICK / 2, TICK / 2].map(advance));
        EveryWaiterWakes.holds(rig.in_flight() == 0, "a writer sleeps at an open gate");
        assert_eq!([holder(), patient()], ["ok", "ok"]);
        rig.finish(hasty())
    });
}

/// The grace for `WouldBlock` is long over, and the start's deadline is not.
#[test]
fn of_a_start_against_a_process_that_warms_up_late() {
    explore(Preemptions(2), &["ok", "StartFailed/NotSent"], || {
        let rig = Rig::cold(&[Manner::Cold], |client| client.start_timeout(TICK * 10).attempts(1));
        let call = rig.begin("write", CallOptions::new());
        pass(TICK * 8);
        assert_eq!(rig.state(), State::Starting, "it gave up early");
        rig.server.ledger().processes[0].manner = Manner::Prompt;
        let_time_race();
        alone(|| [TICK, TICK].map(advance));
        rig.finish(call())
    });
}

/// The server has answered no probe, and one is stuck in the gate. Only the third call that times
/// out behind it is evidence enough, and a cancelled call is none.
#[test]
fn of_an_unwritten_call_against_its_cancellation() {
    let expected = ["Timeout/NotSent, 1 fault", "Cancelled/NotSent, 0 fault"];
    explore(Preemptions(2), &expected, || {
        let rig = Rig::running(&[Manner::Clogged], |client| client.health_interval(TICK));
        pass(TICK);
        let token = CancelToken::new();
        let caller = actor(rig.task({
            let options = brief().cancel_token(&token);
            move |rig| ["first", "second", "third"].map(|method| rig.call_with(method, &options))
        }));
        (0..2).for_each(|_| pass(TICK));
        alone(|| {
            advance(TICK);
            token.cancel();
        });
        let [.., third] = caller.join().unwrap();
        let faults = rig.counters().faults;
        // Lets the probe's write end, which a polite stop would wait for.
        rig.server.crash();
        rig.finish(format!("{third}, {faults} fault"))
    });
}
