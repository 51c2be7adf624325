//! Chooses a server for a file, and keeps it in step with the files on disk.

mod answers;
mod call;
mod config;
mod context;
pub(super) mod decisions;
mod definition;
mod disk;
mod files;
mod locate;
#[cfg_attr(unix, path = "os/unix.rs")]
#[cfg_attr(windows, path = "os/windows.rs")]
pub(super) mod os;
mod pool;
mod pooled;
mod python;
mod readiness;
mod repository;
mod requests;
mod sync;
mod tracked;
mod view;

pub(crate) use call::{ToolCall, first_few};
pub(crate) use context::Launch;
pub use decisions::Decision;
pub(crate) use definition::Definition;
pub(crate) use disk::Snapshot;
pub(crate) use files::{holds, read_bytes, read_text, stage};
pub(crate) use locate::location;
pub use locate::{Body, Location};
pub use pool::{Builder, Pool};
pub(crate) use pool::{Route, Target};
pub(crate) use pooled::PooledServer;
pub(crate) use requests::{Role, or_nothing};
pub(crate) use sync::{KEPT_OPEN, MAX_OPENED, MAX_ROUNDS, REACTION_TIME};
pub(crate) use view::MAX_SHOWN;
#[cfg(all(unix, feature = "daemon"))]
pub(crate) use {context::Context, pool::RemoteTools};
