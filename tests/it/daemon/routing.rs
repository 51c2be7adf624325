//! What a shared server says unasked reaches the right client only.

use std::sync::{Arc, Mutex};

use crossbeam_channel::Receiver;
use steadfast::mcp::{Elicited, Topic};
use steadfast::{CallOptions, Event};

use super::*;

fn notice(method: &str, params: Value) -> Value {
    json!({ "method": format!("notifications/{method}"), "params": params })
}

/// The methods that have come, up to the change of tools that every client hears of.
fn heard(events: &Receiver<Event>) -> Vec<String> {
    let all = std::iter::repeat_with(|| events.recv_timeout(PATIENCE).unwrap());
    let methods = all.filter_map(|event| match event {
        Event::Notification { method, .. } => Some(method.replace("notifications/", "")),
        _ => None,
    });
    methods.take_while(|method| method != "tools/list_changed").collect()
}

#[test]
fn progress_and_logs_go_to_the_caller_and_updates_to_subscribers() {
    let home = Home::new();
    let [caller, subscriber, other] = [(); 3].map(|()| puppet().daemon(home.daemon()).build());
    let events = [&caller, &subscriber, &other].map(mcp::Client::events);
    let _subscription = subscriber.subscribe(Topic::resource("file:///a")).unwrap();
    other.call_tool("t", json!({})).unwrap();

    let send = [
        notice("progress", json!({ "progress": 7 })),
        notice("message", json!({ "level": "error", "data": "mine" })),
        notice("acme", json!({})),
        notice("resources/updated", json!({ "uri": "file:///a" })),
        notice("tools/list_changed", json!({})),
    ];
    let reports = Arc::new(Mutex::new(Vec::new()));
    let noted = reports.clone();
    let options = CallOptions::new().on_progress(move |it| noted.lock().unwrap().push(it.progress));
    caller.call_tool_with("t", json!({ "send": send }), &options).unwrap();
    assert_eq!(*reports.lock().unwrap(), [7.0]);
    let expected = [vec!["progress", "message", "acme"], vec!["resources/updated"], vec![]];
    assert_eq!(events.each_ref().map(heard), expected);
}

#[test]
fn a_servers_question_goes_to_the_client_whose_call_it_is_serving() {
    let home = Home::new();
    let clients = [Elicited::Decline, Elicited::Cancel].map(|answer| {
        puppet().on_elicitation(move |_, _| Ok(answer.clone())).daemon(home.daemon()).build()
    });
    clients.iter().for_each(|client| client.start().unwrap());
    let params = crate::mcp_protocol::stage::form();
    let ask = json!({ "ask": { "method": "elicitation/create", "params": params } });
    for (client, action) in clients.iter().zip(["decline", "cancel"]).cycle().take(3) {
        let answer: Value = client.call_tool("t", &ask).unwrap().structured().unwrap();
        assert_eq!(answer["result"]["action"], action);
    }
    assert_eq!(home.status().servers.len(), 1);
}

#[test]
fn every_client_hears_of_a_restart_and_a_subscription_survives_it() {
    let home = Home::new();
    let [caller, subscriber] = [(); 2].map(|()| puppet().daemon(home.daemon()).build());
    let _subscription = subscriber.subscribe(Topic::resource("file:///a")).unwrap();
    let events = subscriber.events();
    signal(home.status().servers[0].pid.unwrap(), Signal::KILL);
    heard(&events);
    let send = [
        notice("resources/updated", json!({ "uri": "file:///a" })),
        notice("tools/list_changed", json!({})),
    ];
    caller.call_tool("t", json!({ "send": send })).unwrap();
    assert!(heard(&events).contains(&"resources/updated".to_owned()));
}

#[test]
fn a_log_level_holds_for_its_own_client_only() {
    let home = Home::new();
    let [quiet, other] = [(); 2].map(|()| puppet().daemon(home.daemon()).build());
    quiet.set_log_level(mcp::LogLevel::Emergency).unwrap();
    let send = [
        notice("message", json!({ "level": "error", "data": "mine" })),
        notice("tools/list_changed", json!({})),
    ];
    for (client, expected) in [(quiet, vec![]), (other, vec!["message"])] {
        let events = client.events();
        client.call_tool("t", json!({ "send": send })).unwrap();
        assert_eq!(heard(&events), expected);
    }
}

#[test]
fn watching_a_list_waits_for_no_other_clients_call() {
    let (home, rig) = (Home::new(), Rig::new(&["--era", "modern"]));
    let [busy, watcher] = [(); 2].map(|()| home.client(&rig));
    let arguments = json!({ "key": "k", "until": rig.path("go") });
    let call = std::thread::spawn(move || busy.call_tool("hold", arguments));
    eventually("the call runs", || rig.runs("k") == 1);
    let options = CallOptions::new().timeout(PATIENCE / 4);
    let _subscription = watcher.subscribe_with(Topic::Tools, &options).unwrap();
    let events = watcher.events();
    rig.release("go");
    call.join().unwrap().unwrap();
    home.client(&rig).call_tool("add_tool", json!({})).unwrap();
    heard(&events);
    assert_eq!(rig.starts().len(), 1);
}
