//! `steadfast call`

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use serde_json::Value;
use serde_json::value::RawValue;
use steadfast::journal::Journal;
use steadfast::{State, mcp};

use super::advice;
use crate::arguments;
use crate::json::{self, Object};
use crate::print::content::Saved;
use crate::print::{self, content};
use crate::save::Save;
use crate::server::{self, Runner};
use crate::status::{self, Failure, Outcome, Status};

/// The call has had its answer, so a slow list is not worth waiting for.
const ADVICE_TIMEOUT: Duration = Duration::from_secs(2);

const EXAMPLES: &str = r#"Examples:
  steadfast call git_log repo_path=. max_count:=3 -- mcp-server-git
  steadfast call git_log '{"repo_path": ".", "max_count": 3}' --json -- mcp-server-git
  steadfast call write_file path=a.md --arg-file content=draft.md --session files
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

    #[command(flatten)]
    files: arguments::Files,

    #[command(flatten)]
    save: Save,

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
    pub fn run(mut self) -> Outcome {
        let arguments =
            arguments::values(&self.arguments, &self.files, self.server.max_message_size)?;
        self.server.has_used_stdin = self.files.stdin_uses() > 0;
        self.save.prepare()?;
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
            });
            let outcome = result.and_then(|result| {
                self.save.print(&result, self.server.json, plain)?;
                match status_of(&result) {
                    Status::Success => Ok(Status::Success),
                    failed => {
                        Err(Failure::new(failed, format!("tool {} reported an error", self.tool)))
                    }
                }
            });
            outcome.map_err(|mut failure| {
                // An answer from the journal starts no server.
                if failure.status == Status::Failed && client.state() == State::Running {
                    let advice = self.advice(runner, &client, tool, &arguments);
                    failure.message.extend(advice.iter().map(|line| format!("\n  {line}")));
                }
                failure
            })
        })
    }

    fn advice(
        &self,
        runner: &Runner,
        client: &mcp::Client,
        name: &str,
        arguments: &RawValue,
    ) -> Vec<String> {
        let listed =
            runner.call(|options| client.list_tools_with(&options.timeout(ADVICE_TIMEOUT)));
        let Some(tools) = listed.ok().filter(|tools| !tools.is_empty()) else { return Vec::new() };
        match tools.iter().find(|tool| tool.name == name) {
            Some(tool) => advice::on_types(tool, arguments),
            None => vec![advice::no_such_tool(
                self.tool.strip_suffix(name).unwrap_or_default(),
                name,
                &tools,
            )],
        }
    }
}

pub(super) fn status_of(result: &RawValue) -> Status {
    match Object::of(result).and_then(|result| result.get("isError")).map(RawValue::get) {
        None | Some("false" | "\"false\"" | "0" | "null") => Status::Success,
        Some(_) => Status::Failed,
    }
}

fn plain(result: &Object<'_>, saved: &Saved<'_>) -> Option<String> {
    let structured = result.get("structuredContent");
    let blocks = match (result.get("content"), structured) {
        (None, Some(_)) => Vec::new(),
        _ => result.array("content")?,
    };
    let mut texts: Vec<_> = blocks.iter().map(|block| content::block(block, saved)).collect();
    match structured {
        Some(structured) if texts.is_empty() => texts.push(json::line(structured.get())),
        Some(structured) if adds_something(structured, &blocks) => {
            print::message("the result also has structured content, which --json shows");
        }
        _ => {}
    }
    Some(texts.concat())
}

/// MCP asks servers to repeat structured content in a text block.
fn adds_something(structured: &RawValue, blocks: &[&RawValue]) -> bool {
    let value = |json: &str| serde_json::from_str::<Value>(json).ok();
    let mut shown = Vec::from_iter(blocks.iter().filter_map(|block| value(block.get())));
    for text in blocks.iter().filter_map(|block| Object::of(block)?.text("text")) {
        shown.extend(value(&text).into_iter().chain([text.into()]));
    }
    !value(structured.get()).is_some_and(|structured| is_among(&structured, &shown))
}

/// SDKs wrap a plain result in an object of one member, and give each item of a list a block.
fn is_among(value: &Value, shown: &[Value]) -> bool {
    shown.contains(value)
        || match value {
            Value::Object(members) => {
                members.len() <= 1 && members.values().all(|it| is_among(it, shown))
            }
            // The bound keeps this from taking quadratic time.
            Value::Array(items) => {
                items.len() <= 1000 && items.iter().all(|it| is_among(it, shown))
            }
            _ => false,
        }
}
