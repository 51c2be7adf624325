//! `steadfast tools`

use clap::Args;

use crate::print::listing;
use crate::server::{self, Session};
use crate::status::{self, Outcome};

/// List a server's tools; --json adds their schemas and hints
#[derive(Args)]
#[command(override_usage = server::usage("tools"), after_help = status::HELP)]
pub struct Tools {
    #[command(flatten)]
    server: server::Options,
}

impl Tools {
    pub fn run(self) -> Outcome {
        Session::run(&self.server, |session| {
            let tools = session.call(|client, options| client.list_tools_with(&options))?;
            if self.server.json {
                return listing::json(&tools);
            }
            let rows = tools
                .iter()
                .map(|tool| (&tool.name, tool.description.as_deref().or(tool.title.as_deref())));
            listing::plain("tools", rows)
        })
    }
}
