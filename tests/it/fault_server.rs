//! The fault server and its rig, driven over raw pipes. The server's lifetime bounds each read.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Kind, Rig, eventually};

struct Peer {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Peer {
    fn spawn(rig: &Rig) -> Self {
        let mut command = Command::new(rig.program());
        command.args(rig.args()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(Stdio::null()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self { child, output }
    }

    fn initialized(rig: &Rig) -> Self {
        let mut peer = Self::spawn(rig);
        assert!(peer.send("initialize", "{}").reply()["result"].is_object());
        peer
    }

    fn send(&mut self, method: &str, params: &str) -> &mut Self {
        let line = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{params}}}"#);
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
        self
    }

    fn call(&mut self, tool: &str, arguments: impl std::fmt::Display) -> &mut Self {
        self.send("tools/call", &format!(r#"{{"name":"{tool}","arguments":{arguments}}}"#))
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line
    }

    fn reply(&mut self) -> Value {
        serde_json::from_str(&self.line()).unwrap()
    }

    fn text(&mut self) -> Value {
        self.reply()["result"]["content"][0]["text"].take()
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn the_journal_counts_a_fault_across_restarts() {
    let rig = Rig::new(&[]);
    let arguments = json!({ "key": "a b", "fault": "crash-after", "times": 1 });
    assert_eq!(Peer::initialized(&rig).call("charge", &arguments).line(), "");
    assert_eq!(Peer::initialized(&rig).call("charge", &arguments).text(), "charge a b");
    assert_eq!((rig.starts().len(), rig.runs("a b"), rig.runs("b")), (2, 2, 0));
}

#[test]
fn replies_have_the_exact_bytes_asked_for() {
    let rig = Rig::new(&[]);
    let mut peer = Peer::initialized(&rig);
    let arguments = r#"{"z": 1e999, "a":0.10, "s":"\u00e9"}"#;
    assert!(peer.call("echo", arguments).line().contains(arguments));
    assert_eq!(peer.call("read", json!({ "fault": "big=5000" })).line().len(), 5001);
}

#[test]
fn held_calls_overlap_until_they_are_released() {
    let rig = Rig::new(&[]);
    let mut peer = Peer::initialized(&rig);
    let held = json!({ "key": "held", "until": rig.path("go") });
    assert_eq!(peer.call("hold", held).call("read", "{}").text(), "read -");
    rig.release("go");
    assert_eq!(peer.text(), "hold held");
    assert_eq!(rig.peak(), 2);
}

#[test]
fn the_modern_era_insists_on_its_metadata() {
    let rig = Rig::new(&["--era", "modern", "--ttl-ms", "7"]);
    let mut peer = Peer::spawn(&rig);
    let params = json!({ "_meta": {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }})
    .to_string();
    assert_eq!(peer.send("initialize", "{}").reply()["error"]["code"], -32022);
    assert_eq!(peer.send("tools/list", "{}").reply()["error"]["code"], -32602);
    assert_eq!(peer.send("ping", &params).reply()["error"]["code"], -32601);
    assert_eq!(peer.send("tools/list", &params).reply()["result"]["ttlMs"], 7);
    assert_eq!(rig.details(Kind::Method), ["initialize", "tools/list", "ping", "tools/list"]);
}

#[test]
fn a_grandchild_runs_what_its_dead_parent_never_read() {
    let rig = Rig::new(&[]).with_held("grandchild-reads", "go").with_held("hold-start", "never");
    let mut peer = Peer::spawn(&rig);
    peer.call("charge", json!({ "key": "late" }));
    eventually("both processes run", || rig.survivors().len() == 2);
    rig.signal(rig.starts()[0], Signal::KILL);
    eventually("only the grandchild is left", || rig.survivors().len() == 1);
    assert_eq!(rig.runs("late"), 0);
    rig.release("go");
    eventually("the grandchild runs the call", || rig.runs("late") == 1);
}

#[test]
fn dropping_the_rig_ends_a_frozen_server() {
    let rig = Rig::new(&["--fault", "freeze-on-start"]);
    let mut peer = Peer::spawn(&rig);
    eventually("the server starts", || rig.survivors().len() == 1);
    drop(rig);
    eventually("the server ends", || peer.child.try_wait().unwrap().is_some());
}
