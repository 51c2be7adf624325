//! `steadfast servers`

use std::path::PathBuf;

use clap::Args;
use serde_json::value::to_raw_value;
use serde_json::{Value, json};
use steadfast::registry::ServerConfig;

use crate::print::{self, listing};
use crate::server::Inputs;
use crate::status::{Outcome, Status};

/// List the servers of a config file, without starting any or showing their secrets
#[derive(Args)]
pub struct Servers {
    /// A file of Claude Code, Claude Desktop, Cline, Codex, Cursor, Gemini CLI, Kiro, opencode, Roo
    /// Code, VS Code, Windsurf or Zed
    #[arg(long, value_name = "FILE")]
    config: PathBuf,

    #[command(flatten)]
    inputs: Inputs,

    /// Print an array of JSON objects
    #[arg(long)]
    json: bool,
}

impl Servers {
    pub fn run(self) -> Outcome {
        let config = self.inputs.read_config(&self.config)?;
        let servers = config.servers();
        if servers.is_empty() && !self.json {
            print::message(&format!("{} has no servers", self.config.display()));
            return Ok(Status::Success);
        }
        let rows: Vec<_> =
            servers.iter().map(|it| (it.name(), line(it), to_raw_value(it).ok())).collect();
        let listed = listing::print(
            "servers",
            &rows,
            self.json,
            |row| row.2.as_deref(),
            |(name, line, _)| (name.to_string(), Some(line)),
        );
        for flaw in servers.iter().flat_map(|it| it.error().into_iter().chain(it.warnings())) {
            print::message(&flaw.to_string());
        }
        listed
    }
}

/// Such as `enabled   notes-server --root "/srv/my notes"`.
fn line(server: &ServerConfig) -> String {
    let state = match (server.is_enabled(), server.error()) {
        (false, _) => "disabled",
        (true, Some(_)) => "broken",
        (true, None) => "enabled",
    };
    let shown = json!(server);
    let args = shown["args"].as_array().into_iter().flatten();
    let words =
        [&shown["url"], &shown["command"]].into_iter().chain(args).filter_map(Value::as_str);
    words.fold(format!("{state:9}"), |line, word| {
        match word.is_empty() || word.contains(char::is_whitespace) {
            true => format!("{line} {word:?}"),
            false => format!("{line} {word}"),
        }
    })
}
