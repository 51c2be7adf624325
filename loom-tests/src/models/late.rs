//! The outcome of a call that nobody waits for any more, against the end of its record.

use std::time::Duration;

use super::*;
use crate::error::{Delivery, Error};
use crate::wire::Request;

fn write_briefly(rig: &Rig) -> impl FnOnce() -> Result<(), Error> + use<> {
    let options = CallOptions::new().timeout(TICK);
    let caller = actor(rig.task(move |rig| rig.request_with(Request::new("write"), &options)));
    settle();
    || caller.join().unwrap().map(drop)
}

fn timed_out(rig: &Rig) -> Error {
    let call = write_briefly(rig);
    pass(TICK);
    call().unwrap_err()
}

/// Time stands still, so only the end of the record can end this wait.
fn last_word(rig: &Rig, error: &Error) -> String {
    let outcome = error.late_reply::<String>(HOUR).unwrap();
    let runs = rig.server.ledger().runs("write");
    match outcome {
        Ok(result) => {
            SettledOnce.holds(result == "write" && runs == 1, "a call got another's reply");
            "late".to_owned()
        }
        Err(error) => {
            AtMostOnce.holds(error.delivery() != Delivery::NotSent || runs == 0, "it did run");
            format!("{:?}/{:?}", error.kind(), error.delivery())
        }
    }
}

#[test]
fn reply_against_the_start_of_the_record() {
    explore(Preemptions(3), &["ok", "late"], || {
        let rig = Rig::running(&[Manner::Slow], |client| client);
        let call = write_briefly(&rig);
        let reply = rig.server.run_next().unwrap();
        alone(|| {
            advance(TICK);
            reply.deliver();
        });
        let Err(error) = call() else { return rig.finish("ok") };
        let has_come = error.late_reply::<String>(Duration::ZERO).is_some();
        SettledOnce.holds(has_come, "a reply fell between the call and its record");
        let outcome = last_word(&rig, &error);
        rig.finish(outcome)
    });
}

#[test]
fn reply_against_the_end_of_the_record() {
    explore(Preemptions(2), &["late", LOST], || {
        let rig = Rig::running(&[Manner::Slow], |client| client);
        let error = timed_out(&rig);
        let reply = rig.server.run_next().unwrap();
        let listener = actor(rig.task({
            let error = error.clone();
            move |rig| last_word(rig, &error)
        }));
        alone(|| {
            rig.server.crash();
            reply.deliver();
        });
        let outcome = listener.join().unwrap();
        SettledOnce.holds(last_word(&rig, &error) == outcome, "the last word changed");
        rig.finish(outcome)
    });
}

#[test]
fn proof_against_the_servers_read() {
    explore(Preemptions(2), &["ConnectionLost/NotSent", LOST], || {
        let rig = Rig::running(&[Manner::Slow], |client| client);
        rig.server.ledger().has_proof = true;
        let error = timed_out(&rig);
        race(|| rig.server.crash(), rig.task(|rig| drop(rig.server.run_next())));
        let outcome = last_word(&rig, &error);
        rig.finish(outcome)
    });
}

#[test]
fn reply_against_the_drop_of_the_error() {
    explore(Unbounded, &["0 heard", "1 heard"], || {
        let rig = Rig::running(&[Manner::Slow], |client| client);
        let error = timed_out(&rig);
        let (reply, events) = (rig.server.run_next().unwrap(), rig.events());
        race(|| drop(error), move || reply.deliver());
        let is_late = |event: &Event| matches!(event, Event::LateReply { .. });
        rig.finish(format!("{} heard", events.try_iter().filter(is_late).count()))
    });
}
