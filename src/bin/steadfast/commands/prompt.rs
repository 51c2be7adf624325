//! `steadfast prompt`

use clap::Args;
use serde_json::value::RawValue;
use steadfast::Request;

use crate::arguments;
use crate::json::Object;
use crate::print::content::Saved;
use crate::print::{content, escape};
use crate::save::Save;
use crate::server::{self, Runner};
use crate::status::{self, Outcome, Status};

/// Print one prompt's messages
#[derive(Args)]
#[command(override_usage = server::usage("prompt NAME [KEY=TEXT]..."), after_help = status::HELP)]
pub struct Prompt {
    /// The prompt's name, as `steadfast prompts` lists it
    name: String,

    /// The prompt's arguments, which are always text
    #[arg(value_name = "KEY=TEXT")]
    arguments: Vec<String>,

    #[command(flatten)]
    files: arguments::Files,

    #[command(flatten)]
    save: Save,

    #[command(flatten)]
    server: server::Options,
}

impl Prompt {
    pub fn run(mut self) -> Outcome {
        let request = Request::new("prompts/get").param("name", &self.name).param(
            "arguments",
            arguments::texts(&self.arguments, &self.files, self.server.max_message_size)?,
        );
        self.server.has_used_stdin = self.files.stdin_uses() > 0;
        self.save.prepare()?;
        Runner::run_one(&self.server, |runner, client| {
            let result = runner.request(client, &format!("prompt {}", self.name), request)?;
            self.save.print(&result, self.server.json, |result, saved| {
                let messages: Option<Vec<_>> =
                    result.array("messages")?.into_iter().map(|it| message(it, saved)).collect();
                Some(messages?.join("\n"))
            })?;
            Ok(Status::Success)
        })
    }
}

fn message(message: &RawValue, saved: &Saved<'_>) -> Option<String> {
    let message = Object::of(message)?;
    let role = escape::inline(&message.text("role")?);
    Some(format!("{role}:\n{}", content::block(message.get("content")?, saved)))
}
