//! `steadfast batch`
//!
//! One thread reads stdin and hands each line to a free job, so it is never more than one line
//! ahead. A job that has taken a line answers it.

mod answer;
mod caller;
mod input;
mod line;
#[path = "../../../../serve/oversize.rs"]
mod oversize;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{io, thread};

use clap::Args;
use crossbeam_channel::{Receiver, Sender, bounded, select_biased};
use parking_lot::Mutex;
use steadfast::journal::{Journal, KeyState};

use crate::print;
use crate::server::{self, Runner};
use crate::status::{Failure, Outcome, RESOLVE, Status};
use answer::Answer;
use caller::Caller;
use input::{Input, InputLine};

const CLOSED: &str = "stdout is closed";
/// The most lines in doubt that the last message names.
const MAX_NAMED: usize = 1000;

const HELP: &str = r#"Each line of stdin is a call, of which only "tool" is required:
  {"id": 1, "tool": "charge", "arguments": {"amount": 5}, "timeout_ms": 500}
It may also have "_meta", and with --journal a "key" to take the place of its "id" there.

Each answer is one line of stdout, printed as it completes:
  {"id": 1, "result": {"content": [{"type": "text", "text": "done"}]}}
  {"id": 1, "error": {"delivery": "not_sent" | "unknown" | "answered", "message": "..."}}

Exit codes:
  0  Every call succeeded
  1  Any other failure
  2  Bad usage or configuration
  3  No line was sent: safe to run again
  4  Some outcome is unknown: that call may have run"#;

/// Run tool calls from stdin, one JSON object a line, on one supervised server
#[derive(Args)]
#[command(override_usage = server::merged_usage("batch"), after_help = HELP)]
pub struct Batch {
    /// How many calls run at a time, up to 1024
    #[arg(long, value_name = "N", default_value = "1")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: u16,

    /// Record each call in this file, so that running the batch again repeats nothing
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,

    /// Once the server has been replaced, send no further line
    // A rerun would have another server, which knows nothing of the lines that are done.
    #[arg(long, conflicts_with = "journal")]
    same_server: bool,

    #[command(flatten)]
    server: server::Options,
}

impl Batch {
    pub fn run(mut self) -> Outcome {
        self.server.serves_stdin = true;
        // It outlives the server, whose last replies may come as it is stopped.
        let journal =
            self.journal.as_ref().map(Journal::open).transpose().map_err(Failure::of_opening)?;
        Runner::run(&self.server, |runner| {
            let guards = self.same_server.then(Mutex::default);
            let caller = Caller { runner, journal: journal.as_ref(), guards };
            let ((feed, input), (stop, stopped)) = (bounded(0), bounded(0));
            let totals = Totals { stop: Some(stop), ..Totals::default() };
            let jobs = Jobs { caller, input, stopped, totals: Mutex::new(totals) };
            // The reader comes last, so that nothing has been sent if a thread cannot be had.
            thread::scope(|scope| -> io::Result<()> {
                for job in 1..=self.jobs {
                    let thread = thread::Builder::new().name(format!("job-{job}"));
                    thread.spawn_scoped(scope, || jobs.work())?;
                }
                input::spawn_reader(feed, self.server.max_message_size)
            })
            .map_err(|error| Failure::new(Status::NotSent, format!("cannot begin: {error}")))?;
            jobs.totals.into_inner().outcome(&jobs.caller)
        })
    }
}

struct Jobs<'a> {
    caller: Caller<'a>,
    input: Receiver<Input>,
    /// Disconnected once no more calls may start.
    stopped: Receiver<()>,
    totals: Mutex<Totals>,
}

impl Jobs<'_> {
    fn work(&self) {
        while let Some(line) = self.next_line() {
            let answer = self.answer(&line);
            self.totals.lock().record(line.number, answer.status);
            if let Err(error) = print::stdout(&answer.text) {
                self.totals.lock().stop(format!("cannot write to stdout: {error}"));
                let (number, verdict) = (line.number, answer.verdict());
                print::message(&format!("the answer to line {number} is lost ({verdict})"));
            }
        }
    }

    fn next_line(&self) -> Option<InputLine> {
        let reason = select_biased! {
            recv(self.stopped) -> _ => return None,
            recv(self.caller.runner.interrupted) -> _ => "interrupted".into(),
            recv(self.input) -> input => match input.ok()? {
                Ok(line) => return Some(line),
                Err(error) => format!("cannot read stdin: {error}"),
            },
        };
        self.totals.lock().stop(reason);
        None
    }

    fn answer(&self, line: &InputLine) -> Answer {
        let (id, call) = line::parse(line);
        let key = self.caller.key(id, call.as_ref().ok().and_then(|call| call.key));
        let outcome = if print::stdout_is_closed() {
            // A call whose answer nobody can read is better not made.
            self.totals.lock().stop(CLOSED.into());
            Err(CLOSED.into())
        } else {
            call.and_then(|call| self.caller.call(id, call, key.clone()?.as_deref()))
        };
        let key = key.unwrap_or_default();
        let answer = match outcome {
            Ok(Ok(result)) => Answer::result(id, &result),
            Ok(Err(error)) => Answer::error(id, &error),
            Err(why) => {
                let state = key.as_ref().and_then(|key| self.caller.state(key));
                let may_have_run = state.is_some_and(|state| state != KeyState::NotSent);
                Answer::refusal(id, &format!("line {}: {why}", line.number), may_have_run)
            }
        };
        if let Some(key) = key.filter(|_| answer.status == Status::Unknown) {
            self.totals.lock().doubt(line.number, key);
        }
        answer
    }
}

#[derive(Default)]
struct Totals {
    /// Of all answers together.
    status: Option<Status>,
    last_line: u64,
    /// The keys whose outcome is unknown, by their lines, and how many more there are.
    in_doubt: (BTreeMap<u64, String>, u64),
    cut_short: Option<String>,
    stop: Option<Sender<()>>,
}

impl Totals {
    fn record(&mut self, line: u64, status: Status) {
        self.status = Some(self.status.map_or(status, |so_far| so_far.and(status)));
        self.last_line = self.last_line.max(line);
    }

    fn doubt(&mut self, line: u64, key: String) {
        match &mut self.in_doubt {
            (named, _) if named.len() < MAX_NAMED => _ = named.insert(line, key),
            (_, more) => *more += 1,
        }
    }

    fn stop(&mut self, reason: String) {
        self.cut_short.get_or_insert(reason);
        self.stop = None;
    }

    fn outcome(self, caller: &Caller<'_>) -> Outcome {
        let (mut named, more) = self.in_doubt;
        // A late reply may have settled it since.
        named.retain(|_, key| {
            matches!(caller.state(key), Some(KeyState::Unknown | KeyState::Running))
        });
        if !named.is_empty() {
            let lines = named.iter().map(|(line, key)| format!("\n  line {line}, key {key:?}"));
            let more = (more > 0).then(|| format!("\n  and {more} more"));
            let all: String = lines.chain(more).collect();
            print::message(&format!("these calls may have run:{all}\n{RESOLVE}"));
        }
        let Some(reason) = self.cut_short else {
            return Ok(self.status.unwrap_or(Status::Success));
        };
        // The rest of the input counts as not sent, unless an earlier run may have sent it.
        let rest = if caller.journal.is_some() { Status::Failed } else { Status::NotSent };
        Err(match self.status {
            Some(status) => Failure::new(
                status.and(rest),
                format!("{reason}; nothing after line {} was started", self.last_line),
            ),
            None => Failure::new(rest, format!("{reason}; no line was started")),
        })
    }
}
