//! Where a command's tools come from.

use steadfast::mcp;
use steadfast::registry::Registry;

use super::session::Servers;
use super::{Options, file};
use crate::status::Failure;

pub enum Toolbox {
    One(mcp::Client),
    /// All servers of a file, whose tools are named `server__tool`.
    Merged(Registry),
}

impl Toolbox {
    /// The client for a tool, and its own name for it. An error is one of usage or configuration.
    pub fn route<'a>(&self, name: &'a str) -> Result<(mcp::Client, &'a str), String> {
        let (client, tool) = match self {
            Self::One(client) => (client.clone(), name),
            Self::Merged(registry) => registry.route(name).map_err(|error| error.to_string())?,
        };
        if client.hides_tool(tool) {
            return Err(format!("{}: the config file hides the tool {tool}", client.name()));
        }
        Ok((client, tool))
    }
}

impl Servers for Toolbox {
    fn of(options: &Options) -> Result<Self, Failure> {
        match options.location.whole_file() {
            Some(path) => file::registry(path, options).map(Self::Merged),
            None => options.client().map(Self::One),
        }
    }

    fn clients(&self) -> Vec<mcp::Client> {
        match self {
            Self::One(client) => vec![client.clone()],
            Self::Merged(registry) => {
                let names = registry.statuses().into_iter();
                names.filter_map(|(name, _)| registry.client(&name).ok()).collect()
            }
        }
    }

    fn shutdown(&self) {
        match self {
            Self::One(client) => client.shutdown(),
            Self::Merged(registry) => registry.shutdown(),
        }
    }
}
