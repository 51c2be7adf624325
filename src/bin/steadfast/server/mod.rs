//! The MCP server that a command talks to: the options that describe it, and the client for it.

mod file;
mod inputs;
mod location;
mod options;
mod remote;
mod runner;
mod wait;

pub use inputs::Inputs;
pub use location::{Location, merged_usage, usage};
pub use options::Options;
pub use runner::{Runner, Servers};
