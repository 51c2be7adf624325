//! The verdict on a call, when two things could decide it. `Rig::finish` audits each verdict.

use super::*;
use crate::wire::Request;

/// A reply is either the call's result, or is reported as late and answered with a cancel notice.
fn finish_reply_race(rig: Rig, verdict: String) -> String {
    let late = rig.counters().skipped;
    let notices = rig.server.ledger().processes[0].pipe.len() as u64;
    let expected = u64::from(verdict != "ok");
    SettledOnce.holds(
        (late, notices) == (expected, expected),
        "a reply was both used and dropped, or neither",
    );
    rig.finish(verdict)
}

#[test]
fn reply_against_the_timeout() {
    explore(Unbounded, &["ok", "Timeout/Unknown"], || {
        let rig = Rig::running(&[Manner::Slow], |client| client);
        let call = rig.begin("read", CallOptions::new().timeout(TICK));
        let reply = rig.server.run_next().unwrap();
        alone(|| {
            advance(TICK);
            reply.deliver();
        });
        finish_reply_race(rig, call())
    });
}

#[test]
fn reply_against_a_cancellation() {
    explore(Preemptions(2), &["ok", "Cancelled/Unknown"], || {
        let (rig, token) = (Rig::running(&[Manner::Slow], |client| client), CancelToken::new());
        let call = rig.begin("read", CallOptions::new().cancel_token(&token));
        let reply = rig.server.run_next().unwrap();
        race(|| token.cancel(), move || reply.deliver());
        finish_reply_race(rig, call())
    });
}

#[test]
fn reply_against_the_loss_of_the_connection() {
    explore(Preemptions(2), &["ok", LOST], || {
        let rig = Rig::running(&[Manner::Slow], |client| client);
        let call = rig.begin("write", CallOptions::new());
        let reply = rig.server.run_next().unwrap();
        race(|| rig.server.crash(), move || reply.deliver());
        rig.finish(call())
    });
}

/// The server runs whatever is in its pipe afterwards, so a `NotSent` that was written is caught.
#[test]
fn timeout_against_the_write() {
    explore(Unbounded, &["Timeout/NotSent", "Timeout/Unknown"], || {
        let rig = Rig::running(&[Manner::Slow], |client| client);
        let_time_race();
        let verdict = alone(|| {
            let caller =
                actor(rig.task(|rig| rig.call_with("write", &CallOptions::new().timeout(TICK))));
            advance(TICK);
            // For a call that began after the first tick.
            pass(TICK);
            caller.join().unwrap()
        });
        rig.finish(verdict)
    });
}

#[test]
fn withdrawal_against_the_servers_read() {
    explore(Unbounded, &["Timeout/NotSent", "Timeout/Unknown"], || {
        let rig = Rig::running(&[Manner::Remote], |client| client);
        let call = rig.begin("write", CallOptions::new().timeout(TICK));
        alone(|| {
            advance(TICK);
            rig.server.run_next();
        });
        let (verdict, runs) = (call(), rig.server.ledger().runs("write"));
        AtMostOnce.holds(runs == usize::from(verdict == "Timeout/Unknown"), &verdict);
        rig.finish(verdict)
    });
}

/// Time stands still, so the cancellation must wake the call wherever it has got to.
#[test]
fn cancellation_against_the_start_and_the_write() {
    explore(Preemptions(2), &["Cancelled/NotSent", "Cancelled/Unknown"], || {
        let (rig, token) = (Rig::cold(&[Manner::Slow], |client| client), CancelToken::new());
        let options = CallOptions::new().cancel_token(&token);
        let (verdict, ()) = race(|| rig.call_with("write", &options), move || token.cancel());
        rig.finish(verdict)
    });
}

#[test]
fn cancellation_against_a_start_that_hangs() {
    explore(Unbounded, &["Cancelled/NotSent"], || {
        let (rig, token) =
            (Rig::cold(&[Manner::Mute], |client| client.eager(true)), CancelToken::new());
        let options = CallOptions::new().cancel_token(&token);
        let (verdict, ()) = race(|| rig.call_with("write", &options), move || token.cancel());
        rig.finish(verdict)
    });
}

/// The first call has run. If the second's bytes were in the pipe but not yet in the count, the
/// proof would take them for the first's, and run that again.
#[test]
fn proof_against_a_write_in_progress() {
    explore(Preemptions(2), &["ConnectionLost/Unknown, ok"], || {
        let rig = Rig::running(&[Manner::Slow], |client| client);
        rig.server.ledger().has_proof = true;
        let first = rig.begin("first", CallOptions::new());
        rig.server.run_next().unwrap();
        let ((), second) = race(|| rig.server.crash(), rig.task(|rig| rig.call("second")));
        rig.finish(format!("{}, {second}", first()))
    });
}

#[test]
fn proof_against_the_servers_read() {
    explore(Preemptions(2), &["ok", LOST], || {
        let rig = Rig::running(&[Manner::Slow], |client| client);
        rig.server.ledger().has_proof = true;
        let call = rig.begin("write", CallOptions::new());
        let ((), read) =
            race(|| rig.server.crash(), rig.task(|rig| rig.server.run_next().is_some()));
        let verdict = call();
        AtMostOnce.holds(read == (verdict == LOST), "the proof is wrong about what was read");
        rig.finish(verdict)
    });
}

#[test]
fn a_start_that_would_block() {
    explore(Unbounded, &["first, second"], || {
        let rig = Rig::running(&[Manner::WarmsUp], |client| client.attempts(1));
        let first = rig.begin("first", CallOptions::new());
        let second = alone(|| {
            advance(TICK);
            rig.call("second")
        });
        assert_eq!((first(), second, rig.counters().faults), ("ok".into(), "ok".into(), 0));
        let order = rig.server.ledger().processes[0].history[1..].join(", ");
        rig.finish(order)
    });
}

#[test]
fn would_block_against_a_crash() {
    explore(Preemptions(2), &["1 server", "2 server"], || {
        let rig = Rig::running(&[Manner::WarmsUp], |client| client);
        let call = rig.begin("write", CallOptions::new());
        alone(|| {
            advance(TICK);
            rig.server.crash();
        });
        assert_eq!(call(), "ok");
        let spawns = rig.spawns();
        rig.finish(format!("{spawns} server"))
    });
}

/// Time stands still, so the handler's end must wake the call.
#[test]
fn a_handler_against_the_wait_for_it() {
    explore(Unbounded, &["Ok(7)"], || {
        let rig = Rig::running(&[], |client| client);
        let outcome =
            rig.run("ask", &CallOptions::new(), |attempt| alone(|| attempt.run_handler(|| 7)));
        rig.finish(format!("{:?}", outcome.map_err(|error| error.kind())))
    });
}

#[test]
fn a_handler_against_a_cancellation() {
    explore(Preemptions(2), &["Ok(7)", "Err((Cancelled, Unknown))"], || {
        let (rig, token) = (Rig::running(&[], |client| client), CancelToken::new());
        let (options, mut racing) = (CallOptions::new().cancel_token(&token), Some(token));
        let outcome = rig.run("rounds", &options, |attempt| {
            attempt.request(&Request::new("write"))?;
            attempt.checkpoint();
            let token = racing.take().unwrap();
            race(|| attempt.run_handler(|| 7), move || token.cancel()).0
        });
        rig.finish(format!("{:?}", outcome.map_err(|error| (error.kind(), error.delivery()))))
    });
}

fn change(rig: &Rig, setting: &'static str) {
    rig.protocol().settings.set(setting, Some(()));
    rig.run("change", &CallOptions::new(), |attempt| rig.protocol().sync(attempt)).unwrap();
}

/// What the last server was told, once each.
fn finish_with_settings(rig: Rig) -> String {
    let mut history = rig.server.ledger().processes.last().unwrap().history.clone();
    let outcome = history[1..].join(", ");
    history.sort();
    HandshakeFirstFaultLast
        .holds(history == ["a", "b", "hello"], &format!("state was lost or doubled: {history:?}"));
    rig.finish(outcome)
}

#[test]
fn state_replay_against_a_new_change() {
    explore(Preemptions(3), &["a, b", "b, a"], || {
        let rig = Rig::running(&[], |client| client);
        let pin = rig.pin();
        change(&rig, "b");
        race(|| rig.server.crash(), rig.task(|rig| change(rig, "a")));
        drop(pin);
        finish_with_settings(rig)
    });
}

#[test]
fn two_changes_of_state() {
    explore(Preemptions(3), &["a, b", "b, a"], || {
        let rig = Rig::running(&[], |client| client);
        race(|| change(&rig, "a"), rig.task(|rig| change(rig, "b")));
        finish_with_settings(rig)
    });
}
