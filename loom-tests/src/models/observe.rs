//! What is heard besides replies: transitions, progress, and the end of a stream.

use std::sync::Arc;

use super::*;
use crate::wire::Request;

#[test]
fn transitions_of_a_crash_against_a_shutdown() {
    explore(Preemptions(2), &["Recovering", "ShuttingDown"], || {
        let rig = Rig::running(&[], |client| client);
        let events = rig.events();
        race(|| rig.server.crash(), rig.task(Rig::close));
        let changes = events
            .try_iter()
            .filter_map(|it| if let Event::Transition(it) = it { Some(it) } else { None });
        let changes = Vec::from_iter(changes);
        let last = changes
            .iter()
            .try_fold(State::Running, |state, it| (it.from == state).then_some(it.to));
        CloseIsFinal.holds(
            last == Some(State::ShuttingDown),
            "a subscriber saw the transitions out of order",
        );
        rig.finish(changes[0].to)
    });
}

#[test]
fn progress_against_the_reply() {
    explore(Preemptions(3), &["ok"], || {
        let (rig, reports) =
            (Rig::running(&[Manner::Slow], |client| client), Arc::new(parking_lot::Mutex::new(0)));
        let counted = reports.clone();
        let call =
            rig.begin("write", CallOptions::new().on_progress(move |_| *counted.lock() += 1));
        let reply = rig.server.run_next().unwrap();
        alone(|| {
            reply.report_progress();
            reply.deliver();
            reply.report_progress();
        });
        let outcome = call();
        SettledOnce.holds(*reports.lock() == 1, "progress was lost, or came after the reply");
        rig.finish(outcome)
    });
}

#[test]
fn a_streams_end_against_a_crash() {
    explore(Preemptions(2), &["0", "1"], || {
        let rig = Rig::running(&[Manner::Slow], |client| client);
        rig.run("open", &CallOptions::new(), |it| it.open_stream(&Request::new("stream"))).unwrap();
        let reply = rig.server.run_next().unwrap();
        alone(|| {
            rig.server.crash();
            reply.deliver();
            reply.deliver();
        });
        let ends = *rig.protocol().ended_streams.lock();
        SettledOnce.holds(ends <= 1, "a stream ended twice");
        rig.finish(ends)
    });
}
