//! Commands share their groups of flags, and not every command has a use for each flag in a group.

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, Command};

const FOR_TOOLS: &str = "tasks idempotency_argument";
const NOT_AT_A_URL: &str = "command session executor executor_url executor_token_file";

/// The ids of the flags that a command neither shows nor takes.
fn of(path: &str) -> impl Iterator<Item = &'static str> {
    let groups: &[&str] = match path {
        "tools" | "resources" | "read" | "prompts" | "prompt" => &[FOR_TOOLS],
        "info" => &[FOR_TOOLS, "idempotent trust_hints meta extend_on_progress"],
        "proxy" => &["tasks extend_on_progress"],
        "session start" => &["json shared"],
        "auth login" => &[NOT_AT_A_URL, "oauth_client_credentials"],
        "auth status" | "auth logout" => &[NOT_AT_A_URL],
        _ => &[],
    };
    groups.iter().flat_map(|group| group.split(' '))
}

pub fn hide(command: Command) -> Command {
    hide_below(command, "")
}

fn hide_below(command: Command, path: &str) -> Command {
    let command = of(path).fold(command, |command, id| command.mut_arg(id, |it| it.hide(true)));
    command.mut_subcommands(|inner| {
        let path = format!("{path} {}", inner.get_name());
        hide_below(inner, path.trim_start())
    })
}

pub fn refuse(command: &mut Command, mut given: &ArgMatches) -> Result<(), clap::Error> {
    let mut names = Vec::new();
    while let Some((name, inner)) = given.subcommand() {
        names.push(name);
        given = inner;
    }
    let path = names.join(" ");
    let Some(id) = of(&path).find(|id| given.value_source(id) == Some(ValueSource::CommandLine))
    else {
        return Ok(());
    };
    let flag = if id == "command" { " COMMAND".into() } else { id.replace('_', "-") };
    Err(command.error(ErrorKind::UnknownArgument, format!("`{path}` has no use for --{flag}")))
}
