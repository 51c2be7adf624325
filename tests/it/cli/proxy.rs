//! `steadfast proxy` as a process. `crate::proxy` tests the protocol.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::driver::{Running, on, run_with_input, sending, steadfast};
use crate::support::{Rig, eventually};

/// What a round trip through `f64` or `String` would alter.
const AWKWARD: &str =
    r#"{"n":123456789012345678901234567890,"f":1.10,"e":1e999,"s":"\ud800\u00e9"}"#;

fn call(tool: &str, arguments: Value) -> Value {
    let params = json!({ "name": tool, "arguments": arguments });
    json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params })
}

#[test]
fn numbers_and_text_stay_intact_between_any_eras() {
    let modern = r#","_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28",
        "io.modelcontextprotocol/clientCapabilities":{}}"#;
    for (era, meta) in [("legacy", ""), ("legacy", modern), ("modern", ""), ("modern", modern)] {
        let rig = Rig::new(&["--era", era]);
        let params = format!(r#"{{"name":"echo","arguments":{AWKWARD}{meta}}}"#).replace('\n', "");
        let line =
            format!(r#"{{"jsonrpc":"2.0","id":1.0,"method":"tools/call","params":{params}}}"#);
        let done = run_with_input(on(&rig, &["proxy"]), line).exits(0);
        assert!(done.stdout.contains(AWKWARD) && done.stdout.contains(r#""id":1.0"#), "{done:?}");
        assert!(meta.is_empty() || done.stdout.contains(r#""resultType":"complete""#), "{done:?}");
        assert!(rig.survivors().is_empty());
    }
}

#[test]
fn the_servers_error_is_passed_on_byte_for_byte() {
    let error = format!(r#"{{"message":"no","code":7,"data":{AWKWARD},"more":true}}"#);
    let proxy = sending(r#"{"jsonrpc":"2.0","id":%s,"error":%s}"#, &error, &["proxy"]);
    let done = run_with_input(proxy, call("any", json!({})).to_string()).exits(0);
    assert_eq!(done.stdout, format!("{{\"jsonrpc\":\"2.0\",\"id\":1,\"error\":{error}}}\n"));
}

#[test]
fn a_server_that_cannot_start_fails_the_call_and_its_stderr_is_shown() {
    let proxy = steadfast(&["proxy", "--", "sh", "-c", "echo no licence >&2; exit 9"]);
    let done = run_with_input(proxy, call("any", json!({})).to_string());
    let error = &done.exits(0).says("no licence").answers()[0]["error"];
    assert_eq!(error["data"], json!({ "delivery": "not_sent", "kind": "start_failed" }));
    assert!(error["message"].as_str().unwrap().contains("no licence"), "{error}");
}

#[test]
fn a_signal_answers_the_open_call_and_stops_the_server() {
    let rig = Rig::new(&[]);
    let mut proxy = Running::start(on(&rig, &["proxy"]));
    proxy.send(call("hold", json!({ "key": "held", "until": rig.path("never") })));
    eventually("the call runs", || rig.runs("held") == 1);
    proxy.signal(Signal::TERM);
    assert_eq!(proxy.wait().exits(0).answers()[0]["error"]["data"]["delivery"], "unknown");
    assert!(rig.survivors().is_empty());
}
