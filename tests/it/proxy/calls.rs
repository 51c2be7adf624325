//! Greetings, results, errors and cancellation.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde_json::json;
use steadfast::{Proxy, State};

use super::host::{Host, PAIRS, tool};
use crate::mcp_protocol::stage::{Act, LEGACY, MODERN, Stage, done};
use crate::support::eventually;

#[test]
fn the_server_is_told_what_the_host_declared_and_no_more() {
    for (version, server) in PAIRS {
        let (stage, declared) =
            (Stage::plain(server), json!({ "sampling": {}, "own": { "a": 1 } }));
        let client = stage.builder().on_roots(|_| Ok(Vec::new())).build();
        let mut host = Host::greet(Proxy::new(client), version, declared.clone());
        assert_eq!(host.greeting["capabilities"]["resources"]["subscribe"], true);
        assert_eq!(host.result("tools/call", tool("t"))["content"], done()["content"]);
        let (said, keys) = match server {
            LEGACY => (stage.nth("initialize", 0).params, ["capabilities", "clientInfo"]),
            _ => (
                stage.nth("tools/call", 0).params["_meta"].clone(),
                [
                    "io.modelcontextprotocol/clientCapabilities",
                    "io.modelcontextprotocol/clientInfo",
                ],
            ),
        };
        assert_eq!((&said[keys[0]], &said[keys[1]]["name"]), (&declared, &json!("host")));
    }
}

#[test]
fn host_and_server_settle_on_the_older_version() {
    for (version, server) in [("2025-03-26", LEGACY), (LEGACY, "2025-03-26")] {
        let stage = Stage::plain(server);
        assert_eq!(Host::of(&stage, version).greeting["protocolVersion"], "2025-03-26");
        assert_eq!(stage.nth("initialize", 0).params["protocolVersion"], version);
    }
}

#[test]
fn a_legacy_servers_list_gets_what_a_modern_host_demands() {
    let listed = Host::of(&Stage::plain(LEGACY), MODERN).result("tools/list", json!({}));
    let added = ["resultType", "ttlMs", "cacheScope"].map(|name| listed[name].clone());
    assert_eq!(added, [json!("complete"), json!(0), json!("private")]);
}

#[test]
fn unknown_methods_pass_both_ways_and_in_order() {
    for (version, server) in PAIRS {
        let stage = Stage::on(server, "acme/do", |seen| {
            seen.notify("acme/doing", json!({ "step": 1 }));
            Act::Verbatim("{\r\n\"did\": 1\n}")
        });
        let mut host = Host::of(&stage, version);
        host.notify("acme/ready", json!({ "a": 1 }));
        assert_eq!(host.result("acme/do", json!({ "_meta": { "trace": "t" } }))["did"], 1);
        assert_eq!(host.heard("notifications/acme/doing"), [json!({ "step": 1 })]);
        let acme: Vec<_> =
            stage.ledger().into_iter().filter(|it| it.method.contains("acme")).collect();
        assert_eq!(acme[0].params, json!({ "a": 1 }));
        assert_eq!(acme[1].params["_meta"]["trace"], "t");
    }
}

#[test]
fn a_crash_replays_only_what_is_declared_idempotent() {
    for (version, server) in PAIRS {
        let stage = Stage::on(server, "tools/call", |seen| match seen.server {
            1 | 2 => Act::Crash,
            _ => Act::Usual,
        });
        let client = stage.builder().idempotent_tools(["read"]).build();
        let mut host = Host::greet(Proxy::new(client), version, json!({}));
        let error = &host.ask("tools/call", tool("charge"))["error"];
        assert_eq!(error["data"], json!({ "delivery": "unknown", "kind": "connection_lost" }));
        assert!(error["message"].as_str().unwrap().contains("Do not repeat it blindly"));
        assert_eq!(host.result("tools/call", tool("read"))["content"], done()["content"]);
        let calls = stage.seen("tools/call").into_iter().map(|it| it.params["name"].clone());
        assert_eq!(calls.collect::<Vec<_>>(), ["charge", "read", "read"]);
    }
}

#[test]
fn a_cancellation_reaches_the_server_and_gets_no_answer() {
    for (version, server) in PAIRS {
        let stage = Stage::on(server, "tools/call", |_| Act::Silent);
        let mut host = Host::greet(Proxy::new(stage.client()), version, json!({ "roots": {} }));
        let id = host.begin("tools/call", tool("slow"));
        let sent = stage.nth("tools/call", 0).json["id"].clone();
        host.notify("cancelled", json!({ "requestId": id }));
        assert_eq!(stage.nth("notifications/cancelled", 0).params["requestId"], sent);
        assert!(host.leave().iter().all(|message| message["id"] != id));
    }
}

#[test]
fn an_idle_server_stops_under_a_listening_host_and_pings_do_not_wake_it() {
    for (version, server) in PAIRS {
        let client = Stage::plain(server).builder().idle_timeout(Duration::from_millis(20)).build();
        let mut host = Host::greet(Proxy::new(client.clone()), version, json!({}));
        if version == MODERN {
            let filter = json!({ "notifications": { "toolsListChanged": true } });
            host.begin("subscriptions/listen", filter);
            host.hears("notifications/subscriptions/acknowledged");
        }
        eventually("the server has stopped", || client.state() == State::Idle);
        let epoch = client.epoch();
        host.notify("roots/list_changed", json!({}));
        host.result("ping", json!({}));
        assert_eq!(client.epoch(), epoch);
        host.result("tools/call", tool("t"));
        host.hears("notifications/tools/list_changed");
    }
}

#[test]
fn a_hidden_tool_is_neither_listed_nor_called() {
    for (version, server) in PAIRS {
        let page = json!({ "tools": [{ "name": "drop" }, { "name": "read" }], "nextCursor": "2" });
        let stage = Stage::on(server, "tools/list", move |_| Act::Reply(page.clone()));
        let client = stage.builder().filter_tools(|name| name != "drop").build();
        let mut host = Host::greet(Proxy::new(client), version, json!({}));
        host.send(json!({ "method": "tools/call", "params": tool("drop") }));
        let page = host.result("tools/list", json!({}));
        assert_eq!(
            (&page["tools"], &page["nextCursor"]),
            (&json!([{ "name": "read" }]), &json!("2"))
        );
        assert_eq!(host.ask("tools/call", tool("drop"))["error"]["data"]["delivery"], "not_sent");
        assert!(stage.seen("tools/call").is_empty());
    }
}

#[test]
fn a_refused_later_round_is_never_not_sent() {
    let stage = Stage::on(MODERN, "tools/call", |_| Act::Usual);
    let proxy = Proxy::new(stage.client()).max_message_size(usize::MAX);
    let mut host = Host::greet(proxy, MODERN, json!({}));
    let mut call = tool("charge");
    call["_meta"] = json!({ "io.modelcontextprotocol/logLevel": "no such level" });
    assert_eq!(host.ask("tools/call", call.clone())["error"]["data"]["delivery"], "not_sent");
    call["requestState"] = json!("round two");
    assert_eq!(host.ask("tools/call", call)["error"]["data"]["delivery"], "unknown");
}

#[test]
fn a_legacy_hosts_server_is_initialized_first_even_after_a_failed_start() {
    let stage = Stage::on(LEGACY, "initialize", |seen| match seen.server {
        1 => Act::Crash,
        _ => Act::Usual,
    });
    Host::of(&stage, LEGACY).result("tools/call", tool("t"));
    assert_eq!((stage.seen("initialize").len(), stage.seen("server/discover").len()), (2, 0));
}

#[test]
#[cfg(feature = "http")]
fn a_legacy_host_reaches_a_modern_server_that_refuses_initialize_without_an_rpc_error() {
    use crate::http::mock::{Kind, Mock};
    let mock = Mock::new(Kind::Modern, |visit| {
        if visit.method() == "initialize" {
            visit.respond(400, &[], "no");
        }
    });
    Host::greet(Proxy::new(mock.client()), LEGACY, json!({})).result("tools/call", tool("t"));
    assert_eq!(mock.seen("tools/call").len(), 1);
}

#[test]
fn the_first_result_from_a_server_that_replaced_a_lost_one_says_so() {
    for (version, server) in PAIRS {
        let stage = Stage::on(server, "tools/call", |seen| match seen.params["name"] == "crash" {
            true => Act::Crash,
            false => Act::Usual,
        });
        let mut host = Host::of(&stage, version);
        let marks = ["t", "crash", "t", "t"].map(|name| {
            host.ask("tools/call", tool(name))["result"]["_meta"]["steadfast/serverReplaced"]
                == true
        });
        assert_eq!(marks, [false, false, true, false]);
    }
}

#[test]
fn all_rounds_of_a_call_have_one_idempotency_argument() {
    let stage = Stage::on(MODERN, "tools/call", |seen| match seen.params.get("requestState") {
        None => Act::Reply(json!({ "resultType": "input_required", "requestState": "s" })),
        Some(_) => Act::Usual,
    });
    let client = stage.builder().idempotency_argument("t", "key").build();
    let mut host = Host::greet(Proxy::new(client), MODERN, json!({}));
    let second = json!({ "name": "t", "arguments": {}, "requestState": "s" });
    [tool("t"), second, tool("t")]
        .into_iter()
        .for_each(|round| _ = host.result("tools/call", round));
    let keys =
        [0, 1, 2].map(|index| stage.nth("tools/call", index).params["arguments"]["key"].take());
    assert!(keys[0].is_string() && keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");
}

#[test]
fn the_extension_for_tasks_does_not_cross_to_a_legacy_host() {
    let stage = crate::mcp_protocol::tasks::with_tasks(MODERN, |_| Act::Crash);
    let declared = json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } });
    let mut host = Host::greet(Proxy::new(stage.client()), LEGACY, declared);
    assert!(!host.greeting.to_string().contains("tasks"), "{}", host.greeting);
    assert!(host.result("tools/call", tool("slow"))["content"].is_array());
}

#[test]
fn a_round_that_the_host_sends_again_keeps_its_idempotency_argument() {
    let rounds = AtomicUsize::new(0);
    let stage =
        Stage::on(MODERN, "tools/call", move |seen| match seen.params.get("requestState") {
            None => Act::Reply(json!({ "resultType": "input_required", "requestState": "s" })),
            Some(_) if rounds.fetch_add(1, SeqCst).is_multiple_of(2) => Act::Crash,
            Some(_) => Act::Usual,
        });
    let client = stage.builder().attempts(1).idempotency_argument("pay", "key").build();
    let mut host = Host::greet(Proxy::new(client), MODERN, json!({}));
    host.result("tools/call", tool("pay"));
    let again = json!({ "name": "pay", "arguments": {}, "requestState": "s" });
    assert_eq!(host.ask("tools/call", again.clone())["error"]["data"]["delivery"], "unknown");
    host.result("tools/call", again.clone());
    let key = |index| stage.nth("tools/call", index).params["arguments"]["key"].clone();
    assert_eq!([key(1), key(2)], [key(0), key(0)]);

    // A round that is not sent again leaves its key to no other call.
    for _ in 0..2 {
        host.result("tools/call", tool("pay"));
        host.ask("tools/call", again.clone());
    }
    assert!(key(4) == key(3) && key(6) == key(5) && key(5) != key(3));
}
