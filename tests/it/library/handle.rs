//! Calls that are started without blocking.

use std::time::Duration;

use crossbeam_channel::{select, unbounded};
use serde_json::json;
use steadfast::Delivery::{NotSent, Unknown};
use steadfast::ErrorKind::{Cancelled, Panicked, ShutDown, TooLarge};
use steadfast::mcp::ToolResult;
use steadfast::{CallHandle, CallOptions, CancelToken, Error};

use super::bench::{BRIEF, Bench, failure};
use crate::support::{Kind, PATIENCE, eventually};

fn hold(bench: &Bench, key: &str, options: &CallOptions) -> CallHandle<ToolResult> {
    let arguments = json!({ "key": key, "until": bench.rig.path(key) });
    let handle = bench.client.spawn_tool("hold", arguments, options);
    bench.await_runs(key, 1);
    handle
}

#[test]
fn starting_waits_for_no_server_and_a_wait_that_ends_leaves_the_call_alone() {
    let bench = Bench::held(|builder| builder);
    let handle = bench.client.spawn_tool("charge", json!({ "key": "k" }), &CallOptions::new());
    assert!(handle.poll().is_none() && handle.wait(BRIEF).is_none());
    bench.rig.release("start");
    assert!(handle.wait(PATIENCE).is_some() && handle.poll().is_some());
    assert_eq!(handle.join().unwrap().text(), "charge k");
    assert!(bench.rig.details(Kind::Cancel).is_empty());
}

#[test]
fn select_wakes_for_the_call_that_has_ended() {
    let bench = Bench::new(&[]);
    let [slow, quick] = ["slow", "quick"].map(|key| hold(&bench, key, &CallOptions::new()));
    bench.rig.release("quick");
    select! {
        recv(slow.done()) -> _ => panic!("{slow:?}"),
        recv(quick.done()) -> _ => assert!(quick.poll().unwrap().is_ok()),
        default(PATIENCE) => panic!("neither ended"),
    }
}

#[test]
fn a_drop_cancels_and_still_calls_back() {
    let (bench, (sender, outcomes)) = (Bench::new(&[]), unbounded());
    let handle = hold(&bench, "k", &CallOptions::new());
    let id = handle.call_id();
    handle.on_done(|_| panic!("one callback must not cost another its turn"));
    handle.on_done(move |outcome| sender.send(outcome.clone()).unwrap());
    drop(handle);
    let error = failure(outcomes.recv_timeout(PATIENCE).unwrap(), Unknown, Cancelled, &[]);
    assert_eq!(error.call_id(), Some(id));
    eventually("the notice is read", || bench.rig.details(Kind::Cancel).len() == 1);
}

#[test]
fn a_callers_token_cancels_its_handles_and_a_handle_cancels_only_itself() {
    let (bench, token) = (Bench::new(&[]), CancelToken::new());
    let options = CallOptions::new().cancel_token(&token);
    let [first, second] = ["a", "b"].map(|key| hold(&bench, key, &options));
    first.cancel();
    failure(first.join(), Unknown, Cancelled, &[]);
    assert!(!token.is_cancelled() && second.poll().is_none());
    token.cancel();
    failure(second.join(), Unknown, Cancelled, &[]);
}

#[test]
fn a_call_that_panics_is_unknown() {
    let bench = Bench::new(&[]);
    let handle = bench.client.spawn(&CallOptions::new(), |_, _| -> Result<(), Error> { panic!() });
    failure(handle.join(), Unknown, Panicked, &[]);
}

#[test]
fn one_call_past_the_limit_or_after_a_shutdown_is_not_sent() {
    let bench = Bench::held(|builder| builder.drain_timeout(Duration::ZERO));
    let spawn = || bench.client.spawn_tool("charge", (), &CallOptions::new());
    let handles: Vec<_> = (0..1024).map(|_| spawn()).collect();
    failure(spawn().join(), NotSent, TooLarge, &["1024 calls"]);
    bench.client.shutdown();
    for handle in handles.into_iter().chain([spawn()]) {
        failure(handle.join(), NotSent, ShutDown, &[]);
    }
}

#[test]
fn a_call_outlives_the_last_clone_of_its_client_and_then_stops_the_server() {
    let bench = Bench::new(&[]);
    let handle = hold(&bench, "k", &CallOptions::new());
    let Bench { client, rig, .. } = bench;
    drop(client);
    rig.release("k");
    handle.join().unwrap();
    eventually("the server has gone", || rig.survivors().is_empty());
}
