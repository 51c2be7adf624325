//! `steadfast session`

use clap::{Args, Subcommand};

use crate::daemon::session;
use crate::server::{self, Start};
use crate::status::Outcome;

const HELP: &str = "\
Examples:
  steadfast session start web -- npx @playwright/mcp
  steadfast call browser_navigate url=https://example.com --session web
  steadfast session stop web

If the server or the daemon is lost, calls exit 3 until `session restart`.";

/// Keep one stateful server in the daemon, to be reached with --session NAME from anywhere
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Session {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start a server, and wait until it runs
    #[command(override_usage = server::direct_usage("session start NAME"))]
    Start(Box<Start>),
    /// List the sessions; starts nothing
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Give a session a fresh server, which remembers nothing
    Restart {
        /// The session's name
        name: String,
    },
    /// Stop a session's server, and free its name; calls have 5 s to finish
    Stop {
        /// The session's name
        name: String,
    },
    /// Print the recent stderr and transitions of a session's server
    Log {
        /// The session's name
        name: String,
    },
}

impl Session {
    pub fn run(self) -> Outcome {
        match self.command {
            Command::Start(start) => session::start(&start),
            Command::List { json } => session::list(json),
            Command::Restart { name } => session::restart(&name),
            Command::Stop { name } => session::stop(&name),
            Command::Log { name } => session::log(&name),
        }
    }
}
