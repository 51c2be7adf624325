//! `steadfast lsp`

mod lines;
mod options;

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use steadfast::lsp::{self, Decision, Position, Severity};

use crate::status::{Outcome, Status};
use options::{Options, position};

const HELP: &str = "\
Examples:
  steadfast lsp diagnostics src
  steadfast lsp references src/main.rs:10:5
  steadfast lsp rename src/main.rs:10:5 total --dry-run
  steadfast lsp symbols app.py -- pyright-langserver --stdio

The server is chosen by the file's extension, and `steadfast lsp status` lists them.
Lines and columns count characters from 1.

Exit codes:
  0  Success
  1  The server answered with an error, its edit was refused, or diagnostics found an error
  2  Bad usage, configuration or input
  3  Not sent, not installed or not ready: safe to run again
  4  Outcome unknown";

/// Navigate, check and edit code with language servers
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Lsp {
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
struct At {
    /// A place in a file; the line and the column count characters from 1
    #[arg(value_name = "FILE:LINE:COLUMN", value_parser = position)]
    position: Position,
}

#[derive(Args)]
struct Limit {
    /// Print at most this many [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
}

impl Limit {
    fn get(&self) -> usize {
        self.limit.map_or(usize::MAX, |limit| limit as usize)
    }
}

#[derive(Subcommand)]
enum Command {
    /// Check a file or a directory; exits 1 if it finds an error
    Diagnostics {
        /// A source file, or a directory to check with all that is below it
        path: PathBuf,
        /// Print only what is at least this severe
        #[arg(long, value_enum, default_value = "hint")]
        severity: SeverityArg,
        #[command(flatten)]
        limit: Limit,
        #[command(flatten)]
        options: Options,
    },
    /// Find where a symbol is defined
    Definition {
        #[command(flatten)]
        at: At,
        #[command(flatten)]
        options: Options,
    },
    /// Find every use of a symbol
    References {
        #[command(flatten)]
        at: At,
        /// Leave out the declaration
        #[arg(long)]
        no_declaration: bool,
        #[command(flatten)]
        limit: Limit,
        #[command(flatten)]
        options: Options,
    },
    /// List the symbols of a file, or search those of its workspace
    Symbols {
        /// A source file
        file: PathBuf,
        /// Search the file's whole workspace for names like this
        #[arg(long, value_name = "TEXT")]
        query: Option<String>,
        #[command(flatten)]
        limit: Limit,
        #[command(flatten)]
        options: Options,
    },
    /// Show the name that a rename would change; exits 1 if there is none
    PrepareRename {
        #[command(flatten)]
        at: At,
        #[command(flatten)]
        options: Options,
    },
    /// Rename a symbol in its whole workspace
    Rename {
        #[command(flatten)]
        at: At,
        /// What to call it
        new_name: String,
        /// Print the edits, and write nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Format a file in place
    Format {
        /// A source file
        file: PathBuf,
        #[command(flatten)]
        options: Options,
    },
    /// List the known servers and whether they are installed; starts no server
    Status {
        #[command(flatten)]
        options: Options,
    },
    /// Save whether an agent may install a missing server; installs nothing
    #[command(mut_arg("command", |command| command.hide(true)))]
    InstallDecision {
        /// A name that `status` lists
        server: String,
        /// Whether an agent may install it
        #[arg(value_enum)]
        decision: DecisionArg,
        #[command(flatten)]
        options: Options,
    },
    /// Be an MCP server on stdio, with the other lsp commands as its tools
    #[command(mut_arg("json", |json| json.hide(true)))]
    Serve {
        #[command(flatten)]
        options: Options,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum SeverityArg {
    Error,
    Warning,
    Information,
    Hint,
}

#[derive(Clone, Copy, ValueEnum)]
enum DecisionArg {
    Allowed,
    Declined,
}

impl Lsp {
    pub fn run(self) -> Outcome {
        match self.command {
            Command::Diagnostics { path, severity, limit, options } => {
                let severity = match severity {
                    SeverityArg::Error => Severity::Error,
                    SeverityArg::Warning => Severity::Warning,
                    SeverityArg::Information => Severity::Information,
                    SeverityArg::Hint => Severity::Hint,
                };
                let tool = lsp::DiagnosticsRequest::new(path).severity(severity).limit(limit.get());
                options.run(&tool, |found| {
                    let failed = found.items.iter().any(|it| it.severity == Severity::Error);
                    if failed { Status::Failed } else { Status::Success }
                })
            }
            Command::Definition { at, options } => options
                .run(&lsp::GotoDefinitionRequest::new(at.position).limit(usize::MAX), succeed),
            Command::References { at, no_declaration, limit, options } => {
                let tool = lsp::FindReferencesRequest::new(at.position).limit(limit.get());
                options.run(&tool.include_declaration(!no_declaration), succeed)
            }
            Command::Symbols { file, query, limit, options } => {
                let tool = match query {
                    Some(query) => lsp::SymbolsRequest::workspace(file, query),
                    None => lsp::SymbolsRequest::document(file),
                };
                options.run(&tool.limit(limit.get()), succeed)
            }
            Command::PrepareRename { at, options } => {
                options.run(&lsp::PrepareRenameRequest::new(at.position), |found| {
                    if found.items.is_empty() { Status::Failed } else { Status::Success }
                })
            }
            Command::Rename { at, new_name, dry_run, options } => options
                .run(&lsp::RenameRequest::new(at.position, new_name).dry_run(dry_run), succeed),
            Command::Format { file, options } => {
                options.run(&lsp::FormatRequest::new(file), succeed)
            }
            Command::Status { options } => options.run(&lsp::StatusRequest::new(), succeed),
            Command::InstallDecision { server, decision, options } => {
                let decision = match decision {
                    DecisionArg::Allowed => Decision::Allowed,
                    DecisionArg::Declined => Decision::Declined,
                };
                options.run(&lsp::InstallDecisionRequest::new(server, decision), succeed)
            }
            Command::Serve { options } => options.serve(),
        }
    }
}

fn succeed<T>(_: &T) -> Status {
    Status::Success
}
