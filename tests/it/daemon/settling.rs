//! Late replies, guards, restarts and journals, for a shared server.

use steadfast::mcp::ToolResult;
use steadfast::{CallOptions, Event};

use super::*;
use crate::cli::driver::{run, run_with_input};
use crate::library::time_out;

fn crash(client: &mcp::Client) -> Error {
    client.call_tool("charge", json!({ "fault": "crash-after" })).unwrap_err()
}

#[test]
fn a_late_reply_reaches_the_caller_after_a_timeout_or_a_cancellation() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let client = home.client(&rig);
    client.start().unwrap();
    let held = |key| json!({ "key": key, "until": rig.path(key) });
    let timed_out = || time_out(&client, "hold", held("a"));
    let cancelled = || {
        let handle = client.spawn_tool("hold", held("b"), &CallOptions::new());
        eventually("it runs", || rig.runs("b") == 1);
        handle.cancel();
        handle.join().unwrap_err()
    };
    let cases: [(&str, &dyn Fn() -> Error); 2] = [("a", &timed_out), ("b", &cancelled)];
    for (key, give_up) in cases {
        let error = give_up();
        // This comes after the cancel notice, so the daemon has given up too.
        client.call_tool("read", ()).unwrap();
        rig.release(key);
        let late = error.late_reply::<ToolResult>(PATIENCE).unwrap();
        assert_eq!(late.unwrap().text(), format!("hold {key}"));
    }
}

#[test]
fn a_guard_names_the_shared_server_and_not_the_connection() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let (ours, theirs) = (home.client(&rig), home.client(&rig));
    let endings: [fn(&mcp::Client); 2] =
        [|it| assert!(!crash(it).may_still_take_effect()), |it| it.restart().unwrap()];
    for end in endings {
        let bound = CallOptions::new().same_server(&ours.same_server().unwrap());
        ours.call_tool_with("read", (), &bound).unwrap();
        end(&theirs);
        let refused = ours.call_tool_with("charge", key("k"), &bound);
        assert_eq!(verdict(refused), (ErrorKind::ServerReplaced, Delivery::NotSent));
    }
    assert_eq!((rig.runs("k"), rig.starts().len()), (0, 3));
}

#[test]
fn the_first_call_to_meet_a_successor_is_told() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let client = home.client(&rig);
    let events = client.events();
    crash(&client);
    let first = client.spawn_tool("read", (), &CallOptions::new());
    let id = first.call_id();
    first.join().unwrap();
    client.call_tool("read", ()).unwrap();
    let told = events.try_iter().filter_map(|event| match event {
        Event::ServerReplaced { call_id, .. } => Some(call_id),
        _ => None,
    });
    assert_eq!(told.collect::<Vec<_>>(), [id]);

    run(home.on(&rig, &["call", "charge", "fault=crash-after"])).exits(4);
    run(home.on(&rig, &["call", "read"])).exits(0).says("has lost what it remembered");
    assert_eq!(run(home.on(&rig, &["call", "read"])).exits(0).stderr, "");
}

#[test]
fn a_journalled_batch_runs_once_and_a_replay_has_the_same_argument() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let flags = ["batch", "--journal", &rig.path("db"), "--idempotency-argument", "charge=key"];
    let line =
        json!({ "id": 1, "tool": "charge", "arguments": { "fault": "crash-after", "times": 1 } });
    let [first, second] =
        [(); 2].map(|()| run_with_input(home.on(&rig, &flags), line.to_string()).exits(0).stdout);
    let runs = rig.details(crate::support::Kind::Run);
    assert!(first == second && runs.len() == 2 && runs[0] == runs[1], "{runs:?}");
}
