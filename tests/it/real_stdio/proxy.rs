//! The official clients through `steadfast proxy`, across a kill and an idle stop.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::git::{ISOLATION, git, holding_repo};
use super::installed;
use crate::cli::driver::Running;
use crate::support::eventually;

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/servers");

pub fn typescript() -> Command {
    let mut node = Command::new("node");
    node.arg(format!("{SCRIPTS}/host.cjs")).env("NODE_PATH", installed("node/node_modules"));
    node
}

pub fn python(mode: &str) -> Command {
    let mut python = Command::new(installed("python-2/bin/python"));
    python.arg(format!("{SCRIPTS}/host.py")).arg(mode);
    python
}

struct Host {
    process: Running,
    /// Holds the file `pid`, of the latest server.
    directory: TempDir,
}

impl Host {
    fn start(mut client: Command, era: &str, server: PathBuf, tool: &str) -> Self {
        let directory = TempDir::new().unwrap();
        client.args([env!("CARGO_BIN_EXE_steadfast"), "proxy", "--idle-timeout", "3s"]);
        client.args(["--era", era, "--", "sh", "-c", r#"echo $$ > pid; exec "$0""#]).arg(server);
        client.current_dir(&directory).envs(ISOLATION).stdin(Stdio::piped()).stdout(Stdio::piped());
        let process = Running::start(client);
        let listed = process.answer();
        assert!(listed["tools"].as_array().unwrap().contains(&tool.into()), "{listed}");
        Self { process, directory }
    }

    fn begin(&mut self, name: &str, arguments: Value) {
        self.process.send(json!({ "name": name, "arguments": arguments }));
    }

    fn server(&self) -> Pid {
        let pid = fs::read_to_string(self.directory.path().join("pid")).unwrap();
        Pid::from_raw(pid.trim().parse().unwrap()).unwrap()
    }

    /// Kills the server during the open call, and then lets the next one stop for being idle. The
    /// tool must give `text` after both.
    fn survive(mut self, tool: &str, arguments: Value, text: &str) {
        kill_process(self.server(), Signal::KILL).unwrap();
        let lost = self.process.answer();
        assert_eq!(lost["data"], json!({ "delivery": "unknown", "kind": "connection_lost" }));
        assert!(lost["error"].as_str().unwrap().contains("Do not repeat it blindly"), "{lost}");
        for _ in ["after the kill", "after the idle stop"] {
            let last = self.server();
            eventually("the server is gone", || test_kill_process(last).is_err());
            self.begin(tool, arguments.clone());
            let answer = self.process.answer();
            assert!(answer["text"].as_str().is_some_and(|it| it.contains(text)), "{answer}");
            assert_ne!(self.server(), last);
        }
        let last = self.server();
        self.process.finish().exits(0);
        eventually("the server is gone", || test_kill_process(last).is_err());
    }
}

/// The server lists its sampling tool only to a client that declares sampling.
fn on_everything(client: Command) {
    let server = installed("node/node_modules/.bin/mcp-server-everything");
    let mut host = Host::start(client, "auto", server, "trigger-sampling-request");
    host.begin("trigger-long-running-operation", json!({ "duration": 600, "steps": 3000 }));
    assert_eq!(host.process.answer(), json!({ "progress": true }));
    host.survive("trigger-sampling-request", json!({ "prompt": "quietly" }), "QUIETLY");
}

fn on_git(client: Command, era: &str) {
    let directory = holding_repo();
    let repo = directory.path();
    let mut host = Host::start(client, era, installed("git/bin/mcp-server-git"), "git_commit");
    host.begin("git_commit", json!({ "repo_path": repo, "message": "Pay" }));
    eventually("the hook runs", || repo.join(".git/held").exists());
    host.survive("git_log", json!({ "repo_path": repo }), "Pay");
    assert_eq!(git(repo, "log --format=%s"), "Pay\nBegin\n");
}

#[test]
#[ignore = "needs tests/servers/install"]
fn typescript_on_everything() {
    on_everything(typescript());
}

#[test]
#[ignore = "needs tests/servers/install"]
fn modern_python_on_everything() {
    on_everything(python("auto"));
}

#[test]
#[ignore = "needs tests/servers/install"]
fn typescript_on_modern_git() {
    on_git(typescript(), "modern");
}

#[test]
#[ignore = "needs tests/servers/install"]
fn modern_python_on_git() {
    on_git(python("auto"), "auto");
}

#[test]
#[ignore = "needs tests/servers/install"]
fn legacy_python_on_git() {
    on_git(python("legacy"), "auto");
}
