//! Finding the era that a server speaks.

use std::sync::OnceLock;

use serde_json::{Value, json};
use steadfast::Delivery::NotSent;
use steadfast::ErrorKind::{StartFailed, Unsupported};
use steadfast::Request;
use steadfast::mcp::{self, Era};

use super::bench::{Bench, failure};
use super::scripted::Scripted;

const FALLBACK: &str = "server/discover initialize notifications/initialized";

fn era(client: &mcp::Client) -> Era {
    client.start().unwrap();
    client.server_info().unwrap().era
}

fn discovery() -> Value {
    json!({ "supportedVersions": ["2026-07-28"] })
}

#[test]
fn every_revision_is_spoken() {
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"] {
        let era = if version == "2026-07-28" { "modern" } else { "legacy" };
        let bench = Bench::new(&["--era", era, "--protocol-version", version]);
        bench.assert_serves("k");
        assert_eq!(bench.client.server_info().unwrap().protocol_version, version);
        assert_eq!(bench.received("notifications/initialized"), usize::from(era == "legacy"));
    }
}

#[test]
fn a_server_of_both_eras_is_spoken_to_as_modern() {
    let server = Scripted::new(|turn| match turn.method {
        "server/discover" => turn.answer(discovery()),
        _ => turn.legacy(),
    });
    assert_eq!(era(&server.mcp().build()), Era::Modern);
    assert!(server.offered("initialize").is_empty());
}

#[test]
fn any_refusal_of_the_probe_leads_to_initialize_on_the_same_server() {
    for code in [Some(-32601), Some(-32602), Some(-32022), None] {
        let server = Scripted::new(move |turn| match (turn.method, code) {
            ("server/discover", None) => turn.answer(json!({})),
            ("server/discover", Some(code)) => {
                turn.refuse(code, json!({ "supported": ["2025-11-25"] }))
            }
            _ => turn.legacy(),
        });
        assert_eq!(era(&server.mcp().build()), Era::Legacy);
        assert_eq!(server.methods(), [FALLBACK]);
    }
}

#[test]
fn silence_leads_to_initialize_with_no_cancel_notice() {
    let bench = Bench::new(&["--fault", "silent-unknown", "--fault", "exit-on-cancel"]);
    bench.assert_serves("k");
    assert_eq!((era(&bench.client), bench.client.epoch()), (Era::Legacy, 1));
}

#[test]
fn a_late_answer_to_the_probe_still_selects_modern() {
    let probe = OnceLock::new();
    let server = Scripted::new(move |turn| match turn.method {
        "initialize" => {
            turn.refuse(-32022, Value::Null)?;
            turn.say(json!({ "id": probe.get(), "result": discovery() }))
        }
        _ => {
            probe.get_or_init(|| turn.message["id"].clone());
            Ok(())
        }
    });
    assert_eq!(era(&server.mcp().build()), Era::Modern);
    assert_eq!(server.methods().len(), 1);
}

#[test]
fn a_server_that_dies_of_the_probe_is_respawned_without_it_and_without_a_strike() {
    let bench = Bench::with(&["--fault", "exit-unknown"], |builder| builder.attempts(1));
    bench.assert_serves("k");
    assert_eq!((bench.rig.starts().len(), bench.client.counters().faults), (2, 0));
    bench.faulty("charge", "-", "crash-after").unwrap_err();
    bench.assert_serves("next");
    assert_eq!((bench.rig.starts().len(), bench.received("server/discover")), (3, 1));
}

#[test]
fn a_remembered_era_is_dropped_when_it_stops_working() {
    let server = Scripted::new(|turn| match (turn.connection, turn.method) {
        (_, "crash") => turn.crash(),
        (2, "initialize") => turn.refuse(-32022, Value::Null),
        (2, _) => turn.answer(discovery()),
        _ => turn.legacy(),
    });
    let client = server.mcp().attempts(1).build();
    assert_eq!(era(&client), Era::Legacy);
    client.request(Request::new("crash")).unwrap_err();
    assert_eq!(era(&client), Era::Modern);
    assert!(server.methods()[1].starts_with("initialize server/discover"));
}

#[test]
fn a_forced_era_never_tries_the_other() {
    let bench = Bench::with(&["--era", "dual"], |builder| builder.era(Era::Legacy));
    assert_eq!((era(&bench.client), bench.received("server/discover")), (Era::Legacy, 0));
    let bench = Bench::with(&[], |builder| builder.era(Era::Modern));
    failure(bench.client.start(), NotSent, StartFailed, &["no such method"]);
    assert_eq!(bench.received("initialize"), 0);
}

#[test]
fn an_unknown_revision_is_named_and_not_tried_again() {
    let bench = Bench::new(&["--protocol-version", "1999-01-01"]);
    failure(bench.client.start(), NotSent, Unsupported, &["1999-01-01", "2025-11-25"]);
    assert_eq!(bench.client.counters().resends, 0);
    let server = Scripted::new(|turn| turn.refuse(-32022, json!({ "supported": ["2099-01-01"] })));
    failure(server.mcp().build().start(), NotSent, Unsupported, &["2099-01-01"]);
    assert_eq!(server.methods(), ["server/discover initialize"]);
}
