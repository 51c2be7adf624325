//! `steadfast daemon`

use std::time::Duration;

use clap::{Args, Subcommand};

use crate::daemon;
use crate::status::Outcome;
use crate::units::{Period, period};

const HELP: &str = "\
The daemon starts by itself for `steadfast lsp` and for --shared, and exits when it is unused.
STEADFAST_DIR says where its socket, lock and log are.";

/// Look at or stop the daemon that shares servers between commands
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Daemon {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the daemon's servers; starts nothing
    Status {
        /// Print JSON, whose pid is null if no daemon runs
        #[arg(long)]
        json: bool,
    },
    /// Stop the daemon and its servers, and wait for that; calls have 5 s to finish
    Stop,
    /// Run the daemon in the foreground
    Run {
        /// Exit after this long with no connection and no server
        #[arg(long, value_name = "DURATION|off", value_parser = period, default_value = "30m")]
        idle_timeout: Period,
        /// Used by a client, which passes the lock as stdin. A client of another version is refused
        #[arg(long, hide = true, value_name = "PROTOCOL_VERSION", value_parser = ["v1"])]
        detach: Option<String>,
    },
}

impl Daemon {
    pub fn run(self) -> Outcome {
        match self.command {
            Command::Status { json } => daemon::status(json),
            Command::Stop => daemon::stop(),
            Command::Run { idle_timeout, detach } => {
                daemon::run(idle_timeout.0.unwrap_or(Duration::MAX), detach.is_some())
            }
        }
    }
}
