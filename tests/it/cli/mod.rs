//! The `steadfast` command, run as a process.

mod batch;
mod call;
mod completions;
mod config;
pub mod driver;
mod everyday;
mod executor;
mod http;
mod load;
mod options;
mod prompts;
mod proxy;
mod resources;
mod terminal;
mod tools;
