//! `steadfast journal`

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};
use serde_json::{Value, json};
use steadfast::journal::{self, Entry, Resolution};

use crate::print::{self, escape};
use crate::status::{Failure, Outcome, Status};

const HELP: &str = "\
`call` and `batch` write a journal when they are given --journal FILE.

Examples:
  steadfast journal list calls.db
  steadfast journal resolve calls.db order-17 not-run
  steadfast journal prune calls.db --older-than 30d";

/// List, settle or prune the keys of a journal
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Journal {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print each key with its state: running, answered, not_sent or unknown
    List {
        /// The journal
        file: PathBuf,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Say what you have found out about a key whose state is unknown
    Resolve {
        /// The journal
        file: PathBuf,
        /// As `list` shows it
        #[arg(allow_hyphen_values = true)]
        key: String,
        /// Whether the call took effect
        #[arg(value_enum)]
        outcome: Found,
    },
    /// Remove old keys that were answered or not sent; a call with such a key then runs again
    Prune {
        /// The journal
        file: PathBuf,
        /// How long ago the key must have last changed, such as 30d
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        older_than: Duration,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Found {
    /// It did, so it is never made again
    Ran,
    /// It did not and no longer can, so the next call with this key runs
    NotRun,
}

impl Journal {
    pub fn run(self) -> Outcome {
        match self.command {
            Command::List { file, json } => list(&open(&file)?, json)?,
            Command::Resolve { file, key, outcome } => {
                let resolution = match outcome {
                    Found::Ran => Resolution::Ran,
                    Found::NotRun => Resolution::NotRun,
                };
                open(&file)?.resolve(&key, resolution).map_err(Failure::of_journal)?;
            }
            Command::Prune { file, older_than } => {
                let removed = open(&file)?.prune(older_than).map_err(Failure::of_journal)?;
                print::result(&format!(
                    "removed {removed} {}\n",
                    if removed == 1 { "key" } else { "keys" }
                ))?;
            }
        }
        Ok(Status::Success)
    }
}

/// A mistyped name must not pass for an empty journal.
fn open(file: &Path) -> Result<journal::Journal, Failure> {
    let missing = |error: io::Error| Failure::usage(format!("{}: {error}", file.display()));
    file.metadata().map_err(missing)?;
    journal::Journal::open(file).map_err(Failure::of_opening)
}

fn list(journal: &journal::Journal, as_json: bool) -> Result<(), Failure> {
    const CHUNK: usize = 64 << 10;
    let mut text = String::from(if as_json { "[" } else { "" });
    for (index, entry) in journal.entries().enumerate() {
        let entry = describe(entry.map_err(Failure::of_journal)?);
        if as_json {
            text += &format!("{}{entry}", if index == 0 { "" } else { "," });
        } else {
            let columns = ["state", "updated", "key", "tool"]
                .map(|it| escape::inline(entry[it].as_str().unwrap_or_default()));
            let [state, updated, key, tool] = columns;
            text += &format!("{state:8}  {updated}  {key}  {tool}\n");
        }
        if text.len() > CHUNK {
            print::result(&std::mem::take(&mut text))?;
        }
    }
    print::result(&(text + if as_json { "]\n" } else { "" }))
}

fn describe(
    Entry { key, server, tool, state, updated, task_id, idempotency_key, .. }: Entry,
) -> Value {
    let time = crate::units::time(updated);
    json!({
        "key": key, "server": server, "tool": tool, "state": state, "updated": time,
        "task_id": task_id, "idempotency_key": idempotency_key,
    })
}
