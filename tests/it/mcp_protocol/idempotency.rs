//! Idempotency arguments, and a call's own `_meta`.

use serde_json::{Value, json};
use steadfast::Delivery::{NotSent, Unknown};
use steadfast::ErrorKind::{ConnectionLost, InvalidRequest};
use steadfast::{CallOptions, Request};

use super::stage::{Act, ERAS, LEGACY, Stage, verdict};

fn crashing_once(version: &'static str) -> Stage {
    Stage::on(version, "tools/call", |seen| if seen.server == 1 { Act::Crash } else { Act::Usual })
}

fn sent(stage: &Stage, pointer: &str) -> Vec<Value> {
    let part = |params: &Value| params.pointer(pointer).cloned().unwrap_or_default();
    stage.seen("tools/call").iter().map(|seen| part(&seen.params)).collect()
}

#[test]
fn every_attempt_has_its_calls_key_and_every_call_a_new_one() {
    for version in ERAS {
        let stage = crashing_once(version);
        let client = stage.builder().idempotency_argument("pay", "meta.key").build();
        client.call_tool("pay", json!({ "meta": { "note": 1 } })).unwrap();
        client.call_tool("pay", ()).unwrap();
        client.request(Request::new("tools/call").param("name", "pay")).unwrap();
        let keys = sent(&stage, "/arguments/meta/key");
        assert!(keys[0] == keys[1] && keys[1] != keys[2] && keys[2] != keys[3], "{keys:?}");
        assert!(keys.iter().all(|key| key.as_str().unwrap().len() == 36), "{keys:?}");
        assert_eq!(sent(&stage, "/arguments/meta/note")[..2], [1, 1]);
    }
}

#[test]
fn a_callers_own_key_stays_and_other_tools_get_none() {
    let stage = Stage::plain(LEGACY);
    let client = stage.builder().idempotency_argument("pay", "key").build();
    client.call_tool("pay", json!({ "key": "order-17" })).unwrap();
    client.call_tool("refund", ()).unwrap();
    assert_eq!(sent(&stage, "/arguments"), [json!({ "key": "order-17" }), json!({})]);
}

#[test]
fn a_key_that_cannot_tell_calls_apart_is_replaced() {
    let stage = Stage::plain(LEGACY);
    let client = stage.builder().idempotency_argument("pay", "key").build();
    for blank in [json!(null), json!("")] {
        client.call_tool("pay", json!({ "key": blank })).unwrap();
    }
    assert!(sent(&stage, "/arguments/key").iter().all(|it| it.as_str().unwrap().len() == 36));
}

#[test]
fn a_key_with_no_place_is_refused_and_a_call_can_forbid_its_replay() {
    let stage = crashing_once(LEGACY);
    let client = stage.builder().idempotency_argument("pay", "meta.key").build();
    assert_eq!(verdict(client.call_tool("pay", json!({ "meta": 1 }))), (InvalidRequest, NotSent));
    let once = CallOptions::new().idempotent(false);
    assert_eq!(verdict(client.call_tool_with("pay", (), &once)), (ConnectionLost, Unknown));
}

#[test]
fn a_calls_meta_overrules_the_clients_and_goes_with_no_other_call() {
    for version in ERAS {
        let stage = Stage::plain(version);
        let client = stage.builder().meta("tenant", "a").meta("trace", "none").build();
        client.call_tool_with("t", (), &CallOptions::new().meta("trace", 7)).unwrap();
        client.call_tool("t", ()).unwrap();
        assert_eq!(sent(&stage, "/_meta/tenant"), ["a", "a"]);
        assert_eq!(sent(&stage, "/_meta/trace"), [json!(7), json!("none")]);
    }
}
