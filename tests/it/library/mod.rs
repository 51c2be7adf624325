//! The library through its public API, one file per topic.
//!
//! A short timeout is used only where it is certain to expire, so no test needs a fast machine.

mod api;
mod bad_input;
mod bench;
mod callbacks;
mod calls;
mod cancel;
mod custom;
mod extremes;
mod guard;
mod handle;
mod handshake;
mod health;
#[cfg(target_os = "linux")]
mod host;
mod idle;
mod late;
mod observe;
mod oddities;
mod process;
#[cfg(target_os = "linux")]
mod proof;
mod recovery;
pub mod reexec;
mod replay;
mod scripted;
mod shutdown;
mod sockets;
mod start;
mod tools;

#[cfg(feature = "executor")]
pub use bench::{Bench, process};
pub use bench::{failure, time_out};
