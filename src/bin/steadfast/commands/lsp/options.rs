//! What every `lsp` command takes, and the pool that it leads to.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::time::{Duration, Instant};
use std::{io, thread};

use clap::Args;
use crossbeam_channel::{Receiver, RecvTimeoutError, bounded, select};
use steadfast::lsp::{Pool, Position, Tool};
use steadfast::{CallOptions, Delivery, Error, ErrorKind};

use super::lines::Lines;
use crate::interrupt::Interrupt;
use crate::print::{self, status_line};
use crate::status::{Failure, Outcome, Status};
use crate::{daemon, units};

#[derive(Args)]
pub struct Options {
    /// Print the result as JSON, in the form of the MCP tool, where characters count from 0
    #[arg(long)]
    json: bool,

    /// The time for a call, including the server's start, such as 30s [default: 3m]
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    timeout: Option<Duration>,

    /// Run the server for this command alone, instead of sharing it through the daemon
    #[arg(long)]
    no_daemon: bool,

    /// After --, the server to run instead of the one for the file
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,

    #[arg(skip)]
    is_detailed: bool,
}

/// A line of output is a place too, with more text after it.
pub fn position(text: &str) -> Result<Position, String> {
    let counted = |text: &str| {
        let mut parts = text.rsplitn(3, ':');
        let mut count = || parts.next()?.parse::<u32>().ok().filter(|count| *count > 0);
        let (column, line) = (count()?, count()?);
        Some(Position::new(parts.next().filter(|file| !file.is_empty())?, line, column - 1))
    };
    let named = || {
        let (file, name) = text.split_once("::").filter(|(a, b)| !a.is_empty() && !b.is_empty())?;
        Some(Position::named(file, name))
    };
    let starts = text.match_indices(": ").map(|(end, _)| &text[..end]);
    let expected = "expected a file with a line and a column from 1, such as src/a.py:12:5, or \
        with a name, such as src/a.py::Circle.area";
    starts.chain([text]).find_map(counted).or_else(named).ok_or(expected.into())
}

impl Options {
    /// Adds the source to each line of output, if it is asked for or a person reads it.
    pub fn detailed(self, is_asked: bool) -> Self {
        Self { is_detailed: is_asked || io::stdout().is_terminal(), ..self }
    }

    fn open(&self) -> Result<(Pool, Interrupt), Failure> {
        let mut builder = Pool::builder().command(&self.command);
        if let Some(timeout) = self.timeout {
            builder = builder.timeout(timeout);
        }
        if !self.no_daemon {
            builder = daemon::host_pool(builder)?;
        }
        Ok((builder.build(), Interrupt::catch().map_err(cannot_begin)?))
    }

    /// The outcome is reported before the server is stopped, since that can take seconds.
    pub fn run<T: Tool<Output: Lines>>(
        &self,
        tool: &T,
        status_of: impl FnOnce(&T::Output) -> Status,
    ) -> Outcome {
        let (pool, interrupt) = self.open()?;
        let options = CallOptions::new().cancel_token(&interrupt.token);
        let output = thread::scope(|scope| {
            let (_calling, ended) = bounded::<()>(0);
            if status_line::is_possible() {
                let watcher = thread::Builder::new().name("watcher".into());
                _ = watcher.spawn_scoped(scope, move || show_waiting(&ended));
            }
            pool.call_with(tool, &options)
        });
        let printed = output.map_err(failure).and_then(|output| {
            if self.json {
                let json = serde_json::to_string(&output).map_err(|error| {
                    Failure::new(Status::Failed, format!("the result is not text: {error}"))
                })?;
                print::result(&crate::json::line(&json))?;
            } else {
                let lines = output
                    .lines(self.is_detailed)
                    .into_iter()
                    .map(|it| print::escape::inline(&it) + "\n");
                print::result(&lines.collect::<String>())?;
            }
            output.notes().iter().for_each(|note| print::message(note));
            Ok(status_of(&output))
        });
        Ok(printed.unwrap_or_else(Failure::report))
    }

    pub fn serve(&self) -> Outcome {
        let (pool, interrupt) = self.open()?;
        let (served, (done, ended)) = (pool.clone(), bounded(1));
        // A read of stdin cannot be interrupted, so after a signal this thread ends with the process.
        let serve = move || done.send(served.serve(io::stdin().lock(), io::stdout()));
        thread::Builder::new().name("host".into()).spawn(serve).map_err(cannot_begin)?;
        let outcome = select! {
            recv(ended) -> outcome => outcome.unwrap_or_else(|error| Err(io::Error::other(error))),
            recv(interrupt.happened) -> _ => Ok(()),
        };
        // This lets an edit that is being written finish.
        pool.shutdown();
        match outcome {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Failure::new(Status::Failed, format!("lost the host: {error}")))
            }
            _ => Ok(Status::Success),
        }
    }
}

fn cannot_begin(error: io::Error) -> Failure {
    Failure::new(Status::NotSent, format!("cannot begin: {error}"))
}

fn failure(error: Error) -> Failure {
    match (error.kind(), error.delivery()) {
        (ErrorKind::InvalidInput, Delivery::NotSent) => Failure::usage(error.to_string()),
        _ => error.into(),
    }
}

fn show_waiting(ended: &Receiver<()>) {
    let since = Instant::now();
    while ended.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout) {
        let seconds = since.elapsed().as_secs();
        status_line::show(&format!("waiting for the language server ({seconds}s)"));
    }
    drop(status_line::erase());
}
