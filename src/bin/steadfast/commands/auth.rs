//! `steadfast auth`

use std::io::{self, BufRead, Read};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use clap::{Arg, Args, Subcommand};
use crossbeam_channel::{Receiver, bounded};
use serde_json::{Value, json};
use steadfast::oauth::{Login, OAuth, StoredLogin};
use steadfast::transport::Fault;
use steadfast::{ErrorKind, Http};

use crate::browser::open_browser;
use crate::print::{self, escape};
use crate::server::Location;
use crate::status::{Failure, Outcome, Status};
use crate::units;

const MAX_PASTED: u64 = 64 << 10;

const HELP: &str = "\
Examples:
  steadfast auth login --url https://mcp.example.com/mcp
  steadfast auth login --no-browser --config .mcp.json --server linear
  steadfast auth status";

/// Log in to a server that asks for OAuth, or out of it
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Auth {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Log in with a browser; later commands use and refresh the token
    #[command(mut_args(for_auth))]
    Login {
        /// Only print the address. If the browser is on another machine, paste where it ends up
        #[arg(long)]
        no_browser: bool,
        /// How long to wait for the browser
        #[arg(long, value_name = "DURATION", value_parser = units::duration, default_value = "10m")]
        timeout: Duration,
        #[command(flatten)]
        server: Location,
    },
    /// List the logins to one server, or to all; sends nothing
    #[command(mut_group("server", |group| group.required(false)))]
    #[command(mut_args(for_auth))]
    Status {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        server: Location,
    },
    /// Forget and revoke the logins to one server, or without --url or --server to all
    #[command(mut_group("server", |group| group.required(false)))]
    #[command(mut_args(for_auth))]
    Logout {
        #[command(flatten)]
        server: Location,
    },
}

fn for_auth(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "config" => flag
            .help("The config file that has the server [default with --server: $STEADFAST_CONFIG]"),
        "server_name" => flag.help("The server's name in that file"),
        _ => flag,
    }
}

impl Auth {
    pub fn run(self) -> Outcome {
        match self.command {
            Command::Login { no_browser, timeout, server } => {
                let server = server.http()?.ok_or_else(|| Failure::usage("no server is named"))?;
                log_in(&server.login().map_err(failed)?, !no_browser, timeout)?;
                print::message("you are logged in");
            }
            Command::Status { json, server } => return status(server.http()?, json),
            Command::Logout { server } => {
                let count =
                    server.http()?.map_or_else(|| OAuth::new().logout_all(), |it| it.logout());
                let count = count.map_err(failed)?;
                print::result(&format!(
                    "removed {count} login{}\n",
                    if count == 1 { "" } else { "s" }
                ))?;
            }
        }
        Ok(Status::Success)
    }
}

fn failed(fault: Fault) -> Failure {
    match fault.kind() {
        ErrorKind::InvalidInput => Failure::usage(fault.to_string()),
        _ => Failure::new(Status::Failed, fault.to_string()),
    }
}

fn log_in(login: &Login, opens_browser: bool, timeout: Duration) -> Result<(), Failure> {
    let is_open = opens_browser && open_browser(login.url()).is_ok();
    print::message(match is_open {
        true => "if no browser has opened, open this address in one",
        false => "open this address in a browser",
    });
    print::message("if that is on another machine, paste here the address at which it ends up");
    print::result(&format!("{}\n", login.url()))?;
    let (pasted, began) = (pasted_lines(), Instant::now());
    loop {
        let outcome = match pasted.try_recv() {
            Ok(line) => login.finish(&line),
            Err(_) => login.wait(Duration::from_millis(50)),
        };
        match outcome {
            Err(fault) if fault.kind() == ErrorKind::Timeout && began.elapsed() < timeout => {}
            Err(fault) if fault.kind() == ErrorKind::InvalidInput => {
                print::message(&fault.to_string())
            }
            outcome => return outcome.map_err(failed),
        }
    }
}

/// The thread ends with the process, since a read of stdin cannot be interrupted.
fn pasted_lines() -> Receiver<String> {
    let (sender, lines) = bounded(0);
    _ = thread::Builder::new().name("stdin".into()).spawn(move || {
        let all = io::stdin().lock().take(MAX_PASTED).lines().map_while(Result::ok);
        all.filter(|line| !line.trim().is_empty()).try_for_each(|line| sender.send(line))
    });
    lines
}

/// With a server, the exit code says whether a call would have a token.
fn status(server: Option<Http>, as_json: bool) -> Outcome {
    let logins =
        server.as_ref().map_or_else(|| OAuth::new().all_logins(), Http::logins).map_err(failed)?;
    let line = |login: &StoredLogin| {
        let state = if is_usable(login) { "logged in" } else { "expired" };
        let StoredLogin { server, issuer, scopes, .. } = login;
        escape::inline(format!("{server}  {state}  {issuer}  {}", scopes.join(" ")).trim_end())
            + "\n"
    };
    print::result(&match as_json {
        true => format!("{}\n", Value::from_iter(logins.iter().map(describe))),
        false if logins.is_empty() => "not logged in\n".to_owned(),
        false => logins.iter().map(line).collect(),
    })?;
    Ok(if server.is_none() || logins.iter().any(is_usable) {
        Status::Success
    } else {
        Status::Failed
    })
}

fn is_usable(login: &StoredLogin) -> bool {
    login.can_refresh || login.expires_at.is_none_or(|end| SystemTime::now() < end)
}

fn describe(login: &StoredLogin) -> Value {
    json!({
        "server": login.server, "issuer": login.issuer, "scopes": login.scopes,
        "expires_at": login.expires_at.map(units::time), "can_refresh": login.can_refresh,
        "logged_in": is_usable(login),
    })
}
