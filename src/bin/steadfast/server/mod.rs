//! The MCP server that a command talks to: the options that describe it, and the client for it.

mod discovery;
mod file;
mod inputs;
mod location;
mod options;
mod remote;
mod runner;
mod start;
mod wait;
mod watchers;

pub use discovery::config_files;
pub use inputs::Inputs;
pub use location::{Location, default_config, direct_usage, merged_usage, usage};
pub use options::Options;
pub use runner::{Runner, Servers};
pub use start::Start;
