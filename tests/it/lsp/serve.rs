//! The tools over MCP.

use std::io::{BufReader, Write, pipe};
use std::thread;

use serde_json::{Value, json};

use super::project::Project;
use super::{REFERENCES, RENAME, TEXT};
use crate::support::eventually;

fn parse(output: &[u8]) -> Vec<Value> {
    str::from_utf8(output).unwrap().lines().map(|line| line.parse().unwrap()).collect()
}

fn exchange(project: &Project, input: impl ToString) -> Vec<Value> {
    let mut output = Vec::new();
    project.pool().serve(input.to_string().as_bytes(), &mut output).unwrap();
    parse(&output)
}

fn request(id: u32, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

fn call(id: u32, tool: &str, mut arguments: Value) -> Value {
    for (name, value) in [("filePath", json!("a.w")), ("line", json!(1)), ("character", json!(0))] {
        arguments.as_object_mut().unwrap().entry(name).or_insert(value);
    }
    request(id, "tools/call", json!({ "name": tool, "arguments": arguments }))
}

fn meta(version: &str) -> Value {
    json!({
        "io.modelcontextprotocol/protocolVersion": version,
        "io.modelcontextprotocol/clientCapabilities": {},
    })
}

#[test]
fn each_era_gets_its_own_shape() {
    let project = Project::mocked(json!({}));
    let ask = |method, params| exchange(&project, request(1, method, params)).remove(0);
    for (asked, chosen) in [("2024-11-05", "2024-11-05"), ("1999-01-01", "2025-11-25")] {
        let hello = ask("initialize", json!({ "protocolVersion": asked }));
        assert_eq!(hello["result"]["protocolVersion"], chosen);
    }
    assert_eq!(ask("tools/list", json!({}))["result"].get("resultType"), None);
    let listed = &ask("tools/list", json!({ "_meta": meta("2026-07-28") }))["result"];
    assert_eq!([&listed["resultType"], &listed["cacheScope"]], ["complete", "public"]);

    let mut future = call(1, "rename", json!({ "newName": "x" }));
    future["params"]["_meta"] = meta("2099-01-01");
    assert_eq!(exchange(&project, future)[0]["error"]["code"], -32022);
    assert_eq!(project.read("a.w"), TEXT);
}

#[test]
fn bad_lines_are_answered_and_the_rest_go_on() {
    let project = Project::mocked(json!({}));
    let (ping, long) = (request(7, "ping", json!({})), "x".repeat(2 << 20));
    let answers = exchange(&project, format!("{{\n\n{long}\n5\r\n[{ping},1]"));
    let codes: Vec<_> = answers[..3].iter().map(|answer| &answer["error"]["code"]).collect();
    assert_eq!(codes, [-32700, -32600, -32600]);
    let batch = answers[3].as_array().unwrap();
    assert!(batch.len() == 2 && batch.iter().any(|answer| answer["id"] == 7), "{batch:?}");
}

#[test]
fn a_failure_tells_a_model_what_it_may_do() {
    let project = Project::mocked(json!({ RENAME: ["crash"] }));
    for (arguments, delivery, says) in [
        (json!({ "newName": "x", "dry_run": true }), "not_sent", "unknown field `dry_run`"),
        (json!({ "newName": "x", "line": "1" }), "not_sent", "line does not fit"),
        (json!({}), "not_sent", "newName"),
        (json!({ "newName": "x" }), "unknown", "Do not repeat it blindly"),
    ] {
        let result = &exchange(&project, call(1, "rename", arguments))[0]["result"];
        assert_eq!(result["isError"], true);
        assert_eq!(result["structuredContent"]["delivery"], delivery);
        assert!(result["content"][0]["text"].as_str().unwrap().contains(says), "{result}");
    }
}

#[test]
fn stuck_calls_are_bounded_and_can_be_cancelled() {
    let project = Project::mocked(json!({ REFERENCES: ["hang"] }));
    let (pool, (input, mut host), mut output) = (project.pool(), pipe().unwrap(), Vec::new());
    thread::scope(|scope| {
        scope.spawn(|| pool.serve(BufReader::new(input), &mut output).unwrap());
        writeln!(host, "{}", call(0, "find_references", json!({}))).unwrap();
        eventually("it hangs", || !project.received(REFERENCES).is_empty());
        let decision = json!({ "server_id": "mock", "decision": "allowed" });
        let decide = json!({ "name": "install_decision", "arguments": decision });
        writeln!(host, "{}", request(999, "tools/call", decide)).unwrap();
        eventually("another call runs", || project.home.join("lsp-decisions/mock.json").exists());
        for id in 1..540 {
            writeln!(host, "{}", call(id, "rename", json!({ "newName": "x" }))).unwrap();
        }
        for id in (0..540).rev() {
            let cancel =
                json!({ "method": "notifications/cancelled", "params": { "requestId": id } });
            writeln!(host, "{cancel}").unwrap();
        }
        drop(host);
    });
    let (done, refused): (Vec<_>, Vec<_>) =
        parse(&output).into_iter().partition(|it| it["id"] == 999);
    assert_eq!(done[0]["result"]["structuredContent"]["decision"], "allowed");
    assert!((28..=29).contains(&refused.len()), "{}", refused.len());
    assert!(refused.iter().all(|it| it["error"]["data"]["delivery"] == "not_sent"));
    assert_eq!(project.read("a.w"), TEXT);
}
