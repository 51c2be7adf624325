//! A restart, against the calls that it waits for and the shutdown that overrules it.

use super::*;

fn restart(rig: &Rig) -> String {
    rig.restart().map_or_else(|error| format!("{:?}", error.kind()), |()| "fresh".to_owned())
}

#[test]
fn against_a_shutdown() {
    explore(Preemptions(2), &["fresh", "ShutDown"], || {
        let rig = Rig::running(&[], |client| client);
        let (outcome, ()) = race(|| restart(&rig), rig.task(Rig::close));
        rig.finish(outcome)
    });
}

#[test]
fn end_of_the_drain_against_a_reply() {
    explore(Preemptions(2), &["ok", LOST], || {
        let rig = Rig::running(&[Manner::Slow], |client| client.drain_timeout(TICK));
        let call = rig.begin("write", CallOptions::new());
        let reply = rig.server.run_next().unwrap();
        let restarter = actor(rig.task(restart));
        alone(|| {
            advance(TICK);
            reply.deliver();
        });
        assert_eq!((restarter.join().unwrap().as_str(), rig.spawns()), ("fresh", 2));
        rig.finish(call())
    });
}
