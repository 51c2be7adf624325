//! `input_required`: what runs, how often, and what the caller is told.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossbeam_channel::unbounded;
use serde_json::{Map, Value, json};
use steadfast::Delivery::{Answered, Unknown};
use steadfast::ErrorKind::{
    Cancelled, ConnectionLost, HandlerFailed, InvalidReply, Panicked, ShutDown, Timeout, TooLarge,
    Unsupported,
};
use steadfast::mcp::{Builder, Client, Content, Context, Elicited, Mcp, Root, SamplingResult};
use steadfast::{CallOptions, CancelToken, RpcError, WeakClient};

use super::stage::{Act, LEGACY, MODERN, Seen, Stage, form, verdict};
use crate::support::{PATIENCE, eventually};

fn question() -> Value {
    json!({
        "resultType": "input_required",
        "inputRequests": { "who": { "method": "elicitation/create", "params": form() } },
        "requestState": "s",
    })
}

/// The tool asks one question, and `second` decides on the round that brings the answer.
fn asking(second: fn(&Seen) -> Act) -> Stage {
    Stage::on(MODERN, "tools/call", move |seen| match seen.params.get("requestState") {
        _ if seen.params["name"] == "plain" => Act::Usual,
        None => Act::Reply(question()),
        Some(_) => second(seen),
    })
}

fn thinking(stage: &Stage, think: impl Fn(&Context) + Send + Sync + 'static) -> Builder {
    stage.builder().on_elicitation(move |_, context| {
        think(context);
        Ok(Elicited::Accept(Map::new()))
    })
}

/// The server and the round of each call in the ledger.
fn rounds(stage: &Stage) -> Vec<(u64, u8)> {
    let round = |seen: &Seen| if seen.params.get("requestState").is_some() { 2 } else { 1 };
    stage.seen("tools/call").iter().map(|seen| (seen.server, round(seen))).collect()
}

#[test]
fn each_round_carries_only_its_own_answers_and_state() {
    let stage = Stage::on(MODERN, "tools/call", |seen| {
        let (state, answers) = (&seen.params["requestState"], &seen.params["inputResponses"]);
        Act::Reply(match (state.as_str(), answers.is_null()) {
            (None, true) => {
                json!({ "resultType": "input_required", "requestState": "one", "inputRequests": {
                "who": { "method": "elicitation/create", "params": form() },
                "say": { "method": "sampling/createMessage", "params": { "messages": [], "maxTokens": 1 } },
            } })
            }
            (Some("one"), _) => json!({ "resultType": "input_required", "requestState": "two" }),
            (Some(_), _) => {
                json!({ "resultType": "input_required", "inputRequests": { "where": { "method": "roots/list" } } })
            }
            (None, false) => return Act::Usual,
        })
    });
    let client = (stage.builder().on_elicitation(|_, _| Ok(Elicited::Decline)))
        .on_sampling(|_, _| Ok(SamplingResult::new("m", Content::from_text("hi"))))
        .on_roots(|_| Ok(vec![Root::new("file:///a")]))
        .build();
    assert_eq!(client.call_tool("t", json!({ "a": 1 })).unwrap().text(), "done");
    client.call_tool("t", json!({ "a": 1 })).unwrap();

    let calls = stage.seen("tools/call");
    let sent = |index: usize| {
        json!([calls[index].params.get("requestState"), calls[index].params.get("inputResponses")])
    };
    let said =
        json!({ "role": "assistant", "model": "m", "content": { "type": "text", "text": "hi" } });
    assert_eq!(sent(1), json!(["one", { "who": { "action": "decline" }, "say": said }]));
    assert_eq!(sent(2), json!(["two", null]));
    assert_eq!(sent(3), json!([null, { "where": { "roots": [{ "uri": "file:///a" }] } }]));
    assert_eq!(sent(4), json!([null, null]));
    assert!(calls.iter().all(|seen| seen.params["arguments"] == json!({ "a": 1 })));
    assert!(calls.windows(2).all(|pair| pair[0].json["id"] != pair[1].json["id"]));
}

#[test]
fn reads_and_prompts_take_rounds_too() {
    let stage =
        Stage::new(MODERN, |seen| match (seen.method.as_str(), seen.params.get("requestState")) {
            ("resources/read" | "prompts/get", None) => Act::Reply(question()),
            _ => Act::Usual,
        });
    let client = thinking(&stage, |_| {}).build();
    client.read_resource("a:b").unwrap();
    client.get_prompt("p", &[]).unwrap();
    assert_eq!((stage.seen("resources/read").len(), stage.seen("prompts/get").len()), (2, 2));
}

#[test]
fn an_unsent_round_is_sent_again_with_its_state_and_nobody_is_asked_twice() {
    let stage = asking(|seen| if seen.server == 1 { Act::Unread } else { Act::Usual });
    let asked = Arc::new(AtomicU32::new(0));
    let count = asked.clone();
    let client = thinking(&stage, move |_| _ = count.fetch_add(1, Ordering::SeqCst)).build();
    client.call_tool("t", ()).unwrap();
    assert_eq!((rounds(&stage), asked.load(Ordering::SeqCst)), (vec![(1, 1), (2, 2)], 1));
    assert_eq!(stage.last().params["inputResponses"]["who"]["action"], "accept");
}

#[test]
fn an_answer_outlives_the_server_that_asked() {
    let stage = asking(|_| Act::Usual);
    let server = stage.clone();
    let client = thinking(&stage, move |context| {
        server.last().crash();
        assert!(!context.is_cancelled());
    });
    client.build().call_tool("t", ()).unwrap();
    assert_eq!(rounds(&stage), [(1, 1), (2, 2)]);
}

#[test]
fn a_round_that_can_never_be_sent_is_unknown() {
    let stage = asking(|_| Act::Unread);
    assert_eq!(
        verdict(thinking(&stage, |_| {}).build().call_tool("t", ())),
        (ConnectionLost, Unknown)
    );
    assert_eq!(rounds(&stage), [(1, 1)]);
}

#[test]
fn a_lost_round_restarts_the_call_only_if_it_is_idempotent() {
    let lost_once = || asking(|seen| if seen.server == 1 { Act::Crash } else { Act::Usual });
    let stage = lost_once();
    assert_eq!(
        verdict(thinking(&stage, |_| {}).build().call_tool("t", ())),
        (ConnectionLost, Unknown)
    );
    assert_eq!(rounds(&stage), [(1, 1), (1, 2)]);

    let stage = lost_once();
    thinking(&stage, |_| {}).idempotent_tools(["t"]).build().call_tool("t", ()).unwrap();
    assert_eq!(rounds(&stage), [(1, 1), (1, 2), (2, 1), (2, 2)]);
}

#[test]
fn a_round_is_not_continued_on_a_legacy_server_which_would_run_it_afresh() {
    let stage = asking(|seen| if seen.server == 1 { Act::Unread } else { Act::Usual }).then(LEGACY);
    assert_eq!(
        verdict(thinking(&stage, |_| {}).build().call_tool("t", ())),
        (Unsupported, Unknown)
    );
    assert_eq!(rounds(&stage), [(1, 1)]);
}

#[test]
fn an_error_in_a_later_round_is_answered() {
    let stage = asking(|_| Act::Fail(-32602));
    assert_eq!(verdict(thinking(&stage, |_| {}).build().call_tool("t", ())).1, Answered);
    assert_eq!(rounds(&stage), [(1, 1), (1, 2)]);
}

#[test]
fn giving_up_is_unknown_and_leaves_the_client_usable() {
    let stage = asking(|_| Act::Usual);
    let clients = [
        (stage.builder(), Unsupported),
        (
            stage.builder().on_elicitation(|_, _| Err(RpcError::new(-1, "no terminal"))),
            HandlerFailed,
        ),
        (thinking(&stage, |_| panic!("a staged panic")), Panicked),
    ];
    for (builder, kind) in clients {
        let client = builder.idempotent_tools(["t"]).build();
        assert_eq!(verdict(client.call_tool("t", ())), (kind, Unknown));
        client.call_tool("plain", ()).unwrap();
    }
    assert_eq!(rounds(&stage), [(1, 1), (1, 1), (2, 1), (2, 1), (3, 1), (3, 1)]);
}

#[test]
fn a_question_that_makes_no_sense_is_not_answered_by_running_the_call_again() {
    let shapeless = json!({ "who": { "method": "elicitation/create", "params": {} } });
    for requests in [json!(null), json!({}), json!([1]), shapeless] {
        let stage = Stage::on(MODERN, "tools/call", move |_| {
            Act::Reply(json!({ "resultType": "input_required", "inputRequests": requests }))
        });
        assert_eq!(
            verdict(thinking(&stage, |_| {}).build().call_tool("t", ())),
            (InvalidReply, Unknown)
        );
        assert_eq!(rounds(&stage), [(1, 1)]);
    }
}

#[test]
fn a_result_of_an_unknown_type_is_invalid() {
    for kind in [json!("task"), json!(5), json!({})] {
        let stage =
            Stage::on(MODERN, "tools/call", move |_| Act::Reply(json!({ "resultType": kind })));
        assert_eq!(verdict(stage.client().call_tool("t", ())), (InvalidReply, Answered));
    }
}

#[test]
fn a_resource_that_took_input_may_not_be_cached() {
    let stage = Stage::on(MODERN, "resources/read", |seen| {
        let asks = seen.params["uri"] == "a:asks" && seen.params.get("requestState").is_none();
        Act::Reply(if asks { question() } else { json!({ "contents": [], "ttlMs": 5000 }) })
    });
    let client = thinking(&stage, |_| {}).build();
    let seconds =
        ["a:asks", "a:plain"].map(|uri| client.read_resource(uri).unwrap().ttl().as_secs());
    assert_eq!(seconds, [0, 5]);
}

#[test]
fn rounds_are_bounded() {
    let stage = asking(|_| Act::Reply(question()));
    assert_eq!(verdict(thinking(&stage, |_| {}).build().call_tool("t", ())), (TooLarge, Unknown));
    assert_eq!(rounds(&stage).len(), 16);
}

#[test]
fn the_deadline_and_cancellation_hold_while_a_handler_thinks() {
    for kind in [Timeout, Cancelled] {
        let (stage, token, (told, heard)) =
            (asking(|_| Act::Usual), CancelToken::new(), unbounded());
        let timeout = if kind == Timeout { Duration::from_secs(2) } else { PATIENCE };
        let options = CallOptions::new().timeout(timeout).cancel_token(&token);
        let client = thinking(&stage, move |context| {
            if kind == Cancelled {
                token.cancel();
            }
            eventually("the call has ended", || context.is_cancelled());
            told.send(()).unwrap();
        })
        .build();
        client.start().unwrap();
        assert_eq!(verdict(client.call_tool_with("t", (), &options)), (kind, Unknown));
        heard.recv_timeout(PATIENCE).unwrap();
        client.shutdown();
        assert_eq!(rounds(&stage), [(1, 1)]);
    }
}

fn reentrant(stage: &Stage, think: fn(Client)) -> Client {
    let handle = Arc::new(OnceLock::<WeakClient<Mcp>>::new());
    let own = handle.clone();
    let client = thinking(stage, move |_| think(own.get().unwrap().upgrade().unwrap()));
    let client = client.drain_timeout(PATIENCE * 2).build();
    handle.set(client.downgrade()).unwrap();
    client
}

#[test]
fn a_handler_may_call_the_client() {
    let stage = asking(|_| Act::Usual);
    reentrant(&stage, |client| drop(client.call_tool("plain", ()).unwrap()))
        .call_tool("t", ())
        .unwrap();
    assert_eq!(rounds(&stage), [(1, 1), (1, 1), (1, 2)]);
}

#[test]
fn a_handler_may_shut_the_client_down() {
    let stage = asking(|_| Act::Usual);
    assert_eq!(
        verdict(reentrant(&stage, |client| client.shutdown()).call_tool("t", ())),
        (ShutDown, Unknown)
    );
    assert_eq!(rounds(&stage), [(1, 1)]);
}

#[test]
fn many_calls_can_wait_for_their_handlers_at_once() {
    const CALLS: u32 = 24;
    let (stage, waiting) = (asking(|_| Act::Usual), AtomicU32::new(0));
    let client = thinking(&stage, move |_| {
        waiting.fetch_add(1, Ordering::SeqCst);
        eventually("all handlers run", || waiting.load(Ordering::SeqCst) == CALLS);
    })
    .build();
    std::thread::scope(|scope| {
        (0..CALLS).for_each(|_| _ = scope.spawn(|| client.call_tool("t", ()).unwrap()))
    });
    assert_eq!(rounds(&stage).len(), 2 * CALLS as usize);
}
