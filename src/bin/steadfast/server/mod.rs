//! The MCP server that a command talks to: the options that describe it, and the client for it.

mod location;
mod options;
mod session;
mod wait;

pub use location::usage;
pub use options::Options;
pub use session::Session;
