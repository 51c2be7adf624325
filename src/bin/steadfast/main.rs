//! The `steadfast` command: argument parsing and printing over the public library.
//!
//! Each command is a module of [`commands`]. One that talks to an MCP server takes
//! [`server::Options`], runs in a [`server::Runner`], and ends with a [`status::Status`].

mod arguments;
mod browser;
mod commands;
#[cfg_attr(unix, path = "daemon/unix.rs")]
#[cfg_attr(not(unix), path = "daemon/absent.rs")]
mod daemon;
mod interrupt;
mod json;
#[cfg_attr(unix, path = "platform/unix.rs")]
#[cfg_attr(windows, path = "platform/windows.rs")]
mod platform;
mod print;
mod questions;
mod save;
mod schema;
mod secrets;
mod server;
mod status;
mod units;
mod unused;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

const EXAMPLES: &str = "\
Examples:
  steadfast tools -- mcp-server-git
  steadfast call git_log repo_path=. max_count:=3 -- mcp-server-git
  steadfast batch --jobs 4 --idempotent git_log -- mcp-server-git < calls.jsonl
  steadfast resources --url https://mcp.example.com/mcp --header 'X-Tenant: acme'
  steadfast tools --config .mcp.json
  steadfast session start web -- playwright-mcp && steadfast call browser_snapshot --session web
  steadfast lsp references src/main.rs:10:5";

/// Calls MCP and language servers, keeps them alive, and never runs a mutating call twice
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = format!("{EXAMPLES}\n\n{}", status::HELP))]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn command_line() -> clap::Command {
    unused::hide(Cli::command())
}

fn parse() -> Result<Cli, clap::Error> {
    let mut command = command_line();
    let mut given = command.try_get_matches_from_mut(std::env::args_os())?;
    unused::refuse(&mut command, &given)?;
    Cli::from_arg_matches_mut(&mut given)
}

fn main() -> ExitCode {
    let cli = parse().unwrap_or_else(|error| secrets::hide(error).exit());
    let status = cli.command.run().unwrap_or_else(|failure| failure.report());
    print::verdict(status);
    print::stderr::finish();
    status.into()
}
