//! A call's handle, against the call's own thread.

use crossbeam_channel::{Receiver, unbounded};

use super::*;
use crate::client::CallHandle;

/// The call's value is its verdict.
fn spawn_write(rig: &Rig) -> CallHandle<String> {
    let own = rig.clone();
    let handle = rig.spawn(&CallOptions::new(), move |_, it| Ok(own.call_with("write", it)));
    settle();
    handle
}

fn callbacks_of(handle: &CallHandle<String>) -> Receiver<String> {
    let (sender, verdicts) = unbounded();
    handle.on_done(move |outcome| sender.send(outcome.clone().unwrap()).unwrap());
    verdicts
}

fn only_verdict(verdicts: &Receiver<String>) -> String {
    SettledOnce.holds(verdicts.len() == 1, "the callback did not run exactly once");
    verdicts.recv().unwrap()
}

#[test]
fn drop_against_its_reply() {
    explore(Preemptions(2), &["ok", "Cancelled/Unknown"], || {
        let rig = Rig::running(&[Manner::Slow], |client| client);
        let handle = spawn_write(&rig);
        let (verdicts, reply) = (callbacks_of(&handle), rig.server.run_next().unwrap());
        race(|| drop(handle), move || reply.deliver());
        let verdict = only_verdict(&verdicts);
        let notices = rig.server.ledger().processes[0].pipe.len();
        SettledOnce.holds(notices == usize::from(verdict != "ok"), "the server heard otherwise");
        rig.finish(verdict)
    });
}

#[test]
fn callback_and_wait_against_the_reply() {
    explore(Preemptions(3), &["ok"], || {
        let rig = Rig::running(&[Manner::Slow], |client| client);
        let handle = spawn_write(&rig);
        let reply = rig.server.run_next().unwrap();
        let verdicts = alone(|| {
            reply.deliver();
            let verdicts = callbacks_of(&handle);
            EveryWaiterWakes.holds(handle.wait(HOUR).is_some(), "the wait ended with no outcome");
            verdicts
        });
        rig.finish(only_verdict(&verdicts))
    });
}
