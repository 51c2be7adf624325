//! Tool calls that become tasks, in both forms.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};
use steadfast::Delivery::{Answered, Unknown};
use steadfast::ErrorKind::{Cancelled, InvalidReply, Server, Unsupported};
use steadfast::mcp::{Client, Elicited};
use steadfast::{CallOptions, Request, RpcError};

use super::stage::{Act, ERAS, LEGACY, MODERN, Seen, Stage, done, form, verdict};

const EXTENSION: &str = "io.modelcontextprotocol/tasks";

/// A server whose tool `slow` becomes a task if it may. `poll` answers `tasks/get`.
pub fn with_tasks(
    version: &'static str,
    poll: impl Fn(&Seen) -> Act + Send + Sync + 'static,
) -> Stage {
    let stage = Stage::new(version, move |seen| {
        let declared = &seen.params["_meta"]["io.modelcontextprotocol/clientCapabilities"];
        let is_slow = seen.params["name"] == "slow";
        Act::Reply(match seen.method.as_str() {
            "tools/list" => json!({ "tools": [
                { "name": "slow", "inputSchema": {}, "execution": { "taskSupport": "optional" } },
                { "name": "plain", "inputSchema": {} },
            ] }),
            "tools/call" if seen.params["task"].is_object() => {
                json!({ "task": { "taskId": "t1", "status": "working", "pollInterval": 1 } })
            }
            "tools/call" if is_slow && declared["extensions"][EXTENSION].is_object() => {
                json!({ "resultType": "task", "taskId": "t1", "pollIntervalMs": 1 })
            }
            "tasks/get" => return poll(seen),
            "tasks/result" => done(),
            _ => return Act::Usual,
        })
    });
    stage.declaring(json!({
        "tools": {},
        "tasks": { "requests": { "tools": { "call": {} } } },
        "extensions": { EXTENSION: {} },
    }))
}

pub fn status(status: &str) -> Act {
    Act::Reply(json!({ "taskId": "t1", "status": status, "result": done() }))
}

fn client(stage: &Stage) -> Client {
    stage.builder().tasks(true).max_in_flight(1).build()
}

#[test]
fn nothing_becomes_a_task_unless_it_is_allowed_and_supported() {
    for version in ERAS {
        let stage = with_tasks(version, |_| Act::Crash);
        stage.client().call_tool("slow", ()).unwrap();
        client(&stage).call_tool("plain", ()).unwrap();
        let collected = stage.client().task_result("t1");
        assert_eq!(verdict(collected), (Unsupported, Unknown));
        assert!(stage.seen("tasks/get").is_empty());
    }
}

#[test]
fn polling_outlasts_more_crashes_than_a_call_has_attempts_and_sends_the_call_once() {
    for version in ERAS {
        let stage = with_tasks(version, |seen| match seen.server {
            ..=4 => Act::Crash,
            _ => status("completed"),
        });
        assert_eq!(client(&stage).call_tool("slow", ()).unwrap().text(), "done");
        assert_eq!(stage.seen("tools/call").len(), 1);
        assert_eq!(stage.seen("tasks/result").len(), usize::from(version == LEGACY));
    }
}

#[test]
fn a_task_holds_no_turn_and_a_cancellation_reaches_it() {
    for version in ERAS {
        let stage = with_tasks(version, |_| status("working"));
        let client = client(&stage);
        let handle = client.spawn_tool("slow", (), &CallOptions::new());
        stage.nth("tasks/get", 1);
        client.call_tool("plain", ()).unwrap();
        handle.cancel();
        let error = handle.join().unwrap_err();
        assert_eq!((error.kind(), error.delivery()), (Cancelled, Unknown));
        assert_eq!((error.task_id(), error.may_still_take_effect()), (Some("t1"), true));
        assert_eq!(stage.nth("tasks/cancel", 0).params["taskId"], "t1");
    }
}

#[test]
fn a_task_that_is_unknown_or_cancelled_proves_nothing() {
    for version in ERAS {
        let gone = client(&with_tasks(version, |_| Act::Fail(RpcError::INVALID_PARAMS)));
        assert_eq!(verdict(gone.call_tool("slow", ())), (Server, Unknown));
        assert_eq!(verdict(gone.task_result("t9")), (Server, Unknown));
        let cancelled = client(&with_tasks(version, |_| status("cancelled")));
        assert_eq!(verdict(cancelled.call_tool("slow", ())), (Cancelled, Unknown));
    }
}

#[test]
fn a_failed_task_gives_its_error_as_the_answer() {
    let error = json!({ "code": -32000, "message": "no funds" });
    let stage =
        with_tasks(MODERN, move |_| Act::Reply(json!({ "status": "failed", "error": error })));
    let error = client(&stage).call_tool("slow", ()).unwrap_err();
    assert_eq!((error.delivery(), error.rpc().unwrap().code), (Answered, -32000));
}

#[test]
fn a_question_is_put_once_however_often_it_is_listed() {
    let (polls, asked) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let questions: Value = json!({ "who": { "method": "elicitation/create", "params": form() } });
    let stage = with_tasks(MODERN, move |_| match polls.fetch_add(1, SeqCst) {
        ..3 => Act::Reply(json!({ "status": "input_required", "inputRequests": questions })),
        _ => status("completed"),
    });
    let count = asked.clone();
    let builder = stage.builder().tasks(true).on_elicitation(move |_, _| {
        count.fetch_add(1, SeqCst);
        Ok(Elicited::Decline)
    });
    builder.build().call_tool("slow", ()).unwrap();
    let updates = stage.seen("tasks/update");
    assert_eq!((asked.load(SeqCst), updates.len()), (1, 1));
    assert_eq!(updates[0].params["inputResponses"]["who"]["action"], "decline");
}

#[test]
fn a_task_that_cannot_be_collected_is_no_result() {
    let stage = Stage::new(MODERN, |seen| match seen.method.as_str() {
        "tools/call" => Act::Reply(json!({ "resultType": "task", "taskId": 7 })),
        "prompts/get" => Act::Reply(json!({ "resultType": "task", "taskId": "t1" })),
        _ => Act::Usual,
    });
    let client = client(&stage);
    assert_eq!(
        verdict(client.call_tool_raw("t", (), &CallOptions::new())),
        (InvalidReply, Unknown)
    );
    assert_eq!(verdict(client.request(Request::new("prompts/get"))).0, InvalidReply);
}

#[test]
fn a_legacy_task_that_fails_after_its_question_gives_its_error_as_the_answer() {
    let polls = AtomicUsize::new(0);
    let stage = Stage::new(LEGACY, move |seen| match seen.method.as_str() {
        "tasks/get" if polls.fetch_add(1, SeqCst) == 0 => status("input_required"),
        "tasks/get" => status("failed"),
        "tasks/result" => Act::Fail(RpcError::INVALID_PARAMS),
        _ => Act::Usual,
    });
    assert_eq!(verdict(client(&stage).task_result("t1")), (Server, Answered));
}

#[test]
fn the_answer_to_a_legacy_tasks_question_names_the_task() {
    let stage = Stage::plain(LEGACY);
    let client = stage.builder().on_elicitation(|_, _| Ok(Elicited::Decline)).build();
    client.start().unwrap();
    let (mut params, meta) =
        (form(), json!({ "io.modelcontextprotocol/related-task": { "taskId": "t1" } }));
    params["_meta"] = meta.clone();
    stage.last().send(json!({ "id": 1, "method": "elicitation/create", "params": params }));
    assert_eq!(stage.nth("", 0).json["result"]["_meta"], meta);
}
