//! `steadfast call`

use std::path::PathBuf;

use clap::Args;
use serde_json::Value;
use serde_json::value::RawValue;
use steadfast::journal::Journal;

use crate::arguments;
use crate::json::{self, Object};
use crate::print::{self, content};
use crate::server::{self, Runner};
use crate::status::{self, Failure, Outcome, Status};

const EXAMPLES: &str = r#"Examples:
  steadfast call git_log repo_path=. max_count:=3 -- mcp-server-git
  steadfast call git_log '{"repo_path": ".", "max_count": 3}' --json -- mcp-server-git
  steadfast call charge amount:=5 --journal calls.db --key order-17 -- payments"#;

/// Call one tool and print its result
#[derive(Args)]
#[command(
    override_usage = server::merged_usage("call TOOL [JSON | KEY=TEXT | KEY:=JSON]..."),
    after_help = format!("{EXAMPLES}\n\n{}", status::HELP),
)]
pub struct Call {
    /// The tool's name, as `steadfast tools` lists it
    tool: String,

    /// KEY=TEXT gives a string, KEY:=JSON any value, and a JSON object all its members
    #[arg(value_name = "ARGUMENT")]
    arguments: Vec<String>,

    /// Record the call in this file, so that it runs once however often the command does
    #[arg(long, value_name = "FILE", requires = "key")]
    journal: Option<PathBuf>,

    /// What the journal knows the call by, such as order-17
    #[arg(long, requires = "journal", allow_hyphen_values = true)]
    key: Option<String>,

    #[command(flatten)]
    server: server::Options,
}

impl Call {
    pub fn run(self) -> Outcome {
        let arguments = arguments::values(&self.arguments)?;
        // It outlives the server, whose last reply may come as it is stopped.
        let journal =
            self.journal.as_ref().map(Journal::open).transpose().map_err(Failure::of_opening)?;
        Runner::run(&self.server, |runner| {
            let (client, tool) = runner.route(&self.tool).map_err(Failure::usage)?;
            let result = runner.call(|options| match journal.as_ref().zip(self.key.as_ref()) {
                Some((journal, key)) => journal
                    .call_tool_raw(&client, key, tool, &arguments, &options)
                    .map_err(Failure::of_journal),
                None => Ok(client.call_tool_raw(tool, &arguments, &options)?),
            })?;
            print::reply(&result, self.server.json, plain)?;
            match status_of(&result) {
                Status::Success => Ok(Status::Success),
                failed => {
                    Err(Failure::new(failed, format!("tool {} reported an error", self.tool)))
                }
            }
        })
    }
}

pub(super) fn status_of(result: &RawValue) -> Status {
    match Object::of(result).and_then(|result| result.get("isError")).map(RawValue::get) {
        None | Some("false" | "\"false\"" | "0" | "null") => Status::Success,
        Some(_) => Status::Failed,
    }
}

fn plain(result: &Object<'_>) -> Option<String> {
    let structured = result.get("structuredContent");
    let blocks = match (result.get("content"), structured) {
        (None, Some(_)) => Vec::new(),
        _ => result.array("content")?,
    };
    let mut texts: Vec<_> = blocks.into_iter().map(content::block).collect();
    match structured {
        Some(structured) if texts.is_empty() => texts.push(json::line(structured.get())),
        Some(structured) if !is_repeated(structured, &texts) => {
            print::message("the result also has structured content, which --json shows");
        }
        _ => {}
    }
    Some(texts.concat())
}

/// MCP asks servers to repeat structured content in a text block.
fn is_repeated(structured: &RawValue, texts: &[String]) -> bool {
    let value = |json: &str| serde_json::from_str::<Value>(json).ok();
    value(structured.get()).is_some_and(|structured| {
        texts.iter().any(|text| value(text).as_ref() == Some(&structured))
    })
}
