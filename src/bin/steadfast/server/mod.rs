//! The MCP server that a command talks to: the options that describe it, and the client for it.

mod file;
mod location;
mod options;
mod session;
mod toolbox;
mod wait;

pub use location::{merged_usage, usage};
pub use options::Options;
pub use session::Session;
pub use toolbox::Toolbox;
