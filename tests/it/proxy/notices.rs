//! Progress, logs and subscriptions.

use crossbeam_channel::bounded;
use serde_json::{Value, json};
use steadfast::{Proxy, State};

use super::host::{Host, PAIRS, tool};
use crate::mcp_protocol::stage::{Act, ERAS, LEGACY, MODERN, Stage};
use crate::support::{PATIENCE, eventually};

const LEVEL: &str = "io.modelcontextprotocol/logLevel";
const STREAM: &str = "io.modelcontextprotocol/subscriptionId";

fn reporting(version: &'static str) -> Stage {
    Stage::on(version, "tools/call", |seen| {
        let token = &seen.params["_meta"]["progressToken"];
        for step in 0..100 {
            seen.notify("progress", json!({ "progressToken": token, "progress": step, "own": 1 }));
        }
        Act::Usual
    })
}

#[test]
fn all_progress_comes_before_the_result_with_the_hosts_token() {
    for (version, server) in PAIRS {
        let mut host = Host::of(&reporting(server), version);
        host.result("tools/call", json!({ "name": "t", "_meta": { "progressToken": "mine" } }));
        let report = |step| json!({ "progressToken": "mine", "progress": step, "own": 1 });
        assert_eq!(host.heard("notifications/progress"), (0..100).map(report).collect::<Vec<_>>());
    }
}

#[test]
fn the_log_level_survives_a_restart() {
    for (version, server) in PAIRS {
        let stage = Stage::on(server, "tools/call", |seen| {
            seen.notify("message", json!({ "level": "debug", "data": "quiet" }));
            seen.notify("message", json!({ "level": "error", "data": "loud" }));
            Act::Usual
        });
        let (mut host, mut call) = (Host::of(&stage, version), tool("t"));
        if version == LEGACY {
            host.result("logging/setLevel", json!({ "level": "warning" }));
        } else {
            host.result("tools/call", tool("unasked"));
            call["_meta"][LEVEL] = "warning".into();
        }
        host.result("tools/call", call.clone());
        stage.last().crash();
        host.result("tools/call", call);
        let loud = json!({ "level": "error", "data": "loud" });
        assert_eq!(host.heard("notifications/message"), [loud.clone(), loud]);
        let (told, level) = match server {
            LEGACY => (stage.nth("logging/setLevel", 1), "/level".to_owned()),
            _ => (stage.last(), format!("/_meta/{}", LEVEL.replace('/', "~1"))),
        };
        assert_eq!((told.server, told.params.pointer(&level)), (2, Some(&json!("warning"))));
    }
}

#[test]
fn a_subscription_survives_a_restart_and_the_gap_is_reported() {
    for (version, server) in PAIRS {
        let stage = Stage::plain(server).declaring(json!({ "resources": { "subscribe": true } }));
        let (mut host, mut stream) = (Host::of(&stage, version), Value::Null);
        if version == LEGACY {
            host.result("resources/subscribe", json!({ "uri": "note://a" }));
        } else {
            let filter = json!({ "resourceSubscriptions": ["note://a"], "toolsListChanged": true });
            stream = host.begin("subscriptions/listen", json!({ "notifications": filter }));
            let honoured = json!({ "resourceSubscriptions": ["note://a"] });
            assert_eq!(
                host.hears("notifications/subscriptions/acknowledged")["params"],
                json!({ "_meta": { STREAM: stream }, "notifications": honoured })
            );
        }
        let (opens, closes) = match server {
            LEGACY => ("resources/subscribe", "resources/unsubscribe"),
            _ => ("subscriptions/listen", "notifications/cancelled"),
        };
        stage.nth(opens, 0).crash();
        assert_eq!(host.hears("notifications/resources/updated")["params"]["uri"], "note://a");
        let update = json!({ "uri": "note://a/part", "_meta": { STREAM: 99 } });
        stage.nth(opens, 1).notify("resources/updated", update);
        let update = &host.hears("notifications/resources/updated")["params"];
        assert_eq!((&update["uri"], &update["_meta"][STREAM]), (&json!("note://a/part"), &stream));

        if version == LEGACY {
            host.result("resources/unsubscribe", json!({ "uri": "note://a" }));
        } else {
            host.notify("cancelled", json!({ "requestId": stream }));
        }
        assert_eq!(stage.nth(closes, 0).server, 2);
    }
}

#[test]
fn a_modern_host_hears_only_of_the_lists_that_it_listens_to() {
    for server in ERAS {
        let stage = Stage::plain(server);
        let mut host = Host::of(&stage, MODERN);
        let filter = json!({ "notifications": { "promptsListChanged": true } });
        let stream = host.begin("subscriptions/listen", filter);
        host.hears("notifications/subscriptions/acknowledged");
        stage.last().notify("tools/list_changed", json!({}));
        stage.last().notify("prompts/list_changed", json!({}));
        let change = host.hears("notifications/prompts/list_changed");
        assert_eq!(change["params"]["_meta"][STREAM], stream);
        let rest = host.leave();
        assert_eq!((rest.len(), &rest[0]["result"]["_meta"][STREAM]), (1, &stream));
    }
}

#[test]
fn a_restart_is_reported_even_if_the_first_start_was_lost_in_a_flood() {
    let stage = Stage::on(LEGACY, "initialize", |seen| {
        (0..2000).filter(|_| seen.server == 1).for_each(|_| seen.notify("acme", json!({})));
        Act::Usual
    });
    let mut host = Host::of(&stage, LEGACY);
    host.hears("notifications/tools/list_changed");
    stage.last().crash();
    host.result("tools/call", tool("t"));
    assert_eq!(host.heard("notifications/tools/list_changed").len(), 1);
}

#[test]
fn subscriptions_that_are_not_yet_accepted_count_towards_the_limit() {
    let stage = Stage::on(LEGACY, "resources/subscribe", |seen| {
        if seen.params["uri"] == "file:///one" { Act::Usual } else { Act::Silent }
    });
    let mut host = Host::of(&stage, MODERN);
    let listen = |uris: Vec<String>| json!({ "notifications": { "resourceSubscriptions": uris } });
    let all = listen((0..4096).map(|n| format!("file:///{n}")).collect());
    let first = host.begin("subscriptions/listen", all);
    stage.nth("resources/subscribe", 0);
    let one_more = listen(vec!["file:///one".into()]);
    let refused = host.ask("subscriptions/listen", one_more.clone());
    assert!(refused["error"]["message"].as_str().unwrap().contains("limit of 4096"), "{refused}");

    // A request that is given up frees its room.
    host.notify("cancelled", json!({ "requestId": first }));
    eventually("there is room", || {
        host.begin("subscriptions/listen", one_more.clone());
        stage.seen("resources/subscribe").iter().any(|it| it.params["uri"] == "file:///one")
    });
}

#[test]
fn a_stream_is_not_sent_only_if_none_of_its_topics_was() {
    let two = json!({ "resourceSubscriptions": ["note://a", "note://b"] });
    let mixed = json!({ "toolsListChanged": true, "resourceSubscriptions": ["note://b"] });
    for (server, opens, filter) in [
        (LEGACY, "resources/subscribe", &two),
        (MODERN, "subscriptions/listen", &two),
        (MODERN, "subscriptions/listen", &mixed),
    ] {
        let ((arrive, arrived), (release, released)) = (bounded(1), bounded(1));
        let stage = Stage::on(server, opens, move |_| {
            arrive.send(()).unwrap();
            released.recv_timeout(PATIENCE).unwrap()
        });
        let client = stage.builder().drain_timeout(PATIENCE).build();
        let mut host = Host::greet(Proxy::new(client.clone()), MODERN, json!({}));
        let stream = host.begin("subscriptions/listen", json!({ "notifications": filter }));

        // A shutdown lets the first topic finish, and refuses the second.
        arrived.recv_timeout(PATIENCE).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| client.shutdown());
            eventually("it drains", || client.state() == State::ShuttingDown);
            release.send(Act::Usual).unwrap();
        });
        let data = |delivery| json!({ "delivery": delivery, "kind": "shut_down" });
        assert_eq!(host.reply(&stream)["error"]["data"], data("unknown"));
        let refused = host.ask("subscriptions/listen", json!({ "notifications": filter }));
        assert_eq!((&refused["error"]["data"], stage.seen(opens).len()), (&data("not_sent"), 1));
    }
}
