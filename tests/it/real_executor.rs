//! The real executor, as `tests/servers/install-executor` pins it.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::time::Duration;

use rustix::process::{Pid, Signal, getpgid, kill_process_group};
use serde_json::{Value, json};
use steadfast::Delivery::{NotSent, Unknown};
use steadfast::ErrorKind::{ConnectionLost, StartFailed};
use steadfast::{CallOptions, Executor, Process, State, mcp};
use tempfile::TempDir;

use crate::executor::assert_carries_content_length;
use crate::library::{Bench, failure, process};
use crate::real_stdio::is_running;
use crate::support::{PATIENCE, Rig, eventually, installed};

/// The executor's directory and home. Each executor notes its pid there.
struct Sandbox(TempDir);

impl Sandbox {
    fn new() -> Self {
        let sandbox = Self(TempDir::new().unwrap());
        fs::create_dir(sandbox.path("codex")).unwrap();
        sandbox
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    fn executor(&self) -> Process {
        self.executor_in(r#"echo $$ >pid; exec "$0" exec-server --listen stdio"#)
    }

    fn executor_in(&self, script: &str) -> Process {
        Process::new("sh")
            .args(["-c", script])
            .arg(installed("executor/node_modules/.bin/codex"))
            .current_dir(self.0.path())
            .clean_env()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .envs([("HOME", self.path("")), ("CODEX_HOME", self.path("codex"))])
            .env("DATABASE_URL", "for the executor alone")
    }

    fn client(&self, server: Process) -> mcp::Builder {
        mcp::Client::builder(Executor::new(self.executor(), server)).timeout(PATIENCE)
    }

    fn bench(&self, flags: &[&str]) -> Bench {
        let rig = Rig::new(flags);
        Bench::through(Executor::new(self.executor(), process(&rig)), rig, |builder| builder)
    }

    /// The real filesystem server, which has this sandbox's `files` in its command line.
    fn filesystem(&self) -> mcp::Builder {
        fs::create_dir(self.path("files")).unwrap();
        let server = Process::new("sh")
            .args(["-c", r#"echo $$ >server-pid; exec "$0" "$1""#])
            .args([installed("node/node_modules/.bin/mcp-server-filesystem"), self.path("files")]);
        self.client(server)
    }

    fn assert_writes(&self, client: &mcp::Client, content: &str) {
        let path = self.path("files/note");
        client.call_tool("write_file", json!({ "path": path, "content": content })).unwrap();
        assert!(fs::read_to_string(path).unwrap() == content);
    }

    fn serves_files(&self) -> bool {
        is_running(self.path("files").to_str().unwrap())
    }

    fn pid(&self, file: &str) -> Pid {
        Pid::from_raw(fs::read_to_string(self.path(file)).unwrap().trim().parse().unwrap()).unwrap()
    }

    /// The executor is a launcher and its child, so this takes the whole group.
    fn kill(&self, pid_file: &str) {
        let group = getpgid(Some(self.pid(pid_file))).unwrap();
        // Ours has the id 0 if it began outside our PID namespace, and `rustix` panics at that.
        assert_ne!(group.as_raw_pid(), nix::unistd::getpgrp().as_raw());
        kill_process_group(group, Signal::KILL).unwrap();
    }
}

#[test]
#[ignore = "needs tests/servers/install-executor"]
fn a_real_server_comes_back_after_a_kill_of_it_or_of_the_executor() {
    let sandbox = Sandbox::new();
    let client = sandbox.filesystem().build();
    sandbox.assert_writes(&client, "first");
    for (faults, victim) in [(1, "server-pid"), (2, "pid")] {
        let old = sandbox.pid("server-pid");
        sandbox.kill(victim);
        eventually("the loss is noticed", || client.counters().faults == faults);
        sandbox.assert_writes(&client, victim);
        assert_ne!(sandbox.pid("server-pid"), old);
    }
    assert!(sandbox.serves_files());
    client.shutdown();
    eventually("no server is left", || !sandbox.serves_files());
    assert_eq!(client.counters().starts, 3);
}

#[test]
#[ignore = "needs tests/servers/install-executor"]
fn an_idle_stop_ends_the_server_and_the_executor() {
    let sandbox = Sandbox::new();
    let client = sandbox.filesystem().idle_timeout(Duration::from_millis(100)).build();
    for (stops, content) in [(1, "before"), (2, "after")] {
        sandbox.assert_writes(&client, content);
        eventually("it has stopped", || client.state() == State::Idle);
        assert!(!sandbox.serves_files());
        assert!(getpgid(Some(sandbox.pid("pid"))).is_err());
        assert_eq!((client.counters().idle_stops, client.counters().faults), (stops, 0));
    }
}

#[test]
#[ignore = "needs tests/servers/install-executor"]
fn messages_larger_than_the_executor_retains_pass_both_ways() {
    let sandbox = Sandbox::new();
    let client = sandbox.filesystem().build();
    let content: String = (0..400_000).map(|line| format!("{line}\n")).collect();
    sandbox.assert_writes(&client, &content);
    let read = client.call_tool("read_text_file", json!({ "path": sandbox.path("files/note") }));
    assert!(read.unwrap().text() == content);
    assert_eq!(client.epoch(), 1);
}

#[test]
#[ignore = "needs tests/servers/install-executor"]
fn gaps_are_filled_from_what_the_executor_retains() {
    const LOSSY: &str = r#""$0" exec-server --listen stdio | tee all |
        grep --line-buffered -v 'process/output.*"seq":[0-9]*[37],'"#;
    let (sandbox, rig) = (Sandbox::new(), Rig::new(&[]));
    let transport = Executor::new(sandbox.executor_in(LOSSY), process(&rig));
    let bench = Bench::through(transport, rig, |builder| builder);
    let arguments = json!({ "key": "pay", "numbers": (0..40_000).collect::<Vec<_>>() });
    let echoed = bench.client.call_tool("echo", &arguments).unwrap();
    assert!(echoed.structured::<Value>().unwrap() == arguments);
    assert_eq!((bench.client.epoch(), bench.rig.runs("pay")), (1, 1));
    bench.client.shutdown();
    assert!(fs::read_to_string(sandbox.path("all")).unwrap().contains(r#""chunks":[{"#));
}

#[test]
#[ignore = "needs tests/servers/install-executor"]
fn a_kill_during_a_call_is_unknown_and_replays_only_what_is_idempotent() {
    for kill_executor in [false, true] {
        let sandbox = Sandbox::new();
        let bench = sandbox.bench(&[]);
        let pay = bench.begin("hold", "pay", CallOptions::new());
        let look = bench.begin("hold", "look", CallOptions::new().idempotent(true));
        if kill_executor {
            sandbox.kill("pid");
        } else {
            bench.signal(Signal::KILL);
        }
        let who = if kill_executor { "the executor" } else { "the server exited" };
        let status = failure(pay.join().unwrap(), Unknown, ConnectionLost, &[who]).exit_status();
        let expected = if kill_executor { (None, Some(9)) } else { (Some(137), None) };
        assert_eq!(status.map(|status| (status.code(), status.signal())), Some(expected));
        bench.await_runs("look", 2);
        bench.rig.release("look");
        look.join().unwrap().unwrap();
        assert_eq!(bench.rig.runs("pay"), 1);
        eventually("no orphan is left", || bench.rig.survivors() == bench.rig.starts()[1..]);
    }
}

#[test]
#[ignore = "needs tests/servers/install-executor"]
fn a_crash_reports_status_and_stderr_and_leaves_no_grandchild() {
    let sandbox = Sandbox::new();
    let bench = sandbox.bench(&["--fault", "grandchild", "--fault", "ignore-shutdown"]);
    let outcome = bench.faulty("charge", "pay", "crash-after");
    let error = failure(outcome, Unknown, ConnectionLost, &["fault server:"]);
    assert_eq!(error.exit_status().unwrap().code(), Some(3));
    bench.assert_serves("next");
    bench.client.shutdown();
    eventually("nothing is left", || bench.rig.survivors().is_empty());
}

#[test]
#[ignore = "needs tests/servers/install-executor"]
fn the_server_gets_its_own_variables_and_the_executors_basics() {
    let (sandbox, rig) = (Sandbox::new(), Rig::new(&[]));
    let surroundings = |server: Process| {
        let client = sandbox.client(server.args(rig.args()).env("OWN", "a b")).build();
        let seen: Value = client.call_tool("env", json!({})).unwrap().structured().unwrap();
        let names: Vec<_> = seen["env"].as_object().unwrap().keys().cloned().collect();
        (names.join(" "), PathBuf::from(seen["cwd"].as_str().unwrap()))
    };
    let (by_path, by_name) = (Process::new(rig.program()), Process::new("env").arg(rig.program()));
    let odd = "a b#é%20?";
    fs::create_dir(sandbox.path(odd)).unwrap();
    assert_eq!(surroundings(by_name.clone()), ("HOME OWN PATH".into(), sandbox.path("")));
    let clean = by_name.clean_env().current_dir(odd);
    assert_eq!(surroundings(clean), ("OWN PATH".into(), sandbox.path(odd)));
    let clean = by_path.clean_env().current_dir(sandbox.path(odd));
    assert_eq!(surroundings(clean), ("OWN".into(), sandbox.path(odd)));
}

#[test]
#[ignore = "needs tests/servers/install-executor"]
fn a_missing_server_fails_at_once() {
    let sandbox = Sandbox::new();
    let client = sandbox.client(Process::new("no-such-server")).build();
    failure(client.list_tools(), NotSent, StartFailed, &["\"no-such-server\"", "No such file"]);
    assert_eq!(client.counters().resends, 0);
}

#[test]
#[ignore = "needs tests/servers/install-executor"]
fn content_length_frames_pass() {
    let sandbox = Sandbox::new();
    assert_carries_content_length(sandbox.executor());
}
