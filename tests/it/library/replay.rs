//! Which calls run again after a lost connection.

use serde_json::json;
use steadfast::Delivery::Unknown;
use steadfast::ErrorKind::ConnectionLost;
use steadfast::mcp::TrustHints;
use steadfast::{CallOptions, Request};

use super::bench::{Bench, failure, time_out};
use super::scripted::Scripted;

/// Crashes the server once under each tool, and names those that were replayed.
fn replayed(bench: &Bench, options: &CallOptions) -> Vec<&'static str> {
    let is_replayed = |tool: &&str| {
        bench.call("echo", "-").unwrap();
        let arguments = json!({ "key": tool, "fault": "crash-after", "times": 1 });
        let outcome = bench.client.call_tool_with(tool, arguments, options);
        let succeeded = outcome.is_ok();
        if !succeeded {
            failure(outcome, Unknown, ConnectionLost, &[]);
        }
        assert_eq!(bench.rig.runs(tool), 1 + usize::from(succeeded));
        succeeded
    };
    ["read", "put", "charge"].into_iter().filter(is_replayed).collect()
}

#[test]
fn by_default_no_tool_is_replayed_whatever_its_name_or_hints() {
    assert!(replayed(&Bench::new(&[]), &CallOptions::new()).is_empty());
}

#[test]
fn the_allowlist_names_tools() {
    let bench = Bench::with(&[], |builder| builder.idempotent_tools(["put"]));
    assert_eq!(replayed(&bench, &CallOptions::new()), ["put"]);
}

#[test]
fn hints_count_as_far_as_they_are_trusted() {
    let levels =
        [(TrustHints::ReadOnly, &["read"][..]), (TrustHints::Idempotent, &["read", "put"])];
    for (trust, expected) in levels {
        let bench = Bench::with(&["--page-size", "1"], |builder| builder.trust_hints(trust));
        assert_eq!(replayed(&bench, &CallOptions::new()), expected);
    }
}

#[test]
fn the_call_has_the_last_word() {
    assert_eq!(replayed(&Bench::new(&[]), &CallOptions::new().idempotent(true)).len(), 3);
    let bench = Bench::with(&[], |builder| {
        builder.idempotent_tools(["charge"]).trust_hints(TrustHints::Idempotent)
    });
    assert!(replayed(&bench, &CallOptions::new().idempotent(false)).is_empty());
}

#[test]
fn hints_are_fetched_once_per_server() {
    let bench = Bench::with(&[], |builder| builder.trust_hints(TrustHints::ReadOnly));
    bench.assert_serves("a");
    bench.faulty("charge", "b", "crash-after").unwrap_err();
    assert_eq!(bench.received("tools/list"), 1);
    bench.assert_serves("c");
    assert_eq!(bench.received("tools/list"), 2);
}

#[test]
fn replays_end_with_the_attempts() {
    let bench = Bench::with(&[], |builder| builder.idempotent_tools(["read"]));
    failure(bench.faulty("read", "k", "crash-after"), Unknown, ConnectionLost, &[]);
    assert_eq!(bench.rig.runs("k"), 3);
}

#[test]
fn a_timeout_is_not_replayed() {
    let bench = Bench::with(&[], |builder| builder.idempotent_tools(["read"]));
    time_out(&bench.client, "read", json!({ "key": "k", "fault": "hang" }));
    bench.assert_serves("next");
    assert_eq!((bench.rig.runs("k"), bench.client.epoch()), (1, 1));
}

#[test]
fn only_the_protocols_own_reads_are_replayed_each_time_with_a_new_id() {
    for (method, attempts) in [("resources/read", 3), ("prompts/get", 3), ("notes/list", 1)] {
        let server =
            Scripted::new(
                move |turn| if turn.method == method { turn.crash() } else { turn.legacy() },
            );
        failure(server.mcp().build().request(Request::new(method)), Unknown, ConnectionLost, &[]);
        let mut ids: Vec<_> =
            server.offered(method).iter().map(|sent| sent["id"].clone()).collect();
        ids.dedup();
        assert_eq!(ids.len(), attempts, "{method}");
    }
}
