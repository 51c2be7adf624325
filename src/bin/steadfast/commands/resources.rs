//! `steadfast resources`

use clap::Args;
use steadfast::mcp::{Resource, ResourceTemplate};

use crate::print::listing;
use crate::server::{self, Runner};
use crate::status::{self, Outcome};

/// List a server's resources
#[derive(Args)]
#[command(override_usage = server::usage("resources"), after_help = status::HELP)]
pub struct Resources {
    /// List the URI templates instead
    #[arg(long)]
    templates: bool,

    #[command(flatten)]
    server: server::Options,
}

impl Resources {
    pub fn run(self) -> Outcome {
        Runner::run_one(&self.server, |runner, client| {
            let json = self.server.json;
            if self.templates {
                let all = runner.listing(|options| client.list_resource_templates_with(options))?;
                listing::print("templates", &all, json, ResourceTemplate::raw, |it| {
                    (it.uri_template.clone(), it.description.as_ref().or(Some(&it.name)))
                })
            } else {
                let all = runner.listing(|options| client.list_resources_with(options))?;
                listing::print("resources", &all, json, Resource::raw, |it| {
                    (it.uri.clone(), it.description.as_ref().or(Some(&it.name)))
                })
            }
        })
    }
}
