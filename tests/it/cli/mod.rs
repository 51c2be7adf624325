//! The `steadfast` command, run as a process.

mod batch;
mod call;
mod driver;
mod options;
mod terminal;
mod tools;
