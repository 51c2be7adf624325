//! Which server to use, and how to supervise it.

use std::ffi::OsString;
use std::time::Duration;

use clap::{Arg, Args, ValueEnum};
use serde_json::Map;
use steadfast::mcp;

use super::location::{self, Location};
use crate::status::Failure;
use crate::units::{self, Period};
use crate::{arguments, daemon, questions};

const SUPERVISION: &str = "Supervision";
const REPLAY: &str = "Replay (by default, a tool that may have run is not called again)";

#[derive(Args)]
#[command(mut_args(not_for_a_session))]
pub struct Options {
    #[command(flatten)]
    pub(super) location: Location,

    /// Print results as JSON
    #[arg(long)]
    pub json: bool,

    /// Print lifecycle events on stderr, one JSON object a line
    #[arg(long)]
    pub events: bool,

    /// Print each message to and from the server on stderr, with known secrets masked
    #[arg(long)]
    pub trace: bool,

    /// Add KEY=TEXT or KEY:=JSON to each call's _meta; repeatable
    #[arg(long, value_name = "KEY=TEXT")]
    meta: Vec<String>,

    /// Use the server through the daemon, which keeps it warm for other commands
    #[arg(long, help_heading = location::HEADING)]
    pub(super) shared: bool,

    /// The most calls that the server gets at once [default: no limit, or 1 with --shared]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = SUPERVISION)]
    max_in_flight: Option<u32>,

    /// The time for a call, including the start and every attempt, such as 30s [default: 3m]
    #[arg(long, value_name = "DURATION", value_parser = units::duration, help_heading = SUPERVISION)]
    timeout: Option<Duration>,

    /// Let each progress report restart --timeout, up to this long in all
    #[arg(long, value_name = "DURATION", value_parser = units::duration, help_heading = SUPERVISION)]
    pub(super) extend_on_progress: Option<Duration>,

    /// The time for the server to start and finish its handshake [default: 1m]
    #[arg(long, value_name = "DURATION", value_parser = units::duration, help_heading = SUPERVISION)]
    start_timeout: Option<Duration>,

    /// Stop the server after this long without a call; the next call starts it
    /// [default: off, or 5m with --shared]
    #[arg(long, value_name = "DURATION|off", value_parser = units::period, help_heading = SUPERVISION)]
    idle_timeout: Option<Period>,

    /// Probe a server that has been silent for this long [default: 30s]
    #[arg(long, value_name = "DURATION|off", value_parser = units::period, help_heading = SUPERVISION)]
    health_interval: Option<Period>,

    /// Allow this tool to be replayed if the server is lost during a call; repeatable
    #[arg(long, value_name = "TOOL", help_heading = REPLAY)]
    pub(super) idempotent: Vec<String>,

    /// The server drops repeats of this tool by this argument: fill it in, and allow a replay;
    /// repeatable
    #[arg(long, value_name = "TOOL=NAME", value_parser = tool_and_argument, help_heading = REPLAY)]
    pub(super) idempotency_argument: Vec<(String, String)>,

    /// Let the server run calls as tasks, which it may run again after its own crash
    #[arg(long, help_heading = REPLAY)]
    tasks: bool,

    /// Also replay the tools that the server marks so; idempotent includes read-only [default: off]
    #[arg(long, value_name = "HINT", help_heading = REPLAY)]
    trust_hints: Option<Hint>,

    /// Which MCP to speak: legacy is up to 2025-11-25, modern is 2026-07-28, and auto asks the server
    /// [default: auto]
    #[arg(long, help_heading = SUPERVISION)]
    era: Option<Era>,

    /// The largest message, in either direction
    #[arg(long, value_name = "SIZE", value_parser = units::size, default_value = "64MiB", help_heading = SUPERVISION)]
    pub max_message_size: usize,

    /// Whether the command takes any number of calls from stdin.
    #[arg(skip)]
    pub serves_stdin: bool,

    /// Whether an argument came from there.
    #[arg(skip)]
    pub has_used_stdin: bool,
}

/// A session's server is set up as it starts.
fn not_for_a_session(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "max_in_flight" | "start_timeout" | "idle_timeout" | "health_interval" | "era" => {
            flag.conflicts_with("session")
        }
        _ => flag,
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Hint {
    Off,
    ReadOnly,
    Idempotent,
}

#[derive(Clone, Copy, ValueEnum)]
enum Era {
    Auto,
    Legacy,
    Modern,
}

impl Options {
    /// This starts nothing: the first call does.
    pub(super) fn client(&self) -> Result<mcp::Client, Failure> {
        let mut builder = self.adjuster()?(self.location.builder()?);
        for (tool, argument) in &self.idempotency_argument {
            builder = builder.idempotency_argument(tool, argument);
        }
        Ok(builder.idempotent_tools(&self.idempotent).build())
    }

    #[cfg_attr(not(unix), allow(dead_code))]
    pub fn for_session(&self) -> Result<mcp::Builder, Failure> {
        let for_calls = [
            ("--idempotent", !self.idempotent.is_empty()),
            ("--idempotency-argument", !self.idempotency_argument.is_empty()),
            ("--trust-hints", self.trust_hints.is_some()),
            ("--tasks", self.tasks),
            ("--meta", !self.meta.is_empty()),
            ("--extend-on-progress", self.extend_on_progress.is_some()),
            ("--events", self.events),
            ("--trace", self.trace),
            ("--session", self.location.session.is_some()),
        ];
        match for_calls.iter().find(|(_, is_given)| *is_given) {
            Some((flag, _)) => {
                Err(Failure::usage(format!("give {flag} to each call, and not to `session start`")))
            }
            None => Ok(self.adjust(self.location.builder()?)),
        }
    }

    /// What the environment has added to the command line.
    #[cfg_attr(not(unix), allow(dead_code))]
    pub fn implied_arguments(&self) -> Vec<OsString> {
        self.location
            .implied_config()
            .into_iter()
            .flat_map(|path| ["--config".into(), path.into()])
            .collect()
    }

    /// A shared server asks nothing, or a terminal and a script would not get the same one.
    pub(super) fn asks_the_user(&self) -> bool {
        !(self.serves_stdin || self.has_used_stdin || self.shared || self.events)
            && questions::are_possible()
    }

    pub(super) fn adjuster(&self) -> Result<impl Fn(mcp::Builder) -> mcp::Builder, Failure> {
        let share =
            (self.shared && self.location.session.is_none()).then(daemon::sharer).transpose()?;
        let unusable = |why: String| Failure::usage(format!("--meta: {why}"));
        let meta = arguments::values(&self.meta, &Default::default(), 0)
            .map_err(|it| unusable(it.message))?;
        let meta: Map<_, _> =
            serde_json::from_str(meta.get()).map_err(|it| unusable(it.to_string()))?;
        Ok(move |builder| {
            let builder = meta
                .iter()
                .fold(self.adjust(builder), |builder, it| builder.meta(it.0, it.1.clone()));
            match &share {
                Some(share) => share(builder),
                None => builder,
            }
        })
    }

    /// Sets only what was given, so that the rest stays as a config file has it.
    fn adjust(&self, builder: mcp::Builder) -> mcp::Builder {
        let mut builder = builder.max_message_size(self.max_message_size).trace(self.trace);
        if self.asks_the_user() {
            builder = questions::answer_on_terminal(builder);
        }
        if self.tasks {
            builder = builder.tasks(true);
        }
        if let Some(hint) = self.trust_hints {
            builder = builder.trust_hints(match hint {
                Hint::Off => None,
                Hint::ReadOnly => Some(mcp::TrustHints::ReadOnly),
                Hint::Idempotent => Some(mcp::TrustHints::Idempotent),
            });
        }
        if let Some(era) = self.era {
            builder = builder.era(match era {
                Era::Auto => None,
                Era::Legacy => Some(mcp::Era::Legacy),
                Era::Modern => Some(mcp::Era::Modern),
            });
        }
        if let Some(timeout) = self.timeout {
            builder = builder.timeout(timeout);
        }
        if let Some(timeout) = self.start_timeout {
            builder = builder.start_timeout(timeout);
        }
        if let Some(Period(timeout)) = self.idle_timeout {
            builder = builder.idle_timeout(timeout);
        }
        if let Some(calls) = self.max_in_flight {
            builder = builder.max_in_flight(calls as usize);
        }
        if let Some(Period(interval)) = self.health_interval {
            builder = builder.health_interval(interval);
        }
        builder
    }
}

fn tool_and_argument(text: &str) -> Result<(String, String), &'static str> {
    let is_name = |name: &str| name.trim() == name && !name.split('.').any(str::is_empty);
    let parts = text.split_once('=').filter(|(tool, name)| !tool.is_empty() && is_name(name));
    let parts = parts.ok_or("expected a tool and its argument, such as charge=idempotency_key")?;
    Ok((parts.0.into(), parts.1.into()))
}
