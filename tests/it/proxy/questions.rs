//! What a server asks of the host.

use serde_json::{Value, json};
use steadfast::Proxy;

use super::host::{Host, PAIRS, tool};
use crate::mcp_protocol::stage::{Act, LEGACY, MODERN, Stage, done, form};

pub fn accepted() -> Value {
    json!({ "action": "accept", "content": { "name": "Ada" }, "own": 1 })
}

/// Its tool asks once. The test ends a legacy one's call.
pub fn asking(version: &'static str) -> Stage {
    Stage::on(version, "tools/call", move |seen| {
        let mut question = json!({ "method": "elicitation/create", "params": form() });
        if version == LEGACY {
            question["id"] = 0.into();
            seen.send(question);
            Act::Silent
        } else if seen.params["requestState"] == "half" {
            Act::Usual
        } else {
            let requests = json!({ "who": question });
            Act::Reply(
                json!({ "resultType": "input_required", "inputRequests": requests, "requestState": "half" }),
            )
        }
    })
}

fn willing(stage: &Stage, version: &'static str) -> Host {
    Host::greet(Proxy::new(stage.client()), version, json!({ "elicitation": {}, "roots": {} }))
}

/// The modern host's second request, which answers the one question in `interim`.
fn retry(interim: &Value, question: Value, answer: Value) -> Value {
    assert_eq!(interim["resultType"], "input_required");
    let (key, asked) = interim["inputRequests"].as_object().unwrap().iter().next().unwrap();
    assert_eq!(*asked, question);
    json!({ "name": "t", "requestState": interim["requestState"], "inputResponses": { key: answer } })
}

pub fn accept(interim: &Value) -> Value {
    retry(interim, json!({ "method": "elicitation/create", "params": form() }), accepted())
}

#[test]
fn a_question_and_its_answer_cross_between_any_eras() {
    for (version, server) in PAIRS {
        let stage = asking(server);
        let mut host = willing(&stage, version);
        let mut id = host.begin("tools/call", tool("t"));
        if version == LEGACY {
            let question = host.hears("elicitation/create");
            assert_eq!(question["params"], form());
            host.send(json!({ "id": question["id"], "result": accepted() }));
        } else {
            let second = accept(&host.reply(&id)["result"]);
            id = host.begin("tools/call", second);
        }
        if server == LEGACY {
            assert_eq!(
                stage.nth("", 0).json,
                json!({ "jsonrpc": "2.0", "id": 0, "result": accepted() })
            );
            stage.nth("tools/call", 0).reply(done());
        } else {
            assert_eq!(stage.nth("tools/call", 1).params["inputResponses"]["who"], accepted());
        }
        assert_eq!(host.reply(&id)["result"]["content"], done()["content"]);
        assert_eq!(stage.seen("tools/call").len(), if server == LEGACY { 1 } else { 2 });
    }
}

#[test]
fn a_retry_never_runs_a_legacy_servers_tool_again() {
    let stage = asking(LEGACY);
    let mut host = willing(&stage, MODERN);
    let second = accept(&host.result("tools/call", tool("t")));
    stage.nth("tools/call", 0).crash();
    for kind in ["connection_lost", "invalid_request"] {
        let reply = host.ask("tools/call", second.clone());
        assert_eq!(reply["error"]["data"], json!({ "delivery": "unknown", "kind": kind }));
    }
    assert_eq!(stage.seen("tools/call").len(), 1);
}

#[test]
fn a_later_round_that_reaches_no_server_is_still_unknown() {
    let stage = asking(MODERN).then(LEGACY);
    let mut host = willing(&stage, MODERN);
    let second = accept(&host.result("tools/call", tool("t")));
    stage.last().crash();
    assert_eq!(host.ask("tools/call", second)["error"]["data"]["delivery"], "unknown");
    assert_eq!(stage.seen("tools/call").len(), 1);
}

#[test]
fn a_question_between_calls_waits_for_a_modern_hosts_next_one() {
    let stage = Stage::plain(LEGACY);
    let mut host = willing(&stage, MODERN);
    stage.last().send(json!({ "id": "r", "method": "roots/list" }));
    stage.last().send(json!({ "id": "s", "method": "sampling/createMessage", "params": {} }));
    host.result("tools/list", json!({}));
    assert_eq!(stage.nth("", 0).json["error"]["code"], -32601);

    let interim = host.result("tools/call", tool("t"));
    assert!(stage.seen("tools/call").is_empty());
    let second = retry(&interim, json!({ "method": "roots/list" }), json!({ "roots": [] }));
    assert_eq!(host.result("tools/call", second)["content"], done()["content"]);
    assert_eq!(stage.nth("", 1).json["result"], json!({ "roots": [] }));
}

#[test]
fn a_question_that_holds_up_a_listing_is_refused() {
    let stage = Stage::on(LEGACY, "tools/list", |seen| {
        seen.send(json!({ "id": "r", "method": "roots/list" }));
        Act::Silent
    });
    let mut host = willing(&stage, MODERN);
    let id = host.begin("tools/list", json!({}));
    assert_eq!(stage.nth("", 0).json["error"]["code"], -32603);
    stage.nth("tools/list", 0).reply(json!({ "tools": [] }));
    assert_eq!(host.reply(&id)["result"]["tools"], json!([]));
}

#[test]
fn a_legacy_host_gets_any_request_and_hears_when_it_is_moot() {
    let stage = Stage::plain(LEGACY);
    let mut host = Host::of(&stage, LEGACY);
    let server = stage.last();
    let [refused, cancelled, orphaned] = ["a", "b", "c"].map(|id| {
        server.send(json!({ "id": id, "method": "acme/ask" }));
        host.hears("acme/ask")["id"].clone()
    });
    let error = json!({ "code": 5, "message": "no", "data": [1] });
    host.send(json!({ "id": refused, "error": error }));
    assert_eq!(stage.nth("", 0).json, json!({ "jsonrpc": "2.0", "id": "a", "error": error }));
    server.notify("cancelled", json!({ "requestId": "b" }));
    assert_eq!(host.hears("notifications/cancelled")["params"]["requestId"], cancelled);
    server.crash();
    assert_eq!(host.hears("notifications/cancelled")["params"]["requestId"], orphaned);
}

#[test]
fn a_host_that_leaves_a_question_open_does_not_hang_the_proxy() {
    let mut host = willing(&asking(MODERN), LEGACY);
    host.begin("tools/call", tool("t"));
    host.hears("elicitation/create");
    let data = json!({ "delivery": "unknown", "kind": "handler_failed" });
    assert_eq!(host.leave()[0]["error"]["data"], data);
}

#[test]
fn a_later_round_does_not_wait_for_the_slot_that_its_own_call_holds() {
    let stage = asking(LEGACY);
    let proxy = Proxy::new(stage.builder().max_in_flight(1).build());
    let mut host = Host::greet(proxy, MODERN, json!({ "elicitation": {} }));
    let mut second = accept(&host.result("tools/call", tool("t")));
    // Passing on either of these takes a slot.
    host.notify("acme", json!({}));
    second["_meta"]["io.modelcontextprotocol/logLevel"] = "debug".into();
    let id = host.begin("tools/call", second);
    assert_eq!(stage.nth("", 0).json["result"], accepted());
    stage.nth("tools/call", 0).reply(done());
    assert_eq!(host.reply(&id)["result"]["content"], done()["content"]);
}

#[test]
fn a_later_round_that_is_refused_at_the_request_limit_is_unknown() {
    let stage = Stage::on(MODERN, "tools/call", |_| Act::Silent);
    let mut host = willing(&stage, MODERN);
    let open: Vec<_> = (0..512).map(|_| host.begin("tools/call", tool("t"))).collect();
    let later = json!({ "name": "t", "requestState": "half" });
    for (call, delivery) in [(tool("t"), "not_sent"), (later, "unknown")] {
        let data = json!({ "delivery": delivery, "kind": "too_large" });
        assert_eq!(host.ask("tools/call", call)["error"]["data"], data);
    }
    open.iter().rev().for_each(|id| host.notify("cancelled", json!({ "requestId": id })));
}
