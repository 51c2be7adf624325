//! The MCP server that a command talks to: the options that describe it, and the client for it.

mod options;
mod session;
mod wait;

pub use options::{Options, usage};
pub use session::Session;
