//! The `steadfast` command, run as a process.

mod batch;
mod call;
mod config;
mod driver;
mod executor;
mod http;
mod options;
mod prompts;
mod resources;
mod terminal;
mod tools;
