//! The side of a process that uses the daemon.

mod dial;
mod link;
mod session;
mod share_lsp;
mod share_mcp;

pub(super) use dial::{status, stop};
pub use session::Session;
