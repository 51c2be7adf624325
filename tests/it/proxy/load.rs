//! Deadlines and bounds, with a host or a server that does not keep up.

use std::time::Duration;

use crossbeam_channel::bounded;
use serde_json::{Value, json};
use steadfast::{Event, Proxy};

use super::host::{Host, tool};
use crate::mcp_protocol::stage::{Act, LEGACY, MODERN, Stage, done};
use crate::support::{eventually, json_lines};

fn text(size: usize) -> Value {
    json!({ "content": [{ "type": "text", "text": "x".repeat(size) }] })
}

#[test]
fn no_open_call_waits_for_a_thread() {
    let stage = Stage::on(LEGACY, "tools/call", |_| Act::Silent);
    let mut host = Host::of(&stage, LEGACY);
    (0..512).for_each(|_| _ = host.begin("tools/call", tool("t")));
    stage.nth("tools/call", 511);
    let error = &host.ask("tools/call", tool("t"))["error"]["data"];
    assert_eq!(*error, json!({ "delivery": "not_sent", "kind": "too_large" }));
}

#[test]
fn a_call_behind_a_stuck_notification_ends_at_its_deadline_and_never_runs() {
    let (release, stuck) = bounded::<()>(0);
    let stage = Stage::on(LEGACY, "notifications/own", move |_| {
        _ = stuck.recv();
        Act::Usual
    });
    let client = stage.builder().timeout(Duration::from_millis(300)).build();
    eventually("it has started", || client.start().is_ok());
    let mut host = Host::greet(Proxy::new(client), LEGACY, json!({}));
    host.notify("own", json!({}));
    let error = &host.ask("tools/call", tool("t"))["error"]["data"];
    assert_eq!(*error, json!({ "delivery": "not_sent", "kind": "timeout" }));
    drop(release);
    host.leave();
    assert!(stage.seen("tools/call").is_empty());
}

#[test]
fn a_host_that_reads_late_gets_every_answer_whole() {
    const SIZE: usize = 3 << 20;
    let stage = Stage::on(LEGACY, "tools/call", |_| Act::Reply(text(SIZE)));
    let client = stage.client();
    let mut host = Host::greet(Proxy::new(client.clone()), LEGACY, json!({}));
    let before = client.counters().calls;
    let ids = Vec::from_iter((0..10).map(|_| host.begin("tools/call", tool("t"))));
    eventually("all calls have ended", || client.counters().calls >= before + 10);
    assert!(ids.iter().all(|id| host.reply(id)["result"] == text(SIZE)));
}

#[test]
fn a_queue_of_events_is_bounded_in_bytes_and_says_when_it_is_full() {
    let stage = Stage::plain(LEGACY);
    let client = stage.client();
    client.start().unwrap();
    let (events, log) = (client.events(), json!({ "data": "x".repeat(4 << 20) }));
    for _ in 0..2 {
        (0..6).for_each(|_| stage.last().notify("message", log.clone()));
        let kept = events.try_iter().filter(|it| !matches!(it, Event::Transition(_)));
        let lagged = Vec::from_iter(kept.map(|event| matches!(event, Event::Lagged)));
        assert_eq!(lagged, [false, false, false, false, true]);
    }
}

#[test]
fn an_oversize_request_is_refused_under_its_id_at_either_end() {
    let stage = Stage::plain(LEGACY);
    let pad = json!({ "name": "t", "arguments": { "id": 9, "pad": r#""id":8,"#.repeat(50_000) } });
    let input = format!(
        r#"{{"jsonrpc":"2.0","id":"a,b","method":"tools/call","params":{pad}}}
{{"method":"tools/call","params":{pad},"jsonrpc":"2.0","id":2}}
{{"method":"tools/call","params":{pad}}}
{{"method":"ping","id":3}}"#
    );
    let mut output = Vec::new();
    Proxy::new(stage.client()).max_message_size(4096).serve(input.as_bytes(), &mut output).unwrap();
    let answers = json_lines(str::from_utf8(&output).unwrap());
    let told = answers.iter().map(|it| json!([it["id"], it["error"]["data"]["delivery"]]));
    let expected = json!([["a,b", "unknown"], [2, "unknown"], [null, null], [3, null]]);
    assert_eq!((Value::from_iter(told), stage.ledger().len()), (expected, 0));
}

#[test]
fn an_oversize_request_is_not_sent_only_if_it_cannot_be_a_later_round_or_another_call() {
    let large = json!({ "name": "t", "arguments": text(5000), "requestState": "s" });
    for (era, delivery) in [(LEGACY, "not_sent"), (MODERN, "unknown")] {
        let stage = Stage::on(era, "tools/call", |_| Act::Silent);
        let mut host =
            Host::greet(Proxy::new(stage.client()).max_message_size(4096), era, json!({}));
        assert_eq!(host.ask("tools/call", large.clone())["error"]["data"]["delivery"], delivery);
        let id = host.begin("tools/call", tool("t"));
        host.send(json!({ "id": id, "method": "tools/call", "params": large }));
        assert_eq!(host.reply(&id)["error"]["message"], "this id is already in use");
    }
}

#[test]
fn large_requests_do_not_keep_the_proxy_from_reading_an_answer() {
    let stage = Stage::on(LEGACY, "tools/call", |_| Act::Silent);
    let mut host = Host::of(&stage, LEGACY);
    let large = json!({ "name": "t", "arguments": text(11 << 20) });
    let ids = Vec::from_iter((0..4).map(|_| host.begin("tools/call", large.clone())));
    stage.last().send(json!({ "id": "q", "method": "roots/list" }));
    let id = host.hears("roots/list")["id"].clone();
    host.send(json!({ "id": id, "result": { "roots": [] } }));
    let error = &host.reply(&ids[3])["error"]["data"];
    assert_eq!(*error, json!({ "delivery": "not_sent", "kind": "timeout" }));
    assert_eq!(stage.nth("", 0).json["id"], "q");
}

#[test]
fn an_oversize_answer_of_the_hosts_fails_the_servers_question() {
    let stage = Stage::plain(LEGACY);
    let mut host =
        Host::greet(Proxy::new(stage.client()).max_message_size(4096), LEGACY, json!({}));
    stage.last().send(json!({ "id": "q", "method": "roots/list" }));
    let id = host.hears("roots/list")["id"].clone();
    host.send(json!({ "id": id, "result": text(5000) }));
    let answer = stage.nth("", 0).json;
    assert!(answer["id"] == "q" && answer["error"].to_string().contains("4096"), "{answer}");
}

#[test]
fn a_request_about_a_task_names_it_in_a_header() {
    let stage = Stage::on(MODERN, "tasks/get", |_| Act::Reply(done())).with_headers();
    Host::of(&stage, MODERN).result("tasks/get", json!({ "taskId": "t-1" }));
    let seen = stage.nth("tasks/get", 0);
    assert_eq!(
        (seen.header("Mcp-Method"), seen.header("Mcp-Name")),
        (Some("tasks/get"), Some("t-1"))
    );
}
