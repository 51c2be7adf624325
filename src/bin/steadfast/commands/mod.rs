//! The commands. Each has its arguments, its help and its `run` in a module of its own.

mod batch;
mod call;
mod tools;

use clap::Subcommand;

use crate::status::Outcome;

#[derive(Subcommand)]
pub enum Command {
    Tools(tools::Tools),
    Call(call::Call),
    Batch(batch::Batch),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Tools(command) => command.run(),
            Self::Call(command) => command.run(),
            Self::Batch(command) => command.run(),
        }
    }
}
