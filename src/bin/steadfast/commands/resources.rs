//! `steadfast resources`

use clap::Args;
use steadfast::mcp::{Client, Resource, ResourceTemplate};

use crate::print::listing;
use crate::server::{self, Session};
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
        Session::run(&self.server, |session| {
            if self.templates {
                let templates = session.list(Client::list_resource_templates_with)?;
                listing::print(
                    "templates",
                    &templates,
                    self.server.json,
                    ResourceTemplate::raw,
                    |it| (it.uri_template.clone(), it.description.as_ref().or(Some(&it.name))),
                )
            } else {
                let resources = session.list(Client::list_resources_with)?;
                listing::print("resources", &resources, self.server.json, Resource::raw, |it| {
                    (it.uri.clone(), it.description.as_ref().or(Some(&it.name)))
                })
            }
        })
    }
}
