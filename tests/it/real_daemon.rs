//! Real MCP servers of both eras, shared through the daemon.

use serde_json::json;
use steadfast::mcp::{self, Content, Elicited, Notification, Root, SamplingResult, Topic};
use steadfast::{CallOptions, Process};

use crate::daemon::Home;
use crate::support::{PATIENCE, installed};

/// A client whose user has this name.
fn client(home: &Home, server: &Process, name: &'static str) -> mcp::Client {
    let builder = mcp::Client::builder(server.clone())
        .on_elicitation(move |_, _| {
            Ok(Elicited::Accept([("name".into(), name.into())].into_iter().collect()))
        })
        .on_sampling(move |_, _| Ok(SamplingResult::new("model", Content::from_text(name))))
        .on_roots(|_| Ok(vec![Root::new("file:///notes")]));
    builder.daemon(home.daemon()).build()
}

#[test]
#[ignore = "needs tests/servers/install"]
fn everything_asks_each_client_in_its_own_call() {
    let home = Home::new();
    let server = Process::new(installed("node/node_modules/.bin/mcp-server-everything"));
    std::thread::scope(|scope| {
        for name in ["Ada", "Bob"] {
            let client = client(&home, &server, name);
            scope.spawn(move || {
                let text = |tool, arguments| client.call_tool(tool, arguments).unwrap().text();
                assert!(text("trigger-sampling-request", json!({ "prompt": "hi" })).contains(name));
                assert!(text("trigger-elicitation-request", json!({})).contains(name));
                assert!(text("get-roots-list", json!({})).contains("file:///notes"));
            });
        }
    });
    assert_eq!(home.status().servers.len(), 1);
}

#[test]
#[ignore = "needs tests/servers/install"]
fn a_modern_server_has_its_rounds_progress_and_subscriptions() {
    let home = Home::new();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/servers/features.py");
    let server = Process::new(installed("git/bin/python")).arg(script);
    let [ada, bob] = ["Ada", "Bob"].map(|name| client(&home, &server, name));
    assert_eq!(ada.call_tool("interview", ()).unwrap().text(), "Ada in file:///notes");
    assert_eq!(ada.server_info().unwrap().era, mcp::Era::Modern);

    let (report, reports) = crossbeam_channel::unbounded();
    let options = CallOptions::new().on_progress(move |it| report.send(it.progress).unwrap());
    ada.call_tool_with("work", (), &options).unwrap();
    assert_eq!(reports.try_iter().collect::<Vec<_>>(), [1.0]);

    let (events, topic) = (bob.events(), Topic::resource("note://pid"));
    let _subscription = bob.subscribe(topic.clone()).unwrap();
    ada.call_tool("touch", ()).unwrap();
    let changed = Some(Notification::Changed(topic));
    while Notification::from_event(&events.recv_timeout(PATIENCE).unwrap()) != changed {}
    assert_eq!(home.status().servers.len(), 1);
}
