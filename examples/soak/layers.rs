//! The ways by which a call can reach the server.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;
use steadfast::daemon::Daemon;
use steadfast::journal::Journal;
use steadfast::{CallOptions, Delivery, Error, Executor, Http, Process, mcp};

use crate::calls::{self, Calls, Target, Verdict};
use crate::network::Remote;
use crate::{ATTEMPTS, Outcome};

pub const SESSION: &str = "soak";
pub const NAMES: [&str; 9] = [
    "proxy",
    "merged",
    "daemon",
    "session",
    "http-legacy",
    "http-modern",
    "executor",
    "websocket",
    "journal",
];

/// The command line of a server that writes to `ledger`.
pub fn serve(ledger: &Path) -> Outcome<Vec<String>> {
    let [program, ledger] = [&env::current_exe()?, ledger].map(|it| it.display().to_string());
    Ok([&program, "serve", "--journal", &ledger, "--lifetime", "3600"].map(Into::into).into())
}

pub fn server(ledger: &Path) -> Outcome<Process> {
    serve(ledger).map(|words| Process::new(&words[0]).args(&words[1..]))
}

pub fn daemon(ledger: &Path) -> Outcome<Daemon> {
    Ok(Daemon::new(command()?).directory(ledger.parent().ok_or("no folder")?))
}

fn command() -> Outcome<PathBuf> {
    Ok(env::current_exe()?.parent().and_then(Path::parent).ok_or("no folder")?.join("steadfast"))
}

pub struct Layer {
    pub client: mcp::Client,
    prefix: &'static str,
    journal: Option<Journal>,
}

impl Layer {
    /// `address` is where the layer listens, if it does.
    pub fn connect(name: &str, ledger: &Path, address: &str, caller: &str) -> Outcome<Self> {
        let (folder, server) = (ledger.parent().ok_or("no folder")?, server(ledger)?);
        let proxy = Process::new(command()?).arg("proxy");
        let builder = match name {
            "proxy" => mcp::Client::builder(proxy.arg("--").args(serve(ledger)?)),
            "merged" => {
                mcp::Client::builder(proxy.arg("--config").arg(ledger.with_extension("json")))
            }
            "daemon" => mcp::Client::builder(server).daemon(daemon(ledger)?).max_in_flight(64),
            "session" => daemon(ledger)?.session(SESSION).builder()?,
            "http-legacy" | "http-modern" => {
                mcp::Client::builder(Http::new(format!("http://{address}")))
            }
            "executor" => mcp::Client::builder(Executor::new(Remote::on_stdio(folder), server)),
            "websocket" => {
                let server = server.args(["--", caller]);
                mcp::Client::builder(Executor::at(&format!("ws://{address}"), None, server)?)
            }
            "journal" => mcp::Client::builder(server),
            _ => Err(format!("the layers are {NAMES:?}"))?,
        };
        let (prefix, pause) =
            (if name == "merged" { "b__" } else { "" }, Duration::from_millis(50));
        let client = builder
            .idempotent_tools([format!("{prefix}read")])
            .attempts(ATTEMPTS)
            .hold(pause, pause)
            .build();
        let journal =
            (name == "journal").then(|| Journal::open(folder.join("journal.db"))).transpose()?;
        Ok(Self { client, prefix, journal })
    }

    /// With a journal, makes the calls of killed callers again, which must repeat nothing.
    pub fn rerun(&self, mut calls: Calls) -> Calls {
        for (name, call) in calls.iter_mut().filter(|_| self.journal.is_some()) {
            if let (Verdict::None, Some(("charge" | "sleep", key))) =
                (&call.verdict, name.split_once(' '))
            {
                *call = calls::make(self, key);
            }
        }
        calls
    }
}

impl Target for Layer {
    fn call(&self, tool: &str, arguments: Value, timeout: Duration) -> Verdict {
        let (tool, options) = (format!("{}{tool}", self.prefix), CallOptions::new());
        let result = match (&self.journal, arguments["key"].as_str()) {
            // As a script that is run again, which must repeat nothing.
            (Some(journal), Some(key)) if tool != "read" => {
                let options = options.timeout(timeout / 2);
                let call =
                    || journal.call_tool_with(&self.client, key, &tool, &arguments, &options);
                _ = call();
                call()
            }
            _ => self.client.call_tool_with(&tool, &arguments, &options.timeout(timeout)),
        };
        match result {
            Ok(reply) => Verdict::Reply(reply.text()),
            Err(error) => Verdict::Failed(delivery(&error), error.kind()),
        }
    }
}

/// A proxy gives its verdict in the data of its error.
fn delivery(error: &Error) -> Delivery {
    let data = error
        .rpc()
        .and_then(|it| it.data.as_ref())
        .filter(|_| error.delivery() == Delivery::Answered);
    match data.and_then(|data| serde_json::from_value(data["delivery"].clone()).ok()) {
        // A read may have had an earlier attempt.
        Some(Delivery::NotSent) if error.operation().ends_with("read") => Delivery::Unknown,
        verdict => verdict.unwrap_or(error.delivery()),
    }
}
