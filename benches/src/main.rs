//! Compares steadfast with the floor and with rmcp. `docs/performance.md` explains each measure.

mod contenders;
mod measures;
mod programs;
mod rounds;
mod usage;

use std::env;
use std::process::{Command, ExitCode};

use measures::{ALL, Effort};

fn main() -> ExitCode {
    let (flags, names): (Vec<_>, Vec<_>) = env::args().skip(1).partition(|arg| arg == "--smoke");
    let known = |name: &String| ALL.iter().find(|(known, _)| known == name);
    let Some(chosen) = names.iter().map(known).collect::<Option<Vec<_>>>() else {
        eprintln!("usage: benches [--smoke] [{}]...", ALL.map(|(name, _)| name).join(" | "));
        return ExitCode::from(2);
    };
    contenders::build_echo_server();
    if let [(_, measure)] = chosen[..] {
        measure(if flags.is_empty() { Effort::Full } else { Effort::Smoke });
        return ExitCode::SUCCESS;
    }
    // Each gets a process of its own, since some count threads and memory.
    let chosen = if chosen.is_empty() { ALL.iter().collect() } else { chosen };
    let this = env::current_exe().expect("our own path");
    let ran = |name| Command::new(&this).args(&flags).arg(name).status().is_ok_and(|s| s.success());
    ExitCode::from(u8::from(!chosen.into_iter().all(|(name, _)| ran(name))))
}
