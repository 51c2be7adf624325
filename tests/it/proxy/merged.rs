//! One host in front of several servers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use serde_json::{Value, json};
use steadfast::registry::Registry;
use steadfast::{Event, Proxy, State, mcp};

use super::host::{Host, PAIRS, tool};
use super::questions::{accept, accepted, asking};
use crate::mcp_protocol::stage::{Act, ERAS, LEGACY, MODERN, Seen, Stage, done};
use crate::support::eventually;

fn offerings(seen: &Seen) -> Act {
    let named = |name: &str| json!({ "name": name, "inputSchema": {}, "own": 1 });
    Act::Reply(match seen.method.as_str() {
        "tools/list" => json!({ "tools": [named("t"), named("fs.read"), named(&"x".repeat(70))] }),
        "prompts/list" => json!({ "prompts": [named("p")] }),
        "resources/list" => json!({ "resources": [{ "name": "r", "uri": "file:///r" }] }),
        "resources/templates/list" => {
            json!({ "resourceTemplates": [{ "name": "n", "uriTemplate": "notes://{id}" }] })
        }
        "resources/read" => json!({ "contents": [{ "uri": seen.params["uri"], "text": "" }] }),
        "tools/call" if seen.params["name"] == "link" => {
            json!({ "content": [{ "type": "resource_link", "name": "l", "uri": "file:///l" }] })
        }
        _ => return Act::Usual,
    })
}

fn greet(clients: &[(&str, mcp::Client)], version: &'static str, capabilities: Value) -> Host {
    let registry = Registry::new();
    clients.iter().for_each(|(name, client)| registry.insert(*name, client.clone()));
    Host::greet(Proxy::merged(registry), version, capabilities)
}

fn pair(a: &Stage, b: &Stage, version: &'static str) -> Host {
    greet(&[("a", a.client()), ("b", b.client())], version, json!({ "elicitation": {} }))
}

fn listed(host: &mut Host, method: &str, member: &str, key: &str) -> Vec<String> {
    let result = host.result(method, json!({}));
    result[member]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it[key].as_str().unwrap().to_owned())
        .collect()
}

fn tools(host: &mut Host) -> Vec<String> {
    listed(host, "tools/list", "tools", "name")
}

fn listen(host: &mut Host, version: &str) {
    if version == MODERN {
        host.begin(
            "subscriptions/listen",
            json!({ "notifications": { "toolsListChanged": true } }),
        );
        host.hears("notifications/subscriptions/acknowledged");
    }
}

#[test]
fn every_listed_name_fits_and_reaches_its_server_also_in_a_later_run() {
    for (version, server) in PAIRS {
        let stages = [Stage::new(server, offerings), Stage::new(LEGACY, offerings)];
        let start = || {
            greet(&[("a", stages[0].client()), ("io.b/c", stages[1].client())], version, json!({}))
        };
        let names = tools(&mut start());
        assert_eq!((names.len(), names[0].as_str()), (6, "a__t"));
        let mut host = start();
        for name in &names {
            assert!(
                name.len() <= 64
                    && name.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it)),
                "{name}"
            );
            assert_eq!(host.result("tools/call", tool(name))["content"], done()["content"]);
        }
        for stage in &stages {
            let called =
                Vec::from_iter(stage.seen("tools/call").iter().map(|it| it.params["name"].clone()));
            assert_eq!(called, ["t", "fs.read", &"x".repeat(70)]);
        }
        assert_eq!(listed(&mut host, "prompts/list", "prompts", "name")[0], "a__p");
        host.result("prompts/get", json!({ "name": "a__p" }));
        host.result(
            "completion/complete",
            json!({ "ref": { "type": "ref/prompt", "name": "a__p" } }),
        );
        assert_eq!(stages[0].nth("completion/complete", 0).params["ref"]["name"], "p");
        assert_eq!(host.ask("tools/call", tool("c__t"))["error"]["data"]["delivery"], "not_sent");
    }
}

#[test]
fn two_servers_with_the_same_uris_are_told_apart() {
    for (version, server) in PAIRS {
        let (a, b) = (Stage::new(LEGACY, offerings), Stage::new(server, offerings));
        let mut host = pair(&a, &b, version);
        // Before any listing.
        host.result("resources/read", json!({ "uri": "notes://7" }));
        let uris = listed(&mut host, "resources/list", "resources", "uri");
        assert_eq!(uris, ["file:///r", "steadfast:b/file:///r"]);
        let link = host.result("tools/call", tool("b__link"))["content"][0]["uri"].clone();
        for uri in [json!(uris[0]), json!(uris[1]), link] {
            assert_eq!(
                host.result("resources/read", json!({ "uri": uri }))["contents"][0]["uri"],
                uri
            );
        }
        let read = |stage: &Stage| {
            Vec::from_iter(stage.seen("resources/read").iter().map(|it| it.params["uri"].clone()))
        };
        assert_eq!([read(&a), read(&b)], [["notes://7", "file:///r"], ["file:///r", "file:///l"]]);
        assert_eq!(
            host.ask("resources/read", json!({ "uri": "other://x" }))["error"]["code"],
            -32602
        );

        if version == LEGACY {
            host.result("resources/subscribe", json!({ "uri": uris[1] }));
        } else {
            host.begin(
                "subscriptions/listen",
                json!({ "notifications": { "resourceSubscriptions": [uris[1]] } }),
            );
            let honoured =
                &host.hears("notifications/subscriptions/acknowledged")["params"]["notifications"];
            assert_eq!(honoured["resourceSubscriptions"], json!([uris[1]]));
        }
        b.last().notify("resources/updated", json!({ "uri": "file:///r" }));
        assert_eq!(host.hears("notifications/resources/updated")["params"]["uri"], uris[1]);
    }
}

#[test]
fn progress_and_cancellation_stay_with_their_server() {
    for version in ERAS {
        let [a, b] = ERAS.map(|era| Stage::on(era, "tools/call", |_| Act::Silent));
        let mut host = pair(&a, &b, version);
        let [first, second] = ["a__t", "b__t"].map(|name| {
            host.begin("tools/call", json!({ "name": name, "_meta": { "progressToken": name } }))
        });
        for (stage, name) in [(&b, "b__t"), (&a, "a__t")] {
            let seen = stage.nth("tools/call", 0);
            seen.notify(
                "progress",
                json!({ "progressToken": seen.params["_meta"]["progressToken"], "progress": 1 }),
            );
            assert_eq!(host.hears("notifications/progress")["params"]["progressToken"], name);
        }
        host.notify("cancelled", json!({ "requestId": first }));
        a.nth("notifications/cancelled", 0);
        b.nth("tools/call", 0).reply(done());
        assert_eq!(host.reply(&second)["result"]["content"], done()["content"]);
        assert!(b.seen("notifications/cancelled").is_empty());
    }
}

#[test]
fn each_answer_goes_to_the_server_that_asked() {
    for (version, server) in PAIRS {
        let (a, b) = (asking(LEGACY), asking(server));
        let mut host = pair(&a, &b, version);
        let mut ask = |name| {
            let id = host.begin("tools/call", tool(name));
            if version == LEGACY { host.hears("elicitation/create") } else { host.reply(&id) }
        };
        let (first, second) = (ask("a__t"), ask("b__t"));
        assert_ne!(first["id"], second["id"]);
        if version == LEGACY {
            host.send(json!({ "id": second["id"], "result": accepted() }));
        } else {
            let mut retry = accept(&second["result"]);
            retry["name"] = "b__t".into();
            host.begin("tools/call", retry);
        }
        match server {
            LEGACY => assert_eq!(b.nth("", 0).json["result"], accepted()),
            _ => assert_eq!(b.nth("tools/call", 1).params["inputResponses"]["who"], accepted()),
        }
        assert!(a.seen("").is_empty());
    }
}

#[test]
fn a_broken_server_is_left_out_and_announced_when_it_comes_back() {
    for version in ERAS {
        let is_mended = Arc::new(AtomicBool::new(false));
        let own = is_mended.clone();
        let broken =
            Stage::new(
                LEGACY,
                move |seen| if own.load(SeqCst) { offerings(seen) } else { Act::Crash },
            );
        let short = Duration::from_millis(10);
        let clients = [
            ("a", broken.builder().hold(short, short).build()),
            ("b", Stage::new(MODERN, offerings).client()),
        ];
        let mut host = greet(&clients, version, json!({}));
        listen(&mut host, version);
        let result = host.result("tools/list", json!({}));
        assert_eq!(
            (&result["tools"][0]["name"], &result["_meta"]["steadfast/missing"][0]["server"]),
            (&json!("b__t"), &json!("a"))
        );
        assert_eq!(host.ask("tools/call", tool("a__t"))["error"]["data"]["delivery"], "not_sent");
        is_mended.store(true, SeqCst);
        host.hears("notifications/tools/list_changed");
        assert_eq!(tools(&mut host).len(), 6);
    }
}

#[test]
fn a_silent_server_holds_up_no_other_and_is_announced_when_it_answers() {
    let slow = Stage::on(LEGACY, "tools/list", |_| Act::Silent);
    let mut host = pair(&slow, &Stage::new(LEGACY, offerings), LEGACY);
    host.result("tools/call", tool("b__t"));
    assert_eq!(tools(&mut host).len(), 3);
    slow.nth("tools/list", 0).reply(json!({ "tools": [{ "name": "late" }] }));
    host.hears("notifications/tools/list_changed");
}

#[test]
fn a_server_that_stopped_for_being_idle_is_listed_and_not_woken() {
    let stage = Stage::new(MODERN, offerings);
    let client = stage.builder().idle_timeout(Duration::from_millis(20)).build();
    let mut host = greet(&[("a", client.clone())], LEGACY, json!({}));
    eventually("the server stops", || client.state() == State::Idle);
    let epoch = client.epoch();
    host.result("logging/setLevel", json!({ "level": "info" }));
    host.notify("roots/list_changed", json!({}));
    assert_eq!((tools(&mut host).len(), client.epoch()), (3, epoch));
    host.result("tools/call", tool("a__t"));
    assert_eq!(
        stage.nth("tools/call", 0).params["_meta"]["io.modelcontextprotocol/logLevel"],
        "info"
    );
}

#[test]
fn no_server_is_told_that_the_host_takes_tasks() {
    let stage = Stage::plain(MODERN);
    let capabilities = json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } });
    greet(&[("a", stage.client())], MODERN, capabilities).result("tools/call", tool("a__t"));
    assert!(stage.ledger().iter().all(|seen| !seen.json.to_string().contains("/tasks")));
}

#[test]
fn a_registry_has_one_stream_for_its_servers_of_any_time() {
    let registry = Registry::new();
    registry.insert("early", Stage::plain(LEGACY).client());
    let events = registry.events();
    registry.insert("late", Stage::plain(MODERN).client());
    for name in ["late__t", "early__t"] {
        registry.call_tool(name, ()).unwrap();
    }
    drop(registry);
    let started = events
        .iter()
        .filter(|it| matches!(&it.1, Event::Transition(it) if it.to == State::Running));
    assert_eq!(Vec::from_iter(started.map(|it| it.0)), ["late", "early"]);
}

#[test]
fn a_uri_never_passes_to_a_later_server_while_an_earlier_one_is_down() {
    let mut host =
        pair(&Stage::new(LEGACY, |_| Act::Crash), &Stage::new(LEGACY, offerings), LEGACY);
    assert_eq!(listed(&mut host, "resources/list", "resources", "uri"), ["steadfast:b/file:///r"]);
    assert_eq!(
        host.ask("resources/read", json!({ "uri": "file:///r" }))["error"]["data"]["delivery"],
        "not_sent"
    );
}

#[test]
fn a_listing_that_was_refused_at_first_is_tried_again() {
    let is_warm = Arc::new(AtomicBool::new(false));
    let own = is_warm.clone();
    let stage = Stage::on(LEGACY, "tools/list", move |seen| {
        if own.load(SeqCst) { offerings(seen) } else { Act::Fail(-32603) }
    });
    let mut host = greet(&[("a", stage.client())], LEGACY, json!({}));
    assert!(tools(&mut host).is_empty());
    is_warm.store(true, SeqCst);
    host.hears("notifications/tools/list_changed");
    assert_eq!(tools(&mut host).len(), 3);
}

#[test]
fn a_list_that_ends_at_a_bad_page_is_kept_and_marked() {
    let a = Stage::on(LEGACY, "tools/list", |seen| match seen.params.get("cursor") {
        None => Act::Reply(
            json!({ "tools": [{ "name": "t" }, { "name": "fs.read" }], "nextCursor": "2" }),
        ),
        Some(_) => Act::Fail(-32603),
    });
    let start = || pair(&a, &Stage::plain(LEGACY), LEGACY);
    let result = start().result("tools/list", json!({}));
    let renamed = result["tools"][1]["name"].as_str().unwrap();
    assert_eq!(result["tools"][0], json!({ "name": "a__t" }));
    assert_eq!(result["tools"].as_array().unwrap().len(), 2);
    start().result("tools/call", tool(renamed));
    let missing = &result["_meta"]["steadfast/missing"][0];
    assert!(missing["server"] == "a" && missing["reason"].to_string().contains("-32603"));
}

#[test]
fn no_task_is_offered_or_begun_since_none_could_be_collected() {
    let a = crate::mcp_protocol::tasks::with_tasks(LEGACY, |_| Act::Crash);
    let mut host = pair(&a, &Stage::plain(LEGACY), LEGACY);
    assert_eq!(host.result("tools/list", json!({}))["tools"][0].get("execution"), None);
    let result = host.result("tools/call", json!({ "name": "a__slow", "task": {} }));
    assert_eq!(result["content"], done()["content"]);
}
