//! Resources, prompts, subscriptions and handlers: on server-everything for the legacy era, and on
//! `tests/servers/features.py` for the modern one.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crossbeam_channel::{Receiver, unbounded};
use serde_json::json;
use steadfast::mcp::{
    self, CompletionRequest, Content, Elicited, Era, LogLevel, Notification, Root, SamplingResult,
    Topic,
};
use steadfast::{CallOptions, Delivery, Event, Process, WeakClient};

use super::{installed, kill};
use crate::support::PATIENCE;

fn everything() -> mcp::Builder {
    mcp::Client::builder(Process::new(installed("node/node_modules/.bin/mcp-server-everything")))
}

fn python() -> mcp::Builder {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/servers/features.py");
    mcp::Client::builder(Process::new(installed("git/bin/python")).arg(script)).era(Era::Modern)
}

/// `meanwhile` runs while the user is being asked.
fn helpful(builder: mcp::Builder, meanwhile: impl Fn() + Send + Sync + 'static) -> mcp::Client {
    let builder = builder.on_elicitation(move |_, _| {
        meanwhile();
        Ok(Elicited::Accept([("name".into(), "Ada".into())].into_iter().collect()))
    });
    let builder = builder.on_sampling(|request, _| {
        let shout = request.messages[0].content[0].text().unwrap().to_uppercase();
        Ok(SamplingResult::new("shouter", Content::from_text(shout)))
    });
    builder.on_roots(|_| Ok(vec![Root::new("file:///notes").name("Notes")])).build()
}

#[track_caller]
fn expect(events: &Receiver<Event>, wanted: impl Fn(&Event) -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !wanted(&events.recv_deadline(deadline).expect("the event comes")) {}
}

fn changed(topic: &Topic) -> impl Fn(&Event) -> bool {
    |event| Notification::from_event(event) == Some(Notification::Changed(topic.clone()))
}

fn logs(events: &Receiver<Event>) -> Vec<String> {
    let text = |event| match Notification::from_event(&event)? {
        Notification::Log(entry) => Some(entry.data.as_str()?.to_owned()),
        _ => None,
    };
    events.try_iter().filter_map(text).collect()
}

/// Options that collect the progress reports of a call.
fn reporting() -> (CallOptions, Receiver<f64>) {
    let (report, reports) = unbounded();
    (CallOptions::new().on_progress(move |it| report.send(it.progress).unwrap()), reports)
}

/// `touch` makes the server announce a change to the resource.
fn survives_a_crash(client: &mcp::Client, uri: &str, touch: &str) {
    let (events, topic) = (client.events(), Topic::resource(uri));
    let subscription = client.subscribe(topic.clone()).unwrap();
    client.call_tool(touch, ()).unwrap();
    expect(&events, changed(&topic));
    kill(client);
    expect(&events, |event| matches!(event, Event::UpdatesMissed { topic, .. } if topic == uri));
    client.call_tool(touch, ()).unwrap();
    expect(&events, changed(&topic));
    assert!(subscription.is_live() && client.epoch() == 2);
    client.shutdown();
    assert!(!events.iter().any(|event| matches!(event, Event::SubscriptionLost { .. })));
}

#[test]
#[ignore = "needs tests/servers/install"]
fn everything_offers_resources_prompts_and_completion() {
    let client = everything().build();
    let resources = client.list_resources().unwrap();
    assert_eq!(client.server_info().unwrap().era, Era::Legacy);
    assert!(!client.read_resource(&resources[0].uri).unwrap().text().is_empty());
    assert_eq!(client.list_resource_templates().unwrap().len(), 2);
    let blob =
        client.read_resource("demo://resource/dynamic/blob/1").unwrap().contents()[0].bytes();
    assert!(blob.unwrap().starts_with(b"Resource 1"));

    assert!(
        client.list_prompts().unwrap().iter().any(|it| it.arguments.iter().any(|it| it.required))
    );
    let prompt = client.get_prompt("args-prompt", &[("city", "Oslo")]).unwrap();
    assert!(prompt.messages()[0].content.text().unwrap().contains("Oslo"));
    let typed = CompletionRequest::prompt("completable-prompt", "name", "A")
        .given("department", "Engineering");
    assert_eq!(client.complete(&typed).unwrap().values(), ["Alice"]);

    let image = client.call_tool("get-tiny-image", ()).unwrap();
    assert!(image.content().iter().find_map(Content::bytes).unwrap().starts_with(b"\x89PNG"));
    let links = client.call_tool("get-resource-links", json!({ "count": 2 })).unwrap();
    assert_eq!(links.content().iter().filter_map(Content::link).count(), 2);

    let (options, reports) = reporting();
    client
        .call_tool_with(
            "trigger-long-running-operation",
            json!({ "duration": 0.1, "steps": 2 }),
            &options,
        )
        .unwrap();
    assert_eq!(reports.try_iter().collect::<Vec<_>>(), [1.0, 2.0]);
    assert_eq!(client.counters().skipped, 0);
}

#[test]
#[ignore = "needs tests/servers/install"]
fn everything_gets_its_answers() {
    let client = helpful(everything(), || {});
    let text = |tool, arguments| client.call_tool(tool, arguments).unwrap().text();
    assert!(text("trigger-sampling-request", json!({ "prompt": "hello" })).contains("HELLO"));
    assert!(text("trigger-elicitation-request", json!({})).contains("Name: Ada"));
    assert!(text("get-roots-list", json!({})).contains("file:///notes"));
}

#[test]
#[ignore = "needs tests/servers/install"]
fn everything_keeps_its_subscription_and_log_level_over_a_crash() {
    // It logs each subscription as `info`.
    for (level, logged) in [(LogLevel::Info, 2), (LogLevel::Error, 0)] {
        let client = everything().build();
        let events = client.events();
        client.set_log_level(level).unwrap();
        survives_a_crash(&client, "demo://resource/dynamic/text/1", "toggle-subscriber-updates");
        assert_eq!(logs(&events).iter().filter(|text| text.contains("Subscribe")).count(), logged);
    }
}

#[test]
#[ignore = "needs tests/servers/install"]
fn python_offers_resources_prompts_completion_progress_and_logs() {
    let client = python().log_level(LogLevel::Warning).build();
    let events = client.events();
    let uri = client.list_resources().unwrap().remove(0).uri;
    assert_eq!(client.read_resource(&uri).unwrap().text(), client.pid().unwrap().to_string());
    assert_eq!(client.list_resource_templates().unwrap()[0].uri_template, "bytes://{word}");
    assert_eq!(client.read_resource("bytes://hi").unwrap().contents()[0].bytes().unwrap(), b"hi");
    assert_eq!(client.read_resource("note://none").unwrap_err().delivery(), Delivery::Answered);
    assert_eq!(client.list_prompts().unwrap()[0].arguments[0].name, "who");
    let prompt = client.get_prompt("greet", &[("who", "Ada")]).unwrap();
    assert_eq!(prompt.messages()[0].content.text(), Some("Greet Ada."));
    assert_eq!(
        client.complete(&CompletionRequest::prompt("greet", "who", "B")).unwrap().values(),
        ["Bob"]
    );

    let (options, reports) = reporting();
    client.call_tool_with("work", (), &options).unwrap();
    assert_eq!(reports.try_iter().collect::<Vec<_>>(), [1.0]);
    assert_eq!(logs(&events), ["loud"]);
    client.set_log_level(LogLevel::Debug).unwrap();
    client.call_tool("work", ()).unwrap();
    assert_eq!(logs(&events), ["quiet", "loud"]);
}

#[test]
#[ignore = "needs tests/servers/install"]
fn python_reports_changes_also_after_a_crash() {
    let client = python().build();
    let (events, before) = (client.events(), client.list_tools().unwrap().len());
    client.call_tool("grow", ()).unwrap();
    expect(&events, changed(&Topic::Tools));
    assert_eq!(client.list_tools().unwrap().len(), before + 1);
    survives_a_crash(&client, "note://pid", "touch");
}

const INTERVIEW: &str = "ADA IS 36 in file:///notes";

#[test]
#[ignore = "needs tests/servers/install"]
fn python_gets_its_answers_in_rounds() {
    assert_eq!(helpful(python(), || {}).call_tool("interview", ()).unwrap().text(), INTERVIEW);
}

#[test]
#[ignore = "needs tests/servers/install"]
fn python_refuses_its_predecessors_state_so_only_an_idempotent_call_gets_through() {
    for idempotent in [false, true] {
        let (handle, killed) =
            (Arc::new(OnceLock::<WeakClient<mcp::Mcp>>::new()), AtomicBool::new(false));
        let own = handle.clone();
        let client = helpful(python(), move || {
            if !killed.swap(true, Ordering::SeqCst) {
                let client = own.get().unwrap().upgrade().unwrap();
                let events = client.events();
                kill(&client);
                expect(&events, |event| matches!(event, Event::Transition(_)));
            }
        });
        handle.set(client.downgrade()).unwrap();
        let outcome =
            client.call_tool_with("interview", (), &CallOptions::new().idempotent(idempotent));
        let outcome = outcome.map(|result| result.text()).map_err(|error| error.delivery());
        assert_eq!(
            outcome,
            if idempotent { Ok(INTERVIEW.into()) } else { Err(Delivery::Answered) }
        );
    }
}
