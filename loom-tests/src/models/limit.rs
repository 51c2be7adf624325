//! Two callers wait for the one slot. Time stands still, so each must be woken for its turn.

use super::*;
use crate::client::Attempt;

fn release_against(event: impl FnOnce(CancelToken)) -> String {
    let (rig, token) = (Rig::running(&[], |client| client.max_in_flight(1)), CancelToken::new());
    let holding_the_slot = |_: &mut Attempt<'_>| {
        let first = rig.begin("first", CallOptions::new().cancel_token(&token));
        let second = rig.begin("second", CallOptions::new());
        assert_eq!(rig.in_flight(), 1, "the limit was passed");
        // The race is with the release, so it begins in here.
        loom::explore();
        Ok((first, second))
    };
    let (first, second) = rig.run("hold", &CallOptions::new(), holding_the_slot).unwrap();
    event(token);
    let outcome = format!("{}, {}", first(), second());
    loom::stop_exploring();
    assert_eq!(rig.server.ledger().processes[0].history.last().unwrap(), "second");
    rig.finish(outcome)
}

#[test]
fn release_against_its_waiters() {
    explore(Preemptions(2), &["ok, ok"], || release_against(drop));
}

#[test]
fn release_against_a_withdrawal() {
    let expected = ["ok, ok", "Cancelled/NotSent, ok"];
    explore(Preemptions(2), &expected, || release_against(|token| token.cancel()));
}
