//! Shutdown, against each thing that the client may be in the middle of.

use super::*;

const REFUSED: &str = "ShutDown/NotSent";
const CUT_OFF: &str = "ShutDown/Unknown";

fn close_against_a_call(rig: Rig) -> String {
    let ((), verdict) = race(|| rig.close(), rig.task(|rig| rig.call("write")));
    CloseIsFinal.holds(rig.call("late") == REFUSED, "a call was taken after shutdown");
    rig.finish(verdict)
}

#[test]
fn against_a_start() {
    explore(Preemptions(3), &["ok", REFUSED], || {
        close_against_a_call(Rig::cold(&[], |client| client))
    });
}

/// Time stands still, so only the abort can end this handshake.
#[test]
fn against_a_start_that_hangs() {
    explore(Preemptions(3), &[REFUSED], || {
        close_against_a_call(Rig::cold(&[Manner::Mute], |client| client))
    });
}

#[test]
fn against_a_recovery() {
    explore(Preemptions(2), &["1 server", "2 server"], || {
        let rig = Rig::running(&[], |client| client);
        let pin = rig.pin();
        race(|| rig.close(), rig.task(|rig| rig.server.crash()));
        drop(pin);
        let spawns = rig.spawns();
        rig.finish(format!("{spawns} server"))
    });
}

#[test]
fn against_a_backoff() {
    explore(Preemptions(3), &["ok", REFUSED], || {
        let rig = Rig::cold(&[Manner::FailsToSpawn; 2], |client| client.backoff(TICK, TICK));
        let call = rig.begin("write", CallOptions::new());
        assert_eq!(rig.state(), State::Recovering);
        alone(|| {
            advance(TICK);
            rig.close();
        });
        rig.finish(call())
    });
}

#[test]
fn lets_a_call_in_flight_finish() {
    explore(Preemptions(2), &["ok"], || {
        let rig = Rig::running(&[Manner::Slow], |client| client);
        let call = rig.begin("write", CallOptions::new());
        race(
            || rig.close(),
            rig.task(|rig| rig.server.run_next().inspect(|reply| reply.deliver()).is_some()),
        );
        rig.finish(call())
    });
}

#[test]
fn end_of_the_drain_against_a_reply() {
    explore(Preemptions(2), &["ok", CUT_OFF], || {
        let rig = Rig::running(&[Manner::Slow], |client| client.drain_timeout(TICK));
        let call = rig.begin("write", CallOptions::new());
        let closer = actor(rig.task(Rig::close));
        let reply = rig.server.run_next().unwrap();
        alone(|| {
            advance(TICK);
            reply.deliver();
        });
        closer.join().unwrap();
        rig.finish(call())
    });
}

/// Time stands still, so the drain must end because the server is gone.
#[test]
fn drain_against_a_crash() {
    explore(Preemptions(2), &[LOST], || {
        let rig = Rig::running(&[Manner::Slow], |client| client);
        let call = rig.begin("write", CallOptions::new());
        race(|| rig.close(), rig.task(|rig| rig.server.crash()));
        rig.finish(call())
    });
}

#[test]
fn against_the_idle_stop() {
    explore(Unbounded, &["0 idle stop", "1 idle stop"], || {
        let rig = Rig::running(&[], |client| client.idle_timeout(TICK));
        alone(|| {
            advance(TICK);
            rig.close();
        });
        let idle_stops = rig.counters().idle_stops;
        rig.finish(format!("{idle_stops} idle stop"))
    });
}

/// The supervisor of the first server may still be on its way out when the second's is spawned.
#[test]
fn joins_a_supervisor_that_has_exited() {
    explore(Preemptions(2), &["1 server", "2 server"], || {
        let rig = Rig::running(&[], |client| client.idle_timeout(TICK));
        alone(|| {
            advance(TICK);
            drop(rig.pin());
            OneOpenEpoch
                .holds(crate::world::threads() <= 2, "a supervisor that has exited has no owner");
            rig.call("write");
            rig.close();
            OneOpenEpoch.holds(crate::world::threads() == 1, "a thread outlived the shutdown");
        });
        let spawns = rig.spawns();
        rig.finish(format!("{spawns} server"))
    });
}

/// Ctrl-C does this. The notice goes through the outbox, and must still precede the stop.
#[test]
fn right_after_a_cancellation() {
    explore(Preemptions(2), &["write, cancel"], || {
        let (rig, token) = (Rig::running(&[Manner::Slow], |client| client), CancelToken::new());
        let options = CallOptions::new().cancel_token(&token);
        let canceller = actor(move || {
            crate::world::settle();
            token.cancel();
        });
        assert_eq!(rig.call_with("write", &options), "Cancelled/Unknown");
        // The outbox's thread has not run yet, and `alone` would let it.
        loom::explore();
        rig.close();
        loom::stop_exploring();
        canceller.join().unwrap();
        let pipe = std::mem::take(&mut rig.server.ledger().processes[0].pipe);
        rig.finish(pipe.into_iter().map(|message| message.method).collect::<Vec<_>>().join(", "))
    });
}

/// `close` checks, for each of the two, that the server is gone when it returns.
#[test]
fn against_a_second_shutdown() {
    explore(Preemptions(2), &["Some(Graceful)"], || {
        let rig = Rig::running(&[], |client| client);
        race(|| rig.close(), rig.task(Rig::close));
        let stopped = rig.server.ledger().processes[0].stopped;
        rig.finish(format!("{stopped:?}"))
    });
}

#[test]
fn last_drop_against_a_call_on_a_clone() {
    explore(Unbounded, &["ok"], || {
        let rig = Rig::cold(&[], |client| client.eager(true));
        let (server, call) = (rig.server.clone(), rig.task(|rig| rig.call("write")));
        let (_, verdict) = race(move || (rig.state(), drop(rig)), call);
        OneOpenEpoch.holds(server.ledger().all_stopped(), "a server outlived the last handle");
        verdict
    });
}

/// Whichever thread ends up with the last handle stops the server.
#[test]
fn last_drop_against_a_weak_handle() {
    explore(Preemptions(3), &["Some(Running)", "None"], || {
        let rig = Rig::running(&[], |client| client);
        let (server, weak) = (rig.server.clone(), rig.downgrade());
        // loom cannot see an `Arc`, so each thread first takes a lock that it can.
        let look = {
            let server = server.clone();
            move || {
                drop(server.ledger());
                weak.upgrade().map(|client| client.state())
            }
        };
        let (_, seen) = race(move || (rig.spawns(), drop(rig)), look);
        OneOpenEpoch.holds(server.ledger().all_stopped(), "a server outlived the last handle");
        format!("{seen:?}")
    });
}
