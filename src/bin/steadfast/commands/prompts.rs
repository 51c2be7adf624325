//! `steadfast prompts`

use clap::Args;
use steadfast::mcp::Prompt;

use crate::print::listing;
use crate::server::{self, Runner};
use crate::status::{self, Outcome};

/// List a server's prompts, with their arguments
#[derive(Args)]
#[command(override_usage = server::usage("prompts"), after_help = status::HELP)]
pub struct Prompts {
    #[command(flatten)]
    server: server::Options,
}

impl Prompts {
    pub fn run(self) -> Outcome {
        Runner::run_one(&self.server, |runner, client| {
            let prompts = runner.listing(|options| client.list_prompts_with(options))?;
            listing::print("prompts", &prompts, self.server.json, Prompt::raw, |prompt| {
                (signature(prompt), prompt.description.as_ref().or(prompt.title.as_ref()))
            })
        })
    }
}

/// Such as `weather city= [state=]`.
fn signature(prompt: &Prompt) -> String {
    prompt.arguments.iter().fold(prompt.name.clone(), |so_far, argument| {
        let (open, close) = if argument.required { ("", "") } else { ("[", "]") };
        format!("{so_far} {open}{}={close}", argument.name)
    })
}
