//! Where the server is: a program, a URL or a file.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Arg, ArgGroup, Args};
use steadfast::{Executor, Http, Process, mcp};

use super::inputs::read_secret;
use super::remote::Remote;
use super::{Inputs, file};
use crate::daemon;
use crate::status::Failure;

pub(super) const HEADING: &str = "Server";

/// The file that stands in for `--config`.
pub fn default_config() -> Option<PathBuf> {
    env::var_os("STEADFAST_CONFIG").filter(|path| !path.is_empty()).map(Into::into)
}

/// The usage lines of a command that starts a server.
pub fn direct_usage(command: &str) -> String {
    let start = format!("steadfast {command} [OPTIONS]");
    let places = ["-- COMMAND [ARG]...", "--url URL", "--config FILE --server NAME"];
    places.map(|place| format!("{start} {place}")).join("\n       ")
}

/// The usage lines of a command that takes a [`Location`].
pub fn usage(command: &str) -> String {
    format!("{}\n       steadfast {command} [OPTIONS] --session NAME", direct_usage(command))
}

/// The usage lines of a command that can also use all servers of a file.
pub fn merged_usage(command: &str) -> String {
    usage(command).replace("--server NAME", "[--server NAME]")
}

#[derive(Args)]
#[command(group = ArgGroup::new("server").required(default_config().is_none()))]
#[command(mut_args(for_config))]
pub struct Location {
    /// Use the server at this http or https URL
    #[arg(long, group = "server", help_heading = HEADING)]
    url: Option<String>,

    /// Start the server's program through this executor, such as 'codex exec-server --listen stdio'
    #[arg(long, value_name = "'COMMAND'", conflicts_with_all = ["url", "config", "session"], requires = "command", help_heading = HEADING)]
    executor: Option<String>,

    /// Start it through the executor at this ws or wss URL
    #[arg(long, value_name = "URL", conflicts_with_all = ["executor", "url", "config", "session"], requires = "command", help_heading = HEADING)]
    executor_url: Option<String>,

    /// The file with that executor's bearer token
    #[arg(long, value_name = "FILE", requires = "executor_url", help_heading = HEADING)]
    executor_token_file: Option<PathBuf>,

    /// Use the servers in the config file of an MCP host, such as Claude Code, Cursor or VS Code
    /// [default: $STEADFAST_CONFIG]
    #[arg(long, group = "server", value_name = "FILE", help_heading = HEADING)]
    config: Option<PathBuf>,

    /// Use only this server of the file. Without it, tools, call, batch and proxy use all, as SERVER__TOOL
    #[arg(long = "server", value_name = "NAME", conflicts_with_all = ["command", "url", "session"], help_heading = HEADING)]
    server_name: Option<String>,

    /// Use the server that `steadfast session start` has given this name
    #[arg(long, group = "server", value_name = "NAME", help_heading = HEADING)]
    pub(super) session: Option<String>,

    #[command(flatten)]
    pub(super) inputs: Inputs,

    #[command(flatten)]
    remote: Remote,

    /// After --, the server's program and its arguments
    #[arg(last = true, group = "server", value_name = "COMMAND")]
    command: Vec<OsString>,
}

fn for_config(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "input" | "input_file" => {
            flag.conflicts_with_all(["command", "url", "session"]).help_heading(HEADING)
        }
        _ => flag,
    }
}

impl Location {
    /// The default file, if it takes the place of a server that was not named.
    pub(super) fn implied_config(&self) -> Option<PathBuf> {
        let is_named = self.config.is_some()
            || self.url.is_some()
            || self.session.is_some()
            || !self.command.is_empty();
        default_config().filter(|_| !is_named)
    }

    fn config(&self) -> Option<PathBuf> {
        self.config.clone().or_else(|| self.implied_config())
    }

    /// The file, if all its servers are meant.
    pub fn whole_file(&self) -> Option<PathBuf> {
        self.config().filter(|_| self.server_name.is_none())
    }

    /// The server, for a command that needs one at a URL. `None` if none was named.
    pub fn http(&self) -> Result<Option<Http>, Failure> {
        let config = if self.server_name.is_some() { self.config() } else { self.config.clone() };
        let http = match (&config, &self.url) {
            (Some(path), _) => {
                file::server(path, &self.inputs, self.server_name.as_deref())?.http()?
            }
            (_, Some(url)) => Some(self.remote.http(url)?),
            _ if self.server_name.is_some() => {
                return Err(Failure::usage("--server needs --config"));
            }
            _ => return Ok(None),
        };
        http.map(Some).ok_or_else(|| Failure::usage("only a server at a URL has a login"))
    }

    pub fn builder(&self) -> Result<mcp::Builder, Failure> {
        if let Some(name) = &self.session {
            return daemon::session::builder(name);
        } else if let Some(path) = &self.config() {
            return Ok(file::server(path, &self.inputs, self.server_name.as_deref())?.builder()?);
        }
        match (&self.url, self.command.split_first()) {
            (Some(url), _) => Ok(mcp::Client::builder(self.remote.http(url)?)),
            (None, Some((program, args))) if !program.is_empty() => {
                let server = Process::new(program).args(args);
                Ok(match (&self.executor, &self.executor_url) {
                    (Some(line), _) => mcp::Client::builder(Executor::new(executor(line)?, server)),
                    (_, Some(url)) => {
                        let token = self
                            .executor_token_file
                            .as_ref()
                            .map(|it| read_secret("--executor-token-file", it));
                        let executor = Executor::at(url, token.transpose()?.as_deref(), server);
                        mcp::Client::builder(
                            executor.map_err(|flaw| Failure::usage(flaw.to_string()))?,
                        )
                    }
                    _ => mcp::Client::builder(server),
                })
            }
            _ => Err(Failure::usage("the server's command is empty")),
        }
    }
}

/// Quotes and backslashes work as in a shell, but none runs, so nothing is expanded.
fn executor(line: &str) -> Result<Process, Failure> {
    let words = shlex::split(line)
        .ok_or_else(|| Failure::usage("--executor has an open quote, or ends in a backslash"))?;
    match words.split_first() {
        Some((program, args)) if !program.is_empty() => Ok(Process::new(program).args(args)),
        _ => Err(Failure::usage("--executor names no program")),
    }
}
