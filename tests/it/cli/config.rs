use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::driver::{Running, run, run_with_input, steadfast};
use crate::registry::entry;
use crate::support::{Rig, json_lines};

fn with_file(rig: &Rig, servers: Value, args: &[&str]) -> Command {
    with_named(rig, "mcp.json", json!({ "mcpServers": servers }), args)
}

/// The rig's folder is also the home.
fn with_named(rig: &Rig, name: &str, file: Value, args: &[&str]) -> Command {
    fs::write(rig.path(name), file.to_string()).unwrap();
    let mut command = steadfast(args);
    command.args(["--config", &rig.path(name)]);
    command.env("HOME", rig.path("")).env_remove("CLAUDE_CONFIG_DIR");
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

#[test]
fn inputs_come_from_flags_and_files_and_are_never_shown() {
    let rig = Rig::new(&[]);
    let env = json!({ "A": "${input:a}", "B": "${input:b}" });
    let file = json!({ "servers": {
        "s": entry(&rig, json!({ "env": env })),
        "t": { "command": "t", "args": ["${input:a}"] },
    }});
    let go = |args: &[&str]| run(with_named(&rig, "mcp.json", file.clone(), args));
    fs::write(rig.path("b"), "\u{feff} from a file\r\n").unwrap();
    let from_file = format!("b={}", rig.path("b"));
    let inputs = ["--input", "a=hunter2=x", "--input-file", &from_file];
    for call in [&["call", "s__env", "--json"][..], &["call", "env", "--json", "--server", "s"]] {
        let answers = go(&[call, &inputs].concat()).exits(0).answers();
        let env = &answers[0]["structuredContent"]["env"];
        assert_eq!([&env["A"], &env["B"]], ["hunter2=x", " from a file"]);
    }
    let listed = go(&[&["servers", "--json"][..], &inputs].concat()).exits(0);
    assert_eq!(listed.answers()[0][1]["args"], json!(["${input:a}"]));
    for (flags, words) in [
        (["--input", "a=hunter2"], "give the input \"b\" a value"),
        (["--input", "hunter2"], "--input takes ID=VALUE"),
        (["--input-file", "a=hunter2"], "--input-file a: cannot read it"),
        (["--input-file", "a=/dev/zero"], "larger than 1 MiB"),
    ] {
        let done = go(&[&["call", "s__env"][..], &flags].concat()).exits(2).says(words);
        assert!(!done.stderr.contains("hunter2"), "{}", done.stderr);
    }
    run(steadfast(&["tools", "--input", "a=b", "--", "true"])).exits(2).says("cannot be used with");
}

#[test]
fn a_warning_is_printed_once_and_only_for_a_server_that_is_used() {
    let rig = Rig::new(&[]);
    let unset = json!({ "env": { "K": "${STEADFAST_TEST_UNSET}" } });
    let file = json!({ "a": entry(&rig, unset), "b": entry(&rig, json!({})) });
    let command = |args: &[&str]| with_named(&rig, ".mcp.json", file.clone(), args);
    let warning = "STEADFAST_TEST_UNSET is not set, so it stays as written";
    for (args, times) in [
        (&["servers"][..], 1),
        (&["tools"], 1),
        (&["call", "a__read"], 1),
        (&["call", "read", "--server", "a"], 1),
        (&["call", "b__read"], 0),
    ] {
        assert_eq!(run(command(args)).exits(0).stderr.matches(warning).count(), times, "{args:?}");
    }
    let batch = run_with_input(command(&["batch"]), "{\"tool\": \"a__read\"}\n".repeat(2)).exits(0);
    assert_eq!(batch.stderr.matches(warning).count(), 1);
    let done = run(command(&["call", "read", "--server", "a", "--events"])).exits(0);
    assert!(json_lines(&done.stderr).iter().any(|event| event.to_string().contains(warning)));
    let listed = run(command(&["servers", "--json"])).exits(0).answers();
    assert!(listed[0][0]["warnings"][0].as_str().unwrap().ends_with(warning));
}

#[test]
fn claudes_user_file_is_read_for_the_current_directory() {
    let rig = Rig::new(&[]);
    let here = fs::canonicalize(rig.path("")).unwrap();
    let file = json!({ "mcpServers": { "off": entry(&rig, json!({})) }, "projects": {
        here.to_str().unwrap(): { "mcpServers": { "own": { "command": "x" } }, "disabledMcpServers": ["off"] },
    }});
    let go = |args: &[&str]| {
        let mut command = with_named(&rig, ".claude.json", file.clone(), args);
        command.current_dir(&here);
        run(command)
    };
    assert!(go(&["servers"]).exits(0).stdout.ends_with("own  enabled   x\n"));
    go(&["call", "off__read"]).exits(2).says("disabled by a list in");
    assert!(rig.starts().is_empty());
}
