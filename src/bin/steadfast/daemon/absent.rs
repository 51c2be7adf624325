//! What the commands do on systems that have no daemon.

use std::time::Duration;

use steadfast::{lsp, mcp};

use crate::status::{Failure, Outcome};

fn absent(what: &str) -> Failure {
    Failure::usage(format!("{what} needs the daemon, which runs only on Unix"))
}

pub fn sharer() -> Result<fn(mcp::Builder) -> mcp::Builder, Failure> {
    Err(absent("--shared"))
}

/// The servers run in this process.
pub fn host_pool(builder: lsp::Builder) -> Result<lsp::Builder, Failure> {
    Ok(builder)
}

pub fn status(_: bool) -> Outcome {
    Err(absent("this command"))
}

pub fn stop() -> Outcome {
    Err(absent("this command"))
}

pub fn run(_: Duration, _: bool) -> Outcome {
    Err(absent("this command"))
}

pub mod session {
    use super::{Failure, Outcome, absent, mcp};
    use crate::server::Start;

    pub fn builder(_: &str) -> Result<mcp::Builder, Failure> {
        Err(absent("--session"))
    }

    pub fn start(Start { name, .. }: &Start) -> Outcome {
        stop(name)
    }

    pub fn list(_: bool) -> Outcome {
        stop("")
    }

    pub fn stop(_: &str) -> Outcome {
        Err(absent("a session"))
    }

    pub use {stop as log, stop as restart};
}
