//! Replies that come after the caller has given up.

use crossbeam_channel::{Sender, unbounded};
use steadfast::mcp::ToolResult;

use super::*;

/// Runs each call at once, and answers it when the test says so.
fn holding(kind: Kind) -> (Mock, Sender<()>) {
    let (release, released) = unbounded();
    let mock = Mock::new(kind, move |visit| {
        if visit.is_call() {
            let reply = visit.run();
            match kind {
                Kind::HttpSse => visit.respond(202, &[], ""),
                _ => visit.open_stream(""),
            }
            if released.recv().is_ok() {
                match kind {
                    Kind::HttpSse => visit.server.push(&reply),
                    _ => visit.stream(&format!("data: {reply}\n\n")),
                }
            }
        }
    });
    (mock, release)
}

fn give_up(mock: &Mock, client: &Client, key: &str) -> Error {
    let handle = client.spawn_tool("charge", json!({ "key": key }), &CallOptions::new());
    mock.await_run(key);
    handle.cancel();
    handle.join().unwrap_err()
}

#[test]
fn a_legacy_servers_reply_is_still_heard() {
    for kind in [Kind::Legacy, Kind::HttpSse] {
        let (mock, release) = holding(kind);
        let client = mock.client();
        let error = give_up(&mock, &client, "k");
        release.send(()).unwrap();
        assert_eq!(error.late_reply::<ToolResult>(PATIENCE).unwrap().unwrap().text(), "k");
    }
}

#[test]
fn a_modern_server_is_cancelled_by_closing_its_stream_so_no_reply_can_come() {
    let (mock, _release) = holding(Kind::Modern);
    let client = mock.client();
    let last = give_up(&mock, &client, "k").late_reply::<()>(PATIENCE).unwrap().unwrap_err();
    assert_eq!((last.delivery(), last.may_still_take_effect()), (Delivery::Unknown, true));
}

#[test]
fn only_so_many_streams_are_kept_open() {
    let (mock, _release) = holding(Kind::Legacy);
    let client = mock.client();
    let errors: Vec<_> = (0..33).map(|n| give_up(&mock, &client, &n.to_string())).collect();
    let oldest = errors[0].late_reply::<()>(PATIENCE).unwrap().unwrap_err();
    assert_eq!(oldest.delivery(), Delivery::Unknown);
    assert!(errors[1].late_reply::<()>(std::time::Duration::ZERO).is_none());
}

#[test]
fn a_remote_call_can_take_effect_after_its_connection_is_lost() {
    let mock = Mock::new(Kind::Modern, |visit| {
        if visit.is_call() {
            visit.hang_up();
        }
    });
    let error = fails(charge(&mock.client(), "k"), Delivery::Unknown, ErrorKind::ConnectionLost);
    assert!(error.may_still_take_effect());
}
