//! `steadfast servers`

use std::path::PathBuf;

use clap::Args;
use serde_json::value::to_raw_value;
use serde_json::{Value, json};
use steadfast::registry::{Config, ServerConfig};

use crate::print::{self, escape, listing};
use crate::server::{Inputs, config_files, default_config};
use crate::status::{Outcome, Status};

/// List the servers of a config file, or the files of this project and user; starts nothing
#[derive(Args)]
pub struct Servers {
    /// A file of Claude Code, Claude Desktop, Cline, Codex, Cursor, Gemini CLI, Kiro, opencode, Roo
    /// Code, VS Code, Windsurf or Zed [default: $STEADFAST_CONFIG]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    #[command(flatten)]
    inputs: Inputs,

    /// Print an array of JSON objects
    #[arg(long)]
    json: bool,
}

impl Servers {
    pub fn run(self) -> Outcome {
        let Some(path) = self.config.clone().or_else(default_config) else {
            self.inputs.refuse()?;
            return self.list_files();
        };
        let config = self.inputs.read_config(&path)?;
        let servers = config.servers();
        if servers.is_empty() && !self.json {
            print::message(&format!("{} has no servers", path.display()));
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

    /// A file with other settings and no servers is left out.
    fn list_files(&self) -> Outcome {
        let (mut entries, mut lines) = (Vec::new(), String::new());
        for (path, scope) in config_files() {
            let (names, error) = match Config::read(&path) {
                Ok(config) if config.servers().is_empty() => continue,
                Ok(config) => {
                    (Vec::from_iter(config.servers().iter().map(|it| it.name().to_owned())), None)
                }
                Err(error) if error.lacks_servers() => continue,
                Err(error) => (Vec::new(), Some(error.to_string())),
            };
            let summary = if error.is_some() { "cannot be used".into() } else { names.join(", ") };
            lines += &(escape::inline(&format!("{scope:7}  {}  {summary}", path.display())) + "\n");
            error.iter().for_each(|error| print::message(error));
            entries.push(json!({ "path": path.to_string_lossy(), "scope": scope, "servers": names, "error": error }));
        }
        if self.json {
            return print::result(&crate::json::line(&json!(entries).to_string()))
                .map(|()| Status::Success);
        }
        print::result(&lines)?;
        print::message(match entries.is_empty() {
            true => "no config file with servers was found; name one with --config",
            false => "to use one, name it with --config or STEADFAST_CONFIG",
        });
        Ok(Status::Success)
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
