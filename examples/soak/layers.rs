//! The ways by which a call can reach the server, and what may go wrong on each.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, thread};

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde_json::{Value, json};
use steadfast::daemon::{Daemon, Session, SessionState};
use steadfast::journal::Journal;
use steadfast::{CallOptions, Delivery, Error, Executor, Process, mcp};

use crate::Outcome;
use crate::callers::{Target, Verdict, below};
use crate::network::{Cuts, Listener, Remote};
use crate::run::{ATTEMPTS, wait_until};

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

pub struct Layer {
    client: mcp::Client,
    prefix: &'static str,
    /// Every process that serves the calls has this in its command line.
    ledger: PathBuf,
    server: Process,
    daemon: Daemon,
    session: Option<Session>,
    journal: Option<Journal>,
    pub cuts: Arc<Cuts>,
    _network: (Option<Listener>, Option<Remote>),
}

impl Layer {
    /// `serve` is the command line of a server that writes to `ledger`.
    pub fn new(name: &str, serve: &[String], ledger: &Path) -> Outcome<Self> {
        let command = env::current_exe()?
            .parent()
            .and_then(Path::parent)
            .ok_or("no folder")?
            .join("steadfast");
        let folder = ledger.parent().ok_or("no folder")?;
        let (server, daemon) =
            (Process::new(&serve[0]).args(&serve[1..]), Daemon::new(&command).directory(folder));
        let (proxy, cuts) = (Process::new(&command).arg("proxy"), Arc::<Cuts>::default());
        let (mut session, mut listener, mut remote) = (None, None, None);
        let builder = match name {
            "proxy" => mcp::Client::builder(proxy.arg("--").args(serve)),
            "merged" => {
                let (file, entry) = (
                    ledger.with_extension("json"),
                    json!({ "command": serve[0], "args": serve[1..] }),
                );
                fs::write(&file, json!({ "mcpServers": { "a": entry, "b": entry } }).to_string())?;
                mcp::Client::builder(proxy.arg("--config").arg(file))
            }
            "daemon" => {
                mcp::Client::builder(server.clone()).daemon(daemon.clone()).max_in_flight(64)
            }
            "session" => {
                let started = session.insert(daemon.session("soak"));
                started.start(mcp::Client::builder(server.clone()).max_in_flight(64))?;
                started.builder()?
            }
            "http-legacy" | "http-modern" => {
                let front =
                    listener.insert(Listener::http(serve, name == "http-modern", cuts.clone())?);
                mcp::Client::builder(steadfast::Http::new(format!("http://{}", front.address)))
            }
            "executor" => {
                mcp::Client::builder(Executor::new(Remote::on_stdio(folder), server.clone()))
            }
            "websocket" => {
                let relay = listener.insert(Listener::relay(
                    remote.insert(Remote::listen(folder)?).address,
                    cuts.clone(),
                )?);
                mcp::Client::builder(Executor::at(
                    &format!("ws://{}", relay.address),
                    None,
                    server.clone(),
                )?)
            }
            "journal" => mcp::Client::builder(server.clone()),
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
        Ok(Self {
            client,
            prefix,
            ledger: ledger.into(),
            server,
            daemon,
            session,
            journal,
            cuts,
            _network: (listener, remote),
        })
    }

    fn processes(&self) -> Outcome<Vec<u32>> {
        let pids = fs::read_dir("/proc")?
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        Ok(pids.filter(|pid| self.names_the_ledger(*pid)).collect())
    }

    fn names_the_ledger(&self, pid: u32) -> bool {
        let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        line.contains(&*self.ledger.to_string_lossy())
    }

    /// Kills a server, a proxy or the daemon, or freezes it for a while. Returns whether it has.
    pub fn disrupt(&self) -> Outcome<bool> {
        let daemon = || self.daemon.status().ok().flatten().map(|it| it.pid);
        let all = Vec::from_iter(self.processes()?.into_iter().chain(daemon()));
        let Some(&pid) = all.get(below(all.len().max(1) as u64) as usize) else { return Ok(false) };
        let handle =
            Pid::from_raw(pid as i32).and_then(|it| pidfd_open(it, PidfdFlags::empty()).ok());
        // Checked again, since the number may have gone to another process before it was opened.
        let Some(victim) = handle.filter(|_| self.names_the_ledger(pid) || daemon() == Some(pid))
        else {
            return Ok(false);
        };
        if below(4) == 0 {
            _ = pidfd_send_signal(&victim, Signal::STOP);
            thread::sleep(Duration::from_millis(below(300)));
            return Ok(pidfd_send_signal(&victim, Signal::CONT).is_ok());
        }
        let is_killed = pidfd_send_signal(&victim, Signal::KILL).is_ok();
        if let Some(session) = self.session.as_ref().filter(|_| is_killed) {
            let is_lost =
                || self.daemon.sessions().is_ok_and(|all| all[0].state == SessionState::Lost);
            wait_until("the session is lost", is_lost)?;
            session.restart().or_else(|_| {
                session.start(mcp::Client::builder(self.server.clone()).max_in_flight(64))
            })?;
        }
        Ok(is_killed)
    }

    pub fn stop(&self) -> Outcome {
        self.client.shutdown();
        Ok(self.daemon.stop().map(drop)?)
    }

    pub fn await_no_process(&self) -> Outcome {
        wait_until("no server is left", || self.processes().is_ok_and(|all| all.is_empty()))
    }
}

impl Target for Layer {
    fn call(&self, tool: &str, arguments: Value, options: &CallOptions) -> Verdict {
        let tool = format!("{}{tool}", self.prefix);
        let result = match (&self.journal, arguments["key"].as_str()) {
            // As a script that is run again, which must repeat nothing.
            (Some(journal), Some(key)) if tool != "read" => {
                let call = || journal.call_tool(&self.client, key, &tool, &arguments, options);
                _ = call();
                call()
            }
            _ => self.client.call_tool_with(&tool, &arguments, options),
        };
        result.map(|reply| reply.text()).map_err(|error| (delivery(&error), error.kind()))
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
