//! Sessions as the commands use them.

use std::{env, io};

use clap::Parser;
use serde_json::json;
use steadfast::daemon::{Session, SessionStatus};
use steadfast::mcp;

use super::ours;
use crate::print::{self, escape};
use crate::server::Start;
use crate::status::{Failure, Outcome, Status};

fn named(name: &str) -> Result<Session, Failure> {
    Ok(ours()?.session(name))
}

fn failed(error: io::Error) -> Failure {
    use io::ErrorKind::{AlreadyExists, InvalidInput, NotFound};
    let is_usage = matches!(error.kind(), AlreadyExists | InvalidInput | NotFound);
    Failure::new(if is_usage { Status::Usage } else { Status::NotSent }, error.to_string())
}

pub fn builder(name: &str) -> Result<mcp::Builder, Failure> {
    named(name)?.builder().map_err(failed)
}

pub fn start(start: &Start) -> Outcome {
    // What follows `steadfast session start`.
    let given = env::args_os().skip(3);
    let words: Result<_, _> = start
        .server
        .implied_arguments()
        .into_iter()
        .chain(given)
        .map(|it| it.into_string())
        .collect();
    start_as(start, words.ok())
}

fn start_as(start: &Start, arguments: Option<Vec<String>>) -> Outcome {
    let session = arguments.into_iter().fold(named(&start.name)?, Session::started_by);
    session.start(start.server.for_session()?).map(|()| Status::Success).map_err(failed)
}

pub fn restart(name: &str) -> Outcome {
    let session = named(name)?;
    let lost = match session.restart() {
        Err(error) if error.kind() == io::ErrorKind::NotConnected => error,
        other => return other.map(|()| Status::Success).map_err(failed),
    };
    let anew = |why: String| {
        Failure::usage(format!("{lost}; {why}, so run `steadfast session start {name} ...` again"))
    };
    let (directory, arguments) = session
        .starter()
        .map_err(failed)?
        .ok_or_else(|| anew("they may hold a secret and were not stored".into()))?;
    env::set_current_dir(&directory)
        .map_err(|error| anew(format!("{} cannot be entered: {error}", directory.display())))?;
    let start =
        Start::try_parse_from(["start"].into_iter().chain(arguments.iter().map(String::as_str)));
    let start = start
        .ok()
        .filter(|it| it.name == name)
        .ok_or_else(|| anew("what was stored of them is of no use".into()))?;
    print::message("the daemon was lost, so the server gets this command's environment");
    start_as(&start, Some(arguments))
}

pub fn stop(name: &str) -> Outcome {
    named(name)?.stop().map(|()| Status::Success).map_err(failed)
}

pub fn log(name: &str) -> Outcome {
    print::result(&escape::lines(&named(name)?.log().map_err(failed)?)).map(|()| Status::Success)
}

pub fn list(as_json: bool) -> Outcome {
    let all = ours()?.sessions().map_err(failed)?;
    let width = all.iter().map(|it| it.name.len()).max().unwrap_or_default();
    let line = |SessionStatus { name, state, server, pid, .. }: &SessionStatus| {
        let (state, pid) =
            (json!(state), pid.map(|pid| format!(", pid {pid}")).unwrap_or_default());
        escape::inline(&format!(
            "{name:width$}  {:8}  {server}{pid}",
            state.as_str().unwrap_or_default()
        )) + "\n"
    };
    if all.is_empty() && !as_json {
        print::message("there are no sessions");
    }
    let text = if as_json {
        crate::json::line(&json!(all).to_string())
    } else {
        all.iter().map(line).collect()
    };
    print::result(&text).map(|()| Status::Success)
}
