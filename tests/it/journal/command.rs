//! `call --journal`, `batch --journal` and `--same-server`, and `steadfast journal`.

use rustix::process::Signal;

use super::*;
use crate::cli::driver::{Running, on, run, run_with_input, steadfast};
use crate::support::eventually;

fn lines(calls: &[Value]) -> String {
    calls.iter().map(|call| format!("{call}\n")).collect()
}

#[test]
fn a_stored_answer_is_printed_as_it_was_with_its_exit_code() {
    let rig = Rig::new(&[]);
    let db = rig.path("db");
    for (tool, argument, code) in
        [("charge", "a=1", 0), ("fail", "a=1", 1), ("put", "fault=rpc-error", 1)]
    {
        let call = || on(&rig, &["call", tool, argument, "--journal", &db, "--key", tool]);
        let [first, second] = [(); 2].map(|()| run(call()).exits(code));
        assert_eq!((first.stdout, first.stderr), (second.stdout, second.stderr));
    }
    let other = on(&rig, &["call", "charge", "a=2", "--journal", &db, "--key", "charge"]);
    run(other).exits(2).says("other arguments");
    assert_eq!(rig.starts().len(), 3);
}

#[test]
fn the_key_of_a_killed_command_is_parked_listed_and_resolved() {
    let rig = Rig::new(&[]);
    let (db, until) = (rig.path("db"), format!("until={}", rig.path("go")));
    let call = || on(&rig, &["call", "hold", "key=k", &until, "--journal", &db, "--key", "-k"]);
    let listed =
        || run(steadfast(&["journal", "list", &db, "--json"])).exits(0).answers().remove(0);
    let mut first = Running::start(call());
    eventually("it runs", || rig.runs("k") == 1);
    assert_eq!(listed()[0]["state"], "running");
    first.signal(Signal::KILL);
    eventually("it is dead", || first.has_exited());
    run(call()).exits(4).says("steadfast journal resolve");
    let entry = &listed()[0];
    assert_eq!([&entry["key"], &entry["tool"], &entry["state"]], ["-k", "hold", "unknown"]);

    let prune = || run(steadfast(&["journal", "prune", &db, "--older-than", "0s"])).stdout;
    assert_eq!(prune(), "removed 0 keys\n");
    run(steadfast(&["journal", "resolve", &db, "-k", "not-run"])).exits(0);
    rig.release("go");
    run(call()).exits(0);
    assert_eq!((rig.runs("k"), prune().as_str()), (2, "removed 1 key\n"));
    run(steadfast(&["journal", "list", &rig.path("mistyped")])).exits(2).says("mistyped");
}

#[test]
fn a_batch_names_the_lines_in_doubt_and_refuses_those_without_a_key() {
    let rig = Rig::new(&[]);
    let input = lines(&[
        json!({ "id": 1, "tool": "charge", "arguments": { "key": "a" } }),
        json!({ "id": 2, "key": "order", "tool": "charge", "arguments": crashing("b") }),
        json!({ "tool": "charge", "arguments": { "key": "c" } }),
    ]);
    for _ in 0..2 {
        let done = run_with_input(on(&rig, &["batch", "--journal", &rig.path("db")]), &input);
        let answers = done.exits(4).says(r#"line 2, key "order""#).answers();
        assert!(answers[2]["error"]["message"].as_str().unwrap().contains("needs a `key`"));
    }
    assert_eq!(["a", "b", "c"].map(|key| rig.runs(key)), [1, 1, 0]);
}

#[test]
fn with_the_same_server_no_line_is_sent_after_a_crash() {
    let rig = Rig::new(&[]);
    let calls = [json!({ "key": "a" }), crashing("b"), json!({ "key": "c" })];
    let input = lines(&calls.map(|arguments| json!({ "tool": "charge", "arguments": arguments })));
    let answers = run_with_input(on(&rig, &["batch", "--same-server"]), input).answers();
    assert_eq!(answers[1]["error"]["may_still_take_effect"], false);
    let refused = &answers[2]["error"];
    assert_eq!([&refused["delivery"], &refused["kind"]], ["not_sent", "server_replaced"]);
    assert_eq!((rig.runs("c"), rig.starts().len()), (0, 1));
}

#[test]
fn a_line_that_is_refused_has_the_verdict_of_its_key() {
    let rig = Rig::new(&[]);
    let batch = |line: Value| {
        run_with_input(on(&rig, &["batch", "--journal", &rig.path("db")]), line.to_string())
    };
    batch(json!({ "id": 1, "tool": "charge", "arguments": crashing("a") })).exits(4);
    batch(json!({ "id": 1, "tool": "charge", "arguments": 5 })).exits(4).says("line 1, key");
    batch(json!({ "id": 2, "tool": "charge", "arguments": 5 })).exits(3);
    batch(json!({ "id": 1, "tool": "put" })).exits(2);
}
