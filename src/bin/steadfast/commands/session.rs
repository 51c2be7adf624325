//! `steadfast session`

use clap::{Arg, Args, Parser, Subcommand};

use crate::daemon::session;
use crate::server::{self, Options};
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

#[derive(Parser)]
#[command(mut_args(for_start))]
pub struct Start {
    /// What --session will know it by
    pub name: String,

    #[command(flatten)]
    pub server: Options,
}

/// The options for calls are each later command's own.
fn for_start(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "idempotent"
        | "idempotency_argument"
        | "trust_hints"
        | "tasks"
        | "meta"
        | "extend_on_progress"
        | "events"
        | "trace"
        | "session" => flag.hide(true),
        "shared" | "json" => flag.hide(true),
        "timeout" => flag.help("The time for each call that is given no other [default: 3m]"),
        "idle_timeout" => flag.help(
            "End the server, and lose its state, after this long without a call [default: off]",
        ),
        "max_in_flight" => flag.help("The most calls that the server gets at once [default: 1]"),
        _ => flag,
    }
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
