//! `steadfast tools`

use clap::Args;
use parking_lot::Mutex;
use serde_json::Value;
use serde_json::value::RawValue;
use steadfast::mcp::Tool;
use steadfast::registry::{self, Listing, Registry};

use super::advice;
use crate::json::{self, Object};
use crate::print::{self, listing};
use crate::server::{self, Runner, Servers};
use crate::status::{self, Failure, Outcome, Status};

/// List a server's tools, or describe one; --json gives their schemas
#[derive(Args)]
#[command(override_usage = server::merged_usage("tools [NAME]"), after_help = status::HELP)]
pub struct Tools {
    /// Show this tool's parameters and an example call
    name: Option<String>,

    #[command(flatten)]
    server: server::Options,
}

impl Tools {
    pub fn run(self) -> Outcome {
        Runner::run(&self.server, |runner| match (&self.name, &runner.servers) {
            (Some(name), _) => self.describe(runner, name),
            (None, Servers::One(client)) => {
                self.print(&runner.listing(|options| client.list_tools_with(options))?)
            }
            (None, Servers::Merged(registry)) => self.merge(runner, registry),
        })
    }

    fn describe(&self, runner: &Runner, name: &str) -> Outcome {
        let (client, own) = runner.route(name).map_err(Failure::usage)?;
        let tools = runner.call(|options| client.list_tools_with(&options))?;
        let Some(mut tool) = tools.iter().find(|tool| tool.name == own).cloned() else {
            let prefix = name.strip_suffix(own).unwrap_or_default();
            return Err(Failure::new(Status::Failed, advice::no_such_tool(prefix, own, &tools)));
        };
        tool.name = name.to_owned();
        let as_json = entry(&tool).filter(|_| self.server.json).map(|it| json::line(it.get()));
        print::result(&as_json.unwrap_or_else(|| print::tool::describe(&tool)))
            .map(|()| Status::Success)
    }

    /// A server that hangs delays no other's lines. Only an array has to wait for all.
    fn merge(&self, runner: &Runner, registry: &Registry) -> Outcome {
        let together = Mutex::new(None::<Status>);
        let all = runner.listing(|options| {
            registry.list_tools_each(options, |part| {
                let status = self.report(part, registry);
                let mut together = together.lock();
                *together = Some(together.map_or(status, |so_far| so_far.and(status)));
            })
        });
        if self.server.json {
            self.print(&all.tools)?;
        } else if all.tools.is_empty() && all.errors.is_empty() {
            print::message("no enabled server has a tool");
        }
        Ok(together.into_inner().unwrap_or(Status::Success))
    }

    fn report(&self, part: &Listing, registry: &Registry) -> Status {
        let mut status = Status::Success;
        if !self.server.json && !part.tools.is_empty() {
            status = self.print(&part.tools).unwrap_or_else(Failure::report);
        }
        for (server, error) in &part.errors {
            let failure = match registry.statuses().into_iter().find(|(name, _)| name == server) {
                Some((_, registry::ServerStatus::Misconfigured(error))) => Failure::from(error),
                _ => Failure::from(error.clone()),
            };
            status = failure.report();
        }
        status
    }

    fn print(&self, tools: &[Tool]) -> Outcome {
        let rows: Vec<_> = tools.iter().map(|tool| (tool, entry(tool))).collect();
        listing::print(
            "tools",
            &rows,
            self.server.json,
            |row| row.1.as_deref(),
            |(tool, _)| (tool.name.clone(), tool.description.as_ref().or(tool.title.as_ref())),
        )
    }
}

/// A tool as its server wrote it, but under the name that `call` takes.
fn entry(tool: &Tool) -> Option<Box<RawValue>> {
    let raw = tool.raw()?;
    let object = Object::of(raw).filter(|it| it.text("name").as_ref() != Some(&tool.name));
    let Some(Object(members)) = object else { return Some(raw.to_owned()) };
    let members = members.into_iter().map(|(key, value)| match json::text(key).as_deref() {
        Some("name") => format!("{key}:{}", Value::from(tool.name.as_str())),
        _ => format!("{key}:{value}"),
    });
    RawValue::from_string(format!("{{{}}}", Vec::from_iter(members).join(","))).ok()
}
