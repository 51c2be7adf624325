//! `steadfast info`

use clap::Args;
use serde_json::{Value, json};
use steadfast::mcp::ServerInfo;

use crate::print::{self, escape};
use crate::server::{self, Runner};
use crate::status::{self, Failure, Outcome, Status};

/// Describe a server: its name, version, revision of MCP, capabilities and instructions
#[derive(Args)]
#[command(override_usage = server::usage("info"), after_help = status::HELP)]
pub struct Info {
    #[command(flatten)]
    server: server::Options,
}

impl Info {
    pub fn run(self) -> Outcome {
        Runner::run_one(&self.server, |runner, client| {
            // Only this reaches the server behind a daemon, which may have lost it.
            match runner.call(|options| client.same_server_with(&options)) {
                Err(error) if error.kind() != steadfast::ErrorKind::Unsupported => {
                    return Err(error.into());
                }
                _ => {}
            }
            let info = client
                .server_info()
                .ok_or_else(|| Failure::new(Status::NotSent, "no server was greeted"))?;
            let text = if self.server.json {
                crate::json::line(&json!(info).to_string())
            } else {
                plain(&info)
            };
            print::result(&text).map(|()| Status::Success)
        })
    }
}

fn plain(info: &ServerInfo) -> String {
    let capabilities = info.capabilities.iter().map(|(name, details)| {
        let details = details
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| **value != Value::Bool(false));
        match Vec::from_iter(details.map(|(name, _)| name.as_str())).join(", ") {
            details if details.is_empty() => name.clone(),
            details => format!("{name} ({details})"),
        }
    });
    let rows = [
        ("name", info.name.clone()),
        ("version", info.version.clone()),
        ("revision", info.protocol_version.clone()),
        ("capabilities", Vec::from_iter(capabilities).join(", ")),
    ];
    let rows = rows
        .iter()
        .filter(|it| !it.1.is_empty())
        .map(|(label, value)| format!("{label:14}{}\n", escape::inline(value)));
    let instructions =
        info.instructions.iter().map(|text| format!("\n{}\n", escape::lines(text.trim())));
    rows.chain(instructions).collect()
}
