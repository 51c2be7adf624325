//! The metadata that a transport with headers is given.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use steadfast::Delivery::{Answered, NotSent};
use steadfast::ErrorKind::{InvalidRequest, Server};
use steadfast::Request;
use steadfast::mcp::{LogLevel, Topic};

use super::stage::{Act, ERAS, LEGACY, MODERN, Seen, Stage, skipped, verdict};
use crate::support::eventually;

const HEADER_MISMATCH: i64 = -32020;

fn mirrored(kind: &str, header: &str) -> Value {
    json!({ "type": kind, "x-mcp-header": header })
}

fn listing(properties: Value) -> Act {
    Act::Reply(json!({ "tools": [{ "name": "t", "inputSchema": { "properties": properties } }] }))
}

fn params(seen: &Seen) -> Value {
    let param = |(name, value): &(String, String)| {
        Some((name.strip_prefix("Mcp-Param-")?.to_owned(), json!(value)))
    };
    seen.headers.iter().filter_map(param).collect()
}

/// Sends one of every kind of message that has a method.
fn exercise(stage: &Stage) {
    let builder =
        stage.builder().log_level(LogLevel::Info).health_interval(Duration::from_millis(300));
    let client = builder.on_roots(|_| Ok(Vec::new())).build();
    client.call_tool("t", ()).unwrap();
    client.get_prompt("é", &[]).unwrap();
    client.read_resource("a:b").unwrap();
    client.roots_changed().unwrap();
    client.notify(Request::new("notifications/own")).unwrap();
    drop(client.subscribe(Topic::resource("a:b")).unwrap());
    eventually("the subscription has ended, and a probe came", || {
        let ledger = stage.ledger();
        let any =
            |methods: [&str; 2]| ledger[1..].iter().any(|seen| methods.contains(&&*seen.method));
        any(["notifications/cancelled", "resources/unsubscribe"])
            && any(["ping", "server/discover"])
    });
}

#[test]
fn every_modern_message_names_its_version_method_and_target() {
    let stage = Stage::plain(MODERN).with_headers();
    exercise(&stage);
    for seen in stage.ledger() {
        let name = match seen.method.as_str() {
            "tools/call" => Some("t"),
            "prompts/get" => Some("=?base64?w6k=?="),
            "resources/read" => Some("a:b"),
            _ => None,
        };
        let sent =
            ["MCP-Protocol-Version", "Mcp-Method", "Mcp-Name"].map(|header| seen.header(header));
        assert_eq!(sent, [Some(MODERN), Some(&seen.method), name]);
    }
}

#[test]
fn every_legacy_message_after_initialize_names_the_agreed_version_alone() {
    let stage = Stage::plain("2025-06-18").with_headers();
    exercise(&stage);
    assert_eq!(stage.nth("initialize", 0).headers, []);
    for seen in stage.ledger()[2..].iter().filter(|seen| seen.method != "initialize") {
        assert_eq!(
            seen.headers,
            [("MCP-Protocol-Version".into(), "2025-06-18".into())],
            "{}",
            seen.method
        );
    }
    assert!(stage.seen("tools/list").is_empty());
}

#[test]
fn a_transport_without_headers_pays_nothing() {
    for version in ERAS {
        let stage = Stage::plain(version);
        exercise(&stage);
        assert!(
            stage
                .ledger()
                .iter()
                .all(|seen| seen.headers.is_empty() && seen.method != "tools/list")
        );
    }
}

#[test]
fn arguments_are_mirrored_as_text_that_cannot_break_out() {
    let stage = Stage::on(MODERN, "tools/list", |_| {
        listing(json!({
            "text": mirrored("string", "Text"),
            "flag": { "type": ["boolean", "null"], "x-mcp-header": "Flag" },
            "in": { "properties": { "count": mirrored("integer", "Count") } },
        }))
    })
    .with_headers();
    let client = stage.client();
    let sent = |arguments| client.call_tool("t", arguments).map(|_| params(&stage.last()));
    for (text, header) in [
        ("us west", "us west"),
        ("", ""),
        ("Hello, 世界", "=?base64?SGVsbG8sIOS4lueVjA==?="),
        (" padded ", "=?base64?IHBhZGRlZCA=?="),
        ("a\r\nb: c", "=?base64?YQ0KYjogYw==?="),
        ("=?base64?literal?=", "=?base64?PT9iYXNlNjQ/bGl0ZXJhbD89?="),
    ] {
        assert_eq!(sent(json!({ "text": text, "flag": null })).unwrap(), json!({ "Text": header }));
    }
    let count = |count: Value| sent(json!({ "flag": false, "count": 1, "in": { "count": count } }));
    assert_eq!(count(json!(-7.0)).unwrap(), json!({ "Flag": "false", "Count": "-7" }));
    assert_eq!(count(json!((1_u64 << 53) - 1)).unwrap()["Count"], "9007199254740991");
    assert_eq!(verdict(count(json!(1_u64 << 53))), (InvalidRequest, NotSent));
    assert_eq!((stage.seen("tools/list").len(), stage.seen("tools/call").len()), (1, 8));
}

#[test]
fn a_tool_with_an_invalid_annotation_is_left_out_only_where_headers_are_mirrored() {
    let good = mirrored("string", "A");
    let one = |schema: Value| json!({ "properties": { "a": schema } });
    let invalid = [
        one(mirrored("string", "")),
        one(mirrored("string", "A B")),
        one(mirrored("string", "A\r\nB")),
        one(mirrored("string", "Ä")),
        one(mirrored("number", "A")),
        one(mirrored("object", "A")),
        one(mirrored("null", "A")),
        one(json!({ "x-mcp-header": "A" })),
        one(json!({ "type": "string", "x-mcp-header": 5 })),
        one(json!({ "items": good })),
        json!({ "properties": { "a": good, "b": mirrored("string", "a") } }),
        json!({ "anyOf": [one(good.clone())] }),
        json!({ "$defs": { "a": good } }),
        good.clone(),
    ];
    let valid = [
        one(good.clone()),
        one(json!({ "default": good })),
        json!({ "properties": { "x-mcp-header": {} } }),
    ];
    let tools =
        invalid.iter().map(|it| ("invalid", it)).chain(valid.iter().map(|it| ("valid", it)));
    let tools: Value =
        tools.map(|(name, schema)| json!({ "name": name, "inputSchema": schema })).collect();
    let serving = |version| {
        let tools = tools.clone();
        Stage::on(version, "tools/list", move |_| Act::Reply(json!({ "tools": tools })))
    };

    let client = serving(MODERN).with_headers().client();
    let events = client.events();
    let names: Vec<_> = client.list_tools().unwrap().into_iter().map(|tool| tool.name).collect();
    assert_eq!(names, ["valid"; 3]);
    assert_eq!(
        skipped(&events).iter().filter(|what| what.contains("x-mcp-header")).count(),
        invalid.len()
    );
    for stage in [serving(MODERN), serving(LEGACY).with_headers()] {
        assert_eq!(stage.client().list_tools().unwrap().len(), invalid.len() + valid.len());
    }
}

/// A server whose tool names another header in each listing, up to `last`.
fn renaming(last: u32, call: fn(&Seen) -> Act) -> Stage {
    let listings = AtomicU32::new(0);
    Stage::new(MODERN, move |seen| match seen.method.as_str() {
        "tools/list" => {
            let header = format!("V{}", last.min(listings.fetch_add(1, Ordering::SeqCst) + 1));
            listing(json!({ "a": mirrored("string", &header) }))
        }
        "tools/call" => call(seen),
        _ => Act::Usual,
    })
    .with_headers()
}

fn demanding_v2(seen: &Seen) -> Act {
    if seen.header("Mcp-Param-V2").is_some() { Act::Usual } else { Act::Fail(HEADER_MISMATCH) }
}

fn mirrored_by_calls(stage: &Stage) -> Value {
    stage.seen("tools/call").iter().map(params).collect()
}

#[test]
fn a_mismatch_is_not_repeated_since_the_tool_may_have_run_but_the_next_call_is_right() {
    let stage = renaming(2, demanding_v2);
    let client = stage.client();
    assert_eq!(verdict(client.call_tool("t", json!({ "a": "x" }))), (Server, Answered));
    client.call_tool("t", json!({ "a": "y" })).unwrap();
    assert_eq!(mirrored_by_calls(&stage), json!([{ "V1": "x" }, { "V2": "y" }]));
}

#[test]
fn a_mismatch_of_an_idempotent_call_is_put_right() {
    let stage = renaming(2, demanding_v2);
    stage.builder().idempotent_tools(["t"]).build().call_tool("t", json!({ "a": "x" })).unwrap();
    assert_eq!(mirrored_by_calls(&stage), json!([{ "V1": "x" }, { "V2": "x" }]));
}

#[test]
fn an_idempotent_call_is_repeated_once_at_most_and_only_with_other_headers() {
    for (last, calls) in [(1, 1), (9, 2)] {
        let stage = renaming(last, |_| Act::Fail(HEADER_MISMATCH));
        let client = stage.builder().idempotent_tools(["t"]).build();
        assert_eq!(verdict(client.call_tool("t", json!({ "a": "x" }))), (Server, Answered));
        assert_eq!(stage.seen("tools/call").len(), calls);
    }
}

#[test]
fn a_tool_that_an_old_list_lacks_is_looked_up_before_its_first_call() {
    let listings = AtomicU32::new(0);
    let stage =
        Stage::on(MODERN, "tools/list", move |_| match listings.fetch_add(1, Ordering::SeqCst) {
            0 => Act::Usual,
            _ => listing(json!({ "a": mirrored("string", "A") })),
        })
        .with_headers();
    let client = stage.client();
    assert_eq!(client.list_tools().unwrap(), []);
    client.call_tool("t", json!({ "a": "x" })).unwrap();
    assert_eq!(mirrored_by_calls(&stage), json!([{ "A": "x" }]));
}

#[test]
fn a_server_that_cannot_list_its_tools_is_still_called() {
    let stage = Stage::on(MODERN, "tools/list", |_| Act::Fail(-32603)).with_headers();
    assert_eq!(stage.client().call_tool("t", ()).unwrap().text(), "done");
}

#[test]
fn a_call_that_follows_its_server_into_the_legacy_era_sheds_its_modern_metadata() {
    let stage =
        Stage::on(
            MODERN,
            "tools/call",
            |seen| if seen.server == 1 { Act::Unread } else { Act::Usual },
        );
    let stage = stage.then(LEGACY).with_headers();
    let mut call = Request::new("tools/call").param("name", "t");
    call.set_headers(vec![("X-Own".into(), "1".into())]);
    stage.builder().log_level(LogLevel::Info).build().request(call).unwrap();
    let seen = stage.last();
    assert_eq!(
        seen.headers,
        [("X-Own".into(), "1".into()), ("MCP-Protocol-Version".into(), LEGACY.into())]
    );
    assert_eq!(seen.params["_meta"], json!({}));
}
