//! What is declared, and how a legacy server's requests are answered.

use std::sync::{Arc, OnceLock};

use crossbeam_channel::unbounded;
use serde_json::{Map, Value, json};
use steadfast::mcp::{Builder, Content, Elicited, Mcp, Root, SamplingResult};
use steadfast::{RpcError, State, WeakClient};

use super::stage::{LEGACY, MODERN, Stage, form};
use crate::support::{PATIENCE, eventually};

const ELICIT: &str = "elicitation/create";
const SAMPLE: &str = "sampling/createMessage";

/// Asks as the server, and returns the result or the error's code.
fn ask(stage: &Stage, method: &str, params: Value) -> Value {
    let id = stage.seen("").len();
    stage.last().send(json!({ "id": id, "method": method, "params": params }));
    let answer = stage.nth("", id).json;
    assert_eq!(answer["id"], id);
    answer.get("result").unwrap_or(&answer["error"]["code"]).clone()
}

fn started(builder: Builder) -> steadfast::mcp::Client {
    let client = builder.build();
    client.start().unwrap();
    client
}

#[test]
fn a_capability_is_declared_only_with_its_handler() {
    type Setup = fn(Builder) -> Builder;
    let sampling: Setup = |it| it.on_sampling(|_, _| Err(RpcError::new(-1, "no")));
    let cases: [(Setup, Value); 4] = [
        (|it| it.sampling_tools(true), json!({})),
        (
            |it| it.on_elicitation(|_, _| Ok(Elicited::Cancel)),
            json!({ "elicitation": { "form": {} } }),
        ),
        (
            |it| it.on_url_elicitation(|_, _| Ok(Elicited::Cancel)),
            json!({ "elicitation": { "url": {} } }),
        ),
        (sampling, json!({ "sampling": {} })),
    ];
    let declared = |setup: &dyn Fn(Builder) -> Builder| {
        let (legacy, modern) = (Stage::plain(LEGACY), Stage::plain(MODERN));
        started(setup(legacy.builder()));
        setup(modern.builder()).build().call_tool("t", ()).unwrap();
        [
            legacy.nth("initialize", 0).params["capabilities"].take(),
            modern.last().params["_meta"]["io.modelcontextprotocol/clientCapabilities"].take(),
        ]
    };
    for (setup, expected) in cases {
        assert_eq!(declared(&setup), [expected.clone(), expected]);
    }
    assert_eq!(
        declared(&|it| sampling(it).sampling_tools(true))[1],
        json!({ "sampling": { "tools": {} } })
    );
    assert_eq!(
        declared(&|it| it.on_roots(|_| Ok(Vec::new()))),
        [json!({ "roots": { "listChanged": true } }), json!({ "roots": {} })]
    );
}

#[test]
fn defaults_fill_what_an_accepted_form_leaves_out() {
    let stage = Stage::plain(LEGACY);
    let _client = started(stage.builder().on_elicitation(|form, _| {
        let given = json!({ "name": "Ada", "agreed": false, "age": null, "note": null });
        Ok(if form.message == "Who?" {
            Elicited::Accept(given.as_object().unwrap().clone())
        } else {
            Elicited::Cancel
        })
    }));
    let mut params = form();
    params["requestedSchema"]["properties"] = json!({
        "name": { "default": "Nobody" }, "agreed": { "default": true }, "age": { "default": 30 },
        "score": { "default": 9.5 }, "note": { "type": "string" },
    });
    let content = json!({ "name": "Ada", "agreed": false, "age": 30, "score": 9.5 });
    assert_eq!(
        ask(&stage, ELICIT, params.clone()),
        json!({ "action": "accept", "content": content })
    );
    params["message"] = "Why?".into();
    assert_eq!(ask(&stage, ELICIT, params), json!({ "action": "cancel" }));
}

#[test]
fn each_handler_gets_its_own_kind_of_request() {
    let stage = Stage::plain(LEGACY);
    let builder = stage.builder().sampling_tools(true).on_sampling(|request, _| {
        let blocks = request.messages.iter().flat_map(|message| &message.content);
        let text: String = blocks.filter_map(Content::text).collect();
        let tool = &request.tools.as_ref().unwrap()[0].name;
        Ok(SamplingResult::new(tool, Content::from_text(text))
            .and(Content::from_audio(b"a", "audio/wav"))
            .stop_reason("endTurn"))
    });
    let builder = builder.on_url_elicitation(|page, _| {
        assert_eq!(
            (&*page.url, page.elicitation_id.as_deref()),
            ("https://example.com", Some("e"))
        );
        Ok(Elicited::Accept(Map::new()))
    });
    let _client = started(builder.on_roots(|_| Ok(vec![Root::new("file:///a").name("A")])));

    let text = |text| json!({ "type": "text", "text": text });
    let messages = json!([{ "role": "user", "content": text("a") }, { "role": "user", "content": [text("b"), text("c")] }]);
    let sampled = ask(
        &stage,
        SAMPLE,
        json!({ "messages": messages, "maxTokens": 9, "tools": [{ "name": "t" }] }),
    );
    let content =
        json!([text("abc"), { "type": "audio", "data": "YQ==", "mimeType": "audio/wav" }]);
    assert_eq!(
        sampled,
        json!({ "role": "assistant", "model": "t", "content": content, "stopReason": "endTurn" })
    );
    let page = json!({ "mode": "url", "message": "Go", "url": "https://example.com", "elicitationId": "e" });
    assert_eq!(ask(&stage, ELICIT, page), json!({ "action": "accept" }));
    assert_eq!(
        ask(&stage, "roots/list", Value::Null),
        json!({ "roots": [{ "uri": "file:///a", "name": "A" }] })
    );
}

#[test]
fn what_cannot_be_served_gets_the_fitting_error() {
    let stage = Stage::plain(LEGACY);
    let builder = stage.builder().on_elicitation(|_, _| panic!("a staged panic"));
    let client = started(builder.on_sampling(|_, _| Err(RpcError::new(-1, "the user said no"))));
    let sample = json!({ "messages": [], "maxTokens": 1 });
    for (method, params, code) in [
        ("roots/list", json!({}), -32601),
        (ELICIT, json!({ "mode": "url", "message": "Go", "url": "https://example.com" }), -32602),
        (ELICIT, json!({ "message": 5 }), -32602),
        (ELICIT, form(), -32603),
        (SAMPLE, json!({ "messages": [], "maxTokens": 1, "tools": [] }), -32602),
        (SAMPLE, sample, -1),
    ] {
        assert_eq!(ask(&stage, method, params.clone()), code, "{method} {params}");
    }
    client.call_tool("t", ()).unwrap();
}

#[test]
fn a_root_must_be_a_file_uri_that_does_not_climb() {
    for (uri, is_sent) in [
        ("file:///a/..b/c..", true),
        ("/a", false),
        ("other:///a", false),
        ("file:///a/../b", false),
        ("file:///a/%2E%2e", false),
        ("file:///a%2F..%5Cb", false),
    ] {
        let stage = Stage::plain(LEGACY);
        let _client = started(stage.builder().on_roots(move |_| Ok(vec![Root::new(uri)])));
        let expected = if is_sent { json!({ "roots": [{ "uri": uri }] }) } else { json!(-32603) };
        assert_eq!(ask(&stage, "roots/list", Value::Null), expected);
    }
}

#[test]
fn a_conversation_reaches_the_model_only_if_each_use_of_a_tool_has_its_result() {
    let stage = Stage::plain(LEGACY);
    let _client = started(stage.builder().on_sampling(|_, _| Err(RpcError::new(-1, "reached"))));
    let uses = json!([{ "type": "tool_use", "id": "a" }, { "type": "tool_use", "id": "b" }]);
    let result = |id| json!({ "type": "tool_result", "toolUseId": id });
    let text = json!({ "type": "text", "text": "hi" });
    for (replies, code) in [
        (vec![json!([result("b"), result("a")]), text.clone()], -1),
        (vec![], -32602),
        (vec![result("a"), result("b")], -32602),
        (vec![text.clone(), json!([result("a"), result("b")])], -32602),
        (vec![json!([result("a"), result("b"), text])], -32602),
    ] {
        let mut messages = vec![json!({ "role": "assistant", "content": uses })];
        messages.extend(replies.iter().map(|reply| json!({ "role": "user", "content": reply })));
        let params = json!({ "messages": messages, "maxTokens": 1 });
        assert_eq!(ask(&stage, SAMPLE, params), code, "{replies:?}");
    }
}

#[test]
fn a_handler_hears_when_its_request_is_taken_back_or_its_server_dies_and_is_not_answered_for() {
    for dies in [false, true] {
        let (stage, (told, heard)) = (Stage::plain(LEGACY), unbounded());
        let builder = stage.builder().on_roots(move |context| {
            told.send(context.is_cancelled()).unwrap();
            eventually("it is cancelled", || context.is_cancelled());
            told.send(true).unwrap();
            Ok(Vec::new())
        });
        let client = started(builder);
        let server = stage.last();
        server.send(json!({ "id": "r", "method": "roots/list" }));
        assert!(!heard.recv_timeout(PATIENCE).unwrap());
        if dies {
            server.crash()
        } else {
            server.notify("cancelled", json!({ "requestId": "r" }))
        }
        heard.recv_timeout(PATIENCE).unwrap();
        client.call_tool("t", ()).unwrap();
        assert_eq!(ask(&stage, "ping", Value::Null), json!({}));
        client.shutdown();
        assert_eq!(stage.seen("").len(), 1);
    }
}

#[test]
fn a_handler_may_call_the_client_and_shut_it_down() {
    let (stage, handle) = (Stage::plain(LEGACY), Arc::new(OnceLock::<WeakClient<Mcp>>::new()));
    let (own, (told, heard)) = (handle.clone(), unbounded());
    let client = started(stage.builder().on_roots(move |_| {
        let client = own.get().unwrap().upgrade().unwrap();
        let text = client.call_tool("t", ()).unwrap().text();
        client.shutdown();
        told.send(text).unwrap();
        Ok(Vec::new())
    }));
    handle.set(client.downgrade()).unwrap();
    stage.last().send(json!({ "id": 0, "method": "roots/list" }));
    assert_eq!(heard.recv_timeout(PATIENCE).unwrap(), "done");
    assert_eq!(client.state(), State::ShuttingDown);
}

#[test]
fn only_a_running_legacy_server_is_told_that_roots_changed() {
    for (version, expected) in [(LEGACY, 1), (MODERN, 0)] {
        let stage = Stage::plain(version);
        let client = stage.builder().on_roots(|_| Ok(Vec::new())).build();
        client.roots_changed().unwrap();
        assert_eq!(client.epoch(), 0);
        client.start().unwrap();
        client.roots_changed().unwrap();
        assert_eq!(stage.seen("notifications/roots/list_changed").len(), expected);
    }
}
