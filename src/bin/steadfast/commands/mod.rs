//! The commands. Each has its arguments, its help and its `run` in a module of its own.

mod advice;
mod auth;
mod batch;
mod call;
mod completions;
mod daemon;
mod info;
mod journal;
mod lsp;
mod prompt;
mod prompts;
mod proxy;
mod read;
mod resources;
mod servers;
mod session;
mod tools;

use clap::Subcommand;

use crate::status::Outcome;

#[derive(Subcommand)]
pub enum Command {
    Tools(tools::Tools),
    Call(call::Call),
    Batch(batch::Batch),
    Info(info::Info),
    Session(session::Session),
    Journal(journal::Journal),
    Auth(auth::Auth),
    Proxy(proxy::Proxy),
    Resources(resources::Resources),
    Read(read::Read),
    Prompts(prompts::Prompts),
    Prompt(prompt::Prompt),
    Servers(servers::Servers),
    Lsp(lsp::Lsp),
    Daemon(daemon::Daemon),
    Completions(completions::Completions),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Tools(command) => command.run(),
            Self::Call(command) => command.run(),
            Self::Batch(command) => command.run(),
            Self::Info(command) => command.run(),
            Self::Session(command) => command.run(),
            Self::Journal(command) => command.run(),
            Self::Auth(command) => command.run(),
            Self::Proxy(command) => command.run(),
            Self::Resources(command) => command.run(),
            Self::Read(command) => command.run(),
            Self::Prompts(command) => command.run(),
            Self::Prompt(command) => command.run(),
            Self::Servers(command) => command.run(),
            Self::Lsp(command) => command.run(),
            Self::Daemon(command) => command.run(),
            Self::Completions(command) => command.run(),
        }
    }
}
