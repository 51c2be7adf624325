//! A request's body against its withdrawal, and a write that a link leaves in doubt.

use std::sync::Arc;

use super::*;
use crate::exposure::Exposure;
use crate::sync::Mutex;

/// Sends a body in two parts, while `stop` tries to end that. Names what it claims, and the parts that left.
fn body_against(stop: fn(&Exposure) -> bool, is_claim_true: fn(usize) -> bool) -> String {
    let shared = Arc::new((Exposure::default(), Mutex::new(0)));
    let sender = shared.clone();
    let send = move || {
        [false, true]
            .into_iter()
            .take_while(|is_last| sender.0.permit(*is_last))
            .for_each(|_| *sender.1.lock() += 1)
    };
    let (claim, ()) = race(|| stop(&shared.0), send);
    let parts = *shared.1.lock();
    AtMostOnce.holds(!claim || is_claim_true(parts), "the claim about the body is false");
    format!("{claim}, {parts}")
}

#[test]
fn body_against_its_withdrawal() {
    explore(Unbounded, &["true, 0", "false, 2"], || {
        body_against(Exposure::withdraw, |parts| parts == 0)
    });
}

#[test]
fn body_against_a_cut() {
    explore(Unbounded, &["true, 0", "false, 1", "false, 2"], || {
        body_against(Exposure::revoke, |parts| parts == 0)
    });
}

#[test]
fn body_against_the_wait_for_a_late_reply() {
    explore(Unbounded, &["true, 2", "false, 2"], || {
        body_against(Exposure::keep, |parts| parts == 2)
    });
}

#[test]
fn a_write_in_doubt_against_the_servers_read() {
    explore(Preemptions(2), &[LOST], || {
        let rig = Rig::running(&[Manner::InDoubt], |client| client.attempts(1));
        let (outcome, ()) = race(|| rig.call("write"), rig.task(|rig| drop(rig.server.run_next())));
        rig.finish(outcome)
    });
}
