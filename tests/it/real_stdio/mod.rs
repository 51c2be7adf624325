//! Real MCP servers on stdio, as `tests/servers/install` pins them.

mod features;
mod git;
mod node;
mod old_python;

use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, kill_process};
use steadfast::mcp;

pub fn installed(path: &str) -> PathBuf {
    let default = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/servers");
    let path = std::env::var_os("STEADFAST_SERVERS").map_or(default, PathBuf::from).join(path);
    assert!(path.exists(), "{} is missing: run tests/servers/install", path.display());
    std::path::absolute(path).unwrap()
}

/// Kills the client's own child, and nothing else in its group.
fn kill(client: &mcp::Client) {
    kill_process(Pid::from_raw(client.pid().unwrap() as i32).unwrap(), Signal::KILL).unwrap();
}

/// Whether a process that is no zombie has this text in its command line.
pub fn is_running(text: &str) -> bool {
    let listing = std::process::Command::new("ps").args(["-A", "-ww", "-o", "args="]).output();
    String::from_utf8_lossy(&listing.unwrap().stdout).contains(text)
}
