//! The steps of a start: its thread, a respawn, and the way from the handshake's reply to Running.

use super::*;
use crate::world::refuse_thread;

#[test]
fn a_crash_against_the_handshakes_reply() {
    explore(Preemptions(2), &["ok on 2"], || {
        let rig = Rig::cold(&[Manner::Mute], |client| client);
        let call = rig.begin("write", CallOptions::new());
        let reply = rig.server.run_next().unwrap();
        rig.server.ledger().processes[0].greeted = true;
        rig.server.crash_silently();
        alone(|| {
            reply.deliver();
            rig.server.crash();
        });
        let outcome = format!("{} on {}", call(), rig.spawns());
        rig.finish(outcome)
    });
}

#[test]
fn a_respawn_against_a_shutdown() {
    explore(Preemptions(2), &["ok on 2", "ShutDown/NotSent on 1", "ShutDown/NotSent on 2"], || {
        let rig = Rig::cold(&[Manner::Mute], |client| client);
        *rig.protocol().wants_respawn.lock() = true;
        let call = rig.begin("write", CallOptions::new());
        let reply = rig.server.run_next().unwrap();
        alone(|| {
            reply.deliver();
            rig.close();
        });
        let outcome = format!("{} on {}", call(), rig.spawns());
        rig.finish(outcome)
    });
}

#[test]
fn a_refused_thread_against_a_second_call() {
    explore(Preemptions(1), &["StartFailed/NotSent, StartFailed/NotSent"], || {
        let rig = Rig::cold(&[], |client| client);
        refuse_thread("supervisor");
        let (first, second) = race(|| rig.call("first"), rig.task(|rig| rig.call("second")));
        rig.finish(format!("{first}, {second}"))
    });
}
