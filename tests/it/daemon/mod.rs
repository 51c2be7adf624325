//! The daemon, as real processes. Each test has a [`Home`], and so a daemon, of its own.

mod code_tools;
mod delivery;
mod guards;
#[cfg(target_os = "linux")]
mod inheritance;
mod life;
#[cfg(target_os = "linux")]
mod real_sandbox;
mod routing;
mod sessions;
mod settling;
mod sharing;
mod versions;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use steadfast::daemon::{Daemon, Status};
use steadfast::{Delivery, Error, ErrorKind, Process, mcp};
use tempfile::TempDir;

use crate::cli::driver::{self, Running};
use crate::support::{PATIENCE, Rig, eventually};

const STEADFAST: &str = env!("CARGO_BIN_EXE_steadfast");

/// Dropping it stops its daemon.
pub struct Home {
    dir: PathBuf,
    _temporary: TempDir,
}

impl Home {
    pub fn new() -> Self {
        Self::named("home")
    }

    fn named(name: &str) -> Self {
        let temporary = TempDir::new().unwrap();
        Self { dir: temporary.path().join(name), _temporary: temporary }
    }

    pub fn daemon(&self) -> Daemon {
        Daemon::new(STEADFAST).directory(&self.dir)
    }

    fn file(&self, extension: &str) -> PathBuf {
        self.dir.join(format!("daemon/v1.{extension}"))
    }

    fn log(&self) -> String {
        fs::read_to_string(self.file("log")).unwrap_or_default()
    }

    fn daemons_started(&self) -> usize {
        self.log().matches("] started").count()
    }

    pub fn status(&self) -> Status {
        self.daemon().status().unwrap().expect("a daemon runs")
    }

    pub fn steadfast(&self, args: &[&str]) -> Command {
        let mut command = driver::steadfast(args);
        command.env("STEADFAST_DIR", &self.dir);
        command
    }

    /// The command with the rig's server, shared.
    fn on(&self, rig: &Rig, args: &[&str]) -> Command {
        let mut command = self.steadfast(args);
        command.args(["--shared", "--"]).arg(rig.program()).args(rig.args());
        command
    }

    fn client(&self, rig: &Rig) -> mcp::Client {
        direct(rig).daemon(self.daemon()).build()
    }

    fn run_daemon(&self, args: &[&str]) -> Running {
        let running = Running::start(self.steadfast(&[&["daemon", "run"], args].concat()));
        eventually("the daemon has started", || self.daemons_started() > 0);
        running
    }

    fn kill_daemon(&self) {
        let pid = self.status().pid;
        signal(pid, Signal::KILL);
        eventually("the daemon is dead", || !is_alive(pid));
    }

    fn freeze_daemon(&self) -> Frozen {
        let frozen = Frozen(self.status().pid);
        signal(frozen.0, Signal::STOP);
        eventually("the daemon is frozen", || ps(frozen.0, "stat").starts_with('T'));
        frozen
    }
}

impl Drop for Home {
    /// One that this cannot reach exits once its socket has gone with the directory.
    fn drop(&mut self) {
        _ = self.daemon().stop();
    }
}

struct Frozen(u32);

impl Drop for Frozen {
    fn drop(&mut self) {
        signal(self.0, Signal::CONT);
    }
}

fn signal(pid: u32, signal: Signal) {
    _ = kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
}

fn ps(pid: u32, column: &str) -> String {
    let args = ["-o", &format!("{column}="), "-p", &pid.to_string()];
    String::from_utf8(Command::new("ps").args(args).output().unwrap().stdout).unwrap().trim().into()
}

fn is_alive(pid: u32) -> bool {
    ps(pid, "stat").starts_with(|state| state != 'Z')
}

fn direct(rig: &Rig) -> mcp::Builder {
    mcp::Client::builder(Process::new(rig.program()).args(rig.args())).timeout(PATIENCE)
}

/// A server whose calls say what it does.
const PUPPET: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/daemon/server.py");

fn puppet() -> mcp::Builder {
    mcp::Client::builder(Process::new("python3").arg(PUPPET)).timeout(PATIENCE)
}

/// A `proxy` whose legacy host has been greeted.
fn greeted(proxy: Command, version: &str) -> Running {
    let mut proxy = Running::start(proxy);
    let hello = json!({ "protocolVersion": version, "capabilities": {} });
    proxy.send(json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello }));
    assert_eq!(proxy.answer()["result"]["protocolVersion"], version);
    proxy.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
    proxy
}

fn tool_call(name: &str, arguments: Value) -> Value {
    let params = json!({ "name": name, "arguments": arguments });
    json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": params })
}

fn key(key: &str) -> Value {
    json!({ "key": key })
}

#[track_caller]
fn verdict<T: std::fmt::Debug>(outcome: Result<T, Error>) -> (ErrorKind, Delivery) {
    let error = outcome.unwrap_err();
    (error.kind(), error.delivery())
}

/// Any sign of a crash may be seen first.
fn text(error: &Error) -> String {
    let broken = "cannot write to the server: Broken pipe (os error 32)";
    error.to_string().replace("closed its output", "exited").replace(broken, "the server exited")
}
