//! The arguments of `steadfast session start`, which a restart may have to read again.

use clap::{Arg, Parser};

use super::Options;

#[derive(Parser)]
#[command(mut_args(for_start))]
pub struct Start {
    /// What --session will know it by
    pub name: String,

    #[command(flatten)]
    pub server: Options,
}

/// The options for calls are each later command's own.
fn for_start(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "idempotent"
        | "idempotency_argument"
        | "trust_hints"
        | "tasks"
        | "meta"
        | "extend_on_progress"
        | "events"
        | "trace"
        | "session" => flag.hide(true),
        "timeout" => flag.help("The time for each call that is given no other [default: 3m]"),
        "idle_timeout" => flag.help(
            "End the server, and lose its state, after this long without a call [default: off]",
        ),
        "max_in_flight" => flag.help("The most calls that the server gets at once [default: 1]"),
        _ => flag,
    }
}
