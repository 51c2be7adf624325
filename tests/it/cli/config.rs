use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::driver::{Running, json_lines, run, run_with_input, steadfast};
use crate::registry::entry;
use crate::support::Rig;

fn with_file(rig: &Rig, servers: Value, args: &[&str]) -> Command {
    fs::write(rig.path("mcp.json"), json!({ "mcpServers": servers }).to_string()).unwrap();
    let mut command = steadfast(args);
    command.args(["--config", &rig.path("mcp.json")]);
    command
}

fn mixed(rig: &Rig, args: &[&str]) -> Command {
    let servers = json!({
        "good": entry(rig, json!({ "env": { "K": "hunter2" }, "enabled_tools": ["read", "put"] })),
        "off": { "url": "http://127.0.0.1:1/mcp", "disabled": true },
        "unset": { "command": "${STEADFAST_TEST_UNSET}" },
    });
    with_file(rig, servers, args)
}

#[test]
fn servers_starts_nothing_and_shows_no_secret() {
    let rig = Rig::new(&[]);
    let done =
        run(mixed(&rig, &["servers", "--json"])).exits(0).says("server \"unset\": `command`");
    assert_eq!(done.answers()[0][0]["args"], json!(rig.args()));
    assert!(!done.stdout.contains("hunter2") && rig.starts().is_empty());
    let plain = run(mixed(&rig, &["servers"])).exits(0).stdout;
    assert!(
        plain.ends_with("\noff    disabled  http://127.0.0.1:1/mcp\nunset  broken\n"),
        "{plain}"
    );
}

#[test]
fn tools_are_merged_unless_a_server_is_named() {
    let rig = Rig::new(&[]);
    let done = run(mixed(&rig, &["tools"])).exits(1).says("STEADFAST_TEST_UNSET is not set");
    assert_eq!(done.stdout, "good__read\ngood__put\n");
    let done = run(mixed(&rig, &["tools", "--json", "--events"])).exits(1);
    assert_eq!(done.answers()[0][1]["name"], "good__put");
    assert!(
        json_lines(&done.stderr).iter().any(|it| it["server"] == "good" && it["to"].is_string())
    );
    assert_eq!(run(mixed(&rig, &["tools", "--server", "good"])).exits(0).stdout, "read\nput\n");
    assert!(rig.survivors().is_empty());
}

#[test]
fn tools_are_printed_while_another_server_hangs() {
    let (slow, quick) = (Rig::new(&[]).with_held("hold-start", "go"), Rig::new(&[]));
    let servers = json!({ "a": entry(&slow, json!({})), "b": entry(&quick, json!({})) });
    let mut command = with_file(&slow, servers, &["tools"]);
    command.stdout(fs::File::create(slow.path("out")).unwrap());
    let running = Running::start(command);
    let printed = || fs::read_to_string(slow.path("out")).unwrap();
    crate::support::eventually("the quick one is listed", || printed().starts_with("b__read\n"));
    slow.release("go");
    running.finish().exits(0);
    assert!(printed().contains("a__read\n"));
}

#[test]
fn what_the_file_rules_out_is_a_usage_error() {
    let rig = Rig::new(&[]);
    for (args, words) in [
        (&["call", "good__charge"][..], "hides the tool charge"),
        (&["call", "charge", "--server", "good"], "hides the tool charge"),
        (&["call", "off__read"], "disabled"),
        (&["call", "read"], "SERVER__TOOL"),
        (&["tools", "--server", "nobody"], "no server \"nobody\""),
        (&["tools", "--idempotent", "put"], "SERVER__TOOL"),
        (&["tools", "--executor", "true"], "cannot be used with"),
        (&["prompts"], "needs --server"),
    ] {
        run(mixed(&rig, args)).exits(2).says(words);
    }
    assert!(rig.starts().is_empty());
}

#[test]
fn batch_routes_each_line() {
    let rig = Rig::new(&[]);
    let crash = json!({ "key": "k", "fault": "crash-after", "times": 1 });
    let input = format!(
        "{}\n{}\n",
        json!({ "tool": "unset__a" }),
        json!({ "tool": "good__put", "arguments": crash })
    );
    let answers = run_with_input(mixed(&rig, &["batch", "--idempotent", "good__put"]), input)
        .exits(1)
        .answers();
    assert_eq!(answers[0]["error"]["delivery"], "not_sent");
    assert_eq!((&answers[1]["result"]["content"][0]["text"], rig.runs("k")), (&json!("put k"), 2));
}

#[test]
fn flags_override_the_file() {
    let rig = Rig::new(&[]);
    let call = |options: Value, args: &[&str]| {
        let servers = json!({ "a": entry(&rig, json!({ "steadfast": options })) });
        run(with_file(&rig, servers, &[&["call", "a__read"], args].concat()))
    };
    call(json!({ "timeout": "1ns" }), &[]).exits(3);
    call(json!({ "timeout": "1ns" }), &["--timeout", "1m"]).exits(0);
    let (trust, crash) = (json!({ "trust_hints": "read-only" }), ["fault=crash-after", "times:=1"]);
    call(trust.clone(), &[crash[0], crash[1], "key=a"]).exits(0);
    call(trust, &[crash[0], crash[1], "key=b", "--trust-hints", "off"]).exits(4);
}
