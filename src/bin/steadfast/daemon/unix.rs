//! The daemon as the commands use it.

pub mod session;

use std::os::fd::RawFd;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, io};

use nix::sys::signal::SigSet;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;
use signal_hook::consts::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use steadfast::daemon::{Daemon, ServerStatus};
use steadfast::{lsp, mcp};

use crate::interrupt::Interrupt;
use crate::print::{self, escape};
use crate::status::{Failure, Outcome, Status};

/// Enough for every connection that the daemon takes, each with a server of its own.
const DESCRIPTORS: u64 = 4096;
/// With fewer the daemon refuses to start. It would fail calls, while its lock kept a client with a
/// higher limit from starting another.
const MIN_DESCRIPTORS: u64 = 256;

fn ours() -> Result<Daemon, Failure> {
    let unknown = |error| Failure::new(Status::NotSent, format!("cannot find myself: {error}"));
    env::current_exe().map(Daemon::new).map_err(unknown)
}

fn failed(error: io::Error) -> Failure {
    Failure::new(Status::Failed, error.to_string())
}

pub fn sharer() -> Result<impl Fn(mcp::Builder) -> mcp::Builder, Failure> {
    ours().map(|daemon| move |builder: mcp::Builder| builder.daemon(daemon.clone()))
}

pub fn host_pool(builder: lsp::Builder) -> Result<lsp::Builder, Failure> {
    Ok(builder.daemon(ours()?))
}

pub fn status(as_json: bool) -> Outcome {
    let text = match ours()?.status().map_err(failed)? {
        Some(status) if as_json => crate::json::line(&json!(status).to_string()),
        None if as_json => format!("{}\n", json!({ "pid": null, "servers": [] })),
        Some(status) => {
            let servers: String = status.servers.iter().map(describe).collect();
            format!("the daemon runs, pid {}\n{servers}", status.pid)
        }
        None => "no daemon runs\n".to_owned(),
    };
    print::result(&text).map(|()| Status::Success)
}

fn describe(server: &ServerStatus) -> String {
    let ServerStatus { name, state, epoch, restarts, in_flight, .. } = server;
    let pid = server.pid.map(|pid| format!(", pid {pid}")).unwrap_or_default();
    let name = escape::inline(name);
    let session = server.session.iter().map(|name| format!("session {name}"));
    let details = String::from_iter(
        session.chain(server.differences.clone()).map(|it| format!("; {}", escape::inline(&it))),
    );
    format!(
        "{name}: {state}{pid}, epoch {epoch}, {restarts} restarts, {in_flight} in flight{details}\n"
    )
}

pub fn stop() -> Outcome {
    if !ours()?.stop().map_err(failed)? {
        print::message("no daemon runs");
    }
    Ok(Status::Success)
}

pub fn run(idle_timeout: Duration, detach: bool) -> Outcome {
    close_inherited();
    raise_descriptor_limit().map_err(failed)?;
    if detach {
        spawn_detached(idle_timeout).map_err(failed)?;
    } else {
        ours()?.run(idle_timeout, &Interrupt::catch().map_err(failed)?.token).map_err(failed)?;
    }
    Ok(Status::Success)
}

/// The daemon is left an orphan, in a session that it does not lead and so can get no terminal.
fn spawn_detached(idle_timeout: Duration) -> io::Result<()> {
    rustix::process::setsid()?;
    reset_signals_for_exec()?;
    let idle_timeout = humantime::format_duration(idle_timeout).to_string();
    let mut daemon = Command::new(env::current_exe()?);
    daemon.args(["daemon", "run", "--idle-timeout", &idle_timeout]);
    daemon.stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(drop)
}

/// What the starter ignored or blocked would hold for all clients' servers. `exec` keeps a signal
/// ignored, but gives one that has a handler its default.
fn reset_signals_for_exec() -> io::Result<()> {
    for signal in [SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    Ok(SigSet::empty().thread_set_mask()?)
}

/// A pipe of the starter's, such as a shell's `3>&1`, would stay open in the daemon and its
/// servers. This process has opened nothing yet, so no descriptor above stderr has an owner.
fn close_inherited() {
    let listed = fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let all: Vec<RawFd> = listed.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
    all.into_iter().filter(|fd| *fd > 2).for_each(|fd| _ = nix::unistd::close(fd));
}

/// The inherited limit was meant for one command. It is raised only as needed, as servers inherit it.
fn raise_descriptor_limit() -> io::Result<()> {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let room = maximum.unwrap_or(DESCRIPTORS).min(DESCRIPTORS);
    if room < MIN_DESCRIPTORS {
        let why = format!("the daemon needs {MIN_DESCRIPTORS} open files, and the limit is {room}");
        return Err(io::Error::other(why));
    }
    _ = setrlimit(Resource::Nofile, Rlimit { current: current.map(|it| it.max(room)), maximum });
    Ok(())
}
