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
  steadfast lsp callers src/cart.py::Cart.total
  steadfast lsp rename src/main.rs:10:5 total --dry-run
  steadfast lsp symbols app.py -- pyright-langserver --stdio

The server is chosen by the file's name or #! line, and `steadfast lsp status` lists them.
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
    /// FILE:LINE:COLUMN, which count characters from 1, or FILE::Name or FILE::Class.method
    #[arg(value_name = "PLACE", value_parser = position)]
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

#[derive(Args)]
struct Source {
    /// Print each place's line of source too, as is done on a terminal
    #[arg(long)]
    source: bool,
}

#[derive(Args)]
struct Search {
    #[command(flatten)]
    at: At,
    #[command(flatten)]
    limit: Limit,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Command {
    /// Check files or directories; exits 1 if it finds an error
    Diagnostics {
        /// A source file, or a directory to check with all that is below it
        path: PathBuf,
        /// More of them
        #[arg(value_name = "PATH")]
        more: Vec<PathBuf>,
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
        /// Print every line of the definition
        #[arg(long)]
        body: bool,
        #[command(flatten)]
        source: Source,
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
        source: Source,
        #[command(flatten)]
        limit: Limit,
        #[command(flatten)]
        options: Options,
    },
    /// Show a symbol's type and documentation
    Hover {
        #[command(flatten)]
        at: At,
        #[command(flatten)]
        options: Options,
    },
    /// Find what implements or overrides a symbol
    Implementations {
        #[command(flatten)]
        search: Search,
        #[command(flatten)]
        source: Source,
    },
    /// Find every call of a function
    Callers(Search),
    /// Find the calls that a function makes
    Callees(Search),
    /// List the symbols of a file, or search those of a workspace
    Symbols {
        /// A source file, or with --query a directory
        file: PathBuf,
        /// Search the file's whole workspace, or all below the directory, for names like this
        #[arg(long, value_name = "TEXT")]
        query: Option<String>,
        /// List only this many levels; 1 is the top level alone
        #[arg(long, value_name = "N", conflicts_with = "query")]
        depth: Option<u32>,
        /// List only these kinds, such as class,function
        #[arg(long, value_delimiter = ',')]
        kind: Vec<String>,
        /// Print each symbol's first and last line too, as is done on a terminal
        #[arg(long)]
        ranges: bool,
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
    /// Rename a symbol in its whole repository
    Rename {
        #[command(flatten)]
        at: At,
        /// What to call it
        new_name: String,
        /// Print the edits, and write nothing
        #[arg(long)]
        dry_run: bool,
        /// Rename what the server can reach, even if uses may be left behind
        #[arg(long)]
        allow_partial: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Format a file in place
    Format {
        /// A source file
        file: PathBuf,
        /// Print the edits, and write nothing
        #[arg(long)]
        dry_run: bool,
        /// Format even if the project is set up for another formatter or style
        #[arg(long)]
        force: bool,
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
            Command::Diagnostics { path, more, severity, limit, options } => {
                let severity = match severity {
                    SeverityArg::Error => Severity::Error,
                    SeverityArg::Warning => Severity::Warning,
                    SeverityArg::Information => Severity::Information,
                    SeverityArg::Hint => Severity::Hint,
                };
                let tool = lsp::DiagnosticsRequest::new(path).severity(severity).limit(limit.get());
                options.run(
                    &more.into_iter().fold(tool, |tool, path| tool.add_path(path)),
                    |found| {
                        let failed = found.items.iter().any(|it| it.severity == Severity::Error);
                        if failed { Status::Failed } else { Status::Success }
                    },
                )
            }
            Command::Definition { at, body, source, options } => {
                let tool = lsp::GotoDefinitionRequest::new(at.position).limit(usize::MAX);
                options.detailed(source.source).run(&tool.include_body(body), succeed)
            }
            Command::References { at, no_declaration, source, limit, options } => {
                let tool = lsp::FindReferencesRequest::new(at.position).limit(limit.get());
                options
                    .detailed(source.source)
                    .run(&tool.include_declaration(!no_declaration), succeed)
            }
            Command::Hover { at, options } => {
                options.run(&lsp::HoverRequest::new(at.position), succeed)
            }
            Command::Implementations { search: Search { at, limit, options }, source } => {
                let tool = lsp::ImplementationsRequest::new(at.position).limit(limit.get());
                options.detailed(source.source).run(&tool, succeed)
            }
            Command::Callers(Search { at, limit, options }) => {
                options.run(&lsp::CallersRequest::new(at.position).limit(limit.get()), succeed)
            }
            Command::Callees(Search { at, limit, options }) => {
                options.run(&lsp::CalleesRequest::new(at.position).limit(limit.get()), succeed)
            }
            Command::Symbols { file, query, depth, kind, ranges, limit, options } => {
                let tool = match (query, depth) {
                    (Some(query), _) => lsp::SymbolsRequest::workspace(file, query),
                    (None, Some(depth)) => lsp::SymbolsRequest::document(file).depth(depth),
                    (None, None) => lsp::SymbolsRequest::document(file),
                };
                options.detailed(ranges).run(&tool.kinds(kind).limit(limit.get()), succeed)
            }
            Command::PrepareRename { at, options } => {
                options.run(&lsp::PrepareRenameRequest::new(at.position), |found| {
                    if found.items.is_empty() { Status::Failed } else { Status::Success }
                })
            }
            Command::Rename { at, new_name, dry_run, allow_partial, options } => {
                let tool = lsp::RenameRequest::new(at.position, new_name).dry_run(dry_run);
                options.run(&tool.allow_partial(allow_partial), succeed)
            }
            Command::Format { file, dry_run, force, options } => {
                options.run(&lsp::FormatRequest::new(file).dry_run(dry_run).force(force), succeed)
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
