//! What tests share: a [`Rig`] around the fault server, and [`eventually`].
//!
//! `examples/fault_server/server/mod.rs` describes the server's flags, tools and faults.

mod binary;
#[path = "../../../examples/fault_server/server/journal.rs"]
mod journal;
#[cfg(feature = "http")]
mod port;
mod rig;

use std::thread;
use std::time::{Duration, Instant};

pub use journal::Kind;
#[cfg(feature = "http")]
pub use port::Port;
pub use rig::Rig;

/// How long a test waits for something that must happen. Only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Waits until `condition` holds, and panics with `what` if it never does.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "waited {PATIENCE:?} in vain until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// Where `tests/servers/install` put a file.
#[cfg(feature = "mcp")]
pub fn installed(path: &str) -> std::path::PathBuf {
    use std::path::{Path, PathBuf};

    let default = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/servers");
    let path = std::env::var_os("STEADFAST_SERVERS").map_or(default, PathBuf::from).join(path);
    assert!(path.exists(), "{} is missing: run tests/servers/install", path.display());
    std::path::absolute(path).unwrap()
}

#[cfg(feature = "proxy")]
pub fn json_lines(text: &str) -> Vec<serde_json::Value> {
    text.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}
