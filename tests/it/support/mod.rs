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
