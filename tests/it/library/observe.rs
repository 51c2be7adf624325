//! Events, counters and the log.

use log::{Level, LevelFilter, Log, Metadata, Record};
use parking_lot::Mutex;
use serde_json::json;
use steadfast::{Delivery, Event};

use super::bench::Bench;
use super::reexec::alone;

fn with_one_replay() -> Bench {
    let bench = Bench::with(&[], |builder| builder.name("books").idempotent_tools(["read"]));
    let arguments = json!({ "fault": "crash-after", "times": 1, "password": "hunter2" });
    bench.client.call_tool("read", arguments).unwrap();
    bench
}

#[test]
fn events_tell_the_story_in_order_and_end_with_the_client() {
    let bench = with_one_replay();
    bench.call("add_tool", "-").unwrap();
    bench.client.shutdown();
    let (mut transitions, mut others) = (Vec::new(), Vec::new());
    for event in bench.events.try_iter() {
        match event {
            Event::Transition(change) => {
                transitions.push(format!("{} {}", change.to, change.epoch))
            }
            Event::Stderr { line, .. } => others.push(line),
            Event::Retry { operation, delivery: Delivery::Unknown, .. } => others.push(operation),
            Event::Notification { method, .. } => others.push(method),
            other => panic!("unexpected {other:?}"),
        }
    }
    let expected = "Starting 1, Running 1, Recovering 1, Starting 2, Running 2, ShuttingDown 2";
    assert_eq!(transitions.join(", "), expected);
    let crash = "fault server: crashed after the call";
    assert_eq!(others, [crash, "tool read", "notifications/tools/list_changed"]);
    assert!(bench.events.try_recv().unwrap_err().is_disconnected());
}

#[test]
fn a_subscriber_that_never_reads_stalls_nothing_and_learns_of_its_gap() {
    let bench = Bench::new(&[]);
    bench.faulty("read", "-", "notify-flood=5000").unwrap();
    let backlog: Vec<_> = bench.events.try_iter().collect();
    assert!(backlog.len() == 1024 && matches!(backlog[1023], Event::Lagged));
    assert_eq!(bench.client.counters().events_dropped, 2 + 5000 - 1023);
    bench.call("add_tool", "-").unwrap();
    assert!(matches!(bench.events.try_recv(), Ok(Event::Notification { .. })));
}

#[test]
fn counters_add_up() {
    let bench = with_one_replay();
    bench.faulty("read", "-", "unknown-id").unwrap();
    bench.faulty("read", "-", "rpc-error").unwrap_err();
    bench.faulty("charge", "-", "crash-after").unwrap_err();
    bench.client.call_tool("read", 7).unwrap_err();
    let total = bench.client.counters();
    assert_eq!((total.starts, total.faults, total.replays, total.resends), (2, 2, 1, 0));
    assert_eq!((total.calls, total.not_sent, total.unknown, total.answered_errors), (5, 1, 1, 1));
    assert_eq!((total.skipped, total.idle_stops, total.events_dropped), (1, 0, 0));
}

/// Keeps each record and then panics, which the client must survive.
struct Logger(Mutex<Vec<(Level, String)>>);

impl Log for Logger {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &Record<'_>) {
        self.0.lock().push((record.level(), format!("{} {}", record.target(), record.args())));
        panic!("a faulty logger");
    }

    fn flush(&self) {}
}

#[test]
fn the_log_names_the_server_and_never_the_arguments() {
    static LOGGER: Logger = Logger(Mutex::new(Vec::new()));
    alone(|| {
        log::set_logger(&LOGGER).unwrap();
        log::set_max_level(LevelFilter::Trace);
        drop(with_one_replay());
        let records = LOGGER.0.lock();
        for (level, text) in [
            (Level::Info, "Idle -> Starting (epoch 1)"),
            (Level::Warn, "Running -> Recovering (epoch 1)"),
            (Level::Debug, "stderr: fault server: crashed"),
            (Level::Info, "trying tool read again (outcome unknown)"),
        ] {
            let text = format!("steadfast books: {text}");
            let found =
                records.iter().any(|record| record.0 == level && record.1.starts_with(&text));
            assert!(found, "{text} in {records:#?}");
        }
        assert!(!format!("{records:?}").contains("hunter2"));
    });
}

#[test]
fn a_transport_that_logs_its_messages_shows_no_arguments() {
    let logged = std::sync::Arc::new(Mutex::new(String::new()));
    let log = logged.clone();
    let server = super::scripted::Scripted::new(move |turn| {
        let mut decoder = turn.inbox.decoder();
        decoder.feed(b"hunter2");
        *log.lock() = format!("{:?} {decoder:?}", turn.outgoing);
        turn.answer(serde_json::json!({ "supportedVersions": ["2026-07-28"], "content": [] }))
    });
    server.mcp().build().call_tool("login", serde_json::json!({ "password": "hunter2" })).unwrap();
    let outgoing = r#"Outgoing { id: Some(2), method: Some("tools/call"), .. }"#;
    assert_eq!(
        *logged.lock(),
        format!("{outgoing} Decoder {{ inbox: Inbox {{ epoch: 1, .. }}, .. }}")
    );
}
