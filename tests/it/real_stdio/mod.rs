//! Real MCP servers on stdio, as `tests/servers/install` pins them.

mod features;
mod git;
#[cfg(feature = "cli")]
mod merged;
mod node;
mod old_python;
#[cfg(feature = "cli")]
mod proxy;

use rustix::process::{Pid, Signal, kill_process};
use steadfast::mcp;

use crate::support::installed;

/// Kills the client's own child, and nothing else in its group.
fn kill(client: &mcp::Client) {
    kill_process(Pid::from_raw(client.pid().unwrap() as i32).unwrap(), Signal::KILL).unwrap();
}

/// Whether a process that is no zombie has this text in its command line.
pub fn is_running(text: &str) -> bool {
    let listing = std::process::Command::new("ps").args(["-A", "-ww", "-o", "args="]).output();
    String::from_utf8_lossy(&listing.unwrap().stdout).contains(text)
}
