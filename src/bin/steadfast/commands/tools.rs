//! `steadfast tools`

use clap::Args;
use steadfast::mcp::{Client, Tool};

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
            let tools = session.list(Client::list_tools_with)?;
            listing::print("tools", &tools, self.server.json, Tool::raw, |tool| {
                (tool.name.clone(), tool.description.as_ref().or(tool.title.as_ref()))
            })
        })
    }
}
