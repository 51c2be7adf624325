//! Chooses a server for a file, and keeps it in step with the files on disk.

mod call;
mod config;
mod context;
pub(super) mod decisions;
mod definition;
mod disk;
mod files;
mod locate;
mod open_sources;
#[cfg_attr(unix, path = "os/unix.rs")]
#[cfg_attr(windows, path = "os/windows.rs")]
pub(super) mod os;
mod pool;
mod pooled;
mod readiness;
mod requests;
mod sync;

pub(crate) use call::ToolCall;
pub use decisions::Decision;
pub(crate) use definition::Definition;
pub(crate) use disk::Snapshot;
pub(crate) use files::{read_bytes, read_text, stage};
pub use locate::Location;
pub(crate) use locate::location;
pub use pool::{Builder, Pool};
pub(crate) use pool::{Route, Target};
pub(crate) use pooled::PooledServer;
pub(crate) use requests::Role;
pub(crate) use sync::{KEPT_OPEN, MAX_ROUNDS, REACTION_TIME};
#[cfg(all(unix, feature = "daemon"))]
pub(crate) use {context::Context, pool::RemoteTools};
